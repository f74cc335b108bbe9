//! `@paths`, `under` and `glob`.

use std::fs::create_dir_all;
use std::os::unix::fs::symlink;

use super::{DOUBT, NO, YES, holds, rule};
use crate::support::*;

/// Whether the mock `fs` heard of the call.
pub fn runs(scratch: &Scratch, client: &mut Client, tool: &str, args: &Value) -> bool {
    let before = scratch.heard_of("fs", "tools/call").len();
    assert_lacks(&client.run(tool, args.clone()).line, "mended");
    scratch.heard_of("fs", "tools/call").len() > before
}

#[test]
fn a_restriction_holds_for_every_spelling_and_every_link_on_the_way() {
    let scratch = Scratch::new();
    let root = scratch.root.display().to_string();
    for folder in ["Privé", "elsewhere", "open", "privé"] {
        create_dir_all(scratch.root.join(folder)).unwrap();
    }
    for (link, target) in [
        ("Privé/stowed", "../elsewhere"),
        ("open/clé", "../Privé"),
        ("open/hop", "../Privé/stowed"),
        ("open/\u{212a}", "../Privé"),
        ("open/loop", "loop"),
    ] {
        symlink(target, scratch.root.join(link)).unwrap();
    }
    let mut client = scratch.connect();
    for (path, expected) in [
        (format!("{root}/Privé/a"), YES),
        (format!("{root}//./Privé/"), YES),
        (format!("{root}{}/Privé/a", "/.".repeat(5000)), YES),
        ("~/Privé/a".to_owned(), YES),
        ("../Privé/a".to_owned(), YES),
        (format!("file://{root}/Priv%C3%A9/a"), YES),
        (format!("FILE://localhost{root}/open/%2e%2e/Privé/a?x"), YES),
        (format!("{root}/open/clé/a"), YES),
        (format!("{root}/Prive\u{301}/a"), DOUBT),
        (format!("{root}/open/cle\u{301}/a"), DOUBT),
        (format!("{root}/open/K/a"), DOUBT),
        (format!("{root}/Privé/stowed/a"), DOUBT),
        (format!("{root}/open/hop/a"), DOUBT),
        (format!(" {root}/Privé/a"), DOUBT),
        (format!("{root}/open/loop"), DOUBT),
        (format!("{root}/{}Privé/a", "open/../".repeat(1000)), DOUBT),
        (format!("file://{root}/open/a#/../../Privé/a"), DOUBT),
        ("/proc/self/cwd/a".to_owned(), if cfg!(target_os = "linux") { DOUBT } else { NO }),
        ("~root/a".to_owned(), DOUBT),
        (format!("{root}/elsewhere/a"), NO),
        (format!("{root}/Privée/a"), NO),
        ("a".to_owned(), NO),
    ] {
        let when = json!({"@paths": {"under": "~/Privé"}});
        assert_eq!(holds(&scratch, &mut client, &when, &json!({"path": path})), expected, "{path:.200}");
    }
}

#[test]
fn a_path_is_known_by_its_key_or_by_its_whole_value() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    let key = format!("{}/.ssh/id", scratch.root.display());
    for (args, is_path) in [
        (json!({"filePath": "../.ssh/id"}), true),
        (json!({"REPO_PATH": "../.ssh"}), true),
        (json!({"a": [{"output-files": ["a", "x/../../.ssh/id"]}]}), true),
        (json!({"cwd": "~", "file": ".ssh/id"}), true),
        (json!({"anything": key}), true),
        (json!({"anything": format!("/a\n/..{key}")}), true),
        (json!({"content": "~/.ssh/id"}), true),
        (json!({"files": {&key: "text"}}), true),
        (json!({"anything": "a/../../.ssh/id"}), true),
        (json!({"content": "hello"}), false),
        (json!({"content": format!("{key}\n")}), false),
        (json!({"content": format!("{key} holds the key")}), false),
        (json!({"anything": format!("cat {key}")}), false),
        (json!({"source": format!("// {key}\nmain()")}), false),
    ] {
        let [_, denies] = holds(&scratch, &mut client, &json!({"@paths": {"under": "~/.ssh"}}), &args);
        assert_eq!(denies, is_path, "{args}");
    }
    let outside = json!({"@paths": {"not": {"under": ["${PROJECT_DIR}", "~/notes"]}}});
    for (args, expected) in [
        (json!({}), NO),
        (json!({"repo_path": ".", "content": "/* a */", "xpath": "//a"}), NO),
        (json!({"paths": ["a", "~/notes/b"]}), NO),
        (json!({"paths": ["a", "../b"]}), DOUBT),
        (json!({"path": ".."}), YES),
    ] {
        assert_eq!(holds(&scratch, &mut client, &outside, &args), expected, "{args}");
    }
}

#[test]
fn a_glob_follows_links_and_leaves_out_its_exceptions() {
    let scratch = Scratch::new();
    create_dir_all(scratch.root.join("dotfiles/ssh")).unwrap();
    for (link, target) in
        [("project/settings.txt", ".env"), ("project/a.env.example", ".env"), (".ssh", "dotfiles/ssh")]
    {
        symlink(target, scratch.root.join(link)).unwrap();
    }
    let mut client = scratch.connect();
    let when = json!({"@paths": {"glob": ["**/*.env*", "!**/*.env.example", "~/.ssh/**", "*.pe?"]}});
    for (path, expected) in [
        (".env", YES),
        ("/a/b/.env.local", YES),
        ("deep/er/key.pem", YES),
        ("~/.ssh/id", YES),
        ("~/dotfiles/ssh/id", YES),
        ("settings.txt", DOUBT),
        ("a.env.example", DOUBT),
        (".env.example", NO),
        ("key.pem.txt", NO),
        ("~/dotfiles/vimrc", NO),
    ] {
        assert_eq!(holds(&scratch, &mut client, &when, &json!({"path": path})), expected, "{path}");
    }
    for (when, args, expected) in [
        (json!({"/branch": {"glob": "release/*"}}), json!({"branch": "release/1/a"}), YES),
        (json!({"/branch": {"glob": "release/*"}}), json!({"branch": "old/release/1"}), NO),
        (json!({"/path": {"glob": ".env"}}), json!({"path": "settings.txt"}), DOUBT),
        (json!({"@paths": {"matches": r".*/\.env"}}), json!({"path": "settings.txt"}), DOUBT),
    ] {
        assert_eq!(holds(&scratch, &mut client, &when, &args), expected, "{when} {args}");
    }
}

#[test]
fn a_relative_path_is_tried_against_each_folder_that_its_server_could_mean() {
    let scratch = Scratch::new();
    create_dir_all(scratch.root.join("given")).unwrap();
    let mut fs =
        merged(scratch.mock("fs", json!({"tools": ["do", "move_file"]})), json!({"cwd": "${PROJECT_DIR}"}));
    fs["args"].as_array_mut().unwrap().push(json!("--root=../given"));
    scratch.upstreams(json!([fs]));
    scratch.policy(json!([rule(
        "deny",
        json!({"when": {"@paths": {"under": ["~/given/a/secret", "${PROJECT_DIR}/own"]}}})
    )]));
    let mut client = scratch.connect();
    for (tool, args, expected) in [
        ("fs_do", json!({"path": "a/secret/x"}), false),
        ("fs_do", json!({"path": "own/x"}), false),
        ("fs_do", json!({"path": "a"}), true),
        ("fs_move_file", json!({"source": "a", "destination": "b"}), false),
        ("fs_move_file", json!({"source": "a/x", "destination": "b"}), true),
    ] {
        assert_eq!(runs(&scratch, &mut client, tool, &args), expected, "{tool} {args}");
    }
    let refusal = client.run("fs_do", json!({"path": "a/secret/x"})).failed();
    assert_has(&refusal, r#"the path "a/secret/x", which can lead to "#);
    assert_has(&refusal, &format!(r#""{}/given/a/secret/x""#, scratch.root.display()));
    let project = scratch.project.display();
    assert_has(&refusal, &format!("passes if it cannot reach ~/given/a/secret, {project}/own."));
}

#[test]
fn a_refusal_by_default_says_what_an_allow_would_have_taken() {
    let scratch = Scratch::new();
    let allow = rule("allow", json!({"id": "docs", "when": {"@paths": {"under": "${PROJECT_DIR}/docs"}}}));
    scratch.write("hooks/hooks.manifest.json", json!({"default": "deny", "hooks": [allow]}));
    for command in ["call", "explain"] {
        let said = scratch.run(&[command, "danger", r#"{"path": "/etc/passwd"}"#]);
        let advice = format!("A path passes if it can only lead under {}/docs.", scratch.project.display());
        assert_has(&said.stdout, &format!(r#"It names the path "/etc/passwd". {advice}"#));
    }
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn a_refusal_names_the_projects_folder_however_the_rule_spells_it() {
    let scratch = Scratch::new();
    let globs = ["${CLAUDE_PROJECT_DIR}/a/*", "!./a/b", "*.key"];
    scratch.policy(json!([rule("deny", json!({"when": {"@paths": {"glob": globs}}}))]));
    let (said, project) =
        (scratch.run(&["call", "danger", r#"{"path": "/x.key"}"#]), scratch.project.display());
    assert_has(&said.stdout, &format!("matches none of {project}/a/*, !{project}/a/b, *.key."));
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn a_condition_that_could_never_be_meant_breaks_the_policy_and_says_why() {
    let scratch = Scratch::new();
    for (more, cause) in [
        (json!({"when": {"@paths": {"under": "${TF_UNSET}/a"}}}), "TF_UNSET is not set"),
        (json!({"when": {"@paths": {"under": "${TF_UNSET:-}/a"}}}), "needs an absolute path"),
        (json!({"when": {"@paths": {"under": ["/a", " /b"]}}}), "needs an absolute path"),
        (json!({"when": {"@paths": {"under": []}}}), "empty list"),
        (json!({"when": {"@paths": {"glob": "*.{pem,key}"}}}), "a list for choices"),
        (json!({"when": {"@paths": {"glob": "!a"}}}), "does not start with"),
        (json!({"when": {"@path": {"glob": "a"}}}), "@paths"),
        (json!({"when": {"@destinations": {"under": "/a"}}}), "is for paths"),
        (json!({"hints": {"readonly": true}}), "readOnly"),
        (json!({"after": {"matchers": "a"}}), "matchers"),
        (json!({"limit": {"calls": 0, "seconds": 1}}), "a whole number from 1"),
        (json!({"limit": {"calls": 1, "seconds": 1}, "decision": "allow"}), "must deny or ask"),
    ] {
        scratch.policy(json!([rule("deny", more)]));
        assert_has(&scratch.run(&["call", "danger"]).failed(), cause);
    }
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn a_relative_path_is_tried_against_the_roots_that_its_server_was_given() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([merged(scratch.mock("fs", json!({})), json!({"roots": true}))]));
    scratch.policy(json!([rule("deny", json!({"when": {"@paths": {"under": "~/.ssh"}}}))]));
    let (mut client, key) =
        (scratch.connect_as(Era::Legacy, json!({"roots": {}})), json!({"path": ".ssh/id"}));
    assert!(runs(&scratch, &mut client, "fs_do", &key));
    let asking = Client::running("fs_do", json!({"steps": [{"ask": {"method": "roots/list"}}]}));
    client
        .converse(asking, |_| json!({"roots": [{"uri": format!("file://{}", scratch.root.display())}]}))
        .ok();
    assert!(!runs(&scratch, &mut client, "fs_do", &key));
}
