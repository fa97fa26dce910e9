//! Two machines under any order of sending, reading, losses and time. The fuzzer runs this too.

use std::collections::VecDeque;
use std::time::Duration;

use acp_core::agent::Principal;
use acp_core::resumable::{Machine, Role};
use acp_core::transport::Inbound;
use acp_core::{Budget, Limits};

const WINDOW: usize = 1 << 20;
const SIZES: [usize; 8] = [1, 1, 10, 100, 100, 20_000, 300_000, WINDOW + 1];

struct End {
    machine: Machine,
    /// The socket that it has, by number.
    socket: Option<u32>,
    /// What it has written to that socket, and the other end has not read.
    written: VecDeque<(u32, String)>,
    /// The number and size of each frame that it has sent, and the other end has not taken.
    undelivered: VecDeque<(u32, usize)>,
    is_told_away: bool,
}

struct World {
    ends: [End; 2],
    last_number: u32,
    now: Duration,
}

fn machine(role: Role) -> Machine {
    let mut limits = Limits::default();
    limits.lease = limits.away;
    let account = Budget::new("", usize::MAX).account(&Principal::owner(), "", usize::MAX);
    Machine::new(role, &limits, account)
}

/// If the first byte is odd, the rest are a hostile peer's lines. Otherwise each is an action.
pub(crate) fn run(bytes: &[u8]) {
    match bytes.split_first() {
        Some((first, lines)) if first % 2 == 1 => withstand(lines),
        Some((_, actions)) => {
            let mut world = World::new();
            actions.iter().for_each(|action| world.act(*action));
            world.finish();
        }
        None => {}
    }
}

/// Whatever the peer says, the machine fails or goes on, and never sends a frame twice on one socket.
fn withstand(lines: &[u8]) {
    let (mut machine, mut last_written) = (machine(Role::Server), None);
    for (number, line) in lines.split(|byte| *byte == b'\n').enumerate() {
        machine.send(number.to_string());
        if line.is_empty() && !machine.is_on_last_socket() {
            machine.handle_socket(Duration::ZERO);
            last_written = None;
        } else if machine.handle_received(Inbound::Frame(line.to_vec().into())).is_err() {
            return;
        }
        machine.poll_inbound(Duration::ZERO);
        if let Some(Ok(written)) = machine.poll_transmit().map(|frame| frame.parse::<usize>()) {
            assert!(last_written.replace(written) < Some(written));
        }
    }
}

impl World {
    fn new() -> Self {
        let ends = [Role::Client, Role::Server].map(|role| End {
            machine: machine(role),
            socket: Some(0),
            written: VecDeque::new(),
            undelivered: VecDeque::new(),
            is_told_away: false,
        });
        Self { ends, last_number: 0, now: Duration::ZERO }
    }

    fn act(&mut self, action: u8) {
        let (side, argument) = (usize::from(action & 1), usize::from(action >> 5));
        match action >> 1 & 15 {
            0..=3 => self.send(side, SIZES[argument]),
            4..=6 => (0..=argument).for_each(|_| _ = self.write(side)),
            7..=9 => (0..=argument).for_each(|_| _ = self.read(side)),
            10..=12 => (0..=argument).for_each(|_| _ = self.take(side)),
            13 => self.wait(),
            14 if argument < 4 => {
                self.ends[side].socket = None;
                self.ends[side].machine.handle_loss(Duration::ZERO, self.now);
            }
            _ => self.reconnect(side, argument < 4),
        }
    }

    fn send(&mut self, side: usize, size: usize) {
        let end = &mut self.ends[side];
        if end.machine.has_room() {
            let waiting: usize = end.undelivered.iter().map(|(_, size)| size).sum();
            assert!(waiting < WINDOW, "a full window took another frame");
            self.last_number += 1;
            end.machine.send(format!("{:08}", self.last_number) + &"x".repeat(size));
            end.undelivered.push_back((self.last_number, size));
        }
    }

    fn write(&mut self, side: usize) -> bool {
        let end = &mut self.ends[side];
        let Some(frame) = end.machine.poll_transmit() else { return false };
        end.written.push_back((end.socket.expect("a frame for no socket"), frame));
        true
    }

    fn read(&mut self, side: usize) -> bool {
        let Some(own) = self.ends[side].socket else { return false };
        let written = &mut self.ends[1 - side].written;
        written.retain(|(socket, _)| *socket >= own);
        let Some((_, frame)) = written.pop_front_if(|(socket, _)| *socket == own) else {
            return false;
        };
        let machine = &mut self.ends[side].machine;
        assert!(machine.may_read_ahead(), "an acknowledgement could be stuck behind frames");
        machine.handle_received(Inbound::Frame(frame.into())).expect("the peer keeps the rules");
        true
    }

    fn take(&mut self, side: usize) -> bool {
        let end = &mut self.ends[side];
        match end.machine.poll_inbound(self.now) {
            None => return false,
            Some(Inbound::Frame(frame)) => {
                let (number, size) = self.ends[1 - side].undelivered.pop_front().expect("a repeat");
                assert!(frame.starts_with(format!("{number:08}").as_bytes()), "a gap or a repeat");
                assert_eq!(frame.len(), size + 8);
            }
            Some(_) => end.is_told_away = !end.is_told_away,
        }
        true
    }

    fn wait(&mut self) {
        self.now += Duration::from_millis(200);
        self.ends.iter_mut().for_each(|end| end.machine.handle_timeout(self.now).unwrap());
    }

    /// One side gets the newest socket before the other, which may not have noticed any loss.
    fn reconnect(&mut self, side: usize, is_new: bool) {
        let other = self.ends[1 - side].socket.filter(|it| Some(*it) > self.ends[side].socket);
        self.last_number += 1;
        let socket = if is_new { Some(self.last_number) } else { other };
        // A socket is never taken up again.
        if socket > self.ends[side].socket && (is_new || self.ends[side].socket.is_some()) {
            self.ends[side].socket = socket;
            self.ends[side].machine.handle_socket(self.now);
        }
    }

    fn finish(mut self) {
        self.last_number += 1;
        for end in &mut self.ends {
            end.socket = Some(self.last_number);
            end.machine.handle_socket(self.now);
        }
        for _ in 0..2 {
            while (0..2).any(|side| self.write(side) || self.read(side) || self.take(side)) {}
            self.wait();
        }
        for end in &self.ends {
            assert!(end.undelivered.is_empty(), "a frame was lost");
            assert!(end.machine.has_room() && !end.is_told_away);
        }
    }
}
