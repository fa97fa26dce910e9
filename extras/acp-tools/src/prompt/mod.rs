//! `acp prompt`.

mod output;
mod permission;

use std::collections::HashMap;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use acp_core::client::{
    Activity, Client, Connection, Event, Origin, Session, TurnHandle, UnaskedChanges,
};
use acp_core::types::{
    AuthMethod, PromptResponse, RequestPermissionRequest, SessionId, SessionUpdate, StopReason,
};
use acp_core::{ErrorKind, Limits};
use acp_workspace::{Disk, Processes};
use anyhow::{Context, Result, anyhow, bail};
use futures_util::FutureExt;
use tokio::signal::ctrl_c;
use tokio::sync::OnceCell;

use self::output::Output;
use self::permission::Policy;
use crate::signals::{INTERRUPTED, termination};
use crate::target::Target;
use crate::{causes, text};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// What to say to the agent
    text: String,
    /// The session's folder: files are served within it, and commands start in it
    #[arg(long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
    /// How to answer permission requests [default: ask on a terminal, else deny]
    #[arg(long, value_name = "POLICY")]
    permissions: Option<Policy>,
    /// Continue this stored session
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Log in by this method first
    #[arg(long, value_name = "METHOD")]
    login: Option<String>,
    /// Print every event to stdout as a line of JSON
    #[arg(long)]
    json: bool,
    /// With --url, offer this machine's files and terminals to the remote agent
    #[arg(long)]
    share_workspace: bool,
    #[command(flatten)]
    target: Target,
}

/// What there is to stop, as far as the run has come.
#[derive(Default)]
struct Progress {
    agent: OnceCell<Connection>,
    turn: OnceCell<TurnHandle>,
}

pub(crate) async fn run(options: Options) -> Result<ExitCode> {
    let progress = Progress::default();
    let mut conversation = Box::pin(converse(&options, &progress));
    let outcome = tokio::select! {
        // The signals first, so that their handlers are in place before the agent starts.
        biased;
        _ = ctrl_c() => {
            if let Some(turn) = progress.turn.get() {
                turn.cancel();
                tokio::select! {
                    _ = ctrl_c() => return Ok(INTERRUPTED.into()),
                    _ = tokio::time::timeout(Limits::default().peer_settle(), &mut conversation) => {}
                }
            }
            Ok(INTERRUPTED.into())
        }
        () = termination() => Err(anyhow!("terminated")),
        ended = &mut conversation => ended.map(|()| ExitCode::SUCCESS),
    };
    drop(conversation);
    let Some(agent) = progress.agent.get() else { return outcome };
    tokio::select! {
        _ = ctrl_c() => Ok(INTERRUPTED.into()),
        () = agent.close() => outcome.map_err(|error| with_login_help(error, agent)),
    }
}

async fn converse(options: &Options, progress: &Progress) -> Result<()> {
    let is_attended = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    let policy =
        options.permissions.unwrap_or(if is_attended { Policy::Ask } else { Policy::Deny });
    let shares_workspace = options.target.url.is_none() || options.share_workspace;
    let cwd = match options.cwd.canonicalize() {
        Ok(cwd) if cwd.is_dir() => cwd,
        _ if shares_workspace => bail!("--cwd: {} is not a folder", options.cwd.display()),
        // It is a folder of the agent's machine.
        _ => options.cwd.clone(),
    };

    let mut client = Client::new("acp", env!("CARGO_PKG_VERSION"));
    if shares_workspace {
        client = client.read_files(Disk::new());
        if policy != Policy::Deny {
            client = client.write_files(Disk::new()).terminals(Processes);
        }
    }

    let agent = progress.agent.get_or_try_init(|| options.target.connect(client)).await?;
    if let Some(method) = &options.login {
        agent.authenticate(&**method).await.context("cannot log in")?;
    }

    let capabilities = &agent.hello().agent_capabilities;
    let can_resume = capabilities.session_capabilities.resume.is_some();
    let mut session = match options.session.as_deref() {
        None => agent.new_session(cwd).await?,
        Some(id) if can_resume => agent.resume_session(id, cwd).await?,
        Some(id) => load(agent, id, cwd).await.context("cannot continue the session")?,
    };
    let mut output = Output::new(&session, options.json, can_resume || capabilities.load_session);
    if policy != Policy::Allow {
        enter_asking_mode(&session).await?;
    }
    let turn = progress.turn.get_or_try_init(|| session.prompt(&options.text)).await?;
    let ended = follow(&mut session, turn, &mut output, policy).await;
    output.finish().await?;
    match ended?.stop_reason {
        StopReason::EndTurn => Ok(()),
        other => bail!("the turn ended with `{}`", text::line(other.as_str())),
    }
}

/// The history is not shown, so it is dropped as it comes and its length does not matter.
async fn load(agent: &Connection, id: &str, cwd: PathBuf) -> acp_core::Result<Session> {
    let mut session = agent.start_loading(id, cwd).await?;
    while session.next_replayed().await?.is_some() {}
    Ok(session)
}

/// Several agents start in a mode that edits files without a question to deny.
async fn enter_asking_mode(session: &Session) -> Result<()> {
    const FAILURE: &str = "cannot switch to the mode in which the agent asks";
    let Some(before) = session.enter_asking_mode().await.context(FAILURE)? else { return Ok(()) };
    text::note(&text::line(&match (before.change(), &before.asking) {
        (Some(mode), _) => format!("[mode] {mode} (in place of {})", before.current),
        (None, Some(mode)) => format!("[mode] {mode}"),
        (None, None) => format!("[mode] {} (not known as one that asks first)", before.current),
    }));
    Ok(())
}

async fn follow(
    session: &mut Session,
    turn: &TurnHandle,
    output: &mut Output,
    policy: Policy,
) -> Result<PromptResponse> {
    // Each subagent has tool calls of its own, whose ids may be the same as another's.
    let mut watches = HashMap::<SessionId, UnaskedChanges>::new();
    let mut unasked = Vec::new();
    loop {
        // What has arrived together is written together, and nothing waits for more to arrive.
        let activity = match session.next_activity().now_or_never() {
            Some(activity) => activity,
            None => {
                output.flush().await?;
                session.next_activity().await
            }
        };
        let activity = activity.context("the session ended")?;
        output.show(&activity).await?;
        let (speaker, update) = match &activity {
            Activity::Event(Event::Permission(request)) => {
                let RequestPermissionRequest { session_id: asker, tool_call, .. } =
                    request.params();
                watches.entry(asker.clone()).or_default().note_question(request.params());
                output.flush().await?;
                policy.decide(request, output.tool_call(asker, &tool_call.tool_call_id)).await;
                continue;
            }
            Activity::Event(Event::TurnEnded(ended)) if unasked.is_empty() => {
                return Ok(ended.clone()?);
            }
            Activity::Event(Event::TurnEnded(_)) => bail!(
                "the agent changed files without asking, so its turn was cancelled: {}",
                unasked.join("; ")
            ),
            Activity::Event(Event::Update { update, origin: Origin::Turn, .. }) => {
                (session.id(), update)
            }
            Activity::Subagent { id, update, origin: Origin::Turn, .. } => (id, update),
            _ => continue,
        };
        if policy == Policy::Deny
            && matches!(update, SessionUpdate::ToolCall(_) | SessionUpdate::ToolCallUpdate(_))
            && let Some(title) = watches.entry(speaker.clone()).or_default().note_update(update)
        {
            turn.cancel();
            unasked.push(text::line(&title));
        }
    }
}

fn with_login_help(error: anyhow::Error, agent: &Connection) -> anyhow::Error {
    if error
        .downcast_ref::<acp_core::Error>()
        .is_none_or(|error| error.meaning() != ErrorKind::AuthRequired)
    {
        return error;
    }
    let ways = agent.hello().auth_methods.iter().filter_map(|method| match method {
        AuthMethod::Agent(method) => {
            let about =
                method.description.as_ref().map(|about| format!(": {about}")).unwrap_or_default();
            Some(format!(
                "\n  {}",
                text::line(&format!("--login {}   {}{about}", method.id, method.name))
            ))
        }
        _ => None,
    });
    let error = causes::describe(&error);
    match ways.collect::<String>() {
        ways if ways.is_empty() => anyhow!(
            "{error}\nThe agent needs a login. Log in with its own command, then try again."
        ),
        ways => anyhow!("{error}\nThe agent needs a login. Try again with one of:{ways}"),
    }
}
