//! File modes, and the other facts about files that differ between systems.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use std::os::unix::fs::symlink as make_link;

/// Gives a file `read_exact_at` and `write_all_at`.
pub use std::os::unix::fs::FileExt;

/// Options under which a new file is for the user alone.
pub fn private() -> OpenOptions {
    File::options().mode(0o600).clone()
}

/// Makes `folder` and its parents, for the user alone.
pub fn make_private_dir(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// A new folder for the user alone, by a path with no links in it. It is removed when this is dropped.
pub struct TemporaryFolder(pub PathBuf);

impl TemporaryFolder {
    pub fn new() -> io::Result<TemporaryFolder> {
        let path = crate::common::temporary_path();
        let made = DirBuilder::new().mode(0o700).create(&path).and_then(|()| path.canonicalize());
        made.map(TemporaryFolder).map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

pub fn make_private(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o600))
}

/// Lets all who may read the file run it.
pub fn make_executable(path: &Path) -> io::Result<()> {
    let mode = path.metadata()?.mode();
    fs::set_permissions(path, Permissions::from_mode(mode | (mode & 0o444) >> 2))
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o111 != 0)
}

/// Whether every user may read or write the file.
pub fn is_public(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.mode() & 0o006 != 0)
}

/// Tells a file from another that later takes its name.
pub fn inode(metadata: &Metadata) -> u64 {
    metadata.ino()
}

/// When the file last changed, since 1970. Unlike the time of modification, a program cannot set it.
pub fn change_time(metadata: &Metadata) -> Duration {
    Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32)
}

/// The controlling terminal.
pub fn terminal() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/tty")
}
