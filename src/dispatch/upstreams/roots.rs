//! A server may limit itself to the client's roots, so its first tool call waits until it has them.

use std::time::{Duration, Instant};

use super::{LinkId, UpstreamState, Upstreams};
use crate::dispatch::context::{Check, Context, Effect};

/// For a client that never answers.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// A server does not say when it has taken up the answer. The filesystem server looks at each folder first.
const TIME_TO_APPLY: Duration = Duration::from_millis(100);

impl UpstreamState {
    pub(super) fn awaits_roots(&self, now: Instant) -> bool {
        self.first_roots.is_some_and(|(_, until)| now < until)
    }
}

impl Upstreams {
    /// The upstream on `link` has asked for roots, and the question is on its way to the client.
    pub fn on_roots_asked(&mut self, link: LinkId, cx: &mut Context) {
        let is_first = |state: &&mut UpstreamState| state.first_roots.is_none_or(|(asked, _)| asked != link);
        if let Some(state) = self.states.iter_mut().find(|state| state.link == Some(link)).filter(is_first) {
            state.first_roots = Some((link, cx.now + LONGEST_WAIT));
            cx.emit(Effect::Later(cx.now + LONGEST_WAIT, Check::Waiting));
        }
    }

    pub fn on_roots_answered(&mut self, link: LinkId, cx: &mut Context) {
        let mut waits = self.states.iter_mut().filter_map(|state| state.first_roots.as_mut());
        if let Some((_, until)) =
            waits.find(|(asked, until)| *asked == link && cx.now + TIME_TO_APPLY < *until)
        {
            *until = cx.now + TIME_TO_APPLY;
            cx.emit(Effect::Later(*until, Check::Waiting));
        }
    }
}
