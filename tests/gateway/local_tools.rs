//! Scripts, shell lines, reference tools and the built-in demos.

use crate::support::*;

fn shell(id: &str, command: &str) -> Value {
    json!({"id": id, "invoke": {"type": "shell", "command": command}})
}

fn script(id: &str, path: &str) -> Value {
    json!({"id": id, "invoke": {"type": "script", "path": path}})
}

#[test]
fn a_script_runs_by_its_first_line_or_extension_and_gets_its_arguments_twice() {
    let scratch = Scratch::new();
    scratch.write("tools/scripts/both.sh", r#"printf '%s %s %s' "$TOOLFUNNEL_TOOL_ARGS" "$(cat)" "$PWD""#);
    scratch.write("tools/scripts/sub/lines", "#!/usr/bin/env cat\r\nshown");
    scratch.write("outside.sh", "touch escaped");
    scratch.tools(json!([
        script("both", "scripts/both.sh"),
        script("lines", "sub/lines"),
        script("gone", "gone.sh"),
        script("out", "../../outside.sh")
    ]));
    let mut client = scratch.connect();
    let args = json!({"a": "$(touch injected)"});
    assert_eq!(client.run("both", args.clone()).ok(), format!("{args} {args} {}", scratch.project.display()));
    assert_has(&client.run("lines", json!({})).ok(), "shown");
    assert_has(&client.run("gone", json!({})).failed(), "gone.sh: No such file");
    client.run("out", json!({})).failed();
    assert_eq!(scratch.project.read_dir().unwrap().count(), 0);

    let large = json!({"a": "x".repeat(1 << 20)});
    assert!(client.run("both", large.clone()).ok().starts_with(&format!("stdin {large} ")));
}

#[test]
fn the_tools_folder_is_one_word_in_any_quoting() {
    let scratch = Scratch::new();
    scratch.tools(json!([shell(
        "where",
        r#"printf '%s\n' ${TOOLS_DIR}/a "${TOOLS_DIR}/a" '${TOOLS_DIR}/a' "$PWD/tools/a""#
    )]));
    assert_eq!(
        scratch.connect().run("where", json!({})).ok(),
        format!("{}/tools/a\n", scratch.home.display()).repeat(4)
    );
}

#[test]
fn each_kind_of_failure_is_an_error_with_its_cause() {
    let scratch = Scratch::new();
    scratch.settings(json!({"limits": {"outputBytes": 1001}})).tools(json!([
        shell("code", "echo partial; echo why >&2; exit 3"),
        shell("says", r#"echo '{"ok": false, "error": "no"}'"#),
        shell("nested", r#"echo '{"item": {"ok": false}}'"#),
        shell("killed", "kill -9 $$"),
        shell("flood", "yes é"),
        shell("chatty", "yes noise | head -c 300000 >&2; echo done"),
        merged(shell("slow", "sleep 600"), json!({"timeoutMs": 50})),
    ]));
    let mut client = scratch.connect();
    assert_eq!(
        client.run("code", json!({})).failed(),
        "partial\n\ncode exited with code 3. Its stderr:\nwhy"
    );
    for (tool, cause) in
        [("says", r#""error": "no""#), ("killed", "signal 9"), ("slow", "timed out after 50ms")]
    {
        assert_has(&client.run(tool, json!({})).failed(), cause);
    }
    let flood = client.run("flood", json!({})).failed();
    assert!(
        flood.len() < 1200 && flood.contains("limits.outputBytes") && !flood.contains('\u{fffd}'),
        "{flood}"
    );
    client.run("nested", json!({})).ok();
    assert_eq!(client.run("chatty", json!({})).ok(), "done\n");
}

#[test]
fn a_reference_tool_hands_over_its_instructions_through_the_gate() {
    let scratch = Scratch::new();
    let overridden =
        merged(shell("both", "touch ran"), json!({"mode": "reference", "instructions": "Do it yourself."}));
    scratch.tools(json!([{"id": "recipe", "instructions": "Stir twice."}, overridden]));
    let mut client = scratch.connect();
    assert_eq!(client.run("recipe", json!({})).ok(), "Stir twice.");
    assert_eq!(client.call("toolfunnel_tool_instructions", json!({"name": "recipe"})).ok(), "Stir twice.");
    assert_eq!(client.run("both", json!({})).ok(), "Do it yourself.");
    assert!(!scratch.home.join("ran").exists());

    scratch.policy(json!([{"event": "PreToolUse", "matcher": "recipe", "command": "exit 2"}]));
    assert_lacks(&client.run("recipe", json!({})).failed(), "Stir");
    assert_lacks(&client.call("toolfunnel_tool_instructions", json!({"name": "recipe"})).failed(), "Stir");
}

#[test]
fn the_demos_compute_and_say_what_is_wrong() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    for (tool, args, field, value) in [
        ("add", json!({"a": 9007199254740993u64, "b": 2}), "sum", json!(9007199254740995u64)),
        ("base64", json!({"op": "encode", "text": "é"}), "result", json!("w6k=")),
        ("base64", json!({"op": "decode", "text": "w6\nk="}), "result", json!("é")),
        #[cfg(feature = "http")]
        (
            "hash",
            json!({"text": "abc", "algo": "SHA-1"}),
            "hexdigest",
            json!("a9993e364706816aba3e25717850c26c9cd0d89d"),
        ),
        (
            "hash",
            json!({"text": "abc"}),
            "hexdigest",
            json!("ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"),
        ),
        (
            "json",
            json!({"text": r#"{"b":[1.10,{}],"a":[]}"#, "indent": 1}),
            "pretty",
            json!("{\n \"b\": [\n  1.10,\n  {}\n ],\n \"a\": []\n}"),
        ),
        ("json", json!({"text": "[ 1, \" \" ]", "minify": true}), "minified", json!("[1,\" \"]")),
        ("text-stats", json!({"text": "🙂 b\nc\n"}), "chars", json!(7)),
        ("Text Stats", json!({"text": "🙂 b\nc\n"}), "lines", json!(2)),
    ] {
        assert_eq!(client.run(tool, args).parsed()[field], value, "{tool}");
    }
    let uuids = client.run("uuid", json!({"count": 2})).parsed()["uuids"].take();
    assert!(uuids[0] != uuids[1] && uuids[0].as_str().unwrap().split('-').nth(2).unwrap().starts_with('4'));
    for (tool, args, cause) in [
        ("hash", json!({"text": "", "algo": "md5"}), "sha256"),
        ("uuid", json!({"count": 101}), "1 to 100"),
        ("base64", json!({"op": "decode", "text": "w6k"}), "not Base64"),
        ("add", json!({"a": "1", "b": 2}), "expected a number"),
    ] {
        assert_has(&client.run(tool, args).failed(), cause);
    }
}

#[test]
fn an_exec_value_fills_one_argument_and_cannot_become_an_option() {
    let scratch = Scratch::new();
    scratch.write("tools/show.sh", r#"touch ran; printf '[%s]' "$@""#);
    let exec = |id: &str, words: &[&str]| json!({"id": id, "invoke": {"type": "exec", "command": ([&["sh", "${TOOLS_DIR}/show.sh"], words].concat())}});
    let schema = json!({"inputSchema": {"properties": {"a": {}, "b": {}, "n": {"default": 3}}}});
    scratch.tools(json!([
        exec("plain", &["--max={n}", "{a}{b}", "--", "{c}"]),
        merged(exec("declared", &["{print}", "-n{n}", "{a}", "{b}"]), schema),
        exec("option", &["--{a}"]),
        {"id": "program", "invoke": {"type": "exec", "command": ["{a}"]}},
    ]));
    let mut client = scratch.connect();
    for (tool, args, cause) in [
        ("plain", json!({"a": "", "b": "-rf", "c": ""}), "read as an option"),
        ("plain", json!({"a": -1, "b": "", "c": ""}), "read as an option"),
        ("plain", json!({"a": "", "b": "", "c": "a\0b"}), "nul byte"),
        ("plain", json!({"a": "x"}), "b, c"),
        ("declared", json!({"b": "x"}), "\"a\""),
        ("option", json!({"a": "x"}), "no tool"),
        ("program", json!({"a": "true"}), "no tool"),
    ] {
        assert_has(&client.run(tool, args).failed(), cause);
    }
    assert!(!scratch.project.join("ran").exists());
    assert_eq!(
        client.run("plain", json!({"a": "$(id) {b}", "b": 1, "c": "-x *"})).ok(),
        "[$(id) {b}1][--][-x *]"
    );
    assert_eq!(client.run("declared", json!({"a": ["x"]})).ok(), r#"[{print}][-n3][["x"]]"#);
}
