//! `toolfunnel grants`

use crate::cli::shared::{Args, Command, Done, Flag, JSON, count, output};
use crate::common::since_1970;
use crate::manage::approvals::{self, ListedGrant};

const REVOKE: Flag = Flag::value("revoke", "ID|TOOL", "Revoke this grant, or every grant of this tool");
const REVOKE_ALL: Flag = Flag::switch("revoke-all", "Revoke every grant");

pub const GRANTS: Command = Command {
    usage: "grants",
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
    if args.has(&REVOKE) || args.has(&REVOKE_ALL) {
        let revoked = args.editor()?.revoke_grants(args.text(&REVOKE).as_deref())?;
        return output::print(format!("Revoked {}.", count(revoked.len(), "grant")));
    }
    let heading = ["ID", "TOOL", "ANSWERS", "LASTS", "CALLER"].map(String::from);
    match approvals::grants(&args.home()?)? {
        grants if args.has(&JSON) => output::json(&grants),
        grants if grants.is_empty() => output::print("There are no grants."),
        grants => output::table([heading].into_iter().chain(grants.into_iter().map(row))),
    }
}

fn row(ListedGrant { id, tool, entry, destination, principal, until, .. }: ListedGrant) -> [String; 5] {
    let minutes = until.map(|until| until.saturating_sub(since_1970().as_secs()).div_ceil(60));
    let answers = destination.map_or(entry.clone(), |destination| format!("{entry}, for {destination}"));
    [id, tool, answers, minutes.map_or("always".to_owned(), |minutes| format!("{minutes} min")), principal]
}
