//! Reloads when a file changes while no call is there to notice.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, select};
use notify::{EventKindMask, RecursiveMode, Watcher};

use super::{Live, draft, file};
use crate::common::{Cancel, CancelGuard, workers};

/// Lets an editor finish a save that takes several steps.
const SETTLE: Duration = Duration::from_millis(25);
/// For when the system cannot watch, as with no inotify instance left.
const POLL: Duration = Duration::from_millis(500);

/// Watches until it is dropped.
pub struct Watch {
    _guard: CancelGuard,
}

impl Watch {
    pub fn start(live: Arc<Live>) -> std::io::Result<Watch> {
        let (guard, cancel) = Cancel::new();
        workers::thread("config", move || {
            draft::clean(&live.last().home);
            while wait_for_change(&live, &cancel) {}
        })?;
        Ok(Watch { _guard: guard })
    }
}

/// Watches anew each round, since folders and the targets of links come and go. False once cancelled.
fn wait_for_change(live: &Live, cancel: &Cancel) -> bool {
    let watched = with_link_targets(live.paths());
    let armed = arm(watched.clone());
    // Whatever changed before the watch was in place.
    live.current();
    if with_link_targets(live.paths()) != watched {
        return true;
    }
    let (changes, poll) = match &armed {
        Ok((_watcher, changes)) => (changes.clone(), crossbeam_channel::never()),
        Err(_) => (crossbeam_channel::never(), crossbeam_channel::after(POLL)),
    };
    select! {
        recv(cancel.signal()) -> _ => return false,
        recv(changes) -> _ => std::thread::sleep(SETTLE),
        recv(poll) -> _ => {}
    }
    true
}

fn with_link_targets(paths: Vec<PathBuf>) -> BTreeSet<PathBuf> {
    paths.into_iter().flat_map(|path| path.canonicalize().into_iter().chain([path])).collect()
}

/// A watch on a file ends with the first save by rename, so this watches the nearest folder that exists.
fn arm(paths: BTreeSet<PathBuf>) -> notify::Result<(impl Watcher, Receiver<()>)> {
    // The log's settings are the exception: a watch on their folder would wake every gateway for every record.
    let can_watch = |path: &&Path| path.is_dir() || (path.ends_with(file::LOG) && path.is_file());
    let folder_of = |path: &Path| path.ancestors().find(can_watch).map(PathBuf::from);
    let folders: BTreeSet<PathBuf> = paths.iter().filter_map(|path| folder_of(path)).collect();
    let (changed, changes) = crossbeam_channel::bounded(1);
    let concerns_us = move |touched: &PathBuf| {
        paths.iter().any(|path| path.starts_with(touched) || touched.parent() == Some(path))
    };
    let on_event = move |event: notify::Result<notify::Event>| {
        if event.map_or(true, |event| event.need_rescan() || event.paths.iter().any(&concerns_us)) {
            let _ = changed.try_send(());
        }
    };
    // By default our own reading of a file would count as an event.
    let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
    let mut watcher = notify::RecommendedWatcher::new(on_event, config)?;
    folders.iter().try_for_each(|folder| watcher.watch(folder, RecursiveMode::NonRecursive))?;
    Ok((watcher, changes))
}
