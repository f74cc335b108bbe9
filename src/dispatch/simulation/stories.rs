//! Orders of events that chance would seldom find, or whose outcome it could not judge.

use std::time::Duration;

use serde_json::{Value, json};

use super::clients::Era;
use super::homes::{Homes, SECRET, Setup};
use super::servers::Open;
use super::world::{World, object};
use crate::dispatch::Options;
use crate::dispatch::event::Event;
use crate::dispatch::upstreams::Inspection;
use crate::gate::{Caller, Front, Remember};
use crate::home::tickets::Tickets;
use crate::manage::{ConfigEditor, Wait};
use crate::upstream::UpstreamEvent;
use crate::wire::{List, RpcError};

const SECOND: Duration = Duration::from_secs(1);

/// Tells `story` with the upstreams up and one session open, then checks the end as chance does.
fn tell(setup: Setup, era: Era, story: impl FnOnce(&mut World<'_>, usize)) {
    let homes = Homes::new();
    let mut world = World::new(&homes, setup, Options::default());
    let session = world.open(era);
    world.settle();
    story(&mut world, session);
    world.end();
}

impl World<'_> {
    fn latest_server(&self, upstream: &str) -> usize {
        self.servers.iter().rposition(|server| server.upstream == upstream).unwrap()
    }

    /// The last request that `upstream` got, once jobs are done.
    #[track_caller]
    fn arrival_at(&mut self, upstream: &str) -> (usize, Open) {
        self.settle();
        let server = self.latest_server(upstream);
        (server, self.servers[server].open.last().expect("nothing has arrived").clone())
    }

    fn approve_ticket(&self) {
        let (home, gateway) = (&self.dispatcher.cx.config.home, &self.homes.handle);
        let caller = Caller::local(Front::Cli, Vec::new()).into();
        let editor = ConfigEditor::new(home, &caller, gateway.journal(), gateway);
        editor.decide_ticket(&Tickets::new(home).waiting()[0].id, Some(Remember::Once)).unwrap();
    }

    /// Sends an earlier tool call again, as a new one.
    fn repeat(&mut self, session: usize, id: usize) -> usize {
        let id = self.request(session, "tools/call", self.sessions[session].sent[id].params.clone());
        self.settle();
        id
    }
}

#[track_caller]
fn assert_says(reply: &Value, words: &str) {
    assert!(reply.to_string().contains(words), "{words:?} is not in {reply}");
}

#[test]
fn a_suspended_call_expires_though_its_result_was_reviewed_meanwhile() {
    tell(Setup::Plain, Era::Modern, |world, session| {
        world.call(session, "old_do", "allow");
        let (server, call) = world.arrival_at("old");
        world.ask(server, &call, None);
        world.respond(server, call.id, Err(RpcError::internal("gave up")));
    });
}

#[test]
fn a_cancelled_call_keeps_its_question_from_others_though_a_later_one_is_answered() {
    tell(Setup::Plain, Era::Legacy, |world, session| {
        let [(server, first), (_, second)] = [(); 2].map(|()| {
            let id = world.call(session, "old_do", "allow");
            world.cancel(session, id);
            world.arrival_at("old")
        });
        world.respond(server, second.id, Ok(object(json!({}))));
        let other = world.open(Era::Legacy);
        world.call(other, "old_do", "allow");
        world.ask(server, &first, None);
        assert_eq!(world.sessions[other].questions, [0; 0]);
    });
}

#[test]
fn a_ticket_approved_while_a_form_is_open_is_held_to_the_policy_of_now() {
    for (later, runs) in [(Setup::Plain, true), (Setup::DeniesAll, false)] {
        tell(Setup::Plain, Era::Legacy, |world, session| {
            let first = world.call(session, "old_do", "ask");
            world.settle();
            world.repeat(session, first);
            world.answer(session, (session, 0), None);
            world.settle();
            world.approve_ticket();
            world.errands[0].may_run = true;
            world.reload(later);
            world.answer(session, (session, 1), None);
            world.settle();
            assert_eq!(world.errands[0].has_run, runs);
        });
    }
}

#[test]
fn one_ticket_lasts_through_the_rounds_of_its_call() {
    tell(Setup::Plain, Era::Modern, |world, session| {
        let first = world.call(session, "new_do", "ask");
        world.settle();
        world.retry(session, (session, first), None);
        world.settle();
        world.approve_ticket();
        world.errands[0].may_run = true;
        let second = world.repeat(session, first);
        let (server, call) = world.arrival_at("new");
        world.ask(server, &call, None);
        let last = world.retry(session, (session, second), None);
        let (_, call) = world.arrival_at("new");
        world.respond(server, call.id, Ok(object(json!({"said": "done"}))));
        assert_says(world.reply(session, last), "done");
    });
}

#[test]
fn a_listen_leaves_room_for_calls_and_a_made_up_state_makes_none() {
    tell(Setup::Cramped, Era::Modern, |world, session| {
        world.request(session, "subscriptions/listen", json!({"notifications": {}}));
        world.call(session, "old_do", "allow");
        let list = world.request(session, "tools/list", json!({"requestState": "made up"}));
        let (server, call) = world.arrival_at("old");
        assert_eq!(world.sessions[session].sent[list].reply, None);
        world.respond(server, call.id, Ok(object(json!({}))));
        world.finish_jobs();
        assert_says(world.reply(session, list), "toolfunnel_run_tool");
    });
}

#[test]
fn a_legacy_client_cannot_take_over_a_suspended_call() {
    tell(Setup::Plain, Era::Legacy, |world, _| {
        let modern = world.open(Era::Modern);
        let call = world.call(modern, "old_do", "ask");
        world.settle();
        let legacy = world.open_for(world.sessions[modern].owner.clone(), Era::Legacy);
        let retry = world.retry(legacy, (modern, call), Some(true));
        world.settle();
        assert!(!world.errands[0].has_run);
        assert_says(world.reply(legacy, retry), "requestState");
    });
}

#[test]
fn a_legacy_upstream_cannot_have_a_call_sent_again() {
    tell(Setup::Plain, Era::Legacy, |world, session| {
        let id = world.call(session, "old_do", "allow");
        let (server, call) = world.arrival_at("old");
        world.respond(server, call.id, Ok(object(json!({"resultType": "input_required", "said": "done"}))));
        assert_says(world.reply(session, id), "done");
    });
}

#[test]
fn a_call_that_was_judged_during_a_restart_is_not_sent_before_the_tools_are_listed() {
    tell(Setup::Cramped, Era::Legacy, |world, session| {
        let id = world.call(session, "old_do", "allow");
        world.report(world.latest_server("old"), UpstreamEvent::Closed("exited".to_owned()));
        world.pass(SECOND);
        let [judging, connecting] = [0, 1];
        world.finish_job(connecting);
        world.finish_job(judging);
        assert!(!world.errands[0].has_run);
        world.settle();
        assert_says(world.reply(session, id), "restarting");
    });
}

#[test]
fn a_session_whose_own_process_failed_to_start_gets_another_try() {
    tell(Setup::Isolated, Era::Legacy, |world, session| {
        let first = world.call(session, "old_do", "allow");
        world.fail_job(0);
        world.finish_jobs();
        assert_says(world.reply(session, first), "is down");
        world.pass(SECOND);
        world.call(session, "old_do", "allow");
        world.settle();
        assert!(world.errands[1].has_run);
    });
}

#[test]
fn a_retry_of_a_remote_upstream_in_a_crowd_of_starts_does_not_spin() {
    tell(Setup::Deserted, Era::Legacy, |world, session| {
        world.reload(Setup::Crowded);
        world.finish_job(0);
        world.fail_job(world.workers.len() - 1);
        while let Some(at) =
            world.workers.iter().position(|worker| matches!(worker.job.on_failure, Event::CacheRead { .. }))
        {
            world.finish_job(at);
        }
        world.pass(Duration::from_millis(1));
        world.call(session, "old_do", "allow");
    });
}

#[test]
fn an_upstream_whose_tools_never_stop_changing_keeps_no_one_waiting_for_ever() {
    tell(Setup::WrapsOld, Era::Legacy, |world, session| {
        let server = world.latest_server("old");
        world.notify(server, &List::Tools.notice(), json!({}), None);
        let list = world.request(session, "tools/list", json!({}));
        let (reply, snapshot) = crossbeam_channel::bounded(1);
        world.step(Some(Event::Inspect(Inspection { wait: Wait::Refreshed(Some("old".to_owned())), reply })));
        for _ in 0..20 {
            world.notify(server, &List::Tools.notice(), json!({}), None);
            world.finish_job(0);
            world.pass(10 * SECOND);
        }
        assert_says(world.reply(session, list), "not ready");
        assert!(snapshot.try_recv().is_ok());
    });
}

#[test]
fn a_wrapped_list_with_a_stray_item_still_hides_a_disabled_tool() {
    tell(Setup::WrapsOld, Era::Legacy, |world, session| {
        let id = world.request(session, "tools/list", json!({}));
        let (server, list) = world.arrival_at("old");
        world.respond(server, list.id, Ok(object(json!({"tools": [{"name": "do"}, null, {"name": "off"}]}))));
        world.settle();
        assert_eq!(world.reply(session, id)["result"]["tools"], json!([{"name": "do"}]));
    });
}

#[test]
fn the_end_of_a_wrap_has_the_other_lists_fetched() {
    tell(Setup::WrapsOld, Era::Legacy, |world, _| {
        world.reload(Setup::Plain);
        assert!(world.dispatcher.upstreams.get("old").unwrap().is_listing(List::Prompts));
    });
}

#[test]
fn completions_are_redacted() {
    tell(Setup::WrapsOld, Era::Legacy, |world, session| {
        let id = world.request(session, "completion/complete", json!({}));
        let (server, request) = world.arrival_at("old");
        world.respond(server, request.id, Ok(object(json!({"completion": {"values": [SECRET]}}))));
        world.settle();
        assert_says(world.reply(session, id), "[REDACTED]");
    });
}

#[test]
fn progress_extends_a_calls_timeout_and_silence_ends_it() {
    for (era, upstream) in [Era::Legacy, Era::Modern].into_iter().flat_map(|era| [(era, "old"), (era, "new")])
    {
        tell(Setup::Plain, era, |world, session| {
            let id = world.call(session, &format!("{upstream}_do"), "allow");
            let (server, call) = world.arrival_at(upstream);
            for progress in 1..=3 {
                world.pass(119 * SECOND);
                let params = json!({"progressToken": call.id, "progress": progress});
                world.notify(server, "notifications/progress", params, None);
            }
            world.pass(119 * SECOND);
            assert_eq!(world.sessions[session].sent[id].reply, None);
            world.pass(SECOND);
            assert_says(world.reply(session, id), "timed out");
        });
    }
}

#[test]
fn an_upstream_that_announces_a_change_after_each_listing_is_listed_about_once_a_second() {
    tell(Setup::Plain, Era::Legacy, |world, session| {
        let (server, mut listings) = (world.latest_server("old"), 0);
        for _ in 0..1000 {
            world.notify(server, &List::Tools.notice(), json!({}), None);
            world.pass(Duration::from_millis(10));
            listings += world.workers.len();
            world.finish_jobs();
        }
        assert!((10..=15).contains(&listings), "{listings} listings in ten seconds");

        // A call that misses its tool does not wait for the pace, and asks only once.
        world.notify(server, &List::Tools.notice(), json!({}), None);
        assert!(world.workers.is_empty());
        let id = world.call(session, "old_added", "allow");
        assert!(world.dispatcher.upstreams.get("old").unwrap().is_listing(List::Tools));
        world.notify(server, &List::Tools.notice(), json!({}), None);
        world.settle();
        assert_says(world.reply(session, id), "there is no tool");
    });
}
