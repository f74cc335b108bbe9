//! Putting the gateway in place before a client's servers. The client sees the same names and tools as before, so
//! its own prompts, hooks and lists go on working.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use serde::Serialize;

use super::clients::{Changes, ClientConfig, ConfigFile, Server, entry, in_file};
use super::trial::{self, Trial, TrialError};
use super::{FileReport, Setup, TARGET, agree, by_id};
use crate::home::{mcp_json, regex};
use crate::manage::entry_list::UPSTREAMS;
use crate::manage::{Result, refuse, upstreams};
use crate::wire::Object;

/// What the home keeps a copy of. A client's filters and time limits stay with the client.
const LAUNCH: [&str; 9] =
    ["transport", "command", "args", "env", "envFile", "cwd", "url", "headers", "oauth"];
const TRIED_AT_ONCE: usize = 8;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Protected,
    /// It was protected before.
    Present,
    /// The client does not start it, or it is the gateway.
    Skipped,
    #[default]
    Failed,
}

/// What became of one server.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub name: String,
    pub project: Option<String>,
    pub outcome: Outcome,
    pub upstream: Option<String>,
    #[serde(flatten)]
    pub trial: Trial,
    pub is_logged: bool,
    pub notes: Vec<String>,
}

impl Report {
    fn new(server: &Server, outcome: Outcome, notes: Vec<String>) -> Report {
        let project = server.project.as_ref().map(|project| project.display().to_string());
        Report { name: server.place.name.clone(), project, outcome, notes, ..Report::default() }
    }
}

/// The entries that would protect a server.
struct Candidate {
    id: String,
    /// For the home.
    upstream: Object,
    /// For the client.
    entry: Object,
}

impl Setup<'_> {
    /// Protects all the servers of a file, and rewrites it. A dry run tries them too.
    pub fn protect_file(&mut self, file: &ConfigFile) -> Result<FileReport<Report>> {
        if !file.path.exists() {
            return Err(in_file(&file.path, "there is no such file").into());
        }
        let (config, mut changes) = (ClientConfig::open(self.editor.home, file)?, Changes::default());
        let servers = self.protect(&Vec::from_iter(config.all()), &mut changes);
        config.apply(changes, self.is_dry_run)?;
        Ok(FileReport { servers, notes: config.notes })
    }

    /// Tries `servers`, gives those that work an upstream in the home, and adds their new entries to `changes`.
    pub(super) fn protect<'s>(&mut self, servers: &[&'s Server], changes: &mut Changes<'s>) -> Vec<Report> {
        let (config, confines, mut reports) = (&self.config.clone(), self.confines, Vec::new());
        for servers in servers.chunks(TRIED_AT_ONCE) {
            let candidates = Vec::from_iter(servers.iter().map(|server| self.candidate(server)));
            let tried = in_parallel(candidates, |candidate| {
                candidate.map(|mut ready| (trial::run(config, &mut ready.upstream, confines), ready))
            });
            reports.extend(servers.iter().zip(tried).map(|(server, tried)| match tried {
                Ok((trial, candidate)) => self.keep(server, candidate, trial, changes),
                Err((outcome, note)) => Report::new(server, outcome, vec![note]),
            }));
        }
        reports
    }

    /// Fails with the reason why `server` is left alone.
    fn candidate(&mut self, server: &Server) -> Result<Candidate, (Outcome, String)> {
        let skipped = |note: &str| Err((Outcome::Skipped, note.to_owned()));
        match (&server.fault, server.obstacles.first()) {
            _ if server.is_gateway => skipped("it is ToolFunnel itself"),
            (Some(fault), _) => Err((Outcome::Failed, fault.to_string())),
            _ if server.is_off() => skipped("it is switched off; once it is on, run this again"),
            (_, Some(obstacle)) => Err((Outcome::Failed, obstacle.clone())),
            _ => self.entries_for(server).map_err(|error| (Outcome::Failed, error.to_string())),
        }
    }

    fn entries_for(&mut self, server: &Server) -> Result<Candidate> {
        let (id, upstream) = self.upstream_in_place(server)?;
        let entry = if server.is_remote() {
            self.launcher.before_remote(server, &id, &mcp_json::variables_of(&upstreams::checked(&upstream)?))
        } else {
            self.launcher.before_program(server, &id)
        };
        let line = entry::command_line(&entry);
        let blocking = server.allowed_commands.iter().find(|(_, allowed)| !allowed.contains(&line));
        if let Some((path, _)) = blocking {
            let own = line.split(|word| word == "--").next().unwrap_or_default();
            let (path, own) = (path.display(), self.config.mask(&own.join(" ")));
            return refuse(format!(
                "allowedMcpServers in {path} would block it; list servers by name there, or allow `{own}` with the \
                 server's own command after `--`"
            ));
        }
        self.remember_upstream(&id, upstream.clone());
        Ok(Candidate { id, upstream, entry })
    }

    /// An upstream that the home has for the same server is used, with all that the operator has set on it.
    fn upstream_in_place(&self, server: &Server) -> Result<(String, Object)> {
        let env = server.upstream.get("env").map(|env| mcp_json::map_strings(env, &mut with_defaults));
        let launch = entry::only(&server.upstream, &LAUNCH).with_some("env", env);
        // A program gets its environment from the client, but a remote server gets its keys from the home.
        let fits = |known: &Object| {
            agree(if server.is_remote() || known.has("inPlace") { &LAUNCH } else { &TARGET }, &launch, known)
        };
        let (id, known) = self.find_upstream(server, fits);
        let inherits_all = server.client.passes_its_environment() && !server.is_remote();
        let inherited = if inherits_all { Some(&true.into()) } else { server.upstream.get("inheritEnv") };
        let own = Object::of("id", &id).with("inPlace", &server.place.name);
        let own = own.with_all(&launch).with_some("inheritEnv", inherited);
        let Some(known) = known else { return Ok((id, own)) };
        let settings = entry::without(known, &LAUNCH);
        let upstream = match (known.has("inPlace"), known.read("enabled") == Some(false)) {
            (true, true) => return refuse(format!("its upstream is disabled; run `toolfunnel enable {id}`")),
            (true, false) if !server.is_remote() && !fits(known) => own.with_all(&settings),
            // An import has left it disabled, for a restriction that the client still keeps.
            (false, true) => entry::without(&settings, &["enabled"]).with_all(&own),
            (_, false) => known.clone(),
        };
        Ok((id, upstream))
    }

    /// Stores the candidate if its trial went well, or if it was protected before.
    fn keep<'s>(
        &mut self,
        server: &'s Server,
        Candidate { id, upstream, entry }: Candidate,
        trial: Result<Trial, TrialError>,
        changes: &mut Changes<'s>,
    ) -> Report {
        let mut notes = Vec::from_iter(trial.as_ref().err().map(ToString::to_string));
        // Signing in takes an upstream to name.
        let awaits_sign_in = trial.as_ref().is_err_and(TrialError::needs_sign_in);
        let (outcome, stored) = match trial {
            _ if server.protected_as.is_some() => (Outcome::Present, self.store(&id, &upstream)),
            Ok(_) => (Outcome::Protected, self.store(&id, &upstream).and_then(|()| self.start_log())),
            Err(_) if awaits_sign_in => (Outcome::Failed, self.store(&id, &upstream)),
            Err(_) => (Outcome::Failed, Ok(())),
        };
        if outcome == Outcome::Failed || stored.is_err() {
            notes.extend(stored.err().map(|error| error.to_string()));
            notes.push(match server.unset_inputs().join(", ") {
                unset if !unset.is_empty() => {
                    format!("run this again with {unset} set to what the client asks you for")
                }
                _ if awaits_sign_in => "then run this again".to_owned(),
                _ => "once it works here, run this again".to_owned(),
            });
            return Report::new(server, Outcome::Failed, notes);
        }
        changes.uses.upstreams.insert(id.clone());
        changes.servers.push((server, Some(entry)));
        let (trial, is_logged) = (trial.unwrap_or_default(), self.is_logging);
        notes.extend(trial.warning());
        Report { upstream: Some(id), trial, is_logged, ..Report::new(server, outcome, notes) }
    }

    /// Confines the upstream `id` of the funnel if it works so, and says how that went.
    pub(super) fn confine(&self, id: &str) -> Result<Option<String>> {
        let mut upstream = UPSTREAMS.get(self.editor.home, id)?;
        if !self.confines || !upstream.has("command") || upstream.has("sandbox") {
            return Ok(None);
        }
        let note = match trial::run(&self.config, &mut upstream, true) {
            Ok(trial) => trial.warning().unwrap_or("confined".to_owned()),
            Err(error) => format!("NOT confined, since it could not be tried: {error}"),
        };
        self.store(id, &upstream)?;
        Ok(Some(format!("{id} is {note}.")))
    }

    fn start_log(&mut self) -> Result<()> {
        if !self.is_dry_run && !self.is_logging {
            self.editor.set_log(&Object::of("enabled", true))?;
        }
        self.is_logging = true;
        Ok(())
    }

    fn store(&self, id: &str, upstream: &Object) -> Result<()> {
        match by_id(&UPSTREAMS.read(self.editor.home)?, id) {
            known if self.is_dry_run || known == Some(upstream) => Ok(()),
            Some(_) => self.editor.replace_upstream(upstream),
            None => self.editor.add_upstreams(vec![upstream.clone()], &[]),
        }
    }
}

fn in_parallel<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(items.into_iter().map(|item| scope.spawn(|| work(item))));
        threads.into_iter().map(|thread| thread.join().expect("a trial does not panic")).collect()
    })
}

/// Only the client may know a variable, such as a key that it asks for. Most servers list their tools with any value.
fn with_defaults(text: &str) -> String {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| regex(r"\$?\$\{(\w+)\}"));
    let with_default = |found: &Captures<'_>| match &found[1] {
        name if found[0].starts_with("$$") || ["PROJECT_DIR", "HOME"].contains(&name) => found[0].to_owned(),
        name => format!("${{{name}:-unset}}"),
    };
    REFERENCE.replace_all(text, with_default).into_owned()
}
