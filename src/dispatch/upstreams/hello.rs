//! What an upstream is told of us, or of the client that has it to itself.

use std::sync::Arc;

use serde_json::json;

use super::{Link, UpstreamState, Upstreams};
use crate::dispatch::Context;
use crate::home::expose::Era;
use crate::upstream::Hello;
use crate::wire::scan::Tree;
use crate::wire::{Json, Object, Peer, Revision};

const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

impl Upstreams {
    pub fn relays_roots(&self, link: &Link, cx: &Context) -> bool {
        self.get(&link.upstream).is_some_and(|state| state.relays_roots(cx))
    }

    /// Notes the terms of the first client. One that opens with a modern probe may fall back on other terms, and an
    /// upstream that was started on the first ones is then started again.
    pub fn note_first_client(&mut self, peer: &Arc<Peer>, cx: &mut Context) {
        let has_fallen_back = |first: &Peer| first.revision.is_modern() && !peer.revision.is_modern();
        if !cx.first_client.as_deref().is_none_or(has_fallen_back) {
            return;
        }
        let differs = cx.first_client.replace(Arc::clone(peer)).is_some_and(|probe| {
            peer.revision != Revision::LAST_LEGACY
                || Tree::of(&probe.capabilities) != Tree::of(&peer.capabilities)
        });
        for state in &mut self.states {
            if state.needs_client(cx) {
                if differs && state.shared_link().is_some() {
                    state.stop("was started on other terms than its client's", cx);
                }
                state.check_soon(cx);
            }
        }
    }
}

impl UpstreamState {
    /// Whether it is started on the terms of the gateway's only client, and so has to wait for that client.
    pub(super) fn needs_client(&self, cx: &Context) -> bool {
        cx.options.has_one_client && self.relays_roots(cx)
    }

    /// The filesystem server swaps its configured folders for the client's roots, so they are not passed by default.
    fn relays_roots(&self, cx: &Context) -> bool {
        cx.config.wraps(self.id()) || self.entry().roots
    }

    /// Tasks pass through only where no other client could ask for them, and both sides mean the same by the word.
    pub fn carries_tasks(&self, client: &Peer, cx: &Context) -> bool {
        cx.config.wraps(self.id())
            && cx.options.has_one_client
            && self.server().is_some_and(|server| server.revision.is_modern() == client.revision.is_modern())
    }

    /// `client` has the link to itself. A shared link declares all that we can relay, and refuses call by call.
    pub(super) fn hello(&self, client: Option<&Peer>, cx: &Context) -> Option<Hello> {
        let mut capabilities = match client {
            Some(client) => client.capabilities.fields(),
            None => Object::of("elicitation", json!({"form": {}, "url": {}}))
                .with("roots", json!({"listChanged": true}))
                .with("sampling", json!({"tools": {}})),
        };
        if !self.relays_roots(cx) {
            capabilities.remove("roots");
        }
        let (wrap_client, settings) = (client.filter(|_| cx.config.wraps(self.id())), &cx.config.settings);
        if wrap_client.is_none() || !cx.options.has_one_client {
            without_tasks(&mut capabilities);
        }
        let revision = wrap_client.map(|client| client.revision);
        let likely = revision.or(self.server().map(|server| server.revision));
        let info =
            wrap_client.filter(|_| settings.client_name.is_none()).and_then(|client| client.info.clone());
        Some(Hello {
            home: cx.config.home.clone(),
            journal: cx.journal.clone(),
            launch: self.upstream.launch.clone().ok()?,
            terms: Peer {
                revision: revision.unwrap_or(Revision::LAST_LEGACY),
                capabilities: Json::from(capabilities),
                info: info.or_else(|| Some(settings.client_info())),
                log_level: None,
            },
            likely: if likely.is_none_or(Revision::is_modern) { Era::Modern } else { Era::Legacy },
            timeout: self.start_timeout(),
            bounds: settings.limits.bounds(),
        })
    }

    /// What a modern upstream is told with each request: the client's terms, less what cannot work through us.
    pub(super) fn request_terms(&self, client: &Peer, carries_tasks: bool, cx: &Context) -> Peer {
        let (mut capabilities, mut info) = (client.capabilities.fields(), client.info.clone());
        if capabilities.remove("roots").is_some() && self.relays_roots(cx) {
            capabilities.set("roots", Object::new());
        }
        if !carries_tasks {
            without_tasks(&mut capabilities);
        }
        if !cx.config.wraps(self.id()) {
            capabilities.remove("extensions");
            info = None;
        }
        let info = info.or_else(|| Some(cx.config.settings.client_info()));
        Peer { capabilities: capabilities.into(), info, ..*client }
    }
}

pub fn without_tasks(capabilities: &mut Object) {
    capabilities.remove("tasks");
    capabilities.edit("extensions", |extensions| drop(extensions.remove(TASKS_EXTENSION)));
}
