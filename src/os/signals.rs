//! Turns SIGINT and SIGTERM into calls on an ordinary thread.
//!
//! A handler and a pipe do this, because children would inherit the blocked signals that `sigwait` needs.

use std::io::{self, Read};
use std::os::fd::IntoRawFd;
use std::sync::atomic::{AtomicI32, Ordering};

use super::sys;
use crate::common::workers;

static PIPE: AtomicI32 = AtomicI32::new(-1);

extern "C" fn handler(_signal: libc::c_int) {
    let _ = sys::write(PIPE.load(Ordering::Relaxed), b"!");
}

/// Calls `wind_down` at the first signal. A second ends the process at once, and leaves its children to the reaper.
pub fn on_termination(wind_down: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let (mut signals, writer) = io::pipe()?;
    PIPE.store(writer.into_raw_fd(), Ordering::Relaxed);
    workers::thread("signals", move || {
        if signals.read_exact(&mut [0]).is_ok() {
            wind_down();
            let _ = signals.read_exact(&mut [0]);
            std::process::exit(130);
        }
    })?;
    sys::handle_signal(libc::SIGINT, handler);
    sys::handle_signal(libc::SIGTERM, handler);
    Ok(())
}
