//! Landlock: which files a process may open and, at the higher levels, which processes and sockets it may reach.
//!
//! The constants are those of `linux/landlock.h`.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::{DEVICES, Paths, Policy, is_inside};
use crate::os::sys::{checked, new_descriptor};

/// The levels (ABI versions) from which Landlock controls these things. Below them, seccomp does.
pub const LEVEL_OF_MOVES: u32 = 2;
pub const LEVEL_OF_TRUNCATE: u32 = 3;
pub const LEVEL_OF_SIGNALS: u32 = 6;
pub const LEVEL_OF_UNIX_SOCKETS: u32 = 9;

const EXECUTE: u64 = 1 << 0;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_DIR: u64 = 1 << 3;
const MAKE_DEVICES: u64 = 1 << 6 | 1 << 11;
/// Removing and making each kind of file.
const CHANGE_DIR: u64 = 0x1ff << 4;
const MOVE_BETWEEN_DIRS: u64 = 1 << 13;
const TRUNCATE: u64 = 1 << 14;
const IOCTL_DEVICE: u64 = 1 << 15;
const CONNECT_UNIX: u64 = 1 << 16;
const SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS: u64 = 0b11;

const READ: u64 = EXECUTE | READ_FILE | READ_DIR;
const WRITE: u64 = WRITE_FILE | CHANGE_DIR & !MAKE_DEVICES | MOVE_BETWEEN_DIRS | TRUNCATE | IOCTL_DEVICE;
/// The kernel refuses other rights on what is not a folder.
const FOR_FILES: u64 = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEVICE | CONNECT_UNIX;
const RIGHTS_BY_LEVEL: [(u32, u64); 5] = [
    (1, READ | WRITE_FILE | CHANGE_DIR),
    (LEVEL_OF_MOVES, MOVE_BETWEEN_DIRS),
    (LEVEL_OF_TRUNCATE, TRUNCATE),
    (5, IOCTL_DEVICE),
    (LEVEL_OF_UNIX_SOCKETS, CONNECT_UNIX),
];

/// The kernel's level, or 0 if it has no Landlock.
pub fn level() -> u32 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory.
    let level = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
    level.try_into().unwrap_or(0)
}

pub struct Ruleset {
    descriptor: OwnedFd,
    /// The rights that are refused unless a rule grants them.
    handled: u64,
}

impl Ruleset {
    pub fn new(policy: &Policy, level: u32) -> io::Result<Ruleset> {
        let handled =
            RIGHTS_BY_LEVEL.iter().filter(|(from, _)| level >= *from).map(|(_, rights)| rights).sum();
        let scopes = if level >= LEVEL_OF_SIGNALS { SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS } else { 0 };
        let attributes: [u64; 3] = [handled, 0, scopes];
        // SAFETY: the pointer and size describe `attributes`, which is laid out as `landlock_ruleset_attr`. The
        // call returns a new descriptor.
        let descriptor = unsafe {
            let size = size_of_val(&attributes);
            new_descriptor(libc::syscall(libc::SYS_landlock_create_ruleset, &attributes, size, 0))?
        };
        let ruleset = Ruleset { descriptor, handled };
        for (Paths { granted, except }, rights) in [(&policy.read, READ), (&policy.write, WRITE)] {
            granted.iter().try_for_each(|path| ruleset.grant(path, rights | CONNECT_UNIX, except))?;
        }
        DEVICES.iter().try_for_each(|device| ruleset.add_rule(Path::new(device), READ_FILE | WRITE))?;
        Ok(ruleset)
    }

    /// Landlock can only grant. So a folder that holds an exception is granted entry by entry, and nothing can be
    /// made or removed directly in it.
    fn grant(&self, path: &Path, rights: u64, except: &[PathBuf]) -> io::Result<()> {
        let except = Vec::from_iter(except.iter().filter(|inner| is_inside(inner, path)).cloned());
        if except.is_empty() {
            return self.add_rule(path, rights);
        }
        self.add_rule(path, rights & READ_DIR)?;
        let entries = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        entries
            .filter(|entry| except.iter().all(|path| path.as_os_str() != entry.as_os_str()))
            .try_for_each(|entry| self.grant(&entry, rights & !CONNECT_UNIX, &except))
    }

    /// A path that cannot be opened, or that has a link in it, is granted nothing.
    fn add_rule(&self, path: &Path, rights: u64) -> io::Result<()> {
        #[repr(C, packed)]
        struct PathBeneath(u64, libc::c_int);
        const PATH_BENEATH: libc::c_int = 1;

        let Ok(file) = open_without_links(path) else { return Ok(()) };
        let fitting = match file.metadata()?.file_type() {
            // A socket is reached only if it is granted by its own name.
            kind if kind.is_socket() => FOR_FILES,
            kind if kind.is_dir() => !CONNECT_UNIX,
            _ => FOR_FILES & !CONNECT_UNIX,
        };
        let rights = rights & fitting & self.handled;
        if rights == 0 {
            return Ok(());
        }
        let (ruleset, rule) = (self.descriptor.as_raw_fd(), PathBeneath(rights, file.as_raw_fd()));
        // SAFETY: `rule` is laid out as `landlock_path_beneath_attr`, and the call only reads it.
        checked(unsafe { libc::syscall(libc::SYS_landlock_add_rule, ruleset, PATH_BENEATH, &rule, 0) })
            .map(drop)
    }

    /// Confines the calling thread for good. Safe to call between `fork` and `exec`.
    pub fn enforce(&self) -> io::Result<()> {
        // SAFETY: the call touches no memory of ours.
        checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.descriptor.as_raw_fd(), 0) })
            .map(drop)
    }
}

/// The path was resolved a moment ago. A link in it now could be the work of a confined program.
fn open_without_links(path: &Path) -> io::Result<File> {
    let path = CString::new(path.as_os_str().as_encoded_bytes())?;
    let how: [u64; 3] = [(libc::O_PATH | libc::O_CLOEXEC) as u64, 0, libc::RESOLVE_NO_SYMLINKS];
    let (name, size) = (path.as_ptr(), size_of_val(&how));
    // SAFETY: `name` ends in a zero, and `how` is laid out as `open_how`. The call returns a new descriptor.
    let opened =
        unsafe { new_descriptor(libc::syscall(libc::SYS_openat2, libc::AT_FDCWD, name, &how, size)) };
    opened.map(File::from)
}
