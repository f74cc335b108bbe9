//! Ready-made policy. A preset is ordinary entries, copied into the manifest with their comments.

use serde::Deserialize;

use super::entry_list::POLICY;
use super::policy::set_switch;
use super::{ConfigEditor, about};
use crate::home::edit::Document;
use crate::home::{Config, jsonc};

const FILES: [(&str, &str); 4] = [
    ("project", include_str!("presets/project.jsonc")),
    ("secrets", include_str!("presets/secrets.jsonc")),
    ("writes", include_str!("presets/writes.jsonc")),
    ("injection", include_str!("presets/injection.jsonc")),
];

#[derive(Deserialize)]
pub struct Preset {
    #[serde(skip)]
    pub name: &'static str,
    pub description: String,
    #[serde(rename = "hooks")]
    pub entries: Vec<PresetEntry>,
}

#[derive(Deserialize)]
pub struct PresetEntry {
    pub id: String,
    #[serde(skip)]
    text: String,
}

impl Preset {
    pub fn all() -> [Preset; 4] {
        FILES.map(|(name, text)| {
            let (mut preset, document): (Preset, _) =
                jsonc::parse(text).ok().zip(Document::parse(text).ok()).expect("the presets are valid");
            let written = document.root().array_value_or_set("hooks").elements();
            preset
                .entries
                .iter_mut()
                .zip(written)
                .for_each(|(entry, written)| entry.text = written.to_string());
            Preset { name, ..preset }
        })
    }

    /// `on`, `partly on` or `off`
    pub fn state(&self, config: &Config) -> &'static str {
        let is_on =
            |id: &str| config.manifest.entries.iter().any(|entry| entry.id == id && config.is_on(entry));
        match self.entries.iter().filter(|entry| is_on(&entry.id)).count() {
            0 => "off",
            on if on == self.entries.len() => "on",
            _ => "partly on",
        }
    }
}

impl ConfigEditor<'_> {
    /// Adds the preset's entries, and returns their ids. One whose id is taken is left out, since the operator may
    /// have edited it.
    pub fn add_preset<'p>(&self, preset: &'p Preset) -> Result<Vec<&'p str>, String> {
        let ((editor, catalog), known) = (self.begin_on_policy()?, POLICY.read(self.home)?);
        let new =
            Vec::from_iter(preset.entries.iter().filter(|entry| known.iter().all(|(id, _)| *id != entry.id)));
        new.iter().try_for_each(|entry| set_switch(&editor, &catalog.config, &entry.id, None))?;
        POLICY.change(&editor, |rows| {
            new.iter().for_each(|entry| rows.append_text(&entry.text));
            Ok(())
        })?;
        new.iter().for_each(|entry| self.record("hook_add", about(&entry.id)));
        Ok(new.into_iter().map(|entry| entry.id.as_str()).collect())
    }
}
