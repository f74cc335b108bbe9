//! Making strangers' text short and safe to show.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// At most `limit` characters of `text`, ending in `…` where it was cut.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    let mut ends = text.char_indices().map(|(at, _)| at).skip(limit.saturating_sub(1));
    match (ends.next(), ends.next()) {
        (Some(end), Some(_)) => format!("{}…", &text[..end]).into(),
        _ => text.into(),
    }
}

/// `text` on one line, with whatever could steer a terminal, or hide or reorder words, spelt as a JSON escape.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unseen(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                shown.push_str(&format!("\\u{unit:04x}"));
            }
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Like [`visible`], but keeps line breaks and tabs.
pub fn visible_lines(text: &str) -> String {
    let line =
        |line: &str| line.trim_end_matches('\r').split('\t').map(visible).collect::<Vec<_>>().join("\t");
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

/// Whether two keys are one to a reader that ignores letter case, as Go's JSON decoder does.
pub fn same_but_for_case(a: &str, b: &str) -> bool {
    a != b
        && if a.is_ascii() && b.is_ascii() { a.eq_ignore_ascii_case(b) } else { caseless(a) == caseless(b) }
}

/// One text for all that differ only in letter case or Unicode form.
pub fn caseless(text: &str) -> Cow<'_, str> {
    match (text.is_ascii(), text.bytes().any(|byte| byte.is_ascii_uppercase())) {
        (true, false) => text.into(),
        (true, true) => text.to_ascii_lowercase().into(),
        (false, _) => text
            .nfd()
            .flat_map(char::to_lowercase)
            .flat_map(char::to_uppercase)
            .flat_map(char::to_lowercase)
            .nfc()
            .collect(),
    }
}

/// `text` in both of Unicode's canonical forms.
pub fn forms(text: &str) -> [String; 2] {
    [text.nfc().collect(), text.nfd().collect()]
}

/// `text` in Unicode's composed form, NFC.
pub fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.nfc().collect() }
}

fn is_unseen(character: char) -> bool {
    character.is_control()
        || matches!(character,
            '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e01ef}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortening_counts_characters() {
        assert_eq!(shorten("é漢🙂", 3), "é漢🙂");
        assert_eq!(shorten("é漢🙂!", 3), "é漢…");
    }

    #[test]
    fn escapes_and_direction_marks_are_spelt_out() {
        assert_eq!(visible("a\x1b[2J\n\u{202e}é"), "a\\u001b[2J\\u000a\\u202eé");
        assert_eq!(visible_lines("a\tb\r\nc\rd"), "a\tb\nc\\u000dd");
    }
}
