//! The table that sets this library beside the official SDK.

use anyhow::Result;

use crate::process::{Program, pinned};
use crate::report::{figure, median, percentile};
use crate::wire::BUFFER_BYTES;
use crate::workloads::*;
use crate::{Options, costs};

const SOURCE: &str = include_str!("wire.rs");
const CJK: &str = "このファイルを読んで、変更点を説明してください。请先运行测试，然后再提交。결과를 알려 주세요.\n";

type Measure<'a> = &'a dyn Fn(&Program) -> Result<f64>;

/// Which programs a row runs.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Agent,
    /// The floor can do it too.
    AgentAndFloor,
    /// Ours is `echo-agent`, which like the peer has no commands to announce and no options to read.
    BareAgent,
    Client,
    Decoder,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    use Role::*;

    let size = |full| options.size(full);
    let (chunks, many, some) = (size(200_000), size(100_000), size(20_000));
    let large = "x".repeat(size(4 << 20));
    let peak = |it: &Program| {
        let (process, mut client) = it.pipes()?;
        stream(&mut client, chunks).and_then(|_| Ok(process.memory("VmHWM")? / 1024.0))
    };
    let rows: &[(&str, Role, Measure)] = &[
        ("Stream on stdio, chunks/s", AgentAndFloor, &|it| stream(&mut it.pipes()?.1, chunks)),
        ("Echo over 64 sessions, turns/s", AgentAndFloor, &|it| {
            pipelined(&mut it.pipes()?.1, many)
        }),
        ("Echo on one core, turns/s", AgentAndFloor, &|it| {
            pinned(|| turns(&mut it.pipes()?.1, some))
        }),
        ("File callbacks on one core, calls/s", AgentAndFloor, &|it| {
            pinned(|| callbacks(&mut it.pipes()?.1, some))
        }),
        ("Echo of 4 MiB, turns/s", AgentAndFloor, &|it| {
            echoes(&mut it.pipes()?.1, size(30), &large)
        }),
        ("A tool call with a diff, CPU µs", Agent, &|it| costs::tool_call(it, some)),
        ("A turn with an approval on one core, CPU µs", Agent, &|it| {
            pinned(|| costs::approval(it, size(4000)))
        }),
        ("Echo of 50 kB of source code, CPU µs", Agent, &|it| costs::echo(it, size(1000), SOURCE)),
        ("Echo of 50 kB of CJK text, CPU µs", Agent, &|it| costs::echo(it, size(1000), CJK)),
        ("Opening a session on one core, CPU µs", BareAgent, &|it| {
            pinned(|| costs::opening(it, size(1000)))
        }),
        ("Spawn to `initialize`, µs", BareAgent, &|it| costs::start(it, size(100))),
        ("Decoding an update, µs", Decoder, &|it| costs::decoding(it, "updates", size(5000))),
        ("Decoding a diff of 300 kB, µs", Decoder, &|it| costs::decoding(it, "diff", size(500))),
        ("Decoding it with its tags last, µs", Decoder, &|it| {
            costs::decoding(it, "sorted-diff", size(300))
        }),
        ("Stream on WebSocket, chunks/s", Agent, &|it| {
            stream(&mut it.listen()?.connect(BUFFER_BYTES)?, chunks)
        }),
        ("Stream on HTTP, chunks/s", Agent, &|it| {
            stream(&mut it.listen()?.connect_on_http()?, chunks)
        }),
        ("Echo on HTTP/2 over 64 sessions, turns/s", Agent, &|it| {
            pipelined(&mut it.listen()?.connect_on_http2()?, many)
        }),
        ("Echo on HTTP on one core, turns/s", AgentAndFloor, &|it| {
            pinned(|| turns(&mut it.listen()?.connect_on_http()?, some))
        }),
        ("Idle WebSocket with a session, KiB", Agent, &|it| {
            Ok(idle_connections(&it.listen()?, size(1000))?.0)
        }),
        ("Peak while streaming, MiB", Agent, &peak),
        ("Client reading a stream, chunks/s", Client, &|it| client_role(it, 1, chunks)),
        ("Client reading tool calls, calls/s", Client, &|it| client_on_tools(it, some)),
        ("Client on one core, turns/s", Client, &|it| pinned(|| client_role(it, some, 1))),
        ("Client reading a stream on HTTP, chunks/s", Client, &|it| client_on_http(it, 1, chunks)),
        ("Client on HTTP on one core, turns/s", Client, &|it| {
            pinned(|| client_on_http(it, some, 1))
        }),
        ("That client alone, CPU µs", Client, &|it| pinned(|| costs::client_on_http(it, some))),
    ];
    println!("| Workload | This library | Official SDK | Ratio | Floor |");
    println!("| --- | ---: | ---: | ---: | ---: |");
    rows.iter()
        .filter(|(name, ..)| name.contains(&options.only))
        .try_for_each(|&(name, role, measure)| compare(options, name, role, measure))
}

fn compare(options: &Options, name: &str, role: Role, measure: Measure) -> Result<()> {
    // More is better only for a rate.
    let advantage =
        |ours: f64, theirs: f64| if name.ends_with("/s") { ours / theirs } else { theirs / ours };
    let peer = Program::at(&options.peer);
    // The peer gets whichever tokio runtime suits it better.
    let best_agent = || -> Result<_> {
        let (single, multi) = (peer.with(["agent"]), peer.with(["agent", "--threads"]));
        let twice = |agent| Ok::<_, anyhow::Error>(measure(agent)? + measure(agent)?);
        Ok(if advantage(twice(&multi)?, twice(&single)?) > 1.0 { multi } else { single })
    };
    let (ours, theirs) = match role {
        Role::Agent | Role::AgentAndFloor => (Program::test_agent(), best_agent()?),
        Role::BareAgent => (Program::built("examples/echo-agent"), best_agent()?),
        Role::Client => (Program::built("bench-client"), peer.with(["client"])),
        Role::Decoder => {
            let decoder = Program::at(&options.peer.with_file_name("sdk-decode"));
            (decoder.with(["ours"]), decoder.with(["theirs"]))
        }
    };
    let pairs = (0..options.runs())
        .map(|_| Ok((measure(&ours)?, measure(&theirs)?)))
        .collect::<Result<Vec<_>>>()?;
    let middle = |of: &dyn Fn(f64, f64) -> f64| {
        figure(percentile(pairs.iter().map(|(ours, theirs)| of(*ours, *theirs)).collect(), 0.5))
    };
    let floor = (role == Role::AgentAndFloor)
        .then(|| median(options, || measure(&Program::built("bench-floor"))))
        .transpose()?;
    let floor = floor.map(figure).unwrap_or_default();
    println!(
        "| {name} | {} | {} | {}× | {floor} |",
        middle(&|ours, _| ours),
        middle(&|_, theirs| theirs),
        middle(&advantage)
    );
    Ok(())
}
