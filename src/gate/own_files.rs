//! Whether an upstream's call reaches the gateway's own files, and so falls under `management`.

use super::arguments::Role;
use super::condition::{CallFacts, Cause};
use super::paths::NamedPath;
use super::rule::Truth;

/// A tool that has no annotations, and whose name has one of these words, is taken to leave a folder where it is.
const READING_WORDS: [&str; 4] = ["list", "search", "read", "get"];

impl CallFacts<'_> {
    /// The first path that leads to one of those files, or could move one.
    pub fn reach_of_own_files(&self) -> Option<Cause> {
        let reader = &self.paths;
        let reach = |path: &NamedPath| {
            if path.readings.is_unknown {
                return Some(format!("It names the path {path}."));
            }
            let could_move = ![Role::WorkingFolder, Role::Prose].contains(&path.role) && !self.only_reads();
            self.policy.own_files(self.io).iter().find_map(|own| {
                let file = reader.policy_folder(own);
                // A file that the gate cannot follow, such as a pipe, would otherwise be found everywhere.
                let is_inside = |place| reader.fit(file.all(), "**", place) != Truth::No;
                if path.readings.all().any(is_inside) {
                    Some(format!("It names the path {path}."))
                } else {
                    (could_move && reader.holds(path, &file))
                        .then(|| format!("It could move or remove {own:?} with the path {path}."))
                }
            })
        };
        reader.all().iter().find_map(reach).map(Cause::of)
    }

    fn only_reads(&self) -> bool {
        let verb = self.policy.words.first();
        self.policy
            .identity
            .hints
            .read_only
            .unwrap_or(verb.is_some_and(|verb| READING_WORDS.contains(&&**verb)))
    }
}
