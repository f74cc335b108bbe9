//! The configuration as it is now, for any thread but the dispatcher, which is told of each change.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::stamp::Sources;
use super::{Config, Home, Overrides, seed};
use crate::common::lock;

/// A configuration, and the stamps of the files that it was read from.
struct Loaded {
    config: Arc<Config>,
    sources: Sources,
}

pub struct Live {
    home: Home,
    overrides: Overrides,
    /// Held only to clone or replace its contents, so that threads can check the files in parallel.
    loaded: Mutex<Arc<Loaded>>,
    reloading: Mutex<()>,
    on_change: Box<dyn Fn(Arc<Config>) + Send + Sync>,
}

impl Live {
    /// Seeds the home if it is new, and loads it. `on_change` hears of later versions, in order.
    pub fn open(
        home: Home,
        overrides: Overrides,
        on_change: impl Fn(Arc<Config>) + Send + Sync + 'static,
    ) -> Live {
        seed::once(&home);
        let (config, sources) = Config::load(&home, &overrides, None);
        let loaded = Mutex::new(Arc::new(Loaded { config: Arc::new(config), sources }));
        Live { home, overrides, loaded, reloading: Mutex::new(()), on_change: Box::new(on_change) }
    }

    /// The version last loaded.
    pub fn last(&self) -> Arc<Config> {
        Arc::clone(&lock(&self.loaded).config)
    }

    /// The version that is on disk. If that is new, `on_change` is called first.
    pub fn current(&self) -> Arc<Config> {
        let loaded = self.loaded();
        if loaded.sources.may_have_changed() { self.reload() } else { Arc::clone(&loaded.config) }
    }

    fn reload(&self) -> Arc<Config> {
        let _alone = lock(&self.reloading);
        let old = self.loaded();
        let (config, sources) = Config::load(&self.home, &self.overrides, Some(&old.config));
        let is_new = sources.digest() != old.sources.digest() || config.problems != old.config.problems;
        let config = if is_new { Arc::new(config) } else { Arc::clone(&old.config) };
        // First, or another thread could see the new stamps and send its call ahead of the reload.
        if is_new {
            (self.on_change)(Arc::clone(&config));
        }
        *lock(&self.loaded) = Arc::new(Loaded { config: Arc::clone(&config), sources });
        config
    }

    fn loaded(&self) -> Arc<Loaded> {
        Arc::clone(&lock(&self.loaded))
    }

    /// Every path that the configuration depends on, whether or not something is there.
    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.loaded().sources.paths().map(PathBuf::from).collect()
    }
}
