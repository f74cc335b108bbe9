//! Many clients on one upstream.

use super::transport::*;
use crate::support::*;

fn question() -> Value {
    let form = json!({"message": "Who?", "requestedSchema": {"type": "object", "properties": {}}});
    json!({"ask": {"method": "elicitation/create", "params": form}})
}

#[test]
fn any_number_of_sessions_and_first_calls_share_one_process_and_its_state() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    let host = Host::start(&scratch, &[]);
    let run = Client::running("up_do", json!({}));
    let first: Vec<_> = (0..20).map(|_| host.modern("tools/call", run.clone()).begin()).collect();
    first.into_iter().for_each(|line| assert_has(&line.answer().text(), "pid"));
    for _ in 0..100 {
        host.session("2025-11-25").body(request(1, "tools/call", run.clone())).send().text();
    }
    assert_eq!(host.connect_as(Era::Legacy, json!({})).run("up_do", json!({})).parsed()["calls"], 121);
    assert_eq!(scratch.starts("up").len(), 1);
}

#[test]
fn equal_ids_and_progress_tokens_never_mix() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    let host = Host::start(&scratch, &[]);
    let ids = [json!(1), json!(1), json!("1"), json!(0)];
    let begin = |(n, id): (usize, &Value)| {
        // Each waits for the one after it, so they are answered in reverse.
        let result = json!({"content": [], "n": n});
        let steps = json!([{"wait": (n + 1).to_string()}, {"progress": n}, {"signal": n.to_string()}, {"result": result}]);
        let params = merged(
            Client::running("up_do", json!({"steps": steps})),
            json!({"_meta": {"progressToken": id}}),
        );
        host.session("2025-11-25").body(request(id.clone(), "tools/call", params)).begin()
    };
    let lines: Vec<_> = ids.iter().enumerate().map(begin).collect();
    host.connect_as(Era::Modern, json!({})).run("up_do", json!({"steps": [{"signal": "4"}]})).ok();
    for (n, line) in lines.into_iter().enumerate() {
        let mut answer = line.answer();
        assert_eq!(answer.json()["params"], json!({"progressToken": ids[n], "progress": n}));
        let reply = answer.json();
        assert_eq!((&reply["id"], &reply["result"]["n"]), (&ids[n], &json!(n)));
    }
}

#[test]
fn a_question_that_could_be_for_either_of_two_clients_is_shown_to_neither() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    let host = Host::start(&scratch, &[]);
    let [mut waiting, mut asked] = [(); 2].map(|()| host.connect_as(Era::Legacy, json!({"elicitation": {}})));
    let held = waiting.begin_run("up_do", json!({"steps": [{"wait": "asked"}]}));
    scratch.await_heard("up", "tools/call", 1);
    let refusal = asked.run("up_do", json!({"steps": [question(), {"signal": "asked"}]})).parsed();
    assert_has(&refusal["answers"][0].to_string(), "isolate");
    waiting.reply(held).ok();
    assert_lacks(&[waiting.unread(), asked.unread()].concat().concat(), "elicitation");

    let alone = asked.begin_run("up_do", json!({"steps": [question()]}));
    let form = asked.next("elicitation/create");
    asked.answer(&form, json!({"action": "decline"}));
    assert_eq!(asked.reply(alone).parsed()["answers"][0]["action"], "decline");
}

#[test]
fn an_isolated_upstream_has_a_process_for_each_session_until_it_ends() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([merged(scratch.mock("up", json!({})), json!({"isolate": true}))]));
    let host = Host::start(&scratch, &[]);
    let mut clients = [(); 2].map(|()| host.connect_as(Era::Legacy, json!({"elicitation": {}})));
    let calls = clients.each_mut().map(|client| client.begin_run("up_do", json!({"steps": [question()]})));
    let forms = clients.each_mut().map(|client| client.next("elicitation/create"));
    for (n, client) in clients.iter_mut().enumerate() {
        client.answer(&forms[n], json!({"action": "accept", "content": {"n": n}}));
        assert_eq!(client.reply(calls[n]).parsed()["answers"][0]["content"]["n"], n);
        assert_eq!(client.run("up_do", json!({})).parsed()["calls"], 2);
    }

    let session = host.session("2025-11-25");
    session.clone().body(request(1, "tools/call", Client::running("up_do", json!({})))).send().text();
    let pid = *scratch.starts("up").last().unwrap();
    assert!(is_running(pid));
    session.to("DELETE", "/mcp").send();
    eventually("the process's end", || (!is_running(pid)).then_some(()));
}

#[test]
fn a_client_with_no_session_keeps_its_isolated_process_from_call_to_call_until_it_is_idle() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([merged(scratch.mock("up", json!({})), json!({"isolate": true}))]));
    let host = Host::start(&scratch, &[]);
    let mut client = host.connect_as(Era::Modern, json!({}));
    let [first, second] = [(); 2].map(|()| client.run("up_do", json!({})).parsed());
    assert_eq!((&second["pid"], &second["calls"]), (&first["pid"], &json!(2)));

    let mut call = Client::running("up_do", json!({}));
    call["_meta"] = json!({"io.modelcontextprotocol/clientInfo": {"name": "another", "version": "1"}});
    assert_eq!(client.request("tools/call", call).parsed()["calls"], 1);

    scratch.settings(json!({"limits": {"sessionIdleSec": 1}}));
    eventually("the process's end", || (!is_running(first["pid"].as_u64().unwrap())).then_some(()));
}
