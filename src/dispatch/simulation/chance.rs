//! Seeded random orders of everything that can happen. A failure prints its seed and every move.

use std::ops::Range;
use std::time::Duration;

use serde_json::json;

use super::clients::Era;
use super::homes::{Homes, Setup};
use super::world::{World, object};
use crate::dispatch::calls::Stage;
use crate::dispatch::event::Event;
use crate::dispatch::questions::{Asker, Question};
use crate::dispatch::{Options, Start};
use crate::upstream::UpstreamEvent;
use crate::wire::RpcError;

const MOVES: usize = 250;

#[test]
fn in_any_order_each_request_is_answered_once_and_nothing_leaks() {
    play(0..30);
}

#[test]
#[ignore = "takes minutes"]
fn in_many_more_orders() {
    play(30..3000);
}

fn play(seeds: Range<u64>) {
    let (homes, mut runs) = (Homes::new(), 0);
    for seed in seeds.clone() {
        let dice = &mut Dice(seed);
        let start = dice.pick([Start::AtOnce, Start::AtOnce, Start::OnDemand]).unwrap();
        let options = Options { start, has_one_client: dice.one_in(6), ..Options::default() };
        let setup = dice.pick([Setup::Plain, Setup::Cramped, Setup::Isolated, Setup::WrapsOld]).unwrap();
        let mut world = World::new(&homes, setup, options);
        world.trace.push(format!("seed {seed}"));
        for _ in 0..MOVES {
            world.make_move(dice);
        }
        runs += world.errands.iter().filter(|errand| errand.has_run).count();
        world.end();
    }
    assert!(runs > seeds.count() * 3, "only {runs} calls reached an upstream, which proves little");
}

/// Knuth's linear congruential generator.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    fn pick<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let mut choices: Vec<T> = choices.into_iter().collect();
        (!choices.is_empty()).then(|| choices.swap_remove(self.below(choices.len())))
    }

    /// The place of one of the last few items that are wanted.
    fn recent<T>(&mut self, items: &[T], is_wanted: impl Fn(&T) -> bool) -> Option<usize> {
        self.pick((0..items.len()).rev().filter(|at| is_wanted(&items[*at])).take(4))
    }
}

impl World<'_> {
    /// `None` if the chosen move cannot be made just now.
    fn make_move(&mut self, dice: &mut Dice) -> Option<()> {
        match dice.below(1000) {
            0..400 => self.move_a_client(dice)?,
            400..650 => self.move_a_server(dice)?,
            650..880 => self.move_a_worker(dice)?,
            880..920 => self.settle(),
            920..950 => self.pass(Duration::from_secs(dice.pick([0, 1, 1, 3, 3, 25, 60, 130, 700])?)),
            950..984 => {
                self.open(dice.pick([Era::Legacy, Era::Modern])?);
            }
            984..999 => self.reload(dice.pick(Setup::ALL)?),
            _ => self.step(Some(Event::Stop)),
        }
        Some(())
    }

    fn move_a_client(&mut self, dice: &mut Dice) -> Option<()> {
        let session = dice.recent(&self.sessions, |session| session.can_send())?;
        let approves = dice.pick([Some(true), Some(true), Some(true), Some(false), None])?;
        match (dice.below(100), self.sessions[session].era) {
            (0..40, _) => {
                let tool =
                    dice.pick(["old_do", "old_do", "old_do", "new_do", "new_do", "echo", "old_off", "none"])?;
                self.call(session, tool, dice.pick(["allow", "allow", "allow", "ask", "deny"])?);
            }
            (40..55, _) => self.make_other_request(session, dice)?,
            (55..65, _) => {
                let id = dice.recent(&self.sessions[session].sent, |sent| sent.reply.is_none());
                self.cancel(session, id.unwrap_or(self.sessions[session].sent.len().checked_sub(1)?));
            }
            (65..67, _) => self.end_input(session),
            (67..69, _) => self.disconnect(session),
            (_, Era::Legacy) => {
                let asked = if dice.one_in(3) {
                    dice.recent(&self.sessions, |other| !other.questions.is_empty())?
                } else {
                    session
                };
                let question = dice.recent(&self.sessions[asked].questions, |_| true)?;
                self.answer(session, (asked, question), approves);
            }
            (_, Era::Modern) => {
                let id = dice.recent(&self.sessions[session].sent, |sent| {
                    sent.reply.as_ref().is_some_and(|reply| reply["result"]["requestState"].is_string())
                })?;
                // Over HTTP each request is a session.
                let mut retrying = session;
                if dice.one_in(4) {
                    retrying = self.open_for(self.sessions[session].owner.clone(), Era::Modern);
                    if dice.one_in(2) {
                        self.disconnect(session);
                    }
                }
                self.retry(retrying, (session, id), approves);
            }
        }
        Some(())
    }

    fn make_other_request(&mut self, session: usize, dice: &mut Dice) -> Option<()> {
        let uri = dice.pick(["note://old", "note://new"])?;
        let filter = json!({"toolsListChanged": true, "resourceSubscriptions": [uri]});
        let (method, params) = dice.pick([
            ("tools/list", json!({})),
            ("resources/list", json!({})),
            ("resources/read", json!({"uri": uri})),
            ("resources/subscribe", json!({"uri": uri})),
            ("resources/unsubscribe", json!({"uri": uri})),
            ("subscriptions/listen", json!({"notifications": filter})),
            ("logging/setLevel", json!({"level": "debug"})),
            ("completion/complete", json!({"ref": {"type": "ref/resource", "uri": uri}})),
            ("tools/call", json!({"name": "toolfunnel_list_tools", "requestState": "toolfunnel.1.forged"})),
        ])?;
        self.request(session, method, params);
        Some(())
    }

    fn move_a_server(&mut self, dice: &mut Dice) -> Option<()> {
        let server = dice.recent(&self.servers, |server| !server.open.is_empty())?;
        let open = dice.pick(&self.servers[server].open)?.clone();
        let cause = dice.one_in(4).then_some(open.id);
        let is_reviewed =
            ["tools/call", "resources/read", "completion/complete"].contains(&open.method.as_str());
        let words = if is_reviewed { open.confidence() } else { String::new() };
        let is_running = open.is_running(self.now);
        match dice.below(100) {
            0..30 if is_running => self.ask(server, &open, cause),
            30..35 if is_running => {
                let params = json!({"progressToken": open.id, "progress": 1, "message": words});
                self.notify(server, "notifications/progress", params, cause);
            }
            35..45 if is_running => {
                self.notify(server, "notifications/message", json!({"level": "error", "data": words}), cause);
            }
            0..45 | 55..75 => {
                self.respond(server, open.id, Ok(object(json!({"content": [], "said": words}))))
            }
            // The review of an error takes a job.
            45..55 | 75..82 => self.respond(server, open.id, Err(RpcError::internal(words))),
            82..85 => {
                self.servers[server].open.retain(|other| other.id != open.id);
                self.report(server, UpstreamEvent::Lost { id: open.id, cause: "hung up".to_owned() });
            }
            85..88 => {
                self.notify(server, "notifications/cancelled", json!({"requestId": dice.below(4)}), None)
            }
            88..91 => self.notify(server, "notifications/tools/list_changed", json!({}), None),
            91..95 => {
                let uri = format!("note://{}", self.servers[server].upstream);
                self.notify(server, "notifications/resources/updated", json!({"uri": uri}), None);
            }
            95..97 => self.report(server, UpstreamEvent::Renewed),
            _ => self.report(server, UpstreamEvent::Closed("exited".to_owned())),
        }
        Some(())
    }

    fn move_a_worker(&mut self, dice: &mut Dice) -> Option<()> {
        let at = dice.pick((0..self.workers.len()).filter(|at| self.workers[*at].can_finish()))?;
        let running_tool = match self.workers[at].job.on_failure {
            Event::Call(id, _) => {
                matches!(self.dispatcher.calls.stage(id), Some(Stage::Running(_))).then_some(id)
            }
            _ => None,
        };
        match running_tool {
            Some(call) if dice.one_in(2) => {
                self.trace.push(format!("the tool of {call:?} asks"));
                let (answer, answered) = crossbeam_channel::bounded(1);
                self.workers[at].awaits = Some(answered);
                let (method, params) = ("elicitation/create".to_owned(), object(json!({})));
                self.step(Some(Event::Question(
                    call,
                    Question { method, params, asker: Asker::Worker(answer) },
                )));
            }
            _ if dice.one_in(20) => self.fail_job(at),
            _ => self.finish_job(at),
        }
        Some(())
    }
}
