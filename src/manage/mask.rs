//! An entry without its literal secrets, and the way back for an edit of such an entry.

mod line;

pub use self::line::{mask_args, mask_line, names_secret};

use self::line::mask_value;
use crate::home::{Config, Secrets};
use crate::wire::{Json, Object};

const LINES: [&str; 2] = ["command", "url"];
/// These hold the settings of an OAuth client.
pub const CLIENTS: [&str; 2] = ["oauth", "auth"];

/// Whether every value under `key` is taken for a secret. A misspelt key does nothing, and still holds them.
pub fn is_table(key: &str) -> bool {
    ["env", "environment", "headers"].iter().any(|table| key.eq_ignore_ascii_case(table))
}

/// An upstream or a hook as it may be shown. References to variables stay, since they give nothing away.
pub fn masked(entry: &Object, config: &Config) -> Object {
    let mut shown = masked_fields(entry, false);
    for key in LINES {
        if let Some(line) = entry.str(key) {
            shown.set(key, mask_line(&line, config));
        }
    }
    if let Some(args) = entry.get("args") {
        // An entry that is left out for its shape is still listed.
        let masked = args.decode::<Vec<Json>>().map(|args| Json::from_iter(mask_args(&args, config)));
        shown.set("args", masked.unwrap_or_else(|_| Secrets::MASK.into()));
    }
    shown
}

fn masked_fields(fields: &Object, are_all_secret: bool) -> Object {
    let shown = |key: &str, value: &Json| match value.to_object() {
        Some(inner) if !are_all_secret && (is_table(key) || CLIENTS.contains(&key)) => {
            masked_fields(&inner, is_table(key)).into()
        }
        _ if are_all_secret || is_table(key) || names_secret(key) => {
            value.as_str().as_deref().map_or(Secrets::MASK, mask_value).into()
        }
        _ => value.clone(),
    };
    fields.iter().map(|(key, value)| (key, shown(key, value))).collect()
}

/// `edited` with each value that is still as [`masked`] showed it taken from `old`.
pub fn restored(edited: &Object, old: &Object, config: &Config) -> Result<Object, String> {
    let shown = masked(old, config);
    let mut entry = restored_fields(edited, &shown, old, false)?;
    for key in LINES {
        if let Some(line) = edited.get(key).filter(|_| shown.str(key) != old.str(key)) {
            entry.set(key, restore(key, line, shown.get(key), old.get(key))?);
        }
    }
    if let Some(args) = edited.read::<Vec<Json>>("args") {
        // Other arguments may have come or gone, so the masked ones are paired in their order.
        let [shown, old] = [&shown, old].map(|entry| entry.read::<Vec<Json>>("args").unwrap_or_default());
        let mut hidden = shown.iter().zip(&old).filter(|(shown, _)| has_mask(shown));
        if args.iter().any(has_mask)
            && args.iter().filter(|arg| has_mask(arg)).count() != hidden.clone().count()
        {
            return Err(r#"the masked values in "args" cannot be told apart; write them in full"#.to_owned());
        }
        let args = args.iter().map(|arg| {
            let (shown, old) = has_mask(arg).then(|| hidden.next()).flatten().unzip();
            restore("args", arg, shown, old)
        });
        entry.set("args", args.collect::<Result<Json, String>>()?);
    }
    Ok(entry)
}

fn restored_fields(
    edited: &Object,
    shown: &Object,
    old: &Object,
    are_all_secret: bool,
) -> Result<Object, String> {
    let restored = |key: &str, value: &Json| match value.to_object() {
        Some(inner) if !are_all_secret && (is_table(key) || CLIENTS.contains(&key)) => {
            restored_fields(&inner, &shown.object(key), &old.object(key), is_table(key)).map(Json::from)
        }
        _ if are_all_secret || is_table(key) || names_secret(key) => {
            restore(key, value, shown.get(key), old.get(key))
        }
        _ => Ok(value.clone()),
    };
    edited.iter().map(|(key, value)| Ok((key, restored(key, value)?))).collect()
}

fn restore(key: &str, value: &Json, shown: Option<&Json>, old: Option<&Json>) -> Result<Json, String> {
    match old {
        _ if !has_mask(value) => Ok(value.clone()),
        Some(old) if shown.is_some_and(|shown| shown.as_str() == value.as_str()) => Ok(old.clone()),
        _ => Err(format!("{key:?} holds a masked value that cannot be restored; write it in full")),
    }
}

fn has_mask(value: &Json) -> bool {
    value.text().contains(Secrets::MASK)
}
