//! Where the notifications of a client's MCP servers wait for the requests that they are about.

use std::collections::BTreeMap;
use std::sync::Mutex;

use acp_types::{McpRequestId, McpServerAcpId, MessageMcpNotification, MessageMcpRequest};
use futures_channel::mpsc;

use crate::sync::lock;

/// The driver waits for nobody, so past this a request's notifications are dropped.
const MOST_UNREAD: usize = 64;

type Key = (McpServerAcpId, McpRequestId);

/// One inbox for each request that is under way on a connection.
#[derive(Default)]
pub(super) struct McpInboxes(Mutex<BTreeMap<Key, mpsc::Sender<MessageMcpNotification>>>);

/// Takes a request's notifications until it is dropped.
pub(super) struct McpInbox<'a> {
    inboxes: &'a McpInboxes,
    key: Key,
    pub(super) unread: mpsc::Receiver<MessageMcpNotification>,
}

impl McpInboxes {
    pub(super) fn open(&self, request: &MessageMcpRequest) -> McpInbox<'_> {
        let key = (request.server_id.clone(), request.request_id.clone());
        let (sender, unread) = mpsc::channel(MOST_UNREAD);
        lock(&self.0).insert(key.clone(), sender);
        McpInbox { inboxes: self, key, unread }
    }

    pub(super) fn deliver(&self, notification: MessageMcpNotification) {
        let key = (notification.server_id.clone(), notification.request_id.clone());
        if let Some(inbox) = lock(&self.0).get_mut(&key) {
            inbox.try_send(notification).ok();
        }
    }
}

impl Drop for McpInbox<'_> {
    fn drop(&mut self) {
        lock(&self.inboxes.0).remove(&self.key);
    }
}
