//! Small things that every layer uses, and that know nothing of MCP.

mod by_number;
mod cancel;
pub mod crypto;
pub mod http;
mod slots;
pub mod text;
pub mod workers;

pub use by_number::ByNumber;
pub use cancel::{Cancel, CancelGuard};
pub use slots::{Slot, Slots};

/// A path in the system's temporary folder that no one else will choose. Nothing is made there.
pub fn temporary_path() -> std::path::PathBuf {
    std::env::temp_dir().join(format!("toolfunnel-{}", crypto::unique_name()))
}

/// Locks `mutex`. Ours guard data that is whole between statements, so another thread's panic spoils nothing.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
