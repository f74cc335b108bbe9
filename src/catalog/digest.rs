//! Tells whether a list that clients may have read is the same in another catalog.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Catalog, View};
use crate::wire::{Json, List};

impl Catalog {
    pub fn digest(&self, list: List) -> u64 {
        let mut digest = DefaultHasher::new();
        // A client under a profile sees less than the whole, and that can change while the whole stays as it is.
        format!("{:?}", self.config.settings.profiles).hash(&mut digest);
        self.config.wrapped.hash(&mut digest);
        if self.config.wrapped.is_none() {
            Json::from(View::whole(self).items(list)).hash(&mut digest);
        }
        if list == List::Tools {
            self.config.toolbox_digest.hash(&mut digest);
            self.tools.iter().filter(|tool| tool.held.is_some()).for_each(|tool| tool.id().hash(&mut digest));
        }
        digest.finish()
    }
}
