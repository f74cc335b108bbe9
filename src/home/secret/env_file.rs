//! The `.env` format: `NAME=value` on each line. Nothing in a value is expanded.

use crate::home::jsonc::BYTE_ORDER_MARK;

/// The variables in their order, or the number of the first line that cannot be read.
pub fn parse(text: &str) -> Result<Vec<(String, String)>, usize> {
    let text = text.trim_start_matches(BYTE_ORDER_MARK).replace("\r\n", "\n");
    let (mut variables, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let after = if rest.starts_with('#') {
            rest
        } else {
            let line_number = || text[..text.len() - rest.len()].matches('\n').count() + 1;
            let (name, value, after) = assignment(rest).ok_or_else(line_number)?;
            variables.push((name.to_owned(), value));
            after
        };
        rest = after.split_once('\n').map_or("", |(_, next)| next.trim_start());
    }
    Ok(variables)
}

/// The name and value that `text` starts with, and what follows them.
fn assignment(text: &str) -> Option<(&str, String, &str)> {
    let (name, rest) = text.strip_prefix("export ").unwrap_or(text).split_once('=')?;
    let name = name.trim_matches([' ', '\t']);
    if name.is_empty() || !name.chars().all(|letter| letter.is_alphanumeric() || "_.-".contains(letter)) {
        return None;
    }
    let start = rest.trim_start_matches([' ', '\t']);
    if let Some(quoted) = start.strip_prefix('\'') {
        return quoted.split_once('\'').map(|(value, after)| (name, value.to_owned(), after));
    }
    let Some(quoted) = start.strip_prefix('"') else {
        let (line, after) = rest.split_at(rest.find('\n').unwrap_or(rest.len()));
        let before_comment = [" #", "\t#"].iter().filter_map(|mark| line.find(mark)).min();
        return Some((name, line[..before_comment.unwrap_or(line.len())].trim().to_owned(), after));
    };
    let (mut value, mut letters) = (String::new(), quoted.chars());
    loop {
        match letters.next()? {
            '"' => return Some((name, value, letters.as_str())),
            '\\' => match letters.next()? {
                'n' => value.push('\n'),
                'r' => value.push('\r'),
                escaped @ ('"' | '\\') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            plain => value.push(plain),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_as_people_save_it() {
        let text = "\u{feff}# note\r\nexport A = one two # why\r\n\r\nB='x\"#\r\ny' # z\nC=\"a\\n\\\"\\d\"\nD=\nE=a#b=c";
        let wanted = [("A", "one two"), ("B", "x\"#\ny"), ("C", "a\n\"\\d"), ("D", ""), ("E", "a#b=c")];
        assert_eq!(parse(text), Ok(wanted.map(|(name, value)| (name.to_owned(), value.to_owned())).to_vec()));
        assert_eq!(parse("A=1\n\nbare word\nB=2"), Err(3));
        assert_eq!(parse("A=1\nB=\"open\nC=2"), Err(2));
    }
}
