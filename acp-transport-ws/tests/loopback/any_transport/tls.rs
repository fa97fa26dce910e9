//! Certificates as people make and save them.

use acp_transport_ws::rustls::crypto::{CryptoProvider, ring};
use acp_transport_ws::rustls::pki_types::PrivateKeyDer;
use acp_transport_ws::rustls::sign::{CertifiedKey, SingleCertAndKey};
use acp_transport_ws::rustls::{ClientConfig, RootCertStore, ServerConfig};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, date_time_ymd,
};

use super::support::*;

const HOST: &str = "127.0.0.1";

/// What `openssl req -x509 -subj /CN=…` makes: marked as an authority, and with no other name.
fn like_openssl(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

fn named(name: &str) -> CertificateParams {
    CertificateParams::new([name.to_owned()]).unwrap()
}

fn self_signed(params: &CertificateParams) -> (Certificate, KeyPair) {
    let key = KeyPair::generate().unwrap();
    (params.self_signed(&key).unwrap(), key)
}

async fn serve(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Remote {
    let listen = Listen::new(LOOPBACK).tls(chain.as_ref(), key.as_ref()).unwrap();
    Remote::new(&run(&server(agent(|_| {})), listen).await).unwrap()
}

async fn join_trusting(remote: &Remote, pem: impl AsRef<[u8]>) -> Result<Connection> {
    join(remote.clone().trust(pem.as_ref()).unwrap(), "ann").await
}

/// Connects to a server whose own certificate is the one that is trusted.
async fn join_self_signed(params: &CertificateParams) -> Result<Connection> {
    let (certificate, key) = self_signed(params);
    join_trusting(&serve(certificate.pem(), key.serialize_pem()).await, certificate.pem()).await
}

fn changed(change: impl FnOnce(&mut CertificateParams)) -> CertificateParams {
    let mut params = like_openssl(HOST);
    change(&mut params);
    params
}

#[tokio::test]
async fn a_self_signed_certificate_works_when_it_is_trusted() {
    let mut with_other_name = like_openssl("my server");
    with_other_name.subject_alt_names = named(HOST).subject_alt_names;
    for params in [named(HOST), like_openssl(HOST), with_other_name] {
        working(&join_self_signed(&params).await.unwrap()).await;
    }
}

#[tokio::test]
async fn a_trusted_certificate_must_still_have_the_right_name_dates_and_purpose() {
    for (params, cause) in [
        (like_openssl("other.test"), "only valid for other.test"),
        (
            changed(|it| it.subject_alt_names = named("other.test").subject_alt_names),
            "not valid for name",
        ),
        (changed(|it| it.not_after = date_time_ymd(2001, 1, 1)), "expired"),
        (changed(|it| it.not_before = date_time_ymd(3001, 1, 1)), "not valid yet"),
        (
            changed(|it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth]),
            "Purpose",
        ),
    ] {
        let error = join_self_signed(&params).await.unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_self_signed_certificate_that_is_not_trusted_is_refused() {
    let [(certificate, key), (namesake, _)] = [(); 2].map(|()| self_signed(&like_openssl(HOST)));
    let remote = serve(certificate.pem(), key.serialize_pem()).await;
    for refused in [join_trusting(&remote, namesake.pem()).await, join(remote, "ann").await] {
        assert!(refused.unwrap_err().message().contains("UnknownIssuer"));
    }
}

#[tokio::test]
async fn a_trusted_certificate_is_of_no_use_without_its_key() {
    let [(certificate, _), (_, other_key)] = [(); 2].map(|()| self_signed(&like_openssl(HOST)));
    let listen = Listen::new(LOOPBACK).tls_config(on_ring(&certificate, other_key));
    let remote = Remote::new(&run(&server(agent(|_| {})), listen).await).unwrap();
    let error = join_trusting(&remote, certificate.pem()).await.unwrap_err();
    assert!(error.message().contains("BadSignature"), "{error}");
}

#[tokio::test]
async fn pem_files_work_however_they_were_saved_and_joined() {
    let generate = || KeyPair::generate().unwrap();
    let root = CertifiedIssuer::self_signed(like_openssl("root"), generate()).unwrap();
    let middle = CertifiedIssuer::signed_by(like_openssl("middle"), generate(), &root).unwrap();
    let (key, (unrelated, _)) = (generate(), self_signed(&like_openssl("unrelated")));
    let leaf = named(HOST).signed_by(&key, &middle).unwrap();

    let savers: [fn(String) -> Vec<u8>; 3] = [
        String::into_bytes,
        |pem| format!("\u{FEFF}{}", pem.replace('\n', "\r\n")).into_bytes(),
        |pem| format!("\u{FEFF}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for save in savers {
        let chain = [save(leaf.pem()), save(middle.pem())].concat();
        let remote = serve(chain, save(key.serialize_pem())).await;
        join_trusting(&remote, [save(unrelated.pem()), save(root.pem())].concat()).await.unwrap();
        join_trusting(&remote, save(unrelated.pem())).await.unwrap_err();
    }
}

#[test]
fn a_file_of_the_wrong_kind_is_explained() {
    let (certificate, key) = self_signed(&named(HOST));
    let (certificate, key) = (certificate.pem(), key.serialize_pem());
    for (chain, key, cause) in [
        (&*key, &*key, "no certificate"),
        (&certificate[..100], &key, "cut short"),
        (&certificate, &certificate, "no unencrypted private key"),
    ] {
        let error = Listen::new(LOOPBACK).tls(chain.as_bytes(), key.as_bytes()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[allow(deprecated, reason = "programs still use it")]
fn ring_provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// A configuration that does not check that `key` belongs to `certificate`.
fn on_ring(certificate: &Certificate, key: KeyPair) -> ServerConfig {
    let key = ring::sign::any_supported_type(&PrivateKeyDer::from(key)).unwrap();
    let identity = CertifiedKey::new(vec![certificate.der().clone()], key);
    ServerConfig::builder_with_provider(ring_provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
}

#[tokio::test]
async fn both_sides_take_a_configuration_on_ring_that_is_shared_with_http2() {
    let (certificate, key) = self_signed(&named(HOST));
    let mut roots = RootCertStore::empty();
    roots.add(certificate.der().clone()).unwrap();
    let mut client = ClientConfig::builder_with_provider(ring_provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let mut config = on_ring(&certificate, key);
    // These two would have no protocol in common, if HTTP/2 were offered.
    (client.alpn_protocols, config.alpn_protocols) = (vec!["h2".into()], vec!["http/1.1".into()]);

    let url = run(&server(agent(|_| {})), Listen::new(LOOPBACK).tls_config(config)).await;
    working(&join(Remote::new(&url).unwrap().tls_config(client), "ann").await.unwrap()).await;
}
