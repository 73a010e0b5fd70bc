//! Every primitive that threads share. The verification crates compile the rest of `src/` against
//! their own version of this module.

pub use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

pub use atomic::Atomic;
pub use crossbeam_epoch::{Guard, pin};
// `Atomic<u128>` would take a spinlock.
pub use portable_atomic::AtomicU128;

const _: () = assert!(
    Atomic::<u64>::is_lock_free(),
    "tidegate needs a target with native 64-bit atomics"
);
