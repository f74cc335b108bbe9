//! `@paths`: which arguments are paths, and what a tool could take each to mean.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::rc::Rc;

use percent_encoding::percent_decode_str;

use super::GateIo;
use super::arguments::{self, Role};
use super::folders::Folders;
use super::resolve::{Place, Readings, Resolver};
use super::rule::Truth;
use crate::common::text;
use crate::wire::Json;
use crate::wire::scan::{self, Token};

/// The system opens no longer path.
pub const LONGEST: usize = 4096;
/// The memory that one call's paths may take. Those beyond it may lead anywhere.
const MOST_BYTES: usize = 32 << 20;
const BYTES_A_READING: usize = 200;
const MOST_WORKING_FOLDERS: usize = 16;

/// A path that a call names.
#[derive(Debug)]
pub struct NamedPath {
    pub written: String,
    pub role: Role,
    pub is_relative: bool,
    pub readings: Readings,
}

impl NamedPath {
    /// Yes if `test` holds wherever the path ends, and no if it holds for no reading at all.
    pub fn truth(&self, test: impl Fn(&Place) -> Truth) -> Truth {
        let Readings { ends, aliases, is_unknown } = &self.readings;
        match ends.iter().map(&test).reduce(|a, b| if a == b { a } else { Truth::Doubt }) {
            Some(Truth::Yes) if !is_unknown => Truth::Yes,
            Some(Truth::No) if !is_unknown && aliases.iter().all(|alias| test(alias) == Truth::No) => {
                Truth::No
            }
            _ => Truth::Doubt,
        }
    }
}

impl fmt::Display for NamedPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", text::shorten(&self.written, 200))?;
        let ends = self.readings.ends.iter().map(|end| if end.exact.is_empty() { "/" } else { &end.exact });
        let others = ends.filter(|end| *end != self.written).take(4);
        let others: Vec<String> = others.map(|end| format!("{:?}", text::shorten(end, 200))).collect();
        match (self.readings.is_unknown, others.is_empty()) {
            (true, _) => f.write_str(", which the gate cannot follow"),
            (false, false) => write!(f, ", which can lead to {}", others.join(" or ")),
            (false, true) => Ok(()),
        }
    }
}

/// The arguments that are paths, by their key or by their whole value.
pub fn named_in(arguments: &Json) -> impl Iterator<Item = (Role, Cow<'_, str>)> {
    arguments::values(arguments).filter_map(|(role, token)| {
        let (Token::Key(literal) | Token::Text(literal)) = token else { return None };
        // This avoids decoding long texts. In prose, no other first character passes `is_path`.
        let could_be = role != Role::Prose || literal[1..].starts_with(['/', '~', 'f', 'F', '\\']);
        Some((role, could_be.then(|| scan::unquote(literal))?)).filter(|(role, value)| is_path(*role, value))
    })
}

fn is_path(role: Role, value: &str) -> bool {
    let value = if role == Role::Prose { value } else { value.trim() };
    let is_uri = file_uri(value).is_some();
    let is_code = || {
        !is_uri
            && (value.starts_with("/*") || value.starts_with("// ") || value.contains('\n'))
            && !has_parent_step(value)
    };
    let is_anchored = value.starts_with('/') || value == "~" || value.starts_with("~/") || is_uri;
    match role {
        Role::Path | Role::WorkingFolder => true,
        Role::Source => !is_code(),
        Role::Prose => {
            is_anchored
                && value.len() > 2
                && !value.contains(|c: char| c.is_whitespace() || "*<>()[]{};^$|".contains(c))
                && !value.starts_with("//")
        }
        Role::Link | Role::Recipient | Role::Unknown => {
            let is_word_with_parent_step =
                || has_parent_step(value) && !value.contains(|c: char| c.is_whitespace() || c == ':');
            (is_anchored || value.starts_with("./") || value.starts_with("../") || is_word_with_parent_step())
                && !is_code()
        }
    }
}

fn has_parent_step(path: &str) -> bool {
    path.contains("/../") || path.starts_with("../") || path.ends_with("/..")
}

/// Shortens a long value: drops its needless `/` and `./`, and cuts what is still too long to be opened. Also says
/// whether the result leads to the same place, which a `..` or a URI's escapes in the rest could change.
fn within_length(value: &str) -> (Cow<'_, str>, bool) {
    if value.len() <= LONGEST {
        return (value.into(), true);
    }
    let steps = value.split('/').enumerate().filter(|(at, step)| *at == 0 || !["", "."].contains(step));
    let mut tidied = steps.take(LONGEST).map(|(_, step)| step).collect::<Vec<_>>().join("/");
    tidied.truncate(tidied.floor_char_boundary(LONGEST));
    (tidied.into(), !has_parent_step(value) && file_uri(value).is_none())
}

/// What follows the scheme. The URL standard trims control characters, and drops tabs and line ends anywhere.
fn file_uri(value: &str) -> Option<String> {
    let mut letters =
        value.trim_matches(|c: char| c <= ' ').chars().filter(|c| !['\t', '\r', '\n'].contains(c));
    let is_file =
        "file:".chars().all(|wanted| letters.next().is_some_and(|c| c.eq_ignore_ascii_case(&wanted)));
    // `file: notes` is a label, unless a later `..` removes the step with the space.
    is_file
        .then(|| String::from_iter(letters))
        .filter(|rest| !rest.starts_with(' ') || has_parent_step(&decoded(rest)))
}

/// The path of a `file:` URI, as the URL standard reads it.
fn decoded(uri: &str) -> String {
    let uri = uri.replace('\\', "/");
    let path = uri.strip_prefix("//").map_or(&*uri, |rest| &rest[rest.find('/').unwrap_or(rest.len())..]);
    let path = path.split(['?', '#']).next().unwrap_or_default();
    format!("/{}", percent_decode_str(path).decode_utf8_lossy())
}

/// Reads the paths of one call.
pub struct PathReader<'a> {
    pub resolver: Resolver<'a>,
    folders: &'a Folders,
    arguments: &'a Json,
    all: OnceCell<Vec<NamedPath>>,
    /// The folders that a relative path could start from. Empty if they are not known.
    bases: OnceCell<BTreeSet<String>>,
    policy_folders: RefCell<BTreeMap<String, Rc<Readings>>>,
    /// The memory that the paths have taken so far.
    bytes: Cell<usize>,
}

impl<'a> PathReader<'a> {
    pub fn new(folders: &'a Folders, arguments: &'a Json, io: &'a dyn GateIo) -> PathReader<'a> {
        PathReader {
            resolver: Resolver::new(io),
            folders,
            arguments,
            all: OnceCell::new(),
            bases: OnceCell::new(),
            policy_folders: RefCell::default(),
            bytes: Cell::new(0),
        }
    }

    pub fn all(&self) -> &[NamedPath] {
        self.all.get_or_init(|| {
            let (mut paths, mut seen) = (Vec::new(), BTreeSet::new());
            for (role, written) in named_in(self.arguments).filter(|named| seen.insert(named.clone())) {
                // The first path past the limit is read as unknown, and stands for all the rest.
                let is_last = self.bytes.get() > MOST_BYTES;
                paths.push(self.read(role, &written));
                if is_last {
                    break;
                }
            }
            paths
        })
    }

    pub fn read(&self, role: Role, written: &str) -> NamedPath {
        let trimmed = written.trim().trim_matches(['"', '\'']);
        let (value, is_same_place) = within_length(trimmed);
        let mut path =
            NamedPath { written: value.to_string(), role, is_relative: false, readings: Readings::default() };
        path.readings.is_unknown = !is_same_place || value.contains('\0') || self.bytes.get() > MOST_BYTES;
        self.bytes.update(|bytes| bytes + BYTES_A_READING + value.len());
        if path.readings.is_unknown {
            return path;
        }
        path.is_relative = self.add(&self.expanded(&value), &mut path.readings);
        // Some tools neither decode nor expand. Without a `..`, their reading only counts as another name.
        let mut literal = Readings::default();
        let uri = file_uri(&value);
        let undecoded = uri.as_deref().map(|uri| uri.strip_prefix("//").unwrap_or(uri));
        for spelling in undecoded.into_iter().chain(has_parent_step(&value).then_some(&*value)) {
            self.add(spelling, if has_parent_step(&value) { &mut path.readings } else { &mut literal });
        }
        path.readings.aliases.extend(literal.all().cloned());
        if trimmed != written {
            self.add(&within_length(written).0, &mut path.readings);
        }
        let size = |place: &Place| BYTES_A_READING + 2 * place.exact.len();
        self.bytes.update(|bytes| bytes + path.readings.all().map(size).sum::<usize>());
        path
    }

    fn expanded(&self, value: &str) -> String {
        let (first, below) = value.split_at(value.find('/').unwrap_or(value.len()));
        match file_uri(value) {
            Some(uri) => decoded(&uri),
            None if ["~", "$HOME", "${HOME}"].contains(&first) => format!("{}{below}", self.folders.user),
            None => value.to_owned(),
        }
    }

    /// Returns whether `spelling` is relative.
    fn add(&self, spelling: &str, readings: &mut Readings) -> bool {
        if spelling.starts_with('/') {
            let outside = self.folders.outside_container(spelling);
            self.resolver.add_readings(outside.as_deref().unwrap_or(spelling), readings);
            return false;
        }
        let bases = self.bases.get_or_init(|| self.find_bases());
        for base in bases {
            self.resolver.add_readings(&format!("{base}/{spelling}"), readings);
        }
        let names_a_user =
            spelling.strip_prefix('~').is_some_and(|name| name.starts_with(|c: char| c.is_ascii_lowercase()));
        readings.is_unknown |= names_a_user || bases.is_empty();
        true
    }

    /// The tool's own folders, the client's roots, and the folders that the call itself names.
    fn find_bases(&self) -> BTreeSet<String> {
        let roots = self.resolver.io.roots().into_iter().filter(|_| self.folders.takes_roots);
        let own = self.folders.bases.iter().cloned().chain(roots.map(|uri| self.expanded(&uri)));
        let own: Vec<String> = own.filter(|base| self.resolver.is_folder(base)).collect();
        let mut named = BTreeSet::new();
        for (_, written) in named_in(self.arguments).filter(|(role, _)| *role == Role::WorkingFolder) {
            let folder = self.expanded(&within_length(written.trim()).0);
            if named.insert(folder) && named.len() > MOST_WORKING_FOLDERS {
                return BTreeSet::new();
            }
        }
        let (absolute, relative): (Vec<_>, Vec<_>) =
            named.into_iter().partition(|folder| folder.starts_with('/'));
        let joined =
            relative.iter().flat_map(|folder| own.iter().map(move |base| format!("{base}/{folder}")));
        let absolute =
            absolute.into_iter().map(|folder| self.folders.outside_container(&folder).unwrap_or(folder));
        joined.chain(absolute).chain(own.iter().cloned()).collect()
    }

    /// Where a path of the configuration leads. A relative one starts at the project.
    pub fn follow(&self, path: &str) -> Readings {
        let start = if path.starts_with('/') { "" } else { &self.folders.project };
        let mut readings = Readings::default();
        self.resolver.add_readings(&[start, "/", path].concat(), &mut readings);
        readings
    }

    /// Like [`PathReader::follow`], once for all the rules and paths of the call.
    pub fn policy_folder(&self, folder: &str) -> Rc<Readings> {
        let mut known = self.policy_folders.borrow_mut();
        Rc::clone(known.entry(folder.to_owned()).or_insert_with(|| Rc::new(self.follow(folder))))
    }
}
