//! Printing. What strangers wrote never steers the terminal.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use serde::Serialize;

use super::Done;
use crate::common::text;
use crate::wire::Json;

/// Prints `text` and ends the line. Into a pipe it goes as it is.
pub fn print(text: impl AsRef<str>) -> Done {
    if io::stdout().is_terminal() { write(&text::visible_lines(text.as_ref())) } else { write(text.as_ref()) }
}

fn write(text: &str) -> Done {
    let ending = if text.ends_with('\n') || text.is_empty() { "" } else { "\n" };
    match write!(io::stdout().lock(), "{text}{ending}") {
        // `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

pub fn json(value: &impl Serialize) -> Done {
    print(Json::of(value).text())
}

/// Prints one line, whatever `text` holds.
pub fn line(text: impl AsRef<str>) -> Done {
    write(&(text::visible(text.as_ref()) + "\n"))
}

pub fn lines(lines: impl IntoIterator<Item: AsRef<str>>) -> Done {
    lines.into_iter().try_for_each(line)
}

pub fn heading(text: impl AsRef<str>) -> Done {
    write(&Colour::Bold.paint(&text::visible(text.as_ref())))
}

/// Prints rows in aligned columns, a row to a line whatever the cells hold. An empty first cell indents its row.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [impl AsRef<str>; N]>) -> Done {
    coloured_table(rows.into_iter().map(|row| (Colour::Plain, row)))
}

/// A [`table`] with a colour for the first cell of each row.
pub fn coloured_table<const N: usize>(
    rows: impl IntoIterator<Item = (Colour, [impl AsRef<str>; N])>,
) -> Done {
    let rows = rows.into_iter().map(|(colour, row)| (colour, row.map(|cell| text::visible(cell.as_ref()))));
    let rows = Vec::from_iter(rows);
    let width = |column: usize| rows.iter().map(|(_, row)| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    // The width of a format is limited to 16 bits, and a cell is not.
    let padded = |cell: &str, width: usize| format!("{cell}{}", " ".repeat(width + 2 - cell.chars().count()));
    rows.iter().try_for_each(|(colour, row)| {
        let cells = Vec::from_iter(row.iter().zip(widths).map(|(cell, width)| padded(cell, width)));
        write((colour.paint(&cells[0]) + &cells[1..].concat()).trim_end())
    })
}

pub fn complain(message: impl Display) {
    let _ = writeln!(io::stderr(), "toolfunnel: {}", text::visible_lines(&message.to_string()));
}

/// `1 tool`, `2 tools`
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Joins the words whose condition is true.
pub fn list_if(words: &[(&str, bool)]) -> String {
    Vec::from_iter(words.iter().filter(|(_, holds)| *holds).map(|(word, _)| *word)).join(", ")
}

/// As its ANSI code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Colour {
    Plain = 0,
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

impl Colour {
    fn paint(self, text: &str) -> String {
        let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        if self == Colour::Plain || is_refused || !takes_escapes(&io::stdout()) {
            return text.to_owned();
        }
        format!("\x1b[{}m{text}\x1b[0m", self as u8)
    }
}

pub(super) fn takes_escapes(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}
