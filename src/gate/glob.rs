//! Whether a path or a text matches the globs of a rule.

use super::paths::{NamedPath, PathReader};
use super::resolve::{Place, Readings};
use super::rule::Truth;
use crate::common::text;
use crate::home::manifest::Glob;

/// Matches in time that grows with the product of the two lengths at worst: only the latest star is ever retried.
fn wildcard_match<Item: PartialEq>(
    mut pattern: impl Iterator<Item = Item> + Clone,
    mut items: impl Iterator<Item = Item> + Clone,
    star: &Item,
    fits: impl Fn(Item, Item) -> bool,
) -> bool {
    let mut retry = None;
    loop {
        let wanted = pattern.next();
        if wanted.as_ref() == Some(star) {
            retry = Some((pattern.clone(), items.clone()));
            continue;
        }
        let is_fit = match (wanted, items.next()) {
            (None, None) => return true,
            (Some(wanted), Some(item)) => fits(wanted, item),
            _ => false,
        };
        if !is_fit {
            let Some((after_star, skipped)) = &mut retry else { return false };
            if skipped.next().is_none() {
                return false;
            }
            (pattern, items) = (after_star.clone(), skipped.clone());
        }
    }
}

/// `*` stands for any run of characters, and `?` for one.
pub fn text_matches(pattern: &str, text: &str) -> bool {
    wildcard_match(pattern.chars(), text.chars(), &'*', |wanted, found| wanted == found || wanted == '?')
}

/// Whether `path` is `folder` followed by what `rest` matches. `**` stands for any run of names.
fn path_matches(folder: &str, rest: &str, path: &str) -> bool {
    fn names(path: &str) -> impl Iterator<Item = &str> + Clone {
        path.split('/').filter(|name| !name.is_empty())
    }
    let below = path.strip_prefix(folder).filter(|below| below.is_empty() || below.starts_with('/'));
    below.is_some_and(|below| wildcard_match(names(rest), names(below), &"**", text_matches))
}

/// Of a list: what some pattern matches, and no exception.
pub fn any(globs: &[Glob], matches: impl Fn(&Glob) -> Truth) -> Truth {
    let best = |is_exception| {
        globs.iter().filter(|glob| glob.is_exception == is_exception).map(&matches).max().unwrap_or(Truth::No)
    };
    match best(false) {
        Truth::No => Truth::No,
        matched => matched.min(!best(true)),
    }
}

/// `glob` for a message: as it is written, but with the project's folder in place of `${PROJECT_DIR}` or `.`.
pub fn shown(glob: &Glob, project: &str) -> String {
    if glob.folder.starts_with('/') {
        return glob.written.clone();
    }
    let below = glob.written.find('/').map_or("", |at| &glob.written[at..]);
    format!("{}{project}{below}", if glob.is_exception { "!" } else { "" })
}

impl PathReader<'_> {
    pub fn matches(&self, globs: &[Glob], path: &NamedPath) -> Truth {
        path.truth(|place| {
            any(globs, |glob| {
                let folder = self.policy_folder(&glob.folder);
                let least = if folder.is_unknown { Truth::Doubt } else { Truth::No };
                self.fit(&folder, &glob.rest, place).max(least)
            })
        })
    }

    /// Whether `path` is a folder on the way to what `glob` matches, as `config` is for `**/config/prod.yml`.
    pub fn leads_to(&self, path: &NamedPath, glob: &Glob) -> bool {
        let folder = self.policy_folder(&glob.folder);
        let mut starts = glob.rest.match_indices('/').map(|(at, _)| &glob.rest[..at]);
        self.holds(path, &folder)
            || starts.any(|start| !start.ends_with("**") && self.may_fit(&folder, start, &path.readings))
    }

    /// Whether `folder` lies in what `path` names, and so would move with it.
    pub fn holds(&self, path: &NamedPath, folder: &Readings) -> bool {
        let is_root = path.readings.all().all(|place| place.exact.is_empty());
        !is_root && self.may_fit(&path.readings, "**", folder)
    }

    /// Whether any reading of `path` could be `folder` followed by what `rest` matches.
    pub fn may_fit(&self, folder: &Readings, rest: &str, path: &Readings) -> bool {
        path.all().any(|place| self.fit(folder, rest, place) != Truth::No)
    }

    /// Doubt if `place` matches only in another Unicode form, or in another case where the disk ignores case.
    fn fit(&self, folder: &Readings, rest: &str, place: &Place) -> Truth {
        let fit = |folder: &Place| {
            if path_matches(&folder.exact, rest, &place.exact) {
                return Truth::Yes;
            }
            let is_alike = path_matches(&folder.caseless, &text::caseless(rest), &place.caseless) && {
                let [folder, rest, path] = [&folder.exact, rest, &place.exact].map(text::composed);
                path_matches(&folder, &rest, &path) || self.resolver.ignores_case(&place.exact)
            };
            if is_alike { Truth::Doubt } else { Truth::No }
        };
        folder.all().map(fit).max().unwrap_or(Truth::No)
    }
}
