//! Stands in for `src/sync.rs`.
//!
//! Loom runs all of a model's threads on one real thread. So a `std` thread-local here is shared
//! by the whole execution, and a `loom` one belongs to one of its threads.

mod atomic;
mod poison;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};

pub use atomic::{Atomic, AtomicPtr, AtomicU64, AtomicU128, AtomicUsize};
pub use loom::sync::Mutex;
pub use poison::Canary;

use crate::reclaim::{self, Reclaim};

pub const MAX_THREADS: usize = 3;

#[derive(Default)]
struct Thread {
    index: Cell<usize>,
    lane_changes: Cell<usize>,
    lag_nanos: Cell<u64>,
}

loom::thread_local! {
    static THREAD: Thread = Thread::default();
}

thread_local! {
    static THREADS: Cell<usize> = const { Cell::new(0) };
    static RACING: Cell<bool> = const { Cell::new(false) };
    static FENCES: RefCell<Option<Rc<loom::sync::atomic::AtomicU64>>> = const { RefCell::new(None) };
    static STALE_LOADS: Cell<usize> = const { Cell::new(0) };
    /// How many loads of one schedule may see a value that has been overwritten.
    pub static MAX_STALE_LOADS: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Past the bound, the schedule still runs to its end and is judged, but it is not varied further.
fn count_stale_load() {
    if Some(STALE_LOADS.replace(STALE_LOADS.get() + 1)) == MAX_STALE_LOADS.get() {
        loom::skip_branch();
    }
}

fn thread_index() -> usize {
    THREAD.with(|thread| thread.index.get())
}

/// Counted as a header, since it holds the kind of atomic that is.
pub struct Tracked(#[expect(dead_code)] AtomicUsize);

impl Default for Tracked {
    fn default() -> Self {
        Self(AtomicUsize::new(0))
    }
}

pub fn is_racing() -> bool {
    RACING.get()
}

/// Loom switches threads only at an atomic access, so it tries too few orders of fences. For the
/// rest of this execution, each fence counts itself first.
pub fn allow_switches_at_fences() {
    FENCES.set(Some(Rc::default()));
}

pub fn fence(order: Ordering) {
    if let Some(count) = FENCES.with_borrow(Clone::clone) {
        count.fetch_add(1, Relaxed);
    }
    loom::sync::atomic::fence(order);
}

pub fn fence_after_swap() {
    fence(SeqCst);
}

/// Threads start on different stripes.
pub fn thread_lane() -> usize {
    THREAD.with(|thread| thread.index.get() + thread.lane_changes.get())
}

pub fn change_lane() {
    THREAD.with(|thread| thread.lane_changes.update(|changes| changes + 1));
}

pub fn simulated_lag_nanos() -> u64 {
    THREAD.with(|thread| thread.lag_nanos.get())
}

/// Makes this thread's quick readings of the clock trail its exact ones.
pub fn simulate_lag(nanos: u64) {
    THREAD.with(|thread| thread.lag_nanos.set(nanos));
}

/// Runs one execution of a model, and checks that it frees every table and ring.
pub fn execute<R>(threads: usize, reclaim: Reclaim, model: impl FnOnce() -> R) -> R {
    THREADS.set(threads);
    RACING.set(false);
    STALE_LOADS.set(0);
    FENCES.set(None);
    atomic::reset();
    reclaim::start(reclaim);
    let result = model();
    reclaim::finish();
    assert_eq!(atomic::live_headers(), 0, "a table or a ring was leaked");
    result
}

/// Loom's own stacks are too small for a build without optimisation, which sets this.
pub const NEEDS_LARGE_STACKS: bool = option_env!("TIDEGATE_LARGE_STACKS").is_some();

/// Starts a loom thread, and returns the call that joins it.
pub fn spawn<R: 'static>(work: impl FnOnce() -> R + 'static) -> impl FnOnce() -> R {
    let work = OnOneThread(work);
    let run = move || OnOneThread(work.into_inner()());
    let thread = match NEEDS_LARGE_STACKS {
        true => loom::thread::Builder::new()
            .stack_size(1 << 16)
            .spawn(run)
            .unwrap(),
        false => loom::thread::spawn(run),
    };
    || thread.join().unwrap().into_inner()
}

struct OnOneThread<T>(T);

// SAFETY: loom runs all of its threads on one real thread.
unsafe impl<T> Send for OnOneThread<T> {}

impl<T> OnOneThread<T> {
    fn into_inner(self) -> T {
        self.0
    }
}

/// Runs `work` on each of the execution's threads at once, and gives it the thread's index.
pub fn race<R: 'static>(work: impl Fn(usize) -> R + Clone + 'static) -> Vec<R> {
    RACING.set(true);
    let start = |index: usize| {
        let work = work.clone();
        spawn(move || {
            THREAD.with(|thread| thread.index.set(index));
            work(index)
        })
    };
    let others: Vec<_> = (1..THREADS.get()).map(start).collect();
    let mut results = vec![work(0)];
    results.extend(others.into_iter().map(|join| join()));
    RACING.set(false);
    results
}
