//! Routes `resources/subscribe`, `resources/unsubscribe` and `subscriptions/listen` to the upstreams concerned.

use std::sync::Arc;

use super::Dispatcher;
use super::call::Call;
use super::route::{Need, Routed, Step, required};
use super::subscription::{ANNOUNCED, Change, Filter, MOST_SUBSCRIPTIONS, Subscription};
use crate::catalog::View;
use crate::home::expose::Upstream;
use crate::wire::{List, Object, RpcError};

impl Dispatcher {
    pub(super) fn route_subscription(&self, view: &View<'_>, call: &Call) -> Routed {
        let wrapped = self.config.wrapped.as_deref().map(|id| self.wrapped_upstream(id)).transpose()?;
        if let Some(step) = wrapped.and_then(|upstream| self.unless_ready(call, &upstream.entry.id)) {
            return Ok(step);
        }
        if call.method == "subscriptions/listen" {
            return self.route_listen(view, call, wrapped);
        }
        let uri = required(&call.params, "uri")?;
        if wrapped.is_none() && view.catalog.local_offer(List::Resources, &uri).is_some() {
            // Nothing watches it, so there will be nothing to tell.
            return Ok(Step::Reply(Ok(Object::new())));
        }
        let wanted = self.locate(view, &uri, wrapped);
        let hindrance = wanted.as_ref().and_then(|wanted| self.unless_ready(call, &wanted.upstream));
        match (wanted, hindrance) {
            (_, Some(step @ Step::Await(_))) => Ok(step),
            _ if call.method == "resources/unsubscribe" => {
                Ok(Step::Subscribe(Change::Remove(uri.into_owned())))
            }
            (Some(wanted), refusal) => Ok(refusal.unwrap_or(Step::Subscribe(Change::Add(wanted)))),
            (None, _) => self.not_found(call, List::Resources, &uri),
        }
    }

    fn route_listen(&self, view: &View<'_>, call: &Call, wrapped: Option<&Arc<Upstream>>) -> Routed {
        let asked: Object = call
            .params
            .read("notifications")
            .ok_or_else(|| RpcError::invalid_params(r#"the params need "notifications", an object"#))?;
        let uris: Vec<String> = asked.read("resourceSubscriptions").unwrap_or_default();
        if !uris.is_empty() && self.is_patient(call) && wrapped.is_none() && self.lacks_catalogs() {
            return Ok(Step::Await(Need::Catalogs));
        }
        let offers = |upstream: &str, capability, feature| {
            self.server(upstream).is_some_and(|server| server.offers(capability, feature))
        };
        let resources: Vec<Subscription> = uris
            .iter()
            .take(MOST_SUBSCRIPTIONS)
            .filter_map(|uri| self.locate(view, uri, wrapped))
            .filter(|wanted| offers(&wanted.upstream, "resources", "subscribe"))
            .collect();
        if let Some(step @ Step::Await(_)) =
            resources.iter().find_map(|wanted| self.unless_ready(call, &wanted.upstream))
        {
            return Ok(step);
        }
        let is_honoured = |list: &List| {
            asked.flag(&list.filter())
                && wrapped.is_none_or(|upstream| offers(&upstream.entry.id, list.capability(), "listChanged"))
        };
        Ok(Step::Listen(Filter { lists: ANNOUNCED.into_iter().filter(is_honoured).collect(), resources }))
    }

    /// Where `uri` is, if the caller may see it.
    fn locate(&self, view: &View<'_>, uri: &str, wrapped: Option<&Arc<Upstream>>) -> Option<Subscription> {
        let (upstream, own_uri) = match wrapped {
            Some(upstream) => (upstream, uri.to_owned()),
            None => self.owner_of(view, uri)?,
        };
        view.admits_list(upstream, List::Resources).then(|| Subscription {
            uri: uri.to_owned(),
            upstream: upstream.entry.id.clone(),
            own_uri,
        })
    }
}
