//! Carries the dispatcher's messages to the thread of a connection, which also has its socket to watch.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};

use super::direct::DirectReply;
use crate::common::{Cancel, CancelGuard, lock};
use crate::dispatch::Outlet;
use crate::serve::listener::{Activity, HttpRequest, Waker};
use crate::wire::Message;

pub struct Inbox {
    messages: Receiver<Message>,
    closed: Cancel,
}

/// The dispatcher's end. Its fields drop in order, so the thread that is woken finds the channel closed.
struct Sending {
    messages: Sender<Message>,
    _open: CancelGuard,
    direct: Option<DirectReply>,
    waker: Mutex<Waker>,
}

impl Sending {
    fn send(&self, message: &Message) -> bool {
        let direct = self.direct.as_ref().filter(|_| self.messages.is_empty());
        match direct.and_then(|direct| direct.send(message)) {
            Some(true) => lock(&self.waker).disable(),
            Some(false) => {}
            None if self.messages.send(message.clone()).is_ok() => lock(&self.waker).wake(),
            None => return false,
        }
        true
    }
}

pub enum Next {
    Message(Message),
    Silence,
    /// The dispatcher has no more to say.
    End,
    HangUp,
}

impl Inbox {
    pub fn open(request: &HttpRequest<'_>, direct: Option<DirectReply>) -> (Outlet, Inbox) {
        let ((sender, messages), (open, closed)) = (crossbeam_channel::unbounded(), Cancel::new());
        let sending =
            Sending { messages: sender.clone(), _open: open, direct, waker: Mutex::new(request.waker()) };
        (Outlet::Shortcut(Arc::new(move |message| sending.send(message)), sender), Inbox { messages, closed })
    }

    /// Whether [`Inbox::next`] would not wait.
    pub fn is_ready(&self) -> bool {
        self.closed.is_set() || !self.messages.is_empty()
    }

    pub fn next(&self, request: &mut HttpRequest<'_>, deadline: Option<Instant>) -> Next {
        while !self.is_ready() {
            match request.wait(deadline) {
                Activity::Woken | Activity::Input => {}
                Activity::HangUp => return Next::HangUp,
                Activity::Timeout => return Next::Silence,
            }
        }
        self.messages.try_recv().map_or(Next::End, Next::Message)
    }
}
