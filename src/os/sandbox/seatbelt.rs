//! macOS: a policy as a Seatbelt profile, which `sandbox-exec` applies before it runs the program.

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::{DEVICES, Paths, Policy, Unavailable};
use crate::common::{Cancel, workers};
use crate::os::files::TemporaryFolder;
use crate::os::{Group, capture};

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const OPEN_NETWORK: &str = r#"(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.DNSConfiguration" "com.apple.SystemConfiguration.configd"))
"#;

/// What every program may read. All of `/System` would include the user's folder, under `/System/Volumes/Data`.
pub const SYSTEM_FOLDERS: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/etc",
    "/etc/resolv.conf",
    "/opt",
    "/nix/store",
    "/Applications",
    "/Library",
    "/System/Library",
    "/System/Volumes/Preboot/Cryptexes",
    "/var/db/dyld",
    "/var/db/timezone",
    "/var/select",
];

pub fn allows_own_sockets() -> bool {
    false
}

/// What holds on this machine.
pub fn describe() -> Result<String, Unavailable> {
    static HAS_PASSED: LazyLock<bool> = LazyLock::new(|| self_check(SANDBOX_EXEC).unwrap_or(false));
    if *HAS_PASSED {
        Ok("Seatbelt confines files, processes and hosts; it has passed a check of files alone".to_owned())
    } else {
        Err(Unavailable("Seatbelt did not pass its self-check"))
    }
}

/// A probe must read a file that it is granted, and must not read its neighbour, which is excepted.
fn self_check(launcher: &str) -> io::Result<bool> {
    let folder = TemporaryFolder::new()?;
    let [granted, canary] = ["granted", "canary"].map(|name| folder.0.join(name));
    std::fs::write(&granted, "granted")?;
    std::fs::write(&canary, "canary")?;
    let system = SYSTEM_FOLDERS.iter().filter_map(|path| Path::new(path).canonicalize().ok());
    let read = Paths { granted: system.chain([folder.0.clone()]).collect(), except: vec![canary.clone()] };
    let mut probe = Command::new("/bin/cat");
    probe.args([&granted, &canary]).current_dir("/");
    let mut probe = wrap(launcher, &probe, &profile(&read, &Paths::default(), None)?);
    Ok(capture(&mut probe, b"", PROBE_TIMEOUT, 100, &Cancel::never())?.stdout == "granted")
}

/// Like [`Group::spawn`], under `policy`. The command's environment is exactly what is set on it.
pub fn spawn(mut command: Command, policy: Policy) -> io::Result<(Child, Group)> {
    describe().map_err(io::Error::other)?;
    let Some(proxy) = policy.proxy else {
        return Group::spawn(&mut wrap(SANDBOX_EXEC, &command, &profile(&policy.read, &policy.write, None)?));
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let (address, (running, ended)) = (listener.local_addr()?, Cancel::new());
    command.envs(proxy.variables(address));
    let profile = profile(&policy.read, &policy.write, Some(address.port()))?;
    let (child, mut group) = Group::spawn(&mut wrap(SANDBOX_EXEC, &command, &profile))?;
    // The connection wakes the thread, which then sees that the program has ended.
    group.on_drop(move || drop((drop(running), TcpStream::connect(address))));
    let accepting = workers::thread("proxy", move || {
        let clients = listener.incoming().take_while(|_| !ended.is_set());
        clients.flatten().for_each(|client| Arc::clone(&proxy).serve(client));
    });
    accepting.inspect_err(|_| group.kill()).map(|()| (child, group))
}

fn wrap(launcher: &str, command: &Command, profile: &str) -> Command {
    let mut wrapped = Command::new(launcher);
    wrapped.args(["-p", profile, "--"]).arg(command.get_program()).args(command.get_args());
    wrapped.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    wrapped.current_dir(command.get_current_dir().unwrap_or(Path::new(".")));
    wrapped
}

fn profile(read: &Paths, write: &Paths, proxy_port: Option<u16>) -> io::Result<String> {
    let mut profile = include_str!("base.sb").to_owned();
    for device in DEVICES {
        profile += &format!("(allow file-read* file-write-data (literal {device:?}))\n");
    }
    for (operations, paths) in [("file-read* file-map-executable", read), ("file-write*", write)] {
        for path in &paths.granted {
            profile += &format!("(allow {operations} (require-all (subpath {})", quoted(path)?);
            for exception in paths.exceptions_in(path) {
                profile += &format!(" (require-not (subpath {}))", quoted(exception)?);
            }
            profile += "))\n";
        }
    }
    // Rules go by path, so renaming a folder would uncover the exceptions in it.
    let exceptions = write.granted.iter().flat_map(|path| write.exceptions_in(path));
    for folder in BTreeSet::from_iter(exceptions.flat_map(|path: &PathBuf| path.ancestors().skip(1))) {
        profile += &format!("(deny file-write-unlink (literal {}))\n", quoted(folder)?);
    }
    Ok(match proxy_port {
        Some(port) => profile + &format!("(allow network-outbound (remote tcp \"localhost:{port}\"))\n"),
        None => profile + OPEN_NETWORK,
    })
}

fn quoted(path: &Path) -> io::Result<String> {
    let text = path.to_str().ok_or_else(|| io::Error::other(format!("{} is not UTF-8", path.display())))?;
    Ok(format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_holds_its_paths_as_text_and_only_the_proxy_s_port() {
        let paths =
            || Paths { granted: vec![r#"/a") (\"#.into(), "/u".into()], except: vec!["/u/.c/k".into()] };
        let text = profile(&Paths::default(), &paths(), Some(99)).unwrap();
        let added = Vec::from_iter(text.lines().skip_while(|line| !line.contains("require-all")));
        let expected = [
            r#"(allow file-write* (require-all (subpath "/a\") (\\")))"#,
            r#"(allow file-write* (require-all (subpath "/u") (require-not (subpath "/u/.c/k"))))"#,
            r#"(deny file-write-unlink (literal "/"))"#,
            r#"(deny file-write-unlink (literal "/u"))"#,
            r#"(deny file-write-unlink (literal "/u/.c"))"#,
            r#"(allow network-outbound (remote tcp "localhost:99"))"#,
        ];
        assert_eq!(added, expected);
    }

    #[test]
    fn the_self_check_passes_only_a_launcher_that_runs_the_probe_and_hides_the_canary() {
        let folder = TemporaryFolder::new().unwrap();
        let launcher = folder.0.join("launcher");
        let passes = |script: &str| {
            let write = r#"printf '#!/bin/sh\nshift 3\n%s\n' "$1" >"$0" && chmod +x "$0""#;
            assert!(crate::os::shell(write).arg(&launcher).arg(script).status().unwrap().success());
            self_check(launcher.to_str().unwrap()).unwrap()
        };
        assert!(passes(r#"exec "$1" "$2""#));
        assert!(!passes(r#"exec "$@""#));
        assert!(!passes("exit 1"));
    }
}
