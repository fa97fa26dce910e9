//! `acp serve`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use acp_core::agent::{Peer, Principal};
use acp_core::proxy::Proxy;
use acp_core::transport::Transport;
use acp_core::{AUTH_KEY_VARIABLE, Limits, TokioRuntime, async_trait};
use acp_transport_http::{Admission, Key, Listen, Server, Service, StreamableHttp};
use acp_transport_stdio::{Program, child_transport};
use anyhow::{Context, Result};
use futures_util::stream;

use crate::target::{self, KeySource};
use crate::terminal::{Console, Signals};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8765")]
    listen: String,
    #[command(flatten)]
    key: KeySource,
    /// Admit web pages from this origin; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// Serve TLS with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Allow plain text off loopback, because a proxy in front provides TLS
    #[arg(long, conflicts_with = "tls_cert")]
    tls_ends_at_proxy: bool,
    /// The most agent processes, and so connections, at one time
    #[arg(long, value_name = "N", default_value_t = 64)]
    max_children: usize,
    /// How long a turn runs on with no client, such as `10m`
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    keep_turns: Duration,
    /// How long running turns may take to finish after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    drain: Duration,
    /// The agent's program and its arguments
    #[arg(last = true, required = true, value_name = "AGENT")]
    command: Vec<OsString>,
}

struct Gateway {
    program: Program,
    proxy: Proxy,
    console: Console,
}

#[async_trait]
impl Service for Gateway {
    fn limits(&self) -> &Limits {
        self.proxy.current_limits()
    }

    async fn serve(self: Arc<Self>, client: Box<dyn Transport>, peer: Peer) -> io::Result<()> {
        let relayed = async {
            let agent = child_transport(&self.program, self.limits())?;
            self.proxy.relay(client, agent, TokioRuntime::current(), peer).await
        };
        let report = |error: &acp_core::Error| self.console.aside("", &format!("{error}\n"));
        relayed.await.inspect_err(report).map_err(io::Error::other)
    }

    async fn drain(&self) {
        self.proxy.drain().await;
    }

    fn cancel_turns(&self, principal: Option<&Principal>) {
        self.proxy.cancel_turns(principal);
    }
}

pub(crate) async fn run(options: Options, console: &Console) -> Result<ExitCode> {
    let program = target::program(&options.command)?;
    program.find()?;
    let given_key = options.key.read()?;
    let key = given_key.clone().map_or_else(Key::generate, Ok)?;
    let admission = options
        .allow_origin
        .iter()
        .try_fold(Admission::key(key.clone()), |it, origin| it.allow_origin(origin))?;

    let mut listen = Listen::new(options.listen);
    if let Some((chain, private_key)) = options.tls_cert.zip(options.tls_key) {
        listen = listen.tls(&target::read(&chain)?, &target::read(&private_key)?).with_context(
            || format!("cannot set up TLS with {} and {}", chain.display(), private_key.display()),
        )?;
    } else if options.tls_ends_at_proxy {
        listen = listen.tls_ends_at_proxy();
    }
    let mut limits = Limits::default();
    (limits.connections, limits.keep_turns) = (options.max_children, options.keep_turns);
    let server = Server::new(
        Gateway { program, proxy: Proxy::new().limits(limits), console: console.clone() },
        admission,
    )
    .with_transport(StreamableHttp::new());
    let listener = server.listen(listen).await.map_err(|error| match error.to_string() {
        text if text.contains("TLS") => {
            anyhow::anyhow!("{text} (--tls-cert and --tls-key, or --tls-ends-at-proxy)")
        }
        _ => error.into(),
    })?;

    if given_key.is_none() {
        console.note(&format!(
            "no key was set, so this run's is {AUTH_KEY_VARIABLE}={}",
            key.expose()
        ));
    }
    console.note(&format!("listening on {}", listener.url()));
    // Children have sessions of their own, so a terminal that closes does not reach them. Without
    // a terminal SIGHUP is left alone, since `nohup` relies on that.
    if io::stderr().is_terminal() {
        let signals = stream::unfold(Signals::listen(), async |mut it| Some((it.next().await, it)));
        listener.run_draining_on(options.drain, signals).await;
    } else {
        listener.run_draining(options.drain).await;
    }
    console.hurry();
    Ok(ExitCode::SUCCESS)
}
