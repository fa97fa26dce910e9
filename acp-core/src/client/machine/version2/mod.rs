//! The client's codec for version 2. What it passes on to the rest of the machine, and so to the
//! user, is what an agent of version 1 would have sent.

mod frames;
mod prompts;
mod requests;
mod state;
mod updates;

pub(super) use self::frames::{Frame, FrameReader};
pub(super) use self::prompts::Fingerprint;
pub(super) use self::requests::write_request;
pub(super) use self::state::Reading;
