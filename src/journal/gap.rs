//! Records that could not be written. Their count becomes a `gap` record.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::chain::heading;
use super::time;
use crate::common::text;
use crate::wire::Json;

pub const GAP: &str = "gap";
/// Keeps a gap within the width of the head file.
const LONGEST_CAUSE: usize = 120;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gap {
    pub lost: usize,
    pub since: String,
    pub cause: String,
}

impl Gap {
    pub fn new(lost: usize, since: SystemTime, cause: &str) -> Gap {
        Gap { lost, since: time::iso(since), cause: text::shorten(cause, LONGEST_CAUSE).into() }
    }

    pub fn join(earlier: Option<Gap>, later: Option<Gap>) -> Option<Gap> {
        let both = earlier.into_iter().chain(later);
        both.reduce(|first, next| Gap { lost: first.lost.saturating_add(next.lost), ..first })
    }

    pub fn record(&self) -> Json {
        let record = heading(SystemTime::now(), GAP).with("lost", self.lost);
        record.with("since", &self.since).with("cause", &self.cause).into()
    }
}
