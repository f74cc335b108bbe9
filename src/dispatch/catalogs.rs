//! Keeps the catalog, and the policy of each tool, in step with the configuration and the upstreams.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Context, Upstreams, record};
use crate::catalog::{Catalog, Identity};
use crate::gate::ToolPolicy;
use crate::home::Config;
use crate::wire::List;
use crate::{manage, os};

#[derive(Default)]
pub struct Catalogs {
    /// `None` from a change until it is next needed.
    latest: Option<Arc<Catalog>>,
    /// By tool id, each worked out at the tool's first call.
    policies: RefCell<HashMap<String, Arc<ToolPolicy>>>,

    /// Something has changed since clients were last told.
    is_unannounced: bool,
    /// An upstream's tools have changed, which matters to a searching agent even if `tools/list` has not.
    has_other_tools: bool,
    announced_digests: Option<[u64; 4]>,
    shown_warnings: HashSet<String>,
}

impl Catalogs {
    pub fn invalidate(&mut self, has_other_tools: bool) {
        (self.latest, self.is_unannounced) = (None, true);
        self.has_other_tools |= has_other_tools;
        self.policies.get_mut().clear();
    }

    /// The catalog as things stand. No call is routed by an older one.
    pub fn current(&mut self, upstreams: &Upstreams, cx: &Context) -> Arc<Catalog> {
        Arc::clone(self.latest.get_or_insert_with(|| {
            let native = if cx.options.overrides.given.is_some() { &[] } else { manage::tools() };
            Arc::new(Catalog::new(Arc::clone(&cx.config), native, upstreams.listings()))
        }))
    }

    pub fn policy(&self, config: &Config, tool: &Identity) -> Arc<ToolPolicy> {
        let mut policies = self.policies.borrow_mut();
        // A tool that a wrapped upstream did not list may have the id of one that it did.
        if let Some(policy) = policies.get(&tool.id).filter(|policy| *policy.identity == *tool) {
            return Arc::clone(policy);
        }
        let policy = Arc::new(ToolPolicy::new(config, tool));
        if record::has_room_for(&tool.id, policies.len()) {
            policies.insert(tool.id.clone(), Arc::clone(&policy));
        }
        policy
    }

    /// The lists that have changed since clients were last told. Also prints the catalog's new warnings.
    pub fn take_changes(&mut self, upstreams: &Upstreams, cx: &Context) -> Vec<List> {
        if !self.is_unannounced || upstreams.is_reading_caches() {
            return Vec::new();
        }
        self.is_unannounced = false;
        let catalog = self.current(upstreams, cx);
        let is_new = |warning: &&String| !cx.options.is_quiet && !self.shown_warnings.contains(*warning);
        catalog.warnings.iter().filter(is_new).for_each(os::note);
        self.shown_warnings = catalog.warnings.iter().cloned().collect();
        let (new, has_other_tools) =
            (List::ALL.map(|list| catalog.digest(list)), std::mem::take(&mut self.has_other_tools));
        let Some(old) = self.announced_digests.replace(new) else { return Vec::new() };
        let differs = |list: List| old[list as usize] != new[list as usize];
        let has_changed = |list: &List| match list {
            List::Tools => differs(List::Tools) || has_other_tools,
            List::Prompts => differs(List::Prompts),
            List::Resources | List::Templates => differs(List::Resources) || differs(List::Templates),
        };
        List::ANNOUNCED.into_iter().filter(has_changed).collect()
    }
}
