//! Routes prompts, resources and completions to the upstream that offers them.

use std::sync::Arc;

use super::Dispatcher;
use super::call::Call;
use super::route::{Action, Need, Routed, Step, Target, required};
use crate::catalog::{Identity, View};
use crate::home::expose::Upstream;
use crate::wire::{List, Object, RpcError, code};

impl Dispatcher {
    /// A gated request other than a tool call. The gate sees its params, less those of the protocol itself.
    pub(super) fn act_on_method(
        &self,
        view: &View<'_>,
        call: &Call,
        upstream: &Upstream,
        mut judged: Object,
    ) -> Routed {
        let identity = Identity::of_method(&upstream.entry, &call.method);
        if !view.admits(&identity) {
            return Err(RpcError::new(code::REFUSED, format!("{} is outside this profile", identity.id)));
        }
        if let Some(step) = self.policy_refusal(call).or_else(|| self.unless_ready(call, &upstream.entry.id))
        {
            return Ok(step);
        }
        let params = take_protocol_params(&mut judged);
        let target = Target::Upstream { id: upstream.entry.id.clone(), params, definition: None };
        Ok(Step::Act(Action {
            policy: self.policy(&identity),
            input: judged.into(),
            target,
            is_direct: true,
        }))
    }

    pub(super) fn route_offer(&self, view: &View<'_>, call: &Call) -> Routed {
        let is_completion = call.method == "completion/complete";
        let mut reference = if is_completion { call.params.object("ref") } else { call.params.clone() };
        let is_prompt =
            call.method == "prompts/get" || reference.str("type").as_deref() == Some("ref/prompt");
        let (list, key) = if is_prompt { (List::Prompts, "name") } else { (List::Resources, "uri") };
        let name = required(&reference, key)?.into_owned();
        if let Some(offer) = view.catalog.local_offer(list, &name) {
            let identity = Identity::of_local_offers(list);
            take_protocol_params(&mut reference);
            return match view.admits(&identity) {
                false => self.not_found(call, list, &name),
                true if is_completion => Ok(no_completions()),
                true => Ok(Step::Act(Action {
                    policy: self.policy(&identity),
                    input: reference.into(),
                    target: Target::Offer(Arc::clone(offer)),
                    is_direct: true,
                })),
            };
        }
        let listed = view.catalog.offer(if is_prompt { list } else { List::Templates }, &name);
        let owner = listed
            .map(|offer| (&offer.upstream, offer.own_key.clone()))
            .or_else(|| self.owner_of(view, &name).filter(|_| !is_prompt));
        let Some((upstream, own_name)) = owner.filter(|(upstream, _)| view.admits_list(upstream, list))
        else {
            return self.not_found(call, list, &name);
        };
        reference.set(key, own_name);
        if !is_completion {
            return self.act_on_method(view, call, upstream, reference);
        }
        let id = &upstream.entry.id;
        Ok(self.unless_ready(call, id).unwrap_or_else(|| match self.server(id) {
            Some(server) if server.has("completions") => {
                Step::Relay { upstream: id.clone(), params: call.params.clone().with("ref", reference) }
            }
            _ => no_completions(),
        }))
    }

    /// The upstream that has `uri`, and what it is called there. If only one has resources, that one is asked.
    pub(super) fn owner_of<'a>(&'a self, view: &View<'a>, uri: &str) -> Option<(&'a Arc<Upstream>, String)> {
        let mut candidates = self.config.upstreams.iter().filter(|upstream| {
            self.config.wraps(&upstream.entry.id)
                || self.server(&upstream.entry.id).is_some_and(|server| server.has("resources"))
        });
        let only = candidates.next().filter(|_| candidates.next().is_none() && !self.lacks_catalogs());
        view.catalog.owner_of(uri).or_else(|| Some((only?, uri.to_owned())))
    }

    pub(super) fn not_found(&self, call: &Call, list: List, name: &str) -> Routed {
        match list {
            _ if self.is_patient(call) && self.lacks_catalogs() => Ok(Step::Await(Need::Catalogs)),
            _ if self.is_patient(call) && self.may_be_stale(list, call.has_asked_for_list) => {
                Ok(Step::Await(Need::Fresh(list)))
            }
            List::Prompts => Err(RpcError::invalid_params(format!("there is no prompt named {name:.200}"))),
            _ => {
                let error =
                    RpcError::new(code::RESOURCE_NOT_FOUND, format!("resource not found: {name:.200}"));
                Err(error.with_data(Object::new().with("uri", name)))
            }
        }
    }
}

fn take_protocol_params(params: &mut Object) -> Object {
    ["_meta", "requestState", "inputResponses"]
        .into_iter()
        .fold(Object::new(), |taken, key| taken.with_some(key, params.remove(key)))
}

fn no_completions() -> Step {
    Step::Reply(Ok(Object::new().with("completion", serde_json::json!({"values": []}))))
}
