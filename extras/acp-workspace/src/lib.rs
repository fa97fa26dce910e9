#![doc = include_str!("../README.md")]

mod confine;
mod disk;
mod processes;
mod tail;

pub use self::disk::Disk;
pub use self::processes::Processes;
