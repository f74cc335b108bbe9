//! `toolfunnel call`: a client like any other, whose person is at the terminal.

use std::sync::Arc;

use super::shared::{Args, Command, Done, Failure, JSON, MCP_CONFIG, PROFILE, Terminal, fail_if, output};
use crate::common::Cancel;
use crate::gate::{Caller, Front, Remember};
use crate::serve::in_process::{Answerer, InProcess};
use crate::wire::{Json, Object, Outcome, RpcError, content};

pub const CALL: Command = Command {
    usage: "call NAME [JSON]",
    summary: "Run a tool, through the gate",
    details: "It prints the result's text, and exits with 1 if the call fails or is refused.
Give - in place of JSON to read the arguments from stdin.

Examples:
  toolfunnel call uuid
  toolfunnel call fs_read_text_file '{\"path\": \"/etc/hostname\"}'",
    flags: &[&PROFILE, &MCP_CONFIG, &JSON],
    run,
};

/// The arguments of a call, which are the second operand.
pub fn arguments(args: &Args) -> Result<Json, Failure> {
    let text = match args.operands.get(1).map_or("{}", String::as_str) {
        "-" => std::io::read_to_string(std::io::stdin())?,
        text => text.to_owned(),
    };
    match Json::parse(text.trim_start_matches('\u{feff}')) {
        Ok(json) if json.is_object() => Ok(json),
        Ok(_) => Err(args.misuse("the arguments must be a JSON object")),
        Err(error) => Err(args.misuse(format!("the arguments are not JSON: {error}"))),
    }
}

fn run(args: &Args) -> Done {
    let (arguments, caller) = (arguments(args)?, Caller::local(Front::Cli, args.texts(&PROFILE)));
    let asking = Terminal::open()
        .map(|terminal| ("elicitation", Arc::new(move |_: &str, form| answer(&terminal, &form)) as Answerer));
    let session = InProcess::open(args.gateway()?, caller, asking)?;
    let result = session.call(&args.operands[0], arguments, None, &Cancel::never())?;
    if args.has(&JSON) { output::json(&result) } else { output::print(content::text_of(&result)) }?;
    fail_if(result.flag("isError"))
}

/// Answers a form that asks for a yes or no, as the gate's does, and declines any other.
fn answer(terminal: &Terminal, form: &Object) -> Outcome {
    let fields = form.object("requestedSchema").object("properties");
    if !fields.has("approve") || fields.iter().any(|(name, _)| !["approve", "remember"].contains(&name)) {
        return Ok(Object::of("action", "decline"));
    }
    let question = format!("{}\nRun it?", form.str("message").unwrap_or_default());
    let answer = terminal.approve(&question, fields.has("remember"));
    let answer = answer.map_err(|error| RpcError::internal(error.to_string()))?;
    let remember = answer.filter(|remember| *remember != Remember::Once).map(|remember| Json::of(&remember));
    let content = Object::of("approve", answer.is_some()).with_some("remember", remember);
    Ok(Object::of("action", "accept").with("content", content))
}
