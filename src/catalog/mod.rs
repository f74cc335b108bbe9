//! Everything that can be called: its names, who may see it, and how it is found.

mod definition;
mod digest;
mod identity;
mod listing;
pub mod meta;
mod naming;
mod resources;
mod search;
mod status;
mod view;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

pub use definition::{Definition, ParsedListing};
pub use identity::Identity;
pub use listing::Query;
pub use search::nearest;
pub use status::{State, UpstreamStatus};
pub use view::{UnknownProfile, View};

use crate::home::Config;
use crate::home::expose::Upstream;
use crate::home::register::LocalTool;

#[derive(Clone, Debug)]
pub enum Source {
    Local(Arc<LocalTool>),
    Upstream(Arc<Upstream>),
}

#[derive(Clone, Debug)]
pub struct Tool {
    pub identity: Identity,
    /// Its name in `tools/list`: the id, made fit for every client.
    pub listed_name: String,
    pub category: String,
    pub definition: Arc<Definition>,
    pub source: Source,
    pub is_enabled: bool,
    pub is_hot: bool,
    pub is_hidden: bool,
    /// Why a pin holds it back.
    pub held: Option<&'static str>,
}

impl Tool {
    pub fn id(&self) -> &str {
        &self.identity.id
    }

    pub fn upstream(&self) -> Option<&Arc<Upstream>> {
        match &self.source {
            Source::Upstream(upstream) => Some(upstream),
            Source::Local(_) => None,
        }
    }
}

/// What each upstream offers, in the order of the configuration.
pub type Listings = Vec<(Arc<Upstream>, Arc<ParsedListing>)>;

/// The tools of one configuration and one state of its upstreams. It never changes, so any thread may read it.
pub struct Catalog {
    pub config: Arc<Config>,
    /// Disabled and held tools too. A [`View`] has those that a caller may see.
    pub tools: Vec<Tool>,
    /// What the operator should hear of: names that were taken, schemas that clients would reject.
    pub warnings: Vec<String>,
    listings: Listings,
    by_name: HashMap<String, usize>,
    /// The wrapped upstream's tools by their own names.
    by_bare_name: HashMap<String, usize>,
    offers: OnceLock<resources::Offers>,
    digests: OnceLock<[u64; 4]>,
    index: Arc<OnceLock<search::Index>>,
}

impl Catalog {
    /// `native` are the tools that are there whatever the register says.
    pub fn new(config: Arc<Config>, native: &[Arc<LocalTool>], listings: Listings) -> Catalog {
        let local: Vec<_> = config.tools.iter().chain(native).cloned().collect();
        Catalog::of(config, &local, listings)
    }

    /// Shares the search index of `earlier` if that is of the same texts, as after a change of policy or dials.
    pub fn following(mut self, earlier: Option<&Catalog>) -> Catalog {
        let Some(earlier) = earlier else { return self };
        let is_same = |(new, old): (&Tool, &Tool)| {
            let (new_text, old_text) = (&new.definition, &old.definition);
            (&new.identity, &new.category) == (&old.identity, &old.category)
                && (Arc::ptr_eq(new_text, old_text) || new_text.json == old_text.json)
        };
        if self.tools.len() == earlier.tools.len() && self.tools.iter().zip(&earlier.tools).all(is_same) {
            self.index = Arc::clone(&earlier.index);
        }
        self
    }

    pub fn without_tools(config: Arc<Config>) -> Catalog {
        Catalog::of(config, &[], Listings::new())
    }

    fn of(config: Arc<Config>, local: &[Arc<LocalTool>], listings: Listings) -> Catalog {
        let naming::Named { tools, by_name, warnings } = naming::name_all(&config, local, &listings);
        let is_wrapped =
            |tool: &Tool| tool.upstream().is_some_and(|upstream| config.wraps(&upstream.entry.id));
        let wrapped = tools.iter().enumerate().filter(|(_, tool)| is_wrapped(tool));
        let by_bare_name = wrapped.map(|(at, tool)| (tool.definition.name.clone(), at)).collect();
        Catalog {
            config,
            tools,
            warnings,
            listings,
            by_name,
            by_bare_name,
            offers: OnceLock::new(),
            digests: OnceLock::new(),
            index: Arc::default(),
        }
    }

    /// The tool that goes by `name` in the funnel, whether or not it may be used.
    pub fn find(&self, name: &str) -> Option<&Tool> {
        self.by_name.get(name).map(|&at| &self.tools[at])
    }

    /// The wrapped upstream's tool called `name`, whether or not it may be used.
    pub fn find_wrapped(&self, name: &str) -> Option<&Tool> {
        self.by_bare_name.get(name).map(|&at| &self.tools[at])
    }

    /// A tool of `upstream` as policy sees it, whether or not it is in the catalog.
    pub fn describe(&self, upstream: &Arc<Upstream>, definition: Definition) -> Tool {
        naming::upstream_tool(&self.config, upstream, Arc::new(definition))
    }

    pub fn parsed(&self, upstream: &str) -> Option<&Arc<ParsedListing>> {
        self.listings.iter().find(|(owner, _)| owner.entry.id == upstream).map(|(_, parsed)| parsed)
    }
}
