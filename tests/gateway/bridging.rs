//! Every pairing of a client's era with an upstream's, over stdio and HTTP.

mod pairing;
mod rounds;
mod terms;

use self::pairing::*;
use crate::support::*;

#[test]
fn questions_reach_the_caller_and_answers_come_back() {
    for_each_pairing(
        able(),
        json!({"roots": true}),
        |Pairing { scratch, client, client_era, upstream_era, .. }| {
            let url = json!({"mode": "url", "url": "https://example.com", "message": "Go"});
            let steps = json!([
                ask("sampling/createMessage", json!({"maxTokens": 1})),
                ask("elicitation/create", url),
                ask("roots/list", json!({}))
            ]);
            let reply = client.converse(taking(steps), |question| {
                let needs_id = question["params"]["mode"] == "url" && *client_era == Era::Legacy;
                assert_eq!(question["params"]["elicitationId"].is_string(), needs_id);
                json!({"to": question["method"]})
            });
            assert_eq!(
                reply.parsed()["answers"],
                json!([{"to": "sampling/createMessage"}, {"to": "elicitation/create"}, {"to": "roots/list"}])
            );
            assert_eq!(reply.line.contains("resultType"), *client_era == Era::Modern);
            assert_eq!(
                scratch.heard_of("up", "tools/call").len(),
                if *upstream_era == Era::Modern { 4 } else { 1 }
            );
        },
    );
}

#[test]
fn a_question_that_the_client_cannot_take_is_refused_at_once() {
    for_each_pairing(
        json!({"roots": {}}),
        json!({}),
        |Pairing { scratch, client, client_era, upstream_era, .. }| {
            let sampling = ask("sampling/createMessage", json!({}));
            if *upstream_era == Era::Legacy {
                let answers = client
                    .request("tools/call", taking(json!([sampling, ask("roots/list", json!({}))])))
                    .parsed()["answers"]
                    .take();
                assert_eq!((&answers[0]["code"], &answers[1]["code"]), (&json!(-32601), &json!(-32601)));
                assert_eq!(
                    scratch.heard_of("up", "initialize")[0]["params"]["capabilities"].get("roots"),
                    None
                );
            }
            let reply = client.request(
                "tools/call",
                taking(json!([sampling, {"error": {"code": 1, "message": "no sampling"}}])),
            );
            match (client_era, upstream_era) {
                (Era::Legacy, _) => assert_has(&reply.failed(), "sampling"),
                (Era::Modern, Era::Legacy) => {
                    assert_eq!(reply.json["error"]["data"], json!({"requiredCapabilities": {"sampling": {}}}))
                }
                // The upstream is told the truth, so asking anyway is its own fault.
                (Era::Modern, Era::Modern) => {
                    assert_eq!(
                        scratch.heard_of("up", "tools/call")[0]["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"],
                        json!({})
                    );
                }
            }
        },
    );
}

#[test]
fn the_demo_samples_from_the_client() {
    for_each_pairing(able(), json!({}), |Pairing { client, .. }| {
        let reply = client.converse(Client::running("ask_llm", json!({"prompt": "Hi"})), |question| {
            json!({"role": "assistant", "model": "m", "content": question["params"]["messages"][0]["content"]})
        });
        assert_eq!(reply.ok(), "Hi");
    });
    assert_has(&Scratch::new().connect().run("ask_llm", json!({"prompt": "Hi"})).failed(), "-32601");
}

#[test]
fn progress_keeps_the_clients_token_and_rises_across_rounds() {
    for_each_pairing(able(), json!({}), |Pairing { client, client_era, upstream_era, .. }| {
        let restart = if *upstream_era == Era::Modern { 1 } else { 3 };
        let steps = json!([{"progress": 2}, ask("elicitation/create", json!({})), {"progress": restart}]);
        client
            .converse(merged(taking(steps), json!({"_meta": {"progressToken": "mine"}})), |_| json!({}))
            .ok();
        // A modern client's retry is a request of its own, which may count from the start.
        let second = if *client_era == Era::Modern { f64::from(restart) } else { 3.0 };
        for expected in [2.0, second] {
            let progress = client.next("notifications/progress")["params"].take();
            assert_eq!(
                (progress["progress"].as_f64(), &progress["progressToken"]),
                (Some(expected), &json!("mine"))
            );
        }
    });
}

#[test]
fn a_cancellation_reaches_the_upstream_and_its_late_answer_is_dropped() {
    for_each_pairing(json!({}), json!({}), |Pairing { scratch, client, upstream_era, server, .. }| {
        if let (Era::Modern, Some(server)) = (upstream_era, server) {
            // There, closing the response is the cancellation.
            let call = client.begin("tools/call", taking(json!([{"silent": true}])));
            let sent = server.await_got("tools/call", 1);
            client.notify("notifications/cancelled", json!({"requestId": call}));
            server.await_closing_of(&sent);
            return assert_eq!(scratch.heard_of("up", "notifications/cancelled"), [0; 0]);
        }
        let call = client.begin("tools/call", taking(json!([{"wait": "late"}])));
        let sent = scratch.await_heard("up", "tools/call", 1);
        client.notify("notifications/cancelled", json!({"requestId": call}));
        assert_eq!(
            scratch.await_heard("up", "notifications/cancelled", 1)["params"]["requestId"],
            sent["id"]
        );
        client.request("tools/call", taking(json!([{"signal": "late"}]))).ok();
        client.request("tools/call", taking(json!([]))).ok();
        assert!(
            client.unread().iter().all(|line| line.contains("list_changed"))
                && scratch.starts("up").len() <= 1
        );
    });
}

#[test]
fn cancelling_a_call_withdraws_its_question() {
    for_pairings(
        &[Era::Legacy],
        &Era::BOTH,
        able(),
        json!({}),
        |Pairing { scratch, client, upstream_era, .. }| {
            let call = client.begin("tools/call", taking(json!([ask("elicitation/create", json!({}))])));
            let question = client.next("elicitation/create");
            client.notify("notifications/cancelled", json!({"requestId": call}));
            assert_eq!(client.next("notifications/cancelled")["params"]["requestId"], question["id"]);
            if *upstream_era == Era::Legacy {
                eventually("the failed answer", || {
                    scratch.heard("up").into_iter().find(|message| message["error"].is_object())
                });
            }
        },
    );
}

#[test]
fn logs_are_filtered_by_the_level_that_the_client_asked_for() {
    for_each_pairing(
        json!({}),
        json!({}),
        |Pairing { scratch, client, client_era, upstream_era, .. }| {
            let log = |level: &str| notify("notifications/message", json!({"level": level, "data": level}));
            let mut call = taking(json!([log("info"), log("error")]));
            if *client_era == Era::Modern {
                client.request("tools/call", taking(json!([log("alert")]))).ok();
                call["_meta"] = json!({"io.modelcontextprotocol/logLevel": "warning"});
            } else {
                client.request("logging/setLevel", json!({"level": "warning"})).result();
            }
            client.request("tools/call", call).ok();
            assert_eq!(client.next("notifications/message")["params"]["data"], "error");
            let told = match upstream_era {
            Era::Legacy => scratch.heard_of("up", "logging/setLevel").pop().unwrap()["params"]["level"].take(),
            Era::Modern => scratch.heard_of("up", "tools/call").pop().unwrap()["params"]["_meta"]["io.modelcontextprotocol/logLevel"].take(),
        };
            assert_eq!(told, "warning");
        },
    );
}

#[test]
fn subscribers_hear_of_their_resources_and_of_changed_lists() {
    for_each_pairing(
        json!({}),
        json!({}),
        |Pairing { scratch, client, client_era, upstream_era, .. }| {
            eventually("the first listing", || {
                client.request("resources/list", json!({})).line.contains("note://a").then_some(())
            });
            let filter = json!({"resourcesListChanged": true, "resourceSubscriptions": ["note://a"]});
            let listen = (*client_era == Era::Modern)
                .then(|| client.begin("subscriptions/listen", json!({"notifications": filter})));
            match listen {
                Some(_) => assert_eq!(
                    client.next("notifications/subscriptions/acknowledged")["params"]["notifications"],
                    filter
                ),
                None => assert_eq!(
                    client.request("resources/subscribe", json!({"uri": "note://a"})).result(),
                    &json!({})
                ),
            }
            let updated = |uri: &str| {
                notify(
                    "notifications/resources/updated",
                    json!({"uri": uri, "_meta": {"io.modelcontextprotocol/subscriptionId": 1}}),
                )
            };
            let change = [
                json!({"set": {"resources": []}}),
                notify("notifications/resources/list_changed", json!({})),
            ];
            client
                .request(
                    "tools/call",
                    taking(json!([updated("note://ab"), updated("note://a/part"), change[0], change[1]])),
                )
                .ok();
            let update = client.next("notifications/resources/updated")["params"].take();
            assert_eq!(
                (&update["uri"], update["_meta"]["io.modelcontextprotocol/subscriptionId"].as_u64()),
                (&json!("note://a/part"), listen)
            );
            client.next("notifications/resources/list_changed");
            assert_eq!(client.request("resources/list", json!({})).result()["resources"], json!([]));

            match listen {
                Some(listen) => client.notify("notifications/cancelled", json!({"requestId": listen})),
                None => drop(client.request("resources/unsubscribe", json!({"uri": "note://a"}))),
            }
            if *upstream_era == Era::Legacy {
                assert_eq!(
                    scratch.await_heard("up", "resources/unsubscribe", 1)["params"]["uri"],
                    "note://a"
                );
                assert_eq!(scratch.heard_of("up", "resources/subscribe").len(), 1);
            } else {
                scratch.await_heard("up", "subscriptions/listen", 3);
                let uris = scratch
                    .heard_of("up", "subscriptions/listen")
                    .into_iter()
                    .map(|mut listen| listen["params"]["notifications"]["resourceSubscriptions"].take());
                assert_eq!(uris.collect::<Value>(), json!([null, ["note://a"], null]));
            }
        },
    );
}

#[test]
fn errors_take_the_code_of_the_clients_era() {
    for_each_pairing(able(), json!({}), |Pairing { client, client_era, upstream_era, .. }| {
        let not_found = |era: &Era| if *era == Era::Modern { -32602 } else { -32002 };
        let error = json!({"error": {"code": not_found(upstream_era), "message": "gone"}});
        client.request("tools/call", taking(json!([{"set": {"on": {"resources/read": [error]}}}]))).ok();
        assert_eq!(
            client.request("resources/read", json!({"uri": "note://a"})).code(),
            not_found(client_era)
        );

        if *upstream_era == Era::Legacy {
            let visit = json!({"mode": "url", "url": "https://example.com", "message": "Sign in", "elicitationId": "e"});
            let error =
                json!({"error": {"code": -32042, "message": "sign in", "data": {"elicitations": [visit]}}});
            let reply =
                client.converse(taking(json!([{"set": {"on": {"tools/call": []}}}, error])), |question| {
                    assert_eq!(question["params"]["url"], visit["url"]);
                    json!({"action": "accept"})
                });
            assert_eq!(reply.json["error"]["code"].as_i64(), (*client_era == Era::Legacy).then_some(-32042));
        }
    });
}

#[test]
fn an_upstream_that_asks_for_ever_is_stopped() {
    for_pairings(&[Era::Legacy], &[Era::Modern], json!({}), json!({}), |Pairing { client, .. }| {
        let again = json!({"result": {"resultType": "input_required", "requestState": "again"}});
        assert_has(&client.request("tools/call", taking(json!([again]))).failed(), "more than 32 times");
    });
}

#[test]
fn content_that_a_revision_lacks_becomes_text() {
    let scratch = Scratch::new();
    let tool = json!({"name": "do", "inputSchema": {"type": "object"}, "outputSchema": {"type": "array"}});
    scratch
        .upstreams(json!([scratch.mock("up", json!({"era": "modern", "tools": [tool]}))]))
        .dials(json!({"up_do": {"hot": true}}));
    let content = json!([{"type": "audio", "data": "AA==", "mimeType": "audio/wav"}, {"type": "resource_link", "uri": "note://a", "name": "a"}]);
    for (revision, kinds) in [
        ("2024-11-05", ["text", "text"]),
        ("2025-03-26", ["audio", "text"]),
        ("2025-06-18", ["audio", "resource_link"]),
        ("2026-07-28", ["audio", "resource_link"]),
    ] {
        let (mut client, is_modern) = (
            Client::launch(&mut scratch.command(&[])).greeting(revision, json!({})),
            revision == "2026-07-28",
        );
        let reply = client.request("tools/call", taking(json!([{"result": {"content": content}}])));
        assert_eq!([0, 1].map(|at| reply.result()["content"][at]["type"].clone()), kinds);
        assert!(reply.line.contains("audio/wav") && reply.line.contains("note://a"));

        let reply = client
            .request("tools/call", taking(json!([{"result": {"content": [], "structuredContent": [1]}}])));
        assert_eq!(
            (reply.ok() == "[1]", reply.result().get("structuredContent").is_some()),
            (!is_modern, is_modern)
        );
        assert_eq!(client.request("tools/list", json!({})).line.contains("outputSchema"), is_modern);
    }
}

#[test]
fn a_modern_client_cannot_be_asked_outside_a_call_and_a_legacy_one_can() {
    for era in Era::BOTH {
        let scratch = Scratch::new();
        let question = r#"{"jsonrpc":"2.0","id":"roots","method":"roots/list"}"#;
        let script = json!({"on": {"tools/list": [{"raw": format!("{question}\n")}]}});
        scratch.upstreams(json!([merged(scratch.mock("up", script), json!({"roots": true}))]));
        let mut client = scratch.connect_as(era, able());
        if era == Era::Legacy {
            let question = client.next("roots/list");
            client.answer(&question, json!({"roots": []}));
            client.notify("notifications/roots/list_changed", json!({}));
            scratch.await_heard("up", "notifications/roots/list_changed", 1);
        }
        let answer = eventually("the answer", || {
            scratch.heard("up").into_iter().find(|message| message["id"] == "roots")
        });
        assert_eq!(answer["result"].is_object(), era == Era::Legacy);
    }
}
