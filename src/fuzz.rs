//! What must hold for any input to the parsers that we wrote. `cargo test` tries seeded mutations of each property's
//! examples, and `.ci/fuzz/run` gives the same properties to libFuzzer.

use crate::{gate, home, journal, wire};

/// Something that holds for all bytes.
pub struct Property {
    /// What `.ci/fuzz/run` calls it.
    pub name: &'static str,
    /// Panics if it does not hold.
    pub check: fn(&[u8]),
    /// Inputs to start from.
    pub examples: &'static [&'static str],
}

/// Every property.
pub fn all() -> impl Iterator<Item = &'static Property> {
    [
        wire::properties::ALL,
        home::properties::ALL,
        gate::properties::ALL,
        crate::sandbox::properties::ALL,
        journal::properties::ALL,
        #[cfg(feature = "http")]
        crate::serve::listener::properties::ALL,
    ]
    .into_iter()
    .flatten()
}

/// The first line of `input` and the rest, for a property of two texts.
pub(crate) fn two_texts(input: &[u8]) -> Option<(&str, &str)> {
    str::from_utf8(input).ok()?.split_once('\n')
}

#[cfg(test)]
mod tests {
    use std::hash::{DefaultHasher, Hash, Hasher};

    use super::*;

    /// An example in which a few short runs are replaced by runs of other examples, or by a stray byte.
    fn mutant(examples: &[&str], seed: usize) -> Vec<u8> {
        let mut state = DefaultHasher::new();
        let mut below = |bound: usize| {
            seed.hash(&mut state);
            state.finish() as usize % bound
        };
        let mut input = examples[below(examples.len())].as_bytes().to_vec();
        for _ in 0..below(4) {
            let donor = examples[below(examples.len())].as_bytes();
            let (at, from, stray) = (below(input.len() + 1), below(donor.len()), [below(256) as u8]);
            let graft = if below(8) == 0 { &stray } else { &donor[from..donor.len().min(from + below(12))] };
            input.splice(at..input.len().min(at + below(6)), graft.iter().copied());
        }
        input
    }

    #[test]
    fn every_property_holds_for_mutations_of_its_examples() {
        let failure = |Property { name, check, examples }: &Property| {
            let mut inputs = (0..1000).map(|seed| mutant(examples, seed));
            let input = inputs.find(|input| std::panic::catch_unwind(|| check(input)).is_err())?;
            Some(format!("{name} fails for b\"{}\"", input.escape_ascii()))
        };
        let failures = Vec::from_iter(all().filter_map(failure));
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }
}
