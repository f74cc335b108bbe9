//! `toolfunnel check`

use std::ffi::OsStr;
use std::path::Path;

use super::trust;
use crate::catalog::State;
use crate::cli::args::{Args, Command};
use crate::cli::failure::{Done, Failure};
use crate::cli::output::count;
use crate::cli::output::{self, Colour};
use crate::cli::requires;
use crate::cli::shared::{JSON, MCP_CONFIG, await_snapshot};
use crate::home::Config;
use crate::home::expose::{Endpoint, Process, Upstream};
use crate::home::manifest::{Handler, Kind};
use crate::home::offer::Body;
use crate::home::register::Invoke;
use crate::manage::{PolicyWarnings, Snapshot, Wait};
use crate::setup::import;
use crate::wire::{Json, Object};
use crate::{os, run};

pub const CHECK: Command = Command {
    name: "check",
    operands: "",
    operand_count: 0..=0,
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

fn run(args: &Args) -> Done {
    let gateway = args.gateway()?;
    let snapshot = await_snapshot(gateway.handle(), Wait::Listed)?;
    let config = &snapshot.catalog.config;
    let errors: Vec<String> = errors(config).iter().map(|error| config.mask(error)).collect();
    let warnings = warnings(&snapshot);
    if args.has(&JSON) {
        let report = Object::new().with("errors", Json::of(&errors)).with("warnings", Json::of(&warnings));
        output::print(Json::from(report).text())?;
    } else {
        let rows = [(Colour::Red, "error", &errors), (Colour::Yellow, "warning", &warnings)]
            .into_iter()
            .flat_map(|(colour, label, found)| {
                found.iter().map(move |text| (colour, vec![label.to_owned(), text.replace('\n', " | ")]))
            });
        output::coloured_table(&rows.collect::<Vec<_>>())?;
        let totals = format!("{}, {}", count(errors.len(), "error"), count(warnings.len(), "warning"));
        output::lines(&[format!("{}: {totals}", config.home.root().display())])?;
    }
    if errors.is_empty() { Ok(()) } else { Err(Failure::Reported) }
}

fn enabled(config: &Config) -> impl Iterator<Item = &Upstream> {
    config.upstreams.iter().map(|upstream| &**upstream).filter(|upstream| upstream.entry.is_enabled())
}

fn errors(config: &Config) -> Vec<String> {
    let mut errors: Vec<String> = config.problems.iter().map(ToString::to_string).collect();
    for upstream in enabled(config) {
        errors.extend(
            can_start(upstream).err().map(|cause| format!("the upstream {:?}: {cause}", upstream.entry.id)),
        );
    }
    let is_on = |id: &str| config.tool_state.dials.get(id).is_none_or(|dials| dials.enabled != Some(false));
    for tool in config.tools.iter().filter(|tool| is_on(&tool.id)) {
        let found = match tool.runs() {
            Some(Invoke::Script { path }) => script_runs(config, path),
            Some(Invoke::Shell { command }) => line_runs(config, command),
            Some(Invoke::Exec { command }) => command.iter().take(1).try_for_each(|program| {
                let program = program.replace("${TOOLS_DIR}", &config.home.path("tools").to_string_lossy());
                own_program(&program, &config.home.project_dir())
            }),
            _ => Ok(()),
        };
        errors.extend(found.err().map(|cause| format!("the tool {:?}: {cause}", tool.id)));
    }
    for offer in &config.offers {
        if let Body::File(path) = &offer.body {
            errors.extend(
                exists(&config.home.path("tools").join(path))
                    .err()
                    .map(|cause| format!("{:?} in the register: {cause}", offer.key)),
            );
        }
    }
    for entry in config.manifest.entries.iter().filter(|entry| config.is_on(entry)) {
        let Kind::Hook(hook) = &entry.kind else { continue };
        let found = match &hook.handler {
            handler if let Some(script) = import::script_of(handler, &config.home.project_dir()) => {
                exists(&script)
            }
            Handler::Command { command, args: None } => line_runs(config, command),
            Handler::Command { command, .. } if !command.contains('$') => {
                own_program(command, config.home.root())
            }
            Handler::Command { .. } => Ok(()),
            Handler::Http { allowed_env_vars, .. } => {
                let unset = allowed_env_vars.iter().find(|name| std::env::var_os(name).is_none());
                unset.map_or(Ok(()), |name| Err(format!("the variable {name} is not set")))
            }
        };
        errors.extend(found.err().map(|cause| format!("the hook {:?}: {cause}", entry.id)));
    }
    errors.extend(config.wrapped.iter().filter(|id| enabled(config).all(|upstream| upstream.entry.id != **id)).map(|id| {
        format!("the wrapped upstream {id:?} is missing or disabled; `toolfunnel wrap --off` ends the wrap")
    }));
    errors.extend(requires::unmet(config));
    errors
}

fn can_start(upstream: &Upstream) -> Result<(), String> {
    match &upstream.launch.as_ref()?.endpoint {
        Endpoint::Process(Process { cwd, .. }) if !cwd.is_dir() => {
            Err(format!("its cwd {} is not a folder", cwd.display()))
        }
        Endpoint::Process(Process { command, env, cwd, .. }) => exists(
            &os::find_program(command, env.get(OsStr::new("PATH")).map(AsRef::as_ref), cwd)
                .map_err(|error| error.to_string())?,
        ),
        Endpoint::Remote(_) => Ok(()),
    }
}

fn exists(path: &Path) -> Result<(), String> {
    if path.exists() { Ok(()) } else { Err(format!("there is no file {}", path.display())) }
}

/// Looks in the gateway's own `PATH`, as for a tool or hook that starts in `folder`.
fn own_program(program: &str, folder: &Path) -> Result<(), String> {
    exists(
        &os::find_program(program, std::env::var_os("PATH").as_deref(), folder)
            .map_err(|error| error.to_string())?,
    )
}

fn script_runs(config: &Config, path: &str) -> Result<(), String> {
    let command = run::script_command(&config.home, path).map_err(|error| error.to_string())?;
    let program = Path::new(command.get_program());
    match command.get_args().next().and_then(OsStr::to_str) {
        Some(named) if program.ends_with("env") && !named.starts_with('-') => {
            own_program(named, config.home.launch_dir())
        }
        _ => exists(program),
    }
}

/// Looks at what can be told of a shell line without running it: its first word, and the home's files that it names.
fn line_runs(config: &Config, line: &str) -> Result<(), String> {
    for (variable, folder) in
        [("${HOOKS_DIR}/", config.hooks_dir()), ("${TOOLS_DIR}/", config.home.path("tools"))]
    {
        let named = line
            .split(variable)
            .skip(1)
            .filter_map(|rest| rest.split(['"', '\'', ' ', ';', '|', ')']).next());
        named
            .filter(|path| path.starts_with("scripts/") && !path.contains(['$', '*']))
            .try_for_each(|path| exists(&folder.join(path)))?;
    }
    let first = line.split_whitespace().next().unwrap_or_default();
    if !first.chars().all(|letter| letter.is_alphanumeric() || "._-/".contains(letter)) {
        return Ok(());
    }
    // The shell knows its own keywords and built-ins.
    let mut lookup = os::shell(r#"command -v -- "$0" >/dev/null 2>&1"#);
    let status =
        os::spawn(lookup.arg(first).current_dir(config.home.root())).and_then(|mut shell| shell.wait());
    if status.is_ok_and(|status| status.success()) {
        Ok(())
    } else {
        Err(format!("the program {first:?} was not found"))
    }
}

fn warnings(Snapshot { catalog, upstreams, .. }: &Snapshot) -> Vec<String> {
    let config = &catalog.config;
    let mut warnings = catalog.warnings.clone();
    let is_no_error = |id: &str| config.upstream(id).is_some_and(|upstream| can_start(upstream).is_ok());
    let down = upstreams.iter().filter(|status| status.state == State::Down && is_no_error(&status.id));
    warnings.extend(down.filter_map(|status| status.trouble()));
    warnings.extend(PolicyWarnings::new(catalog).all());
    warnings.extend(trust::hint(config));
    warnings
}
