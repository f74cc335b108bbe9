//! What each side is told of the other, and what clients that share an upstream are told of each other.

use super::pairing::*;
use crate::support::Era::{Legacy, Modern};
use crate::support::*;

#[test]
fn an_upstream_is_told_of_the_capabilities_that_work_through_the_gateway() {
    let more =
        json!({"tasks": {}, "extensions": {"io.modelcontextprotocol/tasks": {}, "com.example/own": {}}});
    let own = merged(json!({"sampling": {}, "roots": {"listChanged": true}}), more);
    for_each_pairing(
        own,
        json!({"roots": true}),
        |Pairing { scratch, client, upstream_era, host, .. }| {
            client.request("tools/call", taking(json!([]))).ok();
            if *upstream_era == Modern {
                let terms = scratch.heard_of("up", "tools/call")[0]["params"]["_meta"].take();
                assert_eq!(
                    terms["io.modelcontextprotocol/clientCapabilities"],
                    json!({"sampling": {}, "roots": {}})
                );
            } else {
                // A shared session declares all that can be relayed, and a dedicated one what its client has.
                let declared = scratch.heard_of("up", "initialize")[0]["params"]["capabilities"].take();
                assert_eq!(declared["elicitation"].is_object(), host.is_some(), "{declared}");
                assert_eq!(declared["roots"], json!({"listChanged": true}));
                assert_lacks(&declared.to_string(), "tasks");
            }
        },
    );
}

#[test]
fn a_wrapped_upstreams_greeting_is_given_in_the_clients_era() {
    for_each_pairing(json!({}), json!({}), |Pairing { scratch, client_era, host, .. }| {
        scratch.dials(json!({"passthrough": "up"}));
        let client = match host {
            Some(host) => host.connect_as(*client_era, json!({})),
            None => scratch.connect_as(*client_era, json!({})),
        };
        let greeting = &client.greeting;
        let (info, version) = match client_era {
            Legacy => (&greeting["serverInfo"], &greeting["protocolVersion"]),
            Modern => {
                (&greeting["_meta"]["io.modelcontextprotocol/serverInfo"], &greeting["supportedVersions"][0])
            }
        };
        assert_eq!((&info["name"], version), (&json!("mock"), &json!(client_era.revision())));
        assert_eq!(greeting["instructions"], "Mind the gap.");
        assert_eq!(
            (&greeting["capabilities"]["tools"], greeting["capabilities"].get("prompts")),
            (&json!({}), None)
        );
    });
}

#[test]
fn changed_roots_reach_a_legacy_upstream_that_the_client_has_to_itself() {
    let entry = json!({"roots": true, "isolate": true});
    for_pairings(&[Legacy], &[Legacy], able(), entry, |Pairing { scratch, client, .. }| {
        client.request("tools/call", taking(json!([]))).ok();
        client.notify("notifications/roots/list_changed", json!({}));
        scratch.await_heard("up", "notifications/roots/list_changed", 1);
    });
}

#[test]
fn a_subscription_lasts_until_its_last_subscriber_leaves() {
    for_each_pairing(
        json!({}),
        json!({}),
        |Pairing { scratch, client, client_era, upstream_era, host, .. }| {
            let Some(host) = host else { return };
            let (note, mut other) = (json!({"uri": "note://a"}), host.connect_as(Legacy, json!({})));
            other.request("resources/subscribe", note.clone()).result();
            if *client_era == Legacy {
                client.request("resources/subscribe", note.clone()).result();
            } else {
                client.begin(
                    "subscriptions/listen",
                    json!({"notifications": {"resourceSubscriptions": ["note://a"]}}),
                );
                client.next("notifications/subscriptions/acknowledged");
            }
            let update = taking(json!([notify("notifications/resources/updated", note.clone())]));
            other.request("tools/call", update.clone()).ok();
            other.next("notifications/resources/updated");
            client.next("notifications/resources/updated");

            other.request("resources/unsubscribe", note).result();
            other.request("tools/call", update).ok();
            client.next("notifications/resources/updated");
            let told = |method| scratch.heard_of("up", method).len();
            match upstream_era {
                Legacy => assert_eq!((told("resources/subscribe"), told("resources/unsubscribe")), (1, 0)),
                Modern => assert_eq!(told("subscriptions/listen"), 2),
            }
        },
    );
}

#[test]
fn a_subscribe_that_times_out_leaves_no_subscription() {
    let (scratch, note) = (Scratch::new(), json!({"uri": "note://a"}));
    let script = json!({
        "capabilities": {"tools": {}, "resources": {"subscribe": true}},
        "resources": [{"uri": "note://a", "name": "a"}],
        "on": {"resources/subscribe": [{"silent": true}]},
    });
    scratch.upstreams(json!([merged(scratch.mock("up", script), json!({"requestTimeoutMs": 1000}))]));
    let mut client = scratch.connect();
    assert_has(&client.request("resources/subscribe", note.clone()).line, "timed out");
    client.request("tools/call", taking(json!([notify("notifications/resources/updated", note)]))).ok();
    assert!(!client.unread().concat().contains("resources/updated"));
    scratch.await_heard("up", "resources/unsubscribe", 1);
}

#[test]
fn a_log_message_reaches_its_caller_only_if_the_transport_tells_whose_it_is() {
    for_each_pairing(json!({}), json!({}), |Pairing { scratch, client, host, server, .. }| {
        let Some(host) = host else { return };
        let logging =
            |steps| merged(taking(steps), json!({"_meta": {"io.modelcontextprotocol/logLevel": "info"}}));
        let mut other = host.connect_as(Modern, json!({}));
        let held = other.begin("tools/call", logging(json!([{"wait": "logged"}])));
        scratch.await_heard("up", "tools/call", 1);
        let log = notify("notifications/message", json!({"level": "error", "data": "private"}));
        client.request("tools/call", logging(json!([log, {"signal": "logged"}]))).ok();
        other.reply(held).ok();
        assert_lacks(&other.unread().concat(), "private");
        assert_eq!(client.unread().concat().contains("private"), server.is_some());
    });
}

#[test]
fn a_result_of_an_unknown_type_is_no_success_for_a_legacy_client() {
    for_pairings(&[Legacy], &[Modern], json!({}), json!({}), |Pairing { client, .. }| {
        let queued = json!({"result": {"resultType": "com.example/queued", "content": []}});
        assert_has(&client.request("tools/call", taking(json!([queued]))).failed(), "unknown resultType");
    });
}

#[test]
fn a_modern_client_is_sent_no_code_that_the_specification_reserves() {
    for_pairings(&[Modern], &[Legacy], json!({}), json!({}), |Pairing { client, .. }| {
        for (code, sent) in [(-32023, -32603), (-32042, -32603), (-32099, -32603), (-32001, -32001)] {
            let reply =
                client.request("tools/call", taking(json!([{"error": {"code": code, "message": "no"}}])));
            assert_eq!(reply.json["error"], json!({"code": sent, "message": "no"}));
        }
    });
}

#[test]
fn a_choice_of_tools_is_put_only_to_a_client_that_samples_with_tools() {
    for_pairings(&[Legacy], &[Legacy], able(), json!({}), |Pairing { client, .. }| {
        let sampling = ask("sampling/createMessage", json!({"maxTokens": 1, "toolChoice": {"mode": "none"}}));
        let reply = client.converse(taking(json!([sampling])), |question| panic!("it was asked {question}"));
        assert_eq!(reply.parsed()["answers"][0]["code"], -32601);
    });
}
