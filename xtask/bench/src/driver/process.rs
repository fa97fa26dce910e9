//! Starting the programs under test, and looking at them through `/proc`.

use std::ffi::OsString;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::client::Client;
use crate::wire::{KEY, Wire};

/// A command line.
#[derive(Clone)]
pub(crate) struct Program(pub(crate) Vec<OsString>);

/// Killed when dropped.
pub(crate) struct Process {
    child: Child,
    /// `HOST:PORT`, if it listens.
    address: String,
}

impl Program {
    /// A program that was built with the driver.
    pub(crate) fn built(name: &str) -> Self {
        Self::at(&std::env::current_exe().unwrap_or_default().with_file_name(name))
    }

    pub(crate) fn at(path: &Path) -> Self {
        Self(vec![path.into()])
    }

    pub(crate) fn test_agent() -> Self {
        Self::built("examples/test-agent").with(["--no-history"])
    }

    pub(crate) fn with(&self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self(self.0.iter().cloned().chain(arguments.into_iter().map(Into::into)).collect())
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.0[0]);
        command.args(&self.0[1..]).env("ACP_AUTH_KEY", KEY).env_remove("RUST_LOG");
        command
    }

    /// Starts it on stdio, and initializes it.
    pub(crate) fn pipes(&self) -> Result<(Process, Client)> {
        let mut child = self.command().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        Ok((Process { child, address: String::new() }, Client::new(Wire::lines(stdout, stdin))?))
    }

    /// Starts it with `stderr`, and returns what it prints.
    pub(crate) fn printing(&self, stderr: Stdio) -> Result<(Process, ChildStdout)> {
        let mut command = self.command();
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(stderr).spawn()?;
        let stdout = child.stdout.take().context("no stdout")?;
        Ok((Process { child, address: String::new() }, stdout))
    }

    pub(crate) fn listen(&self) -> Result<Process> {
        self.with(["--listen", "127.0.0.1:0"]).start_server()
    }

    pub(crate) fn behind_gateway(&self) -> Result<Process> {
        Self::built("acp")
            .with(["serve", "--listen", "127.0.0.1:0", "--"])
            .with(&self.0)
            .start_server()
    }

    fn start_server(&self) -> Result<Process> {
        let mut child = self.command().stderr(Stdio::piped()).spawn()?;
        let mut log = BufReader::new(child.stderr.take().context("no stderr")?).lines();
        let line = log.next().context("the server did not start")??;
        std::thread::spawn(move || log.map_while(Result::ok).for_each(|line| eprintln!("{line}")));
        Ok(Process { child, address: line.split('/').nth(2).context(line.clone())?.to_owned() })
    }
}

impl Process {
    /// An initialized connection. An idle one needs only a small buffer.
    pub(crate) fn connect(&self, buffer_bytes: usize) -> Result<Client> {
        Client::new(Wire::websocket(&self.address, buffer_bytes)?)
    }

    pub(crate) fn http_url(&self) -> String {
        format!("http://{}/acp", self.address)
    }

    pub(crate) fn connect_on_http(&self) -> Result<Client> {
        Client::new(Wire::http(&self.address, false)?)
    }

    pub(crate) fn connect_on_http2(&self) -> Result<Client> {
        Client::new(Wire::http(&self.address, true)?)
    }

    /// `VmRSS` for now or `VmHWM` for the peak, in KiB.
    pub(crate) fn memory(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let line = status.lines().find(|line| line.starts_with(field));
        Ok(line
            .and_then(|line| line.split_whitespace().nth(1))
            .context("no such field")?
            .parse()?)
    }

    /// That of all its threads. `stat` would count only in hundredths of a second.
    pub(crate) fn cpu_time(&self) -> Result<Duration> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id()))?;
        let times = threads.map(|thread| {
            let figures = fs::read_to_string(thread?.path().join("schedstat"))?;
            Ok(Duration::from_nanos(figures.split(' ').next().unwrap_or_default().parse()?))
        });
        times.sum()
    }

    pub(crate) fn wait(&mut self) -> Result<ExitStatus> {
        Ok(self.child.wait()?)
    }

    pub(crate) fn descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.child.id()))?.count())
    }

    /// Zombies count too.
    pub(crate) fn children(&self) -> Result<usize> {
        let stats = fs::read_dir("/proc")?
            .filter_map(|entry| fs::read_to_string(entry.ok()?.path().join("stat")).ok());
        let parents = stats.filter_map(|stat| {
            stat.rsplit(')').next()?.split_whitespace().nth(1)?.parse::<u32>().ok()
        });
        Ok(parents.filter(|parent| *parent == self.child.id()).count())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

/// Runs `job` on one core. What it starts inherits that.
pub(crate) fn pinned<T: Send>(job: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let on_one_core = || {
        #[cfg(target_os = "linux")]
        {
            let mut core = rustix::thread::CpuSet::new();
            core.set(rustix::thread::sched_getcpu());
            rustix::thread::sched_setaffinity(None, &core)?;
        }
        job()
    };
    std::thread::scope(|scope| scope.spawn(on_one_core).join().ok().context("the job panicked")?)
}

pub(crate) fn allow_many_descriptors() -> Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    }
    Ok(())
}
