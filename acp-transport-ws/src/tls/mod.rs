//! The rustls configurations that this crate makes itself, on aws-lc.

#[cfg(feature = "client")]
mod trust;

use std::io;
use std::sync::Arc;

use encoding_rs::UTF_8;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

#[cfg(feature = "client")]
pub(crate) use self::trust::Trust;
use crate::error::invalid;

/// Always named, because rustls panics if it is left to choose in a program that links two.
fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

#[cfg(feature = "server")]
pub(crate) fn server_config(chain: &[u8], private_key: &[u8]) -> io::Result<rustls::ServerConfig> {
    let chain = certificates(chain)?;
    // The parser's own error could quote the key.
    let private_key = PemObject::from_pem_slice(text(private_key).as_bytes())
        .map_err(|_| invalid("there is no unencrypted private key in PEM form"))?;
    rustls::ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(chain, private_key))
        .map_err(invalid)
}

/// The certificates in a PEM file, which must have at least one.
fn certificates(pem: &[u8]) -> io::Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(text(pem).as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(invalid("there is no certificate in PEM form")),
        Ok(found) => Ok(found),
        Err(_) => Err(invalid("a certificate in PEM form is damaged or cut short")),
    }
}

/// Files that were joined into a chain each bring a byte order mark, and the parser would silently
/// skip the section behind one.
fn text(pem: &[u8]) -> String {
    UTF_8.decode(pem).0.replace('\u{FEFF}', "")
}
