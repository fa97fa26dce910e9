//! Writes canned frames and parses nothing, to show what the pipes and the driver alone cost.

use std::io::{self, BufRead, BufReader, BufWriter, Write};

use memchr::memmem;

/// What follows the first `name`, up to the first of the bytes in `ends`.
fn after<'a>(line: &'a [u8], name: &str, ends: [u8; 2]) -> Option<&'a [u8]> {
    let rest = &line[memmem::find(line, name.as_bytes())? + name.len()..];
    Some(&rest[..memchr::memchr2(ends[0], ends[1], rest)?])
}

fn emit(out: &mut impl Write, parts: &[&[u8]]) -> io::Result<()> {
    parts.iter().try_for_each(|part| out.write_all(part))
}

fn say(out: &mut impl Write, session: &[u8], text: [&[u8]; 2]) -> io::Result<()> {
    const START: &[u8] = br#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":""#;
    const MIDDLE: &[u8] =
        br#"","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":""#;
    emit(out, &[START, session, MIDDLE, text[0], text[1], b"\"}}}}\n"])
}

/// Without the line buffer that `Stdout` has.
#[cfg(unix)]
fn raw_stdout() -> io::Result<impl Write> {
    std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned().map(std::fs::File::from)
}

#[cfg(not(unix))]
fn raw_stdout() -> io::Result<impl Write> {
    Ok(io::stdout())
}

fn main() -> anyhow::Result<()> {
    let mut input = BufReader::with_capacity(1 << 16, io::stdin());
    let mut out = BufWriter::with_capacity(1 << 16, raw_stdout()?);
    let (mut line, mut answer, mut sessions) = (Vec::new(), Vec::new(), 0);
    while input.read_until(b'\n', &mut line)? > 0 {
        let session = after(&line, r#""sessionId":""#, [b'"'; 2]).unwrap_or_default();
        let result = match after(&line, r#""text":""#, [b'"'; 2]) {
            None => {
                sessions += 1;
                &format!(r#"{{"protocolVersion":1,"sessionId":"{sessions:032}"}}"#)
            }
            Some(text) => {
                let words: Vec<_> = if text.starts_with(b"/") {
                    str::from_utf8(text)?.split(' ').collect()
                } else {
                    Vec::new()
                };
                match words[..] {
                    ["/stream", count, bytes] => {
                        let dots = vec![b'.'; bytes.parse()?];
                        for digits in (0..count.parse::<usize>()?).map(|index| index.to_string()) {
                            say(&mut out, session, [digits.as_bytes(), &dots[digits.len()..]])?;
                        }
                    }
                    ["/callbacks", count] => {
                        const READ: &[u8] = br#"{"jsonrpc":"2.0","id":0,"method":"fs/read_text_file","params":{"path":"/bench.txt","sessionId":""#;
                        for _ in 0..count.parse()? {
                            emit(&mut out, &[READ, session, b"\"}}\n"])
                                .and_then(|()| out.flush())?;
                            answer.clear();
                            input.read_until(b'\n', &mut answer)?;
                        }
                        say(&mut out, session, [b"done", b""])?;
                    }
                    _ => say(&mut out, session, [text, b""])?,
                }
                r#"{"stopReason":"end_turn"}"#
            }
        };
        if let Some(id) = after(&line, r#""id":"#, [b',', b'}']) {
            emit(
                &mut out,
                &[br#"{"jsonrpc":"2.0","id":"#, id, br#","result":"#, result.as_bytes(), b"}\n"],
            )?;
        }
        if input.buffer().is_empty() {
            out.flush()?;
        }
        line.clear();
    }
    Ok(())
}
