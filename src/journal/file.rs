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

use super::chain::{Head, LONGEST_SEAL, RECORD_START, Seal, is_torn};
use super::gap::Gap;
use super::writer::heading;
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
pub struct LogFile(PathBuf);

/// A log's files as they were at one moment.
pub struct LogSnapshot {
    pub head: Option<Head>,
    pub gap: Option<Gap>,
    /// With the number of the last record of each, oldest first.
    pub rotated: Vec<(u64, PathBuf)>,
    /// With its length.
    pub current: Option<(File, u64)>,
}

/// The contents of `LOG.head`.
#[derive(Default, Serialize, Deserialize)]
struct HeadFile {
    seq: u64,
    hash: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    gap: Option<Gap>,
}

impl HeadFile {
    fn read(file: &File) -> HeadFile {
        let mut text = [0; 2 * HEAD_WIDTH];
        let length = file.read_at(&mut text, 0).unwrap_or(0);
        let line = text[..length].split(|byte| *byte == b'\n').next().unwrap_or_default();
        serde_json::from_slice(line).unwrap_or_default()
    }

    fn write(&self, file: &File) -> io::Result<()> {
        file.write_all_at(format!("{:HEAD_WIDTH$}\n", Json::of(self).text()).as_bytes(), 0)
    }

    fn head(&self) -> Option<Head> {
        (self.seq > 0).then(|| Head { seq: self.seq, hash: self.hash.clone() })
    }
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
        Ok(self.snapshot()?.head.map_or(0, |head| head.seq))
    }

    /// Whether there is a file here that holds something other than a log.
    pub fn is_foreign(&self) -> bool {
        let mut start = Vec::new();
        let read = |file: File| file.take(RECORD_START.len() as u64).read_to_end(&mut start);
        self.0.exists()
            && !(self.0.is_file()
                && File::open(&self.0).and_then(read).is_ok()
                && RECORD_START.starts_with(&start))
    }

    /// Creates nothing.
    pub(super) fn snapshot(&self) -> io::Result<LogSnapshot> {
        let head_file = if_present(File::open(self.beside("head")))?;
        head_file
            .iter()
            .try_for_each(|file| lock::acquire(file, File::try_lock_shared, lock::USUAL_PATIENCE))?;
        let measured = |file: File| file.metadata().map(|metadata| (file, metadata.len()));
        let current = if_present(File::open(&self.0).and_then(measured))?;
        let noted = head_file.as_ref().map(HeadFile::read).unwrap_or_default();
        Ok(LogSnapshot { head: noted.head(), gap: noted.gap, rotated: self.rotated(), current })
    }

    /// Seals and appends a record of `gap`, and as many of `bodies` as one file takes. Returns how many. After an
    /// error nothing has been added.
    pub(super) fn append(
        &self,
        gap: Option<Gap>,
        bodies: &[Json],
        max_bytes: u64,
        patience: Duration,
    ) -> io::Result<usize> {
        let head_file = self.lock(patience)?;
        let noted = HeadFile::read(&head_file);
        let mut file = private().append(true).open(&self.0)?;
        let mut length = file.metadata()?.len();
        let end = ending(&file, length)?;
        let sealed_end = end.strip_suffix('\n').and_then(Seal::of).map(|seal| seal.head);
        let may_lack_records = sealed_end.is_none();
        let (last, torn) = sealed_end.map_or_else(|| self.find_end(), |last| Ok((last, Vec::new())))?;
        // If records were cut off, going on from the noted head keeps the evidence.
        let mut head = noted.head().filter(|noted| noted.seq >= last.seq).unwrap_or(last);
        torn.iter().for_each(|line| head.absorb(line));

        let mut text = String::from(if end.is_empty() || end.ends_with('\n') { "" } else { "\n" });
        let is_full = length >= max_bytes.max(1) && head.seq > 0;
        let is_rotated = (is_full || may_lack_records) && self.rotated_at(head.seq).exists();
        if is_full && !is_rotated {
            fs::rename(&self.0, self.rotated_at(head.seq))?;
            (file, length, text) = (private().append(true).open(&self.0)?, 0, String::new());
        }
        let mut add = |body: &Json| {
            let line;
            (line, head) = head.seal(body);
            text.push_str(&line);
            length + text.len() as u64
        };
        if is_full || is_rotated {
            add(&heading(SystemTime::now(), ROTATION).into());
        }
        if let Some(gap) = Gap::join(noted.gap, gap) {
            add(&gap.record());
        }
        let count =
            bodies.iter().position(|body| add(body) >= max_bytes).map_or(bodies.len(), |last| last + 1);
        file.write_all(text.as_bytes()).inspect_err(|_| drop(file.set_len(length)))?;
        // If this fails, the next writer finds the head at the end of the log.
        let _ = HeadFile { seq: head.seq, hash: head.hash, gap: None }.write(&head_file);
        Ok(count)
    }

    /// Leaves `gap` for whichever process can next write, so that it outlives this one.
    pub(super) fn note_gap(&self, gap: Gap) -> io::Result<()> {
        let head_file = self.lock(Duration::ZERO)?;
        let noted = HeadFile::read(&head_file);
        HeadFile { gap: Gap::join(noted.gap, Some(gap)), ..noted }.write(&head_file)
    }

    fn lock(&self, patience: Duration) -> io::Result<File> {
        let open = || private().write(true).open(self.beside("head"));
        let file = open()
            .or_else(|_| self.0.parent().map_or(Ok(()), files::make_private_dir).and_then(|()| open()))?;
        lock::acquire(&file, File::try_lock, patience).map(|()| file)
    }

    /// The last sealed record, and the torn lines after it, for a log that does not end with a seal.
    fn find_end(&self) -> io::Result<(Head, Vec<Vec<u8>>)> {
        let (mut last, mut torn) = (Head::default(), Vec::new());
        for path in self.rotated().pop().map(|(_, path)| path).iter().chain([&self.0]) {
            let file = File::open(path)?;
            let length = file.metadata()?.len();
            for line in BufReader::new(file.take(length)).split(b'\n') {
                let line = line?;
                match str::from_utf8(&line).ok().and_then(Seal::of) {
                    Some(seal) if seal.is_intact() => (last, torn) = (seal.head, Vec::new()),
                    _ if last.seq == 0 => last.absorb(&line),
                    _ if is_torn(&line) => torn.push(line),
                    _ => {}
                }
            }
        }
        Ok((last, torn))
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

/// Enough of a file's end to hold a seal.
fn ending(file: &File, length: u64) -> io::Result<String> {
    let mut end = vec![0; length.min(LONGEST_SEAL as u64) as usize];
    let start = length - end.len() as u64;
    file.read_exact_at(&mut end, start)?;
    Ok(String::from_utf8_lossy(&end).into_owned())
}
