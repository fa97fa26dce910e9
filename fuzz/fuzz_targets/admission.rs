//! Nobody is admitted without the key, from an origin that is not listed, or from elsewhere.
#![no_main]

use std::net::SocketAddr;

use acp_transport_ws::{Admission, Key};
use axum::extract::ConnectInfo;
use axum::http::{HeaderName, HeaderValue, Request};
use futures_util::FutureExt;

libfuzzer_sys::fuzz_target!(|head: &[u8]| {
    let (mut request, ()) = Request::new(()).into_parts();
    for line in head.split(|byte| *byte == b'\n') {
        let mut parts = line.splitn(2, |byte| *byte == b':');
        if let (Some(Ok(name)), Some(Ok(value))) =
            (parts.next().map(HeaderName::from_bytes), parts.next().map(HeaderValue::from_bytes))
        {
            request.headers.append(name, value);
        }
    }
    request.extensions.insert(ConnectInfo(SocketAddr::from(([127, 0, 0, 1], 1))));
    let values = |name| {
        request
            .headers
            .get_all(name)
            .into_iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
    };
    let admits = |admission: Admission| {
        admission
            .allow_origin("https://app.example")
            .unwrap()
            .admit(&request)
            .now_or_never()
            .unwrap()
            .is_ok()
    };
    let has_our_origin = values("origin").all(|origin| {
        let origin = origin.trim().to_lowercase();
        origin
            .strip_prefix("https://app.example")
            .is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '/', '#']))
    });

    if admits(Admission::key(Key::new("s3cret/key").unwrap())) {
        let has_key = values("authorization").any(|value| value.contains("s3cret/key"))
            || values("sec-websocket-protocol").any(|value| value.contains("acp.bearer."));
        assert!(has_key && has_our_origin);
    }
    if admits(Admission::anonymous_loopback()) {
        let is_loopback = |host: String| {
            host.to_lowercase().contains("localhost") || host.contains("127.") || host.contains('[')
        };
        assert!(has_our_origin && values("host").next().is_some_and(is_loopback));
    }
});
