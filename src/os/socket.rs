//! What a server of many sockets needs from the system.
#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::sys;

/// Lets one thread end another's [`wait_readable`].
pub struct Wakeup(UnixStream, UnixStream);

impl Wakeup {
    pub fn new() -> io::Result<Wakeup> {
        let (sending, receiving) = UnixStream::pair()?;
        sending.set_nonblocking(true)?;
        Ok(Wakeup(sending, receiving))
    }

    /// Never waits. If there is no room for the byte, earlier ones will end the wait.
    pub fn wake(&self) {
        let _ = (&self.0).write(&[0]);
    }
}

/// Says whether `socket` can be read, and whether `wakeup` was woken. Both are false only at `deadline`.
pub fn wait_readable(
    socket: Option<&TcpStream>,
    wakeup: Option<&Wakeup>,
    deadline: Option<Instant>,
) -> io::Result<[bool; 2]> {
    let watched =
        [socket.map(AsFd::as_fd), wakeup.map(|wakeup| wakeup.1.as_fd())].map(|fd| (fd, libc::POLLIN));
    loop {
        let left = deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()));
        if left.is_zero() {
            return Ok([false; 2]);
        }
        let ready = sys::poll(watched, left.max(Duration::from_millis(1)))?.map(|events| events != 0);
        if let (Some(wakeup), [_, true]) = (wakeup, ready) {
            let _count = (&wakeup.1).read(&mut [0; 256])?;
        }
        if ready != [false; 2] {
            return Ok(ready);
        }
    }
}

/// Sends as much as a blocking socket takes at once, and says how much that was.
pub fn send_without_waiting(socket: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
    if !cfg!(target_os = "linux") {
        // macOS waits for room despite `MSG_DONTWAIT`.
        return sys::write_without_waiting(socket.as_fd(), bytes);
    }
    let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
    // SAFETY: the pointer and length describe `bytes`, which the call only reads.
    let sent = unsafe { libc::send(socket.as_raw_fd(), bytes.as_ptr().cast(), bytes.len(), flags) };
    sent.try_into().map_err(|_| io::Error::last_os_error())
}

/// Raises the limit on open descriptors towards `wanted`, and says what it then is.
pub fn allow_descriptors(wanted: usize) -> usize {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to `limit`, which outlives the call.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    let raised = libc::rlimit { rlim_cur: limit.rlim_max.min(wanted as libc::rlim_t), ..limit };
    // SAFETY: the pointer is to `raised`, which the call only reads.
    if raised.rlim_cur > limit.rlim_cur && unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &raised) } == 0 {
        limit = raised;
    }
    limit.rlim_cur.try_into().unwrap_or(usize::MAX)
}
