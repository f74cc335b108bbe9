//! What an upstream is told of us, or of the client that has it to itself.

use std::sync::Arc;

use super::Dispatcher;
use super::upstreams::Phase;
use crate::home::expose::Era;

use crate::upstream::Hello;
use crate::wire::{Peer, Revision};

impl Dispatcher {
    /// An upstream that is told of the client's roots, or stands in for us, has to be introduced to that client.
    pub(super) fn awaits_client(&self, id: &str) -> bool {
        self.options.has_one_client && self.relays_roots(id)
    }

    /// The filesystem server swaps its configured folders for the client's roots, so they are not passed by default.
    pub(super) fn relays_roots(&self, id: &str) -> bool {
        self.config.wraps(id) || self.served(id).is_some_and(|served| served.upstream.entry.roots)
    }

    pub(super) fn meet_client(&mut self, peer: &Arc<Peer>) {
        // A client may open with a modern probe and then fall back. It is the same program either way.
        if self.first_client.is_none() {
            self.first_client = Some(Arc::clone(peer));
            for id in self.ids_where(|served| served.phase == Phase::Asleep) {
                self.tend(&id);
            }
        }
    }

    /// `client` has the link to itself. A shared link declares all that we can relay, and refuses call by call.
    pub(super) fn hello(&self, id: &str, client: Option<&Peer>) -> Option<Hello> {
        let served = self.served(id)?;
        let mut capabilities = match client {
            Some(client) => client.capabilities.to_object().unwrap_or_default(),
            None => {
                let all = serde_json::json!({"sampling": {"tools": {}}, "elicitation": {"form": {}, "url": {}}, "roots": {"listChanged": true}});
                crate::wire::Json::from(all).to_object().unwrap_or_default()
            }
        };
        if !self.relays_roots(id) {
            capabilities.remove("roots");
        }
        let mimicked = client.filter(|_| self.config.wraps(id));
        if mimicked.is_none() || !self.options.has_one_client {
            super::route_wrap::without_tasks(&mut capabilities);
        }
        let revision =
            mimicked.map(|client| client.revision).or(self.server(id).map(|server| server.revision));
        let info = mimicked
            .filter(|_| self.config.settings.client_name.is_none())
            .and_then(|client| client.info.clone());
        let terms = Peer {
            revision: mimicked.map_or(Revision::LAST_LEGACY, |client| client.revision),
            capabilities: capabilities.into(),
            info: info.or_else(|| Some(self.config.settings.client_info())),
            log_level: None,
        };
        Some(Hello {
            home: self.config.home.clone(),
            launch: served.upstream.launch.clone().ok()?,
            terms,
            likely: if revision.is_some_and(|revision| !revision.is_modern()) {
                Era::Legacy
            } else {
                Era::Modern
            },
            timeout: self.start_timeout(id),
            bounds: self.config.settings.limits.bounds(),
        })
    }
}
