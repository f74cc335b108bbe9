//! What happens to a result: hooks may comment on it or replace it, and `redact` runs last.

use super::verdict::Verdict;
use super::{Caller, GateIo, History, LedgerError, Permit, Redactor, Selected, ToolPolicy, claude_code};
use crate::home::manifest::{Decision, Entry, Event, Hook, Input, OnFailure};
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
    fn hook_input(&self, entry: &Entry, hook: &Hook) -> Object {
        let result = self.outcome.clone().unwrap_or_else(|error| content::failure(&error.message));
        let error = (entry.event == Event::PostToolUseFailure).then(|| content::text_of(&result));
        let response = match hook.input {
            Input::ClaudeCode => claude_code::response(&result),
            Input::Toolfunnel => result.with_all(&self.details).into(),
        };
        Object::of("tool_response", response).with("duration_ms", self.duration_ms).with_some("error", error)
    }

    /// The result that a hook's `updatedToolOutput` stands for, if it is usable.
    fn replaced_by(&self, output: &Json) -> Option<Object> {
        let with_list = |key| output.to_object().filter(|result| result.read::<Vec<Object>>(key).is_some());
        let mut result = match &*self.method {
            "tools/call" if let Some(text) = output.as_str() => {
                Object::of("content", vec![content::text_block(&text)])
            }
            "tools/call" if output.is_object() => output.to_object()?,
            "tools/call" => Object::of("content", claude_code::replacement(output)),
            "prompts/get" => return with_list("messages"),
            "resources/read" => return with_list("contents"),
            _ => return output.to_object(),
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

    /// Whether [`ToolPolicy::review`] needs no I/O and almost no time.
    pub fn reviews_quickly(&self, caller: &Caller, outcome: &Outcome) -> bool {
        let is_small = outcome.as_ref().is_ok_and(|result| result.size() <= 4 << 10);
        is_small
            && self.marking(caller).next().is_none()
            && self.after(caller).all(|selected| selected.hook().is_none())
    }

    pub fn redactor(&self, caller: &Caller) -> Redactor<'_> {
        Redactor::new(self.after(caller).map(|selected| &*selected.entry))
    }

    pub fn review(&self, caller: &Caller, permit: &Permit, mut ran: Ran, io: &dyn GateIo) -> Outcome {
        let marked = self.mark(caller, io).map_err(|error| error.to_string());
        if let Err(fault) = marked.and_then(|()| self.apply_hooks(caller, permit, &mut ran, io)) {
            let message = format!("{} did run, but its result is withheld: {fault}", self.tool());
            ran.outcome = content::refusal(&ran.method, code::REFUSED, &message);
        }
        self.redactor(caller).outcome(ran.outcome)
    }

    /// The ledger learns of a result before the caller does, so every call that could be based on it sees the mark.
    fn mark(&self, caller: &Caller, io: &dyn GateIo) -> Result<(), LedgerError> {
        if self.marking(caller).next().is_none() {
            return Ok(());
        }
        let mut mark = |history: &mut History| {
            for entry in self.marking(caller) {
                entry.after.iter().for_each(|after| history.mark(&entry.id, after, &self.identity));
            }
        };
        // Often the same marks were made earlier in this second. Finding that out needs no lock.
        let known = io.history()?;
        let mut marked = known.clone();
        mark(&mut marked);
        if marked == known { Ok(()) } else { io.update_history(&mut mark) }
    }

    /// Gives `ran` the hooks' replacements and notes. An error says why it must be withheld.
    fn apply_hooks(
        &self,
        caller: &Caller,
        permit: &Permit,
        ran: &mut Ran,
        io: &dyn GateIo,
    ) -> Result<(), String> {
        let has_failed = content::has_failed(&ran.outcome);
        let due =
            self.after(caller).filter(|selected| has_failed || selected.entry.event == Event::PostToolUse);
        let hooks = Vec::from_iter(due.filter_map(|selected| Some((selected, selected.hook()?))));
        let run = |hooks: &[(&Selected, &Hook)], ran: &Ran| -> Result<Vec<Verdict>, String> {
            let outputs =
                self.run_hooks(hooks, permit.arguments(), |entry, hook| ran.hook_input(entry, hook), io);
            let verdicts = hooks.iter().zip(outputs).map(|((selected, hook), output)| {
                match output.and_then(Verdict::after) {
                    Err(_) if hook.on_failure == OnFailure::Continue => Ok(Verdict::default()),
                    verdict => verdict.map_err(|fault| format!("the hook {:?} {fault}", selected.entry.id)),
                }
            });
            verdicts.collect()
        };
        let (mut notes, mut is_replaced) = (permit.notes.clone(), false);
        for (&(selected, hook), mut verdict) in hooks.iter().zip(run(&hooks, ran)?) {
            if is_replaced && verdict.updated_output.is_some() {
                // It saw the original. Taking its version would undo what an earlier hook took out.
                verdict = run(&[(selected, hook)], ran)?.remove(0);
            }
            if let Some(output) = &verdict.updated_output {
                let id = &selected.entry.id;
                let unusable = || format!("the hook {id:?} gave an updatedToolOutput that is not a result");
                ran.outcome = Ok(ran.replaced_by(output).ok_or_else(unusable)?);
                ran.details.remove("stdout");
                ran.details.remove("stderr");
                is_replaced = true;
            }
            notes.extend(verdict.reason.filter(|_| verdict.decision == Some(Decision::Deny)));
            notes.extend(verdict.context);
        }
        ran.add_notes(&notes);
        Ok(())
    }
}
