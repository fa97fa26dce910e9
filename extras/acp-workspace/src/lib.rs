#![doc = include_str!("../README.md")]

mod confine;
mod disk;
mod overwrite;
mod processes;
mod tail;
mod write;

pub use self::disk::Disk;
pub use self::processes::Processes;
