//! What a server of many sockets needs from the system.
#![allow(unsafe_code)]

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
