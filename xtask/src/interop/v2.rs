//! `test-agent --v2` against the TypeScript SDK's client for version 2.
//!
//! That SDK has the very schema that our types come from. The Rust one's version 2 is an earlier draft,
//! with neither a retry key nor the end of a replay.

use std::ffi::OsString;

use anyhow::{Result, ensure};

use super::support::{Server, program};
use crate::cargo::{self, output};
use crate::repo;

/// Runs after the tests on HTTP, which install the SDK.
pub(super) fn run() -> Result<()> {
    let (agent, folder) = (cargo::target("release/examples/test-agent")?, tempfile::tempdir()?);
    let server = Server::start(program(&agent).arg("--v2"))?;
    let targets: [(_, Vec<OsString>); 2] =
        [("stdio", vec![agent.into(), "--v2".into()]), ("HTTP", vec![server.http().into()])];
    for (transport, target) in targets {
        let mut client = program("node".as_ref());
        client.arg(repo::path("xtask/peers/typescript/client-v2.js"));
        let steps = output(client.arg(folder.path().join(transport)).args(target))?;
        ensure!(!steps.is_empty(), "the client of version 2 took no step on {transport}");
        for step in steps.lines() {
            println!("ok: the TypeScript client of version 2 on {transport}: {step}");
        }
    }
    Ok(())
}
