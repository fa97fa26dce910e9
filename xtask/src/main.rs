//! Maintenance commands, run as `cargo xtask COMMAND`.

mod bench;
mod cargo;
mod codegen;
mod fixtures;
mod fuzz;
mod interop;
mod outside;
mod postgres;
mod repo;
mod vendor;

use clap::Parser;

use crate::repo::Mode;

/// Maintenance commands for this repository.
#[derive(Parser)]
enum Command {
    /// Writes the protocol's schemas to `schemas/`, from its makers' packages.
    Vendor(Mode),
    /// Generates `acp-types/src/generated` from the vendored schemas.
    Codegen(Mode),
    /// Generates `schemas/fixtures` and `docs/methods.md`.
    Fixtures(Mode),
    /// Runs the fuzz targets, seeded from the fixtures.
    Fuzz(fuzz::Options),
    /// Runs our programs against agents and clients on the official SDKs, and behind nginx.
    Interop(interop::Options),
    /// Measures speed and memory beside the official Rust SDK.
    Bench(bench::Options),
    /// Runs the tests that need PostgreSQL, on a server that it starts for them.
    Postgres(postgres::Options),
    /// Packages the crates, and builds with them and with this repository's URL as a user would.
    Outside,
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Vendor(mode) => vendor::run(mode),
        Command::Codegen(mode) => codegen::run(mode),
        Command::Fixtures(mode) => fixtures::run(mode),
        Command::Fuzz(options) => fuzz::run(options),
        Command::Interop(options) => interop::run(options),
        Command::Bench(options) => bench::run(options),
        Command::Postgres(options) => postgres::run(options),
        Command::Outside => outside::run(),
    }
}
