//! The words that an index has seen, and the ways in which a query's word can lead to them.

use std::collections::HashMap;

use memchr::memmem;

use super::stem::stem;

/// The number that all words of one stem share.
pub type Term = usize;

/// Fewer bytes than this occur in too many words by chance. One CJK character is just enough.
const MIN_PART: usize = 3;
/// Words that share this many first bytes are probably related.
const SHARED_START: usize = 5;
/// Anything longer is data, not two words joined.
const MAX_COMPOUND: usize = 40;

#[derive(Default)]
pub struct Vocabulary {
    by_stem: HashMap<String, Term>,
    /// So that no word is stemmed twice.
    by_word: HashMap<String, Term>,
    /// Every word followed by a space, so that one scan finds a fragment.
    text: String,
}

impl Vocabulary {
    pub fn len(&self) -> usize {
        self.by_stem.len()
    }

    pub fn add(&mut self, word: &str) -> Term {
        if let Some(&term) = self.by_word.get(word) {
            return term;
        }
        let next = self.len();
        let term = *self.by_stem.entry(stem(word)).or_insert(next);
        self.by_word.insert(word.to_owned(), term);
        self.text.extend([word, " "]);
        term
    }

    pub fn term(&self, word: &str) -> Option<Term> {
        self.by_stem.get(&stem(word)).copied()
    }

    /// Each way to cut `word` into two known words.
    pub fn halves(&self, word: &str) -> impl Iterator<Item = (Term, Term)> {
        let last = if word.len() > MAX_COMPOUND { 0 } else { word.len().saturating_sub(MIN_PART) };
        (MIN_PART..=last).filter_map(|cut| {
            let (head, tail) = word.split_at_checked(cut)?;
            Some((*self.by_word.get(head)?, self.term(tail)?))
        })
    }

    /// The terms of the words that contain `fragment`, each with the share of the word that it covers.
    pub fn containing(&self, fragment: &str) -> impl Iterator<Item = (Term, f32)> {
        self.holders(fragment).map(|(word, term)| (term, fragment.len() as f32 / word.len() as f32))
    }

    /// The words that start as `word` does. Stemming alone leaves "finance" and "financial" apart.
    pub fn starting_like(&self, word: &str) -> impl Iterator<Item = Term> {
        let start = word.get(..SHARED_START).unwrap_or_default();
        self.holders(start).filter(move |(other, _)| other.starts_with(start)).map(|(_, term)| term)
    }

    fn holders(&self, fragment: &str) -> impl Iterator<Item = (&str, Term)> {
        let mut rest = if fragment.len() < MIN_PART { "" } else { &self.text };
        let finder = memmem::Finder::new(fragment);
        std::iter::from_fn(move || {
            let found = finder.find(rest.as_bytes())?;
            let start = rest[..found].rfind(' ').map_or(0, |space| space + 1);
            let word;
            (word, rest) = rest[start..].split_once(' ')?;
            Some((word, self.by_word[word]))
        })
    }
}
