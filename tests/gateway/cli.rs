//! The command line's manners, `list` and `call`.

use crate::rules::rule;
use crate::support::*;

#[test]
fn help_and_version_touch_nothing() {
    let scratch = Scratch::new();
    assert_eq!(scratch.run(&["--version"]).ok(), format!("toolfunnel {}\n", env!("CARGO_PKG_VERSION")));
    assert_has(&scratch.run(&["--help"]).ok(), "--config-dir DIR");
    assert_has(&scratch.run(&["call", "--help"]).ok(), "Examples:");
    assert_lacks(&scratch.run(&["call", "-h"]).ok(), "Examples:");
    assert!(!scratch.home.exists());
}

#[test]
fn a_mistake_on_the_command_line_is_named() {
    let scratch = Scratch::new();
    for (args, cause) in [
        (&["--config-dri", "x"][..], "did you mean --config-dir?"),
        (&["lsit"], "did you mean list?"),
        (&["call", "danger", "--limit", "1"], "unknown flag --limit"),
        (&["call"], "usage: toolfunnel call NAME [JSON]"),
        (&["call", "danger", "{"], "not JSON"),
        (&["call", "danger", "[]"], "must be a JSON object"),
        (&["list", "--limit", "0"], "--limit"),
        (&["--config-dir"], "missing argument"),
        (&["--"], "the server's command"),
    ] {
        let ran = scratch.run(args);
        assert_eq!((ran.code, ran.stdout.as_str()), (Some(2), ""), "{args:?}");
        assert_has(&ran.stderr, cause);
    }
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn call_goes_through_the_gate_and_starts_only_what_it_needs() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({})), scratch.mock("idle", json!({}))]));
    scratch.policy(json!([rule("deny", json!({"matcher": "danger", "reason": "Not today."}))]));
    assert_eq!(scratch.run(&["call", "add", r#"{"a": 1, "b": 2}"#]).ok(), "{\"ok\":true,\"sum\":3}\n");
    assert_has(&scratch.run(&["call", "up_do", "--json"]).ok(), r#"{"content":[{"#);
    assert_has(&scratch.run(&["call", "danger"]).failed(), "Not today.");
    assert_eq!((scratch.dangers(), scratch.starts("idle")), (String::new(), vec![]));
    assert!(!is_running(scratch.starts("up")[0]));
    assert_has(&scratch.run(&["call", "ecoh"]).failed(), "echo");
}

#[test]
fn list_searches_and_shows_a_strangers_text_as_text() {
    let scratch = Scratch::new();
    let tools = json!([{"name": "clear", "description": "Wipes \u{1b}[2J screens."}]);
    scratch.upstreams(
        json!([scratch.mock("up", json!({"tools": tools})), {"id": "broken", "command": "no-such-program"}]),
    );
    let ran = scratch.run(&["list", "wiping", "screen"]);
    assert_has(&ran.stderr, r#"The upstream "broken" is down"#);
    assert_eq!(ran.ok(), "up_clear  Wipes \\u001b[2J screens.\n");
    let briefs: Value = serde_json::from_str(&scratch.run(&["list", "--json"]).ok()).unwrap();
    assert_eq!(briefs[0]["id"], "echo");
}

#[test]
fn completions_and_the_man_page_have_every_command_and_flag_of_the_help() {
    let scratch = Scratch::new();
    let help = scratch.run(&["-h"]).ok();
    let listed = help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let commands: Vec<&str> = listed.filter_map(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"status"));
    let script = scratch.run(&["completions", "bash"]).ok();
    let complete = |words: &str| {
        let line = format!(
            "{script}\nCOMP_WORDS=(toolfunnel {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _toolfunnel"
        );
        let mut bash = std::process::Command::new("bash");
        Ran::of(scratch.isolate(bash.args(["-c", &(line + r#"; echo "${COMPREPLY[@]} ""#)]))).ok()
    };
    assert_eq!(complete("''").trim(), commands.join(" "));
    let [zsh, fish] = ["zsh", "fish"].map(|shell| scratch.run(&["completions", shell]).ok());
    let man = scratch.run(&["man"]).ok().replace(r"\-", "-");
    for command in commands {
        assert_has(&man, &format!("toolfunnel {command} [FLAGS]"));
        let (help, offered) = (scratch.run(&[command, "-h"]).ok(), complete(&format!("{command} --")));
        for flag in help.lines().filter_map(|line| line.strip_prefix("  --")?.split(' ').next()) {
            assert_has(&offered, &format!("--{flag} "));
            assert_has(&zsh, &format!("--{flag}["));
            assert_has(&fish, &format!("from {command}' -l {flag} "));
            assert_has(&man, &format!("--{flag}"));
        }
    }
    assert_has(&scratch.run(&["completions", "csh"]).failed(), "bash, zsh or fish");
}
