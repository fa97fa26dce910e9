//! The requests of Streamable HTTP, on HTTP/1.1 with blocking I/O and no library in between.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, ensure};

use crate::wire::{BUFFER_BYTES, KEY, dial};

/// One socket for all POSTs, and what their heads say.
pub(crate) struct Posts {
    pub(crate) address: String,
    socket: BufReader<TcpStream>,
    headers: String,
    pub(crate) connection: String,
    request: Vec<u8>,
    line: String,
    /// Kept open while a session's is read.
    _own_stream: Option<Box<dyn Read + Send>>,
}

impl Posts {
    pub(crate) fn new(address: &str) -> Result<Self> {
        Ok(Self {
            address: address.into(),
            socket: BufReader::new(dial(address)?),
            headers: format!("Host: {address}\r\nAuthorization: Bearer {KEY}\r\n"),
            connection: String::new(),
            request: Vec::new(),
            line: String::new(),
            _own_stream: None,
        })
    }

    /// Returns the response's body. Only that for `initialize` has one.
    pub(crate) fn post(&mut self, frame: &[u8]) -> Result<Vec<u8>> {
        let Self { socket, headers, connection, request, line, .. } = self;
        request.clear();
        let length = frame.len();
        write!(
            request,
            "POST /acp HTTP/1.1\r\n{headers}Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
        )?;
        request.extend_from_slice(frame);
        socket.get_ref().write_all(request)?;

        let mut body = Vec::new();
        read_head(socket, line, |name, value| match name {
            "content-length" => body.resize(value.parse().unwrap_or_default(), 0),
            "acp-connection-id" => {
                *headers += &format!("Acp-Connection-Id: {value}\r\n");
                *connection = value.into();
            }
            _ => {}
        })?;
        socket.read_exact(&mut body)?;
        Ok(body)
    }

    /// All later requests name `session`.
    pub(crate) fn enter(&mut self, session: &str, own_stream: Box<dyn Read + Send>) {
        self.headers += &format!("Acp-Session-Id: {session}\r\n");
        self._own_stream = Some(own_stream);
    }

    /// The stream that the requests now name.
    pub(crate) fn open_stream(&mut self) -> Result<impl Read + Send + use<>> {
        let mut socket = BufReader::with_capacity(BUFFER_BYTES, dial(&self.address)?);
        let request =
            format!("GET /acp HTTP/1.1\r\n{}Accept: text/event-stream\r\n\r\n", self.headers);
        socket.get_ref().write_all(request.as_bytes())?;
        read_head(&mut socket, &mut self.line, |_, _| {})?;
        Ok(Chunked { socket, left: 0, line: String::new() })
    }
}

fn read_head(
    socket: &mut impl BufRead,
    line: &mut String,
    mut on_header: impl FnMut(&str, &str),
) -> Result<()> {
    line.clear();
    socket.read_line(line)?;
    ensure!(line.starts_with("HTTP/1.1 20"), "the server answered {line:?}");
    loop {
        line.clear();
        if socket.read_line(line)? <= "\r\n".len() {
            return Ok(());
        }
        let (name, value) = line.trim_end().split_once(": ").context("a header has no value")?;
        on_header(name, value);
    }
}

/// A body in chunks.
struct Chunked {
    socket: BufReader<TcpStream>,
    /// Of the present chunk.
    left: usize,
    line: String,
}

impl Read for Chunked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 {
            self.line.clear();
            while self.line.trim().is_empty() && self.socket.read_line(&mut self.line)? > 0 {}
            self.left = usize::from_str_radix(self.line.trim(), 16).map_err(io::Error::other)?;
        }
        let count = (&mut self.socket).take(self.left as u64).read(buffer)?;
        self.left -= count;
        Ok(count)
    }
}
