//! `acp check`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use acp_core::TokioRuntime;
use acp_testkit::check::{self, Checker, Evidence, Finding, RULES, Report, Verdict};
use acp_transport_stdio::StderrTail;
use anyhow::{Result, bail, ensure};
use futures_util::future::select;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::inputs;
use crate::target::{Place, Target};
use crate::terminal::{Console, INTERRUPTED, Signal, Signals, text};

#[derive(clap::Args)]
#[command(mut_arg("command", |it| it.required_unless_present("recording")))]
#[command(mut_arg("cwd", |it| it.help("The sessions' folder, where the agent starts [default: a temporary one, and it starts here]")))]
pub(crate) struct Options {
    /// Check both sides of this recording, in place of an agent
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "command", "protocol"])]
    recording: Option<PathBuf>,
    /// The version of the protocol to ask for, and whose rules to check; 2 is a preview
    #[arg(long, value_name = "VERSION", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=2))]
    protocol: u8,
    /// Check only these rules, such as `CANCEL` or `SESS-6`; may be repeated
    #[arg(long, value_name = "RULE", value_delimiter = ',', alias = "filter")]
    only: Vec<String>,
    /// A prompt that runs for a few seconds at least; without one, cancellation is hardly checked
    #[arg(long, value_name = "TEXT")]
    slow_prompt: Option<String>,
    /// A prompt on which the agent asks to run a tool [default: one for a harmless shell command]
    #[arg(long, value_name = "TEXT")]
    tool_prompt: Option<String>,
    #[command(flatten)]
    place: Place,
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

pub(crate) async fn run(options: Options, console: &Console) -> Result<ExitCode> {
    let rules = match (&options.recording, options.protocol) {
        (Some(_), _) => &[RULES, check::v2::rules()].concat(),
        (None, 1) => RULES,
        (None, _) => check::v2::rules(),
    };
    for name in &options.only {
        ensure!(
            rules.iter().any(|rule| names(name, rule.id)),
            "--only: {name:?} is no rule or group that can be seen from outside"
        );
    }
    let report = match &options.recording {
        Some(file) => inputs::parse_file(file, |text| Ok(check::check_recording(&text.parse()?)))?,
        None => {
            let (mut signals, stop) = (Signals::listen(), CancellationToken::new());
            let mut playing = pin!(play_all(&options, console, &stop));
            tokio::select! {
                report = &mut playing => report?,
                signal = signals.next() => {
                    console.hurry();
                    stop.cancel();
                    select(playing, pin!(signals.next())).await;
                    ensure!(signal == Signal::Interrupt, "terminated");
                    return Ok(INTERRUPTED.into());
                }
            }
        }
    };
    // A failure counts and is shown, even if it was met on the way to another rule.
    let mut findings = report.findings();
    findings.retain(|finding| finding.verdict == Verdict::Fail || options.wants(finding.rule.id));
    if options.json {
        let (failed, needs_login, obstacle) =
            (report.has_failed(), &report.needs_login, &report.obstacle);
        let whole = json!({ "failed": failed, "needsLogin": needs_login, "obstacle": obstacle, "rules": findings });
        console.print_json(&format!("{whole:#}"));
    } else if report.other_version().is_some() {
        // Next to no rule was tried, and a list of those would hide why.
        findings.retain(|finding| finding.verdict == Verdict::Fail);
        findings.iter().flat_map(finding_as_text).for_each(|line| console.print(&line));
    } else {
        as_text(&report, &findings).iter().for_each(|line| console.print(line));
    }
    match (report.unasked_change(), &report.obstacle) {
        (Some(title), _) => {
            bail!(
                "the agent changed files without asking, so its turn was cancelled: {}",
                text::line(title)
            )
        }
        (None, Some(obstacle)) if options.protocol > 1 && report.other_version() == Some(1) => {
            bail!("{obstacle}: check it without --protocol")
        }
        (None, Some(obstacle)) => bail!("{}", text::line(obstacle)),
        (None, None) if !report.is_reachable => bail!("the agent could not be initialized"),
        (None, None) => Ok(if report.has_failed() { ExitCode::FAILURE } else { ExitCode::SUCCESS }),
    }
}

/// Whether `name` is the rule `id` or its group.
fn names(name: &str, id: &str) -> bool {
    let group = id.split('-').next().unwrap_or_default();
    [id, group].iter().any(|it| it.eq_ignore_ascii_case(name.trim()))
}

impl Options {
    fn wants(&self, rule: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|name| names(name, rule))
    }
}

async fn play_all(
    options: &Options,
    console: &Console,
    stop: &CancellationToken,
) -> Result<Report> {
    let (place, workspace) =
        (&options.place, tempfile::Builder::new().prefix("acp-check-").tempdir()?);
    let mut settings = check::Options::new(match (&place.cwd, &place.agent_cwd) {
        (None, None) => workspace.path().canonicalize()?,
        _ => place.session_folder(options.target.is_program())?,
    });
    settings.slow_prompt.clone_from(&options.slow_prompt);
    settings.tool_prompt = options.tool_prompt.clone().unwrap_or(settings.tool_prompt);
    settings.login.clone_from(&options.login);
    settings.deadline = Duration::from_secs(options.deadline);
    settings.turn_deadline = Duration::from_secs(options.turn_deadline);
    settings.is_stdio = options.target.is_program();

    let mut checker = Checker::new(settings);
    let mut scenarios =
        if options.protocol == 1 { check::scenarios() } else { check::v2::scenarios() };
    scenarios.retain(|scenario| {
        !scenario.is_own_choice() && scenario.bears_on(|rule| options.wants(rule))
    });
    ensure!(!scenarios.is_empty(), "--only: those rules bind clients, and need --recording");
    for (scenario, number) in scenarios.iter().zip(1..) {
        if std::io::stderr().is_terminal() {
            console.note(&format!("[{number}/{}] {}", scenarios.len(), scenario.name));
        }
        let stderr = StderrTail::default();
        let tail = stderr.clone();
        let route =
            options.target.route(place.cwd.as_deref())?.on_stderr(move |bytes| tail.push(bytes));
        let connect = async || route.open().await;
        checker.play_until(scenario, connect, &TokioRuntime::current(), stop.cancelled()).await?;
        checker.note_stderr(scenario, &stderr.last_lines());
        if !checker.report().is_reachable
            || checker.report().obstacle.is_some()
            || stop.is_cancelled()
        {
            break;
        }
    }
    Ok(checker.report().clone())
}

fn finding_as_text(Finding { rule, verdict, evidence, .. }: &Finding) -> Vec<String> {
    let Evidence { place, expected, reason, frames, stderr, .. } = evidence;
    let line = |word| format!("{word:8}{:11}{:9}{}", rule.id, rule.level, rule.asks);
    match verdict {
        Verdict::Pass => vec![line("pass")],
        Verdict::Skipped => vec![format!("{} ({reason})", line("skipped"))],
        Verdict::Fail => {
            let detail = |label: &str, text: &String| format!("        {label:10}{text}");
            let mut lines = vec![
                line("FAIL"),
                detail("In:", place),
                detail("Expected:", expected),
                detail("Came:", reason),
            ];
            for (label, texts) in [("Frames:", frames), ("Stderr:", stderr)] {
                let labels = std::iter::once(label).chain(std::iter::repeat(""));
                lines.extend(labels.zip(texts).map(|(label, text)| detail(label, text)));
            }
            lines
        }
    }
}

fn as_text(report: &Report, findings: &[Finding]) -> Vec<String> {
    let mut lines: Vec<_> = findings.iter().flat_map(finding_as_text).collect();
    let [passed, failed, skipped] = [Verdict::Pass, Verdict::Fail, Verdict::Skipped]
        .map(|verdict| findings.iter().filter(|finding| finding.verdict == verdict).count());
    let is_harmless = failed > 0 && !report.has_failed();
    lines.push(format!(
        "{passed} passed, {failed} failed{}, {skipped} skipped",
        if is_harmless { " (no MUST)" } else { "" }
    ));
    if let Some(methods) = &report.needs_login {
        let or_here = if methods.is_empty() {
            String::new()
        } else {
            format!(", or give --login one of {methods:?}")
        };
        lines.push(format!("The agent needs a login. Log in with its own command{or_here}."));
    }
    lines
}
