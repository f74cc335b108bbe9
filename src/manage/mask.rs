//! An entry without its literal secrets, and the way back for an edit of such an entry.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use crate::home::{Config, Secrets};
use crate::wire::{Json, Object};

/// Every value in these is taken for a secret.
const TABLES: [&str; 2] = ["env", "headers"];
const LINES: [&str; 2] = ["command", "url"];
const CLIENT_SECRET: &str = "clientSecret";

fn regex(source: &str) -> Regex {
    Regex::new(source).expect("the regex is valid")
}

/// An upstream or a hook as it may be shown. References to variables stay, since they give nothing away.
pub fn masked(entry: &Object, config: &Config) -> Object {
    let mut shown = entry.clone();
    for key in TABLES.into_iter().filter(|key| entry.get(key).is_some()) {
        let table = entry.object(key);
        let values = table
            .iter()
            .map(|(name, value)| (name, Json::from(mask_value(&value.as_str().unwrap_or_default()))));
        shown.set(key, values.collect::<Object>());
    }
    for key in LINES {
        if let Some(line) = entry.str(key) {
            shown.set(key, mask_line(&line, config));
        }
    }
    if let Some(args) = entry.get("args") {
        // An entry that is left out for its shape is still listed.
        let masked = args.decode::<Vec<Json>>().map(|args| mask_args(&args, config));
        shown.set("args", masked.unwrap_or_else(|_| Secrets::MASK.into()));
    }
    if let Some(secret) = entry.object("oauth").get(CLIENT_SECRET) {
        shown.edit("oauth", |oauth| {
            oauth.set(CLIENT_SECRET, mask_value(&secret.as_str().unwrap_or_default()))
        });
    }
    shown
}

/// `edited` with each value that is still as [`masked`] showed it taken from `old`.
pub fn restored(edited: &Object, old: &Object, config: &Config) -> Result<Object, String> {
    let (shown, mut entry) = (masked(old, config), edited.clone());
    let restore = |key: &str, value: &Json, shown: Option<&Json>, old: Option<&Json>| match old {
        Some(old) if shown.is_some_and(|shown| shown.as_str() == value.as_str()) && has_mask(value) => {
            Ok(old.clone())
        }
        _ if has_mask(value) => {
            Err(format!("{key:?} holds a masked value that cannot be restored; write it in full"))
        }
        _ => Ok(value.clone()),
    };
    for key in TABLES.into_iter().filter(|key| edited.get(key).is_some_and(Json::is_object)) {
        let (table, shown, old) = (edited.object(key), shown.object(key), old.object(key));
        let values = table
            .iter()
            .map(|(name, value)| Ok((name, restore(name, value, shown.get(name), old.get(name))?)));
        entry.set(key, values.collect::<Result<Object, String>>()?);
    }
    for key in LINES {
        if let Some(line) = edited.get(key).filter(|_| shown.str(key) != old.str(key)) {
            entry.set(key, restore(key, line, shown.get(key), old.get(key))?);
        }
    }
    if let Some(secret) = edited.object("oauth").get(CLIENT_SECRET) {
        let [shown, old] = [&shown, old].map(|entry| entry.object("oauth"));
        let secret = restore(CLIENT_SECRET, secret, shown.get(CLIENT_SECRET), old.get(CLIENT_SECRET))?;
        entry.edit("oauth", |oauth| oauth.set(CLIENT_SECRET, secret));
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

fn has_mask(value: &Json) -> bool {
    value.text().contains(Secrets::MASK)
}

fn mask_value(value: &str) -> &str {
    static REFERENCES: LazyLock<Regex> =
        LazyLock::new(|| regex(r"\A(?i:(bearer|basic|token) )?(\$\{\w+\})+\z"));
    if REFERENCES.is_match(value) { value } else { Secrets::MASK }
}

/// Masks what a URL or a command line gives as a password, a query value or the value of a flag such as `--api-key`.
fn mask_line(line: &str, config: &Config) -> String {
    static PLACES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r"(://)([^/@\s]+)(@)",
            r#"([?&][\w.-]+=)([^&\s"']+)()"#,
            r#"(?i)((?:key|token|secret|password|credentials?)=|-(?:key|apikey|token|secret|password) +)([^&\s"']+)()"#,
            r#"(?i)(\b(?:bearer|basic) +|(?:key|token|secret): *)([^\s"']+)()"#,
        ]
        .map(regex)
    });
    let mask = |found: &Captures<'_>| format!("{}{}{}", &found[1], mask_value(&found[2]), &found[3]);
    config
        .mask(&PLACES.iter().fold(line.to_owned(), |line, place| place.replace_all(&line, mask).into_owned()))
}

fn mask_args(args: &[Json], config: &Config) -> Json {
    static SECRET_FLAG: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?i)\A-[\w-]*(key|token|secret|password)\z"));
    let mut is_secret = false;
    let mask = |arg: &Json| {
        let text = arg.as_str();
        let follows_flag =
            std::mem::replace(&mut is_secret, text.as_ref().is_some_and(|text| SECRET_FLAG.is_match(text)));
        match text {
            _ if follows_flag => Json::from(mask_value(&text.unwrap_or_default())),
            Some(text) => mask_line(&text, config).into(),
            None => arg.clone(),
        }
    };
    args.iter().map(mask).collect()
}
