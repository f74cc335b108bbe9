//! Tells whether a list that clients may have read is the same in another catalog.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Catalog, View};
use crate::wire::{Json, List};

impl Catalog {
    /// The first call reads every list, so it is made where the catalog is built.
    pub fn digest(&self, list: List) -> u64 {
        self.digests.get_or_init(|| List::ALL.map(|list| self.work_out_digest(list)))[list as usize]
    }

    fn work_out_digest(&self, list: List) -> u64 {
        let mut digest = DefaultHasher::new();
        // A client under a profile sees less than the whole, and that can change while the whole stays as it is.
        format!("{:?}", self.config.settings.profiles).hash(&mut digest);
        match &self.config.wrapped {
            Some(upstream) => upstream.hash(&mut digest),
            None => {
                View::whole(self).items(list).into_iter().for_each(|item| Json::from(item).hash(&mut digest))
            }
        }
        if list == List::Tools {
            let held: Vec<&str> =
                self.tools.iter().filter(|tool| tool.held.is_some()).map(|tool| tool.id()).collect();
            (self.config.toolbox_digest, held).hash(&mut digest);
        }
        digest.finish()
    }
}
