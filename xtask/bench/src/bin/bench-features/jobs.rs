//! What the client does and times. Setting a job up and checking its result are not timed.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use acp_core::client::{Client, Connection, Entry};
use acp_core::types::*;
use acp_workspace::{Disk, Processes};
use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;

use crate::agent::Store;
use crate::link::Link;
use crate::peak_memory;
use crate::reader::Reader;
use crate::workloads::{FILE, changed, rewritten, source_line};

#[derive(clap::Args)]
pub(crate) struct Options {
    job: Job,
    size: usize,
    /// Speak version 2 of the protocol
    #[arg(long)]
    v2: bool,
    #[arg(long, default_value = "stdio")]
    link: Link,
    #[arg(long, default_value = "memory")]
    store: Store,
}

/// Each says what its size counts.
#[derive(Clone, Copy, clap::ValueEnum)]
enum Job {
    /// Chunks of one message
    Chunks,
    /// Turns in one session
    Turns,
    /// Edits that an engine reports in one turn
    ToolCalls,
    /// Calls that are all open before the first one ends
    OpenCalls,
    /// Tools that are each asked about and run
    AskedTools,
    /// Lines that one tool shows
    ShownLines,
    /// The same, which the agent writes in the form of version 2
    ContentChunks,
    /// Lines that one command prints
    TerminalLines,
    /// Commands in one turn
    Terminals,
    /// Subagents in one turn
    Subagents,
    /// Bytes of an image that is sent and comes back
    ImageBytes,
    /// Images of 16 KiB in one answer
    Images,
    /// Lines of a file, of which one is edited
    Edit,
    /// Lines of a file that is changed throughout
    Rewrite,
    /// The same, in a file with only a few different lines
    RewriteTable,
    /// Tool calls in a session that is loaded
    Load,
    /// Tool calls in a session that is forked
    Fork,
    /// Sessions that are listed
    List,
}

pub(crate) async fn run(Options { job, size, v2, link, store }: Options) -> Result<()> {
    let client = Client::new("bench", "0").subagents().terminals(Processes);
    let client = client.read_files(Disk::new()).write_files(Disk::new());
    let client = if v2 { client.protocol_v2() } else { client };
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    let (agent, _server) = link.open(client, store, folder).await?;
    let is_v2 = agent.hello().protocol_version == ProtocolVersion::V2;
    ensure!(is_v2 == v2, "the agent has chosen the other version");

    let reader = Reader::new(agent.new_session(folder).await?);
    let time = Bench { agent: &agent, folder, reader, size }.time(job).await?;
    println!("{} {}", time.as_secs_f64(), peak_memory()?.max(agents_peak(&agent, folder).await?));

    if store == Store::Postgres {
        delete_sessions(&agent, folder).await?;
    }
    agent.close().await;
    Ok(())
}

async fn agents_peak(agent: &Connection, folder: &Path) -> Result<u64> {
    let mut reader = Reader::new(agent.new_session(folder).await?);
    reader.turn("/peak memory").await?;
    Ok(reader.texts().next().context("the agent has named no peak")?.parse()?)
}

/// A database outlives the run, and what one job leaves there would slow the next.
async fn delete_sessions(agent: &Connection, folder: &Path) -> Result<()> {
    const AT_ONCE: usize = 16;
    let delete = |session: SessionInfo| agent.delete_session(session.session_id);
    Ok(agent.list_sessions(Some(folder.into())).try_for_each_concurrent(AT_ONCE, delete).await?)
}

async fn timed<T, E>(work: impl Future<Output = Result<T, E>>) -> Result<(Duration, T), E> {
    let start = Instant::now();
    work.await.map(|result| (start.elapsed(), result))
}

struct Bench<'a> {
    agent: &'a Connection,
    folder: &'a Path,
    reader: Reader,
    size: usize,
}

impl Bench<'_> {
    async fn time(mut self, job: Job) -> Result<Duration> {
        const IMAGE_BYTES: usize = 16 << 10;
        let size = self.size;
        match job {
            Job::Chunks => self.chunks().await,
            Job::Turns => self.turns().await,
            Job::ToolCalls => self.calls("/tools").await,
            Job::OpenCalls => self.calls("/open-calls").await,
            Job::AskedTools => self.calls("/ask-tools").await,
            Job::ShownLines => self.lines("/show").await,
            Job::ContentChunks => self.lines("/content-chunks").await,
            Job::TerminalLines => self.terminal_lines().await,
            Job::Terminals => self.calls("/terminals").await,
            Job::Subagents => self.subagents().await,
            Job::ImageBytes => self.images(1, size).await,
            Job::Images => self.images(size, IMAGE_BYTES).await,
            Job::Edit => {
                let line = source_line(size / 2);
                let edited = |source: &str| source.replace(&line, &changed(&line));
                self.change_file(format!("/edit {}", size / 2), source_line, edited).await
            }
            Job::Rewrite => self.change_file("/rewrite all".into(), source_line, rewritten).await,
            Job::RewriteTable => {
                let row = |number| source_line(number % 7);
                self.change_file("/rewrite all".into(), row, rewritten).await
            }
            Job::Load => self.load().await,
            Job::Fork => self.fork().await,
            Job::List => self.list().await,
        }
    }

    async fn command(&mut self, name: &str) -> Result<Duration> {
        Ok(timed(self.reader.turn(format!("{name} {}", self.size))).await?.0)
    }

    async fn chunks(&mut self) -> Result<Duration> {
        let (time, ()) = timed(self.reader.turn(format!("/stream {} 64", self.size))).await?;
        let expected: String = (0..self.size).map(|index| format!("{index:.<64}")).collect();
        ensure!(self.reader.texts().eq([&expected]), "the text is not the one expected");
        Ok(time)
    }

    async fn turns(&mut self) -> Result<Duration> {
        let (start, prompts) = (Instant::now(), (0..self.size).map(|number| number.to_string()));
        for prompt in prompts.clone() {
            self.reader.turn(prompt).await?;
        }
        let time = start.elapsed();
        ensure!(self.reader.texts().eq(prompts), "an echo is not its prompt");
        Ok(time)
    }

    async fn calls(&mut self, command: &str) -> Result<Duration> {
        let time = self.command(command).await?;
        self.check_calls(&self.reader)?;
        Ok(time)
    }

    fn check_calls(&self, reader: &Reader) -> Result<()> {
        let count = reader.results().filter(|content| !content.is_empty()).count();
        ensure!(count == self.size, "{count} calls have a result, and not {}", self.size);
        Ok(())
    }

    async fn lines(&mut self, command: &str) -> Result<Duration> {
        let time = self.command(command).await?;
        let shown = self.reader.results().next().context("the call has not completed")?;
        let lines = (0..self.size).map(|line| ToolCallContent::from(format!("line {line}\n")));
        ensure!(shown.iter().cloned().eq(lines), "the lines are not the ones expected");
        Ok(time)
    }

    async fn terminal_lines(&mut self) -> Result<Duration> {
        let time = self.command("/terminal").await?;
        ensure!(self.reader.texts().eq([self.size.to_string()]), "the last line is missing");
        Ok(time)
    }

    async fn subagents(&mut self) -> Result<Duration> {
        let (time, view) = (self.command("/subagents").await?, &self.reader.view);
        let has_spoken = |entry: &&Entry| match entry {
            Entry::Subagent(id) => view.subagent(id).is_some_and(|it| it.view.entries().len() == 1),
            _ => false,
        };
        ensure!(view.entries().iter().filter(has_spoken).count() == self.size, "some are missing");
        Ok(time)
    }

    async fn images(&mut self, count: usize, bytes: usize) -> Result<Duration> {
        let image = ContentBlock::from(ImageContent::new("iVBO".repeat(bytes / 4), "image/png"));
        let prompt = vec![format!("/images {count}").into(), image.clone()];
        let (time, ()) = timed(self.reader.turn_of(prompt)).await?;
        ensure!(self.reader.answers().eq(std::iter::repeat_n(&image, count)), "an image differs");
        Ok(time)
    }

    async fn change_file(
        &mut self,
        command: String,
        line: impl Fn(usize) -> String,
        change: impl Fn(&str) -> String,
    ) -> Result<Duration> {
        let (file, source) = (self.folder.join(FILE), String::from_iter((0..self.size).map(line)));
        fs::write(&file, &source)?;
        let (time, ()) = timed(self.reader.turn(command)).await?;
        ensure!(fs::read_to_string(file)? == change(&source), "the file is not the one expected");
        let is_change = |item: &ToolCallContent| matches!(item, ToolCallContent::Diff(diff) if diff.new_text.contains("look_up"));
        ensure!(self.reader.results().flatten().any(is_change), "the change was not shown");
        Ok(time)
    }

    /// Returns the id of a session with tool calls, which is closed.
    async fn earlier_session(&mut self) -> Result<SessionId> {
        self.command("/tools").await?;
        self.reader.session.close().await?;
        self.reader.view = self.reader.session.view();
        Ok(self.reader.session.id().clone())
    }

    async fn check_load(&self, id: &SessionId) -> Result<Duration> {
        let load =
            async { Reader::replaying(self.agent.start_loading(id, self.folder).await?).await };
        let (time, loaded) = timed(load).await?;
        self.check_calls(&loaded)?;
        Ok(time)
    }

    async fn load(&mut self) -> Result<Duration> {
        let id = self.earlier_session().await?;
        self.check_load(&id).await
    }

    async fn fork(&mut self) -> Result<Duration> {
        let id = self.earlier_session().await?;
        let (time, fork) = timed(self.agent.fork_session(id, self.folder)).await?;
        fork.close().await?;
        self.check_load(fork.id()).await?;
        Ok(time)
    }

    async fn list(&mut self) -> Result<Duration> {
        self.command("/sessions").await?;
        let listed = self.agent.list_sessions(Some(self.folder.into()));
        let (time, ids) =
            timed(listed.map_ok(|it| it.session_id).try_collect::<HashSet<_>>()).await?;
        // The session that has added them is listed too.
        ensure!(ids.len() == self.size + 1, "{} sessions were listed", ids.len());
        Ok(time)
    }
}
