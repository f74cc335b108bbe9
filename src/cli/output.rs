//! Printing, and asking the person at the terminal. What strangers wrote never steers the terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};

use super::Done;
use crate::common::text;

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

/// Prints rows in aligned columns, a row to a line whatever the cells hold.
pub fn table(rows: &[Vec<String>]) -> Done {
    let rows: Vec<Vec<String>> =
        rows.iter().map(|row| row.iter().map(|cell| text::visible(cell)).collect()).collect();
    let width =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let padded: String =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", padded.trim_end())
    };
    write(&rows.iter().map(line).collect::<String>())
}

pub fn complain(message: &str) {
    let _ = writeln!(io::stderr(), "toolfunnel: {}", text::visible_lines(message));
}

/// The controlling terminal. Unlike stdin, a program that runs us cannot simply fill it.
pub struct Terminal(File);

impl Terminal {
    pub fn open() -> Option<Terminal> {
        File::options().read(true).write(true).open("/dev/tty").ok().map(Terminal)
    }

    /// Shows `question`, and says whether the answer was yes.
    pub fn confirm(&self, question: &str) -> io::Result<bool> {
        write!(&self.0, "{} [y/N] ", text::visible_lines(question))?;
        let mut answer = String::new();
        BufReader::new(&self.0).read_line(&mut answer)?;
        Ok(["y", "yes"].iter().any(|yes| answer.trim().eq_ignore_ascii_case(yes)))
    }
}
