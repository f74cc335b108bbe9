//! Starts a program under the kernel's own confinement: Landlock and seccomp on Linux, Seatbelt on macOS.

#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod rename;
// Compiled everywhere, so that its profile is tested on Linux too.
#[cfg_attr(target_os = "linux", expect(dead_code))]
mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;
#[cfg(target_os = "linux")]
mod supervisor;

use std::fmt;
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[cfg(target_os = "linux")]
pub use linux::{SYSTEM_FOLDERS, allows_own_sockets, describe, spawn};
#[cfg(not(target_os = "linux"))]
pub use seatbelt::{SYSTEM_FOLDERS, allows_own_sockets, describe, spawn};

/// Every program may read and write these.
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// Files and folders, by paths that have no links in them.
#[derive(Debug, Default)]
pub struct Paths {
    pub granted: Vec<PathBuf>,
    /// Left out of each granted folder that holds them. A grant of the path itself, or of one inside it, stands.
    pub except: Vec<PathBuf>,
}

impl Paths {
    /// Whether `folder` is granted, with all that is or may come to be in it.
    pub fn holds_all_of(&self, folder: &Path) -> bool {
        let is_clear = |exception: &PathBuf| !folder.starts_with(exception) && !exception.starts_with(folder);
        self.granted
            .iter()
            .any(|granted| folder.starts_with(granted) && self.exceptions_in(granted).all(is_clear))
    }

    pub fn exceptions_in<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        self.except.iter().filter(move |path| is_inside(path, folder))
    }
}

/// Whether `path` lies below `folder`. Both are absolute and resolved, so their bytes tell.
pub fn is_inside(path: &Path, folder: &Path) -> bool {
    let [path, folder] = [path, folder].map(|path| path.as_os_str().as_encoded_bytes());
    path.strip_prefix(folder)
        .is_some_and(|rest| rest.first().is_some_and(|&next| next == b'/' || folder == b"/"))
}

/// All that a confined program and its descendants may reach.
pub struct Policy {
    pub read: Paths,
    pub write: Paths,
    /// The only way to the network. With `None` the network is open.
    pub proxy: Option<Arc<dyn Proxy>>,
}

pub trait Proxy: Send + Sync {
    /// The variables that tell programs to use a proxy at `address`.
    fn variables(&self, address: SocketAddr) -> Vec<(&'static str, String)>;

    /// Takes a connection from the program, and does not wait.
    fn serve(self: Arc<Self>, client: TcpStream);

    /// The program tried to connect to `address` by itself, and was refused.
    fn note_direct_attempt(&self, address: SocketAddr);
}

/// Why this system can confine nothing.
#[derive(Clone, Debug)]
pub struct Unavailable(&'static str);

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "this system has no sandbox: {}", self.0)
    }
}

impl std::error::Error for Unavailable {}
