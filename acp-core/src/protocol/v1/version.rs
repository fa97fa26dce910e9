//! The requests and answers of version 1, whose types are the machines' own.

use acp_types::*;

use super::presenter::PlainPresenter;
use crate::error::{Error, Result};
use crate::protocol::codec::{Codec, Conduct, Presenter, Version};
use crate::protocol::event::Opened;
use crate::protocol::request::{ClientCall, OpenKind};
use crate::protocol::settings::Settings;
use crate::protocol::{capabilities, marks, models};
use crate::rpc;

#[derive(Debug)]
pub(crate) struct V1;

impl Version for V1 {
    fn conduct(&self) -> &Conduct {
        &Conduct {
            number: ProtocolVersion::V1,
            holds_prompts: false,
            has_agent_terminals: false,
            cancels_parts: false,
            repeats_commands: true,
        }
    }

    fn read_hello(&self, hello: Box<InitializeRequest>) -> Result<Box<InitializeRequest>> {
        Ok(hello)
    }

    fn read_request(
        &self,
        _: &RequestId,
        method: &mut Option<Method>,
        call: Result<ClientCall>,
        agent: &InitializeResponse,
    ) -> Result<ClientCall> {
        match *method {
            // A close is always served, since sessions that cannot be closed pile up.
            None | Some(Method::SessionClose) => call,
            Some(method)
                if capabilities::agent_lacks(method, &agent.agent_capabilities).is_some() =>
            {
                Err(Error::method_not_found(method.name()))
            }
            Some(_) => call,
        }
    }

    fn hello(&self, id: &RequestId, hello: InitializeResponse) -> String {
        rpc::response(id, &hello)
    }

    fn opened(
        &self,
        codec: &Codec,
        id: &RequestId,
        session: &SessionId,
        opened: Opened,
        settings: &Settings,
    ) -> String {
        let options = Some(codec.visible_options(settings)).filter(|options| !options.is_empty());
        let mut meta = None;
        for (mark, is_so) in [
            (marks::INCOMPLETE, opened.is_incomplete),
            (marks::TURN_RUNNING, opened.is_turn_running),
        ] {
            if is_so {
                marks::add(&mut meta, mark);
            }
        }
        macro_rules! answer {
            ($response:expr) => {{
                let mut response = $response;
                response.models = options.as_deref().and_then(models::of_options);
                (response.modes, response.config_options) = (settings.shown_modes(), options);
                response.meta = meta;
                rpc::response(id, &response)
            }};
        }
        match opened.kind {
            OpenKind::New => answer!(NewSessionResponse::new(session)),
            OpenKind::Load => answer!(LoadSessionResponse::new()),
            OpenKind::Resume => answer!(ResumeSessionResponse::new()),
            OpenKind::Fork => answer!(ForkSessionResponse::new(session)),
        }
    }

    fn option_set(&self, id: &RequestId, options: Vec<SessionConfigOption>) -> String {
        rpc::response(id, &SetSessionConfigOptionResponse::new(options))
    }

    /// In this version, the answer to a prompt is the end of its turn.
    fn prompt_accepted(&self, _: &RequestId, _: u64) -> Option<String> {
        None
    }

    fn prompt_ended(
        &self,
        codec: &Codec,
        id: &RequestId,
        ending: &Result<PromptResponse>,
    ) -> String {
        match ending {
            // The baseline's reasons are a closed list.
            Ok(response @ PromptResponse { stop_reason: StopReason::Unknown(_), .. })
                if capabilities::is_baseline(codec.capabilities()) =>
            {
                let mut response = response.clone();
                response.stop_reason = StopReason::EndTurn;
                rpc::response(id, &response)
            }
            Ok(response) => rpc::response(id, response),
            Err(error) => rpc::failure(id, error),
        }
    }

    fn presenter(&self) -> Box<dyn Presenter> {
        Box::<PlainPresenter>::default()
    }
}
