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
mod tool;
mod view;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

pub use definition::{Definition, ParsedListing};
pub use identity::Identity;
pub use listing::Query;
pub use search::nearest;
pub use status::{State, UpstreamStatus};
pub use tool::{Source, Tool};
pub use view::View;

use crate::home::Config;
use crate::home::expose::Upstream;
use crate::home::register::LocalTool;
use crate::wire::List;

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
    /// For each [`List`].
    offers: [resources::Offers; 4],
    /// Built by the first search.
    index: OnceLock<search::Index>,
}

impl Catalog {
    /// `native` are the tools that are there whatever the register says.
    pub fn new(config: Arc<Config>, native: &[Arc<LocalTool>], listings: Listings) -> Catalog {
        let mut tools = Vec::from_iter(config.tools.iter().chain(native).map(Tool::of_local));
        for (upstream, parsed) in &listings {
            let filter: Option<HashSet<&String>> =
                upstream.entry.tool_filter.as_ref().map(HashSet::from_iter);
            let served =
                parsed.tools.iter().filter(|tool| filter.as_ref().is_none_or(|own| own.contains(&tool.name)));
            tools.extend(served.map(|tool| Tool::of_upstream(&config, upstream, tool)));
        }
        let (mut warnings, mut by_bare_name) = (Vec::new(), HashMap::new());
        let by_name = naming::assign(&mut tools, &mut warnings);
        for (at, tool) in tools.iter_mut().enumerate() {
            tool.read_dials(&config);
            if let Some(flaw) = tool.is_hot.then(|| tool.definition.flaw()).flatten() {
                warnings.push(format!("{} is kept out of tools/list: {flaw}", tool.id()));
            }
            if tool.upstream().is_some_and(|upstream| config.wraps(&upstream.entry.id)) {
                by_bare_name.insert(tool.definition.name.clone(), at);
            }
        }
        let offers = List::ALL.map(|list| resources::Offers::merge(&config, &listings, list));
        Catalog { config, tools, warnings, listings, by_name, by_bare_name, offers, index: OnceLock::new() }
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
        let mut tool = Tool::of_upstream(&self.config, upstream, &Arc::new(definition));
        tool.read_dials(&self.config);
        tool
    }

    pub fn parsed(&self, upstream: &str) -> Option<&Arc<ParsedListing>> {
        self.listings.iter().find(|(owner, _)| owner.entry.id == upstream).map(|(_, parsed)| parsed)
    }
}
