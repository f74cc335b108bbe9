//! Routes `resources/subscribe`, `resources/unsubscribe` and `subscriptions/listen` to the upstreams concerned.

use std::sync::Arc;

use super::{Routed, Router, Step, invalid, required};
use crate::dispatch::subscriptions::{MOST_SUBSCRIPTIONS, Subscription};
use crate::home::expose::Upstream;
use crate::wire::{List, Object};

impl Router<'_> {
    pub(super) fn subscription(&self) -> Routed {
        let wrapped = self.cx.config.wrapped.as_deref().map(|id| self.await_wrapped(id)).transpose()?;
        if self.call.method == "subscriptions/listen" {
            return self.listen(wrapped);
        }
        let uri = required(&self.call.params, "uri")?;
        if wrapped.is_none() && self.catalog.local_offer(List::Resources, &uri).is_some() {
            // Nothing watches it, so there will be nothing to tell.
            return Ok(Step::Reply(Ok(Object::new())));
        }
        match self.locate(&uri, wrapped).map(|wanted| (self.await_upstream(&wanted.upstream), wanted)) {
            Some((Err(wait @ Step::Await(_)), _)) => Err(wait),
            _ if self.call.method == "resources/unsubscribe" => Ok(Step::Unsubscribe(uri.into_owned())),
            Some((ready, wanted)) => ready.map(|()| Step::Subscribe(wanted)),
            None => self.not_found(List::Resources, &uri),
        }
    }

    fn listen(&self, wrapped: Option<&Arc<Upstream>>) -> Routed {
        let Some(asked) = self.call.params.read::<Object>("notifications") else {
            return invalid(r#"the params need "notifications", an object"#);
        };
        let uris: Vec<String> = asked.read("resourceSubscriptions").unwrap_or_default();
        if !uris.is_empty() && wrapped.is_none() {
            self.await_listings()?;
        }
        let offers = |upstream: &str, capability, feature| {
            self.upstreams.server(upstream).is_some_and(|server| server.offers(capability, feature))
        };
        let located = uris.iter().take(MOST_SUBSCRIPTIONS).filter_map(|uri| self.locate(uri, wrapped));
        let resources = Vec::from_iter(located.filter(|own| offers(&own.upstream, "resources", "subscribe")));
        if let Err(wait @ Step::Await(_)) =
            resources.iter().try_for_each(|own| self.await_upstream(&own.upstream))
        {
            return Err(wait);
        }
        let is_honoured = |list: &List| {
            asked.flag(&list.filter())
                && wrapped.is_none_or(|upstream| offers(&upstream.entry.id, list.capability(), "listChanged"))
        };
        Ok(Step::Listen(List::ANNOUNCED.into_iter().filter(is_honoured).collect(), resources))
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
