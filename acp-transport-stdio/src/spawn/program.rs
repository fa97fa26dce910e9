use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fmt, io};

use acp_core::AUTH_KEY_VARIABLE;

pub(super) type StderrListener = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// A program to start, found as a shell would find it, `.cmd` shims on Windows included.
///
/// It inherits this process's environment, except for `ACP_AUTH_KEY`.
#[derive(Clone)]
#[must_use]
pub struct Program {
    name: OsString,
    arguments: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    cwd: Option<PathBuf>,
    pub(super) on_stderr: Option<StderrListener>,
}

impl Program {
    /// The program with this name on the `PATH`, or at this path.
    pub fn new(name: impl AsRef<OsStr>) -> Self {
        Self {
            name: name.as_ref().into(),
            arguments: Vec::new(),
            variables: Vec::new(),
            cwd: None,
            on_stderr: None,
        }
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

    pub(super) fn command(&self) -> io::Result<tokio::process::Command> {
        let mut command = tokio::process::Command::new(self.find()?);
        command
            .args(&self.arguments)
            .env_remove(AUTH_KEY_VARIABLE)
            .envs(self.variables.iter().cloned());
        if let Some(folder) = &self.cwd {
            command.current_dir(folder);
        }
        Ok(command)
    }
}

/// Arguments and variables may be secrets.
impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("name", &self.name).finish_non_exhaustive()
    }
}
