//! Which servers a client believes.

use std::io;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use x509_cert::ext::pkix::{ExtendedKeyUsage, SubjectAltName};
use x509_cert::{Certificate, TbsCertificate};

use super::{certificates, provider};
use crate::error::invalid;

/// Trusted certificates. A server's own must lead to one of them, or be one of them.
///
/// The second is how people use a self-signed certificate, and rustls alone refuses the kind that
/// `openssl req -x509` makes: it is marked as an authority, and may have only a common name.
#[derive(Clone, Debug)]
pub(crate) struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    pub(crate) fn nobody() -> Self {
        Self::new(Vec::new())
    }

    pub(crate) fn system() -> Self {
        Self::new(rustls_native_certs::load_native_certs().certs)
    }

    fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        Self { certificates, roots, algorithms: provider().signature_verification_algorithms }
    }

    pub(crate) fn add(&mut self, pem: &[u8]) -> io::Result<()> {
        for certificate in certificates(pem)? {
            self.roots.add(certificate.clone()).map_err(invalid)?;
            self.certificates.push(certificate);
        }
        Ok(())
    }

    pub(crate) fn into_config(self) -> io::Result<ClientConfig> {
        Ok(ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self))
            .with_no_client_auth())
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(presented)?;
        let (roots, algorithms) = (&self.roots, self.algorithms.all);
        let chain = verify_server_cert_signed_by_trust_anchor(
            &parsed,
            roots,
            intermediates,
            now,
            algorithms,
        );
        let Err(refusal) = chain.and_then(|()| verify_server_name(&parsed, name)) else {
            return Ok(ServerCertVerified::assertion());
        };

        let Ok(certificate) = Certificate::from_der(presented) else { return Err(refusal) };
        let fields = certificate.tbs_certificate();
        if !self.certificates.contains(presented) {
            return Err(match refusal {
                // rustls objects first to the mark of an authority, which the user need not put right.
                Error::InvalidCertificate(CertificateError::Other(_))
                    if fields.issuer() == fields.subject() =>
                {
                    CertificateError::UnknownIssuer.into()
                }
                refusal => refusal,
            });
        }
        check_dates(fields, now)?;
        check_purpose(fields)?;
        match only_common_name(fields) {
            Some(common_name) => check_common_name(common_name, name)?,
            None => verify_server_name(&parsed, name)?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn check_dates(fields: &TbsCertificate, time: UnixTime) -> Result<(), CertificateError> {
    let [not_before, not_after] = [fields.validity().not_before, fields.validity().not_after]
        .map(|date| UnixTime::since_unix_epoch(date.to_unix_duration()));
    if time < not_before {
        Err(CertificateError::NotValidYetContext { time, not_before })
    } else if time > not_after {
        Err(CertificateError::ExpiredContext { time, not_after })
    } else {
        Ok(())
    }
}

fn check_purpose(fields: &TbsCertificate) -> Result<(), CertificateError> {
    match fields.get_extension() {
        Ok(None) => Ok(()),
        Ok(Some((_, ExtendedKeyUsage(uses)))) if uses.contains(&ID_KP_SERVER_AUTH) => Ok(()),
        _ => Err(CertificateError::InvalidPurpose),
    }
}

/// The common name, unless there are alternative names to overrule it.
fn only_common_name(fields: &TbsCertificate) -> Option<String> {
    let Ok(None) = fields.get_extension::<SubjectAltName>() else { return None };
    Some(fields.subject().common_name().ok()??.value().into_owned())
}

fn check_common_name(common_name: String, name: &ServerName<'_>) -> Result<(), CertificateError> {
    if common_name.eq_ignore_ascii_case(&name.to_str()) {
        return Ok(());
    }
    let (expected, presented) = (name.to_owned(), vec![common_name]);
    Err(CertificateError::NotValidForNameContext { expected, presented })
}
