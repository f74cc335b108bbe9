//! Whether an upstream's call reaches the gateway's own files, and so falls under `management`.

use super::arguments::Role;
use super::condition::{CallFacts, Cause};
use super::paths::NamedPath;

/// A tool that has no annotations, and whose name starts with one of these words, is taken to move no folder.
const READING_WORDS: [&str; 4] = ["list", "search", "read", "get"];

impl CallFacts<'_> {
    /// The first path that leads to one of those files, or could move one.
    pub fn reach_of_own_files(&self) -> Option<Cause> {
        let (policy, reader) = (self.policy, &self.paths);
        let paths = Some(reader.all()).filter(|paths| !paths.is_empty())?;
        // Any of them may have become a link since the last call.
        let files = policy.own_files(self.io).iter().map(|name| (name, reader.follow(name)));
        let files = Vec::from_iter(files);
        let has_reading_name = policy.words.first().is_some_and(|verb| READING_WORDS.contains(&&**verb));
        let only_reads = policy.identity.hints.read_only.unwrap_or(has_reading_name);
        let reach = |path: &NamedPath| {
            if path.readings.is_unknown {
                return Some(format!("It names the path {path}."));
            }
            let could_move = !only_reads && ![Role::WorkingFolder, Role::Prose].contains(&path.role);
            // A file's own `is_unknown` does not count. One that is a pipe would otherwise be found everywhere.
            files.iter().find_map(|(name, file)| {
                if reader.may_fit(file, "**", &path.readings) {
                    Some(format!("It names the path {path}."))
                } else {
                    (could_move && reader.holds(path, file))
                        .then(|| format!("It could move or remove {name:?} with the path {path}."))
                }
            })
        };
        paths.iter().find_map(reach).map(Cause::of)
    }
}
