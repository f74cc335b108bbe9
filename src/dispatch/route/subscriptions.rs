//! Routes `resources/subscribe`, `resources/unsubscribe` and `subscriptions/listen` to the upstreams concerned.

use std::sync::Arc;

use super::{Need, Routed, Router, Step, required};
use crate::dispatch::subscriptions::{Filter, MOST_SUBSCRIPTIONS, Subscription};
use crate::home::expose::Upstream;
use crate::wire::{List, Object, RpcError};

impl Router<'_> {
    pub(super) fn subscription(&self) -> Routed {
        let wrapped = self.cx.config.wrapped.as_deref().map(|id| self.wrapped_upstream(id)).transpose()?;
        if let Some(step) = wrapped.and_then(|upstream| self.unless_ready(&upstream.entry.id)) {
            return Ok(step);
        }
        if self.call.method == "subscriptions/listen" {
            return self.listen(wrapped);
        }
        let uri = required(&self.call.params, "uri")?;
        if wrapped.is_none() && self.catalog.local_offer(List::Resources, &uri).is_some() {
            // Nothing watches it, so there will be nothing to tell.
            return Ok(Step::Reply(Ok(Object::new())));
        }
        let wanted = self.locate(&uri, wrapped);
        let not_ready = wanted.as_ref().and_then(|wanted| self.unless_ready(&wanted.upstream));
        match (wanted, not_ready) {
            (_, Some(step @ Step::Await(_))) => Ok(step),
            _ if self.call.method == "resources/unsubscribe" => Ok(Step::Unsubscribe(uri.into_owned())),
            (Some(wanted), refusal) => Ok(refusal.unwrap_or(Step::Subscribe(wanted))),
            (None, _) => self.not_found(List::Resources, &uri),
        }
    }

    fn listen(&self, wrapped: Option<&Arc<Upstream>>) -> Routed {
        let asked: Option<Object> = self.call.params.read("notifications");
        let asked =
            asked.ok_or_else(|| RpcError::invalid_params(r#"the params need "notifications", an object"#))?;
        let uris: Vec<String> = asked.read("resourceSubscriptions").unwrap_or_default();
        if !uris.is_empty() && wrapped.is_none() && self.awaits_listings() {
            return Ok(Step::Await(Need::Listings));
        }
        let offers = |upstream: &str, capability, feature| {
            self.upstreams.server(upstream).is_some_and(|server| server.offers(capability, feature))
        };
        let resources: Vec<Subscription> = uris
            .iter()
            .take(MOST_SUBSCRIPTIONS)
            .filter_map(|uri| self.locate(uri, wrapped))
            .filter(|wanted| offers(&wanted.upstream, "resources", "subscribe"))
            .collect();
        if let Some(step @ Step::Await(_)) =
            resources.iter().find_map(|wanted| self.unless_ready(&wanted.upstream))
        {
            return Ok(step);
        }
        let is_honoured = |list: &List| {
            asked.flag(&list.filter())
                && wrapped.is_none_or(|upstream| offers(&upstream.entry.id, list.capability(), "listChanged"))
        };
        Ok(Step::Listen(Filter {
            lists: List::ANNOUNCED.into_iter().filter(is_honoured).collect(),
            resources,
        }))
    }

    /// Where `uri` is, if the caller may see it.
    fn locate(&self, uri: &str, wrapped: Option<&Arc<Upstream>>) -> Option<Subscription> {
        let (upstream, own_uri) = match wrapped {
            Some(upstream) => (upstream, uri.to_owned()),
            None => self.owner_of(uri)?,
        };
        let wanted = Subscription { uri: uri.to_owned(), upstream: upstream.entry.id.clone(), own_uri };
        self.view.admits_list(upstream, List::Resources).then_some(wanted)
    }
}
