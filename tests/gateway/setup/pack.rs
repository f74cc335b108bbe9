//! `toolfunnel pack` and `tf_pack`

use std::path::Path;

use super::*;

fn all_text(folder: &Path) -> String {
    let text = |path: std::path::PathBuf| {
        let inside = if path.is_dir() { all_text(&path) } else { std::fs::read_to_string(&path).unwrap() };
        format!("{}\n{inside}", path.file_name().unwrap().display())
    };
    folder.read_dir().unwrap().map(|entry| text(entry.unwrap().path())).collect()
}

#[test]
fn a_pack_has_no_secret_and_runs_elsewhere_under_the_same_policy() {
    let scratch = Scratch::new();
    let mut local = scratch.mock("up", json!({}));
    local["env"] = merged(
        local["env"].take(),
        json!({"API_KEY": "hush-env-1", "LEVEL": "debug", "WHO": "${MY_TOKEN:-hush-default-17}", "DATA": "${PROJECT_DIR}/data"}),
    );
    let remote = json!({"id": "web", "enabled": false, "url": "https://me:hush-url-2@127.0.0.1:1/mcp?v=2&key=hush-query-3",
        "headers": {"Authorization": "Bearer hush-header-4", "X-Key": "${WEB_KEY:-hush-default-5}"},
        "oauth": {"clientId": "me", "clientSecret": "hush-oauth-6"}});
    let flagged = json!({"id": "cli", "enabled": false, "command": "x", "args": ["--api-key", "hush-arg-7", "postgres://u:hush-db-8@db/x", "${DB_PASSWORD:-hush-default-16}"]});
    let hook = json!({"id": "h", "enabled": false, "event": "PreToolUse", "type": "http", "url": "http://127.0.0.1:1/", "headers": {"X-Token": "hush-hook-9"}});
    scratch
        .write("mcp/expose.json", format!("// was hush-comment-10\n{}", json!({"upstreams": [local, remote, flagged]})))
        .write("mcp.json", json!({"mcpServers": {"m": {"command": "x", "disabled": true, "env": {"API_KEY": "hush-other-11"}}}}))
        .policy(json!([hook, {"id": "no", "event": "PreToolUse", "type": "rule", "matcher": "danger", "decision": "deny"}]))
        .write("auth/auth.config.json", json!({"issuer": "hush-auth-12"}))
        .write("logs/old.jsonl", "hush-log-13")
        .write("tools/scripts/.env", "hush-dotenv-14")
        .keeps("id_rsa", "hush-linked-15");
    std::os::unix::fs::symlink(scratch.root.join("id_rsa"), scratch.home.join("tools/scripts/link")).unwrap();

    let packed = parsed(&scratch.run(&["pack", "out", "--name", "team", "--json"]).ok());
    let (out, text) = (scratch.project.join("out"), all_text(&scratch.project.join("out")));
    assert_lacks(&text, "hush");
    for kept in [
        "Bearer ${WEB_AUTHORIZATION}",
        "${WEB_KEY}",
        "${API_KEY_2}",
        "\"debug\"",
        "${PROJECT_DIR}/data",
        "?v=2&key=${",
    ] {
        assert_has(&text, kept);
    }
    assert_eq!(
        parsed(&scratch.read(out.join("hooks/hooks.manifest.json")))["hooks"][0]["allowedEnvVars"],
        json!(["H_X_TOKEN"])
    );
    assert_eq!(packed["leftOut"], json!(["tools/scripts/.env", "tools/scripts/link"]));
    assert!(!out.join("state").exists());

    let other = Scratch::new();
    let mut command = other.command(&["--config-dir", out.to_str().unwrap()]);
    command.env("API_KEY", "mine").env("MY_TOKEN", "mine").env("MOCK_SCRIPT", scratch.root.join("up.script"));
    let mut client = Client::launch(&mut command).greeting("2025-11-25", json!({}));
    assert_eq!(client.greeting["serverInfo"]["name"], "team");
    assert_eq!(client.run("up_do", json!({})).parsed()["env"]["API_KEY"], "mine");
    client.run("danger", json!({})).failed();
    assert_eq!(other.dangers(), "");
}

#[test]
fn a_secret_that_cannot_be_replaced_stops_the_pack() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([{"id": "a", "command": "x", "env": {"TOKEN": "hush-twice"}}]));
    assert_has(
        &scratch.write("tools/scripts/t.sh", "curl -u hush-twice").run(&["pack", "out"]).failed(),
        "tools/scripts/t.sh",
    );
    let shell =
        json!({"type": "shell", "command": "curl -H 'Authorization: Bearer hush0123456789abcdef' localhost"});
    let said = scratch
        .write("tools/scripts/t.sh", "")
        .tools(json!([{"id": "fetch", "invoke": shell}]))
        .run(&["pack", "out"])
        .failed();
    assert_has(&said, "\"fetch\"");
    assert_lacks(&said, "hush");
    assert_eq!(scratch.project.read_dir().unwrap().count(), 0);
}

#[test]
fn only_an_earlier_pack_is_replaced_and_its_binary_runs() {
    let scratch = Scratch::new();
    assert_has(
        &scratch.keeps("project/mine/notes", "keep").run(&["pack", "mine", "--force"]).failed(),
        "is no pack",
    );
    assert_eq!(scratch.file("project/mine/notes"), "keep");
    scratch.run(&["pack", "out"]).ok();
    assert_has(&scratch.run(&["pack", "out"]).failed(), "earlier pack");
    scratch.run(&["pack", "out", "--force", "--binary"]).ok();

    let mut packed = std::process::Command::new(scratch.project.join("out/bin/toolfunnel"));
    packed.args(["--config-dir", "out", "call", "add", r#"{"a": 1, "b": 2}"#]).current_dir(&scratch.project);
    assert_eq!(parsed(&Ran::of(packed.env_clear()).ok())["sum"], 3);
    assert_has(&scratch.run(&["pack", "out", "--force"]).failed(), "since it was packed");
}

#[test]
fn the_agent_packs_only_with_leave_and_only_under_dist() {
    let scratch = Scratch::new();
    assert_has(&scratch.connect().run("tf_pack", json!({})).failed(), "toolfunnel approve");
    assert!(!scratch.home.join("dist").exists());

    let mut client = scratch.settings(json!({"management": "allow"})).connect();
    client.run("tf_pack", json!({"out": "../../escaped"})).failed();
    assert!(!scratch.root.join("escaped").exists());
    assert_eq!(
        client.run("tf_pack", json!({"name": "team", "version": "2.0"})).parsed()["out"],
        json!(scratch.home.join("dist/team"))
    );
    assert_eq!(parsed(&scratch.read("dist/team/toolfunnel.json"))["serverVersion"], "2.0");
    assert_has(&client.call("toolfunnel_howto", json!({"topic": "package"})).ok(), "tf_pack");
}

#[test]
fn a_secret_in_any_usual_place_reaches_no_listing_and_no_pack() {
    let scratch = Scratch::new();
    let secret = [
        &["-e", "GITHUB_PAT=hush-1", "-e", "ANY_NAME=hush-2", "--password=hush 3 hush"][..],
        &["--auth", "hush-4", "--credentials", "hush-5", "postgres://me:a@hush-6@db/x"],
        &["--header", "X-Tenant: hush-7", "-H", "Authorization:hush-8", r#"{"apiKey": "hush-9"}"#],
        &[r#"TOKEN='hush-10' x --api_key hush-11 --access-token "hush 12""#],
        &[
            "${GH_PAT:-hush-17}",
            "${HOST};Password=hush-18",
            "https://me:hush/19@host/x",
            "${DB:-pg://u:hush-20@h}",
        ],
        &["--headers", "X-API-Key", "hush-21", "user:hush-22@tcp(h:3306)/db", "-u", "me:hush-23"],
        &["-e", "API_KEY", "hush-24", "ghp_hush0123456789abcdef", "--headers", "X-Tenant", "hush-25"],
        &["--headers", "X-Tenant", "hush-29", "X-API-Key", "hush-30"],
        &["me:hush-31@db", "--login=my-npm:hush@32@localhost", "npm:a@1,me:hush-33@${HOST}"],
    ];
    let plain = [
        "--token-file",
        "/run/t",
        "--no-auth",
        "docs",
        "DIR=${PROJECT_DIR}/a",
        "http://auth:8080/",
        "-H",
        "Authorization:$${T}",
        "npm:name@1.2.3",
        "jsr:@scope/name@latest",
        "github:owner/name@main",
        "ghcr.io/org/image:1.2@sha256:0a1b",
        "http://localhost:4873/@scope/name",
        "--port=${PORT:-808080}",
        "run",
        "-e",
        "GITHUB_TOKEN",
        "ghcr.io/org/auth:latest",
    ];
    scratch.upstreams(json!([
        {"id": "a", "enabled": false, "command": "x", "args": secret.concat(), "Env": {"K": "hush-13"}, "apiKey": "hush-14",
            "env": {"A": "${GH_PAT:-hush-26}", "B": "${HOST};Password=hush-27"}, "cwd": "/${PASS:-hush-28}"},
        {"id": "b", "enabled": false, "url": "http://127.0.0.1:1/s/hush-15-0123456789abcdefghij/mcp"},
        {"id": "c", "enabled": false, "command": "x", "args": plain},
    ]));
    let client = json!({"url": "http://127.0.0.1:1/", "disabled": true, "auth": {"CLIENT_ID": "me", "CLIENT_SECRET": "hush-16"}});
    scratch.write("mcp.json", json!({"mcpServers": {"d": client}}));

    let listing = scratch.run(&["call", "tf_list", r#"{"kind": "mcps"}"#]).ok();
    assert_lacks(&listing, "hush");
    assert_eq!(parsed(&listing)["items"][2]["args"], json!(plain));
    scratch.run(&["pack", "out"]).ok();
    assert_lacks(&all_text(&scratch.project.join("out")), "hush");
    assert_eq!(parsed(&scratch.file("project/out/mcp/expose.json"))["upstreams"][2]["args"], json!(plain));
}
