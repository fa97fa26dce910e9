//! Maintenance commands, run as `cargo xtask COMMAND`.

mod codegen;
mod repo;
mod vendor;

use clap::Parser;

use crate::repo::Mode;

/// Maintenance commands for this repository.
#[derive(Parser)]
enum Command {
    /// Derives the protocol's schema from its makers' crate and writes it to `schemas/`.
    Vendor(Mode),
    /// Generates `acp-types/src/generated` from the vendored schema.
    Codegen(Mode),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Vendor(mode) => vendor::run(mode),
        Command::Codegen(mode) => codegen::run(mode),
    }
}
