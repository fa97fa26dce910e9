//! A user of the client, and a scripted agent that keeps no rule.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use acp_core::Runtime;
use acp_core::client::{Client, Connection, Event, PermissionRequest, Session, TurnHandle};
use acp_core::transport::in_memory;
use acp_testkit::{Sim, Value, json};
use futures_util::{FutureExt, future};

use super::wire::Wire;

/// What the user holds.
#[derive(Default)]
struct User {
    /// Each with its turns that have not ended.
    sessions: Vec<(Session, usize)>,
    turns: Vec<TurnHandle>,
    questions: Vec<PermissionRequest>,
    approvals: usize,
}

struct World {
    sim: Sim,
    connection: Connection,
    agent: Wire,
    user: Arc<Mutex<User>>,
    last_id: usize,
}

/// The first byte is the seed. Each later two are an action and its argument.
pub(crate) fn run(bytes: &[u8]) {
    let Some((seed, actions)) = bytes.split_first() else { return };
    let (sim, (ours, theirs)) = (Sim::new((*seed).into()), in_memory());
    let mut agent = Wire::new(theirs);
    let greet = async {
        sim.sleep(Duration::ZERO).await;
        let capabilities = json!({ "loadSession": true, "sessionCapabilities": { "close": (seed % 2 == 1).then(|| json!({})) } });
        let id = agent.read().expect("initialize")["id"].clone();
        agent.send(json!({ "id": id, "result": { "protocolVersion": 1, "agentCapabilities": capabilities } }));
    };
    let connection = sim
        .run(future::join(Client::new("model", "1").connect(ours, sim.clone()), greet))
        .0
        .expect("connected");

    let mut world = World { sim, connection, agent, user: Arc::default(), last_id: 0 };
    for [action, argument] in actions.as_chunks().0 {
        world.act(*action, usize::from(*argument));
    }
    world.finish();
}

impl World {
    fn act(&mut self, action: u8, argument: usize) {
        let (session, user) = (format!("s{}", argument % 3), self.user.clone());
        match action % 16 {
            0 => {
                let (connection, patience) = (self.connection.clone(), self.sim.sleep(Duration::from_secs(1)));
                let open = async move { if argument < 128 { connection.new_session("/project").await } else { connection.load_session(session, "/project").await } };
                self.sim.spawn(Box::pin(async move {
                    if let future::Either::Left((Ok(session), _)) = future::select(Box::pin(open), patience).await {
                        user.lock().unwrap().sessions.push((session, 0));
                    }
                }));
            }
            1..=6 => self.user_acts(action % 16, argument),
            7 => self.agent.send(json!({ "method": "session/update", "params": { "sessionId": session, "update": { "sessionUpdate": "plan" } } })),
            8 => {
                self.last_id += 1;
                let options = json!([{ "optionId": "yes", "name": "", "kind": "allow_once" }]);
                let params = json!({ "sessionId": session, "toolCall": { "toolCallId": "t" }, "options": options });
                self.agent.send(json!({ "id": self.last_id, "method": "session/request_permission", "params": params }));
            }
            9 if argument < 128 => self.agent.send(json!({ "method": "$/cancel_request", "params": { "requestId": self.last_id } })),
            9 => self.agent.send_text(["banner", "[]", r#"{"result":"#][argument % 3].into()),
            10 | 11 => {
                let Some(request) = self.agent.questions.pop_front() else { return };
                let result = if argument < 224 { json!({ "sessionId": session, "stopReason": "end_turn" }) } else { Value::Null };
                self.agent.send(json!({ "id": request["id"], "result": result }));
            }
            12 => self.sim.run(self.sim.sleep(Duration::from_secs(argument as u64 % 12))),
            _ => (0..=argument % 8).for_each(|_| _ = self.step()),
        }
    }

    fn user_acts(&mut self, action: u8, argument: usize) {
        let user = &mut *self.user.lock().unwrap();
        let index = argument % user.sessions.len().max(1);
        match (action, user.sessions.get_mut(index)) {
            (1 | 2, Some((session, running))) => {
                if let Some(Ok(turn)) = session.prompt("go").now_or_never() {
                    *running += 1;
                    user.turns.push(turn);
                }
            }
            (3, _) => user
                .turns
                .get(argument % user.turns.len().max(1))
                .into_iter()
                .for_each(TurnHandle::cancel),
            (4, Some(_)) => user.read(index),
            (5, _) => {
                user.approvals += user
                    .questions
                    .pop()
                    .filter(|request| argument < 128 && request.allow().is_ok())
                    .iter()
                    .count()
            }
            (6, Some(_)) if argument < 64 => drop(user.sessions.remove(index)),
            _ => {}
        }
    }

    fn step(&mut self) -> bool {
        let message = self.agent.read();
        if message
            .as_ref()
            .is_some_and(|message| message["result"]["outcome"]["outcome"] == "selected")
        {
            let approvals = &mut self.user.lock().unwrap().approvals;
            *approvals = approvals.checked_sub(1).expect("an approval that the user never gave");
        }
        [message.is_some(), self.agent.pump(), self.sim.step()].contains(&true)
    }

    /// Every request is answered once the user has seen it, and every turn ends once.
    fn finish(mut self) {
        self.sim.run(self.sim.sleep(Duration::from_secs(2)));
        for _ in 0..2 {
            while self.step() {}
            self.user.lock().unwrap().read_all();
        }
        assert!(self.agent.awaited.is_empty(), "a request was never answered");
        drop(self.agent);
        self.sim.run(self.connection.closed());
        let mut user = self.user.lock().unwrap();
        user.read_all();
        assert!(user.sessions.iter().all(|(_, running)| *running == 0), "a turn never ended");
        self.sim.run(self.sim.sleep(Duration::ZERO));
        assert_eq!(self.sim.tasks(), 0);
    }
}

impl User {
    fn read(&mut self, index: usize) {
        let (session, running) = &mut self.sessions[index];
        while let Some(Some(event)) = session.next().now_or_never() {
            match event {
                Event::Permission(request) => self.questions.push(request),
                Event::TurnEnded(_) => {
                    *running = running.checked_sub(1).expect("a turn ended twice")
                }
                Event::Update { .. } => {}
            }
        }
    }

    fn read_all(&mut self) {
        (0..self.sessions.len()).for_each(|index| self.read(index));
        self.questions.clear();
    }
}
