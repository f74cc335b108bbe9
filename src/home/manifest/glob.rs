//! The values of `under` and `glob`. A folder is the glob of all that is in it.

use serde::{Deserialize, Deserializer, de};

use super::Strings;
use crate::home::ConfigError::{self, Invalid};
use crate::home::{Home, Variables};

#[derive(Clone, Debug)]
pub struct Glob {
    /// As the manifest has it.
    pub written: String,
    /// It starts with `!`, and takes its matches out of those of the others.
    pub is_exception: bool,
    /// The part before the first wildcard, in which links are followed. A relative one starts at the project.
    pub folder: String,
    /// The part from the first wildcard on.
    pub rest: String,
    /// For a value that is no path. `None` if only a path can be meant.
    pub text: Option<String>,
}

impl Glob {
    pub(super) fn folders<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<Glob>, D::Error> {
        let folders = Strings::deserialize(source)?.0.into_iter().map(Glob::folder);
        folders.collect::<Result<_, _>>().map_err(de::Error::custom)
    }

    pub(super) fn patterns<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<Glob>, D::Error> {
        let globs = Strings::deserialize(source)?.0.into_iter().map(Glob::pattern);
        let globs: Vec<Glob> = globs.collect::<Result<_, _>>().map_err(de::Error::custom)?;
        if globs.iter().all(|glob| glob.is_exception) {
            return Err(de::Error::custom(r#""glob" needs a pattern that does not start with "!""#));
        }
        Ok(globs)
    }

    fn folder(written: String) -> Result<Glob, ConfigError> {
        let is_relative = || Invalid(format!(r#""under" needs an absolute path, not {written:?}"#));
        let folder = expand_folder(&written)?.ok_or_else(is_relative)?;
        Ok(Glob { written, is_exception: false, folder, rest: "**".to_owned(), text: None })
    }

    fn pattern(written: String) -> Result<Glob, ConfigError> {
        let pattern = written.strip_prefix('!').unwrap_or(&written);
        // Taken as plain text, they would make a rule that matches nothing. An IPv6 host has its brackets.
        let has_braces = pattern.matches('{').count() > pattern.matches("${").count();
        if has_braces || pattern.contains('[') && !pattern.starts_with("[:") || pattern.is_empty() {
            let advice = "use *, ** and ?, and a list for choices";
            return Err(Invalid(format!("the glob {written:?} is not valid; {advice}")));
        }
        // As in `.gitignore`, a closing slash means a folder with all that is in it.
        let pattern = &if pattern.ends_with('/') { format!("{pattern}**") } else { pattern.to_owned() };
        let pattern =
            &pattern.strip_prefix("./").map_or(pattern.clone(), |below| format!("${{PROJECT_DIR}}/{below}"));
        let wildcard = pattern.find(['*', '?']);
        let (start, rest) = pattern
            .split_at(wildcard.map_or(pattern.len(), |at| pattern[..at].rfind('/').map_or(0, |at| at + 1)));
        let (folder, rest, text) = match expand_folder(start)? {
            Some(folder) => (folder, expand(rest)?, None),
            None => {
                let text = expand(pattern)?;
                let rest = format!("**/{text}");
                ("/".to_owned(), rest, Some(text).filter(|text| !text.starts_with("**/")))
            }
        };
        Ok(Glob { is_exception: written.starts_with('!'), written, folder, rest, text })
    }
}

/// `None` if `written` is a relative path.
fn expand_folder(written: &str) -> Result<Option<String>, ConfigError> {
    let (first, below) = written.split_at(written.find('/').unwrap_or(written.len()));
    let start = match first {
        "${PROJECT_DIR}" | "${CLAUDE_PROJECT_DIR}" => return Ok(Some(format!(".{}", expand(below)?))),
        "~" => std::env::home_dir().ok_or("there is no user folder for ~")?.to_string_lossy().into_owned(),
        _ => expand(first)?,
    };
    // An empty variable must not turn its folder into the root.
    let is_absolute = start.starts_with('/') || written.starts_with('/');
    Ok(is_absolute.then_some(start + &expand(below)?))
}

fn expand(text: &str) -> Result<String, ConfigError> {
    if text.contains('$') { Variables::new(&Home::none()).expand(text) } else { Ok(text.to_owned()) }
}
