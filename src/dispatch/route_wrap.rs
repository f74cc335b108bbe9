//! Routes under a wrap, where one upstream stands in for the gateway and only the gate shows.

use std::sync::Arc;

use super::Dispatcher;
use super::call::Call;
use super::route::{Need, Routed, Step, arguments_of, failed, required};
use super::stock::mirrors_arguments;
use crate::catalog::{Definition, Tool, View};
use crate::home::expose::Upstream;
use crate::wire::{Json, List, Object, RpcError, code};

pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

impl Dispatcher {
    pub(super) fn route_wrapped(&self, view: &View<'_>, call: &Call, id: &str) -> Routed {
        let upstream = self.wrapped_upstream(id)?;
        if let Some(step) = self.unless_ready(call, id) {
            return Ok(step);
        }
        let relay = || Step::Relay { upstream: id.to_owned(), params: call.params.clone() };
        let method = call.method.as_str();
        match (method, List::from_method(method)) {
            ("initialize" | "server/discover", _) => {
                let server =
                    self.server(id).ok_or_else(|| RpcError::internal("the wrapped upstream is gone"))?;
                let mut capabilities = server.capabilities.clone();
                if !self.carries_tasks(call, id) {
                    without_tasks(&mut capabilities);
                }
                Ok(self.greet(call, capabilities.into(), server.rest.clone()))
            }
            ("tools/call", _) => self.route_wrapped_tool(view, call, upstream),
            (_, Some(List::Tools)) if self.is_listing(id, List::Tools) => {
                Ok(Step::Await(Need::Upstream(id.to_owned())))
            }
            (_, Some(list)) if list == List::Tools || view.admits_list(upstream, list) => Ok(relay()),
            (_, Some(list)) => Ok(Step::Reply(Ok(Object::new().with(list.field(), serde_json::json!([]))))),
            ("completion/complete", _) => {
                let is_prompt = call.params.object("ref").str("type").as_deref() == Some("ref/prompt");
                let is_admitted =
                    view.admits_list(upstream, if is_prompt { List::Prompts } else { List::Resources });
                is_admitted
                    .then(relay)
                    .ok_or_else(|| RpcError::new(code::REFUSED, "that is outside this profile"))
            }
            ("prompts/get" | "resources/read", _) => {
                self.act_on_method(view, call, upstream, call.params.clone())
            }
            _ if self.is_bounded(view, upstream)
                || (method.starts_with("tasks/") && !self.carries_tasks(call, id)) =>
            {
                Err(RpcError::unknown_method(method))
            }
            _ => self.act_on_method(view, call, upstream, call.params.clone()),
        }
    }

    /// Serving the funnel in place of a missing upstream would show the client more than the operator meant.
    pub(super) fn wrapped_upstream(&self, id: &str) -> Result<&Arc<Upstream>, RpcError> {
        self.config.upstream(id).filter(|upstream| upstream.entry.is_enabled()).ok_or_else(|| {
            RpcError::internal(format!(
                "the wrapped upstream {id:?} is missing or disabled; mend it, or run `toolfunnel wrap --off`"
            ))
        })
    }

    /// Whether the operator has said which tools there are, so that an unlisted one cannot be among them.
    fn is_bounded(&self, view: &View<'_>, upstream: &Upstream) -> bool {
        view.is_narrowed()
            || upstream.entry.tool_filter.is_some()
            || self.config.pins.contains_key(&upstream.entry.id)
    }

    fn route_wrapped_tool(&self, view: &View<'_>, call: &Call, upstream: &Arc<Upstream>) -> Routed {
        let (name, arguments) = (required(&call.params, "name")?, arguments_of(call)?);
        let unlisted;
        let tool = match view.catalog.find_wrapped(&name) {
            Some(tool) => tool,
            None if self.is_listing(&upstream.entry.id, List::Tools) => {
                return Ok(Step::Await(Need::Upstream(upstream.entry.id.clone())));
            }
            None if self.is_bounded(view, upstream) => {
                return Err(RpcError::invalid_params(format!("unknown tool {name:?}")));
            }
            None => {
                unlisted = view.catalog.describe(upstream, Definition::named(&name));
                &unlisted
            }
        };
        match view.has(tool) {
            true => self.act(call, tool, arguments, true),
            false if view.admits(&tool.identity) => Ok(failed(&view.explain_absence(&name, Some(tool)))),
            false => Err(RpcError::invalid_params(format!("unknown tool {name:?}"))),
        }
    }

    /// Takes what the caller may not use out of a page of the wrapped upstream's own `tools/list`.
    pub(super) fn screen_wrapped_tools(&self, view: &View<'_>, id: &str, page: &mut Object) {
        let (Some(upstream), Some(listed)) = (self.config.upstream(id), page.read::<Vec<Json>>("tools"))
        else {
            return;
        };
        let is_mirrored = upstream
            .launch
            .as_ref()
            .ok()
            .zip(self.server(id))
            .is_some_and(|(launch, server)| mirrors_arguments(launch, server));
        let is_served = |tool: &Tool| {
            let filter = upstream.entry.tool_filter.as_ref();
            filter.is_none_or(|names| names.contains(&tool.definition.name))
                && (tool.definition.mirrors.is_ok() || !is_mirrored)
        };
        // By the definition on this page, which a pin has to match even if the upstream announced no change.
        let is_shown = |json: &Object| {
            let tool = view.catalog.describe(upstream, Definition::new(json.clone()));
            view.has(&tool) && is_served(&tool)
        };
        page.set("tools", listed.iter().filter_map(Json::to_object).filter(is_shown).collect::<Json>());
    }

    /// Tasks pass through only where no other client could ask for them, and both sides mean the same by the word.
    pub(super) fn carries_tasks(&self, call: &Call, id: &str) -> bool {
        let is_same_era = self
            .server(id)
            .is_some_and(|server| server.revision.is_modern() == call.peer.revision.is_modern());
        self.config.wraps(id) && self.options.has_one_client && is_same_era
    }

    /// Who we say that we are.
    pub(super) fn identity(&self) -> &Json {
        let wrapped = self.config.wrapped.as_ref().filter(|_| self.config.settings.server_name.is_none());
        wrapped.and_then(|id| self.server(id)).map_or(&self.server_info, |server| &server.info)
    }
}

pub fn without_tasks(capabilities: &mut Object) {
    capabilities.remove("tasks");
    capabilities.edit("extensions", |extensions| {
        extensions.remove(TASKS_EXTENSION);
    });
}
