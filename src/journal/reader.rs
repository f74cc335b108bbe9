//! Reads a log's last records, and then those that are yet to come, across rotations.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};

use super::LogFile;
use super::chain::{Seal, is_torn};
use super::file::with_length;
use crate::os::files::{FileExt, inode};

pub struct Reader {
    log: LogFile,
    file: Option<BufReader<File>>,
    /// The part of a line that has been written so far.
    line: Vec<u8>,
    /// Rotated files up to this number have been read, or passed over.
    seen: u64,
}

impl Reader {
    /// Starts `count` lines before the end.
    pub fn open(log: LogFile, mut count: usize) -> io::Result<Reader> {
        let files = log.snapshot()?;
        let seen = files.rotated.last().map_or(0, |(seq, _)| *seq).max(files.noted.head.seq);
        let mut reader = Reader { log, file: None, line: Vec::new(), seen };
        if let Some((file, length)) = files.current {
            reader.file = Some(rewound(file, length, &mut count)?);
        }
        for (seq, path) in files.rotated.into_iter().rev() {
            if count == 0 {
                break;
            }
            let (file, length) = with_length(File::open(path)?)?;
            (reader.file, reader.seen) = (Some(rewound(file, length, &mut count)?), seq);
        }
        Ok(reader)
    }

    /// The next record, or `None` if there is none yet. Torn lines are skipped.
    pub fn next_line(&mut self) -> io::Result<Option<String>> {
        loop {
            // Check before reading: if the file was already rotated, this read gets all that is left.
            let is_drained = self.file.as_ref().is_none_or(|file| file.buffer().is_empty());
            let is_finished = is_drained && !self.is_at_current();
            if let Some(file) = &mut self.file {
                file.read_until(b'\n', &mut self.line)?;
            }
            if self.line.pop_if(|byte| *byte == b'\n').is_some() {
                let line = String::from_utf8_lossy(&std::mem::take(&mut self.line)).into_owned();
                let seq = Seal::of(&line).map(|seal| seal.head.seq);
                self.seen = self.seen.max(seq.unwrap_or(0));
                if seq.is_some() || !is_torn(line.as_bytes()) {
                    return Ok(Some(line));
                }
                continue;
            }
            if is_drained && !(is_finished && self.advance()?) {
                return Ok(None);
            }
        }
    }

    fn is_at_current(&self) -> bool {
        let open = self.file.as_ref().and_then(|file| file.get_ref().metadata().ok());
        open.zip(self.log.path().metadata().ok())
            .is_some_and(|(open, current)| inode(&open) == inode(&current))
    }

    /// Opens the file after this one, if there is one yet.
    fn advance(&mut self) -> io::Result<bool> {
        let files = self.log.snapshot()?;
        self.line.clear();
        self.file = match files.rotated.into_iter().find(|(seq, _)| *seq > self.seen) {
            Some((seq, path)) => {
                self.seen = seq;
                Some(BufReader::new(File::open(path)?))
            }
            None => files.current.map(|(file, _)| BufReader::new(file)),
        };
        Ok(self.file.is_some())
    }
}

/// `file` at the start of its last `count` lines. The lines that it has are subtracted from `count`.
fn rewound(mut file: File, length: u64, count: &mut usize) -> io::Result<BufReader<File>> {
    let (mut start, mut block) = (length, vec![0; 64 << 10]);
    // The last byte ends a line and starts none.
    let mut unread = length.saturating_sub(1);
    while *count > 0 && unread > 0 {
        block.truncate(unread as usize);
        unread -= block.len() as u64;
        file.read_exact_at(&mut block, unread)?;
        for at in memchr::memrchr_iter(b'\n', &block).take(*count) {
            (start, *count) = (unread + at as u64 + 1, *count - 1);
        }
    }
    if *count > 0 && start > 0 {
        (start, *count) = (0, *count - 1);
    }
    file.seek(SeekFrom::Start(start))?;
    Ok(BufReader::new(file))
}
