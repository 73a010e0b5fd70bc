//! The real primitives, each operation preceded by the thread's [hook](crate::hook).

#![allow(missing_docs)]

use std::ops::Deref;
use std::sync::atomic::{self as std_atomic, Ordering};

use crate::hook;

#[path = "../../src/sync.rs"]
#[allow(unused_imports)]
mod real;

pub use real::*;

/// Reaching the atomic inside is one step, so every method of it is covered.
#[derive(Default)]
pub struct Stepped<A>(A);

impl<A> Deref for Stepped<A> {
    type Target = A;

    fn deref(&self) -> &A {
        hook::step();
        &self.0
    }
}

macro_rules! stepped {
    ($name:ident $(<$generic:ident>)?, $inner:ty, $value:ty, $tally:ident) => {
        pub type $name$(<$generic>)? = Stepped<$inner>;

        impl$(<$generic>)? Stepped<$inner> {
            pub const fn new(value: $value) -> Self {
                Self(<$inner>::new(value))
            }

            pub fn compare_exchange(
                &self,
                current: $value,
                next: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                let result = (**self).compare_exchange(current, next, success, failure);
                hook::tally(|trace| trace.$tally += usize::from(result.is_ok()));
                result
            }
        }
    };
}

stepped!(AtomicU64, std_atomic::AtomicU64, u64, swaps);
stepped!(AtomicUsize, std_atomic::AtomicUsize, usize, swaps);
stepped!(AtomicU128, real::AtomicU128, u128, swaps);
stepped!(AtomicPtr<T>, std_atomic::AtomicPtr<T>, *mut T, tables);
stepped!(AtomicWord, real::Atomic<u64>, u64, swaps);

pub type Atomic<T> = Stepped<real::Atomic<T>>;

pub struct Guard(real::Guard);

pub fn pin() -> Guard {
    hook::step();
    Guard(real::pin())
}

impl Guard {
    /// # Safety
    /// As for crossbeam's `defer_unchecked`.
    #[allow(unsafe_code)]
    pub unsafe fn defer_unchecked(&self, free: impl FnOnce()) {
        hook::step();
        // Any thread may run it, and that must not change how many steps the thread's check takes.
        let free = move || hook::unobserved(free);
        // SAFETY: the caller's promise.
        unsafe { self.0.defer_unchecked(free) }
    }

    pub fn flush(&self) {
        hook::step();
        self.0.flush();
    }
}
