//! Puts references to variables where a pack would have had literal secrets.

use std::collections::BTreeMap;
use std::path::Path;

use crate::home::mcp_json::{map_strings, variable_name};
use crate::home::secret::{self, Found, Origin};
use crate::home::{Config, Secrets, Variables};
use crate::manage::{Result, refuse};
use crate::wire::{Json, Object};

/// A value this short, under a name that suggests nothing, is a setting such as `debug` or `8080`.
const LONGEST_SETTING: usize = 5;
/// In the command of a tool or hook, a word must be this long to stop a pack.
const SHORTEST_TOKEN: usize = 8;

pub struct Scrubber {
    /// The values that were taken out, by the variables in their places.
    taken: BTreeMap<String, String>,
    /// Those, and what the upstreams get from the environment.
    secrets: Vec<Secrets>,
}

impl Scrubber {
    pub fn new(config: &Config) -> Scrubber {
        let launches = config.upstreams.iter().flat_map(|upstream| &upstream.launch);
        Scrubber { taken: BTreeMap::new(), secrets: launches.map(|launch| launch.secrets.clone()).collect() }
    }

    pub fn variables(&self) -> Vec<String> {
        self.taken.keys().cloned().collect()
    }

    /// `root` without the secrets of the entries under `keys`, each of which holds a list or a table by name.
    pub fn lists(&mut self, mut root: Object, keys: &[&'static str]) -> Result<Object> {
        for key in keys {
            let mut scrub = |id: &str, entry: Object| match *key {
                "secrets" => check_command(id, &entry).map(|()| entry),
                "tools" => check_command(id, &entry.object("invoke")).map(|()| entry),
                "hooks" => self.hook(id, entry),
                _ => Ok(self.upstream(id, entry)),
            };
            if let Some(list) = root.read::<Vec<Object>>(key) {
                let id = |entry: &Object| entry.read::<String>("id").unwrap_or_default();
                root.set(
                    *key,
                    list.into_iter().map(|entry| scrub(&id(&entry), entry)).collect::<Result<Json>>()?,
                );
            } else if let Some(table) = root.read::<Object>(key) {
                let scrubbed =
                    table.iter().map(|(name, entry)| Ok((name, scrub(name, entry.fields())?.into())));
                root.set(*key, scrubbed.collect::<Result<Object>>()?);
            }
        }
        Ok(root)
    }

    fn upstream(&mut self, id: &str, entry: Object) -> Object {
        let entry = secret::replace_in_entry(&entry, &mut |found| self.take(id, found));
        // A secret that is known from one place may be a bare argument too.
        let mut reference = |word: &str| {
            let known = self.taken.iter().find(|(_, value)| *value == word && word.len() > LONGEST_SETTING);
            known.map_or_else(|| word.to_owned(), |(name, _)| format!("${{{name}}}"))
        };
        let args = entry.get("args").map(|args| map_strings(args, &mut reference));
        entry.with_some("args", args)
    }

    fn hook(&mut self, id: &str, entry: Object) -> Result<Object> {
        check_command(id, &entry)?;
        let mut allowed: Vec<String> = entry.read("allowedEnvVars").unwrap_or_default();
        let known = allowed.len();
        let headers = Object::new().with_some("headers", entry.get("headers"));
        let headers = secret::replace_in_entry(&headers, &mut |found| {
            let reference = self.take(id, found)?;
            allowed.extend(Variables::named_in(&reference).map(str::to_owned));
            Some(reference)
        });
        Ok(entry.with_all(&headers).with_some("allowedEnvVars", (allowed.len() > known).then_some(allowed)))
    }

    /// Fails if a file holds a secret that is known from the configuration.
    pub fn check(&self, path: &Path, contents: &[u8]) -> Result<()> {
        let mut credentials = self.secrets.iter().flat_map(Secrets::credentials);
        if credentials.any(|secret| memchr::memmem::find(contents, secret.as_bytes()).is_some()) {
            let path = path.display();
            return refuse(format!(
                "nothing was packed: {path} holds the secret of an upstream or hook; take it out"
            ));
        }
        Ok(())
    }

    /// The reference that takes the place of a secret of the entry `id`.
    fn take(&mut self, id: &str, Found { text, origin, is_certain }: Found<'_>) -> Option<String> {
        if !is_certain && text.len() <= LONGEST_SETTING {
            return None;
        }
        let name = match origin {
            Origin::Default(name) => name.to_owned(),
            Origin::Variable(name) => self.variable_for(text, name),
            Origin::Field(key) => {
                self.variable_for(text, &format!("{id}_{}", key.replace("clientSecret", "client_secret")))
            }
            Origin::Line => self.variable_for(text, &format!("{id}_SECRET")),
        };
        // What has a reference in it is no one's password.
        self.secrets.push_mut(Secrets::default()).add_as(text, is_certain && !text.contains("${"));
        self.taken.insert(name.clone(), text.to_owned());
        Some(format!("${{{name}}}"))
    }

    /// One variable for each distinct value.
    fn variable_for(&self, value: &str, wanted: &str) -> String {
        let known = self.taken.iter().find(|(_, known)| *known == value && value.len() >= SHORTEST_TOKEN);
        let name = variable_name(wanted);
        let mut candidates = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
        let free = || candidates.find(|name| self.taken.get(name).is_none_or(|known| known == value));
        known.map(|(name, _)| name.clone()).or_else(free).expect("the names never end")
    }
}

/// The command of a tool or hook has quoting of its own, so a secret in it is for the operator to take out.
fn check_command(id: &str, entry: &Object) -> Result<()> {
    let mut has_secret = false;
    secret::replace_in_entry(entry, &mut |Found { text, origin, is_certain }| {
        let is_token = |word: &str| {
            let is_long = word.len() >= 2 * SHORTEST_TOKEN && word.contains(char::is_numeric);
            (is_long || (is_certain && word.len() >= SHORTEST_TOKEN))
                && !word.contains(['$', '{'])
                && !word.starts_with('/')
        };
        has_secret |= !matches!(origin, Origin::Field(_)) && text.split(' ').next().is_some_and(is_token);
        None
    });
    if has_secret {
        return refuse(format!(
            "nothing was packed: {id:?} seems to have a secret in its command or URL; read it from a variable"
        ));
    }
    Ok(())
}
