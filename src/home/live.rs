//! The configuration as it is now, for any thread but the dispatcher, which is told of each change.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::stamp::Sources;
use super::{Config, Home, Overrides, seed};
use crate::common::lock;

pub struct Live {
    home: Home,
    overrides: Overrides,
    loaded: Mutex<(Arc<Config>, Sources)>,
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
        Live {
            home,
            overrides,
            loaded: Mutex::new((Arc::new(config), sources)),
            on_change: Box::new(on_change),
        }
    }

    /// The version last loaded.
    pub fn last(&self) -> Arc<Config> {
        Arc::clone(&lock(&self.loaded).0)
    }

    /// The version that is on disk. If that is new, `on_change` has returned by the time that this does.
    pub fn current(&self) -> Arc<Config> {
        let (config, sources) = &mut *lock(&self.loaded);
        if sources.may_have_changed() {
            let (new_config, new_sources) = Config::load(&self.home, &self.overrides, Some(config));
            if std::mem::replace(sources, new_sources).digest() != sources.digest() {
                *config = Arc::new(new_config);
                (self.on_change)(Arc::clone(config));
            }
        }
        Arc::clone(config)
    }

    /// Every path that the configuration depends on, whether or not something is there.
    pub(super) fn paths(&self) -> Vec<PathBuf> {
        lock(&self.loaded).1.paths().map(PathBuf::from).collect()
    }
}
