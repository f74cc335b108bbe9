//! Puts references to variables where a pack would have had literal secrets.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use crate::home::mcp_json::{map_strings, variable_name};
use crate::home::{Config, Secrets, Variables};
use crate::manage::mask;
use crate::wire::{Json, Object};

/// A value this short, under a name that suggests nothing, is a setting such as `debug` or `8080`.
const LONGEST_SETTING: usize = 5;
/// From this length on, a value that turns up in a script is no coincidence.
const TELLTALE: usize = 8;
/// What is only where a secret could be must be this long to stop a pack.
const TOKEN_LIKE: usize = 16;

pub struct Scrubber<'a> {
    config: &'a Config,
    /// The values that were taken out, by the variables in their places.
    taken: BTreeMap<String, String>,
}

impl<'a> Scrubber<'a> {
    pub fn new(config: &'a Config) -> Scrubber<'a> {
        Scrubber { config, taken: BTreeMap::new() }
    }

    pub fn variables(&self) -> Vec<String> {
        self.taken.keys().cloned().collect()
    }

    pub fn upstream(&mut self, id: &str, entry: Object) -> Object {
        let entry = map_strings(&entry.into(), &mut |text| self.without_secret_defaults(text));
        let mut entry = self.fields(id, &entry.to_object().unwrap_or_default());
        let name = format!("{id}_SECRET");
        for key in ["command", "url", "serverUrl", "httpUrl"] {
            if let Some(line) = entry.read::<String>(key) {
                entry.set(key, self.line(&name, &line, &mask::mask_line(&line, self.config)));
            }
        }
        if let Some(args) = entry.read::<Vec<Json>>("args") {
            let shown = mask::mask_args(&args, self.config);
            let arg = |(arg, shown): (&Json, &Json)| match (arg.as_str(), shown.as_str()) {
                (Some(arg), Some(shown)) => self.line(&name, &arg, &shown).into(),
                _ => arg.clone(),
            };
            entry.set("args", args.iter().zip(&shown).map(arg).collect::<Json>());
        }
        entry
    }

    pub fn hook(&mut self, id: &str, entry: Object) -> Result<Object, String> {
        self.check_lines(id, &entry)?;
        let before = entry.object("headers");
        let mut entry = self.fields(id, &entry);
        let mut allowed: Vec<String> = entry.read("allowedEnvVars").unwrap_or_default();
        let after = entry.object("headers");
        for (_, value) in after.iter().filter(|(name, value)| before.get(name) != Some(value)) {
            allowed.extend(Variables::named_in(value.text()).map(str::to_owned));
            entry.set("allowedEnvVars", Json::of(&allowed));
        }
        Ok(entry)
    }

    /// A command of a tool or hook has quoting of its own, so a secret in it is for the operator to take out.
    pub fn check_lines(&self, id: &str, entry: &Object) -> Result<(), String> {
        let words =
            |key| entry.read::<Vec<String>>(key).map(|words| words.join(" ")).or_else(|| entry.read(key));
        let line = ["command", "args", "url"].into_iter().filter_map(words).collect::<Vec<_>>().join(" ");
        let is_token = |(_, hidden): &(&str, &str)| {
            hidden.split(' ').any(|word| word.len() >= TOKEN_LIKE)
                && !hidden.contains(['$', '{'])
                && !hidden.starts_with('/')
        };
        if pieces(&line, &mask::mask_line(&line, self.config)).iter().any(is_token) {
            return Err(format!(
                "nothing was packed: {id:?} seems to have a secret in its command or URL; read it from a variable"
            ));
        }
        Ok(())
    }

    /// Fails if a secret that was taken out of the configuration is in a file as well.
    pub fn check(&self, path: &Path, contents: &[u8]) -> Result<(), String> {
        let is_there = |(name, value): &(&String, &String)| {
            Secrets::is_suggested_by(name)
                && value.len() >= TELLTALE
                && memchr::memmem::find(contents, value.as_bytes()).is_some()
        };
        self.taken.iter().find(is_there).map_or(Ok(()), |(name, _)| {
            Err(format!(
                "nothing was packed: {} holds the secret that would become {name}; take it out",
                path.display()
            ))
        })
    }

    /// The fields that a listing masks for their keys.
    fn fields(&mut self, id: &str, fields: &Object) -> Object {
        let mut scrubbed = |key: &str, value: &Json| match (value.to_object(), value.as_str()) {
            (Some(table), _) if key.eq_ignore_ascii_case("headers") => {
                self.table(&table, &format!("{id}_")).into()
            }
            (Some(table), _) if mask::is_table(key) => self.table(&table, "").into(),
            (Some(client), _) if mask::CLIENTS.contains(&key) => self.fields(id, &client).into(),
            (_, Some(text)) if mask::names_secret(key) => {
                self.value(&format!("{id}_{}", key.replace("clientSecret", "client_secret")), &text).into()
            }
            _ => value.clone(),
        };
        fields.iter().map(|(key, value)| (key, scrubbed(key, value))).collect()
    }

    fn table(&mut self, table: &Object, prefix: &str) -> Object {
        let field = |(name, value): (&str, &Json)| {
            let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
            let is_setting =
                text.len() <= LONGEST_SETTING || (text.starts_with("${") && !text.contains(['@', '?']));
            let is_kept = value.is_null() || (is_setting && !Secrets::is_suggested_by(name));
            (
                name.to_owned(),
                if is_kept { value.clone() } else { self.value(&format!("{prefix}{name}"), &text).into() },
            )
        };
        table.iter().map(field).collect()
    }

    fn without_secret_defaults(&mut self, text: &str) -> String {
        static DEFAULT: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$\{(\w+):-([^}]+)\}").expect("it is valid"));
        let reference = |found: &Captures<'_>| {
            if !Secrets::is_suggested_by(&found[1]) {
                return found[0].to_owned();
            }
            self.taken.insert(found[1].to_owned(), found[2].to_owned());
            format!("${{{}}}", &found[1])
        };
        DEFAULT.replace_all(text, reference).into_owned()
    }

    /// A whole value as a reference, unless it is made of references. Its scheme stays.
    fn value(&mut self, name: &str, text: &str) -> String {
        // A bare `$NAME` is a reference in a hook's header.
        static PARTS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?s)\A((?i:bearer|basic|token) +)?(?:(?:\$?\$\{\w+(?::-)?\}\W?)*|\$[A-Z_]+|(.+))\z")
                .expect("it is valid")
        });
        let parts = PARTS.captures(text).expect("its branches take any text");
        let scheme = parts.get(1).map_or("", |scheme| scheme.as_str());
        parts.get(2).map_or_else(
            || text.to_owned(),
            |literal| format!("{scheme}{}", self.take(name, literal.as_str())),
        )
    }

    /// `line` with a reference in each place that `shown` has masked.
    fn line(&mut self, name: &str, line: &str, shown: &str) -> String {
        let piece = |(plain, hidden): (&str, &str)| {
            let is_setting =
                hidden.len() <= LONGEST_SETTING && plain.ends_with('=') && !Secrets::is_suggested_by(plain);
            if is_setting {
                format!("{plain}{hidden}")
            } else {
                format!("{plain}{}", self.value(name, hidden))
            }
        };
        pieces(line, shown).into_iter().map(piece).collect()
    }

    /// One variable for each distinct value.
    fn take(&mut self, name: &str, value: &str) -> String {
        let name = variable_name(name);
        let known = self
            .taken
            .iter()
            .find(|(_, known)| *known == value && value.len() >= TELLTALE)
            .map(|(name, _)| name.clone());
        let mut candidates = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
        let name = known
            .or_else(|| candidates.find(|name| self.taken.get(name).is_none_or(|known| known == value)))
            .expect("the names never end");
        self.taken.insert(name.clone(), value.to_owned());
        format!("${{{name}}}")
    }
}

/// `line` in runs of plain text, each with what `shown` masks after it.
fn pieces<'a>(line: &'a str, shown: &str) -> Vec<(&'a str, &'a str)> {
    if line == shown {
        return vec![(line, "")];
    }
    let plain: Vec<String> =
        shown.split(Secrets::MASK).map(|plain| format!("({})", regex_lite::escape(plain))).collect();
    let found = Regex::new(&format!(r"(?s)\A{}()\z", plain.join("(.*?)")))
        .ok()
        .and_then(|regex| regex.captures(line));
    let Some(found) = found else { return vec![("", line)] };
    let parts: Vec<&str> = found.iter().skip(1).map(|part| part.map_or("", |part| part.as_str())).collect();
    parts.chunks(2).map(|pair| (pair[0], pair[1])).collect()
}
