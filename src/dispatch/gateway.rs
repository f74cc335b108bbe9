//! A running gateway: the dispatcher's thread and loop, and the handle by which other threads reach it.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, TrySendError};

use super::{CallId, Client, Dispatcher, Event, Inspection, Job, Outlet};
use crate::common::{Cancel, CancelGuard, suspend, workers};
use crate::gate::Caller;
use crate::home::{Config, Home, Live, Overrides, Watch};
use crate::journal::Journal;
use crate::manage::running::RunningGateway;
use crate::manage::{self, Snapshot, Wait};

/// Threads that have more to tell than this wait, and so slow down whoever they read from.
const QUEUED_EVENTS: usize = 1024;
/// How many events may share one flush.
const EVENTS_PER_TURN: usize = 64;
/// Longer than stopping a process group takes.
const CHILDREN_WAIT: Duration = Duration::from_secs(3);

/// When upstreams are started. A `lazy` one with a cached catalog always waits for its first call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    AtOnce,
    /// For a command that may need none of them.
    OnDemand,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub overrides: Overrides,
    pub start: Start,
    /// Only the client that launched us will ever connect, so whatever an upstream says is meant for it.
    pub has_one_client: bool,
    /// An upstream that one of these runs is started only when it is called, and has that gateway's listing.
    pub others: Vec<RunningGateway>,
    /// It serves a command that only looks, so its copies of the upstreams are left out of the log.
    pub only_looks: bool,
    /// The command shows the problems of the configuration itself.
    pub is_quiet: bool,
    /// What every client is called, in place of the name that it gives itself.
    pub client_name: Option<String>,
}

/// Stops when it is dropped: calls in flight are answered, then the children are ended.
pub struct Gateway {
    handle: Handle,
    thread: Option<JoinHandle<()>>,
    watch: Option<Watch>,
    /// Set when the dispatcher has ended.
    ended: Cancel,
    /// Set when no job or child is left.
    jobs_ended: Cancel,
}

#[derive(Clone)]
pub struct Handle {
    events: Sender<Event>,
    /// Holds a message once something that a [`Snapshot`] shows may have changed.
    changes: (Sender<()>, Receiver<()>),
    live: Arc<Live>,
    journal: Journal,
    /// Held by the handles of jobs, and of the connections that they open.
    _busy: Option<CancelGuard>,
}

impl Gateway {
    pub fn start(home: Home, options: Options) -> io::Result<Gateway> {
        let (events, inbox) = crossbeam_channel::bounded(QUEUED_EVENTS);
        let (reloads, records) = (events.clone(), events.clone());
        let journal = Journal::with_listener(
            &home,
            Box::new(move |calls, outcome| {
                drop(records.send(Event::Recorded(calls.into_iter().map(CallId).collect(), outcome)))
            }),
        );
        let live = Live::open(home, options.overrides.clone(), move |config| {
            drop(reloads.send(Event::Reloaded(config)))
        });
        let dispatcher = Dispatcher::new(Instant::now(), options, live.last(), journal.clone());
        let handle = Handle::new(events, live, journal);

        let ((running, ended), (busy, jobs_ended)) = (Cancel::new(), Cancel::new());
        let for_jobs = Handle { _busy: Some(busy), ..handle.clone() };
        let thread = std::thread::Builder::new().name("dispatcher".to_owned()).spawn(move || {
            workers::vital(|| run(dispatcher, inbox, &for_jobs));
            drop(running);
        })?;
        Ok(Gateway { handle, thread: Some(thread), watch: None, ended, jobs_ended })
    }

    /// Follows edits as they are saved. Without this they are noticed at the next call.
    pub fn watch(&mut self) -> io::Result<()> {
        self.watch = Some(Watch::start(Arc::clone(&self.handle.live))?);
        Ok(())
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Waits until some thread has called [`Handle::stop`] and every call is answered.
    pub fn wait(&self) {
        let _ = self.ended.signal().recv();
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.handle.stop();
        let _ = self.thread.take().map(JoinHandle::join);
        self.jobs_ended.wait(CHILDREN_WAIT);
        self.handle.journal.flush();
    }
}

fn run(mut dispatcher: Dispatcher, inbox: Receiver<Event>, handle: &Handle) {
    loop {
        dispatcher.end_turn();
        if std::mem::take(&mut dispatcher.cx.todo.has_changed) {
            handle.note_change();
        }
        if !dispatcher.cx.todo.jobs.is_empty() {
            for job in std::mem::take(&mut dispatcher.cx.todo.jobs) {
                if let Some(failure) = start(job, handle.clone()) {
                    dispatcher.step(Instant::now(), Some(failure));
                }
            }
            continue;
        }
        if dispatcher.is_done() {
            return;
        }
        let deadline = dispatcher.next_deadline();
        let first = workers::receive(&inbox, deadline);
        let now = Instant::now();
        if let Some(extended) = deadline.and_then(|deadline| suspend::extension(deadline, now)) {
            dispatcher.calls.postpone_deadlines(extended);
        }
        dispatcher.step(now, first);
        for event in inbox.try_iter().take(EVENTS_PER_TURN) {
            dispatcher.step(now, Some(event));
        }
    }
}

/// Returns the job's failure if it finds no thread. Once it has one, it reports for itself.
fn start(Job { run, on_failure }: Job, handle: Handle) -> Option<Event> {
    let (keep, failure) = crossbeam_channel::bounded(1);
    let own_failure = failure.clone();
    let _ = keep.send(on_failure);
    let started = workers::run(move || {
        if let Ok(event) = catch_unwind(AssertUnwindSafe(|| run(&handle))).or_else(|_| own_failure.try_recv())
        {
            handle.tell(event);
        }
    });
    started.err().and_then(|_| failure.try_recv().ok())
}

impl Handle {
    fn new(events: Sender<Event>, live: Live, journal: Journal) -> Handle {
        Handle { events, changes: crossbeam_channel::bounded(1), live: Arc::new(live), journal, _busy: None }
    }

    /// The configuration on disk. If that is new, the dispatcher gets it ahead of whatever this thread sends next,
    /// so a front calls this between reading a call and passing it on.
    pub fn config(&self) -> Arc<Config> {
        self.live.current()
    }

    /// The configuration as it was last read.
    pub fn last_config(&self) -> Arc<Config> {
        self.live.last()
    }

    /// For one reader, who takes a snapshot after each message.
    pub fn changes(&self) -> Receiver<()> {
        self.changes.1.clone()
    }

    pub(super) fn note_change(&self) {
        let _ = self.changes.0.try_send(());
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Opens a session. `outlet` takes what belongs to no request's own exchange.
    pub fn open(&self, caller: Caller, outlet: Option<Outlet>) -> Client {
        Client::open(self.clone(), caller, outlet)
    }

    /// Refuses new calls, and ends the dispatcher once those in flight are answered.
    pub fn stop(&self) {
        self.tell(Event::Stop);
    }

    /// After the dispatcher's end the event is dropped, which closes any channel in it.
    pub(super) fn tell(&self, event: Event) {
        let _ = self.events.send(event);
    }

    /// For what the dispatcher may be the one to say, and so cannot wait to.
    pub(super) fn tell_soon(&self, event: Event) {
        if let Err(TrySendError::Full(event)) = self.events.try_send(event) {
            let handle = self.clone();
            let _ = workers::run(move || handle.tell(event));
        }
    }
}

impl manage::Gateway for Handle {
    fn snapshot(&self, wait: Wait) -> manage::Result<Snapshot> {
        self.config();
        let (reply, snapshot) = crossbeam_channel::bounded(1);
        self.tell(Event::Inspect(Inspection { wait, reply }));
        snapshot.recv().map_err(|_| manage::Error::Stopped)
    }
}

#[cfg(test)]
impl Handle {
    /// For jobs that a test runs by hand: it leads to no dispatcher.
    pub(super) fn detached(live: Live, journal: Journal) -> Handle {
        Handle::new(crossbeam_channel::bounded(0).0, live, journal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::Via;
    use crate::gate::Front;
    use crate::wire::{Message, Object, code};

    #[test]
    fn a_panic_while_a_call_is_judged_fails_that_call() {
        let folder = crate::common::temporary_path();
        let home = Home::locate(Some(folder.clone())).unwrap();
        let (journal, live) = (Journal::new(&home), Live::open(home, Overrides::default(), drop));
        let mut dispatcher =
            Dispatcher::new(Instant::now(), Options::default(), live.last(), journal.clone());
        let ((events, inbox), (outlet, replies)) = (crossbeam_channel::unbounded(), Outlet::channel());
        let handle = Handle::new(events, live, journal);

        let client = handle.open(Caller::local(Front::Cli, Vec::new()), Some(outlet));
        let greeting =
            Object::new().with("protocolVersion", "2025-11-25").with("capabilities", Object::new());
        let arguments = Object::new().with("kind", "tools");
        let call = Object::new().with("name", "tf_list").with("arguments", arguments);
        client.send(Ok(Message::request(1, "initialize", greeting)), Via::default());
        client.send(Ok(Message::request(2, "tools/call", call)), Via::default());
        handle.stop();
        inbox.try_iter().for_each(|event| dispatcher.step(Instant::now(), Some(event)));
        dispatcher.cx.todo.jobs.last_mut().unwrap().run = Box::new(|_| panic!("the gate's thread panics"));
        run(dispatcher, inbox, &handle);

        let last = replies.try_iter().filter(|reply| matches!(reply, Message::Response { .. })).nth(1);
        assert!(
            matches!(last, Some(Message::Response { outcome: Err(error), .. }) if error.code == code::INTERNAL)
        );
        std::fs::remove_dir_all(folder).unwrap();
    }
}
