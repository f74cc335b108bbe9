//! Pinning an upstream's tools: what differs from the last pin, and recording what was seen.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;

use super::{ConfigEditor, Wait, about};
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
    pub fn review_pins(&self, id: &str) -> Result<PinReview, String> {
        let snapshot = self.gateway.snapshot(Wait::Refreshed(Some(id.to_owned())))?;
        let known = snapshot.upstreams.iter().map(|status| status.id.as_str());
        let status = snapshot
            .upstreams
            .iter()
            .find(|status| status.id == id)
            .ok_or_else(|| super::unknown("upstream", id, known))?;
        let Some(parsed) = snapshot.catalog.parsed(id).filter(|_| status.state == State::Connected) else {
            return Err(status.trouble().unwrap_or_else(|| {
                format!("the upstream {id:?} is not running, so its tools cannot be seen")
            }));
        };
        let tools = parsed.tools.iter().map(|tool| (tool.name.clone(), pin_of(tool))).collect();
        let (pins, pinned) =
            (Pins { version: Pins::VERSION, tools, unpinned: false }, snapshot.catalog.config.pins.get(id));
        let none = BTreeMap::new();
        let old = pinned.and_then(|pins| pins.as_ref().ok()).map_or(&none, |pins| &pins.tools);
        let names: BTreeSet<&String> = old.keys().chain(pins.tools.keys()).collect();
        Ok(PinReview {
            upstream: id.to_owned(),
            is_pinned: pinned.is_some(),
            tools: pins.tools.len(),
            changes: names
                .into_iter()
                .filter_map(|name| change(name, old.get(name), pins.tools.get(name)))
                .collect(),
            digest: crypto::sha256(Json::of(&pins).text()),
            pins,
        })
    }

    /// Records the tools of `review`. Whatever has changed since it was made is held back.
    pub fn pin(&self, review: &PinReview) -> Result<(), String> {
        let (_editor, _) = self.begin()?;
        self.store_pins(&review.upstream, &review.pins)?;
        self.record(
            "pin",
            about(&review.upstream).with("tools", review.tools).with("changes", review.changes.len()),
        );
        Ok(())
    }

    /// Also for an upstream that has since been removed.
    pub fn unpin(&self, id: &str) -> Result<(), String> {
        let (_editor, _) = self.begin()?;
        if !self.is_pinned(id) {
            return Err(format!("no upstream {id:?} is pinned"));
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

    fn store_pins(&self, id: &str, pins: &Pins) -> Result<(), String> {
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
    let [before, after] = [old, new].map(|pin| pin.map(leaves).unwrap_or_default());
    let only = |sign: char, own: &[String], other: &[String]| {
        let other: HashSet<&String> = other.iter().collect();
        own.iter()
            .filter(|leaf| !other.contains(leaf))
            .map(|leaf| format!("{sign} {leaf}"))
            .collect::<Vec<_>>()
    };
    let mut lines = [only('-', &before, &after), only('+', &after, &before)].concat();
    let gained = old
        .zip(new)
        .into_iter()
        .flat_map(|(old, new)| new.assurances.iter().filter(|own| !old.assurances.contains(own)));
    lines.extend(gained.map(|assurance| format!("+ annotations/{assurance}")));
    let (kind, lines) = match (old, new) {
        (_, None) => ("gone", Vec::new()),
        (None, _) => ("new", lines),
        (Some(old), Some(new)) if old.sha256 != new.sha256 => ("changed", lines),
        _ if lines.is_empty() => return None,
        _ => ("annotated", lines),
    };
    Some(ToolChange { tool: name.to_owned(), kind, lines })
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
