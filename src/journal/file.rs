//! The files of a log, and appending to them in turn with other processes.
//!
//! | File | Holds |
//! |---|---|
//! | `LOG` | the latest records |
//! | `LOG.000000001234` | earlier ones, up to that number |
//! | `LOG.head` | the number and hash of the last record, and any gap that is not yet recorded; also the lock |

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::chain::{Head, LONGEST_SEAL, RECORD_START, Seal, heading, is_torn};
use super::gap::Gap;
use crate::home::state::LogConfig;
use crate::home::{Home, lock};
use crate::os::files::{self, FileExt};
use crate::wire::Json;

/// The type of the first record in a file that follows another.
pub const ROTATION: &str = "rotation";
/// The width of a rotated file's number.
const DIGITS: usize = 12;
/// The head file is rewritten in place at this width, so it needs no room on a full disk.
const HEAD_WIDTH: usize = 400;

#[derive(Clone, Debug)]
pub struct LogFile {
    path: PathBuf,
    max_bytes: u64,
}

/// A log's files as they were at one moment.
pub struct LogSnapshot {
    pub noted: HeadFile,
    /// With the number of the last record of each, oldest first.
    pub rotated: Vec<(u64, PathBuf)>,
    /// With its length.
    pub current: Option<(File, u64)>,
}

/// The contents of `LOG.head`.
#[derive(Default, Serialize, Deserialize)]
pub struct HeadFile {
    #[serde(flatten)]
    pub head: Head,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap: Option<Gap>,
}

impl HeadFile {
    fn read(file: &File) -> HeadFile {
        let first_line = BufReader::new(file.take(2 * HEAD_WIDTH as u64)).lines().next();
        first_line.and_then(|line| serde_json::from_str(&line.ok()?).ok()).unwrap_or_default()
    }

    fn write(&self, file: &File) -> io::Result<()> {
        file.write_all_at(format!("{:HEAD_WIDTH$}\n", Json::of(self).text()).as_bytes(), 0)
    }
}

impl LogFile {
    pub fn new(home: &Home, config: &LogConfig) -> LogFile {
        LogFile { path: home.path(&config.path), max_bytes: config.max_bytes.max(1) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// How many records have been written.
    pub fn count(&self) -> io::Result<u64> {
        Ok(self.snapshot()?.noted.head.seq)
    }

    /// Whether there is a file here that holds something other than a log.
    pub fn is_foreign(&self) -> bool {
        let mut start = Vec::new();
        let read = |file: File| file.take(RECORD_START.len() as u64).read_to_end(&mut start);
        let is_readable = self.path.is_file() && File::open(&self.path).and_then(read).is_ok();
        self.path.exists() && !(is_readable && RECORD_START.starts_with(&start))
    }

    /// Creates nothing.
    pub(super) fn snapshot(&self) -> io::Result<LogSnapshot> {
        let head_file = if_present(File::open(self.beside("head")))?;
        if let Some(file) = &head_file {
            lock::acquire(file, File::try_lock_shared, lock::USUAL_TIMEOUT)?;
        }
        let current = if_present(File::open(&self.path).and_then(with_length))?;
        let noted = head_file.as_ref().map(HeadFile::read).unwrap_or_default();
        Ok(LogSnapshot { noted, rotated: self.rotated(), current })
    }

    /// Seals and appends a record of `gap`, and as many of `bodies` as one file takes. After an error nothing has
    /// been added.
    pub(super) fn append(
        &self,
        gap: Option<Gap>,
        bodies: impl Iterator<Item = Json>,
        timeout: Duration,
    ) -> io::Result<()> {
        let head_file = self.lock(timeout)?;
        let noted = HeadFile::read(&head_file);
        let open = || private().append(true).open(&self.path).and_then(with_length);
        let (mut file, mut length) = open()?;
        let end = ending(&file, length)?;
        let sealed_end = end.strip_suffix('\n').and_then(Seal::of).map(|seal| seal.head);
        let may_lack_records = sealed_end.is_none();
        let (last, torn) = sealed_end.map_or_else(|| self.find_end(), |last| Ok((last, Vec::new())))?;
        // If records were cut off, going on from the noted head keeps the evidence.
        let mut head = if noted.head.seq >= last.seq.max(1) { noted.head } else { last };
        torn.iter().for_each(|line| head.cover(line));

        let mut text = String::from(if end.is_empty() || end.ends_with('\n') { "" } else { "\n" });
        let is_full = length >= self.max_bytes && head.seq > 0;
        let is_rotated = (is_full || may_lack_records) && self.rotated_at(head.seq).exists();
        if is_full && !is_rotated {
            fs::rename(&self.path, self.rotated_at(head.seq))?;
            ((file, length), text) = (open()?, String::new());
        }
        let mut add = |body: Json| {
            let line;
            (line, head) = head.seal(&body);
            text.push_str(&line);
            length + text.len() as u64
        };
        if is_full || is_rotated {
            add(heading(SystemTime::now(), ROTATION).into());
        }
        if let Some(gap) = Gap::join(noted.gap, gap) {
            add(gap.record());
        }
        bodies.map(add).find(|new_length| *new_length >= self.max_bytes);
        file.write_all(text.as_bytes()).inspect_err(|_| drop(file.set_len(length)))?;
        // If this fails, the next writer finds the head at the end of the log.
        let _ = HeadFile { head, gap: None }.write(&head_file);
        Ok(())
    }

    /// Leaves `gap` for whichever process can next write, so that it outlives this one.
    pub(super) fn note_gap(&self, gap: Gap) -> io::Result<()> {
        let head_file = self.lock(Duration::ZERO)?;
        let noted = HeadFile::read(&head_file);
        HeadFile { gap: Gap::join(noted.gap, Some(gap)), ..noted }.write(&head_file)
    }

    fn lock(&self, timeout: Duration) -> io::Result<File> {
        let open = || private().write(true).open(self.beside("head"));
        let file = open()
            .or_else(|_| self.path.parent().map_or(Ok(()), files::make_private_dir).and_then(|()| open()))?;
        lock::acquire(&file, File::try_lock, timeout).map(|()| file)
    }

    /// The last sealed record, and the torn lines after it, for a log that does not end with a seal.
    fn find_end(&self) -> io::Result<(Head, Vec<Vec<u8>>)> {
        let (mut last, mut torn) = (Head::default(), Vec::new());
        for path in self.rotated().pop().map(|(_, path)| path).iter().chain([&self.path]) {
            let (file, length) = with_length(File::open(path)?)?;
            for line in BufReader::new(file.take(length)).split(b'\n') {
                let line = line?;
                match str::from_utf8(&line).ok().and_then(Seal::of) {
                    Some(seal) if seal.is_intact() => (last, torn) = (seal.head, Vec::new()),
                    _ if last.seq == 0 => last.cover(&line),
                    _ if is_torn(&line) => torn.push(line),
                    _ => {}
                }
            }
        }
        Ok((last, torn))
    }

    fn rotated(&self) -> Vec<(u64, PathBuf)> {
        let entries =
            self.path.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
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
        self.path.with_added_extension(extension)
    }
}

fn private() -> fs::OpenOptions {
    files::private().read(true).create(true).clone()
}

pub fn with_length(file: File) -> io::Result<(File, u64)> {
    file.metadata().map(|metadata| (file, metadata.len()))
}

fn if_present<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Enough of a file's end to hold a seal.
fn ending(file: &File, length: u64) -> io::Result<String> {
    let mut end = vec![0; length.min(LONGEST_SEAL as u64) as usize];
    let start = length - end.len() as u64;
    file.read_exact_at(&mut end, start)?;
    Ok(String::from_utf8_lossy(&end).into_owned())
}
