//! The servers, the links to them, and what goes wrong with those.

use std::process::Stdio;
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};
use tokio::sync::{Mutex, Notify};

use crate::random;

const SERVERS: u64 = 3;

pub(crate) struct Fleet {
    members: Vec<Member>,
    /// Where the tools keep their locks.
    folder: TempDir,
}

struct Member {
    process: Mutex<Child>,
    address: String,
    /// That of the relay in front of it.
    url: String,
    cut: Arc<Notify>,
}

impl Fleet {
    pub(crate) async fn start() -> Result<Self> {
        let mut fleet = Self { members: Vec::new(), folder: tempfile::tempdir()? };
        for _ in 0..SERVERS {
            let (process, address) = fleet.start_server("127.0.0.1:0").await?;
            let (listener, cut) =
                (TcpListener::bind("127.0.0.1:0").await?, Arc::new(Notify::new()));
            let url = format!("ws://{}/acp", listener.local_addr()?);
            tokio::spawn(relay(listener, address.clone(), cut.clone()));
            fleet.members.push(Member { process: process.into(), address, url, cut });
        }
        Ok(fleet)
    }

    /// A server that starts while the database is down exits, so it gets further tries.
    async fn start_server(&self, address: &str) -> Result<(Child, String)> {
        for _ in 0..30 {
            let mut command = Command::new(env::current_exe()?);
            command.arg(address).arg(self.folder.path()).stdout(Stdio::piped()).kill_on_drop(true);
            let mut process = command.spawn()?;
            let stdout = BufReader::new(process.stdout.take().context("no stdout")?);
            if let Some(url) = stdout.lines().next_line().await? {
                return Ok((process, url.split('/').nth(2).context("no address")?.to_owned()));
            }
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
        anyhow::bail!("a server does not start")
    }

    pub(crate) fn any_url(&self) -> &str {
        &self.members[random(SERVERS) as usize].url
    }

    pub(crate) async fn cut_a_link(&self) -> Result<()> {
        self.members[random(SERVERS) as usize].cut.notify_waiters();
        Ok(())
    }

    /// Any but the first.
    pub(crate) async fn kill_a_server(&self) -> Result<()> {
        let member = &self.members[1 + random(SERVERS - 1) as usize];
        let mut process = member.process.lock().await;
        process.kill().await?;
        *process = self.start_server(&member.address).await?.0;
        Ok(())
    }

    /// In MiB.
    pub(crate) async fn survivors_memory(&self) -> Result<f64> {
        let id = self.members[0].process.lock().await.id().context("the server has died")?;
        let status = fs::read_to_string(format!("/proc/{id}/status"))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        Ok(line.context("the server has died")?.trim_end_matches("kB").trim().parse::<f64>()?
            / 1024.0)
    }

    pub(crate) fn overlaps(&self) -> Result<usize> {
        let names = fs::read_dir(self.folder.path())?.flatten().map(|file| file.file_name());
        Ok(names.filter(|name| name.to_string_lossy().starts_with("overlap")).count())
    }
}

pub(crate) async fn crash_database() -> Result<()> {
    let command = env::var("ACP_POSTGRES_RESTART")?;
    let mut words = command.lines();
    let mut restart = Command::new(words.next().context("no command")?);
    ensure!(restart.args(words).current_dir("/").status().await?.success(), "the database is gone");
    Ok(())
}

async fn relay(listener: TcpListener, server: String, cut: Arc<Notify>) {
    while let Ok((mut near, _)) = listener.accept().await {
        let (server, cut) = (server.clone(), cut.clone());
        tokio::spawn(async move {
            let mut far = TcpStream::connect(server).await?;
            near.set_nodelay(true).and(far.set_nodelay(true))?;
            tokio::select! {
                copied = copy_bidirectional(&mut near, &mut far) => copied.map(drop),
                () = cut.notified() => Ok(()),
            }
        });
    }
}
