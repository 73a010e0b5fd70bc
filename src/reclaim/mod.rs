//! Freeing memory that other threads may still be reading.
//!
//! A thread *pins* before it follows a shared pointer, and unpins when its call ends. A thread that
//! replaces a table, a ring or an account *retires* the old one to its limiter's [`Garbage`]. That
//! is freed once every thread that was pinned at the time has unpinned.

#[allow(unsafe_code)]
mod garbage;
#[allow(unsafe_code)]
mod seats;

use std::cell::Cell;
use std::sync::LazyLock;

pub use garbage::{Bulk, Garbage, Guard};
use seats::Habit;
pub use seats::{Pin, Seats};

use crate::tuning;

/// Twice the cores, so that threads which run at the same time seldom want the same seat.
static SEATS: LazyLock<Seats> = LazyLock::new(|| Seats::new(2 * tuning::cores()));

thread_local! {
    // It must have no destructor: registering one takes glibc's loader lock.
    static HABIT: Cell<Option<Habit>> = const { Cell::new(None) };
}

/// Keeps whatever this thread loads from being freed, in every limiter, until it is dropped.
#[inline(always)]
pub fn pin() -> Pin {
    (HABIT.get().and_then(Habit::pin)).unwrap_or_else(pin_elsewhere)
}

#[cold]
#[inline(never)]
fn pin_elsewhere() -> Pin {
    let (pin, habit) = SEATS.pin();
    HABIT.set(Some(habit));
    pin
}

/// For a new limiter. The first call makes the seats behind a lock, so that no check meets it.
pub fn garbage() -> Garbage {
    Garbage::new(&SEATS)
}
