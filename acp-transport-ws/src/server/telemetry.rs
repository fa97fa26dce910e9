//! What an operator sees of connections: `tracing` events and, with the feature `metrics`, counters.

use super::refusal::Refusal;

pub(super) fn refused(Refusal { status, reason }: &Refusal) {
    match status.is_server_error() {
        true => tracing::warn!(%status, reason, "a request was refused"),
        false => tracing::info!(%status, reason, "a request was refused"),
    }
    #[cfg(feature = "metrics")]
    metrics::counter!("acp_connections_refused_total", "status" => status.as_str().to_owned())
        .increment(1);
}

pub(super) fn count_connections(_change: i8) {
    #[cfg(feature = "metrics")]
    {
        metrics::gauge!("acp_connections").increment(_change);
        metrics::counter!("acp_connections_total").increment(u64::from(_change > 0));
    }
}

pub(super) fn count_resumption() {
    #[cfg(feature = "metrics")]
    metrics::counter!("acp_resumptions_total").increment(1);
}
