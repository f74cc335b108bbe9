//! `toolfunnel sandbox`

use super::entries::refuse_if_in_place;
use crate::cli::args::{Args, Command, Flag};
use crate::cli::failure::{Done, Failure};
use crate::cli::output;
use crate::cli::shared::JSON;
use crate::home::Config;
use crate::manage::Wait;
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
pub const NO_SANDBOX: Flag = Flag::switch("no-sandbox", "Do not confine local servers");

pub const SANDBOX: Command = Command {
    name: "sandbox",
    operands: "NAME",
    operand_count: 1..=1,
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
    let (id, change) = (&args.operands[0], change(args)?);
    args.with_editor(|editor| {
        let before = editor.gateway.snapshot(Wait::Nothing)?.catalog;
        if let Some(change) = &change {
            refuse_if_in_place(&before, id)?;
            if !args.has(&OFF) {
                let command = before.config.upstream(id).map_or("", |upstream| &upstream.entry.command);
                Obstacle::of(command)
                    .map_or(Ok(()), |obstacle| Err(format!("{id} cannot be confined: {obstacle}")))?;
            }
            let old = editor.change_sandbox(id, change)?;
            if let Some(rules) = old.filter(|old| old.is_object() && args.has(&OFF)) {
                output::complain(&format!("its rules were {rules}"));
            }
        }
        show(&editor.gateway.snapshot(Wait::Nothing)?.catalog.config, id, args.has(&JSON))
    })
}

fn change(args: &Args) -> Result<Option<SandboxChange>, Failure> {
    let paths = |flag| {
        let as_setting = |path: std::path::PathBuf| match path.canonicalize() {
            Ok(path) => Ok(path.to_string_lossy().replace("${", "$${")),
            Err(error) => Err(format!("{} cannot be granted: {error}", path.display())),
        };
        args.absolutes(flag)?.into_iter().map(as_setting).collect::<Result<Vec<_>, _>>()
    };
    let hosts = args.values(&HOST).map(|host| host.to_string_lossy().into_owned()).collect();
    let lists = vec![("allowRead", paths(&READ)?), ("allowWrite", paths(&WRITE)?), ("allowedDomains", hosts)];
    match ([&READ, &WRITE, &HOST, &ON].iter().any(|flag| args.has(flag)), args.has(&OFF)) {
        (true, true) => Err(args.misuse("--off goes with no other change").into()),
        (true, false) => Ok(Some(SandboxChange::Allow(lists))),
        (false, is_off) => Ok(is_off.then_some(SandboxChange::Off)),
    }
}

fn show(config: &Config, id: &str, as_json: bool) -> Done {
    let reach = sandbox::reach(config, id)?;
    if as_json {
        let report = Object::new().with("confined", reach.is_some()).with("system", system());
        return output::print(Json::from(report.with_some("reach", reach.as_ref().map(Json::of))).text());
    }
    let Some(reach) = reach else {
        return output::lines(&[format!(
            "{id} is not confined. `toolfunnel sandbox {id} --on` confines a local program."
        )]);
    };
    print_reach(id, &reach)
}

pub fn print_reach(id: &str, reach: &Report) -> Done {
    output::heading(&format!("{id} is confined"))?;
    let mut rows = reach.rows();
    rows.extend(reach.refused.iter().map(|refusal| ("was refused", refusal.clone())));
    output::table(&Vec::from_iter(rows.into_iter().map(|(label, text)| vec![format!("  {label}"), text])))
}

/// What holds on this machine.
pub fn system() -> String {
    os::sandbox::describe().unwrap_or_else(|unavailable| unavailable.to_string())
}
