//! Signals for every process of a Unix session.
//!
//! The system can signal a process group, but a session may hold many: a shell with job control makes
//! one for each job, and so does `timeout`. Their members are looked up in `/proc`.

use std::collections::BTreeSet;
use std::fs;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid, getsid};

#[derive(Debug)]
pub(super) struct Session {
    /// Also the id of the leader and of its group. `None` once the session is known to be empty,
    /// because the system may then give the id to a stranger.
    id: Option<Pid>,
    has_leader: bool,
}

impl Session {
    pub(super) fn led_by(leader: Option<u32>) -> Self {
        Self { id: leader.map(|id| Pid::from_raw(id.cast_signed())), has_leader: true }
    }

    /// To be called once the leader has been waited for.
    pub(super) fn leader_has_exited(&mut self) {
        if std::mem::take(&mut self.has_leader) {
            self.id.take_if(|id| killpg(*id, None).is_err() && other_groups(*id).next().is_none());
        }
    }

    /// Asks each process to terminate.
    pub(super) fn terminate(&self) {
        let Some(id) = self.current_id() else { return };
        killpg(id, Signal::SIGTERM).ok();
        for process in other_groups(id) {
            kill(process, Signal::SIGTERM).ok();
        }
    }

    pub(super) fn kill(&mut self) {
        let Some(id) = self.current_id() else { return };
        self.id = None;
        killpg(id, Signal::SIGKILL).ok();
        // A process may start another before its turn comes, so look again until none is new.
        let mut seen = BTreeSet::new();
        loop {
            let new = other_groups(id).filter(|&process| seen.insert(process));
            if new.filter(|&process| kill(process, Signal::SIGKILL).is_ok()).count() == 0 {
                break;
            }
        }
    }

    /// If a process has the id of a leader that is gone, the session has emptied and the id was reused.
    fn current_id(&self) -> Option<Pid> {
        self.id.filter(|&id| self.has_leader || kill(id, None).is_err())
    }
}

/// The processes of a session that are outside its leader's group.
fn other_groups(session: Pid) -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten();
    entries
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok().map(Pid::from_raw))
        .filter(move |&process| getsid(Some(process)) == Ok(session))
        .filter(move |&process| getpgid(Some(process)) != Ok(session))
}
