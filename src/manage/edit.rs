//! Saving what a person changed in a form, and leaving what others changed meanwhile.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::common::text;
use crate::wire::scan::Tree;
use crate::wire::{Json, Object};

const SHOWN_CHARS: usize = 80;

/// An entry as it is shown, with the text of its script.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Source {
    pub entry: Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
}

/// An entry to be saved.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Edit {
    pub entry: Object,
    pub script: Option<String>,
    /// What the person started from. With it, only their changes are saved.
    pub was: Option<Source>,
    /// They have been told of a [`Conflict`], and want their own version.
    pub overwrites: bool,
}

/// What saving would overwrite.
#[derive(Debug)]
pub enum Conflict {
    /// Each key with the value that it has now.
    Values(Vec<(String, Option<Json>)>),
    Script,
    /// A file that no entry names has the script's name.
    File(PathBuf),
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Conflict::Values(values) => values.iter().try_for_each(|(key, value)| match value {
                Some(value) => {
                    let value = text::shorten(value.text(), SHOWN_CHARS);
                    write!(f, "{key:?} was changed elsewhere meanwhile, to {value}. ")
                }
                None => write!(f, "{key:?} was removed elsewhere meanwhile. "),
            }),
            Conflict::Script => f.write_str("its script was changed elsewhere meanwhile. "),
            Conflict::File(path) => {
                write!(
                    f,
                    "{} was not written: the file exists already; choose another name. ",
                    path.display()
                )
            }
        }?;
        f.write_str("Nothing was saved.")
    }
}

impl Edit {
    /// Takes the place of all that is there.
    pub fn whole(entry: &Object, script: Option<&str>) -> Edit {
        Edit { entry: entry.clone(), script: script.map(str::to_owned), ..Edit::default() }
    }

    /// Sets these keys, and leaves the others.
    pub fn of_keys(entry: Object) -> Edit {
        Edit { entry, script: None, was: Some(Source::default()), overwrites: true }
    }

    pub(super) fn id(&self) -> String {
        self.entry.read("id").unwrap_or_default()
    }

    /// The whole entry and script that this edit makes of those that are there now.
    pub(super) fn onto(&self, entry: Object, script: Option<String>) -> Result<Edit> {
        let mut whole = Edit { was: None, ..self.clone() };
        let Some(was) = &self.was else { return Ok(whole) };
        let mut conflicts = Vec::new();
        whole.entry = merge(&was.entry, &self.entry, entry, "", &mut conflicts);
        if !conflicts.is_empty() && !self.overwrites {
            return Err(Error::Conflict(Conflict::Values(conflicts)));
        }
        let is_contested = script != was.script && script != self.script;
        match &self.script {
            None => {}
            own if *own == was.script => whole.script = script,
            _ if is_contested && !self.overwrites => return Err(Error::Conflict(Conflict::Script)),
            _ => {}
        }
        Ok(whole)
    }
}

/// Makes the changes from `was` to `edited` in `current`, key by key at any depth. A list counts as one value.
fn merge(
    was: &Object,
    edited: &Object,
    mut current: Object,
    prefix: &str,
    conflicts: &mut Vec<(String, Option<Json>)>,
) -> Object {
    let is_same = |a: Option<&Json>, b: Option<&Json>| a.map(Tree::of) == b.map(Tree::of);
    let removed = was.iter().filter(|(key, _)| edited.get(key).is_none());
    for (key, _) in edited.iter().chain(removed) {
        let (old, own, theirs) = (was.get(key), edited.get(key), current.get(key));
        if is_same(old, own) || is_same(own, theirs) {
            continue;
        }
        let tables = [old, own, theirs].map(|value| value.map_or(Some(Object::new()), Json::to_object));
        let merged = match tables {
            _ if is_same(old, theirs) => own.cloned(),
            [Some(old), Some(own), Some(theirs)] => {
                let table = merge(&old, &own, theirs, &format!("{prefix}{key}."), conflicts);
                (!table.is_empty()).then(|| table.into())
            }
            _ => {
                conflicts.push((format!("{prefix}{key}"), theirs.cloned()));
                own.cloned()
            }
        };
        match merged {
            Some(value) => current.set(key.to_owned(), value),
            None => drop(current.remove(key)),
        }
    }
    current
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn merged(was: Value, edited: Value, current: Value) -> Result<Value, String> {
        let source = |value: Value| Source { entry: Json::of(&value).to_object().unwrap(), script: None };
        let edit = Edit { entry: source(edited).entry, was: Some(source(was)), ..Edit::default() };
        let merged = edit.onto(source(current).entry, None).map_err(|error| error.to_string())?;
        Ok(serde_json::to_value(merged.entry).unwrap())
    }

    #[test]
    fn changes_to_different_keys_both_stand_at_any_depth() {
        let was = json!({"a": 1, "b": 1, "gone": 1, "limits": {"x": 1}});
        let edited = json!({"a": 2, "b": 1, "gone": 1, "env": {"mine": 1}});
        let current = json!({"a": 1, "b": 2, "limits": {"x": 1, "y": 1}, "env": {"theirs": 1}});
        let both = json!({"a": 2, "b": 2, "limits": {"y": 1}, "env": {"mine": 1, "theirs": 1}});
        assert_eq!(merged(was, edited, current), Ok(both));
    }

    #[test]
    fn two_changes_to_one_key_conflict_unless_they_agree() {
        let with = |value: Value| json!({"limits": {"x": value}});
        assert_eq!(merged(with(json!(1)), with(json!(2)), with(json!(2))), Ok(with(json!(2))));
        for (current, told) in [(with(json!([3])), "meanwhile, to [3]"), (json!({}), "was removed")] {
            let conflict = merged(with(json!(1)), with(json!(2)), current).unwrap_err();
            assert!(conflict.starts_with(r#""limits.x""#) && conflict.contains(told), "{conflict}");
        }
    }
}
