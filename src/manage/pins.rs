//! Pinning an upstream's tools: what differs from the last pin, and recording what was seen.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;

use super::{ConfigEditor, Result, Wait, about, refuse};
use crate::catalog::{Definition, State};
use crate::common::crypto;
use crate::home::edit;
use crate::home::required::{ConfigFile, RequiredFiles};
use crate::home::state::{Pin, Pins};
use crate::wire::Json;
use crate::wire::scan::Tree;

/// The annotations that make a client less careful, with the value that does so.
const ASSURANCES: [(&str, bool); 4] =
    [("readOnlyHint", true), ("destructiveHint", false), ("idempotentHint", true), ("openWorldHint", false)];

/// An upstream's tools as they are now, against its pins.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PinReview {
    pub upstream: String,
    pub is_pinned: bool,
    pub tools: usize,
    pub changes: Vec<ToolChange>,
    /// Of these tools. With it, a later request pins exactly the tools that were shown.
    pub digest: String,
    #[serde(skip)]
    pins: Pins,
}

#[derive(Debug, Serialize)]
pub struct ToolChange {
    pub tool: String,
    /// `new`, `changed`, `gone`, or `annotated` for one that only claims to be more harmless than it did.
    pub kind: &'static str,
    /// `- PATH: OLD` and `+ PATH: NEW`
    pub lines: Vec<String>,
}

impl ConfigEditor<'_> {
    /// Lists the upstream's tools afresh, since the cached catalog may be out of date.
    pub fn review_pins(&self, id: &str) -> Result<PinReview> {
        let snapshot = self.gateway.snapshot(Wait::Refreshed(Some(id.to_owned())))?;
        let (status, catalog) = (snapshot.status_of(id)?, &snapshot.catalog);
        let Some(listing) = catalog.parsed(id).filter(|_| status.state == State::Connected) else {
            let not_running = format!("the upstream {id:?} is not running, so its tools cannot be seen");
            return refuse(status.trouble().unwrap_or(not_running));
        };
        let tools = listing.tools.iter().map(|tool| (tool.name.clone(), pin_of(tool))).collect();
        let pins = Pins { version: Pins::VERSION, tools, unpinned: false };
        let pinned = catalog.config.pins.get(id);
        let old = pinned.and_then(|pins| Some(pins.as_ref().ok()?.tools.clone())).unwrap_or_default();
        let names = BTreeSet::from_iter(old.keys().chain(pins.tools.keys()));
        let changes = names.into_iter().filter_map(|name| change(name, old.get(name), pins.tools.get(name)));
        Ok(PinReview {
            upstream: id.to_owned(),
            is_pinned: pinned.is_some(),
            tools: pins.tools.len(),
            changes: changes.collect(),
            digest: crypto::sha256(Json::of(&pins).text()),
            pins,
        })
    }

    /// Records the tools of `review`. Whatever has changed since it was made is held back.
    pub fn pin(&self, PinReview { upstream, tools, changes, pins, .. }: &PinReview) -> Result<()> {
        let _lock = self.begin()?;
        self.store_pins(upstream, pins)?;
        self.record("pin", about(upstream).with("tools", *tools).with("changes", changes.len()));
        Ok(())
    }

    /// Also for an upstream that has since been removed.
    pub fn unpin(&self, id: &str) -> Result<()> {
        let _lock = self.begin()?;
        if !self.is_pinned(id) {
            return refuse(format!("no upstream {id:?} is pinned"));
        }
        self.store_pins(id, &Pins { version: Pins::VERSION, tools: BTreeMap::new(), unpinned: true })?;
        self.record("unpin", about(id));
        Ok(())
    }

    /// By its file, so also for an upstream that this gateway does not serve. Damaged or lost pins still hold.
    pub fn is_pinned(&self, id: &str) -> bool {
        let path = self.home.path(Pins::file(id));
        match std::fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_or(true, |pins: Pins| pins.restricts()),
            Err(_) => path.symlink_metadata().is_ok() || RequiredFiles::read(self.home, None).has(&path),
        }
    }

    fn store_pins(&self, id: &str, pins: &Pins) -> Result<()> {
        let path = self.home.path(Pins::file(id));
        edit::replace(&path, (Json::of(pins).indented(2) + "\n").as_bytes())
            .map_err(|error| format!("{}: {error}", path.display()))?;
        RequiredFiles::read(self.home, None).set(&path, pins.restricts());
        Ok(())
    }
}

fn pin_of(tool: &Definition) -> Pin {
    let annotations = tool.json.object("annotations");
    let given = ASSURANCES.into_iter().filter(|(key, value)| annotations.read(key) == Some(*value));
    let assurances = given.map(|(key, value)| format!("{key}: {value}")).collect();
    Pin { sha256: tool.sha256().to_owned(), definition: tool.pinned_form(), assurances }
}

fn change(name: &str, old: Option<&Pin>, new: Option<&Pin>) -> Option<ToolChange> {
    let (kind, lines) = match (old, new) {
        (_, None) => ("gone", Vec::new()),
        (None, Some(new)) => ("new", only_in(&leaves(new), &[], "+ ")),
        (Some(old), Some(new)) => {
            let (before, after) = (leaves(old), leaves(new));
            let gained = only_in(&new.assurances, &old.assurances, "+ annotations/");
            let lines = [only_in(&before, &after, "- "), only_in(&after, &before, "+ "), gained].concat();
            (if old.sha256 == new.sha256 { "annotated" } else { "changed" }, lines)
        }
    };
    (kind != "annotated" || !lines.is_empty()).then(|| ToolChange { tool: name.to_owned(), kind, lines })
}

/// The lines that `other` lacks, each after `prefix`.
fn only_in(lines: &[String], other: &[String], prefix: &str) -> Vec<String> {
    let other = HashSet::<_>::from_iter(other);
    lines.iter().filter(|line| !other.contains(line)).map(|line| format!("{prefix}{line}")).collect()
}

/// Each scalar or empty container of a definition, as `POINTER: VALUE`.
fn leaves(pin: &Pin) -> Vec<String> {
    fn walk(path: &str, value: &Tree<'_>, leaves: &mut Vec<String>) {
        match value {
            Tree::Object(fields) if !fields.is_empty() => {
                for (key, inner) in fields {
                    walk(&format!("{path}/{}", key.replace('~', "~0").replace('/', "~1")), inner, leaves);
                }
            }
            Tree::Array(items) if !items.is_empty() => {
                items.iter().enumerate().for_each(|(at, inner)| walk(&format!("{path}/{at}"), inner, leaves));
            }
            _ if path == "/name" => {}
            leaf => leaves.push(format!("{}: {}", path.trim_start_matches('/'), leaf.canonical())),
        }
    }
    let mut leaves = Vec::new();
    walk("", &Tree::of(&pin.definition), &mut leaves);
    leaves
}
