//! Checks that no record of a log was edited, removed or moved.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use super::LogFile;
use super::chain::{Head, Seal, is_torn};
use super::file::ROTATION;
use super::gap::GAP;
use crate::wire::Object;

/// One change can disturb every later line, and the first few faults are enough.
const MOST_FAULTS: usize = 20;
/// The files cannot tell that from added lines, so it is still a fault.
const OLD_TORN_WRITE: &str = "; a torn write stands there, and 0.1.0 left such a break when it was killed";

#[derive(Debug, Default, serde::Serialize)]
pub struct Report {
    pub records: usize,
    /// A copy of it, kept elsewhere, can show later that the log was not rewritten.
    pub head: Head,
    pub faults: Vec<String>,
    /// What limits the check without being a sign of tampering.
    pub remarks: Vec<String>,
    /// The records that gateways could not write, and counted.
    pub lost: u64,
    /// Lines whose write was cut short.
    pub torn: usize,
    /// What the next record must follow: `head`, and the lines without a seal that came after it.
    #[serde(skip)]
    covered: Head,
}

impl LogFile {
    pub fn verify(&self) -> io::Result<Report> {
        let files = self.snapshot()?;
        let noted = Some(files.noted.head).filter(|head| head.seq > 0);
        let mut report = Report::default();
        for (_, path) in &files.rotated {
            report.read(path, File::open(path)?)?;
        }
        if let Some((file, length)) = files.current {
            report.read(self.path(), file.take(length))?;
        }
        let end = report.head.clone();
        match noted {
            Some(noted) if noted.seq > end.seq => {
                report.fault(format!("at the end, {}", missing(end.seq, noted.seq)))
            }
            Some(noted) if noted.seq == end.seq && noted != end => {
                report.fault("the last record is not the one that was written".to_owned());
            }
            None if report.records > 0 => {
                report.remarks.push("The head file is gone, so a cut at the end would not show.".to_owned())
            }
            None if !report.covered.hash.is_empty() && report.torn == 0 => {
                report.fault("no line is sealed".to_owned())
            }
            _ => {}
        }
        report.lost += files.noted.gap.map_or(0, |gap| gap.lost as u64);
        if report.lost > 0 {
            report.remarks.push(format!("The log has gaps: {} records could not be written.", report.lost));
        }
        if report.torn > 0 && report.faults.is_empty() {
            let remark =
                "A write was torn, as when a gateway is killed. That is not an edit: the chain is whole.";
            report.remarks.push(remark.to_owned());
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
        let text = str::from_utf8(line).unwrap_or_default();
        let seal = Seal::of(text);
        let is_intact = seal.as_ref().is_some_and(Seal::is_intact);
        let is_torn = !is_intact && is_torn(line);
        let Some(seal) = seal.filter(|_| !is_torn) else {
            if self.records > 0 && !is_torn {
                return Some("it is no sealed record".to_owned());
            }
            self.torn += usize::from(is_torn);
            self.covered.cover(line);
            return None;
        };
        let (last, seq) = (std::mem::replace(&mut self.covered, seal.head.clone()), seal.head.seq);
        let hint = if self.records > 0 && last != self.head { OLD_TORN_WRITE } else { "" };
        self.head.clone_from(&seal.head);
        self.records += 1;
        self.lost += record_of_type(text, GAP).and_then(|gap| gap.read("lost")).unwrap_or(0);
        if !is_intact {
            Some(format!("record {seq} was edited"))
        } else if self.records == 1
            && (last.hash.is_empty() || self.torn > 0)
            && record_of_type(text, ROTATION).is_some()
        {
            self.remarks
                .push(format!("The records before number {seq} were in files that are no longer here."));
            None
        } else if seq <= last.seq {
            Some(format!("record {seq} is out of order: it follows record {}{hint}", last.seq))
        } else if seq - 1 > last.seq {
            Some(missing(last.seq, seq - 1))
        } else {
            (seal.prev != last.hash).then(|| format!("what stands before record {seq} was changed{hint}"))
        }
    }

    fn fault(&mut self, fault: String) {
        if self.faults.len() < MOST_FAULTS {
            self.faults.push(fault);
        }
    }
}

fn record_of_type(line: &str, kind: &str) -> Option<Object> {
    let record: Object = serde_json::from_str(Some(line).filter(|line| line.contains(kind))?).ok()?;
    (record.str("type").as_deref() == Some(kind)).then_some(record)
}

fn missing(after: u64, last: u64) -> String {
    match after + 1 {
        only if only == last => format!("record {only} is missing"),
        first => format!("records {first} to {last} are missing"),
    }
}
