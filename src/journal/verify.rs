//! Checks that no record of a log was edited, removed or moved.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use super::LogFile;
use super::chain::{Head, Seal};
use super::file::ROTATION;
use crate::wire::Object;

/// One change can disturb every later line, and the first few tell the story.
const MOST_FAULTS: usize = 20;

#[derive(Debug, Default, serde::Serialize)]
pub struct Report {
    pub records: usize,
    /// Kept elsewhere, it shows later that the log was not written anew.
    pub head: Head,
    pub faults: Vec<String>,
    /// What limits the check without being a sign of tampering.
    pub remarks: Vec<String>,
}

impl LogFile {
    pub fn verify(&self) -> io::Result<Report> {
        let (still, mut report) = (self.still()?, Report::default());
        for (_, path) in &still.rotated {
            report.read(path, File::open(path)?)?;
        }
        if let Some((file, length)) = still.current {
            report.read(self.path(), file.take(length))?;
        }
        let end = report.head.clone();
        match still.head {
            Some(noted) if noted.seq > end.seq => {
                report.fault(format!("at the end, {}", missing(end.seq, noted.seq)))
            }
            Some(noted) if noted.seq == end.seq && noted != end => {
                report.fault("the last record is not the one that was written".to_owned());
            }
            None if report.records > 0 => {
                report.remarks.push("The head file is gone, so a cut at the end would not show.".to_owned())
            }
            None if !end.hash.is_empty() => report.fault("no line is sealed".to_owned()),
            _ => {}
        }
        Ok(report)
    }
}

impl Report {
    fn read(&mut self, path: &Path, file: impl Read) -> io::Result<()> {
        for (line, number) in BufReader::new(file).split(b'\n').zip(1..) {
            if let Some(fault) = self.check(&line?) {
                self.fault(format!("{} line {number}: {fault}", path.display()));
            }
        }
        Ok(())
    }

    fn check(&mut self, line: &[u8]) -> Option<String> {
        let Some((seal, text)) = str::from_utf8(line).ok().and_then(|text| Some((Seal::of(text)?, text)))
        else {
            if self.records > 0 {
                return Some("it is no sealed record".to_owned());
            }
            self.head.absorb(line);
            return None;
        };
        let (last, seq) = (std::mem::replace(&mut self.head, seal.head.clone()), seal.head.seq);
        self.records += 1;
        let is_rotation = || {
            serde_json::from_str(text)
                .is_ok_and(|record: Object| record.str("type").as_deref() == Some(ROTATION))
        };
        if !seal.is_intact() {
            Some(format!("record {seq} was edited"))
        } else if last == Head::default() && is_rotation() {
            self.remarks
                .push(format!("The records before number {seq} were in files that are no longer here."));
            None
        } else if seq <= last.seq {
            Some(format!("record {seq} is out of order: it follows record {}", last.seq))
        } else if seq - 1 > last.seq {
            Some(missing(last.seq, seq - 1))
        } else {
            (seal.prev != last.hash).then(|| format!("what stands before record {seq} was changed"))
        }
    }

    fn fault(&mut self, fault: String) {
        if self.faults.len() < MOST_FAULTS {
            self.faults.push(fault);
        }
    }
}

fn missing(after: u64, last: u64) -> String {
    match after + 1 {
        only if only == last => format!("record {only} is missing"),
        first => format!("records {first} to {last} are missing"),
    }
}
