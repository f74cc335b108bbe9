//! Ready-made policy. A preset is ordinary entries, copied into the manifest with their comments.

use super::entry_list::POLICY;
use super::{ConfigEditor, Result};
use crate::home::edit::Document;
use crate::home::{Config, jsonc};
use crate::wire::Object;

const FILES: [(&str, &str); 4] = [
    ("project", include_str!("presets/project.jsonc")),
    ("secrets", include_str!("presets/secrets.jsonc")),
    ("writes", include_str!("presets/writes.jsonc")),
    ("injection", include_str!("presets/injection.jsonc")),
];

pub struct Preset {
    pub name: &'static str,
    pub description: String,
    /// Each entry's id, and its text.
    entries: Vec<(String, String)>,
}

impl Preset {
    pub fn all() -> [Preset; 4] {
        FILES.map(|(name, text)| Preset::parse(name, text).expect("the presets are valid"))
    }

    fn parse(name: &'static str, text: &str) -> Option<Preset> {
        let (fields, document): (Object, _) = (jsonc::parse(text).ok()?, Document::parse(text).ok()?);
        let ids = fields.objects("hooks").into_iter().filter_map(|entry| entry.read("id"));
        let texts =
            document.root().array_value("hooks")?.elements().into_iter().map(|entry| entry.to_string());
        Some(Preset { name, description: fields.read("description")?, entries: ids.zip(texts).collect() })
    }

    pub fn row(&self, config: &Config) -> Object {
        Object::of("name", self.name).with("state", self.state(config)).with("description", &self.description)
    }

    /// `on`, `partly on` or `off`
    pub fn state(&self, config: &Config) -> &'static str {
        let is_on =
            |id: &str| config.manifest.entries.iter().any(|entry| entry.id == id && config.is_on(entry));
        match self.entries.iter().filter(|(id, _)| is_on(id)).count() {
            0 => "off",
            on if on == self.entries.len() => "on",
            _ => "partly on",
        }
    }
}

impl ConfigEditor<'_> {
    /// Adds the preset's entries, and returns their ids. One whose id is taken is left out, since the operator may
    /// have edited it.
    pub fn add_preset<'p>(&self, preset: &'p Preset) -> Result<Vec<&'p str>> {
        let ((editor, catalog), known) = (self.begin_on_policy()?, POLICY.read(self.home)?);
        let new = preset.entries.iter().filter(|(id, _)| known.iter().all(|(known, _)| known != id));
        let ids = Vec::from_iter(new.clone().map(|(id, _)| id.as_str()));
        self.append_to_policy(&editor, &catalog.config, &ids, |rows| {
            new.for_each(|(_, text)| rows.append_text(text))
        })?;
        Ok(ids)
    }
}
