//! `toolfunnel grants`

use crate::cli::args::{Args, Command, Flag};
use crate::cli::failure::Done;
use crate::cli::output::{self, count};
use crate::cli::shared::JSON;
use crate::common::since_1970;
use crate::manage::approvals::{self, ListedGrant};
use crate::wire::Json;

const REVOKE: Flag = Flag::value("revoke", "ID|TOOL", "Revoke this grant, or every grant of this tool");
const REVOKE_ALL: Flag = Flag::switch("revoke-all", "Revoke every grant");

pub const GRANTS: Command = Command {
    name: "grants",
    operands: "",
    operand_count: 0..=0,
    summary: "List or revoke the approvals that are remembered",
    details: "A grant is a yes for an hour or for always. It answers one policy entry, or the default, for one tool,
server and caller. Once it is revoked, the next call asks again.

Examples:
  toolfunnel grants
  toolfunnel grants --revoke fs_write_file",
    flags: &[&JSON, &REVOKE, &REVOKE_ALL],
    run,
};

fn run(args: &Args) -> Done {
    let which: Option<String> = args.value(&REVOKE)?;
    if which.is_some() || args.has(&REVOKE_ALL) {
        return args.with_editor(|editor| {
            output::print(&format!(
                "Revoked {}.",
                count(editor.revoke_grants(which.as_deref())?.len(), "grant")
            ))
        });
    }
    let grants = approvals::grants(&args.home()?)?;
    if args.has(&JSON) {
        output::print(Json::of(&grants).text())
    } else if grants.is_empty() {
        output::print("There are no grants.")
    } else {
        let heading = ["ID", "TOOL", "ANSWERS", "LASTS", "CALLER"].map(String::from).to_vec();
        output::table(&[heading].into_iter().chain(grants.into_iter().map(row)).collect::<Vec<_>>())
    }
}

fn row(ListedGrant { id, tool, entry, destination, principal, until, .. }: ListedGrant) -> Vec<String> {
    let now = since_1970().as_secs();
    let lasts =
        until.map_or("always".to_owned(), |until| format!("{} min", until.saturating_sub(now).div_ceil(60)));
    let answers = destination.map_or(entry.clone(), |destination| format!("{entry}, for {destination}"));
    vec![id, tool, answers, lasts, principal]
}
