//! What happens to a result: hooks may comment on it or replace it, and `redact` runs last.

use super::verdict::Verdict;
use super::{Caller, GateIo, History, LedgerError, Permit, Redactor, Selected, ToolPolicy, claude_code};
use crate::home::manifest::{Decision, Entry, Event, Input, Kind, OnFailure};
use crate::wire::{Json, Object, Outcome, code, content};

/// A call that has run.
pub struct Ran {
    pub outcome: Outcome,
    pub method: String,
    /// What hooks learn beside the result, such as a script's exit code.
    pub details: Object,
    pub duration_ms: u64,
    /// The client may check `structuredContent` against the tool's output schema.
    pub is_schema_bound: bool,
}

impl Ran {
    fn hook_input(&self, entry: &Entry) -> Object {
        let result = self.outcome.clone().unwrap_or_else(|error| content::failure(&error.message));
        let error = (entry.event == Event::PostToolUseFailure).then(|| content::text_of(&result));
        let response = match &entry.kind {
            Kind::Hook(hook) if hook.input == Input::ClaudeCode => claude_code::response(&result),
            _ => result.with_all(&self.details).into(),
        };
        Object::new()
            .with("tool_response", response)
            .with("duration_ms", self.duration_ms)
            .with_some("error", error)
    }

    /// The result that a hook's `updatedToolOutput` stands for, if it is usable.
    fn replaced_by(&self, output: &Json) -> Option<Object> {
        if self.method != "tools/call" {
            let field = if self.method == "prompts/get" { "messages" } else { "contents" };
            let is_known = matches!(self.method.as_str(), "prompts/get" | "resources/read");
            return output
                .to_object()
                .filter(|result| !is_known || result.read::<Vec<Object>>(field).is_some());
        }
        let mut result = match (output.as_str(), output.to_object()) {
            (Some(text), _) => Object::new().with("content", Json::from_iter([content::text_block(&text)])),
            (_, Some(result)) => result,
            _ => Object::new().with("content", claude_code::replacement(output)),
        };
        // A hook that edits `tool_response` hands back a script's raw output along with the rest.
        for (key, _) in self.details.iter() {
            result.remove(key);
        }
        let is_block = |block: &Object| {
            block.str("type").is_some_and(|kind| kind != "text" || block.str("text").is_some())
        };
        let is_error = result.read("isError").unwrap_or_else(|| content::has_failed(&self.outcome));
        result.read::<Vec<Object>>("content")?.iter().all(is_block).then(|| result.with("isError", is_error))
    }

    fn add_notes(&mut self, notes: &[String]) {
        let text = notes.join("\n");
        match &mut self.outcome {
            _ if notes.is_empty() => {}
            Err(error) => error.message = format!("{}\n{text}", error.message),
            Ok(result) if self.method == "tools/call" => {
                content::append(result, &text);
                // Some clients show the model the structured form alone.
                if !self.is_schema_bound && result.get("structuredContent").is_some_and(Json::is_object) {
                    result.edit("structuredContent", |structured| structured.set("toolfunnelNotes", &text));
                }
            }
            Ok(result) => result.edit("_meta", |result_meta| result_meta.set("toolfunnel/notes", &text)),
        }
    }
}

impl ToolPolicy {
    /// Whether [`ToolPolicy::review`] could change anything.
    pub fn reviews(&self, caller: &Caller, permit: &Permit) -> bool {
        !permit.notes.is_empty()
            || self.after(caller).next().is_some()
            || self.marking(caller).next().is_some()
    }

    /// Whether [`ToolPolicy::review`] needs no I/O and no time to speak of.
    pub fn reviews_quickly(&self, caller: &Caller, outcome: &Outcome) -> bool {
        let is_small = outcome.as_ref().is_ok_and(|result| result.size() <= 4 << 10);
        is_small
            && self.marking(caller).next().is_none()
            && self.after(caller).all(|selected| matches!(selected.entry.kind, Kind::Redact(_)))
    }

    pub fn redactor(&self, caller: &Caller) -> Redactor<'_> {
        Redactor::new(self.after(caller).map(|selected| &*selected.entry))
    }

    pub fn review(&self, caller: &Caller, permit: &Permit, mut ran: Ran, io: &dyn GateIo) -> Outcome {
        let marked = self.mark(caller, io).map_err(|error| error.to_string());
        match marked.and_then(|()| self.apply_hooks(caller, permit, &mut ran, io)) {
            Ok(notes) => ran.add_notes(&notes),
            Err(fault) => {
                let message = format!("{} did run, but its result is withheld: {fault}", self.tool());
                ran.outcome = content::refusal(&ran.method, code::REFUSED, &message);
            }
        }
        self.redactor(caller).outcome(ran.outcome)
    }

    /// The ledger learns of a result before the caller does, so no call that follows from it can come first.
    fn mark(&self, caller: &Caller, io: &dyn GateIo) -> Result<(), LedgerError> {
        if self.marking(caller).next().is_none() {
            return Ok(());
        }
        let mut mark = |history: &mut History| {
            for entry in self.marking(caller) {
                entry.after.iter().for_each(|after| history.mark(&entry.id, after, &self.identity));
            }
        };
        // Most results find their marks made within the same second, and reading takes no lock.
        let known = io.history()?;
        let mut marked = known.clone();
        mark(&mut marked);
        if marked == known { Ok(()) } else { io.update_history(&mut mark) }
    }

    /// Applies the hooks' replacements to `ran`, and returns their notes.
    fn apply_hooks(
        &self,
        caller: &Caller,
        permit: &Permit,
        ran: &mut Ran,
        io: &dyn GateIo,
    ) -> Result<Vec<String>, String> {
        let has_failed = content::has_failed(&ran.outcome);
        let is_due = |selected: &&Selected| {
            matches!(selected.entry.kind, Kind::Hook(_))
                && (has_failed || selected.entry.event == Event::PostToolUse)
        };
        let run = |hooks: &[&Selected], ran: &Ran| {
            let hook_call = hooks.iter().filter_map(|hook| {
                hook.hook_call(&self.identity, &ran.hook_input(&hook.entry), permit.arguments())
            });
            let mut outputs = io.run_hooks(hook_call.collect()).into_iter();
            let verdict =
                |hook: &&Selected| read_after(hook, outputs.next().unwrap_or(Err("was not run".into())));
            hooks.iter().map(verdict).collect::<Result<Vec<Verdict>, String>>()
        };
        let hooks: Vec<&Selected> = self.after(caller).filter(is_due).collect();
        if hooks.is_empty() {
            return Ok(permit.notes.clone());
        }
        let (mut notes, mut is_replaced) = (permit.notes.clone(), false);
        for (hook, mut verdict) in hooks.iter().zip(run(&hooks, ran)?) {
            if is_replaced && verdict.rewrite.is_some() {
                // It saw the original. Taking its version would undo what an earlier hook took out.
                verdict = run(&[hook], ran)?.pop().unwrap_or_default();
            }
            if let Some(output) = &verdict.rewrite {
                let unusable =
                    || format!("the hook {:?} gave an updatedToolOutput that is not a result", hook.entry.id);
                ran.outcome = Ok(ran.replaced_by(output).ok_or_else(unusable)?);
                is_replaced = true;
                for stream in ["stdout", "stderr"] {
                    ran.details.remove(stream);
                }
            }
            notes.extend(verdict.reason.filter(|_| verdict.decision == Some(Decision::Deny)));
            notes.extend(verdict.context);
        }
        Ok(notes)
    }
}

/// A hook that fails may have been a redactor. Its stderr may quote the result, so the fault is told without it.
fn read_after(
    selected: &Selected,
    output: Result<super::HookOutput, super::HookFault>,
) -> Result<Verdict, String> {
    let output = output.map(|output| {
        if output.code == 2 { output } else { super::HookOutput { stderr: String::new(), ..output } }
    });
    match (Verdict::after(output), &selected.entry.kind) {
        (Err(_), Kind::Hook(hook)) if hook.on_failure == OnFailure::Continue => Ok(Verdict::default()),
        (heard, _) => heard.map_err(|fault| format!("the hook {:?} {fault}", selected.entry.id)),
    }
}
