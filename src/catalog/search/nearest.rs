//! "Did you mean": the known names that are close to an unknown one.

const MAX_SUGGESTIONS: usize = 5;
/// Anything longer is not an attempt at a name.
const MAX_NAME: usize = 256;
/// Fewer letters than this end too many names by chance.
const MIN_AFFIX: usize = 3;

/// Up to five of `candidates`, nearest first, that `name` misspells or that differ from it by a prefix
/// or a suffix. Letter case and punctuation are ignored.
pub fn nearest<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    if name.len() > MAX_NAME {
        return Vec::new();
    }
    let name = letters(name);
    let mut near: Vec<_> = candidates.filter_map(|it| Some((distance(&name, it)?, it))).collect();
    near.sort_unstable();
    near.dedup();
    near.into_iter().take(MAX_SUGGESTIONS).map(|(_, candidate)| candidate).collect()
}

/// The number of typos between `name` and `candidate`, and then their difference in length. `None` if they are far.
fn distance(name: &[char], candidate: &str) -> Option<(usize, usize)> {
    let whole = letters(candidate);
    let spare = whole.len().abs_diff(name.len());
    let allowed = (name.len() / 3).min(3);
    let affixed = whole.len().min(name.len()) >= MIN_AFFIX;
    let typos = if affixed && (whole.ends_with(name) || name.ends_with(&whole)) {
        Some(0)
    } else {
        // The name may be misspelt and lack its upstream's prefix too.
        let bare = candidate.split_once('_').map(|(_, bare)| letters(bare));
        let cut_short = (affixed && whole.starts_with(name)).then_some(allowed);
        let spellings = [Some(whole), bare].into_iter().flatten();
        let close = spellings.filter(|spelling| spelling.len().abs_diff(name.len()) <= allowed);
        close.map(|spelling| edit_distance(name, &spelling)).chain(cut_short).min()
    };
    typos.filter(|&typos| typos <= allowed).map(|typos| (typos, spare))
}

fn letters(name: &str) -> Vec<char> {
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The insertions, deletions, replacements and swaps of neighbours that turn `from` into `to`.
fn edit_distance(from: &[char], to: &[char]) -> usize {
    let mut row: Vec<usize> = (0..=to.len()).collect();
    let (mut above, mut two_above) = (row.clone(), row.clone());
    for i in 0..from.len() {
        (two_above, above, row) = (above, row, two_above);
        row[0] = i + 1;
        for j in 0..to.len() {
            row[j + 1] = (above[j] + usize::from(from[i] != to[j])).min(above[j + 1] + 1).min(row[j] + 1);
            if i > 0 && j > 0 && from[i] == to[j - 1] && from[i - 1] == to[j] {
                row[j + 1] = row[j + 1].min(two_above[j - 1] + 1);
            }
        }
    }
    row[to.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn suggest(name: &str) -> Vec<&'static str> {
        nearest(name, ["echo", "add", "disk_read_file", "disk_write_file", "text-stats"].into_iter())
    }

    #[test]
    fn misspelt_names_are_recognised() {
        assert_eq!(suggest("ehco"), ["echo"]);
        assert_eq!(suggest("TextStats"), ["text-stats"]);
        assert_eq!(suggest("disk_raed_fil"), ["disk_read_file"]);
    }

    #[test]
    fn a_missing_or_spare_part_is_recognised() {
        for name in ["read_file", "raed_file", "mcp__disk__read_file", "disk_read"] {
            assert_eq!(suggest(name), ["disk_read_file"], "{name}");
        }
    }

    #[test]
    fn far_names_get_no_suggestion() {
        for name in ["", "e", "weather", &"echo".repeat(100_000)] {
            assert_eq!(suggest(name), [""; 0]);
        }
    }

    #[test]
    fn the_nearest_five_are_kept() {
        let names = ["fetch1", "fetch2", "fetch3", "fetch4", "fetch5", "web_fetch"];
        assert_eq!(
            nearest("fetch", names.into_iter()),
            ["web_fetch", "fetch1", "fetch2", "fetch3", "fetch4"]
        );
    }
}
