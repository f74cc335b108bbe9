//! Regular expressions in config files. They are compiled as the file is read, so a bad one has a line number.

use std::ops::Range;

use regex_lite::{Regex, RegexBuilder};
use serde::Deserialize;

use super::ConfigError;

/// For our own regular expressions.
pub fn regex(source: &str) -> Regex {
    Regex::new(source).expect("the regex is valid")
}

fn is_literal(character: char) -> bool {
    !r"\.+*?()|[]{}^$".contains(character)
}

/// Selects tools by a whole name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Option<String>")]
pub enum Matcher {
    #[default]
    All,
    OneOf(Vec<String>),
    Regex(Pattern),
}

impl TryFrom<Option<String>> for Matcher {
    type Error = ConfigError;

    fn try_from(source: Option<String>) -> Result<Matcher, ConfigError> {
        Ok(match source.as_deref() {
            None | Some("" | "*") => Matcher::All,
            Some(names) if names.chars().all(|character| is_literal(character) || character == '|') => {
                Matcher::OneOf(names.split('|').map(str::to_owned).collect())
            }
            // A line break in a tool's name must not take it out of `.*`.
            Some(source) => Matcher::Regex(Pattern::compile(source, true)?),
        })
    }
}

impl Matcher {
    pub fn matches(&self, name: &str) -> bool {
        match self {
            Matcher::All => true,
            Matcher::OneOf(names) => names.iter().any(|candidate| candidate == name),
            Matcher::Regex(pattern) => pattern.covers(name),
        }
    }

    /// Every name that it takes starts with one of these.
    pub fn prefixes(&self) -> Vec<&str> {
        match self {
            Matcher::All => vec![""],
            Matcher::OneOf(names) => names.iter().map(String::as_str).collect(),
            Matcher::Regex(pattern) => vec![&pattern.prefix],
        }
    }

    /// Whether it has a `*` that repeats one plain character, as in `fs_write*`.
    pub fn looks_like_a_glob(&self) -> bool {
        let Matcher::Regex(pattern) = self else { return false };
        pattern.source().split('*').rev().skip(1).any(|before| before.ends_with(is_literal))
    }

    /// For `except`, where an empty text takes nothing out.
    pub(super) fn exception<'de, D: serde::Deserializer<'de>>(
        source: D,
    ) -> Result<Option<Matcher>, D::Error> {
        let source = Option::<String>::deserialize(source)?.filter(|source| !source.is_empty());
        source.map(|source| Matcher::try_from(Some(source)).map_err(serde::de::Error::custom)).transpose()
    }
}

/// A regular expression for values and results.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    anywhere: Regex,
    whole: Regex,
    /// What every match starts with. Looking for it first is hundreds of times faster than the regex engine.
    prefix: String,
}

impl TryFrom<String> for Pattern {
    type Error = ConfigError;

    fn try_from(source: String) -> Result<Pattern, ConfigError> {
        Pattern::compile(&source, false)
    }
}

/// Whether a `|` may stand outside all groups. Escapes, classes and comments could hide a bracket, so they say yes.
fn may_branch_at_the_top(source: &str) -> bool {
    let mut depth = 0;
    let is_at_the_top = |character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        character == '|' && depth == 0
    };
    source.contains('|') && (source.contains(['\\', '[', '#']) || source.chars().any(is_at_the_top))
}

fn required_prefix(source: &str) -> &str {
    if may_branch_at_the_top(source) {
        return "";
    }
    let source = source.trim_start_matches('^').trim_start_matches(r"\b");
    let (prefix, rest) =
        source.split_at(source.find(|character| !is_literal(character)).unwrap_or(source.len()));
    // Repetitions stack, as in `b+*`, and reach past flags, as in `b(?i)?`.
    let is_last_optional = rest.starts_with(['?', '*', '{', '+', '(']);
    if is_last_optional {
        &prefix[..prefix.floor_char_boundary(prefix.len().saturating_sub(1))]
    } else {
        prefix
    }
}

impl Pattern {
    fn compile(source: &str, dot_matches_newline: bool) -> Result<Pattern, ConfigError> {
        let compile = |text: &str| {
            let regex = RegexBuilder::new(text).dot_matches_new_line(dot_matches_newline).build();
            regex.map_err(|error| ConfigError::Invalid(format!("bad regex {source:?}: {error}")))
        };
        // On its own first, or `a)|(b` would pass by closing our group.
        let (anywhere, whole) = (compile(source)?, compile(&format!(r"\A(?:{source})\z"))?);
        Ok(Pattern { anywhere, whole, prefix: required_prefix(source).to_owned() })
    }

    /// The first match that starts at or after `from`.
    pub fn find(&self, text: &str, from: usize) -> Option<Range<usize>> {
        let candidate = from + memchr::memmem::find(text.as_bytes().get(from..)?, self.prefix.as_bytes())?;
        self.anywhere.find_at(text, candidate).map(|found| found.range())
    }

    pub fn source(&self) -> &str {
        self.anywhere.as_str()
    }

    /// Whether it matches all of `text`.
    pub fn covers(&self, text: &str) -> bool {
        text.starts_with(&self.prefix) && self.whole.is_match(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matcher_takes_whole_names_only() {
        let matches = |source: &str, name| Matcher::try_from(Some(source.to_owned())).unwrap().matches(name);
        assert!(matches("a|b.*", "b\nc") && matches("a|b", "b") && matches("*", "x"));
        assert!(!matches("a|b.*", "ab") && !matches("a|b", "ab"));
        assert!(Matcher::try_from(Some("a)|(b".to_owned())).is_err());
    }

    #[test]
    fn the_prefix_never_changes_what_is_found() {
        for source in [
            "ab?c", "ab*", "é{0,1}c", r"\bab\w+", "^ab", "ab|c", "(?i)AB", "a+b", r"\b?ab", "", "ab+*",
            "ab(?i)?", "a(b|c)", "x(a)|c", r"x\(|c", "x[(]|c",
        ] {
            let (pattern, plain) =
                (Pattern::try_from(source.to_owned()).unwrap(), Regex::new(source).unwrap());
            for text in ["", "ac", "xab abc", "c", "éc", "aab", "abx"] {
                assert_eq!(
                    pattern.find(text, 0),
                    plain.find(text).map(|found| found.range()),
                    "{source} {text}"
                );
            }
        }
    }
}
