//! This server's lease, and the news of sessions that other servers have claimed.
//!
//! A claim sends a notification, so the old owner stops at once. A notification can be missed, so each
//! renewal also asks which working owners have lost their session. And a server that cannot renew stops
//! all its work before the others count it as gone.

use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use acp_core::store::{Epoch, StoreError};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_postgres::{AsyncMessage, Client};

use crate::address::{Address, SILENCE};
use crate::database::Result;
use crate::error::of_database;
use crate::owners::Owners;

const RECONNECT_AFTER: Duration = Duration::from_millis(200);

/// Schemas share a database's channels, so this one is named after its own table.
pub(crate) const CHANNEL: &str = "'acp_lost_' || 'acp_sessions'::regclass::oid";

const RENEW: &str = "
    WITH renewal AS (
        INSERT INTO acp_servers VALUES ($1, clock_timestamp() + make_interval(secs => $2))
        ON CONFLICT (server) DO UPDATE SET stopped_by = excluded.stopped_by
    )
    SELECT worker_epoch FROM acp_sessions WHERE worker = $1 AND worker_epoch <> epoch";
const RELEASE: &str = "UPDATE acp_sessions SET worker = NULL, worker_epoch = NULL
                       WHERE worker = $1 AND worker_epoch = ANY ($2)";
const FORGET_SERVERS: &str = "DELETE FROM acp_servers WHERE stopped_by < now() - interval '1 day'";

pub(crate) struct Lease {
    pub(crate) address: Address,
    pub(crate) server: i64,
    pub(crate) length: Duration,
    pub(crate) owners: Arc<Owners>,
}

/// How long after its last renewal a server has surely stopped: its lease, and time for its turns to settle.
pub(crate) fn time_to_stop(lease: Duration) -> Duration {
    lease + lease / 3
}

impl Lease {
    pub(crate) async fn keep(self) {
        let (expiry, expiries) = watch::channel(Instant::now() + self.length);
        let renew = async {
            let mut is_reported = false;
            loop {
                let before = *expiry.borrow();
                let Err(error) = self.listen_and_renew(&expiry).await;
                // Once for each outage, and not for each attempt.
                is_reported &= before == *expiry.borrow();
                if !std::mem::replace(&mut is_reported, true) {
                    tracing::warn!(%error, "cannot renew the lease");
                }
                sleep(RECONNECT_AFTER).await;
            }
        };
        tokio::join!(renew, self.stop_work_at(expiries));
    }

    async fn stop_work_at(&self, mut expiry: watch::Receiver<Instant>) {
        loop {
            let time = *expiry.borrow_and_update();
            sleep_until(time).await;
            if *expiry.borrow() == time {
                self.owners.note_lapse();
                expiry.changed().await.ok();
            }
        }
    }

    async fn listen_and_renew(&self, expiry: &watch::Sender<Instant>) -> Result<Infallible> {
        let connecting = in_time(self.address.config.connect(self.address.tls.clone()));
        let (client, mut connection) = connecting.await?;
        let listen = async {
            while let Some(message) = poll_fn(|cx| connection.poll_message(cx)).await {
                if let AsyncMessage::Notification(news) = message.map_err(of_database)?
                    && let Ok(epoch) = news.payload().parse()
                {
                    self.owners.note_lost(Epoch(epoch));
                }
            }
            Err(StoreError::Unavailable("the connection was closed".into()))
        };
        let renew = async {
            let name = in_time(client.query_one(&format!("SELECT {CHANNEL}"), &[])).await?;
            let channel: &str = name.try_get(0).map_err(of_database)?;
            in_time(client.batch_execute(&format!("LISTEN {channel}; {FORGET_SERVERS}"))).await?;
            loop {
                self.renew(&client, expiry).await?;
                timeout(self.length / 15, self.owners.released.notified()).await.ok();
            }
        };
        tokio::select! {
            failure = listen => failure,
            failure = renew => failure,
        }
    }

    async fn renew(&self, client: &Client, expiry: &watch::Sender<Instant>) -> Result<()> {
        // The database counts from a later moment, so the lease ends here first.
        let (start, seconds) = (Instant::now(), time_to_stop(self.length).as_secs_f64());
        let lost = in_time(client.query(RENEW, &[&self.server, &seconds])).await?;
        let mut stopped: Vec<i64> = lost.iter().map(|row| row.get(0)).collect();
        stopped.retain(|epoch| !self.owners.note_lost(Epoch(epoch.cast_unsigned())));
        expiry.send_replace(start + self.length);
        self.owners.note_renewal();
        if !stopped.is_empty() {
            in_time(client.execute(RELEASE, &[&self.server, &stopped])).await?;
        }
        Ok(())
    }
}

async fn in_time<T>(call: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
    let silent = |_| StoreError::Unavailable(format!("no answer came within {SILENCE:?}"));
    timeout(SILENCE, call).await.map_err(silent)?.map_err(of_database)
}
