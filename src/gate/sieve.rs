//! Passes over the rules that cannot hold, so that a thousand cost little more than ten.
//!
//! Most rules hold only if some string contains a given text. The sieve compares digests of the two, and may let
//! through a rule that does not hold, but never keeps back one that does.

use std::collections::BTreeMap;
use std::ops::Deref;

use super::rule::{self, Found};
use crate::home::manifest::{Entry, Kind, Selector, Test};
use crate::wire::Json;
use crate::wire::scan::Tree;

/// One bit for each pair of neighbouring bytes in a text. A text has all the bits of any part of it.
#[derive(Clone, Copy, Debug, Default)]
struct Pairs([u64; 4]);

impl Pairs {
    const ALL: Pairs = Pairs([u64::MAX; 4]);

    fn with(mut self, text: &str) -> Pairs {
        for pair in text.as_bytes().windows(2) {
            let bit = pair[0].wrapping_mul(37).wrapping_add(pair[1]);
            self.0[usize::from(bit / 64)] |= 1 << (bit % 64);
        }
        self
    }

    fn includes(&self, part: &Pairs) -> bool {
        (0..4).fold(0, |missing, word| missing | part.0[word] & !self.0[word]) == 0
    }
}

/// Names entries by their place in a list.
#[derive(Debug, Default)]
pub struct Sieve {
    /// Hooks, and rules that ask for no text.
    always: Vec<usize>,
    /// A rule is here once for each text that could satisfy it.
    wanted: BTreeMap<Selector, Vec<(Pairs, usize)>>,
}

impl Sieve {
    pub fn new<'a>(entries: impl Iterator<Item = &'a Entry>) -> Sieve {
        let mut sieve = Sieve::default();
        for (place, entry) in entries.enumerate() {
            let conditions = if let Kind::Rule(rule) = &entry.kind { &rule.when[..] } else { &[] };
            // All of a rule's conditions must hold, so any one of them can rule it out.
            match conditions.iter().find_map(|(selector, test)| Some((selector, texts_wanted_by(test)?))) {
                None => sieve.always.push(place),
                Some((selector, texts)) => {
                    let wanted = sieve.wanted.entry(selector.clone()).or_default();
                    wanted.extend(texts.into_iter().map(|pairs| (pairs, place)));
                }
            }
        }
        sieve
    }

    /// How many times [`Sieve::pass`] may read the arguments.
    pub fn readings(&self) -> usize {
        self.wanted.len()
    }

    /// The places of the entries that may have something to say of `arguments`, in order. They are decoded only if a
    /// rule wants a text.
    pub fn pass<'a>(&self, arguments: &impl Deref<Target = Tree<'a>>) -> Vec<usize> {
        let mut places = self.always.clone();
        for (selector, wanted) in &self.wanted {
            let present = pairs_at(selector, arguments);
            places.extend(wanted.iter().filter(|(pairs, _)| present.includes(pairs)).map(|(_, place)| place));
        }
        places.sort_unstable();
        places.dedup();
        places
    }
}

/// A string that contains none of these fails `test` beyond doubt. `None` if there are no such texts.
fn texts_wanted_by(test: &Test) -> Option<Vec<Pairs>> {
    let pairs = |text: &str| Pairs::default().with(text);
    let of_string = |json: &Json| json.as_str().map(|text| pairs(&text));
    match test {
        Test::Equals(expected) => Some(vec![of_string(expected)?]),
        Test::OneOf(choices) if !choices.is_empty() => choices.iter().map(of_string).collect(),
        Test::Matches(pattern) => Some(vec![pairs(pattern.prefix())]),
        Test::OneOf(_) | Test::Under(_) | Test::Not(_) => None,
    }
}

/// What is not a string raises doubt, so it lets every rule through.
fn pairs_at(selector: &Selector, arguments: &Tree<'_>) -> Pairs {
    let add = |pairs: Pairs, value: &Tree<'_>| match value {
        Tree::Text(text) => pairs.with(text),
        _ => Pairs::ALL,
    };
    match selector {
        Selector::AnyString => rule::strings(arguments).fold(Pairs::default(), add),
        Selector::Pointer(steps) => match rule::find(arguments, steps) {
            Found::Value(Tree::Array(items)) => items.iter().fold(Pairs::default(), add),
            Found::Value(value) => add(Pairs::default(), value),
            Found::Absent => Pairs::default(),
            Found::Unclear => Pairs::ALL,
        },
    }
}
