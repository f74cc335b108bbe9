//! Turning the sandbox on where a server is set up, changing it, and local tools.

use super::*;

impl Scratch {
    fn sandbox_of(&self, id: &str) -> Value {
        let file: Value = serde_json::from_str(&self.read("mcp/expose.json")).unwrap();
        file["upstreams"].as_array().unwrap().iter().find(|entry| entry["id"] == id).unwrap()["sandbox"]
            .clone()
    }

    /// A probe as a client's config has it, which runs `code` as it starts.
    fn client_entry(&self, code: &str) -> Value {
        let probe = self.probe("", json!({}));
        json!({"command": probe["command"], "args": probe["args"], "env": {"AT_START": code}})
    }
}

#[test]
fn add_confines_a_program_and_never_runs_it_unconfined_unasked() {
    let scratch = Scratch::new();
    let (script, mark) = (scratch.probe("", json!({}))["args"][0].take(), scratch.root.join("mark"));
    let needy = format!("AT_START=open({mark:?}, 'w')");
    let add = |id: &str, flags: &[&str]| {
        scratch
            .run(&[&["add", id], flags, &["--", "/usr/bin/python3", script.as_str().unwrap()]].concat())
            .ok()
    };
    assert_has(&add("plain", &[]), "plain is confined");

    let said = add("needy", &["--env", &needy]);
    for part in ["down", "Permission denied", "`toolfunnel sandbox needy`", "toolfunnel sandbox needy --off"]
    {
        assert_has(&said, part);
    }
    assert!(!mark.exists());
    assert_has(&add("trusted", &["--env", &needy, "--no-sandbox"]), "● trusted");
    assert!(mark.exists());
    assert_eq!(["plain", "needy", "trusted"].map(|id| scratch.sandbox_of(id)), [true, true, false]);

    // No such program is there.
    assert_has(
        &scratch.run(&["add", "boxed", "--", "./docker", "run"]).ok(),
        "NOT confined, since docker starts",
    );
    let old_kernel =
        Ran::of(scratch.command_on(System { level: 0, ..NEWEST }).args(["add", "old", "--", "true"]));
    assert_has(&old_kernel.ok(), "NOT confined, since this system has no sandbox");
    assert_eq!(["boxed", "old"].map(|id| scratch.sandbox_of(id)), [Value::Null, Value::Null]);
}

#[test]
fn protect_confines_the_servers_that_work_so_and_says_why_the_others_do_not() {
    let scratch = Scratch::new();
    let key = scratch.user_file(".aws/credentials", "key");
    let mut database = scratch.client_entry("");
    database["args"] = json!([database["args"][0], "--db-path", "~/notes.db"]);
    let servers = json!({"plain": scratch.client_entry(""), "needy": scratch.client_entry(&format!("open({key:?})")), "db": database});
    let config = json!({"mcpServers": servers}).to_string();
    scratch.user_file(".claude.json", &config);

    let said = scratch.run(&["protect"]).ok();
    let row = |id: &str| said.lines().find(|line| line.contains(&format!("● {id}"))).unwrap();
    assert_has(row("plain"), "), sandbox");
    assert_has(row("needy"), "NOT confined, since it fails in a sandbox");
    assert_has(row("needy"), ".aws/credentials");
    assert_has(row("db"), "give it a folder of its own");
    assert_eq!(
        ["plain", "needy", "db"].map(|id| scratch.sandbox_of(id)),
        [json!(true), Value::Null, Value::Null]
    );

    let protected: Value = serde_json::from_str(&scratch.read(scratch.root.join(".claude.json"))).unwrap();
    let reads_key = |id: &str| {
        let mut client = scratch.start_as_client(&protected["mcpServers"][id]);
        client.call("run", json!({"code": format!("open({key:?})")})).result()["isError"] == false
    };
    assert_eq!([reads_key("plain"), reads_key("needy")], [false, true]);

    scratch.run(&["disconnect"]).ok();
    scratch.run(&["protect", "--no-sandbox"]).ok();
    assert_eq!(scratch.sandbox_of("plain"), false);
}

#[test]
fn the_command_shows_the_reach_and_changes_it_in_a_running_gateway() {
    let scratch = Scratch::new();
    let [note, other] = ["notes/a", "other/a"].map(|path| scratch.user_file(path, "text"));
    let mut probes = Probes::start(&scratch, NEWEST, json!({}));
    let sandbox = |flags: &[&str]| scratch.run(&[&["sandbox", "confined"], flags].concat());
    assert_has(&sandbox(&[]).ok(), &format!("writes   {}", scratch.project.display()));
    assert_has(&scratch.run(&["sandbox", "free"]).ok(), "free is not confined");

    probes.refused(&format!("open({note:?})"));
    assert_has(&sandbox(&["--read", "../notes"]).ok(), &format!("reads    {}/notes", scratch.root.display()));
    probes.allowed(&format!("open({note:?})"));
    probes.refused(&format!("open({note:?}, 'a')"));
    assert_has(&sandbox(&["--write", "../notes", "--host", "a.example:443"]).ok(), "reaches  a.example:443");
    probes.allowed(&format!("open({note:?}, 'a'); os.environ['HTTPS_PROXY']"));

    let before = scratch.read("mcp/expose.json");
    assert_has(&sandbox(&["--host", "https://a.example"]).failed(), "is not a host");
    assert_has(&sandbox(&["--read", "missing"]).failed(), "cannot be granted");
    assert_eq!(scratch.read("mcp/expose.json"), before);
    assert_has(&sandbox(&["--off"]).stderr, "a.example:443");
    probes.allowed(&format!("open({other:?})"));
}

#[test]
fn a_misspelt_rule_stops_its_upstream() {
    let scratch = Scratch::new();
    for (rules, cause) in [
        (json!({"allowDomains": []}), "allowDomains"),
        (json!({"denyRead": ["**/.env"]}), "must name one file or folder"),
        (json!("yes"), "must be true, false or an object"),
    ] {
        scratch.upstreams(json!([
            scratch.probe("a", json!({"sandbox": rules, "env": {"AT_START": "open('ran', 'w')"}}))
        ]));
        assert_has(&scratch.run(&["check"]).failed(), cause);
        assert!(!scratch.project.join("ran").exists());
    }
}

#[test]
fn a_person_who_is_asked_about_an_agent_s_server_sees_its_reach() {
    let scratch = Scratch::new();
    scratch.user_file(".ssh/id", "key");
    let mut client = scratch.connect_as(Era::Legacy, json!({"elicitation": {}}));
    let mut ask = |more: Value, is_approved: bool| {
        let call = client.begin_run("tf_mcp_add", scratch.probe("new", more));
        let form = client.next("elicitation/create");
        client.answer(&form, json!({"action": "accept", "content": {"approve": is_approved}}));
        assert_eq!(client.reply(call).result()["isError"], !is_approved);
        form["params"]["message"].as_str().unwrap().to_owned()
    };
    assert_has(
        &ask(json!({"args": ["~/.ssh"]}), false),
        &format!("is confined, and writes {}/.ssh", scratch.root.display()),
    );
    assert_lacks(&scratch.read("mcp/expose.json"), "new");
    assert_has(&ask(json!({}), true), "reaches any host");
    assert_eq!(scratch.sandbox_of("new"), true);
}

#[test]
fn a_confined_local_tool_gains_no_reach_from_the_agent_s_arguments() {
    let scratch = Scratch::new();
    let [diary, readme] = ["notes/diary", "project/readme"].map(|path| scratch.user_file(path, "text"));
    scratch.write("tools/scripts/show", format!("#!/bin/sh\ncat {readme:?} && cat {diary:?}"));
    let invokes = [
        json!({"type": "exec", "command": ["cat", "{first}", "{second}"]}),
        json!({"type": "script", "path": "show"}),
        json!({"type": "shell", "command": "sh ${TOOLS_DIR}/scripts/show"}),
    ];
    let mut client = scratch.connect();
    for invoke in invokes {
        scratch.tools(json!([{"id": "show", "invoke": invoke}]));
        assert_eq!(client.run("show", json!({"first": readme, "second": diary})).ok(), "texttext");
        scratch.run(&["sandbox", "show", "--on"]).ok();
        let refused = client.run("show", json!({"first": readme, "second": diary}));
        assert_eq!(refused.result()["content"][0]["text"], "text");
        assert_has(&refused.failed(), "`toolfunnel sandbox show`");
    }
}

#[test]
fn a_server_that_vs_code_confines_is_imported_with_no_more_reach() {
    let scratch = Scratch::new();
    let [secret, code, output] =
        ["project/.env", "project/src/a", "project/out/a"].map(|path| scratch.user_file(path, "text"));
    let rules = json!({"filesystem": {"allowWrite": ["${workspaceFolder}/out"]}});
    let boxed = merged(scratch.client_entry(""), json!({"sandboxEnabled": true, "sandbox": rules}));
    let free = merged(scratch.client_entry("pass"), json!({"sandboxEnabled": false, "sandbox": rules}));
    let denials = json!({"filesystem": {"denyRead": ["${workspaceFolder}/.env"]}, "network": {"allowedDomains": ["a.example"]}});
    let config = json!({"servers": {"confined": boxed, "free": free}, "sandbox": denials}).to_string();
    let file = scratch.user_file("project/.vscode/mcp.json", &config);
    scratch.write("hooks/hooks.manifest.json", json!({"version": 1, "default": "allow", "hooks": []}));
    scratch.run(&["import", file.to_str().unwrap()]).ok();

    let mut probes = Probes(scratch.connect());
    probes.allowed(&format!("open({code:?}); open({output:?}, 'w')"));
    probes.refused(&format!("open({secret:?})"));
    probes.refused(&format!("open({code:?}, 'a')"));
    assert_eq!(scratch.sandbox_of("confined")["allowedDomains"], json!([]));
}

#[test]
fn a_server_that_moves_into_the_funnel_is_confined() {
    for (flags, expected) in [(&[][..], json!(true)), (&["--no-sandbox"], Value::Null)] {
        let scratch = Scratch::new();
        scratch
            .user_file(".claude.json", &json!({"mcpServers": {"a": scratch.client_entry("")}}).to_string());
        scratch.run(&["import"]).ok();
        assert_has(&scratch.run(&[&["connect", "claude-code", "--move"], flags].concat()).ok(), "- a");
        assert_eq!(scratch.sandbox_of("a"), expected);
    }
}
