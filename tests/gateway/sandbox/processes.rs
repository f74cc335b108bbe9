//! Other processes, their sockets, and privileges.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use super::*;

#[test]
fn a_confined_server_cannot_read_or_signal_another_process() {
    for system in systems() {
        let scratch = Scratch::new();
        let mut probes = Probes::start(&scratch, system, json!({}));
        // The free probe counts the signals that it gets.
        let other = probes.free(
            "import signal; sys.got = []; signal.signal(10, lambda *_: sys.got.append(1)); out = os.getpid()",
        );
        let gateway = probes.0.pid();
        probes.refused(&format!("open('/proc/{gateway}/environ').read()"));
        probes.refused(&format!("open('/proc/{other}/mem', 'rb')"));
        probes.refused(&format!("import resource; resource.prlimit({other}, resource.RLIMIT_CORE, (0, 0))"));
        for signal in [
            "os.kill(pid, 10)".to_owned(),
            "os.killpg(pid, 10)".to_owned(),
            format!("syscall({}, pid, pid, 10)", libc::SYS_tgkill),
            "import signal; signal.pidfd_send_signal(os.pidfd_open(pid), 10)".to_owned(),
        ] {
            let (before, code) = (probes.free("out = len(sys.got)"), format!("pid = {other}; {signal}"));
            probes.0.run("confined_run", json!({"code": code})).failed();
            assert_eq!(probes.free("out = len(sys.got)"), before);
            probes.free(&code);
            assert_ne!(probes.free("out = len(sys.got)"), before);
        }
        // Joining the other's group would bring it within reach of a signal to one's own.
        let before = probes.free("out = len(sys.got)");
        let join = format!("import os; os.setpgid(0, {other}); os.kill(0, 10)");
        probes.allowed(&format!("import subprocess; subprocess.run([sys.executable, '-c', {join:?}])"));
        assert_eq!(probes.free("out = len(sys.got)"), before);
    }
}

#[test]
fn a_confined_server_can_stop_its_own_children() {
    for system in systems() {
        let scratch = Scratch::new();
        let mut probes = Probes::start(&scratch, system, json!({}));
        for (session, kill) in [("False", "os.kill"), ("True", "os.killpg")] {
            let start = format!(
                "import subprocess; child = subprocess.Popen(['sleep', '600'], start_new_session={session})"
            );
            assert_eq!(probes.allowed(&format!("{start}; {kill}(child.pid, 15); out = child.wait()")), "-15");
        }
        probes.allowed("import threading; threading.Thread().start(); socket.socketpair()");
    }
}

#[test]
fn a_confined_server_reaches_no_unix_socket_outside_though_its_network_is_open() {
    for system in systems() {
        let scratch = Scratch::new();
        let (stream, datagram) = (scratch.project.join("stream"), scratch.root.join("datagram"));
        let name = scratch.root.display().to_string();
        let listeners = [
            UnixListener::bind(&stream).unwrap(),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
        ];
        let _datagram = UnixDatagram::bind(&datagram).unwrap();
        let tcp = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let mut probes = Probes::start(&scratch, system, json!({}));

        for (address, listener) in [format!("{stream:?}"), format!("'\\0{name}'")].iter().zip(listeners) {
            listener.set_nonblocking(true).unwrap();
            let connect = format!("socket.socket(socket.AF_UNIX).connect({address})");
            probes.refused_with(&connect, || assert!(listener.accept().is_err()));
        }
        probes.refused(&format!(
            "a, b = socket.socketpair(type=socket.SOCK_DGRAM); a.sendto(b'x', {datagram:?})"
        ));
        probes.allowed(&format!(
            "socket.create_connection(('127.0.0.1', {}))",
            tcp.local_addr().unwrap().port()
        ));
    }
}

#[test]
fn a_confined_server_gains_no_privileges_and_has_no_way_round_the_filter() {
    let scratch = Scratch::new();
    let mut probes = Probes::start(&scratch, NEWEST, json!({}));
    let status = probes.allowed("out = open('/proc/self/status').read()");
    assert_has(&status, "NoNewPrivs:\t1");
    assert_has(&status, if is_root() { "CapPrm:\t0000000000000002" } else { "CapPrm:\t0000000000000000" });
    // With these arguments the kernel would do nothing, and would give another error than the filter's.
    for (call, arguments) in [
        (libc::SYS_io_uring_setup, "0, 0"),
        (libc::SYS_keyctl, "-1"),
        (libc::SYS_shmat, "-1, 0, 0"),
        (libc::SYS_unshare, "0x10000001"),
        (libc::SYS_ioctl, "-1, 0x5412, 0"),
        (libc::SYS_seccomp, "1, 8, 0"),
    ] {
        let code = format!("libc.syscall({call}, {arguments}); out = ctypes.get_errno()");
        let error: i32 = probes.allowed(&code).parse().unwrap();
        assert!([libc::EPERM, libc::ENOSYS].contains(&error), "{call}: {error}");
        assert_ne!(probes.free(&code), error.to_string(), "{call}");
    }
}

#[test]
fn with_no_sandbox_on_the_system_a_confined_server_does_not_start() {
    let scratch = Scratch::new();
    let trace = scratch.project.join("started");
    let entry = json!({"sandbox": true, "env": {"AT_START": "open('started', 'w')"}});
    scratch.upstreams(json!([scratch.probe("a", entry)]));
    let status = |level| Ran::of(scratch.command_on(System { level, ..NEWEST }).arg("status")).ok();
    assert_has(&status(0), "this system has no sandbox: its kernel has no Landlock");
    assert!(!trace.exists());
    assert_has(&status(1), "Landlock level 1");
    assert!(trace.exists());
}
