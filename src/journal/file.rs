//! The files of a log, and appending to them in turn with other processes.
//!
//! | File | Holds |
//! |---|---|
//! | `LOG` | the latest records |
//! | `LOG.000000001234` | earlier ones, up to that number |
//! | `LOG.head` | the number and hash of the last record, which shows a log that was cut short; also the lock |

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::chain::{Head, LONGEST_SEAL, Seal};
use super::writer::heading;
use crate::home::Home;
use crate::home::state::LogConfig;
use crate::os::files::{self, FileExt};
use crate::wire::Json;

/// The type of the first record in a file that follows another.
pub const ROTATION: &str = "rotation";
/// The width of a rotated file's number.
const DIGITS: usize = 12;

#[derive(Clone, Debug)]
pub struct LogFile(PathBuf);

/// A log's files as they were at one moment.
pub struct Still {
    pub head: Option<Head>,
    /// With the number of the last record of each, oldest first.
    pub rotated: Vec<(u64, PathBuf)>,
    /// With its length.
    pub current: Option<(File, u64)>,
}

impl LogFile {
    pub fn new(home: &Home, config: &LogConfig) -> LogFile {
        LogFile(home.path(&config.path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// How many records have been written.
    pub fn count(&self) -> io::Result<u64> {
        Ok(self.still()?.head.map_or(0, |head| head.seq))
    }

    /// Whether there is a file here that holds something other than a log.
    pub fn is_foreign(&self) -> bool {
        const START: &[u8] = br#"{"ts":"#;
        let mut start = Vec::new();
        let read = |file: File| file.take(START.len() as u64).read_to_end(&mut start);
        self.0.exists()
            && !(self.0.is_file() && File::open(&self.0).and_then(read).is_ok() && START.starts_with(&start))
    }

    /// Creates nothing.
    pub(super) fn still(&self) -> io::Result<Still> {
        let lock = if_present(File::open(self.beside("head")))?;
        lock.iter().try_for_each(File::lock_shared)?;
        let measured = |file: File| file.metadata().map(|metadata| (file, metadata.len()));
        let current = if_present(File::open(&self.0).and_then(measured))?;
        Ok(Still { head: lock.as_ref().and_then(read_head), rotated: self.rotated(), current })
    }

    /// Seals and appends as many of `bodies` as one file takes, and at least one, or else none. Returns how many.
    pub(super) fn append(&self, bodies: &[Json], max_bytes: u64) -> io::Result<usize> {
        self.0.parent().map_or(Ok(()), files::make_private_dir)?;
        let lock = private().write(true).open(self.beside("head"))?;
        lock.lock()?;
        let mut file = private().append(true).open(&self.0)?;
        let (mut head, mut text) = self.resume(&file, read_head(&lock))?;
        let mut length = file.metadata()?.len();
        if length >= max_bytes.max(1) && head.seq > 0 {
            fs::rename(&self.0, self.rotated_at(head.seq))?;
            (file, length, text) = (private().append(true).open(&self.0)?, 0, String::new());
        }
        let follows_another = length == 0 && self.rotated_at(head.seq).exists();
        let mut add = |body: &Json| {
            let line;
            (line, head) = head.seal(body);
            text.push_str(&line);
            length + text.len() as u64
        };
        if follows_another {
            add(&heading(SystemTime::now(), ROTATION).into());
        }
        let count =
            bodies.iter().position(|body| add(body) >= max_bytes).map_or(bodies.len(), |last| last + 1);
        // Half a line would read as tampering.
        file.write_all(text.as_bytes()).inspect_err(|_| drop(file.set_len(length)))?;
        // In place and at one width, so it needs no room on a full disk. Should it fail, the log's own end serves.
        let _ = lock.write_all_at(format!("{:120}\n", Json::of(&head).text()).as_bytes(), 0);
        Ok(count)
    }

    /// The head to go on from, and what must be written first. Going on from the noted head, not from the log's
    /// end, keeps the evidence of records that were cut off.
    fn resume(&self, file: &File, noted: Option<Head>) -> io::Result<(Head, String)> {
        let end = ending(file)?;
        let line_end = if end.is_empty() || end.ends_with('\n') { "" } else { "\n" };
        let known = last_head(&end).into_iter().chain(noted).max_by_key(|head| head.seq);
        let head = match known.ok_or_else(|| self.rotated().pop()) {
            Ok(head) => head,
            Err(Some((seq, path))) => {
                last_head(&ending(&File::open(path)?)?).unwrap_or(Head { seq, ..Head::default() })
            }
            Err(None) => {
                let mut head = Head::default();
                for line in BufReader::new(file.take(file.metadata()?.len())).split(b'\n') {
                    head.absorb(&line?);
                }
                head
            }
        };
        Ok((head, line_end.to_owned()))
    }

    fn rotated(&self) -> Vec<(u64, PathBuf)> {
        let entries =
            self.0.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
        let numbered = entries.map(|entry| entry.path()).filter_map(|path| {
            let seq = path.extension()?.to_str()?.parse().ok()?;
            (path == self.rotated_at(seq)).then_some((seq, path))
        });
        let mut files: Vec<_> = numbered.collect();
        files.sort();
        files
    }

    fn rotated_at(&self, seq: u64) -> PathBuf {
        self.beside(&format!("{seq:0DIGITS$}"))
    }

    fn beside(&self, extension: &str) -> PathBuf {
        self.0.with_added_extension(extension)
    }
}

fn private() -> fs::OpenOptions {
    files::private().read(true).create(true).clone()
}

fn if_present<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn read_head(file: &File) -> Option<Head> {
    serde_json::from_str(&io::read_to_string(file).ok()?).ok()
}

/// Enough of a file's end to hold a seal.
fn ending(file: &File) -> io::Result<String> {
    let length = file.metadata()?.len();
    let mut end = vec![0; length.min(LONGEST_SEAL as u64) as usize];
    let start = length - end.len() as u64;
    file.read_exact_at(&mut end, start)?;
    Ok(String::from_utf8_lossy(&end).into_owned())
}

fn last_head(ending: &str) -> Option<Head> {
    Seal::of(ending.trim_end()).map(|seal| seal.head)
}
