//! `{name}` placeholders, in the arguments of an `exec` tool and the text of a prompt.

/// Splits `text` into runs of plain text, each with the name of the placeholder that follows it, if one does.
///
/// Braces around anything that `is_name` does not take are plain text, so `awk '{print}'` needs no escaping.
pub fn pieces(mut text: &str, is_name: impl Fn(&str) -> bool) -> impl Iterator<Item = (&str, Option<&str>)> {
    std::iter::from_fn(move || {
        let is_word = |character: char| character.is_alphanumeric() || "_-".contains(character);
        let found = text.match_indices('{').find_map(|(at, _)| {
            let after = &text[at + 1..];
            let (name, rest) = after.split_at(after.find(|character| !is_word(character))?);
            let is_placeholder = !name.is_empty() && !text[..at].ends_with('$') && is_name(name);
            Some((&text[..at], Some(name), rest.strip_prefix('}').filter(|_| is_placeholder)?))
        });
        let (plain, name, rest) = found.or((!text.is_empty()).then_some((text, None, "")))?;
        text = rest;
        Some((plain, name))
    })
}
