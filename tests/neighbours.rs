//! A check neither does the work of other code in the process, nor waits for it.

use std::cell::Cell;
use std::thread;
use std::time::Duration;

use tidegate::{
    Adjustable, KeyedLimiter, Limiter, ManualClock, SlidingWindowLog, StripedLimiter, TokenBucket,
    all, quota,
};

thread_local!(static IS_CHECKING: Cell<bool> = const { Cell::new(false) });

/// Adds keys and lets them leave, so that tables are replaced and freed all the time.
fn churn<K: Clone + std::hash::Hash + Eq + Send + Sync + 'static>(key: impl Fn(u64) -> K) {
    let clock = ManualClock::new(std::time::UNIX_EPOCH);
    let limiter: KeyedLimiter<K, _> = KeyedLimiter::builder(SlidingWindowLog::new(quota!("5/s")))
        .clock(&clock)
        .max_keys(100)
        .build();
    for id in 0..20_000 {
        clock.advance(Duration::from_millis(1));
        let key = key(id);
        IS_CHECKING.set(true);
        let decision = limiter.check(&key);
        IS_CHECKING.set(false);
        assert!(decision.is_allowed());
    }
    assert!(limiter.dropped_keys() > 10_000);
}

#[test]
fn a_check_runs_no_destructor_that_another_crate_deferred() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    static RUN: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

    for _ in 0..100 {
        let guard = crossbeam_epoch::pin();
        guard.defer(|| RUN[usize::from(IS_CHECKING.get())].fetch_add(1, Relaxed));
    }
    crossbeam_epoch::pin().flush();
    churn(|id| id);
    (0..1_000).for_each(|_| crossbeam_epoch::pin().flush());
    let [outside, inside] = RUN.each_ref().map(|count| count.load(Relaxed));
    assert_eq!((outside, inside), (100, 0));
}

#[test]
fn a_check_drops_no_key_of_another_limiter() {
    thread_local!(static DROPPED_IN_A_CHECK: Cell<u64> = const { Cell::new(0) });
    #[derive(Clone, PartialEq, Eq, Hash)]
    struct Watched(u64);
    impl Drop for Watched {
        fn drop(&mut self) {
            DROPPED_IN_A_CHECK.set(DROPPED_IN_A_CHECK.get() + u64::from(IS_CHECKING.get()));
        }
    }

    let other: KeyedLimiter<Watched, _> = KeyedLimiter::builder(TokenBucket::new(quota!("5/d")))
        .max_keys(10)
        .build();
    // Inside a batch this thread is pinned, so the keys that leave cannot be freed yet.
    let outer: KeyedLimiter<u8, _> = KeyedLimiter::new(TokenBucket::new(quota!("5/d")));
    outer.check_batch([(0, 1)], |_| {
        assert!((1..1_000).all(|id| other.check(&Watched(id)).is_allowed()));
    });
    assert!(other.dropped_keys() > 900);
    churn(|id| id);
    assert_eq!(DROPPED_IN_A_CHECK.get(), 0);

    churn(Watched);
    assert!(DROPPED_IN_A_CHECK.get() > 0, "its own keys are noticed");
}

/// glibc registers a thread-local's destructor under the loader's lock, which `dlopen` holds for as
/// long as a library's constructors run.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
mod loader_lock {
    use std::ffi::{c_char, c_int, c_void};
    use std::{mem, ptr};

    use super::*;

    thread_local!(static REGISTERED: Cell<u32> = const { Cell::new(0) });

    type Register = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void) -> c_int;

    unsafe extern "C" {
        fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    }

    /// Stands in front of glibc's function, to count the calls.
    #[unsafe(no_mangle)]
    unsafe extern "C" fn __cxa_thread_atexit_impl(
        destructor: *mut c_void,
        value: *mut c_void,
        library: *mut c_void,
    ) -> c_int {
        REGISTERED.set(REGISTERED.get() + 1);
        let rtld_next = ptr::without_provenance_mut(usize::MAX);
        // SAFETY: that is glibc's function of this name, which has this type.
        unsafe {
            let glibcs = dlsym(rtld_next, c"__cxa_thread_atexit_impl".as_ptr());
            mem::transmute::<*mut c_void, Register>(glibcs)(destructor, value, library)
        }
    }

    fn registered_by(work: impl FnOnce() + Send) -> u32 {
        let count = || {
            let before = REGISTERED.get();
            work();
            REGISTERED.get() - before
        };
        thread::scope(|scope| scope.spawn(count).join().unwrap())
    }

    #[test]
    fn a_threads_first_check_does_not_take_it() {
        thread_local!(static NEEDS_DROPPING: Vec<u8> = const { Vec::new() });
        assert_eq!(registered_by(|| NEEDS_DROPPING.with(|_| ())), 1);

        let quota = quota!("1000/s");
        let plans = Adjustable::new(TokenBucket::new(quota));
        let keyed: KeyedLimiter<String, _> = KeyedLimiter::new(plans);
        let log = Limiter::new(SlidingWindowLog::new(quota));
        let striped = StripedLimiter::new(quota);
        let checks = || {
            assert!((0..5_000).all(|id| keyed.check(&id.to_string()).is_allowed()));
            assert!(keyed.key("7").under(quota!("9/s")).check().is_allowed());
            assert!(all((&log, keyed.key("8"))).check().is_allowed());
            assert!(striped.check().is_allowed());
        };
        assert_eq!(registered_by(checks), 0);
    }
}
