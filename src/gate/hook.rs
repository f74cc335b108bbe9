//! What a hook is given, and what comes back from it.

use super::{GateIo, Selected, ToolPolicy, claude_code};
use crate::home::manifest::{Entry, Hook, Input};
use crate::wire::{Json, Object};

/// A hook to run, with the part of its input that the gate knows.
pub struct HookCall<'a> {
    pub hook: &'a Hook,
    pub input: Object,
}

/// How a hook ended. An HTTP hook's 2xx counts as exit code 0, and its body as stdout.
#[derive(Clone, Debug, Default)]
pub struct HookOutput {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Any error that kept a hook from giving a verdict. Its text completes "the hook …".
pub type HookFault = Box<dyn std::error::Error + Send + Sync>;

impl ToolPolicy {
    /// Runs `hooks` side by side, and gives one result for each. `event_input` is what the event adds to the input.
    pub(super) fn run_hooks(
        &self,
        hooks: &[(&Selected, &Hook)],
        arguments: &Json,
        event_input: impl Fn(&Entry, &Hook) -> Object,
        io: &dyn GateIo,
    ) -> Vec<Result<HookOutput, HookFault>> {
        let calls = hooks.iter().map(|&(Selected { entry, name, .. }, hook)| {
            let mut input = event_input(entry, hook).with("hook_event_name", Json::of(&entry.event));
            input = input.with("tool_name", name).with("tool_annotations", &self.identity.annotations);
            if hook.input == Input::ClaudeCode {
                input = input.with_all(&claude_code::names(&self.identity));
            }
            HookCall { hook, input: input.with("tool_input", arguments) }
        });
        let mut outputs = io.run_hooks(calls.collect());
        outputs.resize_with(hooks.len(), || Err("could not be run".into()));
        outputs
    }
}
