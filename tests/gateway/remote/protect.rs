//! `toolfunnel protect` for remote servers, and `connect --url`.

use std::os::unix::fs::PermissionsExt;

use super::Server;
use super::issuer::{Issuer, Login};
use crate::support::*;

fn entry(scratch: &Scratch, file: &str, table: &str) -> Value {
    serde_json::from_str::<Value>(&scratch.read(scratch.root.join(file))).unwrap()[table]["far"].take()
}

#[test]
fn the_client_still_asks_for_the_key_of_a_remote_server() {
    let (scratch, server) = (Scratch::new(), Server::start(json!({})));
    let far = json!({"type": "http", "url": server.url(), "headers": {"X-Key": "${input:far-key}"}});
    let (file, protect) = ("project/.vscode/mcp.json", ["protect", "--file", ".vscode/mcp.json"]);
    scratch.write(scratch.root.join(file), json!({"servers": {"far": far}}));
    assert_has(&scratch.run(&protect).failed(), "with FAR_KEY set");
    Ran::of(scratch.command(&protect).env("FAR_KEY", "for the trial")).ok();

    let mut protected = entry(&scratch, file, "servers");
    assert_eq!(
        (&protected["env"], &protected["url"]),
        (&json!({"FAR_KEY": "${input:far-key}"}), &Value::Null)
    );
    scratch.write(scratch.root.join(file), json!({"servers": {"far": protected}, "inputs": []}));
    protected["env"]["FAR_KEY"] = "typed".into();
    scratch.start_as_client(&protected).call("do", json!({})).ok();
    assert_eq!(server.got("tools/call")[0].header("x-key"), "typed");

    scratch.run(&["disconnect", "--file", ".vscode/mcp.json"]).ok();
    assert_eq!(entry(&scratch, file, "servers"), far);
}

#[test]
fn a_server_that_needs_a_sign_in_is_protected_after_it() {
    let (scratch, issuer) = (Scratch::new(), Issuer::start(json!({})));
    let far = json!({"type": "http", "url": issuer.server.url()});
    scratch.write(scratch.root.join(".claude.json"), json!({"mcpServers": {"far": far}}));
    assert_has(&scratch.run(&["protect"]).failed(), "toolfunnel login far");
    assert_eq!(entry(&scratch, ".claude.json", "mcpServers"), far);

    Login::begin(&scratch, &["far"]).complete();
    scratch.run(&["protect"]).ok();
    scratch.start_as_client(&entry(&scratch, ".claude.json", "mcpServers")).call("do", json!({})).ok();
}

#[test]
fn a_client_is_pointed_at_a_shared_gateway_once_that_has_answered() {
    let (scratch, server) = (Scratch::new(), Server::start(json!({})));
    let (file, url) = (scratch.root.join(".cursor/mcp.json"), server.url());
    scratch.write(&file, "{}").write(scratch.project.join("token"), "\u{feff}a-canary\r\n");
    let connect = ["connect", "cursor", "--url", &url, "--token-file", "token"];
    server.set_down(true);
    assert_has(&scratch.run(&connect).failed(), "was not added");
    server.set_down(false);
    assert_has(&scratch.run(&[&connect[..], &["--file", ".cursor/mcp.json"]].concat()).failed(), "no token");
    assert_eq!(scratch.read(&file), "{}");

    assert_lacks(&scratch.run(&connect).ok(), "canary");
    assert_has(&scratch.read(&file), "Bearer a-canary\"");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(&scratch.run(&["protect"]).ok(), "ToolFunnel itself");
    assert_has(&scratch.run(&["connect", "cursor"]).failed(), "disconnect");
    scratch.write(&file, scratch.read(&file) + "\n").run(&["disconnect"]).ok();
    assert_lacks(&scratch.read(&file), "canary");
}
