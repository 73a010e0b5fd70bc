//! One atomic type for every width, over loom's 64-bit one.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{self, Relaxed};
use std::{array, ptr, thread};

use loom::sync::atomic::AtomicU64 as LoomAtomic;

use super::{Canary, MAX_THREADS, RACING, THREADS, thread_index};

pub type AtomicU64 = Atomic<u64>;
pub type AtomicU128 = Atomic<u128>;
pub type AtomicUsize = Atomic<usize>;
pub type AtomicPtr<T> = Atomic<*mut T>;

thread_local! {
    static WIDE_VALUES: RefCell<Vec<u128>> = const { RefCell::new(Vec::new()) };
    static LIVE_HEADERS: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn reset() {
    WIDE_VALUES.with_borrow_mut(Vec::clear);
    LIVE_HEADERS.set(0);
}

pub(super) fn live_headers() -> usize {
    LIVE_HEADERS.get()
}

/// A value with a 64-bit code. Codes are equal exactly when values are.
pub trait Value: Copy {
    /// Whether each table, branch and ring has an atomic of this type in its header, and drops it.
    const MARKS_HEADER: bool = false;

    fn encode(self) -> u64;
    fn decode(code: u64) -> Self;
}

impl Value for u64 {
    fn encode(self) -> u64 {
        self
    }

    fn decode(code: u64) -> Self {
        code
    }
}

impl Value for usize {
    const MARKS_HEADER: bool = true;

    fn encode(self) -> u64 {
        self as u64
    }

    fn decode(code: u64) -> Self {
        code as usize
    }
}

impl<T> Value for *mut T {
    fn encode(self) -> u64 {
        self.expose_provenance() as u64
    }

    fn decode(code: u64) -> Self {
        ptr::with_exposed_provenance_mut(code as usize)
    }
}

/// Loom has no 128-bit atomic, so the code is an index into the values seen so far.
impl Value for u128 {
    fn encode(self) -> u64 {
        WIDE_VALUES.with_borrow_mut(|values| {
            let known = values.iter().position(|&value| value == self);
            known.unwrap_or_else(|| {
                values.push(self);
                values.len() - 1
            }) as u64
        })
    }

    fn decode(code: u64) -> Self {
        WIDE_VALUES.with_borrow(|values| values[code as usize])
    }
}

// Aligned so that whatever holds one is poisoned when it is freed.
#[repr(align(16))]
pub struct Atomic<T: Value> {
    code: LoomAtomic,
    /// Loom reorders a write only against the one access before it. When that is the writer's own
    /// load, as in any compare-and-swap loop, it misses the race with other threads' loads. So
    /// each load also writes its thread's mark, and each write reads the others' marks.
    read_marks: [Option<LoomAtomic>; MAX_THREADS],
    /// The code that was written last, to tell a stale load by.
    newest: std::sync::atomic::AtomicU64,
    canary: Canary,
    value: PhantomData<fn() -> T>,
}

impl<T: Value> Atomic<T> {
    pub fn new(value: T) -> Self {
        LIVE_HEADERS.set(LIVE_HEADERS.get() + usize::from(T::MARKS_HEADER));
        Self {
            code: LoomAtomic::new(value.encode()),
            read_marks: array::from_fn(|index| (index < THREADS.get()).then(|| LoomAtomic::new(0))),
            newest: value.encode().into(),
            canary: Canary::default(),
            value: PhantomData,
        }
    }

    pub fn load(&self, order: Ordering) -> T {
        self.canary.assert_alive();
        let code = self.code.load(order);
        if code != self.newest.load(Relaxed) {
            super::count_stale_load();
        }
        self.touch_marks(|mark, is_ours| {
            if is_ours {
                mark.store(0, Relaxed);
            }
        });
        T::decode(code)
    }

    pub fn store(&self, value: T, order: Ordering) {
        self.write(|code| code.store(value.encode(), order));
        self.newest.store(value.encode(), Relaxed);
    }

    pub fn swap(&self, value: T, order: Ordering) -> T {
        let old = self.write(|code| code.swap(value.encode(), order));
        self.note(old, value.encode())
    }

    pub fn compare_exchange(
        &self,
        current: T,
        next: T,
        success: Ordering,
        failure: Ordering,
    ) -> Result<T, T> {
        self.write(|code| code.compare_exchange(current.encode(), next.encode(), success, failure))
            .inspect(|_| self.newest.store(next.encode(), Relaxed))
            .map(T::decode)
            .map_err(T::decode)
    }

    pub fn fetch_update(
        &self,
        success: Ordering,
        failure: Ordering,
        mut update: impl FnMut(T) -> Option<T>,
    ) -> Result<T, T> {
        let mut current = self.load(failure);
        while let Some(next) = update(current) {
            match self.compare_exchange(current, next, success, failure) {
                Ok(old) => return Ok(old),
                Err(found) => current = found,
            }
        }
        Err(current)
    }

    /// Notes the value that a write which cannot fail has left, and returns the one before.
    fn note(&self, old: u64, new: u64) -> T {
        self.newest.store(new, Relaxed);
        T::decode(old)
    }

    fn write<R>(&self, write: impl FnOnce(&LoomAtomic) -> R) -> R {
        self.canary.assert_alive();
        let result = write(&self.code);
        self.touch_marks(|mark, is_ours| {
            if !is_ours {
                mark.load(Relaxed);
            }
        });
        result
    }

    /// The marks order nothing and are no place to switch threads: loom moves any switch that they
    /// call for back to the real access.
    fn touch_marks(&self, touch: impl Fn(&LoomAtomic, bool)) {
        if RACING.get() && !thread::panicking() {
            let ours = thread_index();
            loom::stop_exploring();
            for (index, mark) in self.read_marks.iter().flatten().enumerate() {
                touch(mark, index == ours);
            }
            loom::explore();
        }
    }
}

/// For the integers that are their own code.
macro_rules! arithmetic {
    ($($integer:ty),*) => {$(
        impl Atomic<$integer> {
            pub fn fetch_add(&self, value: $integer, order: Ordering) -> $integer {
                let old = self.write(|code| code.fetch_add(value.encode(), order));
                self.note(old, old.wrapping_add(value.encode()))
            }

            pub fn fetch_max(&self, value: $integer, order: Ordering) -> $integer {
                let old = self.write(|code| code.fetch_max(value.encode(), order));
                self.note(old, old.max(value.encode()))
            }
        }
    )*};
}

arithmetic!(u64, usize);

impl<T: Value> Drop for Atomic<T> {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.canary.assert_alive();
            // Fails unless every access happened before this.
            self.code.with_mut(|_| ());
            LIVE_HEADERS.set(LIVE_HEADERS.get() - usize::from(T::MARKS_HEADER));
        }
    }
}
