//! Carries the dispatcher's messages to the thread of a connection, which also has its socket to watch.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, TryRecvError};

use super::direct::DirectReply;
use crate::common::lock;
use crate::dispatch::{Deliver, Outlet};
use crate::serve::listener::{Activity, Connection, Waker};
use crate::wire::Message;

pub struct Inbox(Receiver<Message>);

/// The dispatcher's end. Its fields drop in order, so the thread that is woken finds the channel closed.
struct Sending {
    messages: Sender<Message>,
    direct: Option<DirectReply>,
    waker: Mutex<Waker>,
}

impl Deliver for Sending {
    fn send(&self, message: Message) -> Result<(), Message> {
        let direct = self.direct.as_ref().filter(|_| self.messages.is_empty());
        match direct.and_then(|direct| direct.send(&message)) {
            Some(true) => lock(&self.waker).disable(),
            Some(false) => {}
            None => Deliver::send(&self.messages, message).map(|()| lock(&self.waker).wake())?,
        }
        Ok(())
    }

    fn is_congested(&self) -> bool {
        self.messages.is_congested()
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
    pub fn open(connection: &Connection, direct: Option<DirectReply>) -> (Outlet, Inbox) {
        let (messages, receiver) = crossbeam_channel::unbounded();
        let sending = Sending { messages, direct, waker: Mutex::new(connection.waker()) };
        (Outlet::Custom(Arc::new(sending)), Inbox(receiver))
    }

    /// Whether [`Inbox::next`] would not wait.
    pub fn is_ready(&self) -> bool {
        let mut select = crossbeam_channel::Select::new();
        select.recv(&self.0);
        select.try_ready().is_ok()
    }

    pub fn next(&self, connection: &mut Connection, deadline: Option<Instant>) -> Next {
        loop {
            match self.0.try_recv() {
                Ok(message) => return Next::Message(message),
                Err(TryRecvError::Disconnected) => return Next::End,
                Err(TryRecvError::Empty) => match connection.wait(deadline) {
                    Activity::Woken | Activity::Input => {}
                    Activity::HangUp => return Next::HangUp,
                    Activity::Timeout => return Next::Silence,
                },
            }
        }
    }
}
