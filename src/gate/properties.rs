//! Properties of hook verdicts, rules and redaction.

use std::sync::Arc;

use serde_json::Value;

use super::{Caller, Front, GateIo, HookCall, HookOutput, Node, Redactor, Ruling, ToolPolicy};
use crate::catalog::Identity;
use crate::fuzz::{Property, two_texts};
use crate::home::manifest::Manifest;
use crate::home::{self, Config, jsonc};
use crate::wire::scan::{self, Token, Tree};
use crate::wire::{Json, Object};

pub const ALL: &[Property] = &[
    Property {
        name: "verdict",
        check: only_a_clean_and_plain_yes_allows,
        examples: &[
            "0\nWelcome\n {\"hookSpecificOutput\":{\"permissionDecision\":\"allow\",\"updatedInput\":{\"a\":1}}}",
            "0\n{\"decision\":\"approve\",\"continue\":false,\"permissionDecision\":\"ask\"}",
            "0\n{\"hookSpecificOutput\":[\"allow\"]}",
            "2\n\u{feff}{\"decision\":\"block\",\"reason\":\"deny\"}",
        ],
    },
    Property {
        name: "rule",
        check: what_a_rule_allows_it_would_deny_and_its_opposite_would_not,
        examples: &[
            "{\"/a\":{\"under\":\"/srv\"}}\n{\"a\":[\"/srv/x\",\"/srv/../srv/y\"]}",
            "{\"*\":{\"not\":{\"matches\":\"a.*\"}}}\n{\"b\":{\"A\":\"\\u0062\"},\"c\":[]}",
            "{\"/a/0\":{\"oneOf\":[1.0,\"x\",{\"k\":[null]}]}}\n{\"a\":[1],\"b\":{\"K\":true}}",
            "{\"/a\":{\"equals\":[1,{\"k\":2}]}}\n{\"a\":[1e0, {\"k\":2}]}",
        ],
    },
    Property {
        name: "redaction",
        check: no_spelling_of_a_secret_survives,
        examples: &[r#"{"sk-a":["x s\u006b-b y",{"type":"sk-c","data":"sk-d"}],"blob":"c2stZQ==","n":1}"#],
    },
];

/// Gives every hook this output, on a machine with no links.
struct Rigged(HookOutput);

impl GateIo for Rigged {
    fn run_hooks(&self, hooks: Vec<HookCall<'_>>) -> Vec<Result<HookOutput, String>> {
        hooks.iter().map(|_| Ok(self.0.clone())).collect()
    }

    fn look(&self, _path: &str) -> Node {
        Node::Plain
    }

    fn loosens(&self, _arguments: &Json) -> Option<String> {
        None
    }
}

/// Whether a call runs under a policy of one entry. `None` if the policy is invalid.
fn runs(default: &str, entry: &str, arguments: &Json, output: &HookOutput) -> Option<bool> {
    let mut config = Config::clone(&home::properties::EMPTY);
    let manifest = format!(r#"{{"default": "{default}", "hooks": [{{"event": "PreToolUse", {entry}}}]}}"#);
    config.manifest = Arc::new(jsonc::parse(&manifest).ok()?);
    let tool = Identity { id: "t".into(), own_names: vec!["t".into()], ..Identity::default() };
    let (caller, io) = (Caller::local(Front::Stdio, Vec::new()), Rigged(output.clone()));
    Some(matches!(
        ToolPolicy::new(&config, &tool).judge(&caller, arguments.clone(), true, &io).ruling,
        Ruling::Allow(_)
    ))
}

fn only_a_clean_and_plain_yes_allows(input: &[u8]) {
    let Some((Ok(code), stdout)) = two_texts(input).map(|(code, stdout)| (code.parse(), stdout)) else {
        return;
    };
    let output = HookOutput { code, stdout: stdout.to_owned(), stderr: String::new() };
    let runs = |default| runs(default, r#""command": "hook""#, &Object::new().into(), &output).unwrap();
    let lines = stdout.trim_start_matches('\u{feff}').split_inclusive('\n');
    let json: String = lines.skip_while(|line| !line.trim_start().starts_with('{')).collect();
    if !runs("allow") {
        return assert!(!runs("deny"));
    }
    assert!(code == 0 && (json.is_empty() || Json::parse(&json).is_ok()));
    // `Value` cannot hold all of JSON.
    let Ok(said) = serde_json::from_str::<Value>(if json.is_empty() { "{}" } else { &json }) else { return };
    let words =
        [&said["hookSpecificOutput"]["permissionDecision"], &said["permissionDecision"], &said["decision"]];
    let words = Vec::from_iter(words.into_iter().filter(|word| !word.is_null()));
    assert!(said["continue"] != false && words.iter().all(|word| *word == "allow" || *word == "approve"));
    assert_eq!(runs("deny"), !words.is_empty());
}

/// A rule's `when`, and arguments that would reach the gate.
fn conditions_and_arguments(input: &[u8]) -> Option<(Object, Json)> {
    let (when, arguments) = two_texts(input)?;
    let (when, arguments) = (serde_json::from_str(when).ok()?, Json::parse(arguments).ok()?);
    let is_refused =
        scan::repeated_key(arguments.text()).is_some() || scan::nests_deeper(arguments.text(), 128);
    (!is_refused).then_some((when, arguments))
}

fn what_a_rule_allows_it_would_deny_and_its_opposite_would_not(input: &[u8]) {
    let Some((when, arguments)) = conditions_and_arguments(input) else { return };
    let holds = |decision: &str, when: &Object, arguments: &Json| {
        let rule = format!(r#""type": "rule", "decision": "{decision}", "when": {}"#, Json::from(when));
        let default = if decision == "allow" { "deny" } else { "allow" };
        runs(default, &rule, arguments, &HookOutput::default()).map(|runs| runs == (decision == "allow"))
    };
    let respelt = Tree::of(&arguments).canonical();
    let (allows, denies) = (holds("allow", &when, &arguments), holds("deny", &when, &arguments));
    assert_eq!((allows, denies), (holds("allow", &when, &respelt), holds("deny", &when, &respelt)));
    if allows == Some(true) {
        assert_eq!(denies, Some(true));
        for (selector, test) in when.iter() {
            let opposite = Object::new().with(selector.to_owned(), Object::new().with("not", test));
            assert_ne!(holds("deny", &opposite, &arguments), Some(true));
        }
    }
}

fn no_spelling_of_a_secret_survives(input: &[u8]) {
    let Ok(content) = serde_json::from_slice::<Json>(input) else { return };
    let manifest = r#"{"hooks": [{"event": "PostToolUse", "type": "rule", "redact": ["sk-"]}]}"#;
    let manifest: Manifest = jsonc::parse(manifest).unwrap();
    let redactor = Redactor::new(manifest.entries.iter().map(AsRef::as_ref));
    let redacted = Json::from(redactor.fields(Object::new().with("structuredContent", content)));
    Json::parse(redacted.text()).unwrap();
    for (_, token) in scan::tokens(redacted.text()) {
        assert!(
            !matches!(token, Token::Key(text) | Token::Text(text) if scan::unquote(text).contains("sk-"))
        );
    }
}
