//! Puts Landlock, seccomp and the supervisor together.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::LazyLock;

use super::landlock::{self, LEVEL_OF_MOVES, LEVEL_OF_SIGNALS, LEVEL_OF_UNIX_SOCKETS, Ruleset};
use super::seccomp::{ARCHITECTURE, Filter};
use super::supervisor::{PROXY_ADDRESS, Supervisor};
use super::{Policy, Unavailable};
use crate::common::workers;
use crate::os::Group;
use crate::os::sys::checked;

/// What every program may read.
pub const SYSTEM_FOLDERS: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/etc/resolv.conf",
    "/run/systemd/resolve",
    "/opt",
    "/snap",
    "/nix/store",
    "/home/linuxbrew",
    "/var/cache/fontconfig",
    "/proc",
    "/sys",
];

/// Tests lower the level, to stand in for an older kernel.
fn level() -> Result<u32, Unavailable> {
    let highest = std::env::var("TOOLFUNNEL_LANDLOCK_LEVEL").ok().and_then(|level| level.parse().ok());
    match landlock::level().min(highest.unwrap_or(u32::MAX)) {
        _ if ARCHITECTURE.is_none() => Err(Unavailable("only x86-64 and AArch64 are supported")),
        0 => Err(Unavailable("its kernel has no Landlock, or has it switched off")),
        level => Ok(level),
    }
}

/// A process can have only one supervisor, and WSL or a container may have given it one.
fn can_supervise() -> bool {
    static ANSWER: LazyLock<bool> = LazyLock::new(|| {
        let mut filter = Filter::new(u32::MAX);
        filter.supervise_signals();
        on_filtered_thread(filter, || Ok(())).is_ok()
    });
    *ANSWER
}

/// Whether a program whose network is open may use Unix sockets among its own processes.
pub fn allows_own_sockets() -> bool {
    level().is_ok_and(|level| level >= LEVEL_OF_UNIX_SOCKETS)
}

/// What holds on this machine.
pub fn describe() -> Result<String, Unavailable> {
    let (level, is_unsupervised) = (level()?, !can_supervise());
    let limits = [
        (
            level < LEVEL_OF_MOVES && is_unsupervised,
            "a confined program cannot move a file to another folder",
        ),
        (level < LEVEL_OF_UNIX_SOCKETS, "a confined program cannot use even its own Unix sockets"),
        (level < LEVEL_OF_SIGNALS && is_unsupervised, "signals are NOT confined"),
        (is_unsupervised, "hosts cannot be limited"),
    ];
    let limits = limits.iter().filter(|(applies, _)| *applies).map(|(_, limit)| format!("; but {limit}"));
    Ok(format!(
        "Landlock level {level} and seccomp confine files, processes and hosts{}",
        String::from_iter(limits)
    ))
}

/// Like [`Group::spawn`], under `policy`. The command's environment is exactly what is set on it.
pub fn spawn(mut command: Command, policy: Policy) -> io::Result<(Child, Group)> {
    let level = level().map_err(io::Error::other)?;
    let (ruleset, mut filter) = (Ruleset::new(&policy, level)?, Filter::new(level));
    filter.limit_sockets(level, policy.proxy.is_some());
    if level < LEVEL_OF_SIGNALS && can_supervise() {
        filter.supervise_signals();
    }
    if level < LEVEL_OF_MOVES && can_supervise() {
        filter.supervise_moves();
    }
    if let Some(proxy) = &policy.proxy {
        if !can_supervise() {
            let cause = r#"this system cannot enforce "allowedDomains": seccomp is in use"#;
            return Err(io::Error::other(cause));
        }
        command.envs(proxy.variables(PROXY_ADDRESS));
    }
    // Landlock lets a process trace any thread under the same rules, so none of ours may ever be under them.
    // SAFETY: both steps are single system calls, which is safe between `fork` and `exec`.
    unsafe { command.pre_exec(move || close_inherited_descriptors().and_then(|()| ruleset.enforce())) };
    let (mut child, group, listener) = Group::spawn_with(&mut command, |command| {
        on_filtered_thread(filter, || drop_capabilities().and_then(|()| command.spawn()))
    })?;
    if let Some(listener) = listener {
        let supervisor = Supervisor { listener, group: child.id().cast_signed(), policy };
        workers::thread("supervisor", move || supervisor.run()).inspect_err(|_| {
            group.kill();
            let _ = child.wait();
        })?;
    }
    Ok((child, group))
}

/// A child inherits the filter from the thread that starts it, and the supervisor's end stays with us.
fn on_filtered_thread<T: Send>(
    filter: Filter,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<(T, Option<OwnedFd>)> {
    let filtered = || {
        // SAFETY: the call touches no memory of ours.
        checked(unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize) })?;
        let listener = filter.install()?;
        Ok((work()?, listener))
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("confine".to_owned()).spawn_scoped(scope, filtered)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Root keeps only its right to pass file modes, so that it can work in a project that another user owns.
fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    const CAP_DAC_OVERRIDE: u32 = 1 << 1;
    // The effective, permitted and inheritable sets: first their low halves, then their high ones.
    let set = |kept: u32| {
        let (mut header, sets) = ([VERSION_3, 0], [kept, kept, 0, 0, 0, 0]);
        // SAFETY: the arrays are laid out as the call's header and its two data structs.
        checked(unsafe { libc::syscall(libc::SYS_capset, &mut header, &sets) }).map(drop)
    };
    set(CAP_DAC_OVERRIDE).or_else(|_| set(0))
}

/// Whatever our own parent left open would be a way out.
fn close_inherited_descriptors() -> io::Result<()> {
    // SAFETY: the call touches no memory of ours, and closes nothing before `exec`.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) }).map(drop)
}
