//! Every primitive that threads share. The verification crates compile the rest of `src/` against
//! their own version of this module.

use std::cell::Cell;
pub use std::sync::Mutex;
pub use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, fence};

pub use atomic::Atomic;
pub use crossbeam_epoch::Guard;
use crossbeam_epoch::LocalHandle;
// `Atomic<u128>` would take a spinlock.
pub use portable_atomic::AtomicU128;

const _: () = assert!(
    usize::BITS == 64 && Atomic::<u64>::is_lock_free(),
    "tidegate needs a 64-bit target with native atomics"
);

thread_local! {
    static LANE: Cell<usize> = const { Cell::new(0) };
    static EPOCH: LocalHandle = crossbeam_epoch::default_collector().register();
}

/// The same as `crossbeam_epoch::pin`, which is not inlined.
#[inline(always)]
pub fn pin() -> Guard {
    (EPOCH.try_with(LocalHandle::pin)).unwrap_or_else(|_| crossbeam_epoch::pin())
}

/// The number by which this thread picks its stripe.
#[inline]
pub fn thread_lane() -> usize {
    LANE.get()
}

/// Called by the loser of a race for a stripe, so that busy threads spread out.
#[inline]
pub fn change_lane() {
    LANE.set(LANE.get().wrapping_add(1));
}

/// How far a quick reading of an exact clock trails. Only a model of the fast clock makes it.
#[inline(always)]
pub fn simulated_lag_nanos() -> u64 {
    0
}
