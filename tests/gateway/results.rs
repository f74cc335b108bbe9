//! What policy does to results: post hooks and redaction.

use crate::hooks::{hook, saying};
use crate::support::*;

fn after(id: &str, command: &str) -> Value {
    merged(hook(id, command), json!({"event": "PostToolUse"}))
}

fn returning(result: Value) -> Value {
    json!({"steps": [{"result": result}]})
}

fn secret_result() -> Value {
    returning(
        json!({"content": [{"type": "text", "text": "secret one"}], "structuredContent": {"key": "secret"}}),
    )
}

fn with_upstream() -> (Scratch, Client) {
    let scratch = Scratch::new();
    let capabilities = json!({"tools": {}, "resources": {}, "prompts": {}, "logging": {}});
    scratch.upstreams(json!([
        scratch.mock("up", json!({"capabilities": capabilities, "prompts": [{"name": "p"}]}))
    ]));
    let client = scratch.connect();
    (scratch, client)
}

#[test]
fn post_hooks_see_every_result_and_failure_hooks_the_failed_ones() {
    let scratch = Scratch::new();
    scratch.tools(json!([{"id": "say", "invoke": {"type": "shell", "command": "echo out; echo err >&2; grep -q fine"}}]));
    let on_failure = merged(hook("failure", "cat >failed"), json!({"event": "PostToolUseFailure"}));
    scratch.policy(json!([
        after("post", "cat >seen"),
        on_failure,
        hook("pre", "! grep -q forbidden || exit 2")
    ]));
    let mut client = scratch.connect();
    let read = |file: &str| serde_json::from_str::<Value>(&scratch.read(file)).unwrap_or_default();

    client.run("say", json!({"a": "forbidden"})).failed();
    assert_eq!(read("seen"), Value::Null);
    client.run("say", json!({"a": "fine"})).ok();
    let response = json!({"content": [{"type": "text", "text": "out\n"}], "isError": false, "ok": true, "code": 0, "stdout": "out\n", "stderr": "err\n"});
    assert_eq!((&read("seen")["tool_response"], &read("failed")), (&response, &Value::Null));
    client.run("say", json!({})).failed();
    assert_eq!(read("seen")["tool_response"]["code"], 1);
    assert_has(read("failed")["error"].as_str().unwrap(), "exited with code 1");
}

#[test]
fn notes_are_added_to_both_forms_of_a_result() {
    let (scratch, mut client) = with_upstream();
    scratch.policy(json!([
        hook("pre", &saying(json!({"additionalContext": "note-a"}))),
        after("block", r#"echo '{"decision": "block", "reason": "note-b"}'"#),
        after("exit", "echo note-c >&2; exit 2"),
    ]));
    let reply = client.run("up_do", secret_result());
    assert_eq!(reply.ok(), "secret one\nnote-a\nnote-b\nnote-c");
    assert_eq!(
        reply.result()["structuredContent"],
        json!({"key": "secret", "toolfunnelNotes": "note-a\nnote-b\nnote-c"})
    );
}

#[test]
fn a_replacement_takes_the_place_of_the_whole_result() {
    let (scratch, mut client) = with_upstream();
    let blocks = json!([{"type": "text", "text": "clean"}]);
    for output in [
        json!({"updatedToolOutput": "clean"}),
        json!({"updatedMCPToolOutput": blocks}),
        json!({"updatedToolOutput": {"content": blocks}}),
    ] {
        scratch.policy(json!([after("swap", &saying(output))]));
        assert_eq!(
            client.run("up_do", secret_result()).result(),
            &json!({"content": blocks, "isError": false})
        );
    }
    // The second sees what the first left, so neither undoes the other.
    let removing = |word: &str| {
        format!(
            r#"sed 's/.*"tool_response":{{"content":\(\[[^]]*\]\).*/{{"hookSpecificOutput":{{"updatedToolOutput":\1}}}}/; s/{word}/-/'"#
        )
    };
    scratch.policy(json!([after("a", &removing("secret")), after("b", &removing("one"))]));
    assert_eq!(client.run("up_do", secret_result()).ok(), "- -");
}

#[test]
fn a_result_is_withheld_when_its_hook_fails_or_gives_an_unusable_replacement() {
    let (scratch, mut client) = with_upstream();
    let lenient = json!({"onFailure": "continue"});
    for entry in [
        after("r", "cat >&2; exit 1"),
        after("r", "echo '{'"),
        merged(after("r", &saying(json!({"updatedToolOutput": {"text": ""}}))), lenient.clone()),
    ] {
        scratch.policy(json!([entry]));
        let reply = client.run("up_do", secret_result());
        assert_has(&reply.failed(), r#"up_do did run, but its result is withheld: the hook "r""#);
        assert_lacks(&reply.line, "secret");
    }
    scratch.policy(json!([merged(after("r", "exit 1"), lenient)]));
    assert_eq!(client.run("up_do", secret_result()).ok(), "secret one");
}

#[test]
fn redaction_covers_all_that_an_upstream_says() {
    const KEY: &str = "sk-live-4242";
    let (scratch, mut client) = with_upstream();
    let redact = json!({"event": "PostToolUse", "type": "rule", "redact": [r"sk-live-\w+", r"\b4\d{15}\b", "AAAA", "text"]});
    scratch.policy(json!([redact, after("note", &saying(json!({"additionalContext": KEY})))]));
    let image = json!({"type": "image", "mimeType": "image/png", "data": "/wAAAAAA"});
    let result = json!({
        "content": [
            {"type": "text", "text": format!("a {KEY} b")},
            {"type": "resource", "resource": {"uri": format!("x:{KEY}"), "blob": "c2stbGl2ZS00MjQy"}},
            image,
            {"type": "resource", "resource": {"uri": "x:latin-1", "blob": "6SBzay1saXZlLTQyNDI="}},
        ],
        "structuredContent": {KEY: [{"type": KEY}], "card": 4242424242424242u64},
        "_meta": {"a/b": KEY},
    });
    let reply = client.run("up_do", returning(result));
    assert_eq!(reply.ok(), "a [REDACTED] b\n[REDACTED]");
    assert_eq!(
        (&reply.result()["content"][1]["resource"]["blob"], &reply.result()["content"][2]),
        (&json!("W1JFREFDVEVEXQ=="), &image)
    );

    assert_eq!(reply.result()["content"][3]["resource"]["blob"], "6SBbUkVEQUNURURd");

    let escaped =
        r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[{"type":"text","text":"\u0073k-live-4242"}]}}"#;
    let log = json!({"notify": {"method": "notifications/message", "params": {"level": "error", "data": {"key": KEY}}}});
    let progress = r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":$ID,"progress":1,"message":"sk-live-4242"}}"#;
    let steps = json!([log, {"raw": format!("{progress}\n{escaped}\n")}, {"silent": true}]);
    let said = [
        reply.line,
        client
            .request(
                "tools/call",
                merged(
                    Client::running("up_do", json!({"steps": steps})),
                    json!({"_meta": {"progressToken": 1}}),
                ),
            )
            .line,
        client.next("notifications/message").to_string(),
        client.next("notifications/progress").to_string(),
        client.run("up_do", json!({"steps": [{"error": {"code": 1, "message": KEY, "data": [KEY]}}]})).line,
        client.request("resources/read", json!({"uri": format!("x:{KEY}")})).line,
        client.request("prompts/get", json!({"name": "up_p", "arguments": {"a": KEY}})).line,
        client.run("up_do", json!({"steps": [{"stderr": KEY}, {"exit": 1}]})).line,
    ];
    for line in said {
        assert_has(&line, "[REDACTED]");
        assert_lacks(&line, "4242");
    }
}

#[test]
fn redaction_reads_base64_in_each_form_and_the_keys_of_a_blocks_meta() {
    use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE, Engine};
    let (scratch, mut client) = with_upstream();
    scratch.policy(json!([{"event": "PostToolUse", "type": "rule", "redact": [r"sk-live-\w+"]}]));
    let forms = |word: &str| {
        let text = format!("???>>> key: {word} ..");
        let utf16 = |order: fn(u16) -> [u8; 2], mark: &str| {
            BASE64_STANDARD
                .encode(Vec::from_iter(mark.encode_utf16().chain(text.encode_utf16()).flat_map(order)))
        };
        let plain = BASE64_STANDARD.encode(&text);
        [
            format!("{}\r\n{}\n", &plain[..20], &plain[20..]),
            BASE64_STANDARD_NO_PAD.encode(&text),
            BASE64_URL_SAFE.encode(&text),
            utf16(u16::to_le_bytes, "\u{feff}"),
            utf16(u16::to_be_bytes, ""),
            format!("data:text/plain;base64,{plain}"),
        ]
    };
    for (sent, wanted) in forms("sk-live-4242").into_iter().zip(forms("[REDACTED]")) {
        let block = json!({"type": "resource", "resource": {"uri": "x:y", "blob": sent}, "_meta": {"a": {"sk-live-1": 1}}});
        let reply = client
            .run("up_do", returning(json!({"content": [block], "structuredContent": {"content": sent}})));
        let bare = |text: &str| text.replace(['\r', '\n', '='], "");
        for got in [
            &reply.result()["content"][0]["resource"]["blob"],
            &reply.result()["structuredContent"]["content"],
        ] {
            assert_eq!(bare(got.as_str().unwrap()), bare(&wanted));
        }
        assert_lacks(&reply.line, "sk-live");
    }
    let not_encoded =
        json!({"content": [{"type": "image", "mimeType": "image/png", "data": "sk-live-4242"}]});
    assert_lacks(&client.run("up_do", returning(not_encoded)).line, "sk-live");
}

#[test]
fn descriptions_are_redacted_in_every_list_and_names_are_kept() {
    let scratch = Scratch::new();
    let about = "Uses sk-live-4242 to sign in.";
    let schema =
        json!({"type": "object", "required": ["a"], "properties": {"a": {"default": "sk-live-4242"}}});
    let script = json!({
        "instructions": about,
        "capabilities": {"tools": {}, "prompts": {}, "resources": {}},
        "tools": [{"name": "do42", "description": about, "inputSchema": schema}],
        "prompts": [{"name": "p42", "description": about}],
        "resources": [{"uri": "x:y", "name": about}],
    });
    scratch.upstreams(json!([scratch.mock("up", script)])).dials(json!({"up_do42": {"hot": true}}));
    scratch.policy(json!([{"event": "PostToolUse", "type": "rule", "redact": [r"sk-live-\w+", "do42"]}]));
    let mut client = scratch.connect();
    let mut said = vec![
        client.call("toolfunnel_list_tools", json!({"filter": "sign in"})).line,
        client.call("toolfunnel_tool_instructions", json!({"name": "up_do42"})).line,
        client.run("up_do42", json!({})).line,
    ];
    let lists = ["tools/list", "prompts/list", "resources/list"];
    said.extend(lists.map(|method| client.request(method, json!({})).line));
    assert_eq!(client.listed().last().unwrap(), "up_do42");

    let mut wrapped = scratch.dials(json!({"passthrough": "up"})).connect();
    said.push(wrapped.greeting.to_string());
    said.extend(lists.map(|method| wrapped.request(method, json!({})).line));
    assert_eq!(wrapped.listed(), ["do42"]);
    for text in said {
        assert_has(&text, "[REDACTED]");
        assert_lacks(&text, "sk-live");
    }
}
