//! `toolfunnel call`: a client like any other, whose person is at the terminal.

use serde_json::json;

use super::args::{Args, Command};
use super::output::{self, Terminal};
use super::setup::MCP_CONFIG;
use super::{Done, Failure, JSON, PROFILE};
use crate::dispatch::{Outlet, Via};
use crate::gate::{Caller, Front};
use crate::wire::{Id, Json, Message, Object, Outcome, Packet, Revision, RpcError, content};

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

const CALL_ID: u64 = 2;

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
    let params = Object::new()
        .with("name", &args.operands[0])
        .with("arguments", arguments(args, args.operands.get(1))?)
        // Progress keeps a long call from timing out.
        .with("_meta", json!({"progressToken": CALL_ID}));
    let result = call(args, params)?.map_err(|error| error.message)?;
    let has_failed = result.flag("isError");
    output::print(&if args.has(&JSON) { Json::from(result).to_string() } else { content::text_of(&result) })?;
    if has_failed { Err(Failure::Reported) } else { Ok(()) }
}

fn call(args: &Args, params: Object) -> Result<Outcome, Failure> {
    let (gateway, terminal, (outlet, messages)) = (args.gateway()?, Terminal::open(), Outlet::channel());
    let client = gateway.handle().open(Caller::local(Front::Cli, args.profiles()), Some(outlet));
    let capabilities = if terminal.is_some() { json!({"elicitation": {}}) } else { json!({}) };
    let hello = Object::new()
        .with("protocolVersion", Revision::LAST_LEGACY.as_str())
        .with("capabilities", capabilities);
    client.send(Ok(Message::request(1, "initialize", hello)), Via::default());

    // By way of its text, so that it is held to the same limits as any client's.
    let mut request = Vec::new();
    Message::request(CALL_ID, "tools/call", params).write_to(&mut request)?;
    match Packet::decode(&request, gateway.handle().last_config().settings.limits.nesting) {
        Ok(Packet::One(request)) => client.send(Ok(request), Via::default()),
        Ok(Packet::Batch(_)) => unreachable!("one request was written"),
        Err(broken) => return Ok(Err(broken.error)),
    }
    for message in messages {
        match message {
            Message::Response { id, outcome } if id == Some(Id::from(CALL_ID)) => return Ok(outcome),
            Message::Request { id, params, .. } => {
                client.send(Ok(Message::response(id, answer(terminal.as_ref(), &params))), Via::default());
            }
            _ => {}
        }
    }
    Err("the gateway stopped before it answered".to_owned().into())
}

/// Answers a form that asks for a yes or no, as the gate's does, and declines any other.
fn answer(terminal: Option<&Terminal>, form: &Object) -> Outcome {
    let fields = form.object("requestedSchema").object("properties");
    let (Some(terminal), ["approve"]) =
        (terminal, &fields.iter().map(|(name, _)| name).collect::<Vec<_>>()[..])
    else {
        return Ok(Object::new().with("action", "decline"));
    };
    let question = format!("{}\nRun it?", form.str("message").unwrap_or_default());
    let is_approved = terminal.confirm(&question).map_err(|error| RpcError::internal(error.to_string()))?;
    Ok(Object::new().with("action", "accept").with("content", json!({"approve": is_approved})))
}
