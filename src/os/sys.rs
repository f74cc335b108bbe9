//! The system calls that `std` lacks, each behind a safe function.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

pub fn checked<T: Default + PartialOrd>(returned: T) -> io::Result<T> {
    if returned < T::default() { Err(io::Error::last_os_error()) } else { Ok(returned) }
}

/// # Safety
///
/// `returned` comes straight from a call that gives a new descriptor, or fails.
#[cfg(target_os = "linux")]
pub unsafe fn new_descriptor(returned: libc::c_long) -> io::Result<std::os::fd::OwnedFd> {
    // SAFETY: nothing else owns a new descriptor.
    checked(returned).map(|fd| unsafe { std::os::fd::FromRawFd::from_raw_fd(fd as RawFd) })
}

/// Waits until some descriptor is ready for its `events`, and says what each has to report. `None` reports nothing.
pub fn poll<const N: usize>(
    watched: [(Option<BorrowedFd<'_>>, libc::c_short); N],
    timeout: Duration,
) -> io::Result<[libc::c_short; N]> {
    let mut entries = watched.map(|(fd, events)| libc::pollfd {
        fd: fd.map_or(-1, |fd| fd.as_raw_fd()),
        events,
        revents: 0,
    });
    let millis = timeout.as_millis().try_into().unwrap_or(libc::c_int::MAX);
    // SAFETY: the pointer and count describe `entries`, which outlives the call.
    match checked(unsafe { libc::poll(entries.as_mut_ptr(), N as libc::nfds_t, millis) }) {
        Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
        _ => Ok(entries.map(|entry| entry.revents)),
    }
}

/// Writes as much as `fd` takes at once, and says how much that was.
///
/// `O_NONBLOCK` would be simpler, but it would also change the descriptor for the process that lent it to us.
pub fn write_without_waiting(fd: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize> {
    let mut written = 0;
    while written < bytes.len() && poll([(Some(fd), libc::POLLOUT)], Duration::ZERO)? != [0] {
        // A pipe that polls as writable has room for this much.
        let chunk = &bytes[written..bytes.len().min(written + libc::PIPE_BUF)];
        written += write(fd.as_raw_fd(), chunk)?;
    }
    Ok(written)
}

/// Safe to call in a signal handler.
pub fn write(fd: RawFd, bytes: &[u8]) -> io::Result<usize> {
    // SAFETY: the pointer and length describe `bytes`, which the call only reads.
    checked(unsafe { libc::write(fd, bytes.as_ptr().cast(), bytes.len()) }).map(isize::unsigned_abs)
}

/// Sends `signal` to a process group. False if no process is left in it.
pub fn signal_group(group: libc::pid_t, signal: libc::c_int) -> bool {
    // SAFETY: the call touches no memory of ours.
    unsafe { libc::killpg(group, signal) == 0 }
}

/// `handler` may use only what is safe in a signal handler.
pub fn handle_signal(signal: libc::c_int, handler: extern "C" fn(libc::c_int)) {
    // SAFETY: `handler` has the signature that the system expects, and lives as long as the program.
    unsafe { libc::signal(signal, handler as libc::sighandler_t) };
}

pub fn user_id() -> u32 {
    // SAFETY: the call takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}
