//! Small things that every layer uses, and that know nothing of MCP.

mod cancel;
pub mod crypto;
#[cfg(feature = "http")]
pub mod http;
pub mod proxy_variables;
mod slots;
pub mod suspend;
pub mod text;
pub mod workers;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

pub use cancel::{Cancel, CancelGuard};
pub use slots::{Slot, Slots};

/// An upstream's own PEM files.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "TLS settings")]
pub struct TlsFiles {
    /// Authorities that are trusted beside the usual ones.
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    /// If the key is not in `cert_file`.
    pub key_file: Option<PathBuf>,
}

/// The error for something that the small build leaves out, which this names.
#[derive(Debug)]
pub struct NeedsHttp(pub &'static str);

impl std::fmt::Display for NeedsHttp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} needs the full build; this one was made without the feature \"http\"", self.0)
    }
}

impl std::error::Error for NeedsHttp {}

/// A path in the system's temporary folder that no one else will choose. Nothing is made there.
pub fn temporary_path() -> PathBuf {
    std::env::temp_dir().join(format!("toolfunnel-{}", crypto::unique_name()))
}

/// The time by the system's clock. Zero if that is set before 1970.
pub fn since_1970() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Locks `mutex`. Ours guard data that is whole between statements, so another thread's panic spoils nothing.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
