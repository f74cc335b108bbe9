//! The audit log.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_channel::Sender;

use crate::common::workers;
use crate::gate::Caller;
use crate::home::Home;
use crate::home::state::LogConfig;
use crate::wire::{Json, Object};

enum Order {
    Use(PathBuf),
    Write(Object),
    Flush(Sender<()>),
}

/// The dispatcher calls these methods, so none but [`Journal::flush`] may wait.
#[derive(Clone)]
pub struct Journal {
    home: Home,
    is_on: Arc<AtomicBool>,
    orders: Sender<Order>,
}

impl Journal {
    pub fn new(home: &Home) -> Journal {
        let (orders, inbox) = crossbeam_channel::bounded(4096);
        let _ = workers::thread("journal", move || {
            let mut path = PathBuf::new();
            for order in inbox {
                match order {
                    Order::Use(new) => path = new,
                    Order::Write(record) => {
                        let file = std::fs::File::options().create(true).append(true).open(&path);
                        let _ = file.and_then(|mut file| {
                            file.write_all(format!("{}\n", Json::from(record)).as_bytes())
                        });
                    }
                    Order::Flush(done) => drop(done),
                }
            }
        });
        Journal { home: home.clone(), is_on: Arc::default(), orders }
    }

    /// Called at start and after every reload.
    pub fn configure(&self, config: &LogConfig) {
        let _ = self.orders.try_send(Order::Use(self.home.path(&config.path)));
        self.is_on.store(config.enabled, Ordering::Relaxed);
    }

    /// Adds a record of type `kind`. While the log is off, `fields` is not called.
    pub fn record(&self, kind: &'static str, caller: Option<&Arc<Caller>>, fields: impl FnOnce() -> Object) {
        if self.is_on.load(Ordering::Relaxed) {
            let record = Object::new()
                .with("type", kind)
                .with_all(&fields())
                .with_some("caller", caller.map(Json::of));
            let _ = self.orders.try_send(Order::Write(record));
        }
    }

    /// Waits until every record is written.
    pub fn flush(&self) {
        let (done, written) = crossbeam_channel::bounded(0);
        let _ = self.orders.send(Order::Flush(done));
        let _ = written.recv();
    }
}
