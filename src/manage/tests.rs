//! The changes that no management tool offers, on a scratch home with no upstream running.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::common::temporary_path;
use crate::gate::Front;
use crate::home::manifest::{Decision, DefaultDecision};
use crate::home::{Live, Overrides, file};
use crate::setup::import::hooks::import_hooks;
use crate::wire::Json;

struct Scratch {
    home: Home,
    live: Live,
    caller: Arc<Caller>,
    journal: Journal,
}

impl Gateway for Scratch {
    fn snapshot(&self, _wait: Wait) -> Result<Snapshot> {
        let catalog = Arc::new(Catalog::new(self.live.current(), tools(), Vec::new()));
        Ok(Snapshot {
            clients: Vec::new(),
            catalog,
            upstreams: Vec::new(),
            counters: Default::default(),
            stderr_tail: Box::new(|_| Vec::new()),
        })
    }
}

impl Scratch {
    fn new() -> Scratch {
        let home = Home::locate(Some(temporary_path())).unwrap();
        let (live, journal) = (Live::open(home.clone(), Overrides::default(), drop), Journal::new(&home));
        Scratch { home, live, journal, caller: Arc::new(Caller::local(Front::Console, Vec::new())) }
    }

    fn editor(&self) -> ConfigEditor<'_> {
        ConfigEditor::new(&self.home, &self.caller, &self.journal, self)
    }

    fn write(&self, path: &str, contents: impl ToString) -> PathBuf {
        std::fs::write(self.home.path(path), contents.to_string()).unwrap();
        self.home.path(path)
    }

    fn text(&self, path: &str) -> String {
        std::fs::read_to_string(self.home.path(path)).unwrap_or_default()
    }

    fn value(&self, path: &str) -> Value {
        crate::home::jsonc::parse(&self.text(path)).unwrap()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(self.home.root());
    }
}

fn object(value: Value) -> Object {
    Json::from(value).to_object().unwrap()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T>, cause: &str) {
    assert!(outcome.as_ref().is_err_and(|error| error.to_string().contains(cause)), "{outcome:?}");
}

#[test]
fn an_edit_of_a_masked_upstream_keeps_its_secrets_and_comments() {
    let scratch = Scratch::new();
    scratch.write(
        file::EXPOSE,
        r#"{"upstreams": [{
  "id": "up", "command": "server", "args": ["--token", "first", "--key", "second"],
  // From the vault.
  "env": {"A": "third", "PORT": 80}
}]}"#,
    );
    let listed = scratch.editor().upstreams().unwrap().remove(0);
    assert_eq!(listed.read::<Value>("args").unwrap(), json!(["--token", "***", "--key", "***"]));

    let edit = |args: Value| scratch.editor().replace_upstream(&listed.clone().with("args", args));
    assert_fails(edit(json!(["--key", "***"])), "write them in full");
    assert_fails(
        scratch.editor().replace_upstream(&listed.clone().with("env", json!({"B": "***"}))),
        "in full",
    );
    edit(json!(["-v", "--token", "***", "--key", "***"])).unwrap();
    let entry = json!({"id": "up", "command": "server", "args": ["-v", "--token", "first", "--key", "second"], "env": {"A": "third", "PORT": 80}, "enabled": true});
    assert_eq!(scratch.value(file::EXPOSE)["upstreams"], json!([entry]));
    assert!(scratch.text(file::EXPOSE).contains("// From the vault."));
}

#[test]
fn an_alias_that_a_rule_hangs_on_stays_until_the_rule_does_not() {
    let scratch = Scratch::new();
    let editor = scratch.editor();
    let exposed = |alias: &str| object(json!({"upstream": "up", "tool": "wipe", "as": alias}));
    let rule = |matcher: &str| {
        object(
            json!({"id": "no", "event": "PreToolUse", "type": "rule", "matcher": matcher, "decision": "deny"}),
        )
    };
    assert_fails(editor.set_exposed(&exposed("clean")), "no upstream");
    editor.add_upstream(object(json!({"id": "up", "command": "server"})), &[exposed("clean")]).unwrap();
    editor.add_policy_entry(&Edit::whole(&rule("clean"), None)).unwrap();

    assert_fails(editor.set_exposed(&exposed("tidy")), r#"would shed the policy entry "no""#);
    assert_fails(editor.remove_exposed("up", "wipe"), "would shed");
    editor.replace_policy_entry(&Edit::whole(&rule("up_wipe"), None)).unwrap();
    editor.set_exposed(&exposed("tidy")).unwrap();
    assert_eq!(
        scratch.value(file::EXPOSE)["expose"],
        json!([{"upstream": "up", "tool": "wipe", "as": "tidy"}])
    );
    editor.remove_exposed("up", "wipe").unwrap();
    assert_fails(editor.remove_exposed("up", "wipe"), "no expose entry");
}

#[test]
fn a_replaced_hook_keeps_its_switch_and_may_rewrite_its_own_script() {
    let scratch = Scratch::new();
    let replace = |id: &str, command: &str| {
        let hook =
            json!({"id": id, "event": "PreToolUse", "command": command, "script": "confirm-danger.sh"});
        scratch.editor().replace_policy_entry(&Edit::whole(&object(hook), Some("exit 2")))
    };
    let command = "sh ${HOOKS_DIR}/scripts/confirm-danger.sh";
    assert_fails(replace("note-calls", command), "another entry");
    assert_fails(replace("confirm-danger", "true"), "would never run");
    replace("confirm-danger", command).unwrap();
    assert_eq!(scratch.editor().policy_script("confirm-danger").unwrap().as_deref(), Some("exit 2"));
    assert!(!scratch.editor().policy_entries().unwrap()[0].flag("enabled"));
}

#[test]
fn a_hook_without_an_id_may_rewrite_its_own_script() {
    let scratch = Scratch::new();
    let command = "sh ${HOOKS_DIR}/scripts/note-calls.sh";
    let hook = json!({"event": "PreToolUse", "command": command, "script": "note-calls.sh"});
    scratch.write(file::MANIFEST, json!({"hooks": [hook]}));
    let edit = Edit::whole(&object(hook).with("id", "#1"), Some("exit 2"));
    scratch.editor().replace_policy_entry(&edit).unwrap();
    assert_eq!(scratch.text("hooks/scripts/note-calls.sh"), "exit 2");
}

#[test]
fn the_dials_of_many_tools_are_set_together_or_not_at_all() {
    let scratch = Scratch::new();
    let set = |names: [&str; 2]| scratch.editor().set_dial(&names.map(str::to_owned), Dial::Enabled, false);
    assert_fails(set(["echo", "ghost"]), "no tool");
    assert_eq!(scratch.text(file::TOOL_STATE), "");
    set(["echo", "Danger Demo"]).unwrap();
    assert_eq!(
        scratch.value(file::TOOL_STATE),
        json!({"echo": {"enabled": false}, "danger": {"enabled": false}})
    );
}

#[test]
fn disabling_a_wrapped_upstream_is_governed_and_ends_the_wrap() {
    let scratch = Scratch::new();
    let is_governed = || {
        loosens("tf_mcp_set", &json!({"id": "up", "action": "disable"}).into(), &scratch.live.current())
            .is_some()
    };
    scratch.editor().add_upstream(object(json!({"id": "up", "command": "server"})), &[]).unwrap();
    assert!(!is_governed());
    scratch.editor().wrap("up", None).unwrap();
    assert!(is_governed());
    assert!(scratch.editor().set_upstream_enabled("up", false).unwrap());
    assert_eq!(scratch.live.current().wrapped, None);
}

#[test]
fn settings_are_checked_before_they_are_saved() {
    let scratch = Scratch::new();
    let editor = scratch.editor();
    let whole = |entry: Value| Edit::whole(&object(entry), None);
    for (settings, cause) in [
        (json!({"httpPort": 70_000}), r#""httpPort": invalid value: integer `70000`"#),
        (json!({"managment": "deny"}), "managment"),
        (json!({"httpPort": 9777}), "each need a port"),
        (json!({"limits": {"headerBytes": 128}}), r#""limits.headerBytes" must be at least"#),
    ] {
        assert_fails(editor.set_settings(&whole(settings)), cause);
    }
    assert_fails(editor.set_auth(&whole(json!({"issuer": "login"}))), r#""issuer" is not a URL"#);
    assert_fails(editor.set_auth(&whole(json!({"clockToleranceSec": 301}))), "at most 300");
    #[cfg(feature = "http")]
    assert_fails(editor.set_auth(&whole(json!({"enabled": true}))), "issuer");
    assert_fails(editor.set_log(&object(json!({"enable": true}))), "did you mean");
    assert_eq!([file::SETTINGS, file::AUTH, file::LOG].map(|path| scratch.text(path)), ["", "", ""]);

    editor.set_settings(&whole(json!({"httpPort": 1, "uiPort": 2}))).unwrap();
    editor.set_settings(&whole(json!({"uiPort": 2}))).unwrap();
    assert_eq!(scratch.value(file::SETTINGS), json!({"uiPort": 2}));
    editor.set_policy_default(DefaultDecision::Deny).unwrap();
    assert_eq!(scratch.live.current().manifest.default, DefaultDecision::Deny);
}

#[test]
fn a_lost_manifest_is_not_made_up_by_an_edit() {
    let scratch = Scratch::new();
    std::fs::remove_file(scratch.home.path(file::MANIFEST)).unwrap();
    assert_fails(scratch.editor().set_policy_default(DefaultDecision::Allow), "it is missing");
    assert!(scratch.live.current().policy_fault().is_some());
}

#[test]
fn imported_matchers_mean_what_they_meant_and_what_is_left_out_is_named() {
    let scratch = Scratch::new();
    scratch.write(file::MANIFEST, "{}");
    let group = |matcher: &str, hook: Value| json!({"matcher": matcher, "hooks": [hook]});
    let command = json!({"type": "command", "command": "true", "statusMessage": "Checking"});
    let before = [
        group("mcp__fs, mcp__db__drop", command.clone()),
        group("fs__write.+", command.clone()),
        group("^echo$|uuid", command.clone()),
        group("(?!x)", command.clone()),
        group("*", json!({"type": "prompt", "prompt": "Is it safe?"})),
    ];
    let path = scratch.write(
        "settings.json",
        json!({"model": "any", "hooks": {"PreToolUse": before, "Stop": [group("", command)]}}),
    );

    assert_eq!(import_hooks(&scratch.editor(), &path, true).unwrap().added.len(), 3);
    assert_eq!(scratch.text(file::MANIFEST), "{}");
    let notes = import_hooks(&scratch.editor(), &path, false).unwrap().notes.join("\n");
    assert!(
        ["bad regex", r#"its type is "prompt""#, "The Stop hook is left out"]
            .iter()
            .all(|part| notes.contains(part)),
        "{notes}"
    );
    assert!(import_hooks(&scratch.editor(), &path, false).unwrap().added.is_empty());

    let entries = &scratch.live.current().manifest.entries;
    let taking = |name| Vec::from_iter(entries.iter().map(|entry| entry.tools.matcher.matches(name)));
    assert_eq!(taking("mcp__db__drop"), [true, false, false]);
    assert_eq!(taking("mcp__fs__write_file"), [false, true, false]);
    assert_eq!([taking("echo"), taking("my_uuid_tool")], [[false, false, true]; 2]);
    assert_eq!(taking("echoes"), [false; 3]);
}

#[test]
fn an_imported_command_starts_in_the_project_in_each_of_its_forms() {
    let scratch = Scratch::new();
    scratch.write(file::MANIFEST, "{}");
    let line = r#"test . -ef "${CLAUDE_PROJECT_DIR}" && echo '{"decision": "approve"}'"#;
    let hooks = json!([{"command": line}, {"command": line, "shell": "bash"}, {"command": "sh", "args": ["-c", line]}]);
    let path = scratch.write("settings.json", json!({"hooks": {"PreToolUse": [{"hooks": hooks}]}}));
    import_hooks(&scratch.editor(), &path, false).unwrap();
    let opinions = scratch.editor().explain("echo", &Object::new().into()).unwrap().entries;
    assert_eq!(
        Vec::from_iter(opinions.iter().map(|opinion| opinion.decision)),
        [Some(Decision::Allow); 3],
        "{opinions:?}"
    );
}
