//! The client's side of TLS.

use std::io;
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio_rustls::TlsConnector;

use super::{Remote, Stream};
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
    /// It may be one that is shared with an HTTP client: HTTP/2 is never offered.
    #[must_use]
    pub fn tls_config(mut self, config: impl Into<Arc<ClientConfig>>) -> Self {
        let mut config = config.into();
        Arc::make_mut(&mut config).alpn_protocols.retain(|protocol| protocol != b"h2");
        self.tls = Tls::GivenConfig(config);
        self
    }

    pub(super) async fn encrypt(&self, stream: Stream, host: &str) -> io::Result<Stream> {
        let config = match &self.tls {
            #[cfg(feature = "tls")]
            Tls::SystemTrust => Trust::system().into_config()?.into(),
            #[cfg(not(feature = "tls"))]
            Tls::SystemTrust => {
                return Err(invalid(
                    "TLS needs `Remote::tls_config`, or the feature `tls` of acp-transport-ws",
                ));
            }
            #[cfg(feature = "tls")]
            Tls::GivenTrust(trust) => trust.clone().into_config()?.into(),
            Tls::GivenConfig(config) => config.clone(),
        };
        let name = ServerName::try_from(host.to_owned()).map_err(invalid)?;
        Ok(Box::new(TlsConnector::from(config).connect(name, stream).await?))
    }
}
