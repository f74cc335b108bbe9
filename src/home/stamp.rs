//! Reads files while noting how to tell, with one `stat` each, that any of them has changed since.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: Duration,
}

impl Stamp {
    fn of(path: &Path) -> Result<Stamp, io::ErrorKind> {
        let metadata = path.metadata().map_err(|error| error.kind())?;
        let changed = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
        Ok(Stamp { inode: metadata.ino(), size: metadata.len(), changed })
    }

    /// File times move in ticks, so a second write within the tick would leave the stamp as it is.
    fn could_hide_a_write(&self) -> bool {
        let tick = Duration::from_millis(if self.changed.subsec_nanos() == 0 { 2000 } else { 12 });
        SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now.abs_diff(self.changed) < tick)
    }
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// The files that one load has read.
#[derive(Debug, Default)]
pub struct Sources {
    stamps: Vec<(PathBuf, Result<Stamp, io::ErrorKind>)>,
    is_unsure: bool,
    contents: DefaultHasher,
}

impl Sources {
    /// The text of `path`, or `None` if there is no such file.
    pub fn read(&mut self, path: &Path) -> Result<Option<String>, String> {
        self.note(path);
        let text = match std::fs::read_to_string(path) {
            Ok(text) => Ok(Some(text)),
            // A link to nowhere is a file that went missing, not one that was never there.
            Err(error) if is_absent(&error) && !path.is_symlink() => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err("it is not UTF-8; save it as UTF-8".to_owned())
            }
            Err(error) => {
                // The cause may pass with no change to the file, as when descriptors ran out.
                self.is_unsure = true;
                Err(format!("it cannot be read: {error}"))
            }
        };
        (path, &text).hash(&mut self.contents);
        text
    }

    /// Notes a file or folder, ahead of reading it.
    pub fn note(&mut self, path: &Path) {
        let stamp = Stamp::of(path);
        self.is_unsure |= stamp.is_ok_and(|stamp| stamp.could_hide_a_write());
        self.stamps.push((path.to_owned(), stamp));
    }

    pub fn may_have_changed(&self) -> bool {
        self.is_unsure || self.stamps.iter().any(|(path, stamp)| Stamp::of(path) != *stamp)
    }

    /// Stands for all that was read so far.
    pub fn digest(&self) -> u64 {
        self.contents.finish()
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.stamps.iter().map(|(path, _)| path.as_path())
    }
}
