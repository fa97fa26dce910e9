//! Config options and slash commands, in both directions.

use acp_types::*;

pub(super) fn write_options(options: Vec<SessionConfigOption>) -> Vec<v2::SessionConfigOption> {
    options.into_iter().filter_map(write_option).collect()
}

fn write_option(option: SessionConfigOption) -> Option<v2::SessionConfigOption> {
    let kind = match option.kind {
        SessionConfigKind::Select(it) => {
            let mut select =
                v2::SessionConfigSelect::new(it.current_value, write_choices(it.options)?);
            select.unknown = it.unknown;
            v2::SessionConfigKind::Select(select)
        }
        SessionConfigKind::Boolean(it) => v2::SessionConfigKind::Boolean(it),
        SessionConfigKind::Unknown(it) => v2::SessionConfigKind::Unknown(it),
        _ => return None,
    };
    let mut written = v2::SessionConfigOption::new(option.id, option.name, kind);
    (written.category, written.description, written.meta) =
        (option.category, option.description, option.meta);
    Some(written)
}

/// This version allows no empty group.
fn write_choices(choices: SessionConfigSelectOptions) -> Option<v2::SessionConfigSelectOptions> {
    let write_group = |it: SessionConfigSelectGroup| {
        let mut group = v2::SessionConfigSelectGroup::new(it.group, it.name, it.options);
        (group.meta, group.unknown) = (it.meta, it.unknown);
        (!group.options.is_empty()).then_some(group)
    };
    Some(match choices {
        SessionConfigSelectOptions::Ungrouped(all) => {
            v2::SessionConfigSelectOptions::Ungrouped(all)
        }
        SessionConfigSelectOptions::Grouped(all) => v2::SessionConfigSelectOptions::Grouped(
            all.into_iter().filter_map(write_group).collect(),
        ),
        _ => return None,
    })
}

pub(crate) fn read_options(options: Vec<v2::SessionConfigOption>) -> Vec<SessionConfigOption> {
    options.into_iter().filter_map(read_option).collect()
}

fn read_option(option: v2::SessionConfigOption) -> Option<SessionConfigOption> {
    let kind = match option.kind {
        v2::SessionConfigKind::Select(it) => {
            let mut select = SessionConfigSelect::new(it.current_value, read_choices(it.options)?);
            select.unknown = it.unknown;
            SessionConfigKind::Select(select)
        }
        v2::SessionConfigKind::Boolean(it) => SessionConfigKind::Boolean(it),
        v2::SessionConfigKind::Unknown(it) => SessionConfigKind::Unknown(it),
        _ => return None,
    };
    let mut read = SessionConfigOption::new(option.config_id, option.name, kind);
    (read.category, read.description, read.meta) =
        (option.category, option.description, option.meta);
    Some(read)
}

fn read_choices(choices: v2::SessionConfigSelectOptions) -> Option<SessionConfigSelectOptions> {
    let read_group = |it: v2::SessionConfigSelectGroup| {
        let mut group = SessionConfigSelectGroup::new(it.group_id, it.name, it.options);
        (group.meta, group.unknown) = (it.meta, it.unknown);
        group
    };
    Some(match choices {
        v2::SessionConfigSelectOptions::Ungrouped(all) => {
            SessionConfigSelectOptions::Ungrouped(all)
        }
        v2::SessionConfigSelectOptions::Grouped(all) => {
            SessionConfigSelectOptions::Grouped(all.into_iter().map(read_group).collect())
        }
        _ => return None,
    })
}

pub(super) fn write_commands(commands: &[AvailableCommand]) -> Vec<v2::AvailableCommand> {
    let write = |it: AvailableCommand| {
        let mut command = v2::Command::new(it.name, it.description);
        command.input = match it.input {
            Some(AvailableCommandInput::Unstructured(it)) => {
                let mut input = v2::TextCommandInput::new(it.hint);
                input.meta = it.meta;
                Some(input.into())
            }
            Some(AvailableCommandInput::Unknown(it)) if !it.tag().is_empty() => {
                Some(v2::AvailableCommandInput::Unknown(it))
            }
            _ => None,
        };
        (command.meta, command.unknown) = (it.meta, it.unknown);
        command.into()
    };
    commands.iter().cloned().map(write).collect()
}

pub(crate) fn read_commands(commands: Vec<v2::AvailableCommand>) -> Vec<AvailableCommand> {
    let read = |command| {
        let v2::AvailableCommand::Command(it) = command else { return None };
        let mut command = AvailableCommand::new(it.name, it.description);
        command.input = match it.input {
            Some(v2::AvailableCommandInput::Text(it)) => {
                let mut input = UnstructuredCommandInput::new(it.hint);
                input.meta = it.meta;
                Some(input.into())
            }
            Some(v2::AvailableCommandInput::Unknown(it)) => {
                Some(AvailableCommandInput::Unknown(it))
            }
            _ => None,
        };
        (command.meta, command.unknown) = (it.meta, it.unknown);
        Some(command)
    };
    commands.into_iter().filter_map(read).collect()
}
