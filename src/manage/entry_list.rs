//! The lists of entries in a home's files, read as they are written and edited in place.

use std::marker::PhantomData;

use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, CstObjectProp};

use super::{Result, find, refuse};
use crate::home::edit::{self, Editor};
use crate::home::expose::Expose;
use crate::home::manifest::Manifest;
use crate::home::register::Register;
use crate::home::required::ConfigFile;
use crate::home::{ConfigError, Home, file, jsonc};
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

    /// The entries with their ids, invalid ones too.
    pub fn read(&self, home: &Home) -> Result<Vec<(String, Object)>> {
        let entries = read_file(home, self.file)?.read::<Vec<Json>>(self.key).unwrap_or_default();
        let entries = entries.iter().zip(1..).filter_map(|(entry, place)| Some((entry.to_object()?, place)));
        Ok(entries.map(|(entry, place)| (id_or_place(entry.read("id"), place), entry)).collect())
    }

    pub fn get(&self, home: &Home, id: &str) -> Result<Object> {
        Ok(find(self.noun, id, &self.read(home)?, |(id, _)| id)?.1.clone())
    }

    pub fn check_unused(&self, home: &Home, ids: &[&str]) -> Result<()> {
        match self.read(home)?.iter().find(|(id, _)| ids.contains(&id.as_str())) {
            Some((id, _)) => refuse(format!("the {} {id:?} exists already", self.noun)),
            None => Ok(()),
        }
    }

    pub fn change(&self, editor: &Editor<'_>, change: impl FnOnce(&Rows) -> Result<()>) -> Result<()> {
        let file = editor.open::<Shape>(self.file)?;
        change(&self.within(&file.root())?)?;
        file.save()?;
        Ok(())
    }

    pub fn change_entry(&self, editor: &Editor<'_>, id: &str, change: impl FnOnce(CstObject)) -> Result<()> {
        self.change(editor, |rows| rows.get(id).map(change))
    }

    /// See [`Rows::put`].
    pub fn put(&self, editor: &Editor<'_>, entry: &Object, keys: &[&str]) -> Result<()> {
        self.change(editor, |rows| {
            rows.put(entry, keys);
            Ok(())
        })
    }

    /// For an edit to two lists of one file.
    pub fn within(&self, root: &CstObject) -> Result<Rows> {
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
        self.array.append(CstInputValue::Number(text.replace('\n', if is_crlf { "\r\n" } else { "\n" })));
    }

    /// Writes `entry` over the first that has the same values for `keys`, or else appends it.
    pub fn put(&self, entry: &Object, keys: &[&str]) {
        let has_same = |row: &CstObject| keys.iter().all(|key| text(row, key) == entry.read(key));
        match self.numbered().find(|(row, _)| has_same(row)) {
            Some((row, _)) => overwrite(&row, entry),
            None => self.append(entry),
        }
    }

    pub fn get(&self, id: &str) -> Result<CstObject> {
        let rows =
            Vec::from_iter(self.numbered().map(|(row, place)| (id_or_place(text(&row, "id"), place), row)));
        Ok(find(self.noun, id, &rows, |(id, _)| id)?.1.clone())
    }

    /// Removes the entries that have each of these keys with that text, and counts them.
    pub fn remove_having(&self, fields: &[(&str, &str)]) -> usize {
        let is_meant =
            |row: &CstObject| fields.iter().all(|(key, value)| text(row, key).as_deref() == Some(value));
        self.numbered().map(|(row, _)| row).filter(is_meant).map(CstObject::remove).count()
    }

    fn numbered(&self) -> impl Iterator<Item = (CstObject, usize)> {
        self.array.elements().into_iter().zip(1..).filter_map(|(row, place)| Some((row.as_object()?, place)))
    }
}

/// A file of the home as it is written, or nothing if it is absent.
pub fn read_file(home: &Home, path: &str) -> Result<Object, ConfigError> {
    let path = home.path(path);
    let read = match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Object::new()),
        read => read.map_err(ConfigError::from).and_then(|text| jsonc::parse(&text)),
    };
    read.map_err(|cause| cause.within(path.display()))
}

/// What an object of an open file says.
pub fn contents(object: &CstObject) -> Object {
    jsonc::parse(&object.to_string()).unwrap_or_default()
}

/// Sets each field of `fields` that differs, so that the others keep their comments. A `null` removes its key.
pub fn patch(object: &CstObject, fields: &Object) {
    let old = contents(object);
    for (key, value) in fields.iter() {
        if value.is_null() { remove(object, key) } else { set_changed(object, key, old.get(key), value) }
    }
}

/// The fields of `new` that `old` lacks, or has with another value.
pub fn changed_fields(old: &Object, new: &Object) -> Object {
    let changed = new.iter().filter(|(key, value)| old.get(key).map(Tree::of) != Some(Tree::of(value)));
    changed.map(|(key, value)| (key, value.clone())).collect()
}

/// Within a table, too, only what differs is written.
fn set_changed(object: &CstObject, key: &str, old: Option<&Json>, new: &Json) {
    match (object.object_value(key), new.to_object()) {
        _ if old.is_some_and(|old| Tree::of(old) == Tree::of(new)) => {}
        (Some(table), Some(new)) => overwrite_keeping_nulls(&table, &new),
        _ => edit::set(object, key, new),
    }
}

/// Makes `object` say what `entry` does, and no more.
pub fn overwrite(object: &CstObject, entry: &Object) {
    remove_others(object, entry);
    patch(object, entry);
}

/// As [`overwrite`], but a `null` is a value like any other.
pub fn overwrite_keeping_nulls(object: &CstObject, entry: &Object) {
    remove_others(object, entry);
    let old = contents(object);
    entry.iter().for_each(|(key, value)| set_changed(object, key, old.get(key), value));
}

fn remove_others(object: &CstObject, kept: &Object) {
    let is_other = |property: &CstObjectProp| {
        property.decoded_name().is_some_and(|name| kept.iter().all(|(key, _)| key != name))
    };
    object.properties().into_iter().filter(is_other).for_each(CstObjectProp::remove);
}

pub fn remove(object: &CstObject, key: &str) {
    object.get(key).into_iter().for_each(CstObjectProp::remove);
}

fn text(object: &CstObject, key: &str) -> Option<String> {
    object.get(key)?.value()?.as_string_lit()?.decoded_value().ok()
}

/// The name that the loader gives an entry without an id.
fn id_or_place(id: Option<String>, place: usize) -> String {
    id.filter(|id| !id.is_empty()).unwrap_or_else(|| format!("#{place}"))
}
