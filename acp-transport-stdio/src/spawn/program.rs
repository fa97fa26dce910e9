use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fmt, io};

use acp_core::AUTH_KEY_VARIABLE;
use acp_core::types::AuthMethodTerminal;
use tokio::process::Command;

pub(super) type StderrListener = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// A program to start, found as a shell would find it, `.cmd` shims on Windows included.
///
/// It inherits this process's environment, except for `ACP_AUTH_KEY`.
#[derive(Clone)]
#[must_use]
pub struct Program {
    name: OsString,
    /// What a shell is to run. It comes before the arguments.
    line: Option<OsString>,
    arguments: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    inherits_variables: bool,
    cwd: Option<PathBuf>,
    pub(super) on_stderr: Option<StderrListener>,
}

impl Program {
    /// The program with this name on the `PATH`, or at this path.
    pub fn new(name: impl AsRef<OsStr>) -> Self {
        Self {
            name: name.as_ref().into(),
            line: None,
            arguments: Vec::new(),
            variables: Vec::new(),
            inherits_variables: true,
            cwd: None,
            on_stderr: None,
        }
    }

    /// A shell that runs `line`: bash where there is one, and otherwise `/bin/sh`. On Windows it is `cmd`.
    pub fn shell(line: impl AsRef<OsStr>) -> Self {
        // A `bash` on Windows may lead into WSL, which has other paths and other programs.
        let (preferred, fallback): (&[_], _) =
            if cfg!(windows) { (&["cmd"], "cmd") } else { (&["bash", "/bin/bash"], "/bin/sh") };
        // It is found now, because the `PATH` that is set for the line need not have a shell.
        let shell = preferred.iter().find_map(|name| Self::new(name).find().ok());
        Self { line: Some(line.as_ref().into()), ..Self::new(shell.unwrap_or(fallback.into())) }
    }

    /// Adds an argument.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Inherits no environment variable, so that the program has only those given to
    /// [`env`](Self::env), before or after. Without a `PATH` among them, it is found on this process's.
    pub fn env_clear(mut self) -> Self {
        self.inherits_variables = false;
        self
    }

    /// Starts in `folder`, where a relative path to the program starts too.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cwd = Some(folder.into());
        self
    }

    /// Shows an agent's stderr to `listener` as it comes. It must be quick.
    pub fn on_stderr(mut self, listener: impl Fn(&[u8]) + Send + Sync + 'static) -> Self {
        self.on_stderr = Some(Arc::new(listener));
        self
    }

    /// The file that would be run.
    pub fn find(&self) -> io::Result<PathBuf> {
        let own_path = self.variables.iter().rev().find(|(name, _)| name == "PATH");
        let path = own_path.map(|(_, path)| path.clone()).or_else(|| env::var_os("PATH"));
        let cwd = std::path::absolute(self.cwd.as_deref().unwrap_or(".".as_ref()))?;
        which::which_in(&self.name, path, cwd).map_err(|_| {
            io::Error::new(
                io::ErrorKind::NotFound,
                format!("the program {:?} was not found, or cannot be run", self.name),
            )
        })
    }

    /// The command by which the user logs in to this agent: this program, with the arguments and the
    /// variables of `method`. Run it in a terminal. The login has succeeded if it exits with 0.
    ///
    /// ```no_run
    /// # use acp_core::types::AuthMethodTerminal;
    /// # fn example(method: &AuthMethodTerminal) -> std::io::Result<()> {
    /// let agent = acp_transport_stdio::Program::new("some-agent");
    /// let is_logged_in = agent.login_command(method)?.status()?.success();
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// If the program is not found, or is a [shell's line](Self::shell), which would lose the arguments.
    pub fn login_command(&self, method: &AuthMethodTerminal) -> io::Result<std::process::Command> {
        if self.line.is_some() && !method.args.is_empty() {
            let message = "a login's arguments cannot be added to a shell's line";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        // The program is found first, so that the agent's `PATH` cannot choose another.
        let mut command = self.command()?.into_std();
        command.args(&method.args).envs(method.env.iter());
        Ok(command)
    }

    /// On Windows, the standard library takes a `\\?\` off the program's path and off its folder.
    pub(super) fn command(&self) -> io::Result<Command> {
        let mut command = Command::new(self.find()?);
        if let Some(line) = &self.line {
            pass_to_shell(&mut command, line);
        }
        if !self.inherits_variables {
            command.env_clear();
        }
        command
            .args(&self.arguments)
            .env_remove(AUTH_KEY_VARIABLE)
            .envs(self.variables.iter().cloned());
        if let Some(folder) = &self.cwd {
            command.current_dir(folder);
        }
        Ok(command)
    }

    /// Why a program that was found did not start. The system's words name no file.
    pub(super) fn explain(&self, cause: &io::Error) -> io::Error {
        let reason = match &self.cwd {
            Some(folder) if !folder.is_dir() => format!("there is no folder {folder:?}"),
            _ if cause.kind() == io::ErrorKind::NotFound => "its interpreter was not found".into(),
            _ => cause.to_string(),
        };
        io::Error::new(cause.kind(), format!("the program {:?} cannot start: {reason}", self.name))
    }
}

#[cfg(not(windows))]
fn pass_to_shell(shell: &mut Command, line: &OsStr) {
    shell.arg("-c").arg(line);
}

/// `cmd` does not know the backslashes with which an ordinary argument's quotes are escaped. With `/S` it
/// drops the outer quotes and takes the rest as it is. `/D` leaves out the user's start-up commands.
#[cfg(windows)]
fn pass_to_shell(shell: &mut Command, line: &OsStr) {
    let quote = OsStr::new("\"");
    shell.args(["/D", "/S", "/C"]).raw_arg(OsString::from_iter([quote, line, quote]));
}

/// Arguments and variables may be secrets.
impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("name", &self.name).finish_non_exhaustive()
    }
}
