//! Starts a PostgreSQL server of its own, for the tests and the soak that need one.

use std::ffi::OsString;
use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::cargo::{self, cargo, output};

const PASSWORD: &str = "not/for?logs";
const ENCODED_PASSWORD: &str = "not%2Ffor%3Flogs";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// In place of the tests, run three servers on the database under faults for this long.
    #[arg(long, value_name = "SECONDS")]
    soak: Option<u32>,
    /// In place of the tests, run this with `ACP_POSTGRES_URL` set.
    #[arg(last = true, conflicts_with = "soak")]
    command: Vec<OsString>,
}

pub(crate) fn run(Options { soak, command }: Options) -> Result<()> {
    let mut command = match (soak, command.split_first()) {
        (Some(seconds), _) => {
            cargo::build_release()?;
            let mut soak = Command::new(cargo::target("release/bench-fleet")?);
            soak.arg(seconds.to_string());
            soak
        }
        (None, Some((program, arguments))) => {
            let mut command = Command::new(program);
            command.args(arguments);
            command
        }
        // One at a time, since one of them restarts the server.
        (None, None) => cargo("test --workspace --test postgres -- --ignored --test-threads 1"),
    };
    let server = Server::start()?;
    let url = format!("postgres://acp:{ENCODED_PASSWORD}@localhost:{}/postgres", server.port);
    command.env("ACP_POSTGRES_URL", url).env("ACP_POSTGRES_CERTIFICATE", server.file("server.crt"));
    // As after a crash. A line for each word.
    let restart = server.control("restart");
    let words = std::iter::once(restart.get_program()).chain(restart.get_args());
    command.env("ACP_POSTGRES_RESTART", words.collect::<Vec<_>>().join("\n".as_ref()));
    cargo::run(&mut command)
}

/// Stopped and removed when dropped.
struct Server {
    folder: TempDir,
    programs: PathBuf,
    port: u16,
    /// PostgreSQL refuses to run as root, so it then runs as its package's user.
    is_root: bool,
}

impl Server {
    fn start() -> Result<Self> {
        let server = Self {
            folder: tempfile::tempdir()?,
            programs: find_programs(),
            port: TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(),
            is_root: output(Command::new("id").arg("-u"))?.trim() == "0",
        };
        let folder = server.folder.path();
        fs::write(server.file("password"), PASSWORD)?;
        let certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout server.key -out \
            server.crt -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE";
        output(Command::new("openssl").args(certificate.split(' ')).current_dir(folder))?;
        if server.is_root {
            output(Command::new("chown").args(["-R", "postgres"]).arg(folder))?;
        }
        let create =
            "-D data -U acp --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync";
        output(server.program("initdb").args(create.split(' ')).current_dir(folder))
            .context("this needs PostgreSQL's server, such as Debian's package `postgresql`")?;
        let settings = format!(
            "port = {}\nlisten_addresses = 'localhost'\nunix_socket_directories = ''\nssl = on\n\
             ssl_cert_file = '../server.crt'\nssl_key_file = '../server.key'\n",
            server.port
        );
        fs::write(server.file("data/postgresql.auto.conf"), settings)?;
        output(&mut server.control("start"))?;
        Ok(server)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn program(&self, name: &str) -> Command {
        if !self.is_root {
            return Command::new(self.programs.join(name));
        }
        let mut command = Command::new("setpriv");
        command
            .args(["--reuid=postgres", "--regid=postgres", "--clear-groups"])
            .arg(self.programs.join(name));
        command
    }

    fn control(&self, action: &str) -> Command {
        let mut command = self.program("pg_ctl");
        command.args([action, "--silent", "--wait", "--mode=immediate"]);
        command.arg("-D").arg(self.file("data")).arg("-l").arg(self.file("log"));
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        output(&mut self.control("stop")).ok();
    }
}

/// Debian keeps them off the `PATH`.
fn find_programs() -> PathBuf {
    let versions = Path::new("/usr/lib/postgresql").read_dir().into_iter().flatten().flatten();
    let folders = versions.map(|version| version.path().join("bin"));
    folders.filter(|folder| folder.join("initdb").exists()).max().unwrap_or_default()
}
