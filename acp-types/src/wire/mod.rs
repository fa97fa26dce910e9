//! The one reader and writer that all types share.
//!
//! Derived serde code cannot keep unknown members cheaply, recover from a bad value in mid-stream
//! or report a path without quoting the value. So each generated type describes itself to a macro
//! here, and the macro calls this module.

mod decode;
mod invalid;
mod macros;
mod object;
mod raw;

pub(crate) use decode::{
    Decode, Decoded, Place, Reader, Repair, Scalar, admit_item, decode_text, deserialize,
};
pub(crate) use invalid::Invalid;
pub(crate) use macros::*;
pub(crate) use object::{Members, Object, Omittable, Slot, Taken, is_default};
pub(crate) use raw::{Verbatim, capture, compact};
