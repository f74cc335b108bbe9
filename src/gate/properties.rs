//! Properties of hook verdicts, rules and redaction.

mod addresses;
mod ledger;
mod paths;

use std::sync::Arc;

use serde_json::Value;

use super::{Caller, Front, GateIo, HookCall, HookFault, HookOutput, Node, Redactor, Ruling, ToolPolicy};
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
            "{\"@paths\":{\"glob\":[\"**/*.rs\",\"!/srv/a/**\"]}}\n{\"path\":\"/srv/b.rs\",\"x\":[\"file:///c.rs\"]}",
            "{\"@destinations\":{\"not\":{\"glob\":\"*.b.c\"}}}\n{\"to\":\"e@d.f\",\"url\":\"https://g.h/\"}",
            "{\"/a\":{\"equals\":[1,{\"k\":2}]}}\n{\"a\":[1e0, {\"k\":2}]}",
        ],
    },
    Property {
        name: "path",
        check: paths::a_rule_holds_wherever_the_system_would_open_the_path,
        examples: &[
            "/a/l>../dény /dény/f\n/a/./l//f",
            "/dény/out>/a /a/b /c>/dény/out\n/c/b",
            "/a/b/c /l>a/b/c /dény/f\n/l/../../../dény/f",
            "^/dény/f /A/l>/DÉNY\n/a/L/F",
            "^/dény/out>/a /a/b\n/De\u{301}ny/OUT/b",
            "/a/b /dény/l>../a/new\n/a/b",
        ],
    },
    Property {
        name: "glob",
        check: paths::a_glob_matches_what_its_regex_matches,
        examples: &["/a/**/b*c/?\n/a/x/y/bcbc/d", "/**/*.e*/**\n/a/.env", "/a*/**/**/a/b\n/a/a/a/b/a/b"],
    },
    Property {
        name: "destination",
        check: addresses::no_text_around_a_link_or_an_address_hides_it,
        examples: &[
            "see (https://a.b:80/c?d), \"x\"@y.z\n<a href='//q.r'>www.s.t</a>",
            "http:\\\\u:p@[::1]\n@é。x, ftp:",
        ],
    },
    Property {
        name: "host",
        check: addresses::parsers_agree_on_a_host_that_is_not_in_doubt,
        examples: &[
            "u:p@A.example.com.:80/a?b#c",
            "a.com\\@b.com",
            "a.com\t.b.com#@c.com",
            "[::1]:1/%2e 0x7f.1",
        ],
    },
    Property {
        name: "limit",
        check: ledger::no_window_holds_more_calls_than_the_limit_and_none_waits_much_longer,
        examples: &["\0\0\x01 aaaaaaa~~~~~~\0\0\0\0\0\0 !!!!!!!!!!!!!!!!!!!!!!!!zzzzzzzzzzzzz\x01\x01\x01"],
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
    fn run_hooks(&self, hooks: Vec<HookCall<'_>>) -> Vec<Result<HookOutput, HookFault>> {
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
    runs_with(default, entry, arguments, &Rigged(output.clone()))
}

fn runs_with(default: &str, entry: &str, arguments: &Json, io: &dyn GateIo) -> Option<bool> {
    let mut config = Config::clone(&home::properties::EMPTY);
    let manifest = format!(r#"{{"default": "{default}", "hooks": [{{"event": "PreToolUse", {entry}}}]}}"#);
    config.manifest = Arc::new(jsonc::parse(&manifest).ok()?);
    let tool = Identity { id: "t".into(), own_names: vec!["t".into()], ..Identity::default() };
    let caller = Caller::local(Front::Stdio, Vec::new());
    Some(matches!(
        ToolPolicy::new(&config, &tool).judge(&caller, arguments.clone(), true, io).ruling,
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
    let is_refused = scan::has_half_surrogate(arguments.text())
        || scan::repeated_key(arguments.text()).is_some()
        || scan::nests_deeper(arguments.text(), 128);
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
