//! `toolfunnel pack`

use crate::cli::args::{Args, Command, Flag};
use crate::cli::failure::Done;
use crate::cli::output;
use crate::cli::shared::JSON;
use crate::setup::pack::{PackOptions, Packed};
use crate::wire::Json;

const NAME: Flag = Flag::value("name", "NAME", "The name that the packed server gives to clients");
const SERVER_VERSION: Flag = Flag::value("server-version", "VERSION", "The version that it gives");
const BINARY: Flag = Flag::switch("binary", "Include this program, as bin/toolfunnel");
const FORCE: Flag = Flag::switch("force", "Replace an earlier pack");

pub const PACK: Command = Command {
    name: "pack",
    operands: "[DIR]",
    operand_count: 0..=1,
    summary: "Write a portable copy of the home, without its secrets",
    details:
        "It has the tools, upstreams, policy and identity, and no logs, state or auth. Literal secrets become
references such as ${GITHUB_TOKEN}. DIR is dist/NAME in the home unless it is given.

Example:
  toolfunnel pack ./team-tools --name team-tools --binary",
    flags: &[&NAME, &SERVER_VERSION, &BINARY, &FORCE, &JSON],
    run,
};

fn run(args: &Args) -> Done {
    let (name, version): (Option<String>, _) = (args.value(&NAME)?, args.value(&SERVER_VERSION)?);
    args.with_editor(|editor| {
        let out = args
            .operands
            .first()
            .map_or_else(|| editor.pack_folder(name.as_deref()), |out| args.absolute(out))?;
        let options = PackOptions {
            out,
            name,
            version,
            description: None,
            with_binary: args.has(&BINARY),
            force: args.has(&FORCE),
        };
        let packed = editor.pack(&options)?;
        if args.has(&JSON) {
            return output::print(Json::of(&packed).text());
        }
        let Packed { out, files, variables, left_out } = packed;
        let mut lines = vec![format!("Packed {files} files into {out}.")];
        lines
            .extend((!variables.is_empty()).then(|| format!("Where it runs, set {}.", variables.join(", "))));
        lines.extend(left_out.iter().map(|path| format!("Left out: {path}")));
        output::lines(&lines)
    })
}
