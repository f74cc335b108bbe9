//! `toolfunnel sandbox`

use super::entries::refuse_if_in_mcp_json;
use crate::cli::shared::{Args, Command, Done, Failure, Flag, JSON, output};
use crate::manage::sandbox::{self, SandboxChange};
use crate::os;
use crate::sandbox::{Obstacle, Report};
use crate::wire::{Json, Object};

const READ: Flag = Flag::value("read", "PATH", "Let it read this file or folder; may be repeated");
const WRITE: Flag =
    Flag::value("write", "PATH", "Let it read and write this file or folder; may be repeated");
const HOST: Flag =
    Flag::value("host", "HOST", "Let it reach this host, and no unlisted one; may be repeated");
const ON: Flag = Flag::switch("on", "Confine it");
const OFF: Flag = Flag::switch("off", "Stop confining it");

pub const SANDBOX: Command = Command {
    usage: "sandbox NAME",
    summary: "Show or change what a server or local tool can reach",
    details: "--read, --write and --host also turn the sandbox on. Running gateways restart the server.

Examples:
  toolfunnel sandbox github
  toolfunnel sandbox github --host api.github.com
  toolfunnel sandbox notes --write ~/notes",
    flags: &[&READ, &WRITE, &HOST, &ON, &OFF, &JSON],
    run,
};

fn run(args: &Args) -> Done {
    let id = &args.operands[0];
    if let Some(change) = change(args)? {
        let catalog = args.catalog()?;
        refuse_if_in_mcp_json(&catalog, id)?;
        let obstacle = catalog.config.upstream(id).and_then(|upstream| Obstacle::of(&upstream.entry.command));
        if let Some(obstacle) = obstacle.filter(|_| !args.has(&OFF)) {
            return Err(format!("{id} cannot be confined: {obstacle}").into());
        }
        let old = args.editor()?.change_sandbox(id, &change)?;
        if let Some(rules) = old.filter(|old| old.is_object() && args.has(&OFF)) {
            output::complain(format!("its rules were {rules}"));
        }
    }
    match sandbox::reach(&args.catalog()?.config, id)? {
        reach if args.has(&JSON) => {
            let report = Object::of("confined", reach.is_some()).with("system", system());
            output::json(&report.with_some("reach", reach.as_ref().map(Json::of)))
        }
        Some(reach) => print_reach(id, &reach),
        None => output::line(format!(
            "{id} is not confined. `toolfunnel sandbox {id} --on` confines a local program."
        )),
    }
}

fn change(args: &Args) -> Result<Option<SandboxChange>, Failure> {
    let as_setting = |path: std::path::PathBuf| match path.canonicalize() {
        Ok(path) => Ok(path.to_string_lossy().replace("${", "$${")),
        Err(error) => Err(Failure::from(format!("{} cannot be granted: {error}", path.display()))),
    };
    let paths = |flag| args.absolutes(flag)?.into_iter().map(as_setting).collect::<Result<_, _>>();
    let lists =
        [("allowRead", paths(&READ)?), ("allowWrite", paths(&WRITE)?), ("allowedDomains", args.texts(&HOST))];
    match ([&READ, &WRITE, &HOST, &ON].iter().any(|flag| args.has(flag)), args.has(&OFF)) {
        (true, true) => Err(args.misuse("--off goes with no other change")),
        (true, false) => Ok(Some(SandboxChange::Allow(lists.into()))),
        (false, is_off) => Ok(is_off.then_some(SandboxChange::Off)),
    }
}

pub fn print_reach(id: &str, reach: &Report) -> Done {
    output::heading(format!("{id} is confined"))?;
    let refused = reach.refused.iter().map(|refusal| ("was refused", refusal.clone()));
    output::table(reach.rows().into_iter().chain(refused).map(|(label, text)| [format!("  {label}"), text]))
}

/// What holds on this machine.
pub fn system() -> String {
    os::sandbox::describe().unwrap_or_else(|unavailable| unavailable.to_string())
}
