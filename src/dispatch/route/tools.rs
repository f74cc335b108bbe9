//! Routes `tools/call` in the funnel: the meta-tools, and tools called by their own names.

use std::sync::Arc;

use super::{Need, Routed, Router, Step, Target, failed, refuse, unknown_tool};
use crate::catalog::meta::{Meta, Named, Topic};
use crate::catalog::{Query, Source, Tool, View};
use crate::dispatch::redaction;
use crate::home::expose::Upstream;
use crate::wire::{Json, Object, RpcError, content};

impl<'a> Router<'a> {
    pub(super) fn tool_call(&self) -> Routed {
        let (name, arguments) = self.name_and_arguments()?;
        let Some(meta) = Meta::named(&name) else { return self.direct_call(&name, arguments) };
        if !self.view.has_meta(meta) {
            let error = RpcError::invalid_params(format!("the tool {name:?} is switched off"));
            return Ok(refuse(self.call, Some(&name), "disabled", None, Step::Reply(Err(error))));
        }
        let routed = match meta {
            Meta::Run => {
                let inner =
                    self.call.inner.clone().ok_or_else(|| RpcError::internal("there is no call to run"))?;
                inner.map(|inner| match self.find(&inner.name) {
                    Ok(tool) => self.run(tool, inner.arguments, false),
                    Err(wait @ Step::Await(_)) => Ok(wait),
                    Err(explain) => Ok(self.refuse_absent(self.catalog.find(&inner.name), explain)),
                })
            }
            Meta::List => meta.read(&arguments).map(|query| Ok(self.search(query))),
            Meta::Instructions => meta
                .read(&arguments)
                .map(|Named { name }| self.find(&name).map_or_else(Ok, |tool| self.describe(tool))),
            Meta::Howto => {
                let page = meta.read(&arguments).and_then(|topic: Topic| topic.page());
                page.map(|page| Ok(Step::Reply(Ok(content::success(page)))))
            }
        };
        routed.unwrap_or_else(|cause| Ok(failed(&cause.to_string())))
    }

    /// A call by the tool's own name. An unknown name is an error of the protocol here, not a failed result.
    fn direct_call(&self, name: &str, arguments: Json) -> Routed {
        let (view, sees_all_tools) = (&self.view, self.call.caller.front.sees_all_tools());
        let refusal = match self.find(name) {
            Ok(tool) if view.is_hot(tool) || sees_all_tools => return self.run(tool, arguments, true),
            Ok(_) if view.has_meta(Meta::Run) => {
                return Err(RpcError::invalid_params(format!(
                    "{name:?} is not in tools/list; call it through toolfunnel_run_tool"
                )));
            }
            Ok(_) => return Ok(self.refuse_absent(None, unknown_tool(name))),
            // The nearest names would tell of tools that this caller may not list.
            Err(Step::Compute(_)) if !view.has_meta(Meta::List) && !sees_all_tools => unknown_tool(name),
            Err(Step::Compute(explain)) => {
                Step::Compute(Box::new(|| Err(RpcError::invalid_params(content::text_of(&explain()?)))))
            }
            Err(step) => return Ok(step),
        };
        Ok(self.refuse_absent(self.catalog.find(name), refusal))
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

    fn search(&self, query: Query) -> Step {
        if self.awaits_listings() {
            return Step::Await(Need::Listings);
        }
        let statuses = self.upstreams.statuses(self.cx);
        self.compute(move |view| view.listing(&query, &statuses))
    }

    /// The tool that the caller may use by `name`, or else what to do instead.
    fn find(&self, name: &str) -> Result<&'a Tool, Step> {
        let (found, config) = (self.catalog.find(name), &self.cx.config);
        if let Some(tool) = found.filter(|tool| self.view.has(tool)) {
            return Ok(tool);
        }
        let is_prefix = |upstream: &&Arc<Upstream>| {
            upstream.entry.is_enabled() && name.starts_with(&format!("{}_", upstream.entry.id))
        };
        let owners: Vec<&str> =
            config.upstreams.iter().filter(is_prefix).map(|upstream| &*upstream.entry.id).collect();
        if found.is_none() {
            if let Some(starting) = owners.iter().find(|id| self.may_yet_list(id)) {
                return Err(Step::Await(Need::Upstream((*starting).to_owned())));
            }
            let is_alias = config.promotions.iter().any(|promotion| promotion.alias == name);
            if (owners.is_empty() || is_alias) && self.awaits_listings() {
                return Err(Step::Await(Need::Listings));
            }
        }
        let statuses = self.upstreams.statuses(self.cx).into_iter();
        let statuses = statuses.filter(|status| !self.view.is_narrowed() && owners.contains(&&*status.id));
        let (name, trouble) =
            (name.to_owned(), statuses.filter_map(|status| status.trouble()).collect::<Vec<_>>());
        Err(self.compute(move |view| {
            content::failure(
                &[vec![view.explain_absence(&name, view.catalog.find(&name))], trouble].concat().join("\n"),
            )
        }))
    }

    pub(super) fn run(&self, tool: &Tool, arguments: Json, is_direct: bool) -> Routed {
        let (definition, is_wrapped) = (&tool.definition, self.cx.config.wrapped.is_some());
        if let (true, Some(headers), Ok(mirrors)) = (is_direct, &self.call.mirrored, &definition.mirrors) {
            mirrors.iter().try_for_each(|mirror| mirror.check(&arguments, headers))?;
        }
        let target = match &tool.source {
            Source::Local(local) => Target::Tool(Arc::clone(local)),
            Source::Upstream(upstream) => {
                // Judged against the live listing, never the cached one.
                if let Some(step) = self.unless_ready(&upstream.entry.id) {
                    return Ok(step);
                }
                Target::Upstream(Arc::clone(upstream), Some(Arc::clone(definition)))
            }
        };
        // A wrapped server has its own words for this.
        let missing = if is_wrapped { Vec::new() } else { definition.missing_from(&arguments) };
        if !missing.is_empty() {
            let (missing, schema) = (missing.join(", "), Json::from(definition.json.object("inputSchema")));
            let message =
                format!("{} lacks required arguments: {missing}. Input schema: {schema}", tool.id());
            let reply = self.redacted_whole(Ok(content::failure(&message)));
            return Ok(super::refuse(
                self.call,
                Some(tool.id()),
                "arguments",
                Some("Required ones are missing."),
                reply,
            ));
        }
        self.act(&tool.identity, arguments, target, is_direct)
    }

    /// Makes a reply from the caller's view and redacts it, on a worker.
    fn compute(&self, reply: impl FnOnce(&View<'_>) -> Object + Send + 'static) -> Step {
        let (catalog, caller) = (Arc::clone(self.catalog), Arc::clone(&self.call.caller));
        Step::Compute(Box::new(move || {
            let view = View::new(&catalog, &caller.profiles).map_err(RpcError::internal)?;
            Ok(redaction::by_all_rules(&catalog.config).fields(reply(&view)))
        }))
    }
}
