//! Confines an upstream or a local tool: what it may reach, its proxy, and what people are told about both.
//!
//! The kernel's part is in `os::sandbox`.
#![forbid(unsafe_code)]

mod hosts;
mod outer_proxy;
mod own_folder;
mod places;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod proxy;
mod proxy_request;
mod reach;
mod report;

use std::io;
use std::process::{Child, Command};
use std::sync::Arc;

pub use self::report::{Obstacle, Report};

use self::hosts::Hosts;
use self::own_folder::OwnFolder;
use self::proxy::Proxy;
use self::reach::Reach;
use crate::home::expose::Process;
use crate::home::sandbox::Confinement;
use crate::home::{Home, Secrets};
use crate::journal::Journal;
use crate::os::files::TemporaryFolder;
use crate::os::sandbox::Policy;
use crate::os::{self, Group};
use crate::wire::{Object, content};

/// How runtimes say that they were refused a file or the network, in lower case.
#[rustfmt::skip]
const SIGNS_OF_REFUSAL: [&str; 14] = [
    "eacces", "eperm", "exdev", "permission denied", "not permitted", "cross-device", "readonly database",
    "unable to open database", "403", "proxy", "eai_again", "fetch failed", "enotcached", "network was disabled",
];

/// The sandbox of one program.
pub struct Sandbox<'a> {
    home: &'a Home,
    process: &'a Process,
    confinement: &'a Confinement,
    own: OwnFolder,
}

impl<'a> Sandbox<'a> {
    /// `None` if the program is not confined.
    pub fn of(home: &'a Home, process: &'a Process) -> Option<Sandbox<'a>> {
        let confinement = process.sandbox.as_deref()?;
        Some(Sandbox { home, process, confinement, own: OwnFolder::of(home, process, confinement) })
    }

    /// Starts `command`, whose variables are added to the process's. Its reach follows from the process alone, so
    /// the command's own arguments may come from an agent. A refused host is recorded with `secrets` masked.
    pub fn spawn(
        &self,
        mut command: Command,
        journal: &Journal,
        secrets: &Secrets,
    ) -> io::Result<(Child, Group)> {
        // Not in its own folder, whose path leaves no room for the name of a socket.
        let temporary = TemporaryFolder::new()?;
        let (Reach { mut read, mut write, .. }, mut env) = (Reach::of(self), self.process.env.clone());
        read.granted.push(temporary.0.clone());
        write.granted.push(temporary.0.clone());
        command.envs(self.confinement.env_file_variables.iter().cloned());
        env.extend(command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into()))));
        self.own.prepare(&mut env, &self.confinement.own_variables, &temporary.0, &read.granted)?;
        command.env_clear().envs(env);

        let Confinement { name, rules, .. } = self.confinement;
        let proxy = rules.allowed_domains.clone().map(|allowed| {
            let (name, own, journal, secrets) =
                (name.clone(), self.own.clone(), journal.clone(), secrets.clone());
            let on_refusal = Box::new(move |refusal: &hosts::Refusal| {
                let refusal = secrets.mask(&refusal.to_string());
                journal.record("sandbox", None, || Object::of("id", &name).with("refused", &refusal));
                if own.remember_refusal(&refusal) {
                    os::note(format_args!("the sandbox of {name:?} refused {refusal}"));
                }
            });
            let hosts = Hosts { allowed, denied: rules.denied_domains.clone() };
            command.envs(self.own.offline_variables(self.process, &hosts));
            Arc::new(Proxy { hosts, env: self.process.env.clone(), on_refusal }) as _
        });
        let (child, mut group) = os::sandbox::spawn(command, Policy { read, write, proxy })?;
        group.on_drop(move || drop(temporary));
        Ok((child, group))
    }
}

/// Adds a hint to an error of the confined program `name`, if the sandbox may be its cause.
pub fn explain(name: &str, error: &mut String) {
    error.extend(hint(name, error).map(|hint| format!("\n{hint}")));
}

/// Like [`explain`], for a tool's result.
pub fn explain_result(name: &str, result: &mut Object) {
    if result.flag("isError")
        && let Some(hint) = result.get("content").and_then(|content| hint(name, content.text()))
    {
        content::append(result, &hint);
    }
}

fn hint(name: &str, error: &str) -> Option<String> {
    let error = error.to_ascii_lowercase();
    SIGNS_OF_REFUSAL.iter().any(|sign| error.contains(sign)).then(|| {
        format!(
            "{name:?} is confined, which may be the cause. `toolfunnel sandbox {name}` shows what it can reach and \
             the hosts that it was refused; the operator can add --read PATH, --write PATH, --host HOST or --off."
        )
    })
}
