//! Printing, and asking the person at the terminal. What strangers wrote never steers the terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};

use super::failure::Done;
use crate::common::text;
use crate::gate::Remember;

/// Prints `text` and ends the line. Into a pipe it goes as it is.
pub fn print(text: &str) -> Done {
    if io::stdout().is_terminal() { write(&text::visible_lines(text)) } else { write(text) }
}

fn write(text: &str) -> Done {
    let ending = if text.ends_with('\n') || text.is_empty() { "" } else { "\n" };
    match write!(io::stdout().lock(), "{text}{ending}") {
        // `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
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

fn takes_escapes(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

impl Colour {
    fn paint(self, text: &str) -> String {
        let is_wanted =
            self != Colour::Plain && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        if is_wanted && takes_escapes(&io::stdout()) {
            format!("\x1b[{}m{text}\x1b[0m", self as u8)
        } else {
            text.to_owned()
        }
    }
}

pub fn heading(text: &str) -> Done {
    write(&Colour::Bold.paint(&text::visible(text)))
}

/// Prints each on a line of its own, whatever it holds.
pub fn lines(lines: &[String]) -> Done {
    write(&lines.iter().map(|line| text::visible(line) + "\n").collect::<String>())
}

/// Prints rows in aligned columns, a row to a line whatever the cells hold.
pub fn table(rows: &[Vec<String>]) -> Done {
    coloured_table(&rows.iter().map(|row| (Colour::Plain, row.clone())).collect::<Vec<_>>())
}

/// A [`table`] with a colour for the first cell of each row.
pub fn coloured_table(rows: &[(Colour, Vec<String>)]) -> Done {
    let cells: Vec<Vec<String>> =
        rows.iter().map(|(_, row)| row.iter().map(|cell| text::visible(cell)).collect()).collect();
    let width =
        |column: usize| cells.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |((colour, _), row): (&(Colour, _), &Vec<String>)| {
        // The width of a format is limited to 16 bits, and a cell is not.
        let mut padded = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.chars().count())));
        let first = colour.paint(&padded.next().unwrap_or_default());
        format!("{}\n", padded.fold(first, |line, cell| line + &cell).trim_end())
    };
    write(&rows.iter().zip(&cells).map(line).collect::<String>())
}

/// One line on stderr that is written over as work goes on, and wiped when it is dropped.
pub struct Progress {
    turns: usize,
}

impl Progress {
    const WIPE: &str = "\r\x1b[K";
    /// A line that wrapped could not be wiped.
    const WIDEST: usize = 70;

    pub fn on_terminal() -> Option<Progress> {
        takes_escapes(&io::stderr()).then(|| Progress { turns: 0 })
    }

    pub fn show(&mut self, doing: &str) {
        self.turns += 1;
        let spinner = ['|', '/', '-', '\\'][self.turns % 4];
        let _ = write!(
            io::stderr(),
            "{}{spinner} {}",
            Progress::WIPE,
            text::shorten(&text::visible(doing), Progress::WIDEST)
        );
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.turns > 0 {
            let _ = write!(io::stderr(), "{}", Progress::WIPE);
        }
    }
}

pub fn complain(message: &str) {
    let _ = writeln!(io::stderr(), "toolfunnel: {}", text::visible_lines(message));
}

/// The controlling terminal. Unlike stdin, a program that runs us cannot simply fill it.
pub struct Terminal(File);

impl Terminal {
    pub fn open() -> Option<Terminal> {
        crate::os::files::terminal().ok().map(Terminal)
    }

    /// Shows `question`, and says whether the answer was yes.
    pub fn confirm(&self, question: &str) -> io::Result<bool> {
        Ok(["y", "yes"].contains(&&*self.ask(question)?))
    }

    /// Asks about a call. `None` is a no.
    pub fn approve(&self, question: &str, may_remember: bool) -> io::Result<Option<Remember>> {
        if !may_remember {
            return Ok(self.confirm(question)?.then_some(Remember::Once));
        }
        Ok(match &*self.ask(&format!("{question} y is for once; hour or always also runs later calls."))? {
            "y" | "yes" | "o" | "once" => Some(Remember::Once),
            "h" | "hour" => Some(Remember::Hour),
            "a" | "always" => Some(Remember::Always),
            _ => None,
        })
    }

    /// The answer, in lower case.
    fn ask(&self, question: &str) -> io::Result<String> {
        write!(&self.0, "{} [y/N] ", text::visible_lines(question))?;
        let mut answer = String::new();
        BufReader::new(&self.0).read_line(&mut answer)?;
        Ok(answer.trim().to_lowercase())
    }
}

/// `1 tool`, `2 tools`
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
