//! A server on streamable HTTP. rmcp keeps the session, and this makes the requests.

use std::collections::HashMap;
use std::error::Error as StdError;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, iter};

use acp_core::types::McpServerHttp;
use acp_core::{Error, Result, Secrets};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, redirect};
use rmcp::model::{
    ClientJsonRpcMessage, ErrorData, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::common::http_header::{
    EVENT_STREAM_MIME_TYPE, HEADER_LAST_EVENT_ID, HEADER_SESSION_ID, JSON_MIME_TYPE,
};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse,
};
use sse_stream::Sse;
use url::{Host, Url};

use super::MESSAGE_BYTES;
use super::codec::{self, Heard};
use super::events::{Event, EventReader};

const MOST_REDIRECTS: usize = 10;
/// How much is quoted of a body that is no JSON-RPC, such as an error page.
const QUOTED_BYTES: usize = 500;
/// How often a broken stream is asked for again, and the first pause, which then doubles.
const RESUMPTION: (usize, Duration) = (4, Duration::from_millis(200));

pub(crate) type HttpError = StreamableHttpError<Error>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub(crate) struct Http {
    client: Client,
    secrets: Arc<Secrets>,
}

pub(crate) fn open(
    server: &McpServerHttp,
    secrets: Arc<Secrets>,
) -> Result<StreamableHttpClientTransport<Http>> {
    let url = Url::parse(&server.url)
        .map_err(|cause| Error::other(format_args!("its URL is not valid: {cause}")))?;
    let mut client =
        Client::builder().default_headers(headers(server)?).redirect(redirect::Policy::none());
    match url.scheme() {
        "https" => {}
        // Loading the system's certificates fails where there are none, as in a slim container.
        "http" => client = client.tls_certs_only([]),
        _ => return Err(Error::other("its URL must start with http:// or https://")),
    }
    if is_this_machine(&url) {
        client = client.no_proxy();
    }
    let http = Http { client: client.build().map_err(with_causes)?, secrets };

    let mut backoff = ExponentialBackoff::default();
    (backoff.max_times, backoff.base_duration) = (Some(RESUMPTION.0), RESUMPTION.1);
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
    config.retry_config = Arc::new(backoff);
    // rmcp's queues count messages, and each may be large.
    config.channel_buffer_capacity = 1;
    Ok(StreamableHttpClientTransport::with_client(http, config))
}

fn headers(server: &McpServerHttp) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for header in &server.headers {
        let invalid = |cause: &dyn fmt::Display| {
            Error::other(format_args!("the header {:?} cannot be sent: {cause}", header.name))
        };
        let name = HeaderName::try_from(header.name.trim()).map_err(|cause| invalid(&cause))?;
        let mut value = HeaderValue::try_from(header.value.trim()).map_err(|it| invalid(&it))?;
        value.set_sensitive(true);
        headers.try_append(name, value).map_err(|cause| invalid(&cause))?;
    }
    Ok(headers)
}

/// A proxy would take such a host for its own.
fn is_this_machine(url: &Url) -> bool {
    let is_local = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    match url.host() {
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        Some(Host::Ipv4(address)) => is_local(address.into()),
        Some(Host::Ipv6(address)) => is_local(address.to_canonical()),
        None => false,
    }
}

impl Http {
    fn request(
        &self,
        method: Method,
        url: &str,
        session: Option<&str>,
        headers: Headers,
    ) -> RequestBuilder {
        let request = self
            .client
            .request(method, url)
            .header(ACCEPT, format!("{JSON_MIME_TYPE}, {EVENT_STREAM_MIME_TYPE}"))
            .headers(headers.into_iter().collect());
        session.into_iter().fold(request, |request, id| request.header(HEADER_SESSION_ID, id))
    }

    /// Redirects are followed here, because reqwest turns a POST into a GET at a 301 or 302.
    async fn send(&self, request: RequestBuilder) -> Result<Response, HttpError> {
        let failed = |cause| HttpError::Client(with_causes(cause));
        let refused = |words: String| HttpError::Client(Error::other(words));
        let mut request = request.build().map_err(failed)?;
        for _ in 0..=MOST_REDIRECTS {
            let copy = request.try_clone().expect("no body here is a stream");
            let response = self.client.execute(copy).await.map_err(failed)?;
            if response.status() == StatusCode::NOT_FOUND
                && request.headers().contains_key(HEADER_SESSION_ID)
            {
                return Err(HttpError::SessionExpired);
            }
            let Some(target) = redirection(&response) else { return Ok(response) };
            // The headers would go to a host that nobody allowed.
            if target.origin() != request.url().origin() {
                let origin = target.origin().ascii_serialization();
                return Err(refused(format!("it redirects to another origin, {origin}")));
            }
            *request.url_mut() = target;
        }
        Err(refused(format!("it redirects more than {MOST_REDIRECTS} times")))
    }

    /// The answer in a whole body, or else an error that tells what came.
    async fn answer(&self, response: Response, id: RequestId) -> ServerJsonRpcMessage {
        let status = response.status();
        let body = match read_body(response).await {
            Ok(body) => body,
            Err(cause) if status.is_success() => return codec::unreadable(Some(id), cause),
            Err(_) => Vec::new(),
        };
        let error = match codec::decode(&body) {
            Heard::Message(message) | Heard::Doubtful(message) if codec::is_answer(&message) => {
                match addressed(message, Some(&id)) {
                    JsonRpcMessage::Error(failure) if !status.is_success() => failure.error,
                    answer => return answer,
                }
            }
            _ if status.is_success() => {
                let cause = format!("it is not JSON-RPC: {}", self.quote(&body));
                return codec::unreadable(Some(id), cause);
            }
            _ => ErrorData::internal_error(self.quote(&body), None),
        };
        let message = format!("HTTP {status}: {}", error.message);
        JsonRpcMessage::error(ErrorData::new(error.code, message, error.data), Some(id))
    }

    /// The start of a body, on one line. It is blanked first, since the cut may halve a secret.
    fn quote(&self, body: &[u8]) -> String {
        let text = self.secrets.blank(&String::from_utf8_lossy(body));
        let start = &text[..text.floor_char_boundary(QUOTED_BYTES)];
        match start.split_whitespace().collect::<Vec<_>>().join(" ") {
            words if words.is_empty() => "the body is empty".into(),
            words => words,
        }
    }
}

/// No `token` is ever set: it is one of the client's default headers.
impl StreamableHttpClient for Http {
    type Error = Error;

    async fn post_message(
        &self,
        url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let request = self
            .request(Method::POST, &url, session.as_deref(), headers)
            .header(CONTENT_TYPE, JSON_MIME_TYPE)
            .body(codec::encode(&message)?);
        let response = self.send(request).await?;
        // Nothing waits for what a server makes of a notification.
        let JsonRpcMessage::Request(call) = message else {
            return Ok(StreamableHttpPostResponse::Accepted);
        };
        let given = header(&response, HEADER_SESSION_ID).map(str::to_owned);
        Ok(if response.status() == StatusCode::ACCEPTED && session.is_some() {
            // The answer may come on the session's own stream.
            StreamableHttpPostResponse::Accepted
        } else if has_events(&response) {
            StreamableHttpPostResponse::Sse(events(response, Some(call.id)), given)
        } else {
            StreamableHttpPostResponse::Json(self.answer(response, call.id).await, given)
        })
    }

    async fn get_stream(
        &self,
        url: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<Events, HttpError> {
        let mut request = self.request(Method::GET, &url, session.as_deref(), headers);
        if let Some(id) = last_event {
            request = request.header(HEADER_LAST_EVENT_ID, id);
        }
        match self.send(request).await? {
            response if has_events(&response) => Ok(events(response, None)),
            response if response.status().is_server_error() => {
                Err(HttpError::Client(Error::other(format_args!("HTTP {}", response.status()))))
            }
            _ => Err(HttpError::ServerDoesNotSupportSse),
        }
    }

    async fn delete_session(
        &self,
        url: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.send(self.request(Method::DELETE, &url, Some(&session), headers)).await.map(drop)
    }
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Where the same request should go instead. After a 303 it has already been acted on.
fn redirection(response: &Response) -> Option<Url> {
    let is_moved = matches!(response.status().as_u16(), 301 | 302 | 307 | 308);
    response.url().join(header(response, LOCATION.as_str()).filter(|_| is_moved)?).ok()
}

fn has_events(response: &Response) -> bool {
    let media_type = header(response, CONTENT_TYPE.as_str()).unwrap_or_default();
    response.status().is_success()
        && media_type.to_ascii_lowercase().starts_with(EVENT_STREAM_MIME_TYPE)
}

async fn read_body(mut response: Response) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(with_causes)? {
        if body.len() + chunk.len() > MESSAGE_BYTES {
            return Err(codec::too_long());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The events of a response to the request `id`, with only messages that rmcp can read.
fn events(response: Response, id: Option<RequestId>) -> Events {
    let mut reader = EventReader::default();
    // rmcp resumes a stream that broke off, if the server allows it.
    let chunks = response.bytes_stream().map_err(|cause| SseError::Body(with_causes(cause).into()));
    let events =
        chunks.map_ok(move |chunk| stream::iter(reader.read(&chunk)).map(Ok)).try_flatten();
    let events = events.map_ok(move |event| {
        let (mut fields, message) = match event {
            Event::Whole(fields, data) => match codec::decode(&data) {
                Heard::Message(message) | Heard::Doubtful(message) => (fields, message),
                Heard::Noise => return fields,
            },
            Event::TooLong => (Sse::default(), codec::unreadable(None, codec::too_long())),
        };
        fields.data = serde_json::to_string(&addressed(message, id.as_ref())).ok();
        fields
    });
    events.boxed()
}

/// An answer in the response to a request is that request's, whatever id it has.
fn addressed(mut message: ServerJsonRpcMessage, id: Option<&RequestId>) -> ServerJsonRpcMessage {
    match (&mut message, id) {
        (JsonRpcMessage::Response(response), Some(id)) => response.id = id.clone(),
        (JsonRpcMessage::Error(failure), Some(id)) => failure.id = Some(id.clone()),
        _ => {}
    }
    message
}

/// reqwest's own words are only "error sending request" and the URL, which may hold a secret.
fn with_causes(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let causes = iter::successors(Some(&error as &dyn StdError), |&cause| cause.source());
    Error::other(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_this_machine_is_known() {
        let is_local = |host| is_this_machine(&Url::parse(&format!("http://{host}:1/")).unwrap());
        for host in
            ["LocalHost", "a.localhost.", "127.1.2.3", "0.0.0.0", "[::1]", "[::ffff:7f00:1]"]
        {
            assert!(is_local(host), "{host}");
        }
        for host in ["localhost.example", "notlocalhost", "192.0.2.1"] {
            assert!(!is_local(host), "{host}");
        }
    }
}
