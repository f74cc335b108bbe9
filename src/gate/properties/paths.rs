//! Properties of paths, links and globs, on a disk that the input describes.

use std::collections::BTreeMap;

use regex_lite::Regex;

use super::runs_with;
use crate::common::text;
use crate::fuzz::two_texts;
use crate::gate::{GateIo, Node};
use crate::wire::{Json, Object};

/// Every folder, file and link by its path. A link has its target.
struct Disk {
    nodes: BTreeMap<String, Option<String>>,
    ignores_case: bool,
}

impl Disk {
    /// Reads words such as `/a/b` and `/a/c>../d`. With `^` first, the disk ignores case and Unicode form.
    fn of(words: &str) -> Option<Disk> {
        let mut disk = Disk { nodes: BTreeMap::new(), ignores_case: words.starts_with('^') };
        for word in ["/dény"].into_iter().chain(words.trim_start_matches('^').split(' ')) {
            let (path, target) =
                word.split_once('>').map_or((word, None), |(path, target)| (path, Some(target)));
            let mut at = String::new();
            for name in path.strip_prefix('/')?.split('/') {
                let is_in_link = disk.nodes.get(&at).is_some_and(Option::is_some);
                at = format!("{at}/{name}");
                if is_in_link
                    || ["", ".", ".."].contains(&name)
                    || disk.entry(&at).is_some_and(|(known, _)| *known != at)
                {
                    return None;
                }
                disk.nodes.entry(at.clone()).or_insert(target.filter(|_| at == path).map(str::to_owned));
            }
        }
        Some(disk)
    }

    fn entry(&self, path: &str) -> Option<(&String, &Option<String>)> {
        let is_same =
            |known: &str| known == path || self.ignores_case && text::caseless(known) == text::caseless(path);
        self.nodes.iter().find(|(known, _)| is_same(known))
    }

    /// Where the system ends up, and whether it met something inside `/dény` there or on the way. Only the last name
    /// may be missing.
    fn open(&self, from: &str, path: &str, links: usize) -> Option<(String, bool)> {
        let mut at = if path.starts_with('/') { String::new() } else { from.to_owned() };
        let (mut names, mut is_through) =
            (path.split('/').filter(|name| !["", "."].contains(name)).peekable(), false);
        while let Some(name) = names.next() {
            let next = format!("{at}/{name}");
            at = match self.entry(&next) {
                _ if name == ".." => at.rsplit_once('/').unwrap_or_default().0.to_owned(),
                Some((link, Some(target))) => {
                    let (end, is_inner_through) = self.open(&at, target, links.checked_sub(1)?)?;
                    is_through |= is_inner_through || link.starts_with("/dény/");
                    Some(end)
                        .filter(|end| end.is_empty() || self.entry(end).is_some() || names.peek().is_none())?
                }
                Some((plain, None)) => plain.clone(),
                None => Some(next).filter(|_| names.peek().is_none())?,
            };
        }
        Some((at, is_through))
    }
}

impl GateIo for Disk {
    fn look(&self, path: &str) -> Node {
        self.entry(path).map_or(Node::Absent, |(_, target)| target.clone().map_or(Node::Plain, Node::Link))
    }

    fn names_in(&self, folder: &str) -> Vec<String> {
        let inside = |path: &String| {
            let (parent, name) = path.rsplit_once('/')?;
            let wanted = self.entry(folder.trim_end_matches('/')).map_or("", |(known, _)| known);
            (parent == wanted).then(|| name.to_owned())
        };
        self.nodes.keys().filter_map(inside).collect()
    }
}

fn runs(default: &str, decision: &str, test: &str, path: &str, disk: &Disk) -> Option<bool> {
    let rule = format!(r#""type": "rule", "decision": "{decision}", "when": {{"@paths": {test}}}"#);
    runs_with(default, &rule, &Object::new().with("path", path).into(), disk)
}

pub fn a_rule_holds_wherever_the_system_would_open_the_path(input: &[u8]) {
    let Some((Some(disk), path)) = two_texts(input).map(|(words, path)| (Disk::of(words), path)) else {
        return;
    };
    let Some((end, is_through)) =
        Some(path).filter(|path| path.starts_with('/')).and_then(|path| disk.open("", path, 5))
    else {
        return;
    };
    let is_inside = end == "/dény" || end.starts_with("/dény/");
    let leaves_again =
        path.contains("..") || disk.nodes.values().flatten().any(|target| target.contains(".."));
    if is_inside || is_through && !leaves_again {
        assert_eq!(runs("allow", "deny", r#"{"under": "/dény"}"#, path, &disk), Some(false));
    }
    if !is_inside {
        assert_eq!(runs("deny", "allow", r#"{"under": "/dény"}"#, path, &disk), Some(false));
        assert_eq!(runs("allow", "deny", r#"{"not": {"under": "/dény"}}"#, path, &disk), Some(false));
    }
    // And a rule must not hold for everything.
    if end == path
        && !text::caseless(path).starts_with("/dény")
        && path.chars().all(|c| c.is_alphabetic() || c == '/')
        && path.is_ascii()
        && !path.contains('K')
    {
        assert_eq!(runs("allow", "deny", r#"{"under": "/dény"}"#, path, &disk), Some(true));
    }
}

pub fn a_glob_matches_what_its_regex_matches(input: &[u8]) {
    let Some((glob, path)) = two_texts(input) else { return };
    let is_plain = |text: &str| {
        let is_name = |name: &str| {
            !["", ".", ".."].contains(&name)
                && name.chars().all(|c| c.is_ascii_lowercase() || ".*?".contains(c))
        };
        text.strip_prefix('/').is_some_and(|names| names.split('/').all(is_name))
    };
    if !is_plain(glob) || !is_plain(path) {
        return;
    }
    let step = |name: &str| match name {
        "**" => "(/[^/]+)*".to_owned(),
        _ => format!("/{}", name.replace('.', r"\.").replace('*', "[^/]*").replace('?', "[^/]")),
    };
    let regex = Regex::new(&format!("^{}$", glob.split('/').skip(1).map(step).collect::<String>())).unwrap();
    let (test, disk) = (format!(r#"{{"glob": {}}}"#, Json::of(glob)), Disk::of("/x").unwrap());
    assert_eq!(runs("deny", "allow", &test, path, &disk), Some(regex.is_match(path)));
}
