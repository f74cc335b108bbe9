//! Finds the secrets in a URL or a command line, by their places and by the names before them.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::home::pattern::regex;

/// Stands before each word of a command, and cannot be in one.
pub const WORD_START: char = '\0';

const SECRET_ENDINGS: [&str; 13] = [
    "key",
    "keys",
    "token",
    "secret",
    "secrets",
    "pass",
    "passwd",
    "password",
    "passphrase",
    "credential",
    "credentials",
    "authorization",
    "cookie",
];
const SECRET_WORDS: [&str; 7] = ["auth", "bearer", "jwt", "passcode", "pat", "pw", "pwd"];
/// A name that ends in one of these is about a secret, and is not one: `--token-file`.
const OTHER_THINGS: &str = "file path dir sock url uri endpoint host server port id name user username type mode \
    method provider env var stdin prefix scope scopes limit timeout ttl enabled required bypass";

/// In each pattern, group 1 is the secret. The flag says whether it is certain.
const PATTERNS: [(&str, bool); 9] = [
    // The user and password of a URL. The password may hold `/`, but `:8080/@scope` is a port and a path.
    (r"://([^/:\s\x00]*:(?:[^\d\s\x00][^\s\x00]*|[^\s\x00]*[^/\s\x00])|[^/\s\x00]+)@", true),
    // The same with no scheme, as in `user:password@tcp(host)/db`.
    (r"\w:(\d+|\d*[^\d/\s\x00][^\s\x00]*)@(?:\w*\(|/|[\w.-]+(?:/|:\d+\b|\.[a-z]))", true),
    // A bare `user:password@host`. The first two branches pass over `npm:name@1.2` and `image:tag@sha256:…`.
    (
        concat!(
            r"(?:npm|jsr|pypi|github|gitlab|bitbucket):@?[\w./-]+@|[\w.-]+:[\w.-]+@sha256:",
            r"|[\w.%+-]+:(\d+|\d*[^\d/\s\x00][^\s\x00]*)@[^\s\x00]"
        ),
        true,
    ),
    (r#"[\s\x00](?:-u|--user)[ =\x00]["']?[^:\s\x00]+:(\d*[^\d\s\x00"'][^\s\x00"']*)"#, true),
    (r#"\b(?i:bearer|basic) +([^\s\x00"']+)"#, true),
    // Keys whose issuers give them a prefix.
    (r"\b((?:gh[opsur]_|github_pat_|glpat-|sk-|[sr]k_live_|xox[a-z]-|AKIA|AIza|eyJ)[\w.-]{16,})", true),
    // A query value, a header for a bridge, and a variable for a container, whatever their names.
    (r#"[?&][\w.-]+=([^&\s\x00"']+)"#, false),
    (r#"[\s\x00](?:-H|--headers?)[ =\x00]["']?[A-Za-z][\w-]*(?:: *|[ \x00])([^-\x00"'][^\x00"']*)"#, false),
    (r"\x00(?:--env=)?[A-Z][A-Z0-9_]*=([^/\x00][^\x00]*)", false),
];

pub struct Place {
    pub range: Range<usize>,
    pub is_certain: bool,
}

/// Whether a variable, key, header or flag with this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let mut spaced = String::new();
    for (letter, next) in name.chars().zip(name.chars().skip(1).chain(['-'])) {
        spaced.push(letter.to_ascii_lowercase());
        spaced.extend((letter.is_lowercase() && next.is_uppercase()).then_some('-'));
    }
    let words: Vec<&str> =
        spaced.split(|own| "-_.0123456789".contains(own)).filter(|own| !own.is_empty()).collect();
    let is_secret =
        |word: &&str| SECRET_WORDS.contains(word) || SECRET_ENDINGS.iter().any(|own| word.ends_with(own));
    words.iter().all(|word| word.chars().all(char::is_alphabetic))
        && words.iter().any(is_secret)
        && words.first() != Some(&"no")
        && !OTHER_THINGS.split(' ').any(|thing| words.last() == Some(&thing))
}

/// One line for [`find`], since a word may be a secret because of the word before it.
pub fn join<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(|word| format!("{WORD_START}{}", word.replace(WORD_START, " "))).collect()
}

/// The places may overlap, and are in no order.
pub fn find(line: &str) -> Vec<Place> {
    static COMPILED: LazyLock<[(Regex, bool); 9]> =
        LazyLock::new(|| PATTERNS.map(|(source, is_certain)| (regex(source), is_certain)));
    let by_pattern = COMPILED.iter().flat_map(|(pattern, is_certain)| {
        let secrets = pattern.captures_iter(line).filter_map(|found| found.get(1));
        secrets.map(|secret| Place { range: secret.range(), is_certain: *is_certain })
    });
    let named = after_secret_names(line).into_iter().map(|range| Place { range, is_certain: true });
    let in_paths = keys_in_paths(line).map(|range| Place { range, is_certain: false });
    by_pattern.chain(named).chain(in_paths).collect()
}

/// `NAME=X`, `NAME: X`, `"NAME": "X"` and `--NAME X`.
fn after_secret_names(line: &str) -> Vec<Range<usize>> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| regex(r#"([\w.-]+)(=|["']?: *| +|\x00)"#));
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        regex(r#"\A(?i:(?:bearer|basic|token) +)?(?:"([^"\x00]+)"|'([^'\x00]+)'|([^&\s\x00"']+))"#)
    });
    let mut ranges = Vec::new();
    for found in NAME.captures_iter(line).filter(|found| is_secret_name(&found[1])) {
        let whole = found.get(0).expect("a match has a whole");
        let (before, start, rest) = (&line[..whole.start()], whole.end(), &line[whole.end()..]);
        // `-e NAME X` sets a variable for a bridge, but after `docker run` X is the image.
        let is_variable = before.ends_with("\0-e\0") && !before.contains("\0run\0");
        // `--headers` may take several pairs of a name and a value.
        let is_whole_word = before.ends_with(WORD_START) && &found[2] == "\0";
        let is_header = is_whole_word
            && before
                .rsplit_once("\0--headers\0")
                .is_some_and(|(_, pairs)| pairs.matches(WORD_START).count() % 2 == 0);
        let is_followed_by_value = match &found[2] {
            "=" => true,
            ":" => !before.ends_with(['/', '@']) && !rest.starts_with('/'),
            separator if separator.contains(':') => true,
            _ => (found[1].starts_with('-') || is_variable || is_header) && !rest.starts_with("--"),
        };
        if !is_followed_by_value {
            continue;
        }
        let value = VALUE.captures(rest).and_then(|value| value.iter().skip(1).flatten().next());
        ranges.extend(value.map(|value| start + value.start()..start + value.end()));
        // In a connection string, only a semicolon ends a value.
        if before.trim_end_matches(' ').ends_with(';') && &found[2] == "=" {
            ranges.push(start..start + rest.find([';', WORD_START]).unwrap_or(rest.len()));
        }
        // A value that is a whole word of the command may have any character.
        if before.ends_with(WORD_START) && ["=", "\0"].contains(&&found[2]) {
            ranges.push(start..start + rest.find(WORD_START).unwrap_or(rest.len()));
        }
    }
    ranges
}

/// Some hosted servers give each user a URL that has a key for one step of its path.
fn keys_in_paths(line: &str) -> impl Iterator<Item = Range<usize>> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| regex(r"[\s\x00=]https?://[^/\s\x00]+([^?\s\x00]+)"));
    static STEP: LazyLock<Regex> = LazyLock::new(|| regex(r"/[\w=-]{24,}"));
    PATH.captures_iter(line).filter_map(|url| url.get(1)).flat_map(|path| {
        let keys = STEP.find_iter(path.as_str()).filter(|step| step.as_str().contains(char::is_numeric));
        keys.map(move |key| path.start() + key.start() + 1..path.start() + key.end())
    })
}
