//! Runs the examples of the manual, a section at a time, each in a new home.
//!
//! A block that follows a line such as `` `mcp/expose.json`: `` is that file. In a `console` block, each line after a
//! command must be part of what it prints.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::support::*;

const FILE_TOOLS: [&str; 3] = ["read_text_file", "write_file", "move_file"];

/// Returns how many commands it ran.
fn follow(section: &str, prepare: impl Fn(&Scratch)) -> usize {
    let scratch = Scratch::new();
    // The mock stands in for the filesystem server, and no one is there to approve.
    let (mock, bin) = (scratch.mock("fs", json!({"tools": FILE_TOOLS})), scratch.root.join("bin"));
    let word = |value: &Value| format!("'{}'", value.as_str().unwrap());
    let npx = format!(
        "#!/bin/sh\nMOCK_SCRIPT={} exec sh -c {} {}",
        word(&json!(bin.join("script"))),
        word(&mock["args"][1]),
        word(&mock["args"][2])
    );
    // A confined server can read the folders of its PATH.
    scratch.write(bin.join("script"), json!({"tools": FILE_TOOLS}));
    let tests = std::env::current_exe().unwrap().with_file_name("");
    scratch.write(bin.join("npx"), npx).settings(json!({"management": "allow"}));
    std::fs::set_permissions(bin.join("npx"), PermissionsExt::from_mode(0o700)).unwrap();
    symlink(env!("CARGO_BIN_EXE_toolfunnel"), bin.join("toolfunnel")).unwrap();
    prepare(&scratch);

    let path = format!("{}:{}:{}", bin.display(), tests.display(), std::env::var("PATH").unwrap());
    let run = |line: &str| Ran::of(scratch.isolate(Command::new("sh").args(["-c", line])).env("PATH", &path));
    let mut commands = 0;
    for pair in section.split("```").collect::<Vec<_>>().chunks_exact(2) {
        let (language, body) = pair[1].split_once('\n').unwrap();
        if let Some(path) = pair[0].lines().last().and_then(|line| line.strip_prefix('`')?.strip_suffix("`:"))
        {
            scratch.write(path, body);
            let ran = run("toolfunnel list");
            assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""), "{body}");
        }
        for example in body.split("$ ").skip(1).filter(|_| language == "console") {
            let (line, expected) = example.split_once('\n').unwrap();
            let ran = run(line);
            expected.lines().for_each(|part| assert_has(&format!("{}{}", ran.stdout, ran.stderr), part));
            assert!(!expected.is_empty() || ran.code == Some(0), "{ran:?}");
            commands += 1;
        }
    }
    commands
}

fn follow_page(page: &str, prepare: impl Fn(&Scratch)) {
    let commands: usize = page.split("\n## ").map(|section| follow(section, &prepare)).sum();
    assert_eq!(commands, page.matches("\n$ ").count());
}

#[test]
fn the_howto_pages_are_the_manuals_and_their_examples_work() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    for topic in ["create-tool", "add-mcp", "add-hook", "configure", "package", "wrap"] {
        let page = client.call("toolfunnel_howto", json!({"topic": topic})).ok();
        assert_eq!(
            page,
            std::fs::read_to_string(format!("{}/docs/{topic}.md", env!("CARGO_MANIFEST_DIR"))).unwrap()
        );
        follow_page(&page, |_| {});
    }
    assert_has(&client.call("toolfunnel_howto", json!({"topic": "fly"})).failed(), "create-tool, add-mcp");
}

#[test]
fn the_cookbooks_recipes_work() {
    follow_page(include_str!("../../docs/cookbook.md"), |scratch| {
        scratch.upstreams(json!([{"id": "fs", "command": scratch.root.join("bin/npx")}]));
    });
}
