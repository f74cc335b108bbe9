//! Reads what a hook printed, in Claude Code's protocol. Whatever is not understood is a fault, never consent.

use serde::Deserialize;

use super::condition::Cause;
use crate::common::text;
use crate::home::manifest::Decision;
use crate::wire::{Json, scan};

const BLOCKING_EXIT: i32 = 2;
const LONGEST_REASON: usize = 10_000;

/// How a hook ended. An HTTP hook's 2xx counts as exit code 0, and its body as stdout.
#[derive(Clone, Debug, Default)]
pub struct HookOutput {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Any error that kept a hook from giving a verdict. Its text completes "the hook …".
pub type HookFault = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub decision: Option<Decision>,
    pub reason: Option<String>,
    /// New arguments before the call; a new result after it.
    pub rewrite: Option<Json>,
    pub context: Option<String>,
    pub is_fault: bool,
    pub cause: Cause,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Printed {
    r#continue: Option<bool>,
    stop_reason: Option<String>,
    decision: Option<String>,
    reason: Option<String>,
    /// Out of its place, and still meant.
    permission_decision: Option<String>,
    hook_specific_output: Option<Specific>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Specific {
    permission_decision: Option<String>,
    permission_decision_reason: Option<String>,
    additional_context: Option<String>,
    updated_input: Option<Json>,
    updated_tool_output: Option<Json>,
    #[serde(rename = "updatedMCPToolOutput")]
    updated_mcp_tool_output: Option<Json>,
}

impl Verdict {
    /// `fault` completes "the hook …".
    pub fn fault(fault: &str) -> Verdict {
        Verdict {
            decision: Some(Decision::Deny),
            reason: Some(fault.to_owned()),
            is_fault: true,
            cause: Cause::plain(),
            ..Verdict::default()
        }
    }

    /// The verdict of a PreToolUse hook, or its fault.
    pub fn before(output: Result<HookOutput, HookFault>) -> Result<Verdict, String> {
        let (mut verdict, specific) = read(&output.map_err(|fault| fault.to_string())?)?;
        verdict.rewrite = specific.updated_input.filter(|_| verdict.decision != Some(Decision::Deny));
        match &verdict.rewrite {
            Some(arguments) if !arguments.is_object() => {
                Err("gave an updatedInput that is not an object".to_owned())
            }
            Some(arguments) if scan::has_half_surrogate(arguments.text()) => {
                Err("gave an updatedInput with half of a surrogate pair".to_owned())
            }
            _ => Ok(verdict),
        }
    }

    /// The verdict of a hook that saw a result, or its fault.
    pub fn after(output: Result<HookOutput, HookFault>) -> Result<Verdict, String> {
        let (verdict, specific) = read(&output.map_err(|fault| fault.to_string())?)?;
        Ok(Verdict { rewrite: specific.updated_tool_output.or(specific.updated_mcp_tool_output), ..verdict })
    }
}

fn read(output: &HookOutput) -> Result<(Verdict, Specific), String> {
    let stderr = text::shorten(output.stderr.trim(), LONGEST_REASON);
    let said = parse(&output.stdout).and_then(interpret);
    match (output.code, said) {
        (0, said) => said,
        (BLOCKING_EXIT, said) => {
            let (verdict, specific) = said.unwrap_or_default();
            let own_reason = verdict.reason.filter(|_| verdict.decision == Some(Decision::Deny));
            let reason = own_reason.or_else(|| Some(stderr.into_owned()).filter(|stderr| !stderr.is_empty()));
            Ok((Verdict { decision: Some(Decision::Deny), reason, ..verdict }, specific))
        }
        // A denial stands whatever the exit code, even for a hook whose failures are let through.
        (_, Ok(said)) if said.0.decision == Some(Decision::Deny) => Ok(said),
        (code, _) if stderr.is_empty() => Err(format!("exited with code {code}")),
        (code, _) => Err(format!("exited with code {code}: {stderr}")),
    }
}

/// The JSON starts at the first line that opens with `{`, so a shell's greeting does not hide it.
fn parse(stdout: &str) -> Result<Printed, String> {
    let stdout = stdout.trim_start_matches('\u{feff}');
    let banner = stdout.split_inclusive('\n').take_while(|line| !line.trim_start().starts_with('{'));
    let json = &stdout[banner.map(str::len).sum()..];
    if json.is_empty() {
        return Ok(Printed::default());
    }
    if scan::nests_deeper(json, 1024) {
        return Err("printed JSON that nests too deep".to_owned());
    }
    if let Some((key, _)) = scan::repeated_key(json) {
        return Err(format!("printed JSON that repeats the key {key:?}"));
    }
    // Serde would read a list as the fields in their order.
    if scan::fields(json).any(|field| field == ("hookSpecificOutput".into(), scan::Token::OpenArray)) {
        return Err("gave a hookSpecificOutput that is not an object".to_owned());
    }
    // The parser's words could quote a result that the hook was to redact.
    serde_json::from_str(json)
        .map_err(|error| format!("printed broken JSON (line {}, column {})", error.line(), error.column()))
}

fn interpret(printed: Printed) -> Result<(Verdict, Specific), String> {
    let mut specific = printed.hook_specific_output.unwrap_or_default();
    let mut decision = (printed.r#continue == Some(false)).then_some(Decision::Deny);
    let mut unknown = None;
    for word in
        [&specific.permission_decision, &printed.permission_decision, &printed.decision].into_iter().flatten()
    {
        match word.as_str() {
            "allow" | "approve" => decision = decision.max(Some(Decision::Allow)),
            "ask" | "defer" => decision = decision.max(Some(Decision::Ask)),
            "deny" | "block" => decision = Some(Decision::Deny),
            _ => unknown = Some(word),
        }
    }
    // A fault may be let through, so it must not stand in for a denial.
    if let Some(word) = unknown.filter(|_| decision != Some(Decision::Deny)) {
        return Err(format!("gave the unknown decision {:?}", text::shorten(word, 40)));
    }
    let stop_reason = printed.stop_reason.filter(|_| printed.r#continue == Some(false));
    let reason = stop_reason.or(specific.permission_decision_reason.take()).or(printed.reason);
    let reason = reason.map(|reason| text::shorten(&reason, LONGEST_REASON).into_owned());
    Ok((
        Verdict { decision, reason, context: specific.additional_context.take(), ..Verdict::default() },
        specific,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_stands_beside_an_unknown_decision() {
        let stdout =
            r#"{"hookSpecificOutput": {"permissionDecision": "no"}, "decision": "block"}"#.to_owned();
        let verdict = Verdict::before(Ok(HookOutput { stdout, ..HookOutput::default() }));
        assert_eq!(verdict.map(|verdict| verdict.decision), Ok(Some(Decision::Deny)));
    }
}
