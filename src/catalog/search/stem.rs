//! Reduces an English word to its stem, by the algorithm of M. F. Porter, "An algorithm for suffix
//! stripping" (1980).

/// Steps 2 and 3 shorten a compound suffix. In each table a longer suffix precedes those that end it.
#[rustfmt::skip]
const SHORTENED: [&[(&str, &str)]; 2] = [
    &[
        ("ational", "ate"), ("tional", "tion"), ("enci", "ence"), ("anci", "ance"), ("izer", "ize"),
        ("bli", "ble"), ("alli", "al"), ("entli", "ent"), ("eli", "e"), ("ousli", "ous"),
        ("ization", "ize"), ("ation", "ate"), ("ator", "ate"), ("alism", "al"), ("iveness", "ive"),
        ("fulness", "ful"), ("ousness", "ous"), ("aliti", "al"), ("iviti", "ive"), ("biliti", "ble"),
        ("logi", "log"),
    ],
    &[("icate", "ic"), ("ative", ""), ("alize", "al"), ("iciti", "ic"), ("ical", "ic"), ("ful", ""), ("ness", "")],
];

/// Step 4 drops a suffix from a long word.
const DROPPED: &[&str] = &[
    "al", "ance", "ence", "er", "ic", "able", "ible", "ant", "ement", "ment", "ent", "ion", "ou", "ism",
    "ate", "iti", "ous", "ive", "ize",
];

/// The stem of a lower-case `word`. One that cannot be English is its own stem.
pub fn stem(word: &str) -> String {
    let mut word = word.to_owned();
    // "News" is no plural, and "new" is in every other description.
    if word.len() > 2 && word != "news" && word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        drop_plural(&mut word);
        drop_tense(&mut word);
        drop_derivation(&mut word);
        tidy_ending(&mut word);
    }
    word
}

fn drop_plural(word: &mut String) {
    if word.ends_with("sses") || word.ends_with("ies") {
        word.truncate(word.len() - 2);
    } else if word.ends_with('s') && !word.ends_with("ss") {
        word.pop();
    }
}

fn drop_tense(word: &mut String) {
    if let Some(base) = word.strip_suffix("eed") {
        if measure(base) > 0 {
            word.pop();
        }
    } else if let Some(base) = word.strip_suffix("ed").or(word.strip_suffix("ing"))
        && shape(base).contains('v')
    {
        word.truncate(base.len());
        let doubled = matches!(word.as_bytes(), [_, _, .., a, b] if a == b && !b"aeioulsz".contains(b));
        if doubled {
            word.pop();
        } else if ["at", "bl", "iz"].iter().any(|end| word.ends_with(end)) || is_short(word) {
            word.push('e');
        }
    }
    if word.strip_suffix('y').is_some_and(|base| shape(base).contains('v')) {
        word.replace_range(word.len() - 1.., "i");
    }
}

fn drop_derivation(word: &mut String) {
    for table in SHORTENED {
        let rule = table.iter().find_map(|(long, short)| Some((word.strip_suffix(long)?, short)));
        if let Some((base, short)) = rule
            && measure(base) > 0
        {
            word.replace_range(base.len().., short);
        }
    }
    if let Some(base) = DROPPED.iter().find_map(|suffix| word.strip_suffix(suffix))
        && measure(base) > 1
        && (!word.ends_with("ion") || base.ends_with(['s', 't']))
    {
        word.truncate(base.len());
    }
}

fn tidy_ending(word: &mut String) {
    if word.strip_suffix('e').is_some_and(|base| measure(base) > 0 && !is_short(base)) {
        word.pop();
    }
    if word.ends_with("ll") && measure(word) > 1 {
        word.pop();
    }
}

/// `word` with `v` for each vowel and `c` for each consonant.
fn shape(word: &str) -> String {
    let mut shape = String::with_capacity(word.len());
    for letter in word.bytes() {
        let is_vowel = b"aeiou".contains(&letter) || (letter == b'y' && shape.ends_with('c'));
        shape.push(if is_vowel { 'v' } else { 'c' });
    }
    shape
}

/// Roughly the number of syllables.
fn measure(word: &str) -> usize {
    shape(word).matches("vc").count()
}

/// Whether `word` is one short syllable, like "hop", which a final "e" would turn into another word.
fn is_short(word: &str) -> bool {
    measure(word) == 1 && shape(word).ends_with("cvc") && !word.ends_with(['w', 'x', 'y'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forms_of_a_word_share_a_stem() {
        for family in [
            "file files filed filing",
            "query queries queried",
            "run runs running",
            "add adds adding",
            "address addresses",
            "create created creating",
            "translate translation translator",
            "control controlled controller",
        ] {
            let stems: Vec<_> = family.split(' ').map(stem).collect();
            assert!(stems.iter().all(|stem| *stem == stems[0]), "{stems:?}");
        }
    }

    #[test]
    fn other_words_stay_whole() {
        for word in ["news", "string", "feed", "note", "ls", "base64", "größes"] {
            assert_eq!(stem(word), word);
        }
    }
}
