//! `acp check`.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use acp_core::{Limits, TokioRuntime};
use acp_testkit::check::{self, Checker, Finding, Report, Verdict};
use anyhow::{Result, bail};
use serde_json::json;

use crate::target::Target;
use crate::{signals, text};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A prompt that runs for a few seconds at least; without one, cancellation is skipped
    #[arg(long, value_name = "TEXT")]
    slow_prompt: Option<String>,
    /// Log in by this method first
    #[arg(long, value_name = "METHOD")]
    login: Option<String>,
    /// How long to wait for an answer
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    deadline: u64,
    /// How long to wait for the end of a turn
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    turn_deadline: u64,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(options: Options) -> Result<ExitCode> {
    let report = tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => return Ok(signals::INTERRUPTED.into()),
        () = signals::termination() => bail!("terminated"),
        report = play_all(&options) => report?,
    };
    let shown = if options.json { as_json(&report) } else { as_text(&report) };
    writeln!(std::io::stdout(), "{shown}")?;
    if let Some(title) = report.unasked_change() {
        let title = text::line(title);
        bail!("the agent changed files without asking, so its turn was cancelled: {title}");
    }
    Ok(if has_failed(&report) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn has_failed(report: &Report) -> bool {
    report.has_failed() || !report.is_reachable || report.unasked_change().is_some()
}

async fn play_all(options: &Options) -> Result<Report> {
    let workspace = tempfile::Builder::new().prefix("acp-check-").tempdir()?;
    let mut settings = check::Options::new(workspace.path().canonicalize()?);
    settings.slow_prompt.clone_from(&options.slow_prompt);
    settings.login.clone_from(&options.login);
    settings.deadline = Duration::from_secs(options.deadline);
    settings.turn_deadline = Duration::from_secs(options.turn_deadline);
    settings.is_stdio = options.target.url.is_none();

    let mut checker = Checker::new(settings);
    let scenarios: Vec<_> =
        check::scenarios().into_iter().filter(|scenario| !scenario.is_own_choice()).collect();
    for (scenario, number) in scenarios.iter().zip(1..) {
        if std::io::stderr().is_terminal() {
            text::note(&format!("[{number}/{}] {}", scenarios.len(), scenario.name));
        }
        let limits = Limits::default();
        let connect = async || options.target.open(&limits).await.map_err(std::io::Error::other);
        checker.play(scenario, connect, &TokioRuntime::current()).await?;
        if !checker.report().is_reachable {
            break;
        }
    }
    Ok(checker.report().clone())
}

fn as_json(report: &Report) -> String {
    let failed = has_failed(report);
    text::json(&format!(
        "{:#}",
        json!({ "failed": failed, "needsLogin": report.needs_login, "rules": report.findings() })
    ))
}

fn as_text(report: &Report) -> String {
    let (findings, mut lines) = (report.findings(), Vec::new());
    for Finding { rule, verdict, evidence, .. } in &findings {
        let check::Evidence { reason, frames, .. } = evidence;
        let verdict_word = match verdict {
            Verdict::Pass => "pass",
            Verdict::Fail => "FAIL",
            Verdict::Skipped => "skipped",
        };
        let mut reason = reason.lines();
        lines.push(format!(
            "{verdict_word:8}{:11}{:9}{}",
            rule.id,
            rule.level,
            reason.next().unwrap_or_default()
        ));
        if *verdict == Verdict::Fail {
            lines.extend(
                reason
                    .chain(frames.iter().map(String::as_str))
                    .map(|detail| format!("        {detail}")),
            );
            lines.push(format!("        Fix: {}", rule.asks));
        }
    }
    let count = |verdict| findings.iter().filter(|finding| finding.verdict == verdict).count();
    lines.push(format!(
        "{} passed, {} failed, {} skipped",
        count(Verdict::Pass),
        count(Verdict::Fail),
        count(Verdict::Skipped)
    ));
    if let Some(methods) = &report.needs_login {
        lines.push(format!("The agent needs a login. Log in with its own command, or give --login one of {methods:?}."));
    }
    lines.iter().map(|line| text::line(line.trim_end())).collect::<Vec<_>>().join("\n")
}
