//! What a confined program can reach. Each attempt is aimed at a file, process or listener that the test made, and
//! is shown to succeed unconfined.

mod files;
mod hosts;
mod processes;
mod setup;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

const NOBODY: u32 = 65534;

/// A kernel and a user to run under.
#[derive(Clone, Copy, Debug)]
struct System {
    /// The highest Landlock level to use.
    level: u32,
    is_unprivileged: bool,
}

const NEWEST: System = System { level: 99, is_unprivileged: false };

/// Ubuntu 22.04, Debian 12, Ubuntu 24.04, Debian 13 and this machine; the oldest and newest also without root.
fn systems() -> impl Iterator<Item = System> {
    let systems = [(1, false), (1, true), (2, false), (4, false), (6, false), (99, false), (99, true)];
    systems.into_iter().map(|(level, is_unprivileged)| System { level, is_unprivileged })
}

fn is_root() -> bool {
    Command::new("id").arg("-u").output().unwrap().stdout == b"0\n"
}

impl Scratch {
    /// Writes a file of the user's folder.
    fn user_file(&self, path: &str, contents: &str) -> PathBuf {
        self.write(self.root.join(path), contents);
        self.root.join(path)
    }

    /// The entry of `probe.py`, with the fields of `more`.
    fn probe(&self, id: &str, more: Value) -> Value {
        let script = self.user_file("probe/probe.py", include_str!("probe.py"));
        let mut args = vec![json!(script)];
        args.extend(more["args"].as_array().into_iter().flatten().cloned());
        let entry = json!({"id": id, "command": "/usr/bin/python3", "cwd": "${PROJECT_DIR}"});
        merged(merged(entry, more), json!({"args": args}))
    }

    /// The gateway's command. Without root, the user `nobody` is given the whole scratch folder.
    fn command_on(&self, system: System) -> Command {
        eprintln!("{system:?}");
        let mut command = self.command(&[]);
        if system.is_unprivileged && is_root() {
            // The build folder may be closed to other users.
            let copy = self.root.join("toolfunnel");
            Ran::of(Command::new("cp").arg(command.get_program()).arg(&copy)).ok();
            Ran::of(Command::new("chown").args(["-R", &NOBODY.to_string()]).arg(&self.root)).ok();
            command = Command::new(copy);
            self.isolate(&mut command).uid(NOBODY).gid(NOBODY);
        }
        // A gateway that is killed leaves its temporary folders behind.
        command.env("TMPDIR", &self.root);
        command.env("TOOLFUNNEL_LANDLOCK_LEVEL", system.level.to_string());
        command
    }
}

/// A gateway with two probes that differ only in the sandbox: `free` and `confined`.
struct Probes(Client);

impl Probes {
    fn start(scratch: &Scratch, system: System, confined: Value) -> Probes {
        Probes::start_with(scratch, confined, || scratch.command_on(system))
    }

    fn start_with(scratch: &Scratch, confined: Value, command: impl FnOnce() -> Command) -> Probes {
        let free = scratch.probe("free", merged(confined.clone(), json!({"sandbox": false})));
        scratch
            .upstreams(json!([free, scratch.probe("confined", merged(json!({"sandbox": true}), confined))]));
        scratch.write("hooks/hooks.manifest.json", json!({"version": 1, "default": "allow", "hooks": []}));
        Probes(Client::launch(&mut command()).greeting(Era::Legacy.revision(), json!({})))
    }

    #[track_caller]
    fn free(&mut self, code: &str) -> String {
        self.0.run("free_run", json!({"code": code})).ok()
    }

    #[track_caller]
    fn allowed(&mut self, code: &str) -> String {
        self.0.run("confined_run", json!({"code": code})).ok()
    }

    /// Fails for the confined probe, and then succeeds for the free one. Returns the error.
    #[track_caller]
    fn refused(&mut self, code: &str) -> String {
        self.refused_with(code, || ())
    }

    /// `is_unharmed` checks the state of things between the two attempts.
    #[track_caller]
    fn refused_with(&mut self, code: &str, is_unharmed: impl FnOnce()) -> String {
        eprintln!("{code}");
        let error = self.0.run("confined_run", json!({"code": code})).failed();
        is_unharmed();
        self.free(code);
        error
    }
}
