//! The manual clock and the two real ones.

use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use tidegate::{Algorithm, Clock, Decision, KeyedLimiter, Limiter, ManualClock, quota};
use tidegate::{FixedWindow, LeakyBucket, SlidingWindowCounter, SlidingWindowLog, TokenBucket};

use crate::common::{END_OF_TIME, SECOND, START, clock_at, time};

#[test]
fn a_manual_clock_is_shared_by_its_clones_and_never_goes_back() {
    let clock = clock_at(START);
    let (clone, view) = (clock.clone(), Clock::from(&clock));
    clone.advance(Duration::from_secs(2));
    clock.set(time(START + SECOND));
    assert_eq!(
        [clock.now(), clone.now(), view.now()],
        [time(START + 2 * SECOND); 3]
    );
}

#[test]
fn a_manual_clock_holds_at_both_ends_of_its_range() {
    let clock = ManualClock::new(UNIX_EPOCH - Duration::from_secs(1));
    assert_eq!(clock.now(), UNIX_EPOCH);
    clock.set(UNIX_EPOCH + Duration::from_secs(100_000_000_000));
    assert_eq!(clock.now(), time(END_OF_TIME));
    clock.advance(Duration::MAX);
    assert_eq!(clock.now(), time(END_OF_TIME));
}

#[test]
fn the_real_clocks_count_from_1970_and_move_forward() {
    for clock in [Clock::fast(), Clock::system()] {
        let before = clock.now();
        // 2020: a clock that counted from boot would be far short of it.
        assert!(before > time(1_577_836_800 * SECOND));
        thread::sleep(Duration::from_millis(1));
        assert!(clock.now() > before);
    }
}

fn assert_sleeping_works(check: impl Fn() -> Decision) {
    for _ in 0..3 {
        let wait = (0..100_000)
            .find_map(|_| check().retry_after())
            .expect("a refusal");
        thread::sleep(wait);
        assert!(check().is_allowed(), "refused after sleeping {wait:?}");
    }
}

fn assert_sleeping_works_on_real_clocks(algorithm: impl Algorithm) {
    let default = Limiter::new(algorithm);
    assert_sleeping_works(|| default.check());
    let system = Limiter::with_clock(algorithm, Clock::system());
    assert_sleeping_works(|| system.check());
    let keyed: KeyedLimiter<u64, _> = KeyedLimiter::new(algorithm);
    assert_sleeping_works(|| keyed.check(&1));
}

#[test]
fn sleeping_for_retry_after_is_enough() {
    let quota = quota!("2/20ms");
    assert_sleeping_works_on_real_clocks(TokenBucket::new(quota));
    assert_sleeping_works_on_real_clocks(LeakyBucket::new(quota));
    assert_sleeping_works_on_real_clocks(FixedWindow::new(quota));
    assert_sleeping_works_on_real_clocks(SlidingWindowCounter::new(quota));
    assert_sleeping_works_on_real_clocks(SlidingWindowLog::new(quota));
}
