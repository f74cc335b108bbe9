//! `hooks/hooks.manifest.json`: the policy. Reading is strict, so that a typo cannot drop a rule.

mod glob;
mod tools;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

pub use self::glob::Glob;
pub use self::tools::{After, Hints, Limit, ToolSelector};
use super::settings::FormatVersion;
use super::{ConfigError, Home, Matcher, Pattern, jsonc};
use crate::wire::{Json, Object};

/// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    #[default]
    Allow,
    Ask,
    Deny,
}

/// What becomes of a call that no entry decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DefaultDecision {
    /// Ask where the funnel hides a tool from the client's own prompt, and otherwise allow.
    #[default]
    Auto,
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    // A gateway never sees these happen. A manifest may still name them.
    SessionStart,
    UserPromptSubmit,
    Stop,
    PreCompact,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Manifest {
    #[serde(rename = "version")]
    _version: FormatVersion,
    #[serde(rename = "description")]
    _description: IgnoredAny,
    pub default: DefaultDecision,
    /// Counts only when absolute.
    hooks_dir: Option<PathBuf>,
    #[serde(rename = "hooks", deserialize_with = "with_unique_ids")]
    pub entries: Vec<Arc<Entry>>,
}

impl Manifest {
    pub fn hooks_dir(&self, home: &Home) -> PathBuf {
        self.hooks_dir.clone().filter(|dir| dir.is_absolute()).unwrap_or_else(|| home.path("hooks"))
    }

    /// The file with the switches of its entries.
    pub fn state_file(&self, home: &Home) -> PathBuf {
        self.hooks_dir(home).join("hooks.state.json")
    }

    /// Reads the text twice, since one pass cannot give both the lines of errors and each entry's text.
    pub fn with_written_entries(text: &str) -> Result<Manifest, ConfigError> {
        let (mut manifest, whole): (Manifest, Object) = (jsonc::parse(text)?, jsonc::parse(text)?);
        for (entry, written) in
            manifest.entries.iter_mut().zip(whole.read::<Vec<Json>>("hooks").unwrap_or_default())
        {
            Arc::make_mut(entry).written = Some(written);
        }
        Ok(manifest)
    }
}

/// Names an entry without an id after its place in the list.
fn with_unique_ids<'de, D: serde::Deserializer<'de>>(source: D) -> Result<Vec<Arc<Entry>>, D::Error> {
    let mut seen = HashSet::new();
    let entries = Vec::<Entry>::deserialize(source)?.into_iter().zip(1..).map(|(mut entry, place)| {
        if entry.id.is_empty() {
            entry.id = format!("#{place}");
        }
        if !seen.insert(entry.id.clone()) {
            return Err(serde::de::Error::custom(format!(
                "the id {:?} is repeated in the list that ends",
                entry.id
            )));
        }
        Ok(Arc::new(entry))
    });
    entries.collect()
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Entry {
    pub id: String,
    pub event: Event,
    /// As the manifest has it. A switch in `hooks.state.json` overrides it.
    pub enabled: bool,
    pub tools: ToolSelector,
    /// The caller must have one of these, unless there are none. The same holds for `scope` and `client`.
    pub subject: Vec<String>,
    pub scope: Vec<String>,
    pub client: Vec<String>,
    pub after: Option<After>,
    pub limit: Option<Limit>,
    pub kind: Kind,
    /// As it stands in the file.
    pub written: Option<Json>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Rule(Rule),
    Redact(Vec<Pattern>),
    Hook(Hook),
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub when: Vec<(Selector, Test)>,
    pub decision: Decision,
    pub reason: Option<String>,
}

/// Which values of the arguments are tested.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub enum Selector {
    AnyString,
    Paths,
    Destinations,
    Pointer(Vec<String>),
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Selector, String> {
        let steps = match text.as_str() {
            "*" => return Ok(Selector::AnyString),
            "@paths" => return Ok(Selector::Paths),
            "@destinations" => return Ok(Selector::Destinations),
            _ => text.strip_prefix('/').ok_or_else(|| {
                format!(
                    r#"{text:?} is not "*", "@paths", "@destinations" or a JSON pointer such as "/{text}""#
                )
            })?,
        };
        if steps.split('/').any(|step| step == "*") {
            return Err(format!(
                r#"a pointer has no wildcards ({text:?}); point at the array itself, or use "*""#
            ));
        }
        Ok(Selector::Pointer(
            steps.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect(),
        ))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "one of equals, oneOf, matches, under, glob or not")]
pub enum Test {
    Equals(Json),
    OneOf(Vec<Json>),
    Matches(Pattern),
    Under(#[serde(deserialize_with = "Glob::folders")] Vec<Glob>),
    Glob(#[serde(deserialize_with = "Glob::patterns")] Vec<Glob>),
    Not(Box<Test>),
}

impl Test {
    /// The test inside any `not`s, and whether they negate it.
    pub fn innermost(&self) -> (&Test, bool) {
        let Test::Not(inner) = self else { return (self, false) };
        let (test, is_negated) = inner.innermost();
        (test, !is_negated)
    }
}

#[derive(Clone, Debug)]
pub struct Hook {
    pub handler: Handler,
    pub timeout: Option<Duration>,
    pub on_failure: OnFailure,
    pub input: Input,
}

/// Whose names and form of result a hook is given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Input {
    #[default]
    Toolfunnel,
    ClaudeCode,
}

#[derive(Clone, Debug)]
pub enum Handler {
    /// With `args` the command is a program; without, a line for the shell.
    Command {
        command: String,
        args: Option<Vec<String>>,
    },
    Http {
        url: String,
        headers: BTreeMap<String, String>,
        allowed_env_vars: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    #[default]
    Block,
    Continue,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Type {
    #[default]
    Command,
    Http,
    Rule,
}

/// One string or a list. Only an absent one is empty.
#[derive(Default, Deserialize)]
#[serde(try_from = "Json")]
struct Strings(Vec<String>);

impl TryFrom<Json> for Strings {
    type Error = &'static str;

    fn try_from(json: Json) -> Result<Strings, Self::Error> {
        match json.decode().or_else(|_| json.decode().map(|one| vec![one])) {
            Ok(strings) if !Vec::is_empty(&strings) => Ok(Strings(strings)),
            Ok(_) => Err("an empty list would select nothing"),
            Err(_) => Err("expected a string or a list of strings"),
        }
    }
}

/// An entry as it stands in the file, before its keys are checked against its type.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a policy entry")]
struct Written {
    id: Option<String>,
    event: Event,
    #[serde(default, rename = "type")]
    kind: Type,
    enabled: Option<bool>,
    #[serde(default)]
    matcher: Matcher,
    #[serde(default, deserialize_with = "Matcher::exception")]
    except: Option<Matcher>,
    permission: Option<Strings>,
    subject: Option<Strings>,
    scope: Option<Strings>,
    client: Option<Strings>,
    #[serde(default)]
    hints: Hints,
    after: Option<After>,
    limit: Option<Limit>,
    #[serde(rename = "description")]
    _description: Option<String>,
    /// Tells editors which file the command runs.
    #[serde(rename = "script")]
    _script: Option<String>,
    command: Option<String>,
    args: Option<Vec<String>>,
    url: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    allowed_env_vars: Option<Vec<String>>,
    timeout: Option<f64>,
    on_failure: Option<OnFailure>,
    input: Option<Input>,
    when: Option<BTreeMap<Selector, Test>>,
    decision: Option<Decision>,
    reason: Option<String>,
    redact: Option<Vec<Pattern>>,
}

impl Written {
    /// Takes the keys that the entry's type uses.
    fn take_kind(&mut self) -> Result<Kind, String> {
        let needs = |key: &str| format!("it needs {key:?}");
        let filled = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        let handler = match (self.kind, self.event) {
            (Type::Rule, Event::PreToolUse) => {
                return Ok(Kind::Rule(Rule {
                    when: self.when.take().unwrap_or_default().into_iter().collect(),
                    decision: self.decision.take().ok_or_else(|| needs("decision"))?,
                    reason: self.reason.take(),
                }));
            }
            (Type::Rule, Event::PostToolUse) => {
                self.reason = None;
                return Ok(Kind::Redact(self.redact.take().ok_or_else(|| needs("redact"))?));
            }
            (Type::Rule, _) => return Err("a rule's event is PreToolUse or PostToolUse".to_owned()),
            (Type::Command, _) => Handler::Command {
                command: filled(self.command.take())
                    .ok_or_else(|| needs("command") + r#", or another "type""#)?,
                args: self.args.take(),
            },
            (Type::Http, _) => Handler::Http {
                url: filled(self.url.take()).ok_or_else(|| needs("url"))?,
                headers: self.headers.take().unwrap_or_default(),
                allowed_env_vars: self.allowed_env_vars.take().unwrap_or_default(),
            },
        };
        let timeout = self.timeout.take().map(|seconds| {
            let timeout = Duration::try_from_secs_f64(seconds).ok().filter(|timeout| !timeout.is_zero());
            timeout.ok_or(r#""timeout" must be a positive number of seconds"#)
        });
        let on_failure = self.on_failure.take().unwrap_or_default();
        Ok(Kind::Hook(Hook {
            handler,
            timeout: timeout.transpose()?,
            on_failure,
            input: self.input.take().unwrap_or_default(),
        }))
    }

    /// Why the keys of the entry cannot be used together.
    fn conflict(&self) -> Option<&'static str> {
        let is_under = |test: &Test| matches!(test.innermost().0, Test::Under(_));
        if self.event != Event::PreToolUse && (self.after.is_some() || self.limit.is_some()) {
            Some(r#""after" and "limit" are for the event PreToolUse"#)
        } else if self.limit.is_some() && self.decision == Some(Decision::Allow) {
            Some(r#"an entry applies once its "limit" is reached, so it must deny or ask"#)
        } else {
            let test = self.when.as_ref()?.get(&Selector::Destinations)?;
            is_under(test).then_some(r#""under" is for paths; use "glob" for "@destinations""#)
        }
    }

    /// A key that is still there after [`Written::take_kind`], and so would be ignored.
    fn unused_key(&self) -> Option<&'static str> {
        let keys = [
            ("command", self.command.is_some()),
            ("args", self.args.is_some()),
            ("url", self.url.is_some()),
            ("headers", self.headers.is_some()),
            ("allowedEnvVars", self.allowed_env_vars.is_some()),
            ("timeout", self.timeout.is_some()),
            ("onFailure", self.on_failure.is_some()),
            ("input", self.input.is_some()),
            ("when", self.when.is_some()),
            ("decision", self.decision.is_some()),
            ("reason", self.reason.is_some()),
            ("redact", self.redact.is_some()),
        ];
        keys.into_iter().find_map(|(key, is_there)| is_there.then_some(key))
    }
}

impl TryFrom<Written> for Entry {
    type Error = String;

    fn try_from(mut written: Written) -> Result<Entry, String> {
        let id = written.id.take().unwrap_or_default();
        let in_entry = |cause: String| format!("entry {id:?}: {cause}");
        if let Some(conflict) = written.conflict() {
            return Err(in_entry(conflict.to_owned()));
        }
        let kind = written.take_kind().map_err(in_entry)?;
        if let Some(key) = written.unused_key() {
            return Err(in_entry(format!("{key:?} means nothing for its type and event")));
        }
        let [permission, subject, scope, client] =
            [written.permission, written.subject, written.scope, written.client]
                .map(|list| list.unwrap_or_default().0);
        Ok(Entry {
            event: written.event,
            enabled: written.enabled.unwrap_or(true),
            tools: ToolSelector {
                matcher: written.matcher,
                except: written.except,
                permission,
                hints: written.hints,
            },
            subject,
            scope,
            client,
            written: None,
            after: written.after,
            limit: written.limit,
            kind,
            id,
        })
    }
}
