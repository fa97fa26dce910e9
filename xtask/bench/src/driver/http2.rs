//! Streamable HTTP on one socket of HTTP/2, with just enough of that protocol for small messages.
//!
//! The heads of responses are not read, so a refusal shows as an answer that never comes.

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;

use anyhow::Result;

use crate::wire::{BUFFER_BYTES, KEY, dial};

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

/// Indexes into HPACK's tables, with the top bit set. From 62 on they are those of the first request.
const GET: u8 = 0x82;
const POST: u8 = 0x83;
const COMMON_HEADERS: [u8; 6] = [0x86, 0xC2, 0xC1, 0xC0, 0xBF, 0xBE];

pub(crate) struct Requests {
    socket: TcpStream,
    output: Vec<u8>,
    next_stream: u32,
}

impl Requests {
    /// Opens the stream of the connection `id`. The reader gives the events of all streams.
    pub(crate) fn connect(address: &str, id: &str) -> Result<(Self, impl Read + Send + use<>)> {
        let (socket, output) = (dial(address)?, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec());
        let events = Events {
            socket: BufReader::with_capacity(BUFFER_BYTES, socket.try_clone()?),
            unfinished: HashMap::new(),
            whole: io::Cursor::default(),
        };
        let mut requests = Self { socket, output, next_stream: 1 };
        // Windows so large that they never have to be opened again.
        requests.frame(SETTINGS, 0, 0, &[0, 4, 0x7F, 0, 0, 0]);
        requests.frame(WINDOW_UPDATE, 0, 0, &[0x7F, 0, 0, 0]);

        let (mut head, bearer) = (vec![GET, COMMON_HEADERS[0]], format!("Bearer {KEY}"));
        for header in [
            (":path", "/acp"),
            (":authority", address),
            ("authorization", &bearer),
            ("acp-connection-id", id),
            ("content-type", "application/json"),
        ] {
            literal(&mut head, header, true);
        }
        requests.get(head)?;
        Ok((requests, events))
    }

    pub(crate) fn follow(&mut self, session: &str) -> Result<()> {
        let mut head = [&[GET], &COMMON_HEADERS[..]].concat();
        literal(&mut head, ("acp-session-id", session), false);
        self.get(head)
    }

    /// Posts each line, all in one write.
    pub(crate) fn post(&mut self, lines: &[u8]) -> Result<()> {
        let mut head = [POST; 1 + COMMON_HEADERS.len()];
        head[1..].copy_from_slice(&COMMON_HEADERS);
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            self.frame(HEADERS, END_HEADERS, self.next_stream, &head);
            self.frame(DATA, END_STREAM, self.next_stream, line);
            self.next_stream += 2;
        }
        self.socket.write_all(&self.output)?;
        self.output.clear();
        Ok(())
    }

    fn get(&mut self, mut head: Vec<u8>) -> Result<()> {
        literal(&mut head, ("accept", "text/event-stream"), false);
        self.frame(HEADERS, END_HEADERS | END_STREAM, self.next_stream, &head);
        self.next_stream += 2;
        self.post(&[])
    }

    fn frame(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        let (length, stream) = ((payload.len() as u32).to_be_bytes(), stream.to_be_bytes());
        for part in [&length[1..], &[kind, flags], &stream, payload] {
            self.output.extend_from_slice(part);
        }
    }
}

/// Neither the name nor the value may have 127 bytes.
fn literal(head: &mut Vec<u8>, (name, value): (&str, &str), is_remembered: bool) {
    head.push(if is_remembered { 0x40 } else { 0 });
    for text in [name, value] {
        head.push(text.len() as u8);
        head.extend_from_slice(text.as_bytes());
    }
}

struct Events {
    socket: BufReader<TcpStream>,
    /// By stream, the start of a line.
    unfinished: HashMap<[u8; 4], Vec<u8>>,
    whole: io::Cursor<Vec<u8>>,
}

impl Read for Events {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // All that has come is given at once, so that the requests for it go out together.
        while self.whole.get_ref().is_empty() || !self.socket.buffer().is_empty() {
            let mut head = [0; 9];
            self.socket.read_exact(&mut head)?;
            let [high, middle, low, kind, _, stream @ ..] = head;
            let mut payload =
                (&mut self.socket).take(u32::from_be_bytes([0, high, middle, low]).into());
            if kind != DATA || payload.limit() == 0 {
                io::copy(&mut payload, &mut io::sink())?;
                continue;
            }
            let text = self.unfinished.entry(stream).or_default();
            payload.read_to_end(text)?;
            let end = memchr::memrchr(b'\n', text).map_or(0, |at| at + 1);
            self.whole.get_mut().extend(text.drain(..end));
        }
        let count = self.whole.read(buffer)?;
        if self.whole.position() == self.whole.get_ref().len() as u64 {
            self.whole.get_mut().clear();
            self.whole.set_position(0);
        }
        Ok(count)
    }
}
