//! Every failure here is an `io::Error` whose message can stand alone.

use std::error::Error;
use std::{fmt, io};

pub(crate) fn invalid(cause: impl Into<Box<dyn Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, cause)
}

/// Says what was being done, and keeps the error's kind.
pub(crate) fn context(error: io::Error, doing: impl fmt::Display) -> io::Error {
    io::Error::new(error.kind(), format!("{doing}: {error}"))
}
