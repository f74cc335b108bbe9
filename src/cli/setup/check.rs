//! `toolfunnel check`

use std::error::Error;
use std::ffi::OsStr;
use std::path::Path;

use super::trust;
use crate::catalog::{State, UpstreamStatus};
use crate::cli::requires;
use crate::cli::shared::{Args, Colour, Command, Done, JSON, MCP_CONFIG, count, fail_if, output};
use crate::home::Config;
use crate::home::expose::{Endpoint, Process, Upstream};
use crate::home::manifest::{Handler, Kind};
use crate::home::offer::Body;
use crate::home::register::Invoke;
use crate::manage::{PolicyWarnings, Snapshot, Wait};
use crate::setup::import::hooks::script_of;
use crate::wire::Object;
use crate::{os, run};

pub const CHECK: Command = Command {
    usage: "check",
    summary: "Look for faults in the config, and exit with 1 if there are any",
    details:
        "Errors are invalid files, unset variables and missing programs. Warnings, which leave the exit code
at 0, include a rule that can have no effect and an upstream that does not connect.
An upstream whose tools are not known yet is started.

Example:
  toolfunnel check --config-dir ./gateway",
    flags: &[&MCP_CONFIG, &JSON],
    run,
};

/// Whether something that the config names is there, or why not.
type Found = Result<(), Box<dyn Error>>;

fn run(args: &Args) -> Done {
    let snapshot = args.snapshot(Wait::Listed)?;
    let config = &snapshot.catalog.config;
    let errors = Vec::from_iter(errors(config).iter().map(|error| config.mask(error)));
    let (warnings, has_errors) = (warnings(&snapshot), !errors.is_empty());
    if args.has(&JSON) {
        output::json(&Object::of("errors", errors).with("warnings", warnings))?;
    } else {
        let row =
            |colour, label: &str, text: &String| (colour, [label.to_owned(), text.replace('\n', " | ")]);
        let rows = errors.iter().map(|text| row(Colour::Red, "error", text));
        output::coloured_table(rows.chain(warnings.iter().map(|text| row(Colour::Yellow, "warning", text))))?;
        let totals = format!("{}, {}", count(errors.len(), "error"), count(warnings.len(), "warning"));
        output::line(format!("{}: {totals}", config.home.root().display()))?;
    }
    fail_if(has_errors)
}

fn errors(config: &Config) -> Vec<String> {
    let mut errors = Vec::from_iter(config.problems.iter().map(ToString::to_string));
    let mut note =
        |what: String, found: Found| errors.extend(found.err().map(|cause| format!("{what}: {cause}")));
    let enabled = || config.upstreams.iter().filter(|upstream| upstream.entry.is_enabled());
    for upstream in enabled() {
        note(format!("the upstream {:?}", upstream.entry.id), can_start(upstream));
    }
    let is_on = |id: &str| config.tool_state.dials.get(id).is_none_or(|dials| dials.enabled != Some(false));
    for tool in config.tools.iter().filter(|tool| is_on(&tool.id)) {
        note(
            format!("the tool {:?}", tool.id),
            tool.runs().map_or(Ok(()), |invoke| tool_runs(config, invoke)),
        );
    }
    for offer in &config.offers {
        if let Body::File(path) = &offer.body {
            note(format!("{:?} in the register", offer.key), exists(&config.home.path("tools").join(path)));
        }
    }
    for entry in config.manifest.entries.iter().filter(|entry| config.is_on(entry)) {
        if let Kind::Hook(hook) = &entry.kind {
            note(format!("the hook {:?}", entry.id), hook_runs(config, &hook.handler));
        }
    }
    if let Some(id) = config.wrapped.as_ref().filter(|id| enabled().all(|upstream| upstream.entry.id != **id))
    {
        let advice = "`toolfunnel wrap --off` ends the wrap";
        errors.push(format!("the wrapped upstream {id:?} is missing or disabled; {advice}"));
    }
    errors.extend(requires::unmet(config));
    errors
}

fn can_start(upstream: &Upstream) -> Found {
    let launch = upstream.launch.as_ref().map_err(Clone::clone)?;
    let Endpoint::Process(Process { command, env, cwd, .. }) = &launch.endpoint else { return Ok(()) };
    if !cwd.is_dir() {
        return Err(format!("its cwd {} is not a folder", cwd.display()).into());
    }
    exists(&os::find_program(command, env.get(OsStr::new("PATH")).map(AsRef::as_ref), cwd)?)
}

fn tool_runs(config: &Config, invoke: &Invoke) -> Found {
    match invoke {
        Invoke::Script { path } => {
            let command = run::script_command(&config.home, path)?;
            let program = Path::new(command.get_program());
            let named = command.get_args().next().and_then(OsStr::to_str);
            match named.filter(|named| program.ends_with("env") && !named.starts_with('-')) {
                Some(named) => own_program(named, config.home.launch_dir()),
                None => exists(program),
            }
        }
        Invoke::Shell { command } => line_runs(config, command),
        Invoke::Exec { command } if let Some(program) = command.first() => {
            let program = program.replace("${TOOLS_DIR}", &config.home.path("tools").to_string_lossy());
            own_program(&program, &config.home.project_dir())
        }
        _ => Ok(()),
    }
}

fn hook_runs(config: &Config, handler: &Handler) -> Found {
    match handler {
        _ if let Some(script) = script_of(handler, &config.home.project_dir()) => exists(&script),
        Handler::Command { command, args: None } => line_runs(config, command),
        Handler::Command { command, .. } if command.contains('$') => Ok(()),
        Handler::Command { command, .. } => own_program(command, config.home.root()),
        Handler::Http { allowed_env_vars, .. } => {
            let unset = allowed_env_vars.iter().find(|name| std::env::var_os(name).is_none());
            unset.map_or(Ok(()), |name| Err(format!("the variable {name} is not set").into()))
        }
    }
}

fn exists(path: &Path) -> Found {
    if path.exists() { Ok(()) } else { Err(format!("there is no file {}", path.display()).into()) }
}

/// Looks in the gateway's own `PATH`, as for a tool or hook that starts in `folder`.
fn own_program(program: &str, folder: &Path) -> Found {
    exists(&os::find_program(program, std::env::var_os("PATH").as_deref(), folder)?)
}

/// Looks at what can be told of a shell line without running it: its first word, and the home's files that it names.
fn line_runs(config: &Config, line: &str) -> Found {
    let folders = [("${HOOKS_DIR}/", config.hooks_dir()), ("${TOOLS_DIR}/", config.home.path("tools"))];
    for (variable, folder) in folders {
        for rest in line.split(variable).skip(1) {
            let path = rest.split(['"', '\'', ' ', ';', '|', ')']).next().unwrap_or_default();
            if path.starts_with("scripts/") && !path.contains(['$', '*']) {
                exists(&folder.join(path))?;
            }
        }
    }
    let first = line.split_whitespace().next().unwrap_or_default();
    if !first.chars().all(|letter| letter.is_alphanumeric() || "._-/".contains(letter)) {
        return Ok(());
    }
    // The shell knows its own keywords and built-ins.
    let mut lookup = os::shell(r#"command -v -- "$0" >/dev/null 2>&1"#);
    match os::spawn(lookup.arg(first).current_dir(config.home.root())).and_then(|mut shell| shell.wait()) {
        Ok(status) if status.success() => Ok(()),
        _ => Err(format!("the program {first:?} was not found").into()),
    }
}

fn warnings(Snapshot { catalog, upstreams, .. }: &Snapshot) -> Vec<String> {
    let is_no_error =
        |id: &str| catalog.config.upstream(id).is_some_and(|upstream| can_start(upstream).is_ok());
    let down = upstreams.iter().filter(|status| status.state == State::Down && is_no_error(&status.id));
    let mut warnings = catalog.warnings.clone();
    warnings.extend(down.filter_map(UpstreamStatus::trouble));
    warnings.extend(PolicyWarnings::new(catalog).all());
    warnings.extend(trust::hint(&catalog.config));
    warnings
}
