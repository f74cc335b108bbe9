//! A client's config as text: reading it, and changing single servers while all else stays as it is.

use std::borrow::Cow;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use regex_lite::Captures;
use serde::{Deserialize, Serialize};

use crate::home::edit::Document;
use crate::home::{ConfigError, jsonc, regex};
use crate::manage::entry_list;
use crate::wire::Object;
use crate::wire::scan::{self, Tree};

/// Stands for `\u` in an escape that the parser must not see. Unicode reserves it for such uses.
const HIDDEN: char = '\u{fdd0}';

/// Where a server stands in a file.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The keys that lead to its table.
    pub table: Vec<String>,
    pub name: String,
}

/// A server's new fields, or `None` to take it out.
pub type Change = (Place, Option<Object>);

pub fn in_file(path: &Path, cause: impl Into<ConfigError>) -> ConfigError {
    cause.into().within(path.display())
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>, ConfigError> {
    std::fs::read_to_string(path).map(Some).or_else(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(None),
        ErrorKind::InvalidData => Err(in_file(path, "it is not UTF-8; save it as UTF-8")),
        _ => Err(in_file(path, error)),
    })
}

/// `path` with its links resolved, if it exists.
pub fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// What is in `folder`, in order. Nothing, if it cannot be read.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|child| child.path()));
    paths.sort();
    paths
}

/// Whether two entries say the same, or are both absent.
pub fn is_same(a: Option<&Object>, b: Option<&Object>) -> bool {
    let canonical = |entry: &Object| Tree::of(&entry.into()).canonical();
    a.map(canonical) == b.map(canonical)
}

pub fn parse_json(text: &str) -> Result<Object, ConfigError> {
    jsonc::parse(&parsable(text))
}

/// Changes only the fields that differ, so that the others keep their comments.
pub fn edit_json(text: &str, changes: &[Change]) -> Result<String, ConfigError> {
    let document = Document::parse(&parsable(text))?;
    for (place, fields) in changes {
        let table = place.table.iter().fold(document.root(), |outer, key| outer.object_value_or_set(key));
        match fields {
            Some(fields) => {
                entry_list::overwrite_keeping_nulls(&table.object_value_or_set(&place.name), fields)
            }
            None => entry_list::remove(&table, &place.name),
        }
    }
    Ok(document.to_string().replace(HIDDEN, r"\u"))
}

fn parsable(text: &str) -> Cow<'_, str> {
    // Editors create the file before there is anything to put in it.
    if text.trim_start_matches(jsonc::BYTE_ORDER_MARK).trim().is_empty() {
        return "{}\n".into();
    }
    // Claude Code cuts texts in its history anywhere, and so leaves halves of surrogate pairs, which are not valid.
    if !scan::has_half_surrogate(text) {
        return text.into();
    }
    let escape = regex(r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|\\u(d[89a-f]..)");
    escape.replace_all(text, |found: &Captures<'_>| {
        found.get(1).map_or(found[0].to_owned(), |half| format!("{HIDDEN}{}", half.as_str()))
    })
}
