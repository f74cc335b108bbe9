//! Routes under a wrap, where one upstream stands in for the gateway and only the gate shows.

use std::sync::Arc;

use super::tools::unknown_tool;
use super::{Need, Routed, Router, Step};
use crate::catalog::{Catalog, Definition, Tool, View};
use crate::dispatch::upstreams::{mirrors_arguments, without_tasks};
use crate::gate::Caller;
use crate::home::Config;
use crate::home::expose::Upstream;
use crate::upstream::Server;
use crate::wire::{Json, List, Object, Outcome, RpcError, code, content};

impl<'a> Router<'a> {
    pub(super) fn wrapped(&self, id: &str) -> Routed {
        let (call, upstream) = (self.call, self.await_wrapped(id)?);
        let gone = || RpcError::internal("the wrapped upstream is gone");
        let (state, server) = self.upstreams.get(id).zip(self.upstreams.server(id)).ok_or_else(gone)?;
        let (method, carries_tasks) = (call.method.as_str(), state.carries_tasks(&call.peer, self.cx));
        let query = || Ok(Step::Query { upstream: id.to_owned(), params: call.params.clone() });
        match (method, List::from_method(method)) {
            // In a legacy server's own place, we decline the modern era as it would. The client then falls back, and
            // the server gets its roots, which only a legacy client gives outside a call.
            ("server/discover", _) if !server.revision.is_modern() && self.cx.may_decline_modern_era() => {
                self.unknown_method()
            }
            ("initialize" | "server/discover", _) => {
                let mut capabilities = server.capabilities.clone();
                if !carries_tasks {
                    without_tasks(&mut capabilities);
                }
                Ok(self.greet(capabilities.into(), server.rest.clone()))
            }
            ("tools/call", _) => self.wrapped_tool(upstream),
            (_, Some(List::Tools)) if state.is_listing(List::Tools) => {
                Ok(Step::Await(Need::Upstream(id.into())))
            }
            (_, Some(list)) if list == List::Tools || self.view.admits_list(upstream, list) => query(),
            (_, Some(list)) => Ok(Step::Reply(Ok(Object::of(list.field(), serde_json::json!([]))))),
            ("completion/complete", _) => {
                let is_prompt = call.params.object("ref").is("type", "ref/prompt");
                match self.view.admits_list(upstream, if is_prompt { List::Prompts } else { List::Resources })
                {
                    true => query(),
                    false => Err(RpcError::new(code::REFUSED, "that is outside this profile").into()),
                }
            }
            ("prompts/get" | "resources/read", _) => self.gated_method(upstream, call.params.clone()),
            _ if method.starts_with("tasks/") && !carries_tasks => self.unknown_method(),
            _ if self.has_fixed_tools(upstream) => self.unknown_method(),
            _ => self.gated_method(upstream, call.params.clone()),
        }
    }

    /// Serving the funnel in place of a missing upstream would show the client more than the operator meant.
    pub(super) fn await_wrapped(&self, id: &str) -> Routed<&'a Arc<Upstream>> {
        let Some(upstream) = self.cx.config.upstream(id).filter(|upstream| upstream.entry.is_enabled())
        else {
            let cause = "is missing or disabled; mend it, or run `toolfunnel wrap --off`";
            return Err(RpcError::internal(format!("the wrapped upstream {id:?} {cause}")).into());
        };
        self.await_upstream(id).map(|()| upstream)
    }

    /// Whether the operator has said which tools there are, so that an unlisted one cannot be among them.
    fn has_fixed_tools(&self, upstream: &Upstream) -> bool {
        self.view.is_narrowed()
            || upstream.entry.tool_filter.is_some()
            || self.cx.config.pins.contains_key(&upstream.entry.id)
    }

    fn wrapped_tool(&self, upstream: &Arc<Upstream>) -> Routed {
        let (name, arguments) = self.name_and_arguments()?;
        let tool = match self.catalog.find_wrapped(&name) {
            Some(tool) => tool,
            None => {
                self.await_tools(&upstream.entry.id)?;
                if self.has_fixed_tools(upstream) {
                    return Err(self.refuse_absent(None, unknown_tool(&name)));
                }
                &self.catalog.describe(upstream, Definition::named(&name))
            }
        };
        if self.view.has(tool) {
            return self.run(tool, arguments, true);
        }
        let explained = || Step::Reply(Ok(content::failure(&self.view.explain_absence(&name, Some(tool)))));
        let refusal = if self.view.admits(&tool.identity) { explained() } else { unknown_tool(&name) };
        Err(self.refuse_absent(Some(tool), refusal))
    }
}

/// Takes what the caller may not use out of a page of the wrapped upstream's own `tools/list`.
pub fn screen_tools(
    page: Object,
    id: &str,
    server: &Server,
    caller: &Caller,
    config: &Arc<Config>,
) -> Outcome {
    // The page is judged by its own definitions, which a pin has to match even if no change was announced.
    let catalog = Catalog::new(Arc::clone(config), &[], Vec::new());
    let view = View::new(&catalog, &caller.profiles)
        .map_err(|cause| RpcError::new(code::REFUSED, cause.to_string()))?;
    let (Some(upstream), Some(listed)) = (config.upstream(id), page.read::<Vec<Json>>("tools")) else {
        return Ok(page);
    };
    let is_mirrored = upstream.launch.as_ref().is_ok_and(|launch| mirrors_arguments(launch, server));
    let is_served = |Tool { definition, .. }: &Tool| {
        upstream.entry.tool_filter.as_ref().is_none_or(|names| names.contains(&definition.name))
            && (definition.mirrors.is_some() || !is_mirrored)
    };
    let describe = |json| catalog.describe(upstream, Definition::new(json));
    let tools = listed.iter().filter_map(Json::to_object).map(describe);
    let shown = tools.filter(|tool| view.has(tool) && is_served(tool));
    Ok(page.with("tools", shown.map(|tool| tool.definition.json.clone()).collect::<Json>()))
}
