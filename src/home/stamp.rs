//! Reads files while noting how to tell, with one `stat` each, that any of them has changed since.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::ConfigError;
use crate::common::since_1970;
use crate::os::files;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: Duration,
}

impl Stamp {
    fn of(path: &Path) -> Result<Stamp, io::ErrorKind> {
        let metadata = path.metadata().map_err(|error| error.kind())?;
        Ok(Stamp {
            inode: files::inode(&metadata),
            size: metadata.len(),
            changed: files::change_time(&metadata),
        })
    }

    /// File times move in ticks, so a second write within the tick would leave the stamp as it is.
    fn could_hide_a_write(&self) -> bool {
        let tick = Duration::from_millis(if self.changed.subsec_nanos() == 0 { 2000 } else { 12 });
        since_1970().abs_diff(self.changed) < tick
    }
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// One file or folder, as a load found it.
#[derive(Debug)]
pub struct Source {
    path: PathBuf,
    stamp: Result<Stamp, io::ErrorKind>,
    /// It must be read again even if its stamp stays the same.
    needs_rereading: bool,
    digest: u64,
}

/// The files that one load has read.
#[derive(Debug, Default)]
pub struct Sources(Vec<Source>);

impl Sources {
    /// The text of `path`, or `None` if there is no such file.
    pub fn read(&mut self, path: &Path) -> Result<Option<String>, ConfigError> {
        let source = self.note(path);
        let text = match std::fs::read_to_string(path) {
            Ok(text) => Ok(Some(text)),
            // A broken link is an error: its file was there once.
            Err(error) if is_absent(&error) && !path.is_symlink() => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err("it is not UTF-8; save it as UTF-8".into())
            }
            Err(error) => {
                // The cause may pass with no change to the file, as when descriptors ran out.
                source.needs_rereading = true;
                Err(ConfigError::from(error).within("it cannot be read"))
            }
        };
        source.digest = digest_of((path, &text));
        text
    }

    /// Takes the stamp of a file or folder. Call this before reading it.
    pub fn note(&mut self, path: &Path) -> &mut Source {
        let stamp = Stamp::of(path);
        let needs_rereading = stamp.is_ok_and(|stamp| stamp.could_hide_a_write());
        self.0.push_mut(Source { path: path.to_owned(), stamp, needs_rereading, digest: 0 })
    }

    pub fn may_have_changed(&self) -> bool {
        self.0.iter().any(|source| source.needs_rereading || Stamp::of(&source.path) != source.stamp)
    }

    /// Of all that was read so far.
    pub fn digest(&self) -> u64 {
        digest_of(self.0.iter().map(|source| source.digest).collect::<Vec<_>>())
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|source| source.path.as_path())
    }
}

pub fn digest_of(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
