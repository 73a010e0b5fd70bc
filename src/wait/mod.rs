//! Waiting for a limit, first in, first out. This module takes locks, and no check comes here.

mod bell;
mod keyed;
mod line;
mod queue;
pub(crate) mod waiter;

use std::ops::DerefMut;
use std::sync::PoisonError;

pub use bell::{Bell, Topic};
pub use keyed::KeyedQueue;
pub use queue::{Queue, WaitError};

use crate::sync::Mutex;

/// The most that a late timer is made up for. Tokio's ticks once a millisecond.
pub const MAX_LATE_NANOS: u64 = 3_000_000;

fn lock<T>(mutex: &Mutex<T>) -> impl DerefMut<Target = T> {
    // Only a waker or a key can panic in here, and neither leaves a change half made.
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
