//! Landlock's first level refuses every move to another folder, and uv cannot install without one. So there the
//! supervisor makes the move itself, if the program may write all of both folders.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use libc::{c_int, c_long, seccomp_notif};

use super::Paths;
use crate::os::sys::checked;

/// 38 is `renameat` on AArch64.
pub const CALLS: &[c_long] = cfg_select! {
    target_arch = "x86_64" => &[libc::SYS_rename, libc::SYS_renameat, libc::SYS_renameat2],
    _ => &[38, libc::SYS_renameat2],
};

/// A name in a folder that we hold open, so that what is checked is what is used.
struct Place {
    folder: File,
    folder_path: PathBuf,
    name: CString,
}

/// `None` leaves the call to Landlock.
pub fn between_folders(call: &seccomp_notif, writable: &Paths) -> Option<io::Result<()>> {
    let [a, b, c, d, e, _] = call.data.args;
    let (from, to, flags) = match c_long::from(call.data.nr) {
        #[cfg(target_arch = "x86_64")]
        libc::SYS_rename => ((libc::AT_FDCWD as u64, a), (libc::AT_FDCWD as u64, b), 0),
        libc::SYS_renameat2 => ((a, b), (c, d), e as u32),
        _ => ((a, b), (c, d), 0),
    };
    let (from, to) = (place(call.pid, from)?, place(call.pid, to)?);
    let is_allowed = [&from, &to].iter().all(|place| writable.holds_all_of(&place.folder_path));
    (is_allowed && from.folder_path != to.folder_path && flags & libc::RENAME_WHITEOUT == 0).then(|| {
        let [old, new] = [&from, &to].map(|place| place.folder.as_raw_fd());
        // SAFETY: both names end in a zero, and the call only reads them.
        checked(unsafe {
            libc::syscall(libc::SYS_renameat2, old, from.name.as_ptr(), new, to.name.as_ptr(), flags)
        })
        .map(drop)
    })
}

/// Reads a descriptor and the address of a path, as the `*at` calls take them.
fn place(process: u32, (start, address): (u64, u64)) -> Option<Place> {
    let mut bytes = [0; libc::PATH_MAX as usize];
    let length = File::open(format!("/proc/{process}/mem")).ok()?.read_at(&mut bytes, address).ok()?;
    let path = OsStr::from_bytes(CStr::from_bytes_until_nul(&bytes[..length]).ok()?.to_bytes());
    let start =
        if start as c_int == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{}", start as c_int) };
    let name = CString::new(Path::new(path).file_name()?.as_bytes()).ok()?;
    let path = Path::new(&format!("/proc/{process}/{start}")).join(path);
    let folder = File::options()
        .read(true)
        .custom_flags(libc::O_PATH | libc::O_DIRECTORY)
        .open(path.parent()?)
        .ok()?;
    let folder_path = std::fs::read_link(format!("/proc/self/fd/{}", folder.as_raw_fd())).ok()?;
    Some(Place { folder, folder_path, name })
}
