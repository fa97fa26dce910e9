//! Changes a file's bytes in place, and puts the old ones back if that fails.
//!
//! Renaming a new file over the old one would be atomic. But it splits hard links, cannot keep every
//! owner and attribute, and is not possible in a read-only folder or on a bind mount.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

/// A file, or in tests one that fails on cue.
pub(crate) trait Storage: Read + Write + Seek {
    fn set_len(&mut self, length: u64) -> io::Result<()>;
    fn sync_data(&mut self) -> io::Result<()>;
}

impl Storage for File {
    fn set_len(&mut self, length: u64) -> io::Result<()> {
        File::set_len(self, length)
    }

    fn sync_data(&mut self) -> io::Result<()> {
        File::sync_data(self)
    }
}

/// Makes `new` the content of `file`. After an error the content is the old one, or the error says that
/// it is not.
///
/// To undo a failure, this holds the bytes that it writes over, and up to `spare` of those it cuts off.
pub(crate) fn overwrite(file: &mut impl Storage, new: &[u8], spare: usize) -> io::Result<()> {
    let old_length = file.seek(SeekFrom::End(0))?;
    let old = read_start(file, new.len().saturating_add(spare))?;
    replace(file, old.len(), new).map_err(|cause| match restore(file, &old, old_length) {
        Ok(()) => cause,
        Err(_) => io::Error::other(format!("{cause}, and the old text could not be put back")),
    })
}

/// What lies past the old end is written first, so a full disk usually shows before any old byte changes.
fn replace(file: &mut impl Storage, old_length: usize, new: &[u8]) -> io::Result<()> {
    let (over_the_old, past_the_old) = new.split_at(old_length.min(new.len()));
    write_at(file, over_the_old.len(), past_the_old)?;
    write_at(file, 0, over_the_old)?;
    file.set_len(new.len() as u64)?;
    // A network file system may report a full disk only now.
    file.sync_data()
}

fn restore(file: &mut impl Storage, old: &[u8], old_length: u64) -> io::Result<()> {
    if file.seek(SeekFrom::End(0))? > old_length {
        file.set_len(old_length)?;
    }
    // Writing further than the last change could need more room, as for the holes of a sparse file.
    let current = read_start(file, old.len())?;
    if let Some(last_change) = (0..old.len()).rfind(|&at| current.get(at) != old.get(at)) {
        write_at(file, 0, &old[..=last_change])?;
        file.sync_data()?;
    }
    if file.seek(SeekFrom::End(0))? < old_length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}

fn read_start(file: &mut impl Storage, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(most as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn write_at(file: &mut impl Storage, offset: usize, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset as u64))?;
    file.write_all(bytes)
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    /// A sparse file on a small disk: a zero or the end takes `room` when it is written over.
    struct SmallDisk {
        bytes: Cursor<Vec<u8>>,
        room: usize,
        is_written: Vec<bool>,
        next_sync_fails: bool,
    }

    impl SmallDisk {
        fn new(old: &str, room: usize) -> Self {
            let is_written = old.bytes().chain([0; 16]).map(|byte| byte != 0).collect();
            Self { bytes: Cursor::new(old.into()), room, is_written, next_sync_fails: false }
        }

        fn text(&self) -> &str {
            str::from_utf8(self.bytes.get_ref()).unwrap()
        }
    }

    impl Read for SmallDisk {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.bytes.read(buffer)
        }
    }

    impl Seek for SmallDisk {
        fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
            self.bytes.seek(to)
        }
    }

    impl Write for SmallDisk {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let is_written = &mut self.is_written[self.bytes.position() as usize];
            let cost = usize::from(!*is_written);
            self.room = self.room.checked_sub(cost).ok_or(io::ErrorKind::StorageFull)?;
            *is_written = true;
            self.bytes.write(&bytes[..1])
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    impl Storage for SmallDisk {
        fn set_len(&mut self, length: u64) -> io::Result<()> {
            self.bytes.get_mut().resize(length as usize, 0);
            Ok(())
        }

        fn sync_data(&mut self) -> io::Result<()> {
            if std::mem::take(&mut self.next_sync_fails) {
                return Err(io::ErrorKind::StorageFull.into());
            }
            Ok(())
        }
    }

    #[test]
    fn wherever_the_room_runs_out_the_text_is_the_old_one() {
        for old in ["", "old", "o\0\0l\0d", "a longer old text"] {
            for new in ["", "N", "NEWER", "THE NEWEST"] {
                let reused = old.bytes().take(new.len()).filter(|&byte| byte != 0).count();
                let needed = new.len() - reused;
                for room in 0..=needed {
                    let mut file = SmallDisk::new(old, room);
                    let outcome = overwrite(&mut file, new.as_bytes(), 0).map_err(|it| it.kind());
                    let expected = if room < needed {
                        (Err(io::ErrorKind::StorageFull), old)
                    } else {
                        (Ok(()), new)
                    };
                    assert_eq!((outcome, file.text()), expected, "{new:?} with room for {room}");
                }
            }
        }
    }

    #[test]
    fn a_failure_at_the_very_end_is_undone_or_else_admitted() {
        for (new, spare, is_undone) in [("NEWEST", 0, true), ("N", 2, true), ("N", 1, false)] {
            let mut file = SmallDisk { next_sync_fails: true, ..SmallDisk::new("old", 9) };
            let error = overwrite(&mut file, new.as_bytes(), spare).unwrap_err().to_string();
            assert_eq!((file.text() == "old", !error.contains("put back")), (is_undone, is_undone));
        }
    }
}
