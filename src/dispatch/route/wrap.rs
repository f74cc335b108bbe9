//! Routes under a wrap, where one upstream stands in for the gateway and only the gate shows.

use std::sync::Arc;

use super::{Need, Routed, Router, Step, failed, unknown_tool};
use crate::catalog::{Catalog, Definition, Tool, View};
use crate::dispatch::upstreams::{mirrors_arguments, without_tasks};
use crate::gate::Caller;
use crate::home::Config;
use crate::home::expose::Upstream;
use crate::upstream::Server;
use crate::wire::{Json, List, Object, Outcome, RpcError, code};

impl<'a> Router<'a> {
    pub(super) fn wrapped(&self, id: &str) -> Routed {
        let (call, upstream) = (self.call, self.wrapped_upstream(id)?);
        if let Some(step) = self.unless_ready(id) {
            return Ok(step);
        }
        let state = self.upstreams.get(id);
        let query = || Step::Query { upstream: id.to_owned(), params: call.params.clone() };
        let carries_tasks = || state.is_some_and(|state| state.carries_tasks(&call.peer, self.cx));
        let method = call.method.as_str();
        match (method, List::from_method(method)) {
            ("server/discover", _) if self.needs_legacy_client(id) => Err(RpcError::unknown_method(method)),
            ("initialize" | "server/discover", _) => {
                let server = self
                    .upstreams
                    .server(id)
                    .ok_or_else(|| RpcError::internal("the wrapped upstream is gone"))?;
                let mut capabilities = server.capabilities.clone();
                if !carries_tasks() {
                    without_tasks(&mut capabilities);
                }
                Ok(self.greet(capabilities.into(), &server.rest))
            }
            ("tools/call", _) => self.wrapped_tool(upstream),
            (_, Some(List::Tools)) if state.is_some_and(|state| state.is_listing(List::Tools)) => {
                Ok(Step::Await(Need::Upstream(id.to_owned())))
            }
            (_, Some(list)) if list == List::Tools || self.view.admits_list(upstream, list) => Ok(query()),
            (_, Some(list)) => Ok(Step::Reply(Ok(Object::new().with(list.field(), serde_json::json!([]))))),
            ("completion/complete", _) => {
                let is_prompt = call.params.object("ref").str("type").as_deref() == Some("ref/prompt");
                let is_admitted =
                    self.view.admits_list(upstream, if is_prompt { List::Prompts } else { List::Resources });
                is_admitted
                    .then(query)
                    .ok_or_else(|| RpcError::new(code::REFUSED, "that is outside this profile"))
            }
            ("prompts/get" | "resources/read", _) => self.gated_method(upstream, call.params.clone()),
            _ if self.has_fixed_tools(upstream) || (method.starts_with("tasks/") && !carries_tasks()) => {
                Err(RpcError::unknown_method(method))
            }
            _ => self.gated_method(upstream, call.params.clone()),
        }
    }

    /// Serving the funnel in place of a missing upstream would show the client more than the operator meant.
    pub(super) fn wrapped_upstream(&self, id: &str) -> Result<&'a Arc<Upstream>, RpcError> {
        self.cx.config.upstream(id).filter(|upstream| upstream.entry.is_enabled()).ok_or_else(|| {
            RpcError::internal(format!(
                "the wrapped upstream {id:?} is missing or disabled; mend it, or run `toolfunnel wrap --off`"
            ))
        })
    }

    /// In a legacy server's own place, we decline the modern era as it would. A client that can then falls back, and
    /// the server gets its roots, which only a legacy client gives outside a call.
    fn needs_legacy_client(&self, id: &str) -> bool {
        let is_legacy = self.upstreams.server(id).is_some_and(|server| !server.revision.is_modern());
        is_legacy && self.cx.may_decline_modern_era()
    }

    /// Whether the operator has said which tools there are, so that an unlisted one cannot be among them.
    fn has_fixed_tools(&self, upstream: &Upstream) -> bool {
        self.view.is_narrowed()
            || upstream.entry.tool_filter.is_some()
            || self.cx.config.pins.contains_key(&upstream.entry.id)
    }

    fn wrapped_tool(&self, upstream: &Arc<Upstream>) -> Routed {
        let ((name, arguments), id) = (self.name_and_arguments()?, &upstream.entry.id);
        let unlisted;
        let tool = match self.catalog.find_wrapped(&name) {
            Some(tool) => tool,
            None if self.may_yet_list(id) => {
                return Ok(Step::Await(Need::Upstream(id.clone())));
            }
            None if self.has_fixed_tools(upstream) => {
                return Ok(self.refuse_absent(None, unknown_tool(&name)));
            }
            None => {
                unlisted = self.catalog.describe(upstream, Definition::named(&name));
                &unlisted
            }
        };
        let refusal = match self.view.has(tool) {
            true => return self.run(tool, arguments, true),
            false if self.view.admits(&tool.identity) => {
                failed(&self.view.explain_absence(&name, Some(tool)))
            }
            false => unknown_tool(&name),
        };
        Ok(self.refuse_absent(Some(tool), refusal))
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
    let view = View::new(&catalog, &caller.profiles).map_err(|cause| RpcError::new(code::REFUSED, cause))?;
    let (Some(upstream), Some(listed)) = (config.upstream(id), page.read::<Vec<Json>>("tools")) else {
        return Ok(page);
    };
    let is_mirrored = upstream.launch.as_ref().is_ok_and(|launch| mirrors_arguments(launch, server));
    let is_served = |Tool { definition, .. }: &Tool| {
        upstream.entry.tool_filter.as_ref().is_none_or(|names| names.contains(&definition.name))
            && (definition.mirrors.is_ok() || !is_mirrored)
    };
    let tools = listed
        .iter()
        .filter_map(Json::to_object)
        .map(|json| catalog.describe(upstream, Definition::new(json)));
    let shown = tools.filter(|tool| view.has(tool) && is_served(tool));
    Ok(page.with("tools", shown.map(|tool| tool.definition.json.clone()).collect::<Json>()))
}
