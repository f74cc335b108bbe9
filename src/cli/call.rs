//! `toolfunnel call`: a client like any other, whose person is at the terminal.

use std::sync::Arc;

use super::args::{Args, Command};
use super::failure::{Done, Failure};
use super::output::{self, Terminal};
use super::shared::{JSON, MCP_CONFIG, PROFILE};
use crate::common::Cancel;
use crate::gate::{Caller, Front, Remember};
use crate::serve::in_process::{Answerer, InProcess};
use crate::wire::{Json, Object, Outcome, RpcError, content};

pub const CALL: Command = Command {
    name: "call",
    operands: "NAME [JSON]",
    operand_count: 1..=2,
    summary: "Run a tool, through the gate",
    details: "It prints the result's text, and exits with 1 if the call fails or is refused.
Give - in place of JSON to read the arguments from stdin.

Examples:
  toolfunnel call uuid
  toolfunnel call fs_read_text_file '{\"path\": \"/etc/hostname\"}'",
    flags: &[&PROFILE, &MCP_CONFIG, &JSON],
    run,
};

/// The arguments of a call, given as an operand.
pub fn arguments(args: &Args, operand: Option<&String>) -> Result<Json, Failure> {
    let text = match operand.map_or("{}", String::as_str) {
        "-" => std::io::read_to_string(std::io::stdin())?,
        text => text.to_owned(),
    };
    let json = Json::parse(text.trim_start_matches('\u{feff}'))
        .map_err(|error| args.misuse(format!("the arguments are not JSON: {error}")))?;
    Ok(Some(json)
        .filter(Json::is_object)
        .ok_or_else(|| args.misuse("the arguments must be a JSON object"))?)
}

fn run(args: &Args) -> Done {
    let (arguments, gateway) = (arguments(args, args.operands.get(1))?, args.gateway()?);
    let asking = Terminal::open()
        .map(|terminal| ("elicitation", Arc::new(move |_: &str, form| answer(&terminal, &form)) as Answerer));
    let result = InProcess::open(gateway.handle(), Caller::local(Front::Cli, args.profiles()), asking)
        .and_then(|session| session.call(&args.operands[0], arguments, None, &Cancel::never()))
        .map_err(|why| why.to_string())?;
    let has_failed = result.flag("isError");
    output::print(&if args.has(&JSON) { Json::from(result).to_string() } else { content::text_of(&result) })?;
    if has_failed { Err(Failure::Reported) } else { Ok(()) }
}

/// Answers a form that asks for a yes or no, as the gate's does, and declines any other.
fn answer(terminal: &Terminal, form: &Object) -> Outcome {
    let fields = form.object("requestedSchema").object("properties");
    if fields.get("approve").is_none()
        || fields.iter().any(|(name, _)| !["approve", "remember"].contains(&name))
    {
        return Ok(Object::new().with("action", "decline"));
    }
    let question = format!("{}\nRun it?", form.str("message").unwrap_or_default());
    let answer = terminal.approve(&question, fields.get("remember").is_some());
    let answer = answer.map_err(|error| RpcError::internal(error.to_string()))?;
    let remember = answer.filter(|remember| *remember != Remember::Once).map(|remember| Json::of(&remember));
    let content = Object::new().with("approve", answer.is_some()).with_some("remember", remember);
    Ok(Object::new().with("action", "accept").with("content", content))
}
