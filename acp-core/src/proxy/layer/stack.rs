//! A proxy's layers in their order, and the choice of a message's next handler.

use std::sync::Arc;
use std::time::Duration;

use acp_types::ProtocolVersion;

use super::Layer;
use super::handler::Handler;
use super::shapes::Shape;
use crate::error::{Error, Result};
use crate::proxy::machine::LayerTerms;
use crate::proxy::side::Side;

/// From the client to the agent.
#[derive(Clone, Debug, Default)]
pub(in crate::proxy) struct Stack(Vec<Arc<Layer>>);

impl Stack {
    pub(in crate::proxy) fn with(mut self, layer: Layer) -> Self {
        self.0.push(Arc::new(layer));
        self
    }

    pub(in crate::proxy) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The method's name, if any layer has a handler for it in any shape.
    #[inline]
    pub(in crate::proxy) fn handled(
        &self,
        from: Side,
        method: &str,
        is_request: bool,
    ) -> Option<&'static str> {
        let mut shapes = self.0.iter().flat_map(|layer| &layer.handlers).map(|it| it.shape);
        let found =
            shapes.find(|it| it.method == method && it.covers(Shape { is_request, ..*it }, from));
        found.map(|it| it.method)
    }

    /// Returns nothing if there is no layer.
    pub(in crate::proxy) fn terms(&self, timeout: Duration) -> Option<LayerTerms> {
        let gap = |version| {
            let mut all =
                self.0.iter().flat_map(|layer| layer.handlers.iter().map(move |it| (layer, it)));
            let reason = all.find_map(|(layer, handler)| {
                layer.handler_for(Shape { version: Some(version), ..handler.shape }).err()
            });
            Some((version, reason?))
        };
        let unreadable = [ProtocolVersion::V1, ProtocolVersion::V2].into_iter().filter_map(gap);
        (!self.is_empty()).then(|| LayerTerms { timeout, unreadable: unreadable.collect() })
    }

    /// The next handler on the way of a message that has left the layer at `behind`, or a peer, and that
    /// handler's place. Fails if the message must not go on.
    pub(super) fn next(
        &self,
        from: Side,
        behind: Option<usize>,
        message: Shape,
    ) -> Result<Option<(usize, &Handler)>> {
        let handles =
            |place: &usize| self.0[*place].handlers.iter().any(|it| it.shape.covers(message, from));
        let place = match from {
            Side::Client => (behind.map_or(0, |place| place + 1)..self.0.len()).find(handles),
            Side::Agent => (0..behind.unwrap_or(self.0.len())).rfind(handles),
        };
        let Some(place) = place else { return Ok(None) };
        if !message.may_come_from(from) {
            return Err(Error::method_not_found(message.method));
        }
        Ok(Some((place, self.0[place].handler_for(message)?)))
    }
}

impl Layer {
    /// Fails if no handler fits, since passing the message unseen would be a way around the layer.
    fn handler_for(&self, message: Shape) -> Result<&Handler> {
        let Shape { method, is_request, version } = message;
        let find = |shape| self.handlers.iter().find(|handler| handler.shape == shape);
        if let Some(handler) = find(message).or_else(|| find(Shape { version: None, ..message })) {
            return Ok(handler);
        }
        let is_right_kind =
            |it: &Handler| (it.shape.method, it.shape.is_request) == (method, is_request);
        Err(match (self.handlers.iter().any(is_right_kind), version) {
            (false, _) if is_request => {
                Error::invalid_request(format!("{method} is a notification and takes no id"))
            }
            (false, _) => Error::invalid_request(format!("{method} is a request and needs an id")),
            (true, None) => {
                Error::invalid_request(format!("{method} came before the answer to initialize"))
            }
            (true, Some(version)) => Error::other(format_args!(
                "a layer of this proxy handles {method}, but not in protocol version {version}"
            )),
        })
    }
}
