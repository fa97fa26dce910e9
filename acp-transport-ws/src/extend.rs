//! What another transport over HTTP can share with this one. `acp-transport-http` is built on it, and a
//! program that only serves or connects needs nothing from here.

#[cfg(feature = "client")]
pub use crate::client::{
    Cookies, Dialed, Dialer, Duplex, Refused, offer_resumption, while_resumable,
};
pub use crate::headers::{CONNECTION_ID, RESUMABLE, tokens};
#[cfg(feature = "server")]
pub use crate::server::{Carrier, GONE, Host, HttpTransport, Place, Standing};
#[cfg(feature = "server")]
pub use crate::socket::{Arriving, Lease, Verdict};
