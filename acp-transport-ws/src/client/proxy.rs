//! Reaching an agent through the HTTP proxy that the environment names.

use std::io;
use std::net::IpAddr;

use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::endpoint::{Endpoint, Stream};
use super::handshake::switch;
use crate::error::{context, invalid};

const FOR_PLAIN: [&str; 2] = ["http_proxy", "HTTP_PROXY"];
const FOR_TUNNELS: [&str; 2] = ["https_proxy", "HTTPS_PROXY"];
const FOR_ALL: [&str; 2] = ["all_proxy", "ALL_PROXY"];

/// In order of preference. `ws://` needs a tunnel too, so it also takes the proxy for those, as RFC 6455
/// advises in section 4.1.
fn variables_for(url: &Uri) -> &'static [&'static str] {
    match url.scheme_str() {
        Some("ws") => [FOR_PLAIN, FOR_TUNNELS, FOR_ALL].as_flattened(),
        Some("http") => [FOR_PLAIN, FOR_ALL].as_flattened(),
        _ => [FOR_TUNNELS, FOR_ALL].as_flattened(),
    }
}

pub(super) struct HttpProxy {
    /// Errors name this and no part of its value. In a mistyped URL, even the host may be a password.
    variable: &'static str,
    target: Intercept,
}

impl HttpProxy {
    /// The proxy to use for `agent`, if any. A setting that cannot be followed is an error, so that no
    /// connection goes around a proxy unnoticed.
    pub(super) fn choose(
        agent: &Uri,
        environment: impl Fn(&str) -> Option<String>,
    ) -> io::Result<Option<Self>> {
        let (variables, agent) = (variables_for(agent), Endpoint::of(agent));
        let first_set = |variables: &[&'static str]| {
            variables.iter().find_map(|&variable| {
                Some((variable, environment(variable).filter(|it| !it.trim().is_empty())?))
            })
        };
        let setting = first_set(variables);
        let Some((variable, url)) = setting.filter(|_| !is_this_machine(agent)) else {
            return Ok(None);
        };
        let unusable = || {
            invalid(format!(
                "{variable} must look like http://[USER:PASSWORD@]HOST:PORT or https://…, with \
                 USER and PASSWORD percent-encoded"
            ))
        };
        let exempt = first_set(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1;
        let matcher = Matcher::builder().https(url.trim()).no(plain_hosts(&exempt, agent.port));
        let matcher = matcher.build_strict().map_err(|_| unusable())?;
        let destination = format!("https://{agent}").parse().map_err(invalid)?;
        let Some(target) = matcher.intercept(&destination) else { return Ok(None) };

        let is_http = matches!(target.uri().scheme_str(), Some("http" | "https"));
        // Any other `@` means that a password was not encoded, and has been taken for the host.
        let has_stray_at = url.matches('@').count() != usize::from(target.basic_auth().is_some());
        if !is_http || has_stray_at {
            return Err(unusable());
        }
        Ok(Some(Self { variable, target }))
    }

    pub(super) fn endpoint(&self) -> Endpoint<'_> {
        Endpoint::of(self.target.uri())
    }

    pub(super) fn credentials(&self) -> Option<&HeaderValue> {
        self.target.basic_auth()
    }

    pub(super) fn blame(&self, error: io::Error) -> io::Error {
        context(error, format_args!("the proxy in {} failed", self.variable))
    }

    /// Turns a stream to the proxy into one to `agent`.
    pub(super) async fn tunnel(&self, stream: Stream, agent: Endpoint<'_>) -> io::Result<Stream> {
        let mut request = Request::connect(agent.to_string()).header(HOST, agent.to_string());
        if let Some(credentials) = self.credentials() {
            request = request.header(PROXY_AUTHORIZATION, credentials);
        }
        switch(stream, request.body(()).map_err(invalid)?, async |response| {
            let status = response.status();
            if status.is_success() {
                Ok(())
            } else {
                Err(io::Error::other(format!("it answered {status}")))
            }
        })
        .await
    }
}

/// To a proxy, these names would mean its own machine.
fn is_this_machine(agent: Endpoint<'_>) -> bool {
    let host = agent.bare_host().trim_end_matches('.');
    match host.parse().map(|address: IpAddr| address.to_canonical()) {
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => host.rsplit('.').next().is_some_and(|it| it.eq_ignore_ascii_case("localhost")),
    }
}

/// `NO_PROXY` for the matcher, which does not know the common forms `*.HOST` and `HOST:PORT`.
fn plain_hosts(list: &str, port: u16) -> String {
    let port = format!(":{port}");
    let hosts = list.split([',', ' ']).map(|entry| {
        let host = entry.strip_suffix(&port).unwrap_or(entry);
        host.trim_start_matches("*.").trim_matches(['[', ']'])
    });
    hosts.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The chosen proxy's address, or `direct`.
    fn route(url: &str, environment: &[(&str, &str)]) -> io::Result<String> {
        let read = |name: &str| Some(environment.iter().find(|(it, _)| *it == name)?.1.to_owned());
        let proxy = HttpProxy::choose(&url.parse().unwrap(), read)?;
        Ok(proxy.map_or("direct".into(), |proxy| proxy.endpoint().to_string()))
    }

    #[test]
    fn the_most_specific_variable_that_is_not_empty_counts() {
        for (scheme, environment, expected) in [
            ("wss", &[][..], "direct"),
            ("wss", &[("HTTPS_PROXY", " http://a:1/ ")], "a:1"),
            ("wss", &[("HTTPS_PROXY", "b:2"), ("https_proxy", "a:1")], "a:1"),
            ("wss", &[("HTTPS_PROXY", "https://b"), ("https_proxy", "")], "b:443"),
            ("wss", &[("HTTPS_PROXY", "a:1"), ("ALL_PROXY", "socks5://b:2")], "a:1"),
            ("wss", &[("HTTP_PROXY", "a:1")], "direct"),
            ("wss", &[("all_proxy", "a:1")], "a:1"),
            ("ws", &[("HTTP_PROXY", "a:1"), ("HTTPS_PROXY", "b:2")], "a:1"),
            ("ws", &[("HTTPS_PROXY", "b:2")], "b:2"),
            ("http", &[("HTTPS_PROXY", "b:2")], "direct"),
            ("http", &[("HTTP_PROXY", "a:1"), ("ALL_PROXY", "b:2")], "a:1"),
            ("https", &[("HTTP_PROXY", "a:1"), ("HTTPS_PROXY", "b:2")], "b:2"),
        ] {
            let route = route(&format!("{scheme}://agent.test/acp"), environment).unwrap();
            assert_eq!(route, expected, "{scheme} {environment:?}");
        }
    }

    #[test]
    fn this_machine_and_exempt_hosts_are_reached_directly() {
        for (host, exempt, is_direct) in [
            ("LocalHost.:1", "", true),
            ("app.localhost", "", true),
            ("127.0.0.2", "", true),
            ("[::ffff:127.0.0.1]", "", true),
            ("0.0.0.0", "", true),
            ("localhost.test", "", false),
            ("a.corp.test", "*", true),
            ("a.corp.test", "other.test, corp.test", true),
            ("a.corp.test", "other.test .CORP.test", true),
            ("a.corp.test", "*.corp.test", true),
            ("a.corp.test:8765", "a.corp.test:8765", true),
            ("a.corp.test:8765", "a.corp.test:443", false),
            ("acorp.test", "corp.test", false),
            ("192.0.2.7", "192.0.2.0/24", true),
            ("[2001:db8::1]", "[2001:db8::1]", true),
        ] {
            for variable in ["no_proxy", "NO_PROXY"] {
                let environment = [("HTTPS_PROXY", "a:1"), (variable, exempt)];
                let route = route(&format!("wss://{host}/acp"), &environment).unwrap();
                assert_eq!(route == "direct", is_direct, "{host} with {exempt}");
            }
        }
    }

    #[test]
    fn a_setting_that_cannot_be_followed_is_named_and_not_quoted() {
        for url in [
            "socks5://ann:s3cret@a:1",
            "ftp://ann:s3cret@a:1",
            "http://ann:s3cret word@a:1",
            "http://s3cret:1/2@a:1",
            "http://ann:p@s3cret@a:1",
        ] {
            let error = route("wss://agent.test", &[("HTTPS_PROXY", url)]).unwrap_err().to_string();
            assert!(error.contains("HTTPS_PROXY") && !error.contains("s3cret"), "{error}");
        }
    }
}
