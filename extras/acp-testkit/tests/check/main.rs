//! The checker passes a correct agent, and catches each fault in a table of them.

mod tampering;
mod v1;
mod v2;
