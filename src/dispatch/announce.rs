//! Tells clients when a list that they may have read has changed.

use std::collections::HashSet;

use super::Dispatcher;
use super::call::Stage;
use crate::os;
use crate::wire::{List, Message, Object};

/// Notices when a list that clients may have read is no longer the same.
#[derive(Default)]
pub struct Announcer {
    pub is_due: bool,
    /// Counts changes to upstreams' tools, which matter to a searching agent even if `tools/list` stays as it is.
    pub tool_changes: u64,
    digests: Option<[(u64, u64); 4]>,
    warnings: HashSet<String>,
}

impl Dispatcher {
    /// Tells every client that has a way to hear it that `list` has changed.
    pub(super) fn announce(&mut self, list: List) {
        let notice = Message::notification(&list.notice(), Object::new());
        for session in self.sessions.values_mut().filter(|session| session.peer.is_some()) {
            session.push(notice.clone());
        }
        for call in self.listeners.iter().filter_map(|id| self.calls.get(id)) {
            if matches!(&call.stage, Stage::Listening(filter) if filter.lists.contains(&list)) {
                self.tell_listener(call, &list.notice(), Object::new());
            }
        }
    }

    pub(super) fn announce_changes(&mut self) {
        if self.is_recalling() || !self.announcer.is_due {
            return;
        }
        let Some(catalog) = self.catalog() else { return };
        self.announcer.is_due = false;
        catalog
            .warnings
            .iter()
            .filter(|warning| !self.announcer.warnings.contains(*warning))
            .for_each(os::note);
        self.announcer.warnings = catalog.warnings.iter().cloned().collect();
        let digests = List::ALL.map(|list| {
            let tool_changes = if list == List::Tools { self.announcer.tool_changes } else { 0 };
            (catalog.digest(list), tool_changes)
        });
        let Some(old) = self.announcer.digests.replace(digests) else { return };
        let has_changed = |list: List| old[list as usize] != digests[list as usize];
        for list in [List::Tools, List::Prompts, List::Resources] {
            if has_changed(list) || (list == List::Resources && has_changed(List::Templates)) {
                self.announce(list);
            }
        }
    }
}
