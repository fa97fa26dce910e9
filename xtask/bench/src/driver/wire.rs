//! Frames on a pipe, a WebSocket or Streamable HTTP, with blocking I/O and no library in between.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::http::Posts;
use crate::http2::Requests;

pub(crate) const KEY: &str = "bench";
pub(crate) const BUFFER_BYTES: usize = 256 << 10;

const TEXT: u8 = 0x81;
const PING: u8 = 0x89;
const PONG: u8 = 0x8A;

pub(crate) struct Wire {
    reader: Box<dyn Read + Send>,
    writer: Box<dyn Write + Send>,
    is_websocket: bool,
    /// This takes the place of `writer`, and `reader` then gives events.
    http: Option<Http>,
    input: Vec<u8>,
    /// The part of `input` that has been read and not taken.
    unread: Range<usize>,
    output: Vec<u8>,
    fragments: Vec<u8>,
}

enum Http {
    /// `initialize` is always posted on HTTP/1.1, whose response is easy to read.
    Initializing {
        posts: Posts,
        moves_to_http2: bool,
    },
    One(Posts),
    Two(Requests),
}

/// One descriptor for both directions.
struct Socket(Arc<TcpStream>);

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn dial(address: &str) -> Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    Ok(stream)
}

impl Wire {
    pub(crate) fn lines(
        reader: impl Read + Send + 'static,
        writer: impl Write + Send + 'static,
    ) -> Self {
        Self::new(Box::new(reader), Box::new(writer), BUFFER_BYTES)
    }

    fn new(
        reader: Box<dyn Read + Send>,
        writer: Box<dyn Write + Send>,
        buffer_bytes: usize,
    ) -> Self {
        let (output, fragments) = Default::default();
        Self {
            reader,
            writer,
            is_websocket: false,
            http: None,
            input: vec![0; buffer_bytes],
            unread: 0..0,
            output,
            fragments,
        }
    }

    pub(crate) fn websocket(address: &str, buffer_bytes: usize) -> Result<Self> {
        let stream = Arc::new(dial(address)?);
        let mut wire =
            Self::new(Box::new(Socket(stream.clone())), Box::new(Socket(stream)), buffer_bytes);
        write!(
            wire.output,
            "GET /acp HTTP/1.1\r\nHost: {address}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
             Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nAuthorization: Bearer {KEY}\r\n\r\n"
        )?;
        ensure!(wire.receive()?.starts_with(b"HTTP/1.1 101"), "the upgrade was refused");
        while wire.receive()? != b"\r" {}
        wire.is_websocket = true;
        Ok(wire)
    }

    pub(crate) fn http(address: &str, is_http2: bool) -> Result<Self> {
        let http = Http::Initializing { posts: Posts::new(address)?, moves_to_http2: is_http2 };
        Ok(Self { http: Some(http), ..Self::lines(io::empty(), io::sink()) })
    }

    /// This session's frames are wanted. On HTTP/1.1, no others are from now on.
    pub(crate) fn follow(&mut self, session: &str) -> Result<()> {
        match &mut self.http {
            Some(Http::One(posts)) => {
                posts.enter(session, std::mem::replace(&mut self.reader, Box::new(io::empty())));
                (self.reader, self.unread) = (Box::new(posts.open_stream()?), 0..0);
            }
            Some(Http::Two(requests)) => requests.follow(session)?,
            _ => {}
        }
        Ok(())
    }

    /// Queues a frame. It is written when the driver next has to wait.
    pub(crate) fn send(&mut self, parts: &[&str]) {
        if self.is_websocket {
            // The mask is all zeros, which changes nothing.
            let length: usize = parts.iter().map(|part| part.len()).sum();
            match u16::try_from(length) {
                Ok(short @ ..126) => self.output.extend([TEXT, 0x80 | short as u8]),
                Ok(medium) => {
                    self.output.extend([TEXT, 0xFE].into_iter().chain(medium.to_be_bytes()))
                }
                Err(_) => self
                    .output
                    .extend([TEXT, 0xFF].into_iter().chain((length as u64).to_be_bytes())),
            }
            self.output.extend([0; 4]);
        }
        parts.iter().for_each(|part| self.output.extend_from_slice(part.as_bytes()));
        self.output.extend((!self.is_websocket).then_some(b'\n'));
    }

    /// Gives a sign of life without reading.
    pub(crate) fn pong(&mut self) -> Result<()> {
        self.output.extend([PONG, 0x80, 0, 0, 0, 0]);
        self.flush()
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        match &mut self.http {
            None => self.writer.write_all(&self.output)?,
            Some(Http::Initializing { .. }) => self.initialize_on_http()?,
            Some(Http::One(posts)) => {
                for frame in self.output.split_inclusive(|byte| *byte == b'\n') {
                    posts.post(frame)?;
                }
            }
            Some(Http::Two(requests)) => requests.post(&self.output)?,
        }
        self.output.clear();
        Ok(())
    }

    fn initialize_on_http(&mut self) -> Result<()> {
        let Some(Http::Initializing { mut posts, moves_to_http2 }) = self.http.take() else {
            return Ok(());
        };
        let answer = io::Cursor::new([b"data: ", &*posts.post(&self.output)?, b"\n"].concat());
        if moves_to_http2 {
            let (requests, events) = Requests::connect(&posts.address, &posts.connection)?;
            (self.reader, self.http) = (Box::new(answer.chain(events)), Some(Http::Two(requests)));
        } else {
            self.reader = Box::new(answer.chain(posts.open_stream()?));
            self.http = Some(Http::One(posts));
        }
        Ok(())
    }

    /// The next frame. An agent may announce its commands at any time, and that is passed over.
    pub(crate) fn receive(&mut self) -> Result<&[u8]> {
        loop {
            let place = if self.is_websocket {
                self.receive_message()?
            } else if self.http.is_some() {
                Some(self.receive_event()?)
            } else {
                Some(self.receive_line()?)
            };
            let frame = self.frame_at(place.clone());
            if !frame.ends_with(b"]}}}")
                || memchr::memmem::find(frame, b"availableCommands").is_none()
            {
                return Ok(self.frame_at(place));
            }
        }
    }

    /// A frame lies in `input`, unless it came in fragments.
    fn frame_at(&self, place: Option<Range<usize>>) -> &[u8] {
        place.map_or(&self.fragments, |range| &self.input[range])
    }

    fn receive_line(&mut self) -> Result<Range<usize>> {
        let mut scanned = 0;
        loop {
            if let Some(at) =
                memchr::memchr(b'\n', &self.input[self.unread.start + scanned..self.unread.end])
            {
                let line = self.take(scanned + at + 1)?;
                return Ok(line.start..line.end - 1);
            }
            scanned = self.unread.len();
            self.fill()?;
        }
    }

    fn receive_event(&mut self) -> Result<Range<usize>> {
        const FIELD: &[u8] = b"data: ";
        loop {
            let line = self.receive_line()?;
            if self.input[line.clone()].starts_with(FIELD) {
                return Ok(line.start + FIELD.len()..line.end);
            }
        }
    }

    fn receive_message(&mut self) -> Result<Option<Range<usize>>> {
        self.fragments.clear();
        loop {
            let at = self.take(2)?.start;
            let (first, short) = (self.input[at], usize::from(self.input[at + 1]));
            let extended = self.take(match short {
                126 => 2,
                127 => 8,
                _ => 0,
            })?;
            let length = self.input[extended]
                .iter()
                .map(|byte| usize::from(*byte))
                .reduce(|high, low| high << 8 | low);
            let payload = self.take(length.unwrap_or(short))?;
            match first {
                TEXT => return Ok(Some(payload)),
                PING => self.pong()?,
                _ => {
                    ensure!(first & 0x0F <= 1, "the server closed the connection");
                    self.fragments.extend_from_slice(&self.input[payload]);
                    if first & 0x80 != 0 {
                        return Ok(None);
                    }
                }
            }
        }
    }

    fn take(&mut self, count: usize) -> Result<Range<usize>> {
        while self.unread.len() < count {
            self.fill()?;
        }
        self.unread.start += count;
        Ok(self.unread.start - count..self.unread.start)
    }

    fn fill(&mut self) -> Result<()> {
        self.flush()?;
        if self.unread.start > 0 {
            self.input.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        if self.unread.end == self.input.len() {
            self.input.resize(2 * self.input.len(), 0);
        }
        let count = self.reader.read(&mut self.input[self.unread.end..])?;
        ensure!(count > 0, "the connection ended");
        self.unread.end += count;
        Ok(())
    }
}
