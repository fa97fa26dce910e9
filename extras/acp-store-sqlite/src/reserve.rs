//! Disk space that is set aside, because even a claim or a deletion has to write.
//!
//! Such a write needs room in the log. The log can be emptied only if the main file has room for
//! what is in it. So the reserve is a file as large as both, which is given up when the disk is full.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::paths;

/// Room for SQLite's shared memory, and for the log of a claim or of one small step of erasing.
pub(crate) const MARGIN: u64 = 512 << 10;
/// So that most writes leave the reserve as it is.
const GRAIN: u64 = 128 << 10;

#[derive(Debug)]
pub(crate) struct Reserve(PathBuf);

impl Reserve {
    pub(crate) fn of(store: &Path) -> Self {
        Self(paths::reserve(store))
    }

    /// Sets aside room for the main file to grow by `growth` bytes. If that fails, it keeps what it got.
    pub(crate) fn cover(&self, growth: u64) -> io::Result<()> {
        let wanted = MARGIN + growth.next_multiple_of(GRAIN);
        let held = fs::metadata(&self.0).map_or(0, |file| file.len());
        if held < wanted {
            // A file that is only given a length takes no space.
            let mut file = paths::private_file().append(true).open(&self.0)?;
            io::copy(&mut io::repeat(0).take(wanted - held), &mut file)?;
        } else if held > wanted {
            self.shrink_to(wanted)?;
        }
        Ok(())
    }

    pub(crate) fn release(&self) {
        self.shrink_to(0).ok();
    }

    fn shrink_to(&self, bytes: u64) -> io::Result<()> {
        File::options().write(true).open(&self.0)?.set_len(bytes)
    }
}
