//! A proxy with layers.

mod faults;
mod handling;
mod order;
mod own_calls;
mod support;
mod versions;
