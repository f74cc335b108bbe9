//! Stdio upstreams: finding their era, starting, listing, dying and coming back.

use crate::support::*;

fn with_mock(script: Value, entry: Value) -> Scratch {
    let scratch = Scratch::new();
    scratch.upstreams(json!([merged(scratch.mock("up", script), entry)]));
    scratch
}

fn spoke_modern(scratch: &Scratch) -> bool {
    scratch.heard_of("up", "tools/call").pop().unwrap()["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"].is_string()
}

#[test]
fn a_legacy_server_is_reached_however_it_takes_the_probe_and_is_not_probed_again() {
    let error = |code: i64| json!({"error": {"code": code, "message": "what?"}});
    for step in
        [error(-32601), error(-32602), json!({"result": {}}), json!({"exit": 1}), json!({"silent": true})]
    {
        let scratch = with_mock(json!({"on": {"server/discover": [step]}}), json!({}));
        for _ in 0..2 {
            scratch.connect().run("up_do", json!({})).ok();
            assert!(!spoke_modern(&scratch));
        }
        assert_eq!(scratch.heard_of("up", "server/discover").len(), 1, "{step}");
    }
}

#[test]
fn a_modern_server_is_reached_even_if_it_answers_late_or_used_to_be_legacy() {
    let scratch = with_mock(
        json!({"era": "modern", "on": {"server/discover": [{"wait": "asked"}], "initialize": [{"signal": "asked"}]}}),
        json!({}),
    );
    scratch.connect().run("up_do", json!({})).ok();
    assert!(spoke_modern(&scratch));

    let scratch = with_mock(json!({}), json!({}));
    scratch.connect().run("up_do", json!({})).ok();
    scratch.mock("up", json!({"era": "modern"}));
    scratch.connect().run("up_do", json!({})).ok();
    assert!(spoke_modern(&scratch));
}

#[test]
fn a_pinned_era_skips_the_guess() {
    let scratch = with_mock(json!({"era": "both"}), json!({"legacyPin": true}));
    scratch.connect().run("up_do", json!({})).ok();
    assert!(!spoke_modern(&scratch) && scratch.heard_of("up", "server/discover").is_empty());

    let scratch = with_mock(json!({}), json!({"modernOnly": true}));
    assert_has(&scratch.connect().run("up_do", json!({})).failed(), "modernOnly");
    assert_eq!(scratch.heard_of("up", "initialize"), [0; 0]);
}

#[test]
fn a_server_with_no_revision_in_common_is_reported() {
    for era in ["legacy", "modern"] {
        let scratch = with_mock(json!({"era": era, "revision": "2031-01-01"}), json!({}));
        let refusal = scratch.connect().run("up_do", json!({})).failed();
        assert_has(&refusal, "shares no protocol revision");
        assert_has(&refusal, "2031-01-01");
    }
}

#[test]
fn a_slow_or_broken_upstream_holds_up_only_its_own_calls() {
    let scratch = Scratch::new();
    let go = scratch.root.join("go");
    let slow = scratch.mock("slow", json!({"on": {"start": [{"waitForFile": go}]}}));
    scratch.upstreams(
        json!([slow, {"id": "missing", "command": "no-such-program"}, scratch.mock("good", json!({}))]),
    );
    scratch.dials(json!({"slow_do": {"hot": true}}));
    let mut client = scratch.connect();
    assert_eq!(client.listed().len(), 4);
    let (call, search) = (
        client.begin_run("slow_do", json!({})),
        client.begin("tools/call", json!({"name": "toolfunnel_list_tools"})),
    );
    client.run("good_do", json!({})).ok();
    assert_has(
        &client.run("missing_do", json!({})).failed(),
        r#""no-such-program" was not found in PATH (/"#,
    );

    scratch.write(&go, "");
    client.reply(call).ok();
    let listing = client.reply(search).ok();
    assert_has(&listing, "slow_do");
    assert_has(&listing, r#"The upstream "missing" is down"#);
    client.next("notifications/tools/list_changed");
}

#[test]
fn many_upstreams_start_side_by_side() {
    let scratch = Scratch::new();
    let (go, ids): (_, Vec<String>) = (scratch.root.join("go"), (0..40).map(|n| format!("up{n}")).collect());
    scratch.upstreams(
        ids.iter().map(|id| scratch.mock(id, json!({"on": {"start": [{"waitForFile": go}]}}))).collect(),
    );
    let mut client = scratch.connect();
    eventually("all to be starting", || ids.iter().all(|id| !scratch.starts(id).is_empty()).then_some(()));
    scratch.write(&go, "");
    client.run("up39_do", json!({})).ok();
}

#[test]
fn the_cached_catalog_is_there_at_once_and_calls_are_judged_by_the_live_one() {
    let scratch = with_mock(json!({"tools": ["old"]}), json!({}));
    scratch.dials(json!({"up_old": {"hot": true}}));
    scratch.connect().run("up_old", json!({})).ok();

    let go = scratch.root.join("go");
    scratch.mock("up", json!({"tools": ["new"], "on": {"start": [{"waitForFile": go}]}}));
    let mut client = scratch.connect();
    assert_eq!(client.listed()[4], "up_old");
    assert_eq!(client.search("old")[0], "up_old");
    let (old, new) = (client.begin_run("up_old", json!({})), client.begin_run("up_new", json!({})));
    scratch.write(&go, "");
    assert_has(&client.reply(old).failed(), "no tool named");
    client.reply(new).ok();
    assert_eq!(scratch.heard_of("up", "tools/call").len(), 2);
}

#[test]
fn a_start_that_fails_or_hangs_says_why_and_is_tried_again() {
    let scratch =
        with_mock(json!({"on": {"start": [{"stderr": "API_KEY is required"}, {"exit": 3}]}}), json!({}));
    let mut client = scratch.connect();
    assert_has(
        &client.run("up_do", json!({})).failed(),
        "exited with code 3. Its last output:\nAPI_KEY is required",
    );
    scratch.mock("up", json!({}));
    eventually("the recovery", || (client.run("up_do", json!({})).result()["isError"] != true).then_some(()));

    scratch.upstreams(json!([{"id": "up", "command": "sleep", "args": [600], "startTimeoutMs": 50}]));
    assert_has(&client.run("up_do", json!({})).failed(), "startTimeoutMs");
}

#[test]
fn a_death_fails_its_calls_at_once_and_none_is_sent_again() {
    let scratch = with_mock(json!({}), json!({}));
    let mut client = scratch.connect();
    let bystander = client.begin_run("up_do", json!({"steps": [{"signal": "in"}, {"silent": true}]}));
    let fatal = client
        .begin_run("up_do", json!({"steps": [{"wait": "in"}, {"stderr": "out of memory"}, {"exit": 9}]}));
    for call in [bystander, fatal] {
        let cause = client.reply(call).failed();
        assert!(["unknown", "code 9", "out of memory"].iter().all(|part| cause.contains(part)), "{cause}");
    }
    assert_eq!(client.run("up_do", json!({})).parsed()["calls"], 1);
    assert_eq!(client.run("up_do", json!({})).parsed()["calls"], 2);
    assert_eq!(scratch.heard_of("up", "tools/call").len(), 4);
}

#[test]
fn an_edit_restarts_only_the_upstream_whose_launch_it_changed() {
    let scratch = Scratch::new();
    let [kept, changed, removed] = ["kept", "changed", "removed"].map(|id| scratch.mock(id, json!({})));
    scratch.upstreams(json!([kept, changed, removed]));
    let mut client = scratch.connect();
    let pids = |client: &mut Client| {
        ["kept_do", "changed_do"].map(|tool| client.run(tool, json!({})).parsed()["pid"].as_u64().unwrap())
    };
    let before = pids(&mut client);
    client.run("removed_do", json!({})).ok();

    scratch.upstreams(json!([
        merged(changed, json!({"cwd": "/"})),
        merged(kept, json!({"description": "new", "timeoutMs": 99_999}))
    ]));
    let after = pids(&mut client);
    assert!(before[0] == after[0] && before[1] != after[1]);
    client.run("removed_do", json!({})).failed();
    eventually("the old processes' end", || {
        (!is_running(before[1]) && !is_running(scratch.starts("removed")[0])).then_some(())
    });
}

#[test]
fn pages_are_followed_to_their_end_or_their_first_repeat() {
    for (script, count) in [(json!({"pageSize": 2}), 5), (json!({"pageSize": 2, "stuckCursor": true}), 2)] {
        let scratch = with_mock(merged(script, json!({"tools": ["a", "b", "c", "d", "e"]})), json!({}));
        let listing = scratch.connect().call("toolfunnel_list_tools", json!({"category": "mcp:up"})).parsed();
        assert_eq!(listing.as_array().unwrap().len(), count);
    }
    let scratch = with_mock(json!({"tools": ["a", "b", "c"]}), json!({}));
    scratch.settings(json!({"limits": {"toolsPerUpstream": 2}}));
    assert_has(&scratch.connect().run("up_a", json!({})).failed(), "more than 2 tools");
}

#[test]
fn an_announced_change_is_listed_and_a_failed_listing_keeps_the_old() {
    for era in ["legacy", "modern"] {
        let scratch = with_mock(json!({"era": era}), json!({}));
        let mut client = scratch.connect();
        let change = |set: Value| json!({"steps": [{"set": set}, {"notify": {"method": "notifications/tools/list_changed"}}]});
        client.run("up_do", change(json!({"tools": ["do", "fresh"]}))).ok();
        client.run("up_fresh", json!({})).ok();
        client.next("notifications/tools/list_changed");
        client
            .run("up_do", change(json!({"on": {"tools/list": [{"error": {"code": 1, "message": "busy"}}]}})))
            .ok();
        assert_eq!(client.search("fresh")[0], "up_fresh");
        assert_eq!(scratch.heard_of("up", "subscriptions/listen").len(), usize::from(era == "modern"));
    }
}

#[test]
fn noise_on_either_output_does_no_harm() {
    let noise = json!([{"raw": "Welcome!\r\n\n{\"level\":\"info\",\"id\":1}\n[1]\n"}, {"stderr": "x".repeat(300_000)}]);
    let scratch = with_mock(json!({"on": {"start": noise}}), json!({}));
    let mut client = scratch.connect();
    assert_eq!(
        client.run("up_do", json!({"steps": [noise[0], noise[1], {"ask": {"method": "ping"}}]})).parsed()["answers"],
        json!([{}])
    );
    let large = "é漢🙂".repeat(600_000);
    assert!(client.run("up_do", json!({"text": large})).parsed()["arguments"]["text"] == large);
}

#[test]
fn an_answer_that_cannot_be_read_fails_its_call_with_the_cause() {
    let scratch = with_mock(json!({}), json!({}));
    scratch.settings(json!({"limits": {"messageBytes": 20_000}}));
    let mut client = scratch.connect();
    let (deep, filler) = (format!("{}{}", "[".repeat(200), "]".repeat(200)), "x".repeat(8000));
    for (parts, cause) in [
        (vec!["{\"jsonrpc\":\"2.0\",\"id\":$ID,\"result\":{\"n\":NaN}}\n"], "not JSON"),
        (vec!["{\"jsonrpc\":\"2.0\",\"id\":$ID,\"result\":{\"a\":", &deep, "}}\n"], "128 levels"),
    ] {
        let steps: Vec<Value> =
            parts.into_iter().map(|raw| json!({"raw": raw})).chain([json!({"silent": true})]).collect();
        assert_has(&client.run("up_do", json!({"steps": steps})).failed(), cause);
    }
    let flood = json!([{"raw": "{\"jsonrpc\":\"2.0\",\"result\":\""}, {"raw": filler}, {"raw": filler}, {"raw": filler}, {"silent": true}]);
    scratch.mock("up", json!({"on": {"tools/call": flood}}));
    assert_has(&scratch.connect().run("up_do", json!({})).failed(), "larger than 20000 bytes");
}

#[test]
fn a_silent_call_times_out_and_its_late_answer_is_dropped() {
    let scratch = with_mock(json!({}), json!({"timeoutMs": 50}));
    let mut client = scratch.connect();
    assert_has(&client.run("up_do", json!({"steps": [{"wait": "late"}]})).failed(), "timed out after 50ms");
    assert_eq!(
        scratch.await_heard("up", "notifications/cancelled", 1)["params"]["requestId"],
        scratch.heard_of("up", "tools/call")[0]["id"]
    );
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    client.run("up_do", json!({"steps": [{"signal": "late"}]})).ok();
    client.run("up_do", json!({})).ok();
    assert!(
        client.unread().iter().all(|line| line.contains("list_changed")) && scratch.starts("up").len() == 1
    );
}

#[test]
fn an_upstream_gets_the_baseline_and_what_its_entry_names() {
    let scratch = Scratch::new();
    let mut entry =
        merged(scratch.mock("up", json!({})), json!({"inheritEnv": ["SHARED"], "cwd": "${PROJECT_DIR}"}));
    entry["env"] = merged(entry["env"].take(), json!({"OWN": "${SOURCE}/${UNSET:-fallback}", "PORT": 80}));
    scratch.upstreams(
        json!([entry, scratch.mock("plain", json!({})), {"id": "unset", "command": "${NO_SUCH}"}]),
    );
    let variables =
        [("CANARY", "leak"), ("SHARED", "1"), ("SOURCE", "token"), ("https_proxy", "http://proxy")];
    let mut client = Client::launch(scratch.command(&[]).envs(variables)).greeting("2025-11-25", json!({}));
    let facts = client.run("up_do", json!({})).parsed();
    for (name, value) in [
        ("CANARY", None),
        ("SOURCE", None),
        ("SHARED", Some("1")),
        ("OWN", Some("token/fallback")),
        ("PORT", Some("80")),
        ("https_proxy", Some("http://proxy")),
    ] {
        assert_eq!(facts["env"][name].as_str(), value, "{name}");
    }
    assert_eq!((&facts["cwd"], &facts["env"]["HOME"]), (&json!(scratch.project), &json!(scratch.root)));
    let plain = client.run("plain_do", json!({})).parsed();
    assert_eq!((&plain["cwd"], &plain["env"]["OWN"]), (&json!(scratch.home), &Value::Null));
    assert_has(&client.run("unset_do", json!({})).failed(), "NO_SUCH is not set");
}

#[test]
fn secrets_stay_out_of_our_errors_and_state() {
    let scratch = Scratch::new();
    let line = r#"echo "bad key $KEY, $1" >&2; exit 1"#;
    scratch.upstreams(json!([{"id": "up", "command": "sh", "args": ["-c", line, "sh", "${FROM_ENV}"], "env": {"KEY": "canary-one"}}]));
    let mut client =
        Client::launch(scratch.command(&[]).env("FROM_ENV", "canary-two")).greeting("2025-11-25", json!({}));
    let said = [
        client.run("up_do", json!({})).failed(),
        client.call("toolfunnel_list_tools", json!({})).ok(),
        client.await_stderr("bad key"),
    ];
    for text in said {
        assert_has(&text, "bad key ***, ***");
    }
}

#[test]
fn a_server_that_prints_its_arguments_shows_no_secret_in_status_search_or_log() {
    let scratch = Scratch::new();
    let script = scratch.root.join("fails.sh");
    let args = json!([
        script,
        "--api-key",
        "hush-one",
        "postgresql://u:hush/two@h/db",
        "${MY_TOKEN:-hush-three}",
        "--pw=hush"
    ]);
    scratch
        .write(&script, r#"echo "usage: $*" >&2; exit 1"#)
        .write("logs/log.config.json", json!({"enabled": true}));
    scratch.upstreams(json!([
        {"id": "up", "command": "sh", "args": args},
        {"id": "gone", "command": "srv --api-key hush-four"},
    ]));
    let mut client = scratch.connect();
    assert_has(
        &client.run("up_do", json!({})).failed(),
        "usage: --api-key *** postgresql://***@h/db *** --pw=***",
    );
    assert_has(&client.run("gone_do", json!({})).failed(), "srv --api-key ***");
    let search = client.call("toolfunnel_list_tools", json!({})).ok();
    client.end_input();
    client.exit();
    let log = scratch.read("logs/toolfunnel.log.jsonl");
    for text in
        [search, client.stderr(), log, scratch.run(&["status"]).ok(), scratch.run(&["check"]).failed()]
    {
        assert_has(&text, "***");
        assert_lacks(&text, "hush");
    }
}

#[test]
fn a_lazy_upstream_runs_only_while_it_is_used() {
    let scratch = with_mock(json!({}), json!({"lazy": true, "idleTimeoutSec": 1}));
    assert_eq!(scratch.connect().search("up do")[0], "up_do");
    let mut client = scratch.connect();
    assert_eq!(client.search("up do")[0], "up_do");
    assert_eq!(scratch.starts("up").len(), 1);

    // The script takes longer than the idle limit, and the upstream's call takes longer still.
    let go = scratch.root.join("go");
    scratch.tools(json!([{"id": "pause", "invoke": {"type": "shell", "command": "sleep 1.3; touch ../go"}}]));
    let calls = [(); 5].map(|()| client.begin_run("up_do", json!({"steps": [{"waitForFile": go}]})));
    scratch.await_heard("up", "tools/call", 5);
    client.run("pause", json!({})).ok();
    for call in calls {
        client.reply(call).ok();
    }
    assert_eq!(scratch.starts("up").len(), 2);
    eventually("the idle stop", || (!is_running(scratch.starts("up")[1])).then_some(()));
    assert_eq!(client.run("up_do", json!({})).parsed()["calls"], 1);
}

#[test]
fn a_prefix_and_a_filter_shape_an_upstreams_tools() {
    let scratch = with_mock(
        json!({"tools": ["read", "echo", "wipe"]}),
        json!({"toolPrefix": "", "toolFilter": ["read", "echo"]}),
    );
    let mut client = scratch.connect();
    assert_eq!(client.run("read", json!({})).parsed()["name"], "read");
    // The local tool keeps its name.
    assert_eq!(client.run("echo", json!({})).parsed()["ok"], true);
    assert_eq!(client.run("up_echo", json!({})).parsed()["name"], "echo");
    for name in ["wipe", "up_wipe", "mcp__up__wipe"] {
        client.run(name, json!({})).failed();
    }
    assert_eq!(scratch.heard_of("up", "tools/call").len(), 2);
}
