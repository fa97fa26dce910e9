//! A connection to an agent, and all that the user is told of it outside a session.

mod login;
mod query;
pub(crate) mod sessions;

use std::cell::Cell;
use std::fmt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use acp_core::TokioRuntime;
use acp_core::client::{Activity, Client, Connection, Listener};
use acp_core::transport::LinkState;
use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};

pub(crate) use self::login::describe_login;
pub(crate) use self::query::Query;
use crate::ask::User;
use crate::supervisor::Progress;
use crate::target::{Route, Target};

/// Without `--verbose`, only this many dropped frames are named.
const NAMED_DROPS: usize = 20;

#[derive(clap::Args)]
#[group(id = "access")]
pub(crate) struct Options {
    /// Log in by this method first
    #[arg(long, value_name = "METHOD")]
    login: Option<String>,
    /// The version of the protocol to ask for; 2 is a preview, and an agent that lacks it gets 1
    #[arg(long, value_name = "VERSION", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=2))]
    protocol: u8,
    /// Also show thoughts, tools' output and the agent's stderr, as they come
    #[arg(long, short)]
    pub(crate) verbose: bool,
    #[command(flatten)]
    pub(crate) target: Target,
}

#[derive(Clone)]
pub(crate) struct Agent {
    pub(crate) connection: Connection,
    listening: Shared<BoxFuture<'static, ()>>,
}

/// A client that says what this command can show.
pub(crate) fn client() -> Client {
    let client = Client::new("acp", env!("CARGO_PKG_VERSION"));
    client.boolean_options().notices().compaction().plans_by_id().subagents()
}

impl Options {
    /// Starts the agent in `folder` or connects to it, and logs in if that was asked for.
    pub(crate) async fn connect(
        &self,
        mut client: Client,
        folder: Option<&Path>,
        user: &User,
        progress: &Progress,
    ) -> Result<Agent> {
        let route = self.target.route(folder)?;
        let route = if self.verbose {
            route.on_stderr(show_stderr(user))
        } else {
            let tail = progress.stderr.clone();
            route.on_stderr(move |bytes| tail.push(bytes))
        };
        if let Route::Program(_) = route {
            client = client.terminal_login();
        }
        if self.protocol == 2 {
            client = client.protocol_v2();
        }
        if user.is_present {
            client = client.forms().url_elicitation();
        }

        let connect = async || {
            let is_linked = Cell::new(false);
            let open = || async {
                is_linked.set(false);
                Ok(route.open().await.inspect(|_| is_linked.set(true))?)
            };
            let awaited = fmt::from_fn(|f| {
                f.write_str(if is_linked.get() {
                    "the answer to initialize"
                } else {
                    "the connection"
                })
            });
            let connection = user
                .waiting_for(awaited, client.clone().connect_with(open, TokioRuntime::current()))
                .await?;
            let listening = tokio::spawn(listen(connection.listen()?, user.clone(), self.verbose));
            let agent = Agent { connection, listening: listening.map(drop).boxed().shared() };
            progress.agent.replace(Some(agent.clone()));
            anyhow::Ok(agent)
        };
        let agent = connect().await?;
        match &self.login {
            Some(method) => login::log_in(agent, method, &route, user, connect).await,
            None => Ok(agent),
        }
    }
}

impl Agent {
    pub(crate) async fn close(&self) {
        self.connection.close().await;
        self.listening.clone().await;
    }

    pub(crate) fn login_help(&self) -> String {
        login::help(self.connection.hello())
    }
}

pub(crate) fn describe_link(state: LinkState) -> &'static str {
    match state {
        LinkState::Away { .. } => "[link] down; trying to resume",
        LinkState::Back => "[link] back",
    }
}

fn show_stderr(user: &User) -> impl Fn(&[u8]) + Send + Sync + use<> {
    // A character may come in two parts.
    let (console, decoder) = (user.console.clone(), Mutex::new(encoding_rs::UTF_8.new_decoder()));
    move |bytes| {
        let mut decoder = decoder.lock().unwrap_or_else(PoisonError::into_inner);
        let mut text =
            String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        _ = decoder.decode_to_string(bytes, &mut text, false);
        console.aside("[stderr] ", &text);
    }
}

/// Shows what belongs to no session, until the connection ends.
async fn listen(mut listener: Listener, user: User, is_verbose: bool) {
    let (console, mut drops) = (&user.console, 0);
    while let Some(activity) = listener.next_activity().await {
        match activity {
            Activity::Dropped(cause) => {
                drops += 1;
                if is_verbose || drops <= NAMED_DROPS {
                    console.aside("[dropped] ", &format!("{}\n", cause.message()));
                } else if drops == NAMED_DROPS + 1 {
                    console.note("[dropped] more; --verbose names them all");
                }
            }
            Activity::Link(state) => console.note(describe_link(state)),
            Activity::Elicitation(request) => user.fill_in(&request).await,
            Activity::AuthStatus(status) if is_verbose => {
                console.aside("[login] ", &format!("{}\n", status.state))
            }
            _ => {}
        }
    }
}
