//! Properties of variable expansion, masking, patterns and config files.

use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::edit::{self, Document};
use super::{Config, Home, Live, Overrides, Pattern, Secrets, Variables, jsonc};
use crate::fuzz::{Property, two_texts};

pub const ALL: &[Property] = &[
    Property {
        name: "expansion",
        check: only_named_variables_are_read_and_secrets_are_masked,
        examples: &[
            "hunter22\né${PROJECT_DIR}/${TF_UNSET:-a b}$X ${} $${a} ${",
            "Bearer abcabcabc\nabc${TF_UNSET}",
        ],
    },
    Property {
        name: "pattern",
        check: a_pattern_finds_what_its_regex_finds,
        examples: &["\\bsk-\\w+é{0,1}\nx sk-1é", "^ab?c*(d|e)$\nacd", "(?i)a+b[^c]\nAAB\n", "ab(?x) ?\na"],
    },
    Property {
        name: "config",
        check: an_edit_changes_only_what_it_sets,
        examples: &[
            "\u{feff}// é\r\n{\r\n \"a\": [1, /* , */ 2, ],\r\n \"b\": \"// ,]\", // last\r\n}\r\n",
            r#"{"new":{"\u0061":-1e3},"c":null}"#,
        ],
    },
];

/// The configuration of a home that cannot exist.
pub static EMPTY: LazyLock<Arc<Config>> = LazyLock::new(|| {
    Live::open(Home::locate(Some("/dev/null/home".into())).unwrap(), Overrides::default(), drop).last()
});

fn only_named_variables_are_read_and_secrets_are_masked(input: &[u8]) {
    let Some((secret, text)) = two_texts(input) else { return };
    let expand = |text: &str| Variables::new(&EMPTY.home).expand(text);
    assert_eq!(expand(&text.replace("${", "$${")).unwrap(), text);
    if Variables::named_in(text).next().is_none() {
        assert_eq!(expand(text).unwrap(), text.replace("$${", "${"));
    }
    if let Err(cause) = expand(text) {
        assert!(Variables::named_in(text).any(|name| cause.to_string().contains(name)));
    }
    let mut secrets = Secrets::default();
    secrets.add(secret);
    if secret.len() >= 6 && !secret.contains('*') {
        assert!(!secrets.mask(&[text, secret, secret, text].concat()).contains(secret));
    }
}

fn a_pattern_finds_what_its_regex_finds(input: &[u8]) {
    let Some((source, text)) = two_texts(input) else { return };
    let Ok(plain) = regex_lite::RegexBuilder::new(source).size_limit(1 << 14).build() else { return };
    let Ok(pattern) = Pattern::try_from(source.to_owned()) else { return };
    let found = plain.find(text).map(|found| found.range());
    assert_eq!(pattern.find(text, 0), found);
    assert!(if pattern.covers(text) { found.is_some() } else { found != Some(0..text.len()) });
}

fn an_edit_changes_only_what_it_sets(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let Ok(mut expected) = jsonc::parse::<Value>(text) else { return };
    assert!(serde_json::from_str::<Value>(text).ok().is_none_or(|plain| plain == expected));
    let document = Document::parse(text).unwrap();
    assert_eq!(jsonc::parse::<Value>(&document.to_string()).unwrap(), expected);
    edit::set(&document.root(), "new", text);
    expected["new"] = text.into();
    assert_eq!(jsonc::parse::<Value>(&document.to_string()).unwrap(), expected);
}
