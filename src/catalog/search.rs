//! Finds tools by plain words: BM25F over a tool's name, description, source and parameters.
//!
//! An exact name ranks first. Otherwise each word of the query adds its best match in a tool: the word
//! in any inflection, a related word, the two words that it joins, or a longer word that it is a fragment of.
//! A tool also gains from how well the other tools of its source match, since they show what it is about.

mod nearest;
mod stem;
mod synonyms;
mod vocabulary;
mod words;

use std::collections::{HashMap, HashSet};

pub use nearest::nearest;
use vocabulary::{Term, Vocabulary};
use words::{each_word, is_stop_word};

/// BM25's customary constants: how soon repeating a word stops helping, and how much length counts.
const K1: f32 = 1.2;
const B: f32 = 0.75;
/// The weights of name, description, source and parameters.
const FIELD_WEIGHTS: [f32; 4] = [3.0, 1.0, 1.0, 0.5];
/// What a related word, or the mean score of a tool's source, counts for.
const INDIRECT: f32 = 0.5;
/// A query is read this far, which bounds the work that one search can ask for.
const MAX_QUERY_WORDS: usize = 256;

/// What can be searched of one tool.
pub struct Document<'a> {
    /// Every exact name of the tool. Where tools share a name, the one that lists it earlier wins.
    pub names: Vec<&'a str>,
    pub name: &'a str,
    pub description: &'a str,
    /// The upstream's id, or a local tool's category.
    pub source: &'a str,
    /// Local tools count as one source, however they are filed.
    pub is_local: bool,
    /// The names and descriptions of its parameters.
    pub parameters: &'a str,
}

/// An inverted index over a fixed list of documents.
pub struct Index {
    documents: usize,
    /// The positions of the documents of each source.
    sources: Vec<Vec<usize>>,
    /// By lower-case name: its place among a document's names, and that document's position.
    names: HashMap<String, Vec<(usize, usize)>>,
    vocabulary: Vocabulary,
    /// By term: the documents that have it, in order.
    postings: Vec<Vec<Posting>>,
}

#[derive(Clone, Copy)]
struct Posting {
    document: u32,
    /// The term's occurrences, each weighted by its field and that field's length.
    frequency: f32,
}

impl Index {
    /// Indexes `documents`, which searches then name by position.
    pub fn new<'a>(documents: impl IntoIterator<Item = Document<'a>>) -> Index {
        let mut names: HashMap<_, Vec<_>> = HashMap::new();
        let mut vocabulary = Vocabulary::default();
        let (mut fields, mut sources) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for (position, document) in documents.into_iter().enumerate() {
            for (place, name) in document.names.iter().enumerate() {
                names.entry(name.to_lowercase()).or_default().push((place, position));
            }
            sources.entry((!document.is_local).then_some(document.source)).or_default().push(position);
            fields.push([document.name, document.description, document.source, document.parameters].map(
                |text| {
                    let mut terms = Vec::new();
                    each_word(text, |word| terms.push(vocabulary.add(word)));
                    terms
                },
            ));
        }
        names.values_mut().for_each(|holders| holders.sort_unstable());
        let postings = invert(&fields, vocabulary.len());
        let sources = sources.into_values().collect();
        Index { documents: fields.len(), sources, names, vocabulary, postings }
    }

    /// The positions of all documents that match, best first, ties by position.
    pub fn search(&self, query: &str) -> Vec<usize> {
        let scores = self.scores(query);
        let mut ranked = Vec::from_iter((0..self.documents).filter(|&position| scores[position] > 0.0));
        ranked.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        let named = self.names.get(&query.trim().to_lowercase()).into_iter().flatten();
        let mut is_listed = vec![false; self.documents];
        let found = named.map(|&(_, position)| position).chain(ranked);
        found.filter(|&position| !std::mem::replace(&mut is_listed[position], true)).collect()
    }

    fn scores(&self, query: &str) -> Vec<f32> {
        let mut words = Vec::new();
        each_word(query, |word| {
            if words.len() < MAX_QUERY_WORDS {
                words.push(word.to_owned());
            }
        });
        let only_stop_words = words.iter().all(|word| is_stop_word(word));

        let mut totals = vec![0.0; self.documents];
        let mut best = vec![0.0; self.documents];
        let mut seen = HashSet::new();
        for (at, word) in words.iter().enumerate() {
            if (is_stop_word(word) && !only_stop_words) || !seen.insert(stem::stem(word)) {
                continue;
            }
            self.match_word(word, &mut best);
            for pair in words[at.saturating_sub(1)..words.len().min(at + 2)].windows(2) {
                if let Some(joined) = self.vocabulary.term(&pair.concat()) {
                    self.raise(&mut best, &self.postings[joined], 0.5);
                }
            }
            for (total, best) in totals.iter_mut().zip(&mut best) {
                *total += std::mem::take(best);
            }
        }
        for source in &self.sources {
            let mean = source.iter().map(|&position| totals[position]).sum::<f32>() / source.len() as f32;
            for &position in source {
                if totals[position] > 0.0 {
                    totals[position] += INDIRECT * mean;
                }
            }
        }
        totals
    }

    fn match_word(&self, word: &str, best: &mut [f32]) {
        let term = self.vocabulary.term(word);
        if let Some(term) = term {
            self.raise(best, &self.postings[term], 1.0);
        }
        for (head, tail) in self.vocabulary.halves(word) {
            self.raise(best, &intersect(&self.postings[head], &self.postings[tail]), 1.0);
        }
        let synonyms = synonyms::synonyms(word).filter_map(|other| self.vocabulary.term(other));
        let related = synonyms.chain(self.vocabulary.starting_like(word)).map(|other| (other, INDIRECT));
        for (other, share) in related.chain(self.vocabulary.containing(word)) {
            // A related word never counts as rarer than the query's own word.
            let postings = &self.postings[other];
            let holders = postings.len().max(term.map_or(0, |term| self.postings[term].len()));
            self.raise(best, postings, share * self.rarity(holders) / self.rarity(postings.len()));
        }
    }

    /// Raises each document's `best` to its BM25 score for `postings`, times `weight`.
    fn raise(&self, best: &mut [f32], postings: &[Posting], weight: f32) {
        let weight = weight * self.rarity(postings.len());
        for &Posting { document, frequency } in postings {
            let best = &mut best[document as usize];
            *best = best.max(weight * frequency / (K1 + frequency));
        }
    }

    /// The inverse document frequency of a term that `holders` documents have; always positive.
    fn rarity(&self, holders: usize) -> f32 {
        ((self.documents as f64 + 1.0) / (holders as f64 + 0.5)).ln() as f32
    }
}

/// Turns the terms of each document's fields into the documents of each term.
fn invert(documents: &[[Vec<Term>; 4]], terms: usize) -> Vec<Vec<Posting>> {
    let mean_lengths: [f32; 4] = std::array::from_fn(|field| {
        documents.iter().map(|fields| fields[field].len()).sum::<usize>() as f32 / documents.len() as f32
    });
    let mut postings: Vec<Vec<Posting>> = vec![Vec::new(); terms];
    for (document, fields) in (0..).zip(documents) {
        for (field, terms) in fields.iter().enumerate() {
            let frequency = FIELD_WEIGHTS[field] / (1.0 - B + B * terms.len() as f32 / mean_lengths[field]);
            for &term in terms {
                match postings[term].last_mut() {
                    Some(last) if last.document == document => last.frequency += frequency,
                    _ => postings[term].push(Posting { document, frequency }),
                }
            }
        }
    }
    postings
}

/// The documents that have both terms, each as often as it has the scarcer one.
fn intersect(one: &[Posting], other: &[Posting]) -> Vec<Posting> {
    let mut other = other.iter().peekable();
    let in_both = |posting: &Posting| {
        while other.next_if(|same| same.document < posting.document).is_some() {}
        let same = other.next_if(|same| same.document == posting.document)?;
        Some(Posting { frequency: posting.frequency.min(same.frequency), ..*posting })
    };
    one.iter().filter_map(in_both).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOOLS: &[(&str, &str)] = &[
        ("read_file", "Read the contents of a file."),
        ("write_file", "Write a file. Read the file first with read_file, to read what the file held."),
        ("base64", "Encode or decode text."),
        ("fetch", "Download web pages."),
        ("screenshot", "Take a picture of a webpage."),
        ("listOpenIssues", "What is left to do in a repository."),
        ("tianqi", "查询城市的天气预报"),
    ];

    fn tool<'a>(name: &'a str, description: &'a str) -> Document<'a> {
        Document { names: vec![name], name, description, source: "", is_local: false, parameters: "" }
    }

    fn find(query: &str) -> Vec<&'static str> {
        let index = Index::new(TOOLS.iter().map(|(name, description)| tool(name, description)));
        index.search(query).into_iter().map(|position| TOOLS[position].0).collect()
    }

    #[test]
    fn an_exact_name_in_any_case_beats_a_better_score() {
        let index = Index::new([tool("add_add", "Add, add and add."), tool("add", "Sum two numbers.")]);
        assert_eq!(index.search("adding"), [0, 1]);
        assert_eq!(index.search(" ADD "), [1, 0]);
    }

    #[test]
    fn an_id_beats_the_same_bare_name_and_no_tool_is_listed_twice() {
        let upstream = Document { names: vec!["far_echo", "echo"], ..tool("echo", "Echo.") };
        let local = Document { names: vec!["echo", "Echo"], ..tool("echo", "") };
        assert_eq!(Index::new([upstream, local]).search("echo"), [1, 0]);
    }

    #[test]
    fn plain_words_find_inflections_and_parts_of_identifiers() {
        assert_eq!(find("I am writing some files"), ["write_file", "read_file"]);
        assert_eq!(find("open issue"), ["listOpenIssues"]);
        assert_eq!(find("明天的天气"), ["tianqi"]);
    }

    #[test]
    fn fields_rank_by_weight_and_ties_by_position() {
        let plain = || Document { source: "b", parameters: "c", ..tool("a", "d") };
        let index = Index::new([
            Document { parameters: "mail", ..plain() },
            Document { source: "mail", ..plain() },
            Document { description: "mail", ..plain() },
            Document { name: "mail", ..plain() },
            plain(),
        ]);
        assert_eq!(index.search("mail"), [3, 1, 2, 0]);
    }

    #[test]
    fn a_fragment_finds_its_word() {
        assert_eq!(find("base6"), ["base64"]);
        assert_eq!(find("shot"), ["screenshot"]);
        assert_eq!(find("repositor"), ["listOpenIssues"]);
        assert_eq!(find("天"), ["tianqi"]);
    }

    #[test]
    fn words_match_whether_joined_or_apart() {
        assert!(find("webpage").contains(&"fetch"));
        assert!(find("web pages").contains(&"screenshot"));
        assert_eq!(find("readfile")[0], "read_file");
    }

    #[test]
    fn stop_words_count_only_when_there_is_nothing_else() {
        assert_eq!(find("what is the picture"), ["screenshot"]);
        assert_eq!(find("what is")[0], "listOpenIssues");
    }

    #[test]
    fn nothing_matches_nothing() {
        for query in ["", " ?! ", "zebra"] {
            assert_eq!(find(query), [""; 0]);
        }
        assert_eq!(Index::new([]).search("file"), [0; 0]);
    }

    #[test]
    fn huge_texts_are_searched() {
        let (long_word, many_words) = ("y".repeat(200_000), "ab cd ".repeat(40_000));
        let index = Index::new([tool("one", &long_word), tool("two", &many_words)]);
        assert_eq!(index.search(&long_word), [0]);
        assert_eq!(index.search(&many_words), [1]);
    }
}
