//! Routes `tools/call` in the funnel: the meta-tools, and tools called by their own names.

use std::borrow::Cow;
use std::sync::Arc;

use super::step::Slow;
use super::{Grounds, Need, Routed, Router, Step, Target, invalid, refuse, required};
use crate::catalog::meta::{BadArguments, Inner, Meta, Named, Topic};
use crate::catalog::{Query, Source, Tool, View};
use crate::dispatch::redaction;
use crate::wire::{Json, Object, RpcError, content};

impl From<BadArguments> for Step {
    fn from(cause: BadArguments) -> Step {
        Step::Reply(Ok(content::failure(&cause.to_string())))
    }
}

impl<'a> Router<'a> {
    pub(super) fn tool_call(&self) -> Routed {
        let (name, arguments) = self.name_and_arguments()?;
        match Meta::named(&name) {
            None => self.direct_call(&name, arguments),
            Some(meta) if !self.view.has_meta(meta) => {
                let error = RpcError::invalid_params(format!("the tool {name:?} is switched off"));
                Err(refuse(self.call, Some(&name), Grounds::new("disabled", None), error.into()))
            }
            Some(Meta::Run) => {
                let Some(inner) = &self.call.inner else { return invalid("there is no call to run") };
                let Inner { name, arguments } = inner.as_ref().map_err(Clone::clone)?;
                let absent =
                    || self.refuse_absent(self.catalog.find(name), Step::Compute(self.explain(name)));
                self.run(self.find(name)?.ok_or_else(absent)?, arguments.clone(), false)
            }
            Some(meta @ Meta::List) => {
                let query: Query = meta.read(&arguments)?;
                self.await_listings()?;
                let statuses = self.upstreams.statuses(self.cx);
                Ok(Step::Compute(self.in_view(move |view| view.listing(&query, &statuses))))
            }
            Some(meta @ Meta::Instructions) => {
                let Named { name } = meta.read(&arguments)?;
                self.describe(self.find(&name)?.ok_or_else(|| Step::Compute(self.explain(&name)))?)
            }
            Some(meta @ Meta::Howto) => {
                Ok(Step::Reply(Ok(content::success(meta.read::<Topic>(&arguments)?.page()?))))
            }
        }
    }

    /// The tool that a `tools/call` names, and its arguments.
    pub(super) fn name_and_arguments(&self) -> Routed<(Cow<'_, str>, Json)> {
        let (name, arguments) = (required(&self.call.params, "name")?, content::arguments(&self.call.params));
        if !arguments.is_object() {
            return invalid(r#""arguments" must be an object"#);
        }
        Ok((name, arguments))
    }

    /// A call by the tool's own name. An unknown name is an error of the protocol here, not a failed result.
    fn direct_call(&self, name: &str, arguments: Json) -> Routed {
        let (view, sees_all_tools) = (&self.view, self.call.caller.front.sees_all_tools());
        let refusal = match self.find(name)? {
            Some(tool) if view.is_hot(tool) || sees_all_tools => return self.run(tool, arguments, true),
            Some(_) if view.has_meta(Meta::Run) => {
                let advice = "call it through toolfunnel_run_tool";
                return invalid(&format!("{name:?} is not in tools/list; {advice}"));
            }
            Some(_) => return Err(self.refuse_absent(None, unknown_tool(name))),
            // The nearest names would tell of tools that this caller may not list.
            None if !view.has_meta(Meta::List) && !sees_all_tools => unknown_tool(name),
            None => {
                let explain = self.explain(name);
                Step::Compute(Box::new(|| Err(RpcError::invalid_params(content::text_of(&explain()?)))))
            }
        };
        Err(self.refuse_absent(self.catalog.find(name), refusal))
    }

    fn describe(&self, tool: &Tool) -> Routed {
        match &tool.source {
            // Its instructions are all that it does, so the gate has a say in them.
            Source::Local(local) if local.runs().is_none() => {
                self.act(&tool.identity, Object::new().into(), Target::Tool(Arc::clone(local)), false)
            }
            _ => Ok(self.redacted_whole(Ok(content::success(&self.view.instructions(tool))))),
        }
    }

    /// The tool that the caller may use by `name`. Waits if an upstream may be about to list it.
    fn find(&self, name: &str) -> Routed<Option<&'a Tool>> {
        if let Some(tool) = self.catalog.find(name) {
            return Ok(Some(tool).filter(|tool| self.view.has(tool)));
        }
        let owners = self.possible_owners(name);
        owners.iter().try_for_each(|id| self.await_tools(id))?;
        if owners.is_empty() || self.cx.config.promotions.iter().any(|promotion| promotion.alias == name) {
            self.await_listings()?;
        }
        Ok(None)
    }

    /// The enabled upstreams whose ids `name` begins with.
    fn possible_owners(&self, name: &str) -> Vec<&'a str> {
        let enabled = self.cx.config.upstreams.iter().filter(|upstream| upstream.entry.is_enabled());
        enabled.map(|upstream| &*upstream.entry.id).filter(|id| name.starts_with(&format!("{id}_"))).collect()
    }

    /// Waits if the upstream `id` may soon list a tool that the catalog lacks.
    pub(super) fn await_tools(&self, id: &str) -> Routed<()> {
        let may_list =
            self.upstreams.get(id).is_some_and(|upstream| upstream.may_yet_list(self.call, self.cx));
        if may_list { Err(Step::Await(Need::Upstream(id.to_owned()))) } else { Ok(()) }
    }

    /// Makes the failed result that says why the caller has no tool `name`.
    fn explain(&self, name: &str) -> Slow {
        let (owners, statuses) = (self.possible_owners(name), self.upstreams.statuses(self.cx));
        let shown = statuses.iter().filter(|own| !self.view.is_narrowed() && owners.contains(&&*own.id));
        let trouble: String = shown.filter_map(|status| Some(format!("\n{}", status.trouble()?))).collect();
        let name = name.to_owned();
        self.in_view(move |view| {
            content::failure(&(view.explain_absence(&name, view.catalog.find(&name)) + &trouble))
        })
    }

    /// Refuses a call of a tool that is not in the caller's view, where `found` is the tool if there is one.
    pub(super) fn refuse_absent(&self, found: Option<&Tool>, then: Step) -> Step {
        let entry = match found {
            None => "unknown",
            Some(tool) if !self.view.admits(&tool.identity) => "profile",
            Some(tool) if tool.is_enabled => "pin",
            Some(_) => "disabled",
        };
        refuse(self.call, found.map(Tool::id), Grounds::new(entry, found.and_then(|tool| tool.held)), then)
    }

    pub(super) fn run(&self, tool: &Tool, arguments: Json, is_direct: bool) -> Routed {
        let definition = &tool.definition;
        if let (true, Some(headers), Some(mirrors)) = (is_direct, &self.call.mirrored, &definition.mirrors) {
            mirrors.iter().try_for_each(|mirror| mirror.check(&arguments, headers))?;
        }
        let target = match &tool.source {
            Source::Local(local) => Target::Tool(Arc::clone(local)),
            Source::Upstream(upstream) => {
                // Judged against the live listing, never the cached one.
                self.await_upstream(&upstream.entry.id)?;
                Target::Upstream(Arc::clone(upstream), Some(Arc::clone(definition)))
            }
        };
        // A wrapped server has its own words for missing arguments.
        if self.cx.config.wrapped.is_none() {
            self.require_arguments(tool, &arguments)?;
        }
        self.act(&tool.identity, arguments, target, is_direct)
    }

    fn require_arguments(&self, tool: &Tool, arguments: &Json) -> Routed<()> {
        let missing = tool.definition.missing_from(arguments);
        if missing.is_empty() {
            return Ok(());
        }
        let (missing, schema) = (missing.join(", "), Json::from(tool.definition.json.object("inputSchema")));
        let message = format!("{} lacks required arguments: {missing}. Input schema: {schema}", tool.id());
        let grounds = Grounds::new("arguments", Some("Required ones are missing."));
        Err(refuse(self.call, Some(tool.id()), grounds, self.redacted_whole(Ok(content::failure(&message)))))
    }

    /// Makes a reply from the caller's view, and redacts it.
    fn in_view(&self, reply: impl FnOnce(&View<'_>) -> Object + Send + 'static) -> Slow {
        let (catalog, caller) = (Arc::clone(self.catalog), Arc::clone(&self.call.caller));
        Box::new(move || {
            let view =
                View::new(&catalog, &caller.profiles).map_err(|why| RpcError::internal(why.to_string()))?;
            Ok(redaction::by_all_rules(&catalog.config).fields(reply(&view)))
        })
    }
}

pub(super) fn unknown_tool(name: &str) -> Step {
    RpcError::invalid_params(format!("unknown tool {name:?}")).into()
}
