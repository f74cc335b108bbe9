//! The person at the terminal: showing them progress, and asking them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};

use super::output::takes_escapes;
use crate::common::text;
use crate::gate::Remember;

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
        let doing = text::visible(doing);
        let _ =
            write!(io::stderr(), "{}{spinner} {}", Progress::WIPE, text::shorten(&doing, Progress::WIDEST));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.turns > 0 {
            let _ = write!(io::stderr(), "{}", Progress::WIPE);
        }
    }
}

/// The controlling terminal. Unlike stdin, a program that runs us cannot simply fill it.
pub struct Terminal(File);

impl Terminal {
    pub fn open() -> Option<Terminal> {
        crate::os::files::terminal().ok().map(Terminal)
    }

    /// Asks about a call. `None` is a no.
    pub fn approve(&self, question: &str, may_remember: bool) -> io::Result<Option<Remember>> {
        let choices = if may_remember { " y is for once; hour or always also runs later calls." } else { "" };
        write!(&self.0, "{}{choices} [y/N] ", text::visible_lines(question))?;
        let mut answer = String::new();
        BufReader::new(&self.0).read_line(&mut answer)?;
        Ok(match (&*answer.trim().to_lowercase(), may_remember) {
            ("y" | "yes", _) | ("o" | "once", true) => Some(Remember::Once),
            ("h" | "hour", true) => Some(Remember::Hour),
            ("a" | "always", true) => Some(Remember::Always),
            _ => None,
        })
    }
}
