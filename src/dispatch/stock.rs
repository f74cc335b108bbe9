//! What each upstream offers, kept up to date.

use std::sync::Arc;

use super::Dispatcher;
use super::event::{Event, Job, Report};
use super::link::LinkId;
use super::upstreams::Phase;
use crate::catalog::ParsedListing;
use crate::common::{Cancel, workers};
use crate::home::expose::{Endpoint, Launch};
use crate::os;
use crate::upstream::{RawListing, Server, StartError};
use crate::wire::{List, Object};

/// An raw_listing, and its tools read for the catalog.
#[derive(Clone)]
pub struct CachedListing {
    pub raw_listing: Arc<RawListing>,
    pub parsed: Arc<ParsedListing>,
}

impl CachedListing {
    pub fn new(raw_listing: RawListing, launch: &Launch) -> CachedListing {
        let mut parsed =
            ParsedListing::new(raw_listing.server.rest.read("instructions"), |list| raw_listing.items(list));
        parsed.tools.retain(|tool| !mirrors_arguments(launch, &raw_listing.server) || tool.mirrors.is_ok());
        CachedListing { raw_listing: Arc::new(raw_listing), parsed: Arc::new(parsed) }
    }
}

/// Whether arguments go into HTTP headers on this connection, so that a tool with faulty marks cannot be called.
pub fn mirrors_arguments(launch: &Launch, server: &Server) -> bool {
    matches!(launch.endpoint, Endpoint::Remote(_)) && server.revision.is_modern()
}

impl Dispatcher {
    /// What the upstream said of itself when it was last listed.
    pub(super) fn server(&self, id: &str) -> Option<&Server> {
        Some(&self.served(id)?.stock.as_ref()?.raw_listing.server)
    }

    pub(super) fn on_connected(&mut self, link: LinkId) {
        if let Some(id) =
            self.links.get(&link).filter(|link| link.owner.is_none()).map(|link| link.upstream.clone())
        {
            self.served_mut(&id).into_iter().for_each(|served| served.stale.extend(List::ALL));
            self.list_stale(&id);
        }
    }

    pub(super) fn mark_stale(&mut self, id: &str, list: List) {
        if let Some(served) = self.served_mut(id).filter(|served| served.link.is_some()) {
            served.stale.insert(list);
            self.list_stale(id);
        }
    }

    /// Tools go first and alone, so that a server that is slow about its other lists can be called meanwhile.
    pub(super) fn list_stale(&mut self, id: &str) {
        let (is_wrapped, timeout) = (self.config.wraps(id), self.request_timeout(id));
        let Some(served) =
            self.upstreams.iter_mut().find(|served| served.id() == id && served.listing.is_none())
        else {
            return;
        };
        let Some((link, connection)) =
            served.link.and_then(|link| Some((link, Arc::clone(self.links.get(&link)?.connection()?))))
        else {
            return;
        };
        served.stale.retain(|list| *list == List::Tools || !is_wrapped);
        let lists = if served.stale.remove(&List::Tools) {
            vec![List::Tools]
        } else {
            served.stale.drain().collect()
        };
        let (false, Ok(launch)) = (lists.is_empty(), served.upstream.launch.clone()) else { return };
        let (guard, cancel) = Cancel::new();
        served.listing = Some((lists.clone(), guard));

        let (home, most, known) = (
            self.config.home.clone(),
            self.config.settings.limits.tools_per_upstream.get(),
            served.stock.clone(),
        );
        let failure =
            StartError::Failed("could not be listed: the gateway found no thread for it".to_owned());
        self.jobs.push(Job {
            on_failure: Event::Link(link, Report::Connected(Err(failure))),
            run: Box::new(move |_| {
                let mut raw_listing = known.as_ref().map_or_else(
                    || RawListing::empty(connection.server.clone()),
                    |known| RawListing::clone(&known.raw_listing),
                );
                raw_listing.server = connection.server.clone();
                let failures: Vec<String> = lists
                    .iter()
                    .filter_map(|list| raw_listing.refresh(*list, &connection, timeout, most, &cancel).err())
                    .collect();
                let stock = known.filter(|known| *known.raw_listing == raw_listing).unwrap_or_else(|| {
                    if failures.len() < lists.len() {
                        raw_listing.remember(&home, &launch);
                    }
                    CachedListing::new(raw_listing, &launch)
                });
                Event::Link(link, Report::Listed { stock, failure: failures.into_iter().next() })
            }),
        });
    }

    pub(super) fn on_listed(&mut self, link: LinkId, stock: CachedListing, failure: Option<String>) {
        let Some(id) = self.links.get(&link).map(|link| link.upstream.clone()) else { return };
        let (is_wrapped, now) = (self.config.wraps(&id), self.now);
        let Some(served) = self.served_mut(&id) else { return };
        let is_first = matches!(served.phase, Phase::Starting(_));
        served.listing = None;
        if let Some(cause) = failure {
            // A wrap needs no catalog to pass calls on.
            if is_first && !is_wrapped {
                return self.on_link_failed(link, StartError::Failed(cause));
            }
            os::note(format_args!("the upstream {id:?} {cause}"));
            served.last_error = Some(cause);
        }
        let (tools, revision) = (stock.parsed.tools.len(), stock.raw_listing.server.revision);
        let old = served.stock.replace(stock.clone());
        if is_first {
            (served.phase, served.last_used) = (Phase::Up(now), now);
            self.record_upstream(&id, "connect", || {
                Object::new().with("tools", tools).with("revision", revision.as_str())
            });
        }
        if old.as_ref().is_none_or(|old| !Arc::ptr_eq(&old.parsed, &stock.parsed)) {
            let has_other_tools = old.as_ref().is_some_and(|old| {
                old.raw_listing.items(List::Tools) != stock.raw_listing.items(List::Tools)
            });
            self.announcer.tool_changes += u64::from(has_other_tools && !is_wrapped);
            self.forget_catalog();
            old.into_iter().for_each(workers::discard);
        }
        self.should_wake = true;
        self.tend(&id);
    }
}
