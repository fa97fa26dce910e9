//! Who may connect.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::{fmt, io};

use acp_core::BoxFuture;
use acp_core::agent::Principal;
use axum::extract::ConnectInfo;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, SEC_WEBSOCKET_PROTOCOL};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::refusal::Refusal;
use crate::Key;
use crate::error::invalid;
use crate::headers::tokens;

type Authenticator = Arc<dyn Fn(Applicant) -> BoxFuture<'static, Option<Principal>> + Send + Sync>;

/// Decides who may connect. There is no default.
///
/// In every mode, a request from a web page is refused unless its origin is
/// [listed](Self::allow_origin).
#[derive(Clone)]
pub struct Admission {
    mode: Mode,
    origins: Vec<String>,
}

#[derive(Clone)]
enum Mode {
    Key(Key),
    Authenticator(Authenticator),
    Anonymous,
}

/// A request to connect, as an [authenticator](Admission::authenticator) sees it.
pub struct Applicant {
    key: Option<Key>,
    request: Parts,
}

const BAD_KEY: Refusal =
    Refusal { status: StatusCode::UNAUTHORIZED, reason: "the key is missing or wrong" };
const BAD_ORIGIN: Refusal =
    Refusal { status: StatusCode::FORBIDDEN, reason: "this origin is not allowed" };
const NOT_LOCAL: Refusal =
    Refusal { status: StatusCode::FORBIDDEN, reason: "only loopback clients are admitted" };

impl Admission {
    /// Admits whoever presents `key`, as [`Principal::owner`].
    ///
    /// The key comes as `Authorization: Bearer KEY`. A browser cannot set that, and offers the
    /// subprotocols `acp.v1` and `acp.bearer.` followed by the key in unpadded base64url. A key in the
    /// URL admits nobody.
    pub fn key(key: Key) -> Self {
        Self { mode: Mode::Key(key), origins: Vec::new() }
    }

    /// Admits those for whom `authenticate` finds a principal. Principals cannot see or take each
    /// other's sessions.
    ///
    /// On Streamable HTTP it is called for every request, so keep it quick.
    ///
    /// An `async` closure cannot capture state here. Clone the state into an `async move` block:
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use acp_core::agent::Principal;
    /// # use acp_transport_ws::{Admission, Key};
    /// # let users: Arc<[(Key, Principal)]> = Arc::new([]);
    /// let admission = Admission::authenticator(move |applicant| {
    ///     let users = users.clone();
    ///     async move { Some(users.iter().find(|(key, _)| applicant.key() == Some(key))?.1.clone()) }
    /// });
    /// ```
    pub fn authenticator<F>(authenticate: impl Fn(Applicant) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<Principal>> + Send + 'static,
    {
        Self {
            mode: Mode::Authenticator(Arc::new(move |applicant| Box::pin(authenticate(applicant)))),
            origins: Vec::new(),
        }
    }

    /// Admits, without a key, every program and user on this machine, as [`Principal::owner`].
    ///
    /// The peer's address and the `Host` must both be loopback, and no proxy may have forwarded the
    /// request. In an app of your own, serve with `into_make_service_with_connect_info::<SocketAddr>`,
    /// since an unknown address is refused.
    pub fn anonymous_loopback() -> Self {
        Self { mode: Mode::Anonymous, origins: Vec::new() }
    }

    /// Also admits web pages from `origin`, such as `https://app.example`. They still need the key.
    pub fn allow_origin(mut self, origin: &str) -> io::Result<Self> {
        let origin = normalize(origin).ok_or_else(|| {
            invalid(format!("{origin:?} is not an origin like https://app.example"))
        })?;
        self.origins.push(origin);
        Ok(self)
    }

    /// Judges the head of a request, and returns whom it acts for.
    pub async fn admit(&self, request: &Parts) -> Result<Principal, Refusal> {
        if !request.headers.get_all(ORIGIN).iter().all(|origin| self.is_listed(origin)) {
            return Err(BAD_ORIGIN);
        }
        let presented = presented_key(&request.headers);
        match &self.mode {
            Mode::Key(key) => {
                (presented.as_ref() == Some(key)).then(Principal::owner).ok_or(BAD_KEY)
            }
            Mode::Authenticator(authenticate) => {
                authenticate(Applicant { key: presented, request: request.clone() })
                    .await
                    .ok_or(BAD_KEY)
            }
            Mode::Anonymous => is_local(request).then(Principal::owner).ok_or(NOT_LOCAL),
        }
    }

    pub(super) fn is_listed(&self, origin: &HeaderValue) -> bool {
        origin.to_str().ok().and_then(normalize).is_some_and(|it| self.origins.contains(&it))
    }
}

impl Applicant {
    /// The key that was presented, in either of the ways that [`Admission::key`] describes.
    pub fn key(&self) -> Option<&Key> {
        self.key.as_ref()
    }

    /// The request's head, with its cookies and what middleware has put in its extensions.
    pub fn request(&self) -> &Parts {
        &self.request
    }
}

fn presented_key(headers: &HeaderMap) -> Option<Key> {
    let in_subprotocol =
        tokens(headers, SEC_WEBSOCKET_PROTOCOL).find_map(|token| token.strip_prefix("acp.bearer."));
    let bytes = match in_subprotocol {
        Some(encoded) => URL_SAFE_NO_PAD.decode(encoded).ok()?,
        None => {
            let (scheme, key) =
                headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("bearer ".len())?;
            scheme.eq_ignore_ascii_case(b"bearer ").then(|| key.to_vec())?
        }
    };
    Key::new(str::from_utf8(&bytes).ok()?).ok()
}

/// An origin as a browser writes it. `null`, which any page can send, is none.
fn normalize(origin: &str) -> Option<String> {
    let uri = origin.trim().to_ascii_lowercase().parse::<Uri>().ok()?;
    let (scheme, authority) = (uri.scheme_str()?, uri.authority()?.as_str());
    let default_port = match scheme {
        "http" => ":80",
        "https" => ":443",
        _ => "",
    };
    let is_bare = uri.path() == "/" && uri.query().is_none() && !authority.contains(['*', '@']);
    is_bare.then(|| {
        format!("{scheme}://{}", authority.strip_suffix(default_port).unwrap_or(authority))
    })
}

/// The `Host` matters because a hostile name can be made to resolve to this machine.
fn is_local(request: &Parts) -> bool {
    let is_loopback = |address: IpAddr| address.to_canonical().is_loopback();
    let peer = request.extensions.get::<ConnectInfo<SocketAddr>>();
    let host = match request.headers.get(HOST) {
        Some(host) => Authority::try_from(host.as_bytes()).ok(),
        // HTTP/2 has it there.
        None => request.uri.authority().cloned(),
    };
    let host = host.as_ref().map_or("", |host| host.host().trim_matches(['[', ']']));
    peer.is_some_and(|peer| is_loopback(peer.ip()))
        && (host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(is_loopback))
        && !["forwarded", "x-forwarded-for", "x-real-ip"]
            .iter()
            .any(|name| request.headers.contains_key(*name))
}

impl fmt::Debug for Admission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admission").field("origins", &self.origins).finish_non_exhaustive()
    }
}

impl fmt::Debug for Applicant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Applicant").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use axum::http::Request;
    use futures_util::FutureExt;

    use super::*;

    fn status(admission: &Admission, peer: Option<&str>, headers: &[(&str, &str)]) -> u16 {
        let mut request = headers
            .iter()
            .fold(Request::get("/acp?token=k%2Fy"), |it, (name, value)| it.header(*name, *value));
        if let Some(peer) = peer {
            request = request.extension(ConnectInfo(peer.parse::<SocketAddr>().unwrap()));
        }
        let (head, ()) = request.body(()).unwrap().into_parts();
        admission
            .admit(&head)
            .now_or_never()
            .unwrap()
            .map_or_else(|refusal| refusal.status.as_u16(), |_| 101)
    }

    #[test]
    fn the_key_comes_as_a_bearer_or_a_subprotocol() {
        let admission = Admission::key(Key::new("k/y").unwrap());
        for (header, expected) in [
            (("authorization", "Bearer k/y"), 101),
            (("authorization", "bearer  k/y"), 101),
            (("sec-websocket-protocol", "acp.v1, acp.bearer.ay95"), 101),
            (("authorization", "Bearer k/"), 401),
            (("authorization", "Bearer k/yy"), 401),
            (("authorization", "Bearer "), 401),
            (("authorization", "Basic k/y"), 401),
            (("sec-websocket-protocol", "acp.bearer.k/y"), 401),
            (("accept", "*/*"), 401),
        ] {
            assert_eq!(status(&admission, None, &[header]), expected, "{header:?}");
        }
    }

    #[test]
    fn an_origin_must_be_listed() {
        let admission =
            Admission::anonymous_loopback().allow_origin("https://App.example:443/").unwrap();
        let from = |origin| {
            status(&admission, Some("127.0.0.1:1"), &[("host", "localhost"), ("origin", origin)])
        };
        assert_eq!(from("https://app.example"), 101);
        for origin in [
            "https://app.example.org",
            "http://app.example",
            "https://app.example:8443",
            "null",
            "",
        ] {
            assert_eq!(from(origin), 403, "{origin}");
        }
        for origin in ["*", "null", "app.example", "https://*.example", "https://app.example/page"]
        {
            assert!(Admission::anonymous_loopback().allow_origin(origin).is_err(), "{origin}");
        }
    }

    #[test]
    fn anonymous_means_a_loopback_peer_and_host() {
        let admission = Admission::anonymous_loopback();
        assert_eq!(status(&admission, Some("[::ffff:127.0.0.1]:1"), &[("host", "[::1]:80")]), 101);
        assert_eq!(status(&admission, Some("192.0.2.1:1"), &[("host", "localhost")]), 403);
        assert_eq!(status(&admission, None, &[("host", "localhost")]), 403);
        assert_eq!(status(&admission, Some("127.0.0.1:1"), &[("host", "localhost.example")]), 403);
        assert_eq!(
            status(
                &admission,
                Some("127.0.0.1:1"),
                &[("host", "localhost"), ("x-forwarded-for", "192.0.2.1")]
            ),
            403
        );
    }
}
