//! Where an absolute path leads, by each way in which tools follow one.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::GateIo;
use crate::common::text;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;
const MOST_READINGS: usize = 256;

/// What is at a path, if a link at its end is not followed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    Absent,
    Plain,
    Link(String),
    Unknown,
}

/// An absolute path with no `.`, `..` or empty step. The root is the empty text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub exact: String,
    /// The same for all that differ only in letter case or Unicode form.
    pub caseless: String,
}

/// All that one path can mean.
#[derive(Clone, Debug, Default)]
pub struct Readings {
    /// What a tool may read or change.
    pub ends: Vec<Place>,
    /// Its other names, on the way there. They count for a `deny` or an `ask`, and never for an `allow`.
    pub aliases: Vec<Place>,
    /// It may lead anywhere.
    pub is_unknown: bool,
}

impl Readings {
    pub fn all(&self) -> impl Iterator<Item = &Place> {
        self.ends.iter().chain(&self.aliases)
    }
}

fn add(places: &mut Vec<Place>, exact: String) {
    if places.iter().all(|known| known.exact != exact) {
        places.push(Place { caseless: text::caseless(&exact).into_owned(), exact });
    }
}

/// `path` as a [`Place`] has it, for a tool that drops each `..` before it looks at the disk.
pub fn folded(path: &str) -> String {
    let mut folded = String::with_capacity(path.len());
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => leave(&mut folded),
            _ => enter(&mut folded, name),
        }
    }
    folded
}

fn enter(folder: &mut String, name: &str) {
    folder.push('/');
    folder.push_str(name);
}

fn leave(folder: &mut String) {
    folder.truncate(folder.rfind('/').unwrap_or(0));
}

/// Whether Unicode has another spelling of `name`. It has one for three characters of ASCII too.
fn has_other_forms(name: &str) -> bool {
    !name.is_ascii() || name.contains(['K', ';', '`'])
}

/// The names in a folder, by their composed form.
type Listing = BTreeMap<String, Vec<String>>;

/// Looks at each name once, so that all of a call's paths and rules see one state of the disk.
pub struct Resolver<'a> {
    pub io: &'a dyn GateIo,
    nodes: RefCell<BTreeMap<String, Node>>,
    listings: RefCell<BTreeMap<String, Listing>>,
}

impl<'a> Resolver<'a> {
    pub fn new(io: &'a dyn GateIo) -> Resolver<'a> {
        Resolver { io, nodes: RefCell::default(), listings: RefCell::default() }
    }

    /// The system follows a link before the `..` after it, but many tools drop both without looking at the disk. And
    /// if a name is missing, some tools take one that differs only in its Unicode form.
    pub fn add_readings(&self, path: &str, readings: &mut Readings) {
        let folded = path.contains("..").then(|| folded(path));
        for path in [path].into_iter().chain(folded.as_deref()) {
            self.walk(path, false, readings);
            if has_other_forms(path) {
                self.walk(path, true, readings);
            }
        }
    }

    /// Follows `path` name by name. `at` is where it has led so far, and its last `absent_steps` names do not exist.
    fn walk(&self, path: &str, takes_other_forms: bool, readings: &mut Readings) {
        let (mut path, mut done) = (path.to_owned(), 0);
        let (mut at, mut absent_steps, mut links) = (String::with_capacity(path.len()), 0usize, 0);
        while let Some(name) = path.get(done..).and_then(|rest| rest.split('/').next()) {
            if readings.ends.len() + readings.aliases.len() > MOST_READINGS {
                readings.is_unknown = true;
                return;
            }
            done += name.len() + 1;
            match name {
                "" | "." => continue,
                ".." => {
                    if absent_steps > 0 {
                        // A tool that makes missing folders would make this one on its way.
                        add(&mut readings.ends, at.clone());
                    }
                    absent_steps = absent_steps.saturating_sub(1);
                    leave(&mut at);
                    continue;
                }
                _ => enter(&mut at, name),
            }
            let mut node = if absent_steps > 0 { Node::Absent } else { self.look(&at) };
            if node == Node::Absent && absent_steps == 0 && takes_other_forms && has_other_forms(name) {
                node = self.look_for_other_form(&mut at);
            }
            match node {
                Node::Plain => {}
                Node::Absent => absent_steps += 1,
                // The links in `/proc` lead elsewhere for each process.
                Node::Link(target) if links < MOST_LINKS && !at.starts_with("/proc/") => {
                    let rest = path.get(done..).unwrap_or_default();
                    let alias = folded(&format!("{at}/{rest}"));
                    // To move or remove a link changes the folder that holds it.
                    add(if alias == at { &mut readings.ends } else { &mut readings.aliases }, alias);
                    if target.starts_with('/') {
                        at.clear()
                    } else {
                        leave(&mut at)
                    }
                    (path, done, links) = (format!("{target}/{rest}"), 0, links + 1);
                }
                Node::Link(_) | Node::Unknown => (readings.is_unknown, absent_steps) = (true, 1),
            }
        }
        add(&mut readings.ends, at);
    }

    /// Changes the last name of `path` to the Unicode form that its folder has.
    fn look_for_other_form(&self, path: &mut String) -> Node {
        match &self.forms_of(path)[..] {
            [] => Node::Absent,
            [name] => {
                leave(path);
                enter(path, name);
                self.look(path)
            }
            _ => Node::Unknown,
        }
    }

    /// The names in the folder of `path` that equal its last one but for their Unicode form.
    fn forms_of(&self, path: &str) -> Vec<String> {
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let mut listings = self.listings.borrow_mut();
        let listing = listings.entry(folder.to_owned()).or_insert_with(|| {
            let mut listing = Listing::new();
            for name in self.io.names_in(&format!("{folder}/")) {
                listing.entry(text::composed(&name).into_owned()).or_default().push(name);
            }
            listing
        });
        listing.get(&*text::composed(name)).cloned().unwrap_or_default()
    }

    fn look(&self, path: &str) -> Node {
        let mut nodes = self.nodes.borrow_mut();
        let known = nodes.get(path).cloned();
        known.unwrap_or_else(|| nodes.entry(path.to_owned()).or_insert(self.io.look(path)).clone())
    }

    pub fn is_folder(&self, path: &str) -> bool {
        self.look(&format!("{path}/.")) == Node::Plain
    }

    /// Whether some folder along `path` finds a name in two letter cases, and does not list both.
    pub fn ignores_case(&self, path: &str) -> bool {
        let ends = path.match_indices('/').map(|(at, _)| at).skip(1).chain([path.len()]);
        ends.map(|end| &path[..end]).take_while(|step| self.look(step) != Node::Absent).any(|step| {
            let (folder, name) = step.rsplit_once('/').unwrap_or_default();
            let other =
                Some(name.to_uppercase()).filter(|upper| upper != name).unwrap_or(name.to_lowercase());
            let other = format!("{folder}/{other}");
            other != step
                && self.look(&other) != Node::Absent
                && (self.forms_of(step).is_empty() || self.forms_of(&other).is_empty())
        })
    }
}
