//! What an upstream is told of us, or of the client that has it to itself.

use std::sync::Arc;

use super::Upstreams;
use crate::dispatch::context::{Check, Context, Effect};
use crate::home::expose::Era;
use crate::upstream::Hello;
use crate::wire::scan::Tree;
use crate::wire::{Json, Object, Peer, Revision};

const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

impl Upstreams {
    /// Whether the upstream is started on the terms of the gateway's only client, and so has to wait for it.
    pub(super) fn is_introduced_to_client(&self, id: &str, cx: &Context) -> bool {
        cx.options.has_one_client && self.relays_roots(id, cx)
    }

    /// The filesystem server swaps its configured folders for the client's roots, so they are not passed by default.
    pub fn relays_roots(&self, id: &str, cx: &Context) -> bool {
        cx.config.wraps(id) || self.state(id).is_some_and(|state| state.upstream.entry.roots)
    }

    /// Tasks pass through only where no other client could ask for them, and both sides mean the same by the word.
    pub fn carries_tasks(&self, id: &str, client: &Peer, cx: &Context) -> bool {
        cx.config.wraps(id)
            && cx.options.has_one_client
            && self
                .server(id)
                .is_some_and(|server| server.revision.is_modern() == client.revision.is_modern())
    }

    /// Notes the terms of the first client. One that opens with a modern probe may fall back on other terms, and an
    /// upstream that was started on the first ones is then started again.
    pub fn meet_client(&mut self, peer: &Arc<Peer>, cx: &mut Context) {
        let has_fallen_back = self.first_client.as_ref().is_some_and(|first| first.revision.is_modern())
            && !peer.revision.is_modern();
        if self.first_client.is_some() && !has_fallen_back {
            return;
        }
        let differs = self.first_client.replace(Arc::clone(peer)).is_some_and(|probe| {
            peer.revision != Revision::LAST_LEGACY
                || Tree::of(&probe.capabilities) != Tree::of(&peer.capabilities)
        });
        for id in self.ids_where(|state| self.is_introduced_to_client(state.id(), cx)) {
            if differs && self.state(&id).is_some_and(|state| state.link.is_some()) {
                self.put_to_sleep(&id, "was started on other terms than its client's", cx);
            }
            cx.emit(Effect::Now(Check::Upstream(id)));
        }
    }

    /// `client` has the link to itself. A shared link declares all that we can relay, and refuses call by call.
    pub(super) fn hello(&self, id: &str, client: Option<&Peer>, cx: &Context) -> Option<Hello> {
        let (state, settings) = (self.state(id)?, &cx.config.settings);
        let all = || {
            let elicitation = serde_json::json!({"form": {}, "url": {}});
            Json::from(
                serde_json::json!({"sampling": {"tools": {}}, "elicitation": elicitation, "roots": {"listChanged": true}}),
            )
        };
        let mut capabilities =
            client.map_or_else(all, |client| client.capabilities.clone()).to_object().unwrap_or_default();
        if !self.relays_roots(id, cx) {
            capabilities.remove("roots");
        }
        let mimicked = client.filter(|_| cx.config.wraps(id));
        if mimicked.is_none() || !cx.options.has_one_client {
            without_tasks(&mut capabilities);
        }
        let revision =
            mimicked.map(|client| client.revision).or(state.server().map(|server| server.revision));
        let info = mimicked.filter(|_| settings.client_name.is_none()).and_then(|client| client.info.clone());
        let terms = Peer {
            revision: mimicked.map_or(Revision::LAST_LEGACY, |client| client.revision),
            capabilities: capabilities.into(),
            info: info.or_else(|| Some(settings.client_info())),
            log_level: None,
        };
        Some(Hello {
            home: cx.config.home.clone(),
            journal: cx.journal.clone(),
            launch: state.upstream.launch.clone().ok()?,
            terms,
            likely: if revision.is_none_or(Revision::is_modern) { Era::Modern } else { Era::Legacy },
            timeout: state.start_timeout(),
            bounds: settings.limits.bounds(),
        })
    }

    /// What a modern upstream is told with each request: the client's terms, less what cannot work through us.
    pub(super) fn request_terms(&self, id: &str, client: &Peer, carries_tasks: bool, cx: &Context) -> Peer {
        let mut capabilities = client.capabilities.to_object().unwrap_or_default();
        let is_wrapped = cx.config.wraps(id);
        if capabilities.remove("roots").is_some() && self.relays_roots(id, cx) {
            capabilities.set("roots", Object::new());
        }
        if !carries_tasks {
            without_tasks(&mut capabilities);
        }
        if !is_wrapped {
            capabilities.remove("extensions");
        }
        let info =
            client.info.clone().filter(|_| is_wrapped).unwrap_or_else(|| cx.config.settings.client_info());
        Peer { capabilities: capabilities.into(), info: Some(info), ..*client }
    }
}

pub fn without_tasks(capabilities: &mut Object) {
    capabilities.remove("tasks");
    capabilities.edit("extensions", |extensions| drop(extensions.remove(TASKS_EXTENSION)));
}
