//! Whatever is read is JSON, and can be answered with one valid line, under the id that it had.
#![no_main]

use acp_core::rpc::{self, Head, Malformed, Message};
use acp_core::types::Json;

libfuzzer_sys::fuzz_target!(|frame: &[u8]| {
    let parsed = Message::parse(frame);
    if parsed.is_ok() {
        let json = frame.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(frame).trim_ascii();
        let json = str::from_utf8(json).expect("only UTF-8 is read");
        serde_json::from_str::<serde::de::IgnoredAny>(json).expect("only JSON is read");
    }
    let head = str::from_utf8(frame).ok().and_then(Head::of);
    head.as_ref().map(Head::session);
    if let (
        Some(head),
        Ok(Message::Notification { method, .. } | Message::Request { method, .. }),
    ) = (head, &parsed)
    {
        assert!(head.method.is_none_or(|it| it == *method), "the head has another method");
    }
    let (id, answer) = match parsed {
        Ok(Message::Request { id, params, .. } | Message::Response { id, result: Ok(params) }) => {
            let answer = params
                .parse::<Json>()
                .map_or_else(|error| rpc::failure(&id, &error), |json| rpc::response(&id, &json));
            (Some(id), Some(answer))
        }
        Ok(Message::Response { id, result: Err(error) }) => {
            (Some(id.clone()), Some(rpc::failure(&id, &error)))
        }
        Ok(Message::Notification { .. }) => (None, None),
        Err(malformed) => (None, malformed.refusal()),
    };
    for answer in
        answer.into_iter().chain(Malformed::oversized(frame, 0).refusal().filter(|_| id.is_none()))
    {
        let Ok(Message::Response { id: answered, .. }) = Message::parse(answer.as_bytes()) else {
            panic!("{answer}")
        };
        assert!(!answer.contains('\n') && id.as_ref().is_none_or(|id| *id == answered));
    }
});
