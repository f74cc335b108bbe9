//! Reads what a hook printed, in Claude Code's protocol. Whatever is not understood is a fault, never consent.

use serde::Deserialize;

use super::{HookFault, HookOutput};
use crate::common::text;
use crate::home::manifest::Decision;
use crate::wire::{Json, scan};

const BLOCKING_EXIT: i32 = 2;
const LONGEST_REASON: usize = 10_000;

#[derive(Debug, Default)]
pub struct Verdict {
    pub decision: Option<Decision>,
    pub reason: Option<String>,
    /// For the agent to be told with the result.
    pub context: Option<String>,
    pub updated_input: Option<Json>,
    pub updated_output: Option<Json>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Printed {
    r#continue: Option<bool>,
    stop_reason: Option<String>,
    decision: Option<String>,
    reason: Option<String>,
    /// It belongs in `hookSpecificOutput`, but counts here too.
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
    /// Of a PreToolUse hook.
    pub fn before(output: HookOutput) -> Result<Verdict, HookFault> {
        let verdict = Verdict::read(&output)?;
        match &verdict.updated_input {
            _ if verdict.decision == Some(Decision::Deny) => Ok(verdict),
            Some(input) if !input.is_object() => Err("gave an updatedInput that is not an object".into()),
            Some(input) if scan::has_half_surrogate(input.text()) => {
                Err("gave an updatedInput with half of a surrogate pair".into())
            }
            _ => Ok(verdict),
        }
    }

    /// Of a hook that saw a result. If it fails, its stderr is not told: that may quote what it was to redact.
    pub fn after(mut output: HookOutput) -> Result<Verdict, HookFault> {
        if output.code != BLOCKING_EXIT {
            output.stderr.clear();
        }
        Verdict::read(&output)
    }

    fn read(output: &HookOutput) -> Result<Verdict, HookFault> {
        let stderr = text::shorten(output.stderr.trim(), LONGEST_REASON);
        match (output.code, parse(&output.stdout).and_then(interpret)) {
            (0, said) => said,
            (BLOCKING_EXIT, said) => {
                let said = said.unwrap_or_default();
                let own_reason = said.reason.filter(|_| said.decision == Some(Decision::Deny));
                let reason = own_reason.or((!stderr.is_empty()).then(|| stderr.into_owned()));
                Ok(Verdict { decision: Some(Decision::Deny), reason, ..said })
            }
            // A denial stands whatever the exit code, even for a hook whose failures are let through.
            (_, Ok(said)) if said.decision == Some(Decision::Deny) => Ok(said),
            (code, _) if stderr.is_empty() => Err(format!("exited with code {code}").into()),
            (code, _) => Err(format!("exited with code {code}: {stderr}").into()),
        }
    }
}

/// The JSON starts at the first line that opens with `{`, so a shell's greeting does not hide it.
fn parse(stdout: &str) -> Result<Printed, HookFault> {
    let stdout = stdout.trim_start_matches('\u{feff}');
    let banner = stdout.split_inclusive('\n').take_while(|line| !line.trim_start().starts_with('{'));
    let json = &stdout[banner.map(str::len).sum()..];
    if json.is_empty() {
        return Ok(Printed::default());
    }
    if scan::nests_deeper(json, 1024) {
        return Err("printed JSON that nests too deep".into());
    }
    if let Some((key, _)) = scan::repeated_key(json) {
        return Err(format!("printed JSON that repeats the key {key:?}").into());
    }
    // Serde would read a list as the fields in their order.
    if scan::fields(json).any(|field| field == ("hookSpecificOutput".into(), scan::Token::OpenArray)) {
        return Err("gave a hookSpecificOutput that is not an object".into());
    }
    // The parser's words could quote a result that the hook was to redact.
    serde_json::from_str(json).map_err(|error| {
        format!("printed broken JSON (line {}, column {})", error.line(), error.column()).into()
    })
}

fn interpret(printed: Printed) -> Result<Verdict, HookFault> {
    let specific = printed.hook_specific_output.unwrap_or_default();
    let stops = printed.r#continue == Some(false);
    let (mut decision, mut unknown) = (stops.then_some(Decision::Deny), None);
    let words = [specific.permission_decision, printed.permission_decision, printed.decision];
    for word in words.into_iter().flatten() {
        match word.as_str() {
            "allow" | "approve" => decision = decision.max(Some(Decision::Allow)),
            "ask" | "defer" => decision = decision.max(Some(Decision::Ask)),
            "deny" | "block" => decision = Some(Decision::Deny),
            _ => unknown = Some(word),
        }
    }
    // A fault may be let through, so it must not take the place of a denial.
    if let Some(word) = unknown.filter(|_| decision != Some(Decision::Deny)) {
        return Err(format!("gave the unknown decision {:?}", text::shorten(&word, 40)).into());
    }
    let reason =
        printed.stop_reason.filter(|_| stops).or(specific.permission_decision_reason).or(printed.reason);
    Ok(Verdict {
        decision,
        reason: reason.map(|reason| text::shorten(&reason, LONGEST_REASON).into_owned()),
        context: specific.additional_context,
        updated_input: specific.updated_input,
        updated_output: specific.updated_tool_output.or(specific.updated_mcp_tool_output),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_stands_beside_an_unknown_decision() {
        let stdout =
            r#"{"hookSpecificOutput": {"permissionDecision": "no"}, "decision": "block"}"#.to_owned();
        let verdict = Verdict::before(HookOutput { stdout, ..HookOutput::default() });
        assert_eq!(verdict.unwrap().decision, Some(Decision::Deny));
    }
}
