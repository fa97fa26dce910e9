//! A diff of version 1 has the old text and the new. One of version 2 has a patch in Git's format.

mod quoting;
mod read;
mod write;

pub(super) use self::read::read_diff;
pub(super) use self::write::write_diff;

/// Stands for the side of a change on which there is no file.
const NO_FILE: &str = "/dev/null";

#[cfg(test)]
mod tests;
