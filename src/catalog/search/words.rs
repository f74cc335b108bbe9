//! Cuts prose and identifiers into lower-case words.

/// Calls `visit` with each word of `text`. Identifiers break at punctuation and where a capital starts a word.
/// Chinese, Japanese and Korean need no spaces, so there each two neighbouring characters are a word.
pub fn each_word(text: &str, mut visit: impl FnMut(&str)) {
    let mut word = String::new();
    let mut chars = text.chars();
    let mut previous = ' ';
    while let Some(current) = chars.next() {
        let is_letter = current.is_alphanumeric() && !is_cjk(current);
        if !word.is_empty() && (!is_letter || starts_word(previous, current, chars.as_str())) {
            visit(&word);
            word.clear();
        }
        if is_letter {
            word.extend(current.to_lowercase());
        } else if is_cjk(current) {
            match chars.clone().next().filter(|&next| is_cjk(next)) {
                Some(next) => visit(&String::from_iter([current, next])),
                None if !is_cjk(previous) => visit(&current.to_string()),
                None => {}
            }
        }
        previous = current;
    }
    if !word.is_empty() {
        visit(&word);
    }
}

/// Whether `current` starts a word, as in `readFile` and `HTTPServer` but not in `URLs`.
fn starts_word(previous: char, current: char, rest: &str) -> bool {
    let lower_case_follows = || rest.chars().take(2).filter(|next| next.is_lowercase()).count() == 2;
    current.is_uppercase() && (previous.is_lowercase() || lower_case_follows())
}

fn is_cjk(character: char) -> bool {
    matches!(character,
        '\u{3041}'..='\u{30fa}' | '\u{30fc}'..='\u{30ff}' // kana
        | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}' // Han
        | '\u{ac00}'..='\u{d7af}' // Hangul
    )
}

/// English function words, what is left of their contractions, and the phrasing of a request.
const STOP_WORDS: &str = "\
    a able about according across actually after again all along already also although always am among an \
    and another any anyone anything anywhere are around as assist at based be because been before being \
    better between both but by can cannot certain come could currently d did do does doing don during each \
    either else especially etc even ever every everything few for from further give given going good had \
    has have having he hello help her here hey hi him his how however i if in interested into is it its \
    just kindly know let like ll looking m many may maybe me might more most much must my myself need no \
    nor not of often ok okay on once only or other our own particular per perhaps please possible provide \
    provides providing quite rather re really regarding s same several shall she should since so some \
    someone something specific specifically still such sure t tell than thank thanks that the their them \
    then there these they think this those though through to too trying until upon us use used using \
    various ve very via want was way we well were what when where whether which while who whom why will \
    with within without wondering would yet you your";

pub fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.split(' ').any(|stop_word| stop_word == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        let mut words = Vec::new();
        each_word(text, |word| words.push(word.to_owned()));
        words
    }

    #[test]
    fn identifiers_break_at_punctuation_and_capitals() {
        assert_eq!(words("fs.read_file-now"), ["fs", "read", "file", "now"]);
        assert_eq!(words("getHTTPServerURLs"), ["get", "http", "server", "urls"]);
        assert_eq!(words("base64Encode Größe"), ["base64", "encode", "größe"]);
    }

    #[test]
    fn cjk_text_becomes_bigrams() {
        assert_eq!(words("查天气ID，雨"), ["查天", "天气", "id", "雨"]);
    }
}
