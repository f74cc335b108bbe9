//! Each round of an upstream may count its progress from zero, and the client must see one rising count.

use crate::wire::Object;

#[derive(Default)]
pub struct Progress {
    reached: f64,
    /// Where progress stood when this round began.
    floor: f64,
}

impl Progress {
    pub fn start_round(&mut self) {
        self.floor = self.reached;
    }

    /// Adds the earlier rounds to the params of a progress notice. False if the notice is to be dropped.
    pub fn keep_rising(&mut self, params: &mut Object) -> bool {
        let Some(progress) = params.read::<f64>("progress") else { return true };
        if self.floor > 0.0 {
            params.set("progress", self.floor + progress);
            if let Some(total) = params.read::<f64>("total") {
                params.set("total", self.floor + total);
            }
        }
        let previous = std::mem::replace(&mut self.reached, self.floor + progress);
        self.floor == 0.0 || self.reached > previous
    }
}
