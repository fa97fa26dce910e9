//! `initialize`, and which version comes of it.

use std::sync::Arc;

use acp_types::{InitializeRequest, InitializeResponse, ProtocolVersion};

use super::event::Event;
use super::ids::CallId;
use super::state::{ClientMachine, Greeting, Purpose};
use crate::error::{Error, ErrorKind, Result};
#[cfg(feature = "v2")]
use crate::protocol::v2::hello;
use crate::rpc::Reply;

impl ClientMachine {
    pub(super) fn greet(&mut self, hello: &InitializeRequest) -> Result<()> {
        let request = match hello.protocol_version {
            #[cfg(feature = "v2")]
            ProtocolVersion::V2 => {
                let mut older = hello.clone();
                older.protocol_version = ProtocolVersion::V1;
                self.greeting = Greeting::Newer { fallback: Some(Box::new(older)) };
                self.encoder.standard(&hello::write_request(hello))?
            }
            _ => self.encoder.standard(hello)?,
        };
        self.awaited.insert(CallId(request.0));
        self.rpc.send_request(request, Purpose::Initialize)
    }

    /// Has the connection end if the agent does not take the version asked for, so that the owner can
    /// start a fresh agent, where the machine would initialize this one again.
    pub(crate) fn forgo_fallback(&mut self) {
        if let Greeting::Newer { fallback } = &mut self.greeting {
            *fallback = None;
        }
    }

    /// A client that does not speak the agent's version disconnects (INIT-3).
    pub(super) fn initialized(&mut self, result: Result<Reply>) {
        let hello = match (std::mem::take(&mut self.greeting), result) {
            (Greeting::Oldest, result) => {
                result.and_then(|reply| reply.parse()).and_then(check_version)
            }
            #[cfg(feature = "v2")]
            (Greeting::Newer { .. }, Ok(reply)) if hello::is_answer(&reply) => {
                (self.capabilities.fs, self.capabilities.terminal) = Default::default();
                reply.parse().map(hello::read_answer)
            }
            // The agent has seen nothing of what the client offers.
            (Greeting::Newer { fallback: Some(older) }, _) if !self.is_done() => {
                match self.greet(&older) {
                    Ok(()) => return,
                    Err(error) => Err(error),
                }
            }
            (Greeting::Newer { .. }, result) => {
                result.and(Err(unsupported("the agent does not speak version 2")))
            }
        };
        let hello = hello.map(|hello| self.encoder.hello.get_or_init(|| Arc::new(hello)).clone());
        if let Err(error) = &hello {
            self.handle_end(error.clone(), true);
        }
        self.events.push_back(Event::Initialized(hello));
    }
}

fn check_version(hello: InitializeResponse) -> Result<InitializeResponse> {
    match hello.protocol_version {
        ProtocolVersion::V1 => Ok(hello),
        other => Err(unsupported(&format!(
            "the agent speaks version {other} of the protocol, and this client version 1"
        ))),
    }
}

fn unsupported(message: &str) -> Error {
    Error::other(message).with_kind(ErrorKind::Unsupported)
}
