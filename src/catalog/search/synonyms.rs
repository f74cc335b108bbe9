//! Words that the authors of tools use for one another.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::stem::stem;

const FAMILIES: [&str; 18] = [
    "get fetch retrieve read obtain load show display view",
    "search find query lookup look",
    "create make generate add new build",
    "delete remove erase drop",
    "write save store",
    "update edit modify change",
    "list enumerate",
    "run execute",
    "convert transform",
    "calculate compute",
    "folder directory",
    "image picture photo",
    "chart graph plot diagram",
    "web website webpage site url internet",
    "mail email",
    "doc document",
    "info information detail",
    "latest recent current",
];

/// The family of `word` in any inflection, itself included, or nothing.
pub fn synonyms(word: &str) -> impl Iterator<Item = &'static str> {
    static BY_STEM: LazyLock<HashMap<String, &str>> = LazyLock::new(|| {
        FAMILIES
            .into_iter()
            .flat_map(|family| family.split(' ').map(move |word| (stem(word), family)))
            .collect()
    });
    BY_STEM.get(&stem(word)).into_iter().flat_map(|family| family.split(' '))
}
