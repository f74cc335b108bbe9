//! Routes prompts, resources and completions to the upstream that offers them.

use std::sync::Arc;

use super::{Grounds, Routed, Router, Step, Target, outside_profile, refuse, required};
use crate::catalog::Identity;
use crate::home::expose::Upstream;
use crate::wire::{List, Object, RpcError, code};

impl<'a> Router<'a> {
    pub(super) fn offer(&self) -> Routed {
        let call = self.call;
        let is_completion = call.method == "completion/complete";
        let mut reference = if is_completion { call.params.object("ref") } else { call.params.clone() };
        let is_prompt = call.method == "prompts/get" || reference.is("type", "ref/prompt");
        let list = if is_prompt { List::Prompts } else { List::Resources };
        let name = required(&reference, list.key())?.into_owned();
        let no_completions = || Step::Reply(Ok(Object::of("completion", serde_json::json!({"values": []}))));
        if let Some(offer) = self.catalog.local_offer(list, &name) {
            let identity = Identity::of_local_offers(list);
            take_protocol_params(&mut reference);
            return match self.view.admits(&identity) {
                false => self.outside_view(list, &name),
                true if is_completion => Ok(no_completions()),
                true => self.act(&identity, reference.into(), Target::Offer(Arc::clone(offer)), true),
            };
        }
        let listed = self.catalog.offer(if is_prompt { list } else { List::Templates }, &name);
        let owner = listed
            .map(|offer| (&offer.upstream, offer.own_key.clone()))
            .or_else(|| self.owner_of(&name).filter(|_| !is_prompt));
        let Some((upstream, own_name)) = owner else { return self.not_found(list, &name) };
        if !self.view.admits_list(upstream, list) {
            return self.outside_view(list, &name);
        }
        reference.set(list.key(), own_name);
        if !is_completion {
            return self.gated_method(upstream, reference);
        }
        let id = &upstream.entry.id;
        self.await_upstream(id)?;
        Ok(match self.upstreams.server(id).is_some_and(|server| server.has("completions")) {
            true => Step::Query { upstream: id.clone(), params: call.params.clone().with("ref", reference) },
            false => no_completions(),
        })
    }

    /// A gated request other than a tool call. The gate sees its params, less those of the protocol itself.
    pub(super) fn gated_method(&self, upstream: &Arc<Upstream>, mut judged: Object) -> Routed {
        let identity = Identity::of_method(&upstream.entry, &self.call.method);
        if !self.view.admits(&identity) {
            return Err(outside_profile(self.call, &format!("{} is outside this profile", identity.id)));
        }
        self.require_policy()?;
        self.await_upstream(&upstream.entry.id)?;
        take_protocol_params(&mut judged);
        self.act(&identity, judged.into(), Target::Upstream(Arc::clone(upstream), None), true)
    }

    /// The upstream that has `uri`, and what it is called there. If only one has resources, that one is asked.
    pub(super) fn owner_of(&self, uri: &str) -> Option<(&'a Arc<Upstream>, String)> {
        let has_resources = |id| self.upstreams.server(id).is_some_and(|server| server.has("resources"));
        let mut candidates = self.cx.config.upstreams.iter().filter(|own| has_resources(&own.entry.id));
        let only =
            candidates.next().filter(|_| candidates.next().is_none() && !self.upstreams.lacks_listings());
        self.catalog.owner_of(uri).or_else(|| Some((only?, uri.to_owned())))
    }

    /// The client is told no more than of something that does not exist.
    fn outside_view(&self, list: List, name: &str) -> Routed {
        Ok(refuse(self.call, None, Grounds::new("profile", None), self.not_found(list, name)?))
    }

    pub(super) fn not_found(&self, list: List, name: &str) -> Routed {
        self.await_listings()?;
        self.await_fresh(list)?;
        Ok(Step::from(match list {
            List::Prompts => RpcError::invalid_params(format!("there is no prompt named {name:.200}")),
            _ => RpcError::new(code::RESOURCE_NOT_FOUND, format!("resource not found: {name:.200}"))
                .with_data(Object::of("uri", name)),
        }))
    }
}

/// Takes out the params that the gate does not judge.
pub fn take_protocol_params(params: &mut Object) -> Object {
    let keys = ["_meta", "requestState", "inputResponses"];
    keys.into_iter().fold(Object::new(), |taken, key| taken.with_some(key, params.remove(key)))
}
