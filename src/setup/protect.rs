//! Putting the gateway in place before a client's servers. The client sees the same names and tools as before, so
//! its own prompts, hooks and lists go on working.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use regex_lite::Regex;
use serde::Serialize;

use super::clients::connection::{Changes, Connection};
use super::clients::entry::{self, Launcher};
use super::clients::{Carried, Client, ConfigFile, FileError, Server};
use super::matching::{self, TARGET};
use super::trial::{self, Trial, TrialError};
use crate::home::{Config, mcp_json};
use crate::manage::entry_list::UPSTREAMS;
use crate::manage::{ConfigEditor, Wait, upstreams};
use crate::wire::Object;

/// What the home keeps a copy of. A client's filters and time limits stay with the client.
const LAUNCH: [&str; 9] =
    ["transport", "command", "args", "env", "envFile", "cwd", "url", "headers", "oauth"];
const TRIED_AT_ONCE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Protected,
    /// It was protected before.
    Present,
    /// The client does not start it, or it is the gateway.
    Skipped,
    Failed,
}

/// What became of one server.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub name: String,
    pub project: Option<PathBuf>,
    pub outcome: Outcome,
    pub upstream: Option<String>,
    pub tools: Option<usize>,
    pub policy_entries: usize,
    pub is_pinned: bool,
    pub is_logged: bool,
    pub is_confined: bool,
    pub notes: Vec<String>,
}

/// Protects the servers of one file after another. A dry run tries them too, and writes no config.
pub struct Protector<'a> {
    editor: &'a ConfigEditor<'a>,
    is_dry_run: bool,
    /// Whether servers that have no `sandbox` are given one.
    pub confines: bool,
    is_logging: bool,
    config: Arc<Config>,
    /// The home's upstreams, and those that are to join them.
    upstreams: Vec<(String, Object)>,
}

/// A server that is to be tried.
struct Candidate {
    id: String,
    /// Its entry in the home.
    upstream: Object,
    /// Its entry in the client.
    entry: Object,
}

impl<'a> Protector<'a> {
    pub fn new(editor: &'a ConfigEditor<'a>, is_dry_run: bool) -> Result<Protector<'a>, String> {
        let config = editor.gateway.snapshot(Wait::Nothing)?.catalog.config.clone();
        if let Some(fault) = config.policy_fault() {
            return Err(format!("the gateway would refuse every call: {fault}"));
        }
        Ok(Protector {
            editor,
            is_dry_run,
            confines: true,
            is_logging: config.log.enabled,
            config,
            upstreams: UPSTREAMS.read(editor.home)?,
        })
    }

    /// Protects all the servers of a file, and rewrites it. Also returns what is to be said of the file as a whole.
    pub fn protect_file(&mut self, file: &ConfigFile) -> Result<(Vec<Report>, Vec<String>), FileError> {
        if !file.path.exists() {
            return Err(FileError::new(&file.path, "there is no such file"));
        }
        let (connection, mut changes) = (Connection::open(self.editor.home, file)?, Changes::default());
        let servers = Vec::from_iter(connection.contents.all());
        let reports = self.protect(&connection.launcher()?, &servers, &mut changes);
        let now = connection.reopened()?;
        let plan = now.plan(&changes)?;
        if now.is_changed_by(&plan) && !self.is_dry_run {
            now.carry_out(plan)?;
        }
        Ok((reports, connection.contents.notes.clone()))
    }

    /// Tries `servers`, gives those that work an upstream in the home, and adds their new entries to `changes`.
    pub fn protect<'s>(
        &mut self,
        launcher: &Launcher,
        servers: &[&'s Server],
        changes: &mut Changes<'s>,
    ) -> Vec<Report> {
        let mut reports = Vec::new();
        for servers in servers.chunks(TRIED_AT_ONCE) {
            let candidates = Vec::from_iter(servers.iter().map(|server| self.candidate(launcher, server)));
            let (config, confines) = (&*self.config, self.confines);
            let trials: Vec<_> = std::thread::scope(|scope| {
                let start = |candidate: Result<Candidate, _>| {
                    scope.spawn(move || candidate.map(|ready| tried(config, ready, confines)))
                };
                let threads = Vec::from_iter(candidates.into_iter().map(start));
                threads
                    .into_iter()
                    .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                    .collect()
            });
            for (server, tried) in servers.iter().zip(trials) {
                reports.push(match tried {
                    Ok((candidate, trial)) => self.keep(server, candidate, trial, changes),
                    Err((outcome, note)) => Report::new(server, outcome, vec![note]),
                });
            }
        }
        reports
    }

    /// The entries that would protect `server`, or why it is left alone.
    fn candidate(&mut self, launcher: &Launcher, server: &Server) -> Result<Candidate, (Outcome, String)> {
        let failed = |note: String| (Outcome::Failed, note);
        if server.is_gateway {
            return Err((Outcome::Skipped, "it is ToolFunnel itself".to_owned()));
        }
        let carried = server.carried.as_ref().map_err(|cause| failed(cause.clone()))?;
        if carried.is_off() {
            return Err((Outcome::Skipped, "it is switched off; once it is on, run this again".to_owned()));
        }
        if let Some(obstacle) = carried.obstacles.first() {
            return Err(failed(obstacle.clone()));
        }
        let (id, upstream) = self.upstream_for(launcher.client, server, carried).map_err(failed)?;
        let entry = if carried.is_remote() {
            let variables = mcp_json::variables_of(
                &upstreams::checked(&upstream).map_err(|error| failed(error.to_string()))?,
            );
            launcher.before_remote(&server.original, &id, &variables, &carried.translated.inputs)
        } else {
            launcher.before_program(&server.original, &id)
        };
        let line = entry::command_line(&entry);
        if let Some((path, _)) = carried.allowed_commands.iter().find(|(_, allowed)| !allowed.contains(&line))
        {
            let line = self
                .config
                .mask(&line.iter().take_while(|word| *word != "--").cloned().collect::<Vec<_>>().join(" "));
            return Err(failed(format!(
                "allowedMcpServers in {} would block it; list servers by name there, or allow `{line}` with the server's own command after `--`",
                path.display()
            )));
        }
        self.upstreams.retain(|(known, _)| *known != id);
        self.upstreams.push((id.clone(), upstream.clone()));
        Ok(Candidate { id, upstream, entry })
    }

    /// An upstream that the home has for the same server is used, with all that the operator has set on it.
    fn upstream_for(
        &self,
        client: Client,
        server: &Server,
        carried: &Carried,
    ) -> Result<(String, Object), String> {
        let mut launch = entry::split(&carried.translated.entry, &LAUNCH).0;
        if let Some(env) = launch.get("env") {
            launch.set("env", mcp_json::map_strings(env, &mut with_stand_ins));
        }
        // A program gets its environment from the client, but a remote server gets its keys from the home.
        let fits = |known: &Object| {
            let is_exact = carried.is_remote() || known.get("inPlace").is_some();
            matching::agree(if is_exact { &LAUNCH } else { &TARGET }, &launch, known)
        };
        let (id, known) = matching::upstream_for(&self.upstreams, client, server, fits);
        let inherited = match client.passes_its_environment() && !carried.is_remote() {
            true => Some(true.into()),
            false => carried.translated.entry.get("inheritEnv").cloned(),
        };
        let own = Object::new()
            .with("id", &id)
            .with("inPlace", &server.place.name)
            .with_all(&launch)
            .with_some("inheritEnv", inherited);
        let Some(known) = known else { return Ok((id, own)) };
        let settings = entry::split(known, &LAUNCH).1;
        let upstream = match (known.get("inPlace").is_some(), known.read("enabled") == Some(false)) {
            (true, true) => return Err(format!("its upstream is disabled; run `toolfunnel enable {id}`")),
            (true, false) if !carried.is_remote() && !fits(known) => own.with_all(&settings),
            // An import has left it disabled, for a restriction that the client still keeps.
            (false, true) => entry::split(&settings, &["enabled"]).1.with_all(&own),
            (_, false) => known.clone(),
        };
        Ok((id, upstream))
    }

    fn keep<'s>(
        &mut self,
        server: &'s Server,
        Candidate { id, upstream, entry }: Candidate,
        trial: Result<Trial, TrialError>,
        changes: &mut Changes<'s>,
    ) -> Report {
        let was_protected = server.protected_as.is_some();
        let mut notes = Vec::from_iter(trial.as_ref().err().map(ToString::to_string));
        let is_protected = was_protected || trial.is_ok();
        // Signing in takes an upstream to name.
        let awaits_sign_in = trial.as_ref().is_err_and(TrialError::needs_sign_in);
        let mut stored = if is_protected || awaits_sign_in { self.store(&id, &upstream) } else { Ok(()) };
        if is_protected && !was_protected {
            stored = stored.and_then(|()| self.start_log());
        }
        if !is_protected || stored.is_err() {
            notes.extend(stored.err());
            notes.push(next_step(server, awaits_sign_in));
            return Report::new(server, Outcome::Failed, notes);
        }
        changes.uses.upstreams.insert(id.clone());
        changes.protected.push((server, entry));
        let trial = trial.ok();
        notes.extend(trial.as_ref().and_then(Trial::warning));
        Report {
            upstream: Some(id),
            tools: trial.as_ref().map(|trial| trial.tools),
            policy_entries: trial.as_ref().map_or(0, |trial| trial.policy_entries),
            is_confined: trial.as_ref().is_some_and(|trial| trial.is_confined),
            is_pinned: trial.is_some_and(|trial| trial.is_pinned),
            is_logged: self.is_logging,
            ..Report::new(server, if was_protected { Outcome::Present } else { Outcome::Protected }, notes)
        }
    }

    /// Confines the upstream `id` of the funnel if it works so, and says how that went.
    pub fn confine(&self, id: &str) -> Result<Option<String>, String> {
        let mut upstream = UPSTREAMS.get(self.editor.home, id)?;
        if !self.confines || upstream.get("command").is_none() || upstream.get("sandbox").is_some() {
            return Ok(None);
        }
        let note = match try_upstream(&self.config, &mut upstream, true) {
            Ok(trial) => trial.warning().unwrap_or("confined".to_owned()),
            Err(error) => format!("NOT confined, since it could not be tried: {error}"),
        };
        self.store(id, &upstream)?;
        Ok(Some(format!("{id} is {note}.")))
    }

    fn start_log(&mut self) -> Result<(), String> {
        if !self.is_dry_run && !self.is_logging {
            self.editor.set_log(&Object::new().with("enabled", true))?;
        }
        self.is_logging = true;
        Ok(())
    }

    fn store(&self, id: &str, upstream: &Object) -> Result<(), String> {
        match UPSTREAMS.read(self.editor.home)?.into_iter().find(|(known, _)| known == id) {
            _ if self.is_dry_run => Ok(()),
            None => Ok(self.editor.add_upstreams(vec![upstream.clone()], &[])?),
            Some((_, known)) if known == *upstream => Ok(()),
            Some(_) => Ok(self.editor.replace_upstream(upstream)?),
        }
    }
}

/// Returns the candidate as it is to be kept.
fn tried(
    config: &Config,
    mut candidate: Candidate,
    confines: bool,
) -> (Candidate, Result<Trial, TrialError>) {
    let trial = try_upstream(config, &mut candidate.upstream, confines);
    (candidate, trial)
}

/// Gives a local program that has no `sandbox` one, if it works in one, or `false` unless it `confines`.
fn try_upstream(config: &Config, upstream: &mut Object, confines: bool) -> Result<Trial, TrialError> {
    let is_undecided = upstream.get("command").is_some() && upstream.get("sandbox").is_none();
    if is_undecided && !confines {
        upstream.set("sandbox", false);
    }
    let entry = upstreams::checked(upstream)
        .map_err(|cause| TrialError::Directly(format!("cannot start: {cause}")))?;
    let trial = trial::run(config, &entry)?;
    if is_undecided && trial.is_confined {
        upstream.set("sandbox", true);
    }
    Ok(trial)
}

/// Only the client may know a variable, such as a key that it asks for. Most servers list their tools with any value.
fn with_stand_ins(text: &str) -> String {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$?\$\{(\w+)\}").expect("it is valid"));
    let with_default = |found: &regex_lite::Captures<'_>| match &found[1] {
        name if found[0].starts_with("$$") || ["PROJECT_DIR", "HOME"].contains(&name) => found[0].to_owned(),
        name => format!("${{{name}:-unset}}"),
    };
    REFERENCE.replace_all(text, with_default).into_owned()
}

fn next_step(server: &Server, awaits_sign_in: bool) -> String {
    let inputs = server.carried.iter().flat_map(|carried| &carried.translated.inputs);
    let unset =
        Vec::from_iter(inputs.map(|(name, _)| name.as_str()).filter(|name| std::env::var_os(name).is_none()));
    match unset.as_slice() {
        [_, ..] => format!("run this again with {} set to what the client asks you for", unset.join(", ")),
        [] if awaits_sign_in => "then run this again".to_owned(),
        [] => "once it works here, run this again".to_owned(),
    }
}

impl Report {
    fn new(server: &Server, outcome: Outcome, notes: Vec<String>) -> Report {
        let (name, project) = (server.place.name.clone(), server.project.clone());
        Report {
            name,
            project,
            outcome,
            upstream: None,
            tools: None,
            policy_entries: 0,
            is_pinned: false,
            is_logged: false,
            is_confined: false,
            notes,
        }
    }
}
