//! What one call keeps through its questions and rounds.

use super::call::Call;
use super::question::Question;
use crate::wire::{Json, Object, Outcome, RpcError, adapt, code, content};

/// The questions of one call.
#[derive(Default)]
pub struct Inquiry {
    /// Those with a legacy client, by our request's id.
    pub relayed: Vec<u64>,
    /// Those that a modern client has yet to answer.
    pub unanswered: Vec<Question>,
    /// What the call is parked under.
    pub state: Option<String>,
    /// Starting the call afresh would lose something, such as consent, so we keep it through every round.
    pub cannot_restart: bool,
    /// The upstream's state and the answers so far, for the next round.
    pub round: Option<(Option<Json>, Object)>,
    pub rounds: u32,
    /// How many answers the round still needs.
    pub awaited: usize,
    /// What the client turned out to lack.
    pub lacking: Option<Object>,
    pub progress: f64,
    /// Where progress stood when this round began.
    pub progress_floor: f64,
}

impl Inquiry {
    pub fn open_questions(&self) -> usize {
        self.relayed.len() + self.unanswered.len()
    }

    pub fn is_open(&self) -> bool {
        self.open_questions() > 0
    }

    /// Each round of an upstream may count from zero, and the client must see one rising count. False to drop it.
    pub fn keep_rising(&mut self, params: &mut Object) -> bool {
        let Some(progress) = params.read::<f64>("progress") else { return true };
        if self.progress_floor > 0.0 {
            params.set("progress", self.progress_floor + progress);
            if let Some(total) = params.read::<f64>("total") {
                params.set("total", self.progress_floor + total);
            }
        }
        let previous = std::mem::replace(&mut self.progress, self.progress_floor + progress);
        self.progress_floor == 0.0 || self.progress > previous
    }
}

impl Call {
    /// A modern client is told when its call failed for want of a capability.
    pub fn blame_capability(&self, outcome: Outcome) -> Outcome {
        let has_failed = content::has_failed(&outcome);
        match &self.inquiry.lacking {
            Some(lacking) if has_failed && self.peer.revision.is_modern() => {
                let message = format!("the client lacks a capability that this call needs: {lacking:?}");
                let data = Object::new().with("requiredCapabilities", lacking);
                Err(RpcError::new(code::MISSING_CAPABILITY, message).with_data(data))
            }
            _ => outcome,
        }
    }

    pub fn can_be_asked(&self, method: &str, params: &Object) -> bool {
        let is_input = ["elicitation/create", "sampling/createMessage", "roots/list"].contains(&method);
        self.peer.lacks(method, params).is_none()
            && (!self.peer.revision.is_modern() || (is_input && adapt::may_ask(&self.method)))
    }
}
