//! What the agent sees: the meta-tools, the dials, and names.

use crate::support::*;

const META_TOOLS: [&str; 4] =
    ["toolfunnel_list_tools", "toolfunnel_tool_instructions", "toolfunnel_run_tool", "toolfunnel_howto"];

fn mail() -> Value {
    let schema = json!({"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]});
    json!({"instructions": "Be polite.", "tools": [
        {"name": "send", "description": "Sends a message to a recipient. It cannot be undone.", "inputSchema": schema, "annotations": {"destructiveHint": true}},
        "delete",
    ]})
}

#[test]
fn a_thousand_tools_cost_four_definitions_and_each_is_found_by_its_name() {
    let scratch = Scratch::new();
    let tools: Vec<Value> = (0..1000).map(|n| json!({"name": format!("getItem{n}"), "description": "Gets an item. ".repeat(50), "inputSchema": {"type": "object"}})).collect();
    scratch.upstreams(json!([scratch.mock("shop", json!({"tools": tools}))]));
    let mut client = scratch.connect_as(Era::Modern, json!({}));
    for n in (0..1000).step_by(37) {
        let found = client.search(&format!("getItem{n}"));
        assert_eq!((found.len(), &found[0]), (10, &format!("shop_getItem{n}")));
        assert_eq!(client.run(&found[0], json!({})).parsed()["name"], format!("getItem{n}"));
    }
    let list = client.request("tools/list", json!({}));
    assert!(list.line.len() <= 1800, "{}", list.line.len());
    assert_eq!(client.listed(), META_TOOLS);
    for tool in list.result()["tools"].as_array().unwrap() {
        assert_eq!(tool["_meta"]["anthropic/alwaysLoad"], true);
        assert_eq!(tool["annotations"]["readOnlyHint"] == true, tool["name"] != "toolfunnel_run_tool");
    }
    let unfiltered = client.call("toolfunnel_list_tools", json!({}));
    assert_eq!(unfiltered.parsed().as_array().unwrap().len(), 100);
    assert_has(&unfiltered.ok(), "mcp:shop (1000)");
}

#[test]
fn search_follows_an_edit_that_changes_only_a_description() {
    let scratch = Scratch::new();
    let describe = |summary: &str| scratch.tools(json!([{"id": "note", "summary": summary}]));
    let mut client = describe("About zebras.").connect();
    assert_eq!(client.search("zebra"), ["note"]);
    describe("About okapis.");
    assert_eq!(client.search("okapi"), ["note"]);
}

#[test]
fn a_tool_is_found_read_and_run() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("mail", mail())]));
    let mut client = scratch.connect();
    assert_has(client.greeting["instructions"].as_str().unwrap(), "mail, crypto");
    let briefs =
        client.call("toolfunnel_list_tools", json!({"filter": "sending messages", "limit": 1})).parsed();
    assert_eq!(
        briefs,
        json!([{"id": "mail_send", "name": "mail_send", "summary": "Sends a message to a recipient.", "category": "mcp:mail"}])
    );
    assert_eq!(client.search("base6")[0], "base64");
    assert_eq!(
        client
            .call("toolfunnel_list_tools", json!({"category": "mcp:mail"}))
            .parsed()
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_has(&client.call("toolfunnel_list_tools", json!({"filter": "zzzzqq"})).ok(), "mcp:mail (2)");

    let instructions = client.call("toolfunnel_tool_instructions", json!({"name": "mail_send"})).ok();
    for part in ["cannot be undone", r#""required":["to"]"#, "Be polite."] {
        assert_has(&instructions, part);
    }
    assert_has(&client.run("mail_sned", json!({})).failed(), "mail_send");
}

#[test]
fn arguments_are_taken_in_each_form_that_models_send() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("mail", mail())]));
    let mut client = scratch.connect();
    for (args, meant) in
        [(json!(r#"{"a": 1}"#), json!({"a": 1})), (json!(null), json!({})), (json!(""), json!({}))]
    {
        assert_eq!(client.run("echo", args).parsed()["args"], meant);
    }
    assert_has(&client.run("mail_send", json!({})).failed(), r#""required":["to"]"#);
    assert_has(&client.run("mail_delete", json!([1])).failed(), "must be an object");
    assert_has(
        &client.call("toolfunnel_run_tool", json!({"name": "mail_delete", "id": 7})).failed(),
        "unknown field `id`",
    );
    assert_eq!(scratch.heard_of("mail", "tools/call"), [0; 0]);
}

#[test]
fn hot_and_exposed_tools_are_listed_whole_and_called_by_name() {
    let scratch = Scratch::new();
    let expose = json!([{"upstream": "mail", "tool": "send", "as": "post"}]);
    scratch.write("mcp/expose.json", json!({"upstreams": [scratch.mock("mail", mail())], "expose": expose}));
    scratch.dials(json!({"echo": {"hot": true}, "uuid": {"hidden": true}}));
    let mut client = scratch.connect();
    assert_eq!(client.call("post", json!({"to": "a"})).parsed()["name"], "send");
    assert_eq!(client.listed()[4..], ["echo", "post"]);
    assert_eq!(
        client.request("tools/list", json!({})).result()["tools"][5],
        merged(mail()["tools"][0].clone(), json!({"name": "post"}))
    );
    assert_has(&client.call("mail_delete", json!({})).failed(), "toolfunnel_run_tool");
    assert_eq!(scratch.heard_of("mail", "tools/call").len(), 1);
    // Hiding tidies the operator's lists, and is no restriction.
    assert_eq!(client.search("uuid")[0], "uuid");
}

#[test]
fn a_disabled_tool_is_out_of_reach_by_every_route_and_name() {
    let scratch = Scratch::new();
    let expose = json!([{"upstream": "mail", "tool": "delete", "as": "purge"}]);
    scratch.write("mcp/expose.json", json!({"upstreams": [scratch.mock("mail", mail())], "expose": expose}));
    let mut client = scratch.connect();
    for key in ["purge", "mail_delete"] {
        scratch.dials(json!({key: {"enabled": false, "hot": true}, "danger": {"enabled": false}}));
        for name in ["purge", "mail_delete", "mcp__mail__delete", "danger", "Danger Demo"] {
            assert_has(&client.run(name, json!({})).failed(), "disabled");
            client.call(name, json!({})).failed();
            client.call("toolfunnel_tool_instructions", json!({"name": name})).failed();
            assert!(client.search(name).iter().all(|id| id != "purge" && id != "danger"));
        }
        assert_eq!(client.listed(), META_TOOLS);
    }
    assert_eq!((scratch.heard_of("mail", "tools/call").len(), scratch.dangers()), (0, String::new()));
}

#[test]
fn with_the_meta_tools_off_it_is_a_plain_server() {
    let scratch = Scratch::new();
    let off = json!({"hot": false});
    scratch.dials(json!({META_TOOLS[0]: off, META_TOOLS[1]: off, META_TOOLS[2]: {"enabled": false}, META_TOOLS[3]: off, "add": {"hot": true}}));
    let mut client = scratch.connect();
    assert_eq!((client.listed(), &client.greeting["instructions"]), (vec!["add".to_owned()], &Value::Null));
    assert_eq!(client.call("add", json!({"a": 0.5, "b": 1})).parsed()["sum"], 1.5);
    assert_eq!(client.run("danger", json!({})).code(), -32602);
    assert_eq!(client.call("danger", json!({})).code(), -32602);
    assert_lacks(&client.call("dangr", json!({})).failed(), "danger");
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn awkward_and_colliding_names_all_stay_reachable() {
    let scratch = Scratch::new();
    let (long, awkward) = ("x".repeat(100), ["a.b", "a:b", "é", "b_c", "b__c"]);
    let expose = |upstream: &str, tool: &str| json!({"upstream": upstream, "tool": tool});
    let mut exposed: Vec<Value> =
        awkward.into_iter().chain([long.as_str()]).map(|tool| expose("a", tool)).collect();
    exposed.extend([expose("a_b", "c"), expose("a__b", "c"), expose("toolfunnel", "run_tool")]);
    let upstreams = [
        ("a", json!([&awkward[..], &[&long]].concat())),
        ("a_b", json!(["c"])),
        ("a__b", json!(["c"])),
        ("toolfunnel", json!(["run_tool"])),
    ];
    let upstreams = upstreams.map(|(id, tools)| scratch.mock(id, json!({"tools": tools})));
    scratch.write("mcp/expose.json", json!({"upstreams": upstreams, "expose": exposed}));
    let mut client = scratch.connect();
    client.search("wait for every upstream");

    let names = client.listed();
    let mut reached = std::collections::HashSet::new();
    for name in &names[4..] {
        assert!(
            name.len() <= 64
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)),
            "{name}"
        );
        let facts = client.call(name, json!({})).parsed();
        reached.insert((facts["pid"].to_string(), facts["name"].to_string()));
    }
    assert_eq!(reached.len(), exposed.len());
    scratch.policy(json!([]));
    assert_eq!(client.run("a_a.b", json!({})).parsed()["name"], "a.b");
    assert_eq!(scratch.connect().listed(), names);
}

#[test]
fn a_schema_that_clients_reject_stays_out_of_the_list_and_can_still_be_run() {
    let scratch = Scratch::new();
    let tools = json!([
        {"name": "a", "inputSchema": {"type": "object", "properties": {"list": {"type": "array"}}}},
        {"name": "b", "inputSchema": {"type": "object", "properties": {"n": {"type": "int"}}}},
        {"name": "c", "inputSchema": {"type": "object", "anyOf": []}},
        {"name": "d"},
        {"name": 5},
        "e",
    ]);
    let hot = json!({"hot": true});
    scratch.upstreams(json!([scratch.mock("up", json!({"tools": tools}))]));
    scratch.dials(json!({"up_a": hot, "up_b": hot, "up_c": hot, "up_d": hot, "up_e": hot}));
    let mut client = scratch.connect();
    client.run("up_d", json!({})).ok();
    assert_eq!(client.listed()[4..], ["up_e"]);
    client.await_stderr(r#"up_b is kept out of tools/list: its input schema has the unknown type "int""#);
}

#[test]
fn a_result_passes_through_as_it_was_written() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    scratch.policy(json!([{"event": "PreToolUse", "command": "cat >seen"}, {"event": "PostToolUse", "command": "cat >>seen"}]));
    let result = r#"{"content":[{"type":"image","data":"AA==","mimeType":"image/png"},{"type":"new","x":1.10}],"structuredContent":{"id":123456789012345678901234567890},"isError":true,"_meta":{"a/b":"\ud800"},"extra":9007199254740993}"#;
    let steps = json!([{"raw": format!("{{\"jsonrpc\":\"2.0\",\"id\":$ID,\"result\":{result}}}\n")}, {"silent": true}]);
    let mut client = scratch.connect();
    client.send(format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"toolfunnel_run_tool","arguments":{{"name":"up_do","args":{{"n":9007199254740993.0,"steps":{steps}}}}}}}}}"#));
    assert_eq!(client.receive_line(), format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#));
    assert_has(&scratch.read(scratch.root.join("up.log")), r#""n":9007199254740993.0"#);
    assert_has(&scratch.read("seen"), r#""n":9007199254740993.0"#);
    assert_has(&scratch.read("seen"), r#"{"id":123456789012345678901234567890}"#);
}

#[test]
fn an_edit_holds_at_once_while_a_large_catalog_is_built_again() {
    let scratch = Scratch::new();
    let tools: Vec<String> = (0..3000).map(|n| format!("t{n}")).collect();
    scratch.upstreams(json!([scratch.mock("up", json!({"tools": tools}))]));
    let mut client = scratch.connect();
    client.run("up_t0", json!({})).ok();
    for round in 0..6 {
        let is_enabled = round % 2 == 0;
        scratch
            .dials(json!({"up_t7": {"enabled": is_enabled, "hot": true}, "danger": {"enabled": is_enabled}}));
        let calls = [client.begin_run("up_t7", json!({})), client.begin_run("danger", json!({}))];
        assert_eq!(client.listed().len(), 4 + usize::from(is_enabled));
        for call in calls {
            assert_eq!(client.reply(call).result()["isError"] != true, is_enabled);
        }
    }
    assert_eq!((scratch.heard_of("up", "tools/call").len(), scratch.dangers().lines().count()), (4, 3));
}

#[test]
fn a_name_that_moves_to_a_denied_tool_is_refused_however_large_the_catalog() {
    for size in [10, 2000] {
        let scratch = Scratch::new();
        let tools: Vec<String> = (0..size).map(|at| format!("t{at}")).collect();
        scratch.upstreams(json!([scratch.mock("up", json!({"tools": tools}))]));
        let denial = json!({"id": "no", "permission": "risky"});
        scratch.policy(json!([crate::rules::rule("deny", denial)]));
        let mut client = scratch.connect();
        client.run("up_t0", json!({})).ok();
        let invoke = json!({"type": "shell", "command": "touch ran"});
        scratch
            .tools(json!([{"id": "up_t0", "summary": "Local", "permissions": ["risky"], "invoke": invoke}]));
        assert_has(&client.run("up_t0", json!({})).failed(), "refused by policy");
        assert_eq!(scratch.heard_of("up", "tools/call").len(), 1);
        assert!(!scratch.home.join("ran").exists() && !scratch.project.join("ran").exists());
    }
}
