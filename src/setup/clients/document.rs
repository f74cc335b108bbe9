//! A client's config as text: reading it, and changing single servers while all else stays as it is.

use std::borrow::Cow;
use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use regex_lite::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::toml;
use crate::home::edit::{self, Document};
use crate::home::jsonc;
use crate::wire::{Object, scan};

/// Stands for `\u` in an escape that the parser must not see. Unicode reserves it for such uses.
const HIDDEN: char = '\u{fdd0}';

/// A file that cannot be read or written, and so is left as it is.
#[derive(Debug)]
pub struct FileError {
    pub path: PathBuf,
    pub cause: String,
}

impl FileError {
    pub fn new(path: &Path, cause: impl ToString) -> FileError {
        FileError { path: path.to_owned(), cause: cause.to_string() }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.cause)
    }
}

impl From<FileError> for String {
    fn from(error: FileError) -> String {
        error.to_string()
    }
}

/// Where a server stands in a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The keys that lead to its table.
    pub table: Vec<String>,
    pub name: String,
}

/// A server's new fields, or `None` to take it out.
pub type Change = (Place, Option<Object>);

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Toml,
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>, FileError> {
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(Some(text)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            Err(FileError::new(path, "it is not UTF-8; save it as UTF-8"))
        }
        Err(error) => Err(FileError::new(path, error)),
    }
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    a == b || a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

/// The table that `keys` lead to. One that is absent is empty.
pub fn table_at(root: &Object, keys: &[String]) -> Result<Object, String> {
    keys.iter().try_fold(root.clone(), |outer, key| match outer.get(key) {
        None => Ok(Object::new()),
        Some(inner) => inner.to_object().ok_or_else(|| format!("{key:?} must hold servers by their names")),
    })
}

/// Editors create the file before there is anything to put in it.
fn or_empty_object(text: &str) -> &str {
    if text.trim_start_matches(jsonc::BYTE_ORDER_MARK).trim().is_empty() { "{}\n" } else { text }
}

/// Claude Code cuts texts in its history anywhere, and so leaves halves of surrogate pairs, which are not valid.
fn hide_half_pairs(text: &str) -> Cow<'_, str> {
    if !scan::has_half_surrogate(text) {
        return text.into();
    }
    let escape = Regex::new(r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|\\u(d[89a-f]..)").expect("it is valid");
    escape.replace_all(text, |found: &Captures<'_>| {
        found.get(1).map_or(found[0].to_owned(), |half| format!("{HIDDEN}{}", half.as_str()))
    })
}

impl Format {
    pub fn parse(self, text: &str) -> Result<Object, String> {
        match self {
            Format::Json => Ok(jsonc::parse(&hide_half_pairs(or_empty_object(text)))?),
            Format::Toml => toml::parse(text),
        }
    }

    pub fn edit(self, text: &str, changes: &[Change]) -> Result<String, String> {
        match self {
            Format::Json => {
                Ok(edit_json(&hide_half_pairs(or_empty_object(text)), changes)?.replace(HIDDEN, r"\u"))
            }
            Format::Toml => {
                changes.iter().try_fold(text.to_owned(), |text, change| toml::edit(&text, change))
            }
        }
    }
}

fn edit_json(text: &str, changes: &[Change]) -> Result<String, String> {
    let (document, root) = (Document::parse(text)?, jsonc::parse(text)?);
    for (place, fields) in changes {
        let table = place.table.iter().fold(document.root(), |outer, key| outer.object_value_or_set(key));
        let Some(fields) = fields else {
            table.get(&place.name).into_iter().for_each(|server| server.remove());
            continue;
        };
        // Field by field, so that the comments among those that stay do too.
        let (old, server) =
            (table_at(&root, &place.table)?.object(&place.name), table.object_value_or_set(&place.name));
        for (key, _) in old.iter().filter(|(key, _)| fields.get(key).is_none()) {
            server.get(key).into_iter().for_each(|field| field.remove());
        }
        for (key, value) in fields.iter().filter(|(key, value)| old.get(key) != Some(value)) {
            edit::set(&server, key, value);
        }
    }
    Ok(document.to_string())
}
