//! Writes canned frames and parses nothing, to show what the kernel and the driver alone cost.
//!
//! With `--listen ADDR` it serves one session on Streamable HTTP.

use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::net::{TcpListener, TcpStream};

use memchr::memmem;

/// What follows the first `name`, up to the first of the bytes in `ends`.
fn after<'a>(line: &'a [u8], name: &str, ends: [u8; 2]) -> Option<&'a [u8]> {
    let rest = &line[memmem::find(line, name.as_bytes())? + name.len()..];
    Some(&rest[..memchr::memchr2(ends[0], ends[1], rest)?])
}

fn emit(out: &mut impl Write, parts: &[&[u8]]) -> io::Result<()> {
    parts.iter().try_for_each(|part| out.write_all(part))
}

const UPDATE_START: &[u8] =
    br#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":""#;

fn say(out: &mut impl Write, session: &[u8], text: [&[u8]; 2]) -> io::Result<()> {
    const MIDDLE: &[u8] =
        br#"","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":""#;
    emit(out, &[UPDATE_START, session, MIDDLE, text[0], text[1], b"\"}}}}\n"])
}

fn report_edits(out: &mut impl Write, session: &[u8], count: usize) -> io::Result<()> {
    let source = r#"    println!(\"{} items\", list.len());\n"#.repeat(27);
    let call = r#""sessionUpdate":"tool_call","title":"Edit main.rs","kind":"edit","locations":[{"path":"/main.rs"}],"rawInput":{"path":"main.rs","old":"items","new":"entries"}"#;
    let end = format!(
        r#""sessionUpdate":"tool_call_update","status":"completed","content":[{{"type":"diff","path":"/main.rs","newText":"{source}","oldText":"{source}"}}]"#
    );
    for id in (0..count).map(|index| format!(",\"toolCallId\":\"edit-{index}\"}}}}}}\n")) {
        for members in [call, &end] {
            emit(
                out,
                &[UPDATE_START, session, br#"","update":{"#, members.as_bytes(), id.as_bytes()],
            )?;
        }
    }
    say(out, session, [b"done", b""])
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

fn respond(
    line: &[u8],
    sessions: &mut u32,
    input: &mut impl BufRead,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let session = after(line, r#""sessionId":""#, [b'"'; 2]).unwrap_or_default();
    let result = match after(line, r#""text":""#, [b'"'; 2]) {
        None => {
            *sessions += 1;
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
                        say(out, session, [digits.as_bytes(), &dots[digits.len()..]])?;
                    }
                }
                ["/tools", count] => report_edits(out, session, count.parse()?)?,
                ["/callbacks", count] => {
                    const READ: &[u8] = br#"{"jsonrpc":"2.0","id":0,"method":"fs/read_text_file","params":{"path":"/bench.txt","sessionId":""#;
                    for _ in 0..count.parse()? {
                        emit(out, &[READ, session, b"\"}}\n"]).and_then(|()| out.flush())?;
                        input.skip_until(b'\n')?;
                    }
                    say(out, session, [b"done", b""])?;
                }
                _ => say(out, session, [text, b""])?,
            }
            r#"{"stopReason":"end_turn"}"#
        }
    };
    if let Some(id) = after(line, r#""id":"#, [b',', b'}']) {
        emit(
            out,
            &[br#"{"jsonrpc":"2.0","id":"#, id, br#","result":"#, result.as_bytes(), b"}\n"],
        )?;
    }
    Ok(())
}

fn on_stdio() -> anyhow::Result<()> {
    let mut input = BufReader::with_capacity(1 << 16, io::stdin());
    let mut out = BufWriter::with_capacity(1 << 16, raw_stdout()?);
    let (mut line, mut sessions) = (Vec::new(), 0);
    while input.read_until(b'\n', &mut line)? > 0 {
        respond(&line, &mut sessions, &mut input, &mut out)?;
        if input.buffer().is_empty() {
            out.flush()?;
        }
        line.clear();
    }
    Ok(())
}

/// The answers to `initialize` and to `session/new` are each followed by a GET, and the last is written to.
fn on_http(address: &str) -> anyhow::Result<()> {
    let listener = TcpListener::bind(address)?;
    eprintln!("listening on http://{}/acp", listener.local_addr()?);
    let accept =
        || listener.accept().and_then(|(socket, _)| socket.set_nodelay(true).map(|()| socket));
    let (mut posts, mut streams) = (BufReader::new(accept()?), Vec::<TcpStream>::new());
    let (mut request, mut frames, mut sessions) = (Vec::new(), Vec::new(), 0);
    loop {
        request.clear();
        while !request.ends_with(b"}\n") {
            if posts.read_until(b'\n', &mut request)? == 0 {
                return Ok(());
            }
        }
        frames.clear();
        respond(&request, &mut sessions, &mut io::empty(), &mut frames)?;
        let frames = str::from_utf8(&frames)?;
        if let Some(mut stream) = streams.last() {
            posts.get_ref().write_all(b"HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\n\r\n")?;
            let events: String =
                frames.lines().flat_map(|frame| ["data: ", frame, "\n\n"]).collect();
            stream.write_all(format!("{:x}\r\n{events}\r\n", events.len()).as_bytes())?;
        } else {
            write!(
                posts.get_ref(),
                "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{frames}",
                frames.len()
            )?;
        }
        if streams.len() < 2 {
            streams.push_mut(accept()?).write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        }
    }
}

fn main() -> anyhow::Result<()> {
    std::env::args().nth(2).map_or_else(on_stdio, |address| on_http(&address))
}
