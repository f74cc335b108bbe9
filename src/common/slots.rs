//! A counting semaphore whose slots are given back without waiting, so the dispatcher may drop them.

use crossbeam_channel::{Receiver, Sender, select};

use super::Cancel;

#[derive(Clone)]
pub struct Slots {
    take: Sender<()>,
    give_back: Receiver<()>,
}

pub struct Slot {
    give_back: Receiver<()>,
    count: usize,
}

impl Slots {
    pub fn new(count: usize) -> Slots {
        let (take, give_back) = crossbeam_channel::bounded(count.min(1 << 20));
        Slots { take, give_back }
    }

    /// Waits for `count` slots, or for all if there are fewer. `None` if cancelled first.
    pub fn take(&self, count: usize, cancel: &Cancel) -> Option<Slot> {
        let mut slot = Slot { give_back: self.give_back.clone(), count: 0 };
        while slot.count < count && Some(slot.count) != self.take.capacity() {
            if self.take.try_send(()).is_err() {
                select! {
                    send(self.take, ()) -> _ => {}
                    recv(cancel.signal()) -> _ => return None,
                }
            }
            slot.count += 1;
        }
        Some(slot)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.give_back.try_iter().take(self.count).for_each(drop);
    }
}
