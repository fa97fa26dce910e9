//! Failures, in words that hold no password and nothing of a session.

use std::error::Error as _;

use acp_core::store::StoreError;
use deadpool_postgres::PoolError;

/// Why a [`PostgresStore`](crate::PostgresStore) could not be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The URL cannot be used. The message quotes nothing of it.
    #[error("the database's URL is not usable: {0}")]
    Url(&'static str),
    /// The certificates to trust could not be read.
    #[error("cannot set up TLS for the database: {0}")]
    Tls(String),
    /// The database could not be reached, or has refused.
    #[error(transparent)]
    Database(#[from] StoreError),
    /// The tables are of a later version of this crate.
    #[error("the database has sessions in format {0}, which is newer than this program knows")]
    NewerFormat(i32),
    /// The database's encoding cannot hold all text.
    #[error("the database's encoding is {0}, and must be UTF8")]
    Encoding(String),
}

/// A database error's detail and hint are left out, since they may quote a row.
pub(crate) fn of_database(error: tokio_postgres::Error) -> StoreError {
    if let Some(refusal) = error.as_db_error() {
        let code = refusal.code().code();
        let words = format!("{} ({code})", refusal.message().replace(char::is_control, " "));
        // A lost connection, a rollback, a restart, too many connections, or a primary that has become
        // a standby.
        let may_pass = ["08", "40", "57", "53300", "25006"].iter().any(|it| code.starts_with(it));
        return if may_pass { StoreError::Unavailable(words) } else { StoreError::Failed(words) };
    }
    let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
    let network = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
    let tls = network.and_then(|it| it.get_ref()?.downcast_ref::<rustls::Error>());
    match tls {
        Some(rustls::Error::InvalidCertificate(_)) => StoreError::Failed(format!(
            "{error}{cause}; name the authority with `sslrootcert=FILE` in the URL"
        )),
        _ if error.is_closed() || network.is_some() => {
            StoreError::Unavailable(format!("{error}{cause}"))
        }
        _ => StoreError::Failed(format!("{error}{cause}")),
    }
}

pub(crate) fn of_pool(error: PoolError) -> StoreError {
    match error {
        PoolError::Backend(error) => of_database(error),
        other => StoreError::Unavailable(other.to_string()),
    }
}

pub(crate) fn damaged(_: impl std::error::Error) -> StoreError {
    StoreError::Failed("a stored session is damaged".into())
}
