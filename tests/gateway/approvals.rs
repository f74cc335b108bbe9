//! The approval form, in both eras.

use crate::hooks::{hook, saying};
use crate::rules::rule;
use crate::support::*;

fn asking() -> Value {
    rule("ask", json!({"matcher": "danger|up_do", "reason": "It bites."}))
}

fn yes() -> Value {
    json!({"action": "accept", "content": {"approve": true}})
}

fn with_form(era: Era) -> (Scratch, Client) {
    let scratch = Scratch::new();
    scratch.policy(json!([asking()]));
    let client = scratch.connect_as(era, json!({"elicitation": {}}));
    (scratch, client)
}

#[test]
fn only_an_explicit_yes_runs_the_call_and_only_once() {
    for era in Era::BOTH {
        let (scratch, mut client) = with_form(era);
        let mut answering =
            |answer: Value| client.converse(Client::running("danger", json!({})), |_| answer.clone());
        for unclear in [
            json!({"action": "accept"}),
            json!({"action": "accept", "content": {"approve": "true"}}),
            json!({"action": "decline", "content": {"approve": true}}),
            json!({"action": "cancel"}),
        ] {
            assert_has(&answering(unclear).failed(), "toolfunnel approve ");
        }
        assert_lacks(
            &answering(json!({"action": "accept", "content": {"approve": false}})).failed(),
            "toolfunnel approve",
        );
        assert_eq!(scratch.dangers(), "");
        answering(yes()).ok();
        answering(json!({"action": "cancel"})).failed();
        assert_eq!(scratch.dangers(), "{}\n");
    }
}

#[test]
fn the_form_shows_exactly_what_will_run() {
    let (scratch, mut client) = with_form(Era::Legacy);
    let rewritten = json!({"path": "a\u{202e}b"});
    scratch.policy(json!([asking(), hook("rewrite", &saying(json!({"updatedInput": rewritten})))]));
    let reply = client.converse(Client::running("danger", json!({"path": "original"})), |form| {
        assert_eq!(form["params"]["requestedSchema"]["required"], json!(["approve"]));
        let (project, arguments) = (scratch.project.display(), r#"{"path":"a\u202eb"}"#);
        assert_eq!(
            form["params"]["message"],
            format!("Allow danger {arguments}? It bites. (entry \"#1\") Client: tests Project: {project}")
        );
        yes()
    });
    reply.ok();
    assert_eq!(scratch.dangers(), format!("{rewritten}\n"));
}

#[test]
fn policy_is_consulted_again_after_the_wait() {
    for era in Era::BOTH {
        for (file, text) in [
            ("hooks/hooks.manifest.json", json!({"default": "deny"})),
            (
                "hooks/hooks.manifest.json",
                json!({"hooks": [asking(), hook("late", &saying(json!({"updatedInput": {"b": 1}})))]}),
            ),
            ("hooks/hooks.manifest.json", json!("broken")),
            ("tools/tools.state.json", json!({"danger": {"enabled": false}})),
        ] {
            let (scratch, mut client) = with_form(era);
            let reply = client.converse(Client::running("danger", json!({})), |_| {
                scratch.write(file, &text);
                yes()
            });
            reply.failed();
            assert_eq!(scratch.dangers(), "", "{text}");
        }
    }
}

#[test]
fn silence_and_cancellation_withdraw_the_form() {
    let (scratch, mut client) = with_form(Era::Legacy);
    let call = client.begin_run("danger", json!({}));
    let form = client.next("elicitation/create");
    client.notify("notifications/cancelled", json!({"requestId": call}));
    assert_eq!(client.next("notifications/cancelled")["params"]["requestId"], form["id"]);
    client.answer(&form, yes());

    scratch.settings(json!({"limits": {"approvalWaitMs": 20}}));
    assert_has(&client.run("danger", json!({})).failed(), "toolfunnel approve ");
    let late = client.next("elicitation/create");
    client.answer(&late, yes());
    client.run("echo", json!({})).ok();
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn a_modern_clients_state_works_once_and_for_its_own_call() {
    let (scratch, mut client) = with_form(Era::Modern);
    let call = Client::running("danger", json!({"n": 1}));
    let retry = |call: &Value, state: &str| {
        merged(call.clone(), json!({"requestState": state, "inputResponses": {"approval": yes()}}))
    };
    // An answer to a question that was never put is none.
    let asked =
        client.request("tools/call", merged(call.clone(), json!({"inputResponses": {"approval": yes()}})));
    let state = asked.result()["requestState"].as_str().unwrap();
    for forged in [
        retry(&call, &format!("{state}0")),
        retry(&call, &state[1..]),
        retry(&Client::running("danger", json!({"n": 2})), state),
    ] {
        assert_eq!(client.request("tools/call", forged).code(), -32602);
    }
    assert_eq!(scratch.dangers(), "");
    client.request("tools/call", retry(&call, state)).ok();
    assert_eq!(client.request("tools/call", retry(&call, state)).code(), -32602);
    assert_eq!(scratch.dangers(), "{\"n\":1}\n");
}

#[test]
fn one_consent_covers_the_rounds_of_a_modern_upstream() {
    let (scratch, mut client) = with_form(Era::Modern);
    scratch.upstreams(json!([scratch.mock("up", json!({"era": "modern"}))]));
    let question = json!({"ask": {"method": "elicitation/create", "params": {"message": "More?"}}});
    let mut messages = Vec::new();
    let reply =
        client.converse(Client::running("up_do", json!({"steps": [question, question]})), |question| {
            messages.push(question["params"]["message"].as_str().unwrap()[..5].to_owned());
            yes()
        });
    assert_eq!(
        (reply.parsed()["answers"].take(), messages),
        (json!([yes(), yes()]), ["Allow", "More?", "More?"].map(String::from).to_vec())
    );
    assert_eq!(scratch.heard_of("up", "tools/call")[0]["params"].get("inputResponses"), None);
}

#[test]
fn a_management_call_too_long_for_claude_codes_form_takes_a_ticket() {
    let scratch = Scratch::new();
    let mut client = Client::launch(&mut scratch.command(&["--client", "claude-code"]))
        .greeting("2025-11-25", json!({"elicitation": {}}));
    let adding = |id: &str, command: String| {
        Client::running("tf_tool_add", json!({"id": id, "invoke": {"type": "shell", "command": command}}))
    };
    let reply = client.converse(adding("long", format!("true{}; evil", " ".repeat(200))), |form| {
        panic!("{form} was shown")
    });
    assert_has(&reply.failed(), "toolfunnel approve ");
    assert_lacks(&scratch.read("tools/tools.register.json"), "evil");
    client.converse(adding("short", "true".to_owned()), |_| yes()).ok();
}
