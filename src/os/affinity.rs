//! Lets a thread that is about to sleep hand its core to the thread that it wakes.
//!
//! Linux wakes a thread on an idle core, and rousing that core takes longer than all that we do for a call. Other
//! systems offer no say in this, and there nothing here has any effect.

use std::cell::Cell;
use std::sync::Mutex;

use self::system::ThreadId;

thread_local! {
    static MAY_BE_CONFINED: Cell<bool> = const { Cell::new(false) };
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
            MAY_BE_CONFINED.set(true);
            state.thread = system::process_cores().map(|_| system::own_id());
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

/// A new thread's claim to the cores of the process. Without it, one that a sleeper starts would inherit a single
/// core, and so would its children.
pub struct Birthright(bool);

impl Birthright {
    pub fn here() -> Birthright {
        Birthright(MAY_BE_CONFINED.get())
    }

    pub fn claim(self) {
        self.0
            .then(system::process_cores)
            .flatten()
            .inspect(|cores| system::confine(system::own_id(), cores));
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

    /// Those of the main thread, which is never confined. `None` if the machine has more than a set holds.
    pub fn process_cores() -> Option<Cores> {
        let mut cores = none();
        // SAFETY: the pointer and size describe `cores`, which the call fills.
        (unsafe { libc::sched_getaffinity(libc::getpid(), size_of::<Cores>(), &mut cores) } == 0)
            .then_some(cores)
    }

    pub fn confine(thread: ThreadId, cores: &Cores) {
        // SAFETY: the pointer and size describe `cores`, which the call only reads.
        unsafe { libc::sched_setaffinity(thread, size_of::<Cores>(), cores) };
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub type Cores = ();
    #[derive(Clone, Copy)]
    pub struct ThreadId;

    pub fn only(_: usize) -> Cores {}

    pub fn own_id() -> ThreadId {
        ThreadId
    }

    pub fn own_core() -> Option<usize> {
        None
    }

    pub fn process_cores() -> Option<Cores> {
        None
    }

    pub fn confine(_: ThreadId, _: &Cores) {}
}
