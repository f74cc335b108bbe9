//! An entry without its literal secrets, and the way back for an edit of such an entry.

use regex_lite::Regex;

use super::{Result, refuse};
use crate::home::mcp_json::map_strings;
use crate::home::{Config, Secrets, secret};
use crate::wire::scan::Tree;
use crate::wire::{Json, Object};

/// An upstream or a hook as it may be shown.
pub fn masked(entry: &Object, config: &Config) -> Object {
    let shown = secret::replace_in_entry(entry, &mut |_| Some(Secrets::MASK.to_owned()));
    // A secret that is known from one place may be a bare word in another.
    shown.map_values(|key, value| match key {
        "command" | "args" | "url" => map_strings(value, &mut |text| config.mask(text)),
        _ => value.clone(),
    })
}

/// `edited` with each value that is still as [`masked`] showed it taken from `old`.
pub fn restored(edited: &Object, old: &Object, config: &Config) -> Result<Object> {
    let shown = masked(old, config);
    let fields = edited.iter().map(|(key, value)| match restore(value, shown.get(key), old.get(key)) {
        Some(value) => Ok((key, value)),
        // With nothing hidden before, as in a new `echo ***`, the stars are the user's own.
        None if shown.get(key) == old.get(key) && !value.is_object() => Ok((key, value.clone())),
        None => refuse(format!("the masked values in {key:?} cannot be restored; write them in full")),
    });
    fields.collect()
}

/// `None` if there is no telling what a mask in `edited` stood for.
fn restore(edited: &Json, shown: Option<&Json>, old: Option<&Json>) -> Option<Json> {
    if !has_mask(edited) {
        return Some(edited.clone());
    }
    let (shown, old) = shown.zip(old)?;
    if Tree::of(edited) == Tree::of(shown) {
        return Some(old.clone());
    }
    if let [Some(edited), Some(shown), Some(old)] = [edited, shown, old].map(Json::to_object) {
        let fields =
            edited.iter().map(|(key, value)| Some((key, restore(value, shown.get(key), old.get(key))?)));
        return fields.collect::<Option<Object>>().map(Json::from);
    }
    if let [Some(edited), Some(shown), Some(old)] = [edited, shown, old].map(Json::as_str) {
        return restore_in_text(&edited, &shown, &old).map(Json::from);
    }
    // Other arguments may have come or gone, so the masked ones are paired in their order.
    let [edited, shown, old] = [edited, shown, old].map(|list| list.decode::<Vec<Json>>().ok());
    let (shown, old) = shown.zip(old)?;
    let mut hidden = shown.iter().zip(&old).filter(|(shown, _)| has_mask(shown));
    let items = edited?.into_iter().map(|item| {
        let (shown, old) = has_mask(&item).then(|| hidden.next()).flatten().unzip();
        restore(&item, shown, old)
    });
    items.collect::<Option<Json>>().filter(|_| hidden.next().is_none())
}

/// A mask within a URL or a line keeps its value for as long as it follows the same name, such as `key=`.
fn restore_in_text(edited: &str, shown: &str, old: &str) -> Option<String> {
    let pattern = Vec::from_iter(shown.split(Secrets::MASK).map(regex_lite::escape)).join("(.+?)");
    let found = Regex::new(&format!(r"(?s)\A{pattern}\z")).ok()?.captures(old)?;
    let names = shown.split(Secrets::MASK).map(last_word);
    let mut secrets = Vec::from_iter(names.zip(found.iter().skip(1).flatten()));
    let (masked, rest) = edited.rsplit_once(Secrets::MASK)?;
    let pieces = masked.split(Secrets::MASK).map(|piece| {
        let at = secrets.iter().position(|(name, _)| *name == last_word(piece))?;
        Some(format!("{piece}{}", secrets.remove(at).1.as_str()))
    });
    Some(pieces.collect::<Option<String>>()? + rest)
}

fn last_word(text: &str) -> &str {
    text.trim_end().rsplit(['?', '&', '/', ' ']).next().unwrap_or_default()
}

fn has_mask(value: &Json) -> bool {
    value.text().contains(Secrets::MASK)
}
