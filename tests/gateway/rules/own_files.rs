//! An upstream's call that reaches the gateway's own files falls under `management`.

use std::fs::{create_dir_all, rename};
use std::os::unix::fs::{PermissionsExt, symlink};

use super::paths::runs;
use super::rule;
use crate::support::*;

fn file_server(scratch: &Scratch) -> Value {
    let reader =
        json!({"name": "tree", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}});
    let script =
        json!({"tools": ["do", "list_folder", reader], "capabilities": {"tools": {}, "resources": {}}});
    merged(scratch.mock("fs", script), json!({"cwd": scratch.root}))
}

#[test]
fn a_path_to_the_gateways_own_files_falls_under_management_whatever_the_rules_say() {
    let scratch = Scratch::new();
    let (root, home) = (scratch.root.display().to_string(), scratch.home.display().to_string());
    let guard = json!({"event": "PreToolUse", "command": "sh \"$CLAUDE_PROJECT_DIR\"/guard.sh"});
    scratch.upstreams(json!([file_server(&scratch)])).policy(json!([rule("allow", json!({})), guard]));
    scratch.write(scratch.project.join("guard.sh"), "").write(scratch.root.join("dotfiles/tool.sh"), "");
    scratch.write(scratch.root.join("servers.json"), json!({"mcpServers": {}}));
    scratch.write("logs/log.config.json", json!({"enabled": true, "path": scratch.root.join("audit.jsonl")}));
    rename(scratch.home.join("hooks/hooks.manifest.json"), scratch.root.join("dotfiles/policy.json"))
        .unwrap();
    create_dir_all(scratch.home.join("tools/scripts")).unwrap();
    for (link, target) in [
        ("config home/hooks/hooks.manifest.json", "dotfiles/policy.json"),
        ("config home/tools/scripts/tool.sh", "dotfiles/tool.sh"),
        ("project/door", "config home"),
    ] {
        symlink(scratch.root.join(target), scratch.root.join(link)).unwrap();
    }
    let mut command = scratch.command(&["--mcp-config", &format!("{root}/servers.json")]);
    let mut client = Client::launch(&mut command).greeting(Era::Legacy.revision(), json!({}));
    for (tool, args) in [
        ("fs_do", json!({"path": format!("{home}/toolfunnel.json")})),
        ("fs_do", json!({"path": format!("{home}/mcp.json")})),
        ("fs_tree", json!({"paths": ["/a", format!("{home}/mcp/expose.json")]})),
        ("fs_do", json!({"x": "~/config home/state/ledger/a.json"})),
        ("fs_do", json!({"path": "config home/hooks/hooks.state.json"})),
        ("fs_do", json!({"path": "project/door/.required/a"})),
        ("fs_do", json!({"path": "dotfiles/policy.json"})),
        ("fs_do", json!({"path": "dotfiles/tool.sh"})),
        ("fs_do", json!({"path": "project/guard.sh"})),
        ("fs_do", json!({"path": "servers.json"})),
        ("fs_do", json!({"path": "audit.jsonl"})),
        ("fs_do", json!({"path": env!("CARGO_BIN_EXE_toolfunnel")})),
        ("fs_do", json!({"source": home, "destination": "/tmp/a"})),
        ("fs_do", json!({"source": "dotfiles", "destination": "/tmp/a"})),
        ("fs_do", json!({"path": root})),
    ] {
        let refusal = client.run(tool, args.clone()).failed();
        assert!(refusal.contains("own files") && refusal.contains("toolfunnel approve"), "{args}: {refusal}");
    }
    let uri = format!("file://{}/auth/auth.config.json", home.replace(' ', "%20"));
    assert_has(&client.request("resources/read", json!({"uri": uri})).line, "own files");
    assert!(
        scratch.heard_of("fs", "tools/call").is_empty()
            && scratch.heard_of("fs", "resources/read").is_empty()
    );

    for (tool, args) in [
        (
            "fs_do",
            json!({"path": "notes.md", "content": format!("{home}/toolfunnel.json holds the settings")}),
        ),
        ("fs_do", json!({"path": "notes.md", "content": root})),
        ("fs_do", json!({"path": "config home/notes.md"})),
        ("fs_do", json!({"path": "dotfiles/vimrc"})),
        ("fs_do", json!({"repo_path": "."})),
        ("fs_do", json!({"path": "/"})),
        ("fs_tree", json!({"path": root})),
        ("fs_list_folder", json!({"path": home})),
    ] {
        assert!(runs(&scratch, &mut client, tool, &args), "{tool} {args}");
    }
}

#[test]
fn the_management_setting_decides_such_a_call_under_a_wrap_and_after_a_rewrite() {
    let scratch = Scratch::new();
    let (mock, args) = (file_server(&scratch), json!({"path": scratch.home.join("toolfunnel.json")}));
    let words = mock["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    let mut command = scratch.command(&Vec::from_iter(["--", "sh"].into_iter().chain(words)));
    command.env("MOCK_SCRIPT", mock["env"]["MOCK_SCRIPT"].as_str().unwrap());
    let mut client =
        Client::launch(&mut command).greeting(Era::Legacy.revision(), json!({"elicitation": {}}));
    let mut call = |args: &Value, approve: bool| {
        let answer = json!({"action": "accept", "content": {"approve": approve}});
        client.converse(json!({"name": "do", "arguments": args}), |_| answer.clone());
        scratch.heard_of("fs", "tools/call").len()
    };
    assert_eq!([call(&args, false), call(&args, true)], [0, 1]);
    scratch.settings(json!({"management": "allow"}));
    assert_eq!(call(&args, false), 2);
    scratch.settings(json!({"management": "deny"}));
    assert_eq!([call(&args, true), call(&json!({}), false)], [2, 3]);
    let rewrite = json!({"hookSpecificOutput": {"updatedInput": args}});
    scratch.policy(json!([{"event": "PreToolUse", "command": format!("echo '{rewrite}'")}]));
    assert_eq!(call(&json!({}), true), 3);
}

#[test]
fn a_path_in_a_container_is_followed_through_its_mounts() {
    let scratch = Scratch::new();
    let (mock, docker) = (file_server(&scratch), scratch.root.join("docker"));
    let (line, program) = (mock["args"][1].as_str().unwrap(), mock["args"][2].as_str().unwrap());
    scratch.write(&docker, format!("#!/bin/sh\nexec sh -c '{line}' '{program}'"));
    std::fs::set_permissions(&docker, PermissionsExt::from_mode(0o700)).unwrap();
    let args =
        json!(["run", "-v", "${HOME}:/data:ro", "--mount", "type=bind,src=${TOOLFUNNEL_HOME},dst=/data/c"]);
    scratch.upstreams(json!([merged(mock, json!({"command": docker, "args": args}))]));
    let mut client = scratch.connect();
    for (path, expected) in
        [("/data/config home/mcp.json", false), ("/data/c/mcp.json", false), ("/data/mcp.json", true)]
    {
        assert_eq!(runs(&scratch, &mut client, "fs_do", &json!({"path": path})), expected, "{path}");
    }
}

#[test]
#[cfg(feature = "http")]
fn the_http_hosts_token_file_is_one_of_its_own_files() {
    let (scratch, token) = (Scratch::new(), "a-token-that-is-long-enough-to-use");
    let path = scratch.root.join("token");
    scratch.upstreams(json!([file_server(&scratch)])).write(&path, token);
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
    let mut command = scratch.command(&["--http", "--stdio", "--port", "0", "--token-file", "../token"]);
    let mut client = Client::launch(&mut command).greeting(Era::Legacy.revision(), json!({}));
    assert_has(&client.run("fs_tree", json!({"path": path})).failed(), "own files");
    assert_eq!(scratch.heard_of("fs", "tools/call"), [0; 0]);
}
