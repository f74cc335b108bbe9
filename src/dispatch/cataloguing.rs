//! Keeps the catalog in step with the configuration and the upstreams, without a large one holding up calls.

use std::sync::Arc;

use super::Dispatcher;
use super::call::Call;
use super::event::{Event, Job};
use super::route::{Need, Step};
use crate::catalog::{Catalog, Listings};
use crate::common::workers;
use crate::manage;
use crate::wire::List;

/// Naming this many tools, prompts and resources takes about a millisecond. More are left to a job.
const BUILT_AT_ONCE: usize = 600;

#[derive(Default)]
pub struct Cataloguer {
    latest: Option<Arc<Catalog>>,
    /// Something has changed since the last build began.
    is_outdated: bool,
    is_building: bool,
}

impl Cataloguer {
    fn replace(&mut self, catalog: Option<Arc<Catalog>>) {
        let old = std::mem::replace(&mut self.latest, catalog);
        old.filter(|old| old.size() > BUILT_AT_ONCE).into_iter().for_each(workers::discard);
    }
}

impl Dispatcher {
    pub(super) fn forget_catalog(&mut self) {
        self.cataloguer.is_outdated = true;
        self.policies.get_mut().clear();
        self.announcer.is_due = true;
        self.should_wake = true;
    }

    /// The catalog as things stand, or `None` while a job builds it.
    pub(super) fn catalog(&mut self) -> Option<Arc<Catalog>> {
        if !self.cataloguer.is_building && std::mem::take(&mut self.cataloguer.is_outdated) {
            let (config, listings) = (Arc::clone(&self.config), self.listings());
            let size = Catalog::size_of(&config, &listings);
            let native = if self.options.overrides.given.is_some() { &[] } else { manage::tools() };
            let earlier = self.cataloguer.latest.clone();
            let build = move || {
                let catalog = Catalog::new(config, native, listings).following(earlier.as_deref());
                // Worked out here, it is ready when the dispatcher asks.
                catalog.digest(List::Tools);
                Arc::new(catalog)
            };
            if size <= BUILT_AT_ONCE || self.cataloguer.latest.is_none() {
                self.cataloguer.replace(Some(build()));
            } else {
                self.cataloguer.is_building = true;
                self.jobs.push(Job {
                    run: Box::new(|_| Event::Built(Some(build()))),
                    on_failure: Event::Built(None),
                });
            }
        }
        self.cataloguer.latest.clone().filter(|_| !self.cataloguer.is_building)
    }

    /// After a job has failed there is no catalog, and the next is built at once.
    pub(super) fn on_built(&mut self, catalog: Option<Arc<Catalog>>) {
        self.cataloguer.is_building = false;
        self.cataloguer.is_outdated |= catalog.is_none();
        self.should_wake = true;
        self.cataloguer.replace(catalog);
    }

    /// Lets a call of a tool that is still what it was go ahead of the build. Everything else waits.
    pub(super) fn route_ahead(&self, call: &Call) -> Step {
        let name = match &call.inner {
            Some(Ok(inner)) => Some(inner.name.as_str().into()),
            _ => call.params.str("name").filter(|_| call.method == "tools/call"),
        };
        let latest = self.cataloguer.latest.as_ref().zip(name);
        let excerpt = latest
            .and_then(|(latest, name)| latest.excerpt(&name, Arc::clone(&self.config), &self.listings()));
        match excerpt.map(|excerpt| self.route(&Arc::new(excerpt), call)) {
            Some(Ok(step @ Step::Act(_))) => step,
            _ => Step::Await(Need::Caches),
        }
    }

    fn listings(&self) -> Listings {
        let stocked =
            self.upstreams.iter().filter_map(|served| Some((&served.upstream, served.stock.as_ref()?)));
        stocked.map(|(upstream, stock)| (Arc::clone(upstream), Arc::clone(&stock.parsed))).collect()
    }
}
