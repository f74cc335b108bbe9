//! Routes `tools/call` in the funnel: the meta-tools, and tools called by their own names.

use std::sync::Arc;

use super::Dispatcher;
use super::call::Call;
use super::route::{Action, Need, Routed, Step, Target, arguments_of, failed, required};
use crate::catalog::meta::{Meta, Named, Topic};
use crate::catalog::{Catalog, Query, Source, Tool, View};
use crate::home::expose::Upstream;
use crate::wire::{Json, Object, RpcError, content};

impl Dispatcher {
    pub(super) fn route_tool_call(&self, catalog: &Arc<Catalog>, view: &View<'_>, call: &Call) -> Routed {
        let (name, arguments) = (required(&call.params, "name")?, arguments_of(call)?);
        let Some(meta) = Meta::named(&name) else {
            return self.route_direct_call(catalog, view, call, &name, arguments);
        };
        if !view.has_meta(meta) {
            return Err(RpcError::invalid_params(format!("the tool {name:?} is switched off")));
        }
        let routed = match meta {
            Meta::Run => {
                call.inner.clone().unwrap_or(Err("there is no call to run".to_owned())).map(|inner| {
                    self.find(catalog, view, call, &inner.name)
                        .map_or_else(Ok, |tool| self.act(call, tool, inner.arguments, false))
                })
            }
            Meta::List => meta.read(&arguments).map(|query| Ok(self.search(catalog, call, query))),
            Meta::Instructions => meta.read(&arguments).map(|Named { name }| {
                Ok(self
                    .find(catalog, view, call, &name)
                    .map_or_else(|step| step, |tool| self.describe(view, tool)))
            }),
            Meta::Howto => meta
                .read(&arguments)
                .and_then(|topic: Topic| topic.page())
                .map(|page| Ok(Step::Reply(Ok(content::success(page))))),
        };
        routed.unwrap_or_else(|cause| Ok(failed(&cause)))
    }

    /// A call by the tool's own name. An unknown name is an error of the protocol here, not a failed result.
    fn route_direct_call(
        &self,
        catalog: &Arc<Catalog>,
        view: &View<'_>,
        call: &Call,
        name: &str,
        arguments: Json,
    ) -> Routed {
        let sees_all_tools = call.caller.front.sees_all_tools();
        let unknown = || Err(RpcError::invalid_params(format!("unknown tool {name:?}")));
        match self.find(catalog, view, call, name) {
            Ok(tool) if view.is_hot(tool) || sees_all_tools => self.act(call, tool, arguments, true),
            Ok(_) if view.has_meta(Meta::Run) => Err(RpcError::invalid_params(format!(
                "{name:?} is not in tools/list; call it through toolfunnel_run_tool"
            ))),
            Ok(_) => unknown(),
            // The nearest names would tell of tools that this caller may not list.
            Err(Step::Compute(_)) if !view.has_meta(Meta::List) && !sees_all_tools => unknown(),
            Err(Step::Compute(explain)) => {
                Ok(Step::Compute(Box::new(|| Err(RpcError::invalid_params(content::text_of(&explain()?))))))
            }
            Err(step) => Ok(step),
        }
    }

    fn describe(&self, view: &View<'_>, tool: &Tool) -> Step {
        match &tool.source {
            // Its instructions are all that it does, so the gate has a say in them.
            Source::Local(local) if local.runs().is_none() => {
                let target = Target::Local(Arc::clone(local));
                Step::Act(Action {
                    policy: self.policy(&tool.identity),
                    input: Object::new().into(),
                    target,
                    is_direct: false,
                })
            }
            _ => Step::Reply(Ok(content::success(&view.instructions(tool)))),
        }
    }

    fn search(&self, catalog: &Arc<Catalog>, call: &Call, query: Query) -> Step {
        if self.is_patient(call) && self.lacks_catalogs() {
            return Step::Await(Need::Catalogs);
        }
        let statuses = self.statuses();
        compute(catalog, call, move |view| view.listing(&query, &statuses))
    }

    /// The tool that the caller may use by `name`, or else what to do instead.
    fn find<'a>(
        &self,
        catalog: &Arc<Catalog>,
        view: &View<'a>,
        call: &Call,
        name: &str,
    ) -> Result<&'a Tool, Step> {
        let found = view.catalog.find(name);
        if let Some(tool) = found.filter(|tool| view.has(tool)) {
            return Ok(tool);
        }
        let named_after = |upstream: &&Arc<Upstream>| {
            upstream.entry.is_enabled() && name.starts_with(&format!("{}_", upstream.entry.id))
        };
        let owners: Vec<&str> =
            self.config.upstreams.iter().filter(named_after).map(|upstream| &*upstream.entry.id).collect();
        if found.is_none() {
            if let Some(starting) = owners.iter().find(|id| self.may_yet_list(call, id)) {
                return Err(Step::Await(Need::Upstream((*starting).to_owned())));
            }
            let is_alias = self.config.promotions.iter().any(|promotion| promotion.alias == name);
            if (owners.is_empty() || is_alias) && self.is_patient(call) && self.lacks_catalogs() {
                return Err(Step::Await(Need::Catalogs));
            }
        }
        let statuses =
            self.statuses().into_iter().filter(|status| !view.is_narrowed() && owners.contains(&&*status.id));
        let (name, trouble) =
            (name.to_owned(), statuses.filter_map(|status| status.trouble()).collect::<Vec<_>>());
        Err(compute(catalog, call, move |view| {
            content::failure(
                &[vec![view.explain_absence(&name, view.catalog.find(&name))], trouble].concat().join("\n"),
            )
        }))
    }

    pub(super) fn act(&self, call: &Call, tool: &Tool, arguments: Json, is_direct: bool) -> Routed {
        let definition = &tool.definition;
        if let (true, Some(headers), Ok(mirrors)) = (is_direct, &call.mirrored, &definition.mirrors) {
            mirrors.iter().try_for_each(|mirror| mirror.check(&arguments, headers))?;
        }
        let target = match &tool.source {
            Source::Local(local) => Target::Local(Arc::clone(local)),
            Source::Upstream(upstream) => {
                // Judged against the live catalog, never the cached one.
                if let Some(step) = self.unless_ready(call, &upstream.entry.id) {
                    return Ok(step);
                }
                let mut params = call.params.clone().with("name", &definition.name);
                if self.config.wrapped.is_none() {
                    params.set("arguments", &arguments);
                }
                Target::Upstream {
                    id: upstream.entry.id.clone(),
                    params,
                    definition: Some(Arc::clone(definition)),
                }
            }
        };
        // A wrapped server has its own words for this.
        let missing =
            if self.config.wrapped.is_none() { definition.missing_from(&arguments) } else { Vec::new() };
        if !missing.is_empty() {
            let schema = Json::from(definition.json.object("inputSchema"));
            return Ok(failed(&format!(
                "{} lacks required arguments: {}. Input schema: {schema}",
                tool.id(),
                missing.join(", ")
            )));
        }
        Ok(Step::Act(Action { policy: self.policy(&tool.identity), input: arguments, target, is_direct }))
    }
}

/// Makes a reply from the caller's view, on a worker.
fn compute(
    catalog: &Arc<Catalog>,
    call: &Call,
    reply: impl FnOnce(&View<'_>) -> Object + Send + 'static,
) -> Step {
    let (catalog, caller) = (Arc::clone(catalog), Arc::clone(&call.caller));
    Step::Compute(Box::new(move || {
        Ok(reply(&View::new(&catalog, &caller.profiles).map_err(RpcError::internal)?))
    }))
}
