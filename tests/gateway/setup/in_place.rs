//! `.mcp.json` read in place, and what else a serving gateway takes from the set-up commands.

use super::*;

#[test]
fn the_homes_file_and_named_ones_are_live_and_outlast_a_bad_save() {
    let scratch = Scratch::new();
    let own = merged(scratch.server("own", &["a", "b"]), json!({"toolPrefix": "", "toolFilter": ["a"]}));
    let itself = json!({"command": env!("CARGO_BIN_EXE_toolfunnel")});
    scratch.policy(json!([])).write("mcp.json", json!({"mcpServers": {"own": own, "me": itself}}));
    scratch.keeps("project/more.json", json!({"mcpServers": {}}));
    let mut client = Client::launch(&mut scratch.command(&["--mcp-config", "more.json"]))
        .greeting("2025-11-25", json!({}));
    assert_eq!(client.run("a", json!({})).parsed()["cwd"], json!(scratch.project));
    client.run("b", json!({})).failed();

    scratch.keeps("project/more.json", json!({"servers": {"more": scratch.server("more", &["do"])}}));
    client.run("more__do", json!({})).ok();
    scratch.keeps("project/more.json", "{\"servers\": {");
    client.run("more__do", json!({})).ok();
    assert_eq!(scratch.starts("more").len(), 1);

    assert_eq!(parsed(&scratch.run(&["status", "--json"]).ok())["upstreams"].as_array().unwrap().len(), 1);
    assert_has(&scratch.run(&["disable", "own"]).failed(), "mcp.json; change it there");
    assert_has(&scratch.run(&["--mcp-config", "absent.json"]).failed(), "absent.json");
}

#[test]
fn a_projects_file_starts_nothing_until_it_is_trusted_nor_after_it_changes() {
    let scratch = Scratch::new();
    scratch
        .policy(json!([]))
        .write("mcp.json", json!({"mcpServers": {"db": scratch.server("users", &["do"])}}));
    scratch.keeps("project/.mcp.json", json!({"mcpServers": {"db": scratch.server("projects", &["do"]), "extra": {"command": "x", "disabled": true}}}));
    let mut client = scratch.connect();
    let mut runs_in = |mock: &str| {
        let pid = client.run("db__do", json!({})).parsed()["pid"].as_u64().unwrap();
        assert!(scratch.starts(mock).contains(&pid), "{mock} did not answer");
    };
    runs_in("users");
    assert_has(&scratch.run(&["status"]).stderr, "toolfunnel trust");
    assert!(scratch.starts("projects").is_empty());

    assert_has(&scratch.run(&["trust"]).ok(), "runs sh");
    runs_in("projects");
    scratch.run(&["trust", "--revoke"]).ok();
    runs_in("users");

    scratch.run(&["trust"]).ok();
    scratch.keeps("project/.mcp.json", json!({"mcpServers": {"db": scratch.server("pulled", &["do"])}}));
    runs_in("users");
    assert_has(&scratch.run(&["check"]).failed(), "changed since it was trusted");
    assert!(scratch.starts("pulled").is_empty());
}

#[test]
fn a_server_whose_restriction_cannot_be_kept_in_place_is_left_out() {
    let scratch = Scratch::new();
    let server = merged(scratch.server("git", &["push"]), json!({"disabledTools": ["push"]}));
    assert_has(
        &scratch
            .write("mcp.json", json!({"mcpServers": {"git": server}}))
            .run(&["call", "git__push"])
            .failed(),
        "toolFilter",
    );
    assert!(scratch.starts("git").is_empty());
}

#[test]
fn a_gateway_among_its_own_upstreams_refuses_the_loop_and_others_may_nest() {
    let (scratch, inner) = (Scratch::new(), Scratch::new());
    let gateway =
        |id: &str, args: Value| json!({"id": id, "command": env!("CARGO_BIN_EXE_toolfunnel"), "args": args});
    let mock = scratch.mock("up", json!({}));
    let mut around = json!(["--config-dir", scratch.home, "--", "sh"]);
    around.as_array_mut().unwrap().extend(mock["args"].as_array().unwrap().clone());
    scratch.upstreams(json!([
        gateway("itself", json!(["--config-dir", scratch.home])),
        gateway("other", json!(["--config-dir", inner.home])),
        merged(gateway("around", around), json!({"env": mock["env"]})),
    ]));
    let upstreams = parsed(&scratch.run(&["status", "--json"]).ok())["upstreams"].take();
    assert_has(upstreams[0]["lastError"].as_str().unwrap(), "refusing a loop");
    assert_eq!([&upstreams[1]["state"], &upstreams[2]["state"]], ["connected"; 2]);
}

#[test]
fn refresh_reaches_a_running_gateway() {
    let scratch = Scratch::new();
    let mut client = scratch.upstreams(json!([scratch.mock("up", json!({}))])).connect();
    // The mock claims to announce changes, and does not.
    client.run("up_do", json!({"steps": [{"set": {"tools": ["do", "brandnew"]}}]})).ok();
    assert!(!client.search("brandnew").contains(&"up_brandnew".to_owned()));
    assert_has(&scratch.run(&["refresh", "upp"]).failed(), "did you mean");
    assert_has(&scratch.run(&["refresh"]).ok(), "● up");
    eventually("the new tool", || {
        client.search("brandnew").contains(&"up_brandnew".to_owned()).then_some(())
    });
}

#[test]
fn a_missing_requirement_is_warned_of_and_the_gateway_serves() {
    let scratch = Scratch::new();
    let mut client = scratch.settings(json!({"requires": [{"command": "no-such-tool"}]})).connect();
    client.run("echo", json!({})).ok();
    client.await_stderr(r#""no-such-tool" is required"#);
}
