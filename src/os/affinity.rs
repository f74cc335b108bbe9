//! Lets a thread that is about to sleep hand its core to the thread that it wakes.
//!
//! Linux wakes a thread on an idle core, and rousing that core takes longer than all that we do for a call. Other
//! systems offer no say in this, and there nothing here has any effect.

use std::cell::Cell;
use std::sync::Mutex;

use self::system::{Cores, ThreadId};

thread_local! {
    /// For a thread that may be summoned, the cores that it had before.
    static OWN_CORES: Cell<Option<Cores>> = const { Cell::new(None) };
}

/// One thread that others may summon. Its lock is only ever tried, since a summons that is missed costs little.
#[derive(Default)]
pub struct Sleeper(Mutex<State>);

#[derive(Default)]
struct State {
    thread: Option<ThreadId>,
    awaits_summons: bool,
    held_on: Option<usize>,
}

impl Sleeper {
    /// For the sleeper, before it waits: it will run on the core of the first to summon it.
    pub fn await_summons(&self) {
        let Ok(mut state) = self.0.try_lock() else { return };
        if state.thread.is_none() {
            OWN_CORES.set(system::own_cores());
            state.thread = OWN_CORES.get().map(|_| system::own_id());
        }
        state.awaits_summons = true;
    }

    /// For the sleeper: it runs wherever the system sees fit.
    pub fn roam(&self) {
        let Ok(mut state) = self.0.try_lock() else { return };
        state.awaits_summons = false;
        if state.held_on.take().is_some() {
            Birthright::here().claim();
        }
    }

    /// For whoever is about to wake the sleeper.
    pub fn summon(&self) {
        let Ok(mut state) = self.0.try_lock() else { return };
        if std::mem::take(&mut state.awaits_summons)
            && let (Some(thread), Some(core)) = (state.thread, system::own_core())
            && state.held_on.replace(core) != Some(core)
        {
            system::confine(thread, &system::only(core));
        }
    }
}

/// The cores that a new thread is due. Without them it would inherit a sleeper's one core, and so would its children.
pub struct Birthright(Option<Cores>);

impl Birthright {
    pub fn here() -> Birthright {
        Birthright(OWN_CORES.get())
    }

    pub fn claim(self) {
        self.0.inspect(|cores| system::confine(system::own_id(), cores));
    }
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod system {
    pub type Cores = libc::cpu_set_t;
    pub type ThreadId = libc::pid_t;

    fn none() -> Cores {
        // SAFETY: the set is an array of integers, and all zeros is the empty one.
        unsafe { std::mem::zeroed() }
    }

    pub fn only(core: usize) -> Cores {
        let mut cores = none();
        // SAFETY: the macro sets one bit of `cores`, and checks its bounds.
        unsafe { libc::CPU_SET(core, &mut cores) };
        cores
    }

    pub fn own_id() -> ThreadId {
        // SAFETY: the call takes nothing and cannot fail.
        unsafe { libc::gettid() }
    }

    pub fn own_core() -> Option<usize> {
        // SAFETY: the call takes nothing.
        unsafe { libc::sched_getcpu() }.try_into().ok()
    }

    /// `None` if the machine has more cores than a set holds.
    pub fn own_cores() -> Option<Cores> {
        let mut cores = none();
        // SAFETY: the pointer and size describe `cores`, which the call fills.
        (unsafe { libc::sched_getaffinity(0, size_of::<Cores>(), &mut cores) } == 0).then_some(cores)
    }

    pub fn confine(thread: ThreadId, cores: &Cores) {
        // SAFETY: the pointer and size describe `cores`, which the call only reads.
        unsafe { libc::sched_setaffinity(thread, size_of::<Cores>(), cores) };
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub type Cores = ();
    pub type ThreadId = ();

    pub fn only(_: usize) -> Cores {}

    pub fn own_id() -> ThreadId {}

    pub fn own_core() -> Option<usize> {
        None
    }

    pub fn own_cores() -> Option<Cores> {
        None
    }

    pub fn confine(_: ThreadId, _: &Cores) {}
}
