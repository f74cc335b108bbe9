//! `toolfunnel pack`

use crate::cli::shared::{Args, Command, Done, Flag, JSON, output};
use crate::setup::pack::PackOptions;

const NAME: Flag = Flag::value("name", "NAME", "The name that the packed server gives to clients");
const SERVER_VERSION: Flag = Flag::value("server-version", "VERSION", "The version that it gives");
const BINARY: Flag = Flag::switch("binary", "Include this program, as bin/toolfunnel");
const FORCE: Flag = Flag::switch("force", "Replace an earlier pack");

pub const PACK: Command = Command {
    usage: "pack [DIR]",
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
    let (name, version) = (args.text(&NAME), args.text(&SERVER_VERSION));
    let (binary, force) = (Some(args.has(&BINARY)), Some(args.has(&FORCE)));
    let folder = args.operands.first().map(|folder| args.absolute(folder)).transpose()?;
    let options = PackOptions { name, version, binary, force, ..PackOptions::default() };
    let packed = args.editor()?.pack(&options, folder)?;
    if args.has(&JSON) {
        return output::json(&packed);
    }
    output::line(format!("Packed {} files into {}.", packed.files, packed.out))?;
    if !packed.variables.is_empty() {
        output::line(format!("Where it runs, set {}.", packed.variables.join(", ")))?;
    }
    output::lines(packed.left_out.iter().map(|path| format!("Left out: {path}")))
}
