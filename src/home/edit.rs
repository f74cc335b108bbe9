//! Writing to a home: under a lock, by atomic replacement, and leaving the rest of a file as it was.

use std::fs::{self, File};
use std::io::{self, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};

use super::required::{ConfigFile, RequiredFiles};
use super::{ConfigError, Home, draft, jsonc, lock};
use crate::os::files::{self, make_private_dir};
use crate::wire::Json;

/// The right to edit a home. One exists at a time, across threads and processes.
pub struct Editor<'a> {
    home: &'a Home,
    _lock: File,
}

impl Editor<'_> {
    pub fn lock(home: &Home) -> io::Result<Editor<'_>> {
        Ok(Editor { home, _lock: lock_file(&home.state("edit.lock"))? })
    }

    /// Opens a JSON file of the home, or a new one. A required file that is lost is not made anew: calls would run
    /// again, without its restrictions.
    pub fn open<Shape: ConfigFile>(
        &self,
        path: impl AsRef<Path>,
    ) -> Result<OpenFile<'_, Shape>, ConfigError> {
        let (path, required) = (self.home.path(path), RequiredFiles::read(self.home, None));
        let before = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && required.has(&path) => {
                return Err(ConfigError::Lost { fresh_start: Shape::FRESH_START }.within(path.display()));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => "{}\n".to_owned(),
            read => read.map_err(|error| not_edited(&path, error))?,
        };
        let document = Document::parse(&before).map_err(|cause| not_edited(&path, cause))?;
        Ok(OpenFile { path, before, document, required, shape: PhantomData })
    }
}

/// A file that is being edited. It cannot outlive the editor's lock.
#[must_use = "nothing is written before `save`"]
pub struct OpenFile<'a, Shape> {
    path: PathBuf,
    before: String,
    document: Document,
    required: RequiredFiles,
    shape: PhantomData<&'a Shape>,
}

impl<Shape: ConfigFile> OpenFile<'_, Shape> {
    pub fn root(&self) -> CstObject {
        self.document.root()
    }

    /// Writes the file if it has changed, unless it would no longer read as a `Shape`.
    pub fn save(mut self) -> Result<(), ConfigError> {
        let after = self.document.to_string();
        if after != self.before {
            let contents = jsonc::parse::<Shape>(&after).map_err(|cause| not_edited(&self.path, cause))?;
            replace(&self.path, after.as_bytes()).map_err(|error| not_edited(&self.path, error))?;
            self.required.set(&self.path, contents.restricts());
        }
        Ok(())
    }
}

fn not_edited(path: &Path, cause: impl Into<ConfigError>) -> ConfigError {
    cause.into().within(format!("{} was left as it is", path.display()))
}

/// A JSON file's text, editable without disturbing its comments, order or layout.
pub struct Document {
    /// Any byte-order mark, which the parser does not take.
    mark: String,
    tree: CstRootNode,
}

impl Document {
    pub fn parse(text: &str) -> Result<Document, ConfigError> {
        jsonc::parse::<serde::de::IgnoredAny>(text)?;
        let body = text.trim_start_matches(jsonc::BYTE_ORDER_MARK);
        let tree = CstRootNode::parse(body, &jsonc::DIALECT)
            .map_err(|error| ConfigError::Invalid(error.to_string()))?;
        Ok(Document { mark: text[..text.len() - body.len()].to_owned(), tree })
    }

    pub fn root(&self) -> CstObject {
        self.tree.object_value_or_set()
    }
}

impl std::fmt::Display for Document {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.mark, self.tree)
    }
}

/// `json` in the form that a [`Document`] takes, with its order and digits kept.
pub fn input(json: &Json) -> CstInputValue {
    if let Some(object) = json.to_object() {
        CstInputValue::Object(object.iter().map(|(key, value)| (key.to_owned(), input(value))).collect())
    } else if let Ok(items) = json.decode::<Vec<Json>>() {
        CstInputValue::Array(items.iter().map(input).collect())
    } else if let Some(text) = json.as_str() {
        text.into()
    } else if json.is_null() {
        CstInputValue::Null
    } else {
        json.decode().map_or_else(|_| CstInputValue::Number(json.to_string()), CstInputValue::Bool)
    }
}

/// Sets `key`, in its old place if it has one.
pub fn set(object: &CstObject, key: &str, value: impl Into<Json>) {
    match object.get(key) {
        Some(property) => property.set_value(input(&value.into())),
        None => drop(object.append(key, input(&value.into()))),
    }
}

/// Takes the lock on `path` for a short edit.
pub fn lock_file(path: &Path) -> io::Result<File> {
    lock::lock_file(path, lock::USUAL_TIMEOUT)
}

/// Gives `path` new contents all at once, and durably. A link stays a link, and a new file is private.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    replace_with(path, |file| file.write_all(contents).and_then(|()| file.sync_data()))
}

/// [`replace`] for what can be made again, and so need not wait for the disk.
pub fn replace_unsynced(path: &Path, contents: &[u8]) -> io::Result<()> {
    replace_with(path, |file| file.write_all(contents))
}

fn replace_with(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    path.parent().map_or(Ok(()), make_private_dir)?;
    let draft = draft::beside(&path);
    let mut file = files::private().write(true).create_new(true).open(&draft)?;
    let _ = file.lock();
    let keep_permissions = path.metadata().map_or(Ok(()), |old| file.set_permissions(old.permissions()));
    keep_permissions.and_then(|()| fill(&mut file)).and_then(|()| fs::rename(&draft, &path)).inspect_err(
        |_| {
            let _ = fs::remove_file(&draft);
        },
    )
}
