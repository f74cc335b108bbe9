//! Questions that span several requests on one side and one request on the other.

use super::pairing::*;
use crate::rules::rule;
use crate::support::Era::{Legacy, Modern};
use crate::support::*;

fn form() -> Value {
    ask("elicitation/create", json!({"message": "Who?"}))
}

/// `call` again, with an answer to each question of the `input_required` result `asked`.
fn retry(call: &Value, asked: &Reply) -> Value {
    let keys = asked.result()["inputRequests"].as_object().unwrap().keys();
    let responses: Value = keys.map(|key| (key.clone(), json!({"action": "decline"}))).collect();
    merged(call.clone(), json!({"requestState": asked.result()["requestState"], "inputResponses": responses}))
}

#[test]
fn an_error_from_a_legacy_client_reaches_a_legacy_upstream_and_fails_a_modern_call() {
    for_pairings(
        &[Legacy],
        &Era::BOTH,
        able(),
        json!({}),
        |Pairing { scratch, client, upstream_era, .. }| {
            let call = client.begin("tools/call", taking(json!([form()])));
            let id = client.next("elicitation/create")["id"].take();
            client.send(json!({"jsonrpc": "2.0", "id": id, "error": {"code": 7, "message": "no screen"}}));
            match upstream_era {
                Legacy => assert_eq!(client.reply(call).parsed()["answers"][0]["code"], 7),
                Modern => assert_has(&client.reply(call).failed(), "no screen"),
            }
            assert_eq!(scratch.heard_of("up", "tools/call").len(), 1);
        },
    );
}

#[test]
fn the_state_of_a_parked_call_works_once_and_for_that_call_alone() {
    for_pairings(&[Modern], &[Legacy], able(), json!({}), |Pairing { scratch, client, .. }| {
        let call = taking(json!([form()]));
        let asked = client.request("tools/call", call.clone());
        let altered = format!("{}x", asked.result()["requestState"].as_str().unwrap());
        for wrong in [
            retry(&taking(json!([])), &asked),
            merged(retry(&call, &asked), json!({"requestState": altered})),
        ] {
            assert_eq!(client.request("tools/call", wrong).code(), -32602);
        }
        assert_eq!(
            client.request("tools/call", retry(&call, &asked)).parsed()["answers"][0]["action"],
            "decline"
        );
        assert_eq!(client.request("tools/call", retry(&call, &asked)).code(), -32602);
        assert_eq!(scratch.heard_of("up", "tools/call").len(), 1);
        // The end of a round is no cancellation.
        assert_eq!(scratch.heard_of("up", "notifications/cancelled"), [0; 0]);
    });
}

#[test]
fn progress_is_dropped_while_a_call_is_parked_and_then_takes_the_retrys_token() {
    for_pairings(&[Modern], &[Legacy], able(), json!({}), |Pairing { client, .. }| {
        let unawaited = r#"{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{}}"#;
        let changed = notify("notifications/resources/list_changed", json!({}));
        let emptied = json!({"set": {"resources": []}});
        let steps = json!([{"raw": format!("{unawaited}\n")}, {"progress": 1}, emptied, changed, {"wait": "\"q\""}, {"progress": 2}]);
        let with_token = |call, token: &str| merged(call, json!({"_meta": {"progressToken": token}}));
        let lists_the_note =
            |client: &mut Client| client.request("resources/list", json!({})).line.contains("note://a");
        eventually("the first listing", || lists_the_note(client).then_some(()));
        let asked = client.request("tools/call", with_token(taking(steps.clone()), "first"));
        // The change comes after the first progress, so that has reached the gateway by now.
        eventually("the change", || (!lists_the_note(client)).then_some(()));
        client.request("tools/call", with_token(retry(&taking(steps), &asked), "second")).ok();
        assert_eq!(
            client.next("notifications/progress")["params"],
            json!({"progressToken": "second", "progress": 2})
        );
    });
}

#[test]
fn a_legacy_clients_progress_on_a_question_takes_the_upstreams_token() {
    for_pairings(&[Legacy], &[Legacy], able(), json!({}), |Pairing { scratch, client, .. }| {
        let sampling = ask("sampling/createMessage", json!({"_meta": {"progressToken": "theirs"}}));
        client.begin("tools/call", taking(json!([sampling])));
        let token = client.next("sampling/createMessage")["params"]["_meta"]["progressToken"].take();
        assert_ne!(token, "theirs");
        client.notify("notifications/progress", json!({"progressToken": token, "progress": 1}));
        assert_eq!(
            scratch.await_heard("up", "notifications/progress", 1)["params"]["progressToken"],
            "theirs"
        );
    });
}

#[test]
fn a_modern_upstreams_state_passes_through_unless_the_gate_has_asked_too() {
    for_pairings(&[Modern], &[Modern], able(), json!({}), |Pairing { scratch, client, .. }| {
        let call = taking(json!([form()]));
        let asked = client.request("tools/call", call.clone());
        client.request("tools/call", retry(&call, &asked)).ok();
        let theirs = scratch.heard_of("up", "tools/call")[1]["params"]["requestState"].take();
        assert_eq!(asked.result()["requestState"], theirs);

        scratch.policy(json!([rule("ask", json!({}))]));
        let mut forms = 0;
        let reply = client.converse(call, |question| {
            forms += 1;
            json!({"action": "accept", "content": {"approve": question["params"]["message"] != "Who?"}})
        });
        assert_eq!((forms, &reply.parsed()["answers"][0]["content"]["approve"]), (2, &json!(false)));
        let [first, second] = [2, 3].map(|at| scratch.heard_of("up", "tools/call")[at]["params"].take());
        assert_eq!((first.get("requestState"), first.get("inputResponses")), (None, None));
        assert_eq!(second["requestState"], theirs);
        assert_lacks(&second["inputResponses"].to_string(), "approval");
    });
}

#[test]
fn post_hooks_see_a_request_for_input_and_can_replace_or_withhold_it() {
    for_pairings(&Era::BOTH, &[Modern], able(), json!({}), |Pairing { scratch, client, .. }| {
        let after = |command: &str| {
            scratch.policy(json!([{"id": "after", "event": "PostToolUse", "command": command}]));
        };
        let secret = || taking(json!([ask("elicitation/create", json!({"message": "the secret"}))]));
        after("grep -q input_required && exit 1; exit 0");
        let withheld = client.converse(secret(), |question| panic!("{question} was shown"));
        assert_has(&withheld.failed(), "withheld");
        after(&crate::hooks::saying(json!({"updatedToolOutput": "taken out"})));
        assert_eq!(client.converse(secret(), |question| panic!("{question} was shown")).ok(), "taken out");
        assert_eq!(scratch.heard_of("up", "tools/call").len(), 2);

        after("cat >>seen");
        client.converse(secret(), |_| json!({"action": "decline"})).ok();
        assert_eq!(scratch.read("seen").matches("\"inputRequests\"").count(), 1);
    });
}
