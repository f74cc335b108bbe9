//! Finds the secrets in a URL or a command line, by their places and by the names before them.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use crate::home::{Config, Secrets};
use crate::wire::Json;

/// How the name of a secret ends. One that only has such a word in it, as `--token-file` does, names something else.
const NAME: &str = r"(?:key|token|secret|passw(?:or)?d|passphrase|credentials?|authorization|cookie|(?:\b|_)(?:auth|pass|pat|pwd))";
const SCHEME: &str = r"(?:(?:bearer|basic|token) +)?";
const VALUE: &str = r#"("[^"\s][^"]*"|'[^'\s][^']*'|[^&\s"']+)"#;

fn regex(source: &str) -> Regex {
    Regex::new(source).expect("the regex is valid")
}

/// Whether the value of a key or flag with this name is a secret.
pub fn names_secret(name: &str) -> bool {
    static ENDING: LazyLock<Regex> = LazyLock::new(|| regex(&format!(r"(?i)\A[\w.-]*{NAME}\z")));
    ENDING.is_match(name) && !name.starts_with("--no-")
}

pub fn mask_value(value: &str) -> &str {
    static REFERENCES: LazyLock<Regex> =
        LazyLock::new(|| regex(&format!(r"(?i)\A{SCHEME}(\$?\$\{{\w+\}})+\z")));
    if REFERENCES.is_match(value) { value } else { Secrets::MASK }
}

/// Masks a URL's password, query values and keys in its path, and what follows a name such as `--api-key`.
pub fn mask_line(line: &str, config: &Config) -> String {
    static PLACES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r"(://)([^/\s]+)(@)".to_owned(),
            r#"([?&][\w.-]+=)([^&\s"']+)()"#.to_owned(),
            format!(r#"(?i)((?:{NAME}(?:=|: +|": *)|(?:key|token|secret):|(?:\A|\s)-[\w-]*{NAME} +){SCHEME}){VALUE}()"#),
            r#"(?i)(\b(?:bearer|basic) +)([^\s"']+)()"#.to_owned(),
        ]
        .map(|source| regex(&source))
    });
    let mask = |found: &Captures<'_>| {
        let quote = found[2].get(..1).filter(|first| ["\"", "'"].contains(first)).unwrap_or_default();
        format!("{}{quote}{}{quote}{}", &found[1], mask_value(found[2].trim_matches(['"', '\''])), &found[3])
    };
    let line = PLACES.iter().fold(mask_path(line), |line, place| place.replace_all(&line, mask).into_owned());
    config.mask(&line)
}

/// Some hosted servers give each user a URL with a key for one step of its path.
fn mask_path(line: &str) -> String {
    static KEY: LazyLock<Regex> = LazyLock::new(|| regex(r"\A[\w=-]{24,}(\z|\?)"));
    if !line.starts_with("http://") && !line.starts_with("https://") {
        return line.to_owned();
    }
    let steps =
        line.split('/').map(|step| match KEY.find(step).map(|key| key.as_str().trim_end_matches('?')) {
            Some(key) if key.contains(|letter: char| letter.is_ascii_digit()) => {
                step.replacen(key, Secrets::MASK, 1)
            }
            _ => step.to_owned(),
        });
    steps.collect::<Vec<_>>().join("/")
}

pub fn mask_args(args: &[Json], config: &Config) -> Vec<Json> {
    let flags = [None].into_iter().chain(args.iter().map(Json::as_str));
    let masked = args.iter().zip(flags).map(|(arg, flag)| {
        let text = arg.as_str().unwrap_or_else(|| arg.text().into());
        let shown = match secret_start(&text, &flag.unwrap_or_default()) {
            Some(start) => format!("{}{}", &text[..start], mask_value(&text[start..])),
            None => mask_line(&text, config),
        };
        if shown == text { arg.clone() } else { shown.into() }
    });
    masked.collect()
}

/// Where a secret starts that takes up the rest of `arg`, which comes after `flag`. A variable for a container and a
/// header for a bridge count whatever their names, as they do in `env` and `headers`.
fn secret_start(arg: &str, flag: &str) -> Option<usize> {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| regex(r"\A((?:--env=)?[A-Z][A-Z0-9_]*=)[^$/]"));
    static HEADER: LazyLock<Regex> = LazyLock::new(|| regex(&format!(r"(?i)\A([\w-]+: *{SCHEME}).")));
    let after = |start: &Regex| start.captures(arg).map(|found| found[1].len());
    match arg.split_once('=') {
        _ if flag.starts_with('-') && names_secret(flag) && !arg.starts_with("--") => Some(0),
        _ if ["-H", "--header"].contains(&flag) => after(&HEADER),
        Some((name, value)) if names_secret(name) && !value.is_empty() => Some(name.len() + 1),
        _ => after(&VARIABLE),
    }
}
