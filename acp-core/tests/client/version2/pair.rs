//! One handler and one client, whose view is the same under both versions.

use acp_core::agent::{AgentServer, Tool, ToolOutput, Turn};
use acp_core::types::*;

use crate::support::*;

async fn prompt(turn: Turn) -> Result<StopReason> {
    turn.think("Hm.").await?;
    turn.say("Let me ").await?;
    turn.say("see.").await?;
    turn.update(Plan::new([PlanEntry::new(
        "Edit",
        PlanEntryPriority::High,
        PlanEntryStatus::Pending,
    )]))
    .await?;

    turn.update(UsageUpdate::new(1u64, 2u64)).await?;
    let edit = async |output: ToolOutput| {
        for line in 0..40 {
            output.show(format!("line {line}")).await?;
        }
        output.show(Diff::new("/project/a", "one\n2\n").with_old_text("one\ntwo\n")).await
    };
    turn.run_tool(Tool::new("Edit", &["a"]).id("edit").kind(ToolKind::Edit).location("a"), edit)
        .await?;
    turn.update(Notice::new(NoticeSeverity::Warning, "Careful")).await?;
    let child = async |child: Turn| {
        child.say("I help.").await?;
        child.run_tool(Tool::new("Look", &()).id("look"), async |_| Ok(())).await
    };
    turn.subagent_as(SubagentUpdate::new("child").with_title("Helper".to_owned()), child).await?;
    turn.session().set_mode("code").await?;
    turn.session().set_title("A title").await?;
    turn.set_usage(Usage::new(3u64, 2u64, 1u64));
    turn.say("Done.").await?;
    Ok(StopReason::MaxTokens)
}

/// The view after a turn, and that of a load. Only version 2 gives every message an id.
async fn views(sim: &Sim, client: Client) -> [String; 2] {
    let modes = SessionModeState::new(
        "ask",
        [SessionMode::new("ask", "Ask"), SessionMode::new("code", "Code")],
    );
    let command =
        AvailableCommand::new("go", "Go").with_input(UnstructuredCommandInput::new("where"));
    let server =
        AgentServer::new("agent", "1", prompt).protocol_v2().modes(modes).commands([command]);
    let connection = client.connect_in_memory(server, sim.clone()).await.unwrap();
    let mut session = connection.new_session("/project").await.unwrap();
    session.prompt("Go").await.unwrap();
    let (mut live, id) = (session.view(), session.id().clone());
    while let Some(activity) = session.next_activity().await {
        live.apply_activity(&activity);
        match activity {
            Activity::Event(Event::Permission(request)) => request.allow().unwrap(),
            Activity::Event(Event::TurnEnded(end)) => {
                assert_eq!(end.unwrap().stop_reason, StopReason::MaxTokens);
                session.close().await.unwrap();
            }
            _ => {}
        }
    }
    let mut session = connection.load_session(id, "/project").await.unwrap();
    let mut loaded = session.view();
    session.close().await.unwrap();
    while let Some(activity) = session.next_activity().await {
        loaded.apply_activity(&activity);
    }
    [live, loaded].map(|view| describe(&view))
}

fn describe(view: &SessionView) -> String {
    let entries = view.entries().iter().map(|entry| match entry {
        Entry::Message(message) => format!("{:?} {:?}\n", message.author, message.content),
        Entry::Subagent(id) => {
            let subagent = view.subagent(id).unwrap();
            format!("{:?} {:?} {}\n", subagent.title, subagent.state, describe(&subagent.view))
        }
        other => format!("{other:?}\n"),
    });
    let SessionView {
        plan, notices, commands, mode, config_options, title, usage, turn_usage, ..
    } = view;
    format!(
        "{}{:#?}",
        entries.collect::<String>(),
        (plan, notices, commands, mode, config_options, title, usage, turn_usage)
    )
}

#[test]
fn the_view_is_the_same_under_both_versions() {
    for client in [client(), client().subagents().notices().plans_by_id()] {
        simulate(async |sim| {
            let [old, new] = [
                views(&sim, client.clone()).await,
                views(&sim, client.clone().protocol_v2()).await,
            ];
            for (old, new) in old.iter().zip(&new) {
                assert!(old.contains("line 39") && old.contains("I help."));
                assert_eq!(old.lines().zip(new.lines()).find(|(old, new)| old != new), None);
                assert_eq!(old.len(), new.len());
            }
        });
    }
}
