//! Streamable HTTP behind nginx, with nothing set but where to pass requests.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use acp_core::client::{Client, Event};
use acp_transport_http::{Key, Remote, connect};
use anyhow::{Context, Result, ensure};
use tokio::time::timeout;

use super::support::{KEY, Server, block_on, expect, program};
use crate::cargo::{self, output};

pub(super) fn run(peer: &Path, quiet_seconds: u64) -> Result<()> {
    let agent = Server::start(&mut program(&cargo::target("release/examples/test-agent")?))?;
    let folder = tempfile::tempdir()?;
    let nginx = start(folder.path(), agent.http().trim_end_matches("/acp"))?;
    let quiet_turn = format!("/sleep {}", quiet_seconds * 1000);
    thread::scope(|scope| {
        // Unlike ours, their client does not open a stream again that the proxy has cut.
        let theirs =
            scope.spawn(|| output(program(peer).args(["client", "1", &quiet_turn, &nginx.1])));
        block_on(our_client(&nginx.1, &folder.path().join("cleaned"), &quiet_turn))?;
        let said = theirs.join().ok().context("their client's thread has panicked")??;
        expect(&format!("their client behind nginx, {quiet_turn}"), &said, "awake")
    })
}

fn start(folder: &Path, agent: &str) -> Result<Server> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    // Only what lets it run as any user, in one process.
    let paths =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path .;"));
    let settings = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {} server {{ listen {address}; location / {{ proxy_pass {agent}; }} }} }}",
        paths.concat()
    );
    fs::write(folder.join("nginx.conf"), settings)?;
    let mut command = Command::new("nginx");
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder);
    let mut nginx =
        Server(command.spawn().context("cannot run nginx")?, format!("http://{address}/acp"));
    while TcpStream::connect(address).is_err() {
        ensure!(nginx.0.try_wait()?.is_none(), "nginx did not start");
        thread::sleep(Duration::from_millis(20));
    }
    Ok(nginx)
}

async fn our_client(url: &str, file: &Path, quiet_turn: &str) -> Result<()> {
    let agent =
        connect(Client::new("interop", "1"), &Remote::new(url)?.key(&Key::new(KEY)?)?).await?;
    // This turn says one word and never ends, so a proxy that held output back would hold that.
    let mut endless = agent.new_session("/").await?;
    endless.prompt(format!("/cleanup 0 '{}'", file.display())).await?;
    let heard = async {
        while endless.next().await?.text() != Some("working") {}
        Some(())
    };
    // Less than the time to the next comment, which would push the word through.
    timeout(Duration::from_secs(4), heard)
        .await
        .ok()
        .flatten()
        .context("nginx holds a stream back")?;
    println!("ok: behind nginx, a stream arrives as it is said");

    let mut quiet = agent.new_session("/").await?;
    quiet.prompt(quiet_turn).await?;
    let mut said = String::new();
    while let Some(update @ Event::Update { .. }) = quiet.next().await {
        said += update.text().unwrap_or_default();
    }
    agent.close().await;
    expect(&format!("our client behind nginx, {quiet_turn}"), &said, "awake")
}
