//! The method table.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::generated::*;

/// The params of a request. Implement it for a type of your own to get a typed custom method.
pub trait Request: Serialize + DeserializeOwned + Send + 'static {
    /// The method's name. A custom one starts with `_`.
    const METHOD: &'static str;
    /// The result that answers it.
    type Response: Serialize + DeserializeOwned + Send + 'static;
}

/// The params of a notification. Implement it for a type of your own to get a typed custom one.
pub trait Notification: Serialize + DeserializeOwned + Send + 'static {
    /// The method's name. A custom one starts with `_`.
    const METHOD: &'static str;
}

/// Which side receives a method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// The client sends it.
    ToAgent,
    /// The agent sends it.
    ToClient,
    /// Both sides send it.
    Either,
}

macro_rules! table {
    ($($variant:ident $name:literal $direction:ident ($params:ident) $(-> $result:ident)?;)*) => {
        /// A method that the protocol defines.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Method {
            $(#[doc = concat!("`", $name, "`, with [`", stringify!($params), "`].", origin_note!($params))] $variant,)*
        }

        impl Method {
            /// Every method, by name.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The method that has this name on the wire.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// Its name on the wire.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Which side receives it.
            pub const fn direction(self) -> Direction {
                match self { $(Self::$variant => Direction::$direction,)* }
            }

            /// The name of its params type, in this crate and in the schema.
            pub const fn params_type(self) -> &'static str {
                match self { $(Self::$variant => stringify!($params),)* }
            }

            /// The name of its result type. A notification has none.
            pub const fn result_type(self) -> Option<&'static str> {
                match self { $(Self::$variant => table!(@result $($result)?),)* }
            }

            /// Whether it is answered. Otherwise it is a notification.
            pub const fn is_request(self) -> bool {
                self.result_type().is_some()
            }
        }

        impl std::fmt::Display for Method {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
    (@result) => { None };
    (@result $result:ident) => { Some(stringify!($result)) };
}

/// Ties each type of params to its method.
macro_rules! calls {
    ($($variant:ident $name:literal $direction:ident ($params:ident) $(-> $result:ident)?;)*) => {
        $(calls!(@one $name $params $($result)?);)*
    };
    (@one $name:literal $params:ident) => {
        impl Notification for $params {
            const METHOD: &'static str = $name;
        }
    };
    (@one $name:literal $params:ident $result:ident) => {
        impl Request for $params {
            const METHOD: &'static str = $name;
            type Response = $result;
        }
    };
}

#[cfg(feature = "v2")]
pub(crate) use {calls, table};

with_methods!(table);
with_methods!(calls);

impl Request for SteeringRequest {
    const METHOD: &'static str = "_session/steering";
    type Response = SteeringResponse;
}

// The table has one row for a name, and these two share theirs.
impl Request for MessageMcpRequest {
    const METHOD: &'static str = "mcp/message";
    type Response = crate::MessageMcpResponse;
}

impl Notification for MessageMcpNotification {
    const METHOD: &'static str = MessageMcpRequest::METHOD;
}
