//! The lists of entries in a home's files, read as they are written and edited in place.

use std::marker::PhantomData;

use jsonc_parser::cst::{CstArray, CstInputValue, CstObject};

use crate::home::edit::{self, Editor};
use crate::home::expose::Expose;
use crate::home::manifest::Manifest;
use crate::home::register::Register;
use crate::home::required::ConfigFile;
use crate::home::{Home, file, jsonc};
use crate::wire::scan::Tree;
use crate::wire::{Json, Object};

pub const TOOLS: EntryList<Register> = EntryList::new(file::REGISTER, "tools", "local tool");
pub const UPSTREAMS: EntryList<Expose> = EntryList::new(file::EXPOSE, "upstreams", "upstream");
pub const EXPOSED: EntryList<Expose> = EntryList::new(file::EXPOSE, "expose", "expose entry");
pub const POLICY: EntryList<Manifest> = EntryList::new(file::MANIFEST, "hooks", "policy entry");

/// The list under `key` in a file that reads as a `Shape`.
pub struct EntryList<Shape> {
    file: &'static str,
    key: &'static str,
    noun: &'static str,
    shape: PhantomData<Shape>,
}

/// A list that is being edited.
pub struct Rows {
    array: CstArray,
    noun: &'static str,
}

impl<Shape: ConfigFile> EntryList<Shape> {
    const fn new(file: &'static str, key: &'static str, noun: &'static str) -> Self {
        EntryList { file, key, noun, shape: PhantomData }
    }

    /// The entries with their ids, unsound ones too.
    pub fn read(&self, home: &Home) -> Result<Vec<(String, Object)>, String> {
        let entries = read_file(home, self.file)?.read::<Vec<Json>>(self.key).unwrap_or_default();
        let entries = entries.iter().zip(1..).filter_map(|(entry, place)| Some((entry.to_object()?, place)));
        Ok(entries.map(|(entry, place)| (id_or_place(entry.read("id"), place), entry)).collect())
    }

    /// The entry `id`, and all the others.
    pub fn pick(&self, home: &Home, id: &str) -> Result<(Object, Vec<Object>), String> {
        let mut entries = self.read(home)?;
        let at = entries.iter().position(|(own, _)| own == id);
        let at =
            at.ok_or_else(|| super::unknown(self.noun, id, entries.iter().map(|(id, _)| id.as_str())))?;
        Ok((entries.remove(at).1, entries.into_iter().map(|(_, entry)| entry).collect()))
    }

    /// All the entries, provided that none has one of `ids`.
    pub fn without(&self, home: &Home, ids: &[&String]) -> Result<Vec<Object>, String> {
        let other = |(id, entry)| {
            if ids.contains(&&id) {
                Err(format!("the {} {id:?} exists already", self.noun))
            } else {
                Ok(entry)
            }
        };
        self.read(home)?.into_iter().map(other).collect()
    }

    pub fn change<T>(
        &self,
        editor: &Editor<'_>,
        change: impl FnOnce(&Rows) -> Result<T, String>,
    ) -> Result<T, String> {
        editor.change::<Shape, T>(self.file, |root| change(&self.within(root)?))
    }

    /// For an edit to two lists of one file.
    pub fn within(&self, root: &CstObject) -> Result<Rows, String> {
        let array = root.array_value_or_create(self.key);
        let array = array.ok_or_else(|| format!("{:?} in {} is not a list", self.key, self.file))?;
        Ok(Rows { array, noun: self.noun })
    }
}

impl Rows {
    pub fn append(&self, entry: &Object) {
        self.array.ensure_multiline();
        self.array.append(edit::input(&entry.into()));
    }

    /// Appends an entry exactly as it is written, comments included, but with the file's line ends.
    pub fn append_text(&self, text: &str) {
        let is_crlf = self.array.root_node().is_some_and(|file| file.to_string().contains("\r\n"));
        self.array.ensure_multiline();
        // A number is the one kind of value whose text the editor takes as it comes.
        self.array.append(CstInputValue::Number(if is_crlf {
            text.replace('\n', "\r\n")
        } else {
            text.to_owned()
        }));
    }

    pub fn get(&self, id: &str) -> Result<CstObject, String> {
        let rows: Vec<_> =
            self.numbered().map(|(row, place)| (id_or_place(text(&row, "id"), place), row)).collect();
        let found = rows.iter().find(|(own, _)| own == id).map(|(_, row)| row.clone());
        found.ok_or_else(|| super::unknown(self.noun, id, rows.iter().map(|(id, _)| id.as_str())))
    }

    /// The entries that have each of these keys with that text.
    pub fn having(&self, fields: &[(&str, &str)]) -> Vec<CstObject> {
        let is_wanted =
            |row: &CstObject| fields.iter().all(|(key, value)| text(row, key).as_deref() == Some(value));
        self.numbered().map(|(row, _)| row).filter(is_wanted).collect()
    }

    fn numbered(&self) -> impl Iterator<Item = (CstObject, usize)> {
        self.array.elements().into_iter().zip(1..).filter_map(|(row, place)| Some((row.as_object()?, place)))
    }
}

/// A file of the home as it is written, or nothing if it is absent.
pub fn read_file(home: &Home, path: &str) -> Result<Object, String> {
    let path = home.path(path);
    let read = match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Object::new()),
        read => read.map_err(Into::into).and_then(|text| jsonc::parse(&text)),
    };
    read.map_err(|cause| format!("{}: {cause}", path.display()))
}

/// Sets each field of `fields` that differs, so that the others keep their comments. A `null` removes its key.
pub fn patch(object: &CstObject, fields: &Object) -> Result<(), String> {
    let old: Object = jsonc::parse(&object.to_string())?;
    for (key, value) in fields.iter() {
        if value.is_null() {
            remove(object, key);
        } else {
            set_changed(object, key, old.get(key), value);
        }
    }
    Ok(())
}

/// Within a table, too, only what differs is written. There a `null` is a value like any other.
fn set_changed(object: &CstObject, key: &str, old: Option<&Json>, new: &Json) {
    match (object.object_value(key), old.and_then(Json::to_object), new.to_object()) {
        _ if old.is_some_and(|old| Tree::of(old) == Tree::of(new)) => {}
        (Some(table), Some(old), Some(new)) => {
            old.iter().filter(|(key, _)| new.get(key).is_none()).for_each(|(key, _)| remove(&table, key));
            new.iter().for_each(|(key, value)| set_changed(&table, key, old.get(key), value));
        }
        _ => edit::set(object, key, new),
    }
}

/// Makes `object` say what `entry` does, and no more.
pub fn overwrite(object: &CstObject, entry: &Object) -> Result<(), String> {
    let keys = object.properties().into_iter().filter_map(|property| property.decoded_name());
    keys.filter(|key| entry.get(key).is_none()).for_each(|key| remove(object, &key));
    patch(object, entry)
}

pub fn remove(object: &CstObject, key: &str) {
    if let Some(property) = object.get(key) {
        property.remove();
    }
}

fn text(object: &CstObject, key: &str) -> Option<String> {
    object.get(key)?.value()?.as_string_lit()?.decoded_value().ok()
}

/// The name that the loader gives an entry without an id.
fn id_or_place(id: Option<String>, place: usize) -> String {
    id.filter(|id| !id.is_empty()).unwrap_or_else(|| format!("#{place}"))
}
