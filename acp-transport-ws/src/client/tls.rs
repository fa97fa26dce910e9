//! The client's side of TLS.

use std::io;
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio_rustls::TlsConnector;

use super::{Endpoint, Remote, Stream};
use crate::alpn;
use crate::error::invalid;
#[cfg(feature = "tls")]
use crate::tls::Trust;

#[derive(Clone, Default)]
pub(super) enum Tls {
    #[default]
    SystemTrust,
    #[cfg(feature = "tls")]
    GivenTrust(Trust),
    GivenConfig(Arc<ClientConfig>),
}

impl Remote {
    /// Trusts the certificates in `pem`, in place of the system's. Each may be an authority, or the
    /// server's own, such as a self-signed one. The server's name and the dates are checked either way.
    #[cfg(feature = "tls")]
    pub fn trust(mut self, pem: &[u8]) -> io::Result<Self> {
        let mut trust = match self.tls {
            Tls::GivenTrust(trust) => trust,
            _ => Trust::nobody(),
        };
        trust.add(pem)?;
        self.tls = Tls::GivenTrust(trust);
        Ok(self)
    }

    /// Uses `config` for TLS, in place of this crate's own provider and trusted certificates.
    ///
    /// It may be one that is shared with an HTTP client: for a WebSocket, HTTP/2 is never offered.
    #[must_use]
    pub fn tls_config(mut self, config: impl Into<Arc<ClientConfig>>) -> Self {
        self.tls = Tls::GivenConfig(config.into());
        self
    }
}

impl Tls {
    pub(super) fn config(&self, has_use_for_http2: bool) -> io::Result<Arc<ClientConfig>> {
        let mut config = match self {
            #[cfg(feature = "tls")]
            Self::SystemTrust => Trust::system().into_config()?,
            #[cfg(not(feature = "tls"))]
            Self::SystemTrust => {
                return Err(invalid(
                    "TLS needs `Remote::tls_config`, or the feature `tls` of acp-transport-ws",
                ));
            }
            #[cfg(feature = "tls")]
            Self::GivenTrust(trust) => trust.clone().into_config()?,
            Self::GivenConfig(config) => ClientConfig::clone(config),
        };
        alpn::choose(&mut config.alpn_protocols, has_use_for_http2);
        Ok(config.into())
    }
}

/// Also returns whether the server has chosen HTTP/2.
pub(super) async fn encrypt(
    config: Arc<ClientConfig>,
    stream: Stream,
    endpoint: Endpoint<'_>,
) -> io::Result<(Stream, bool)> {
    let name = ServerName::try_from(endpoint.bare_host().to_owned()).map_err(invalid)?;
    let stream = TlsConnector::from(config).connect(name, stream).await?;
    let is_http2 = alpn::is_http2(stream.get_ref().1.alpn_protocol());
    Ok((Box::new(stream), is_http2))
}
