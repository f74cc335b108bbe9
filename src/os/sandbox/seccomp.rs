//! The system calls that a confined program may not make, or that the supervisor answers.
//!
//! Rules look only at numbers in registers, never at memory that the program could change after the check.
#![allow(unsafe_code)]

use std::io;
use std::mem::offset_of;
use std::os::fd::OwnedFd;

use libc::{c_int, c_long, seccomp_data, sock_filter};

use self::Action::{Allow, Fail, Supervise};
use super::landlock::{LEVEL_OF_TRUNCATE, LEVEL_OF_UNIX_SOCKETS};
use crate::os::sys::{checked, new_descriptor};

/// This machine's `AUDIT_ARCH_*`. Calls in another convention have other numbers, so they are all refused.
pub const ARCHITECTURE: Option<u32> = cfg_select! {
    target_arch = "x86_64" => Some(0xc000_003e),
    target_arch = "aarch64" => Some(0xc000_00b7),
    _ => None,
};
/// From here on the numbers belong to x32, which shares its `AUDIT_ARCH_*` with x86-64.
const FIRST_X32_CALL: u32 = 0x4000_0000;
const SOCKET_TYPE_BITS: c_int = 0xf;
const F_SETOWN_EX: c_int = 15;
const FIOSETOWN: c_int = 0x8901;
const SIOCSPGRP: c_int = 0x8902;

#[derive(Clone, Copy)]
enum Action {
    Allow,
    Fail(c_int),
    Supervise,
}

const REFUSE: Action = Fail(libc::EPERM);
/// Programs then fall back on an older call.
const ABSENT: Action = Fail(libc::ENOSYS);

/// Holds if the low 32 bits of an argument, under the mask, have the value.
#[derive(Clone, Copy)]
struct Test {
    argument: u32,
    mask: c_int,
    value: c_int,
}

fn is(argument: u32, value: c_int) -> Test {
    Test { argument, mask: !0, value }
}

fn has(argument: u32, flags: c_int) -> Test {
    Test { argument, mask: flags, value: flags }
}

/// The first rule that fits a call decides. A call that none fits is allowed.
pub struct Filter {
    program: Vec<sock_filter>,
    is_supervised: bool,
}

impl Filter {
    /// What every confined program is refused, beside what Landlock at `level` refuses it.
    pub fn new(level: u32) -> Filter {
        let program = vec![
            load(offset_of!(seccomp_data, arch)),
            jump(libc::BPF_JEQ, ARCHITECTURE.unwrap_or_default(), 0, 2),
            load(offset_of!(seccomp_data, nr)),
            jump(libc::BPF_JGE, FIRST_X32_CALL, 0, 1),
            decide(ABSENT),
        ];
        let mut filter = Filter { program, is_supervised: false };
        // io_uring does its work without system calls, and the flags of clone3 are in memory.
        filter.rule(&[libc::SYS_io_uring_setup, libc::SYS_clone3], &[], ABSENT);
        filter.rule(&[libc::SYS_clone, libc::SYS_unshare], &[has(0, libc::CLONE_NEWUSER)], REFUSE);
        filter.rule(&[libc::SYS_setns, libc::SYS_bpf, libc::SYS_perf_event_open], &[], REFUSE);
        // The user's key ring, and the memory, queues and limits of the user's other processes.
        filter.rule(&[libc::SYS_add_key, libc::SYS_request_key, libc::SYS_keyctl], &[], REFUSE);
        filter.rule(&[libc::SYS_shmat, libc::SYS_shmctl], &[], REFUSE);
        filter.rule(&[libc::SYS_mq_open, libc::SYS_mq_unlink], &[], REFUSE);
        filter.rule(&[libc::SYS_msgsnd, libc::SYS_msgrcv, libc::SYS_msgctl], &[], REFUSE);
        filter.rule(&[libc::SYS_semop, libc::SYS_semtimedop, libc::SYS_semctl], &[], REFUSE);
        filter.rule(&[libc::SYS_prlimit64], &[is(0, 0)], Allow);
        filter.rule(&[libc::SYS_prlimit64], &[], REFUSE);
        // Typing into a terminal.
        filter.rule(&[libc::SYS_ioctl], &[is(1, libc::TIOCSTI as c_int)], REFUSE);
        filter.rule(&[libc::SYS_ioctl], &[is(1, libc::TIOCLINUX as c_int)], REFUSE);
        // A supervisor of its own could overrule ours, once the gateway has ended.
        filter.rule(&[libc::SYS_seccomp], &[has(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int)], REFUSE);
        if level < LEVEL_OF_TRUNCATE {
            filter.refuse_truncating_by_path();
        }
        filter
    }

    /// Leaves only the ways that need the file open for writing, which Landlock checks at every level.
    fn refuse_truncating_by_path(&mut self) {
        self.rule(&[libc::SYS_truncate], &[], Fail(libc::EACCES));
        self.rule(&[libc::SYS_openat2], &[], ABSENT);
        // With both access bits set, a file is opened for neither reading nor writing.
        for access in [libc::O_RDONLY, libc::O_RDWR | libc::O_WRONLY] {
            let truncates =
                |argument| Test { argument, mask: libc::O_TRUNC | 3, value: libc::O_TRUNC | access };
            self.rule(&[libc::SYS_openat], &[truncates(2)], Fail(libc::EACCES));
            #[cfg(target_arch = "x86_64")]
            self.rule(&[libc::SYS_open], &[truncates(1)], Fail(libc::EACCES));
        }
    }

    pub fn supervise_moves(&mut self) {
        self.rule(super::rename::CALLS, &[], Supervise);
    }

    pub fn supervise_signals(&mut self) {
        // Go sends SIGURG to its own threads all the time. Like signal 0, it harms no process.
        self.rule(&[libc::SYS_tgkill], &[is(2, libc::SIGURG)], Allow);
        self.rule(&[libc::SYS_kill], &[is(1, 0)], Allow);
        self.rule(&[libc::SYS_kill, libc::SYS_tkill, libc::SYS_tgkill], &[], Supervise);
        self.rule(&[libc::SYS_rt_sigqueueinfo, libc::SYS_rt_tgsigqueueinfo], &[], Supervise);
        self.rule(&[libc::SYS_pidfd_send_signal], &[], ABSENT);
        // The owner of a descriptor is sent its signals.
        for command in [libc::F_SETOWN, F_SETOWN_EX] {
            self.rule(&[libc::SYS_fcntl], &[is(1, command)], REFUSE);
        }
        for request in [FIOSETOWN, SIOCSPGRP] {
            self.rule(&[libc::SYS_ioctl], &[is(1, request)], REFUSE);
        }
    }

    /// Allows the internet's sockets or, `through_proxy`, only those that the supervisor hands out.
    pub fn limit_sockets(&mut self, level: u32, through_proxy: bool) {
        let has_type = |value| Test { argument: 1, mask: SOCKET_TYPE_BITS, value };
        for family in [is(0, libc::AF_INET), is(0, libc::AF_INET6)] {
            if through_proxy {
                self.rule(&[libc::SYS_socket], &[family, has_type(libc::SOCK_STREAM)], Supervise);
            } else {
                self.rule(&[libc::SYS_socket], &[family], Allow);
            }
        }
        if through_proxy {
            self.rule(&[libc::SYS_connect], &[], Supervise);
            self.rule(&[libc::SYS_bind, libc::SYS_listen], &[], Fail(libc::EACCES));
            // TCP fast open connects without `connect`.
            self.rule(&[libc::SYS_sendto, libc::SYS_sendmmsg], &[has(3, libc::MSG_FASTOPEN)], REFUSE);
            self.rule(&[libc::SYS_sendmsg], &[has(2, libc::MSG_FASTOPEN)], REFUSE);
        } else {
            // For the list of network interfaces.
            self.rule(&[libc::SYS_socket], &[is(0, libc::AF_NETLINK), is(2, libc::NETLINK_ROUTE)], Allow);
            if level >= LEVEL_OF_UNIX_SOCKETS {
                self.rule(&[libc::SYS_socket, libc::SYS_socketpair], &[is(0, libc::AF_UNIX)], Allow);
            }
        }
        // A pair of datagram sockets stays refused, since either end could send to any other socket.
        for kind in [libc::SOCK_STREAM, libc::SOCK_SEQPACKET] {
            self.rule(&[libc::SYS_socketpair], &[is(0, libc::AF_UNIX), has_type(kind)], Allow);
        }
        self.rule(&[libc::SYS_socket, libc::SYS_socketpair], &[], Fail(libc::EACCES));
    }

    /// Each rule starts and ends with the call's number loaded. A call that no rule names thus never loads an
    /// argument, and the kernel then skips the filter for it.
    fn rule(&mut self, calls: &[c_long], tests: &[Test], action: Action) {
        let length_of_tests = |count: usize| 3 * count as u8;
        for &call in calls {
            self.program.push(jump(libc::BPF_JEQ, call as u32, 0, length_of_tests(tests.len()) + 2));
            for (done, Test { argument, mask, value }) in (1..).zip(tests) {
                self.program.extend([
                    load(offset_of!(seccomp_data, args) + 8 * *argument as usize),
                    instruction(libc::BPF_ALU | libc::BPF_AND, mask.cast_unsigned()),
                    jump(libc::BPF_JEQ, value.cast_unsigned(), 0, length_of_tests(tests.len() - done) + 1),
                ]);
            }
            self.program.extend([decide(action), load(offset_of!(seccomp_data, nr))]);
        }
        self.is_supervised |= matches!(action, Supervise);
    }

    /// Filters the calling thread and its future children. Returns the supervisor's end, if a rule needs one.
    pub fn install(mut self) -> io::Result<Option<OwnedFd>> {
        self.program.push(decide(Allow));
        let program = libc::sock_fprog { len: self.program.len() as u16, filter: self.program.as_mut_ptr() };
        let listen = if self.is_supervised { libc::SECCOMP_FILTER_FLAG_NEW_LISTENER } else { 0 };
        // Without this flag, kernels before 5.16 slow the program down with a mitigation that it did not have.
        let flags = listen | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: `program` describes `self.program`, which the call only reads. Asked for a listener, it returns a
        // new descriptor.
        unsafe {
            let returned = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
            if self.is_supervised {
                new_descriptor(returned).map(Some)
            } else {
                checked(returned).map(|_| None)
            }
        }
    }
}

fn instruction(code: u32, operand: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k: operand }
}

fn load(offset: usize) -> sock_filter {
    instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32)
}

fn jump(comparison: u32, value: u32, skip_if_true: u8, skip_if_false: u8) -> sock_filter {
    sock_filter { jt: skip_if_true, jf: skip_if_false, ..instruction(libc::BPF_JMP | comparison, value) }
}

fn decide(action: Action) -> sock_filter {
    let code = match action {
        Allow => libc::SECCOMP_RET_ALLOW,
        Fail(error) => libc::SECCOMP_RET_ERRNO | error.cast_unsigned(),
        Supervise => libc::SECCOMP_RET_USER_NOTIF,
    };
    instruction(libc::BPF_RET, code)
}
