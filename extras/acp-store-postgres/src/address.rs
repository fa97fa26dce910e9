//! From a URL to the settings for a connection.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::ConnectError;

/// How long a database that does not answer is waited for, when connecting and on a connection.
pub(crate) const SILENCE: Duration = Duration::from_secs(5);

pub(crate) struct Address {
    pub(crate) config: Config,
    pub(crate) tls: MakeRustlsConnect,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self, ConnectError> {
        let (mut config, authorities) = read_url(url.trim())?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("acp-store");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(SILENCE);
        }
        if config.get_tcp_user_timeout().is_none() {
            config
                .tcp_user_timeout(2 * SILENCE)
                .keepalives_idle(SILENCE)
                .keepalives_interval(SILENCE);
        }
        // To fall back on plain text would let anyone on the way read the password.
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_plain = is_on_this_machine(&config) && authorities.is_none();
            config.ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require });
        }
        let tls =
            tls(&config, authorities.as_deref()).map_err(|it| ConnectError::Tls(it.to_string()))?;
        Ok(Self { config, tls })
    }
}

/// Also returns the file of the authorities to trust, which tokio-postgres does not know of.
fn read_url(url: &str) -> Result<(Config, Option<String>), ConnectError> {
    let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
    let rest = rest.ok_or(ConnectError::Url("it must start with postgres://"))?;
    let (login, place) = rest.split_once('@').unwrap_or(("", rest));
    // Part of the password would be taken for a name, and the server quotes names in its errors.
    let user = login.split(':').next().unwrap_or_default();
    if place.contains('@') || user.contains(['/', '?']) || login.contains("password=") {
        return Err(ConnectError::Url("write an @ in a name or a password as %40"));
    }
    let query = place.split_once('?').map_or("", |(_, query)| query);
    let (mut known, mut authorities) = (Vec::new(), None);
    for option in query.split('&').filter(|option| !option.is_empty()) {
        match option.split_once('=') {
            Some(("sslrootcert", "system")) => known.push("sslmode=require"),
            Some(("sslrootcert", file)) => {
                authorities = Some(percent_decode_str(file).decode_utf8_lossy().into_owned());
            }
            // With TLS, the certificate and its name are always checked.
            Some(("sslmode", "verify-ca" | "verify-full")) => known.push("sslmode=require"),
            Some(("sslmode", "allow")) => known.push("sslmode=prefer"),
            _ => known.push(option),
        }
    }
    let known = format!("{}{}", &url[..url.len() - query.len()], known.join("&"));
    let config = known.parse().map_err(|_| {
        ConnectError::Url("it has a wrong port, or an option that tokio-postgres does not take")
    })?;
    Ok((config, authorities))
}

fn is_on_this_machine(config: &Config) -> bool {
    let is_here = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|it: IpAddr| it.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_here) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn tls(
    config: &Config,
    authorities: Option<&str>,
) -> Result<MakeRustlsConnect, Box<dyn std::error::Error>> {
    let mut roots = RootCertStore::empty();
    match authorities {
        _ if config.get_ssl_mode() == SslMode::Disable => {}
        Some(file) => {
            let named = |error| format!("sslrootcert: {error}");
            for certificate in CertificateDer::pem_file_iter(file).map_err(named)? {
                roots.add(certificate.map_err(named)?)?;
            }
            if roots.is_empty() {
                return Err("sslrootcert: the file has no certificate in PEM form".into());
            }
        }
        None => _ = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(MakeRustlsConnect::new(tls.with_root_certificates(roots).with_no_client_auth()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_or_a_plain_wish_goes_without_tls() {
        for (url, mode) in [
            ("postgres://ann@127.0.0.1/db", SslMode::Disable),
            (" postgresql://ann@localhost:5/db?sslmode=prefer\n", SslMode::Disable),
            ("postgres://ann@[::1]/db?sslmode=verify-full", SslMode::Require),
            ("postgres://ann@localhost/db?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://ann@db.example/db", SslMode::Require),
            ("postgres://ann@db.example/db?sslmode=allow", SslMode::Require),
            ("postgres://ann@db.example/db?application_name=a&sslmode=disable", SslMode::Disable),
        ] {
            assert_eq!(Address::parse(url).unwrap().config.get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn a_password_is_read_whole_or_refused_unquoted() {
        for password in ["se/cr?et", "se%2Fcr%3Fet"] {
            let (config, _) = read_url(&format!("postgres://ann:{password}@host/db")).unwrap();
            assert_eq!(config.get_password(), Some(&b"se/cr?et"[..]));
        }
        for url in [
            "postgres://ann:a@secret@host/db",
            "postgres://host:5/db?password=secret@b",
            "postgres://ann:secret/db",
            "postgres://host/db?password=a&secret=b",
            "password=secret",
        ] {
            let error = read_url(url).unwrap_err();
            assert!(!format!("{error} {error:?}").contains("secret"), "{url}");
        }
    }
}
