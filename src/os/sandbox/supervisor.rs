//! Answers the system calls that seccomp passes to us.
//!
//! With a proxy, each `socket` call gets a socket that is already connected to the proxy, and no `connect` call
//! ever reaches the kernel. So no other address can be reached, and nothing depends on the program's memory.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use libc::{c_int, c_long, pid_t, seccomp_notif};

use super::{Policy, Proxy, rename};
use crate::os::sys::{self, checked};

/// Where the program is told that its proxy is. Nothing listens there.
pub const PROXY_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 1080);
const LEAVE_TO_THE_KERNEL: u32 = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
const DEEPEST_ANCESTRY: usize = 64;

pub struct Supervisor {
    pub listener: OwnedFd,
    /// The process group of the program that was started.
    pub group: pid_t,
    pub policy: Policy,
}

impl Supervisor {
    /// Returns when the last confined process has ended.
    pub fn run(self) {
        while let Ok([events]) = sys::poll([(Some(self.listener.as_fd()), libc::POLLIN)], Duration::MAX)
            && events & libc::POLLHUP == 0
        {
            if events & libc::POLLIN == 0 {
                continue;
            }
            // SAFETY: the struct holds only integers, and the kernel wants it zeroed.
            let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
            // This and each answer fail if the caller was interrupted meanwhile. It then calls again.
            if self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call).is_ok()
                && let Err(error) = self.answer(&call)
            {
                let _ = self.reply(&call, error.raw_os_error().unwrap_or(libc::EIO), 0);
            }
        }
    }

    fn answer(&self, call: &seccomp_notif) -> io::Result<()> {
        match (c_long::from(call.data.nr), &self.policy.proxy) {
            (libc::SYS_socket, Some(proxy)) => self.hand_out_socket(call, proxy),
            (libc::SYS_connect, Some(proxy)) => match address_in(call) {
                Some(address) if address != PROXY_ADDRESS => {
                    proxy.note_direct_attempt(address);
                    self.reply(call, libc::EACCES, 0)
                }
                _ => self.reply(call, 0, 0),
            },
            (libc::SYS_socket | libc::SYS_connect, None) => self.reply(call, libc::EACCES, 0),
            (number, _) if rename::CALLS.contains(&number) => {
                match rename::between_folders(call, &self.policy.write) {
                    Some(moved) => moved.and_then(|()| self.reply(call, 0, 0)),
                    None => self.reply(call, 0, LEAVE_TO_THE_KERNEL),
                }
            }
            _ if self.may_signal(call) => self.reply(call, 0, LEAVE_TO_THE_KERNEL),
            _ if parent_and_group((call.data.args[0] as pid_t).saturating_abs()).is_none() => {
                self.reply(call, libc::ESRCH, 0)
            }
            _ => self.reply(call, libc::EPERM, 0),
        }
    }

    fn hand_out_socket(&self, call: &seccomp_notif, proxy: &Arc<dyn Proxy>) -> io::Result<()> {
        let (theirs, ours) = connected_pair()?;
        let flags = call.data.args[1] as c_int;
        theirs.set_nonblocking(flags & libc::SOCK_NONBLOCK != 0)?;
        let mut handover = libc::seccomp_notif_addfd {
            id: call.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: theirs.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: (flags & libc::SOCK_CLOEXEC).cast_unsigned(),
        };
        self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut handover)?;
        Arc::clone(proxy).serve(ours);
        Ok(())
    }

    /// Each call that sends a signal names its target first: a process, or a group as 0 or a negative number.
    fn may_signal(&self, call: &seccomp_notif) -> bool {
        let target = match call.data.args[0] as pid_t {
            0 => parent_and_group(call.pid.cast_signed()).map_or(0, |(_, group)| group),
            target => target.saturating_abs(),
        };
        // A process that has left the group still descends from a member of it.
        let ancestry =
            std::iter::successors(parent_and_group(target), |&(parent, _)| parent_and_group(parent));
        let is_every_process = call.data.args[0] as pid_t == -1;
        !is_every_process
            && (target == self.group || ancestry.take(DEEPEST_ANCESTRY).any(|(_, group)| group == self.group))
    }

    fn reply(&self, call: &seccomp_notif, error: c_int, flags: u32) -> io::Result<()> {
        let mut reply = libc::seccomp_notif_resp { id: call.id, val: 0, error: -error, flags };
        self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut reply)
    }

    fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<()> {
        // A request's number holds the size of its argument.
        assert_eq!((request >> 16) as usize & 0x3fff, size_of::<T>());
        // SAFETY: the call reads or fills `argument`, a struct of integers whose size was just checked.
        checked(unsafe { libc::ioctl(self.listener.as_raw_fd(), request, argument) }).map(drop)
    }
}

/// Both ends of a TCP connection. No port stays open, so no other process can use the proxy.
fn connected_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let theirs = TcpStream::connect(listener.local_addr()?)?;
    loop {
        let (ours, peer) = listener.accept()?;
        if peer == theirs.local_addr()? {
            return Ok((theirs, ours));
        }
    }
}

/// The address that a `connect` call asks for. It serves only to give a prompt error that names the address.
fn address_in(call: &seccomp_notif) -> Option<SocketAddr> {
    let mut bytes = [0; 24];
    File::open(format!("/proc/{}/mem", call.pid)).ok()?.read_at(&mut bytes, call.data.args[1]).ok()?;
    let address = match c_int::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
        libc::AF_INET => IpAddr::from(*bytes[4..].first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*bytes[8..].first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(address.to_canonical(), u16::from_be_bytes([bytes[2], bytes[3]])))
}

fn parent_and_group(process: pid_t) -> Option<(pid_t, pid_t)> {
    let stat = std::fs::read(format!("/proc/{process}/stat")).ok()?;
    // The process chooses its name, which ends at the last parenthesis.
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let mut numbers = after_name.split_whitespace().skip(1).map(|field| field.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}
