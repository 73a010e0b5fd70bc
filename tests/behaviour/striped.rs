//! The striped limiter never admits more than its quota, and one thread can use all of it.

use std::thread;
use std::time::Duration;

use proptest::prelude::*;
use tidegate::{Reason, StripedLimiter, quota};
use tidegate_model::{Algorithm, Model};

use crate::common::{START, clock_at, nanos, nearest_limit, quota};
use crate::strategies::seeded;

#[test]
fn one_busy_thread_gets_the_whole_burst_and_the_whole_rate() {
    for quota in [quota!("1/s"), quota!("7/s"), quota!("1001/s")] {
        let clock = clock_at(START);
        let limiter = StripedLimiter::with_clock(quota, &clock);
        let drain = || (0..).take_while(|_| limiter.check().is_allowed()).count() as u64;
        assert_eq!(drain(), quota.count());
        let mut refilled = 0;
        for _ in 0..100 {
            clock.advance(Duration::from_millis(10));
            refilled += drain();
        }
        assert_eq!(refilled, quota.count());
    }
}

#[test]
fn many_threads_share_exactly_the_quota() {
    let limiter = StripedLimiter::with_clock(quota!("10_001/d"), clock_at(START));
    let admitted = || (0..20_000).filter(|_| limiter.check().is_allowed()).count();
    let in_race: usize = thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|_| scope.spawn(admitted)).collect();
        threads.into_iter().map(|t| t.join().unwrap()).sum()
    });
    assert_eq!(in_race + admitted(), 10_001);
}

#[test]
fn the_largest_cost_passes_and_a_larger_one_never_does() {
    let limiter = StripedLimiter::with_clock(quota!("100/s"), clock_at(START));
    for cost in [101, u64::MAX] {
        assert_eq!(
            limiter.check_n(cost).reason(),
            Some(Reason::CostAboveCapacity)
        );
    }
    assert!(limiter.check_n(100).is_allowed());
    assert!(limiter.check_n(0).is_allowed());
    let refused = limiter.check_n(30);
    assert_eq!(refused.remaining(), 0);
    assert_eq!(refused.retry_after(), Some(Duration::from_millis(300)));
    assert_eq!(refused.reset_after(), Duration::from_secs(1));
}

#[test]
fn an_admission_assumes_that_other_stripes_are_empty_and_a_look_at_all_is_exact() {
    let limiter = StripedLimiter::with_clock(quota!("100/s"), clock_at(START));
    assert_eq!(limiter.check().reset_after(), Duration::from_secs(1));
    assert_eq!(limiter.check_n(0).remaining(), 99);
}

#[test]
fn repeated_refusals_count_down_to_the_next_token() {
    let clock = clock_at(START);
    let limiter = StripedLimiter::with_clock(quota!("100/s"), &clock);
    assert!(limiter.check_n(100).is_allowed());
    for _ in 0..3 {
        for waited in (0..10).map(Duration::from_millis) {
            let refused = limiter.check();
            assert_eq!(refused.remaining(), 0);
            assert_eq!(
                refused.retry_after(),
                Some(Duration::from_millis(10) - waited)
            );
            assert_eq!(refused.reset_after(), Duration::from_secs(1) - waited);
            clock.advance(Duration::from_millis(1));
        }
        assert!(limiter.check().is_allowed());
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn it_admits_only_what_one_bucket_would_and_its_waits_are_long_enough(
        limit in (1..5000u64, 1_000_000..2_000_000_000u64, 1..5000u64),
        steps in prop::collection::vec((0..40u64, 0..=100u64, any::<bool>()), 1..60),
    ) {
        let limit = nearest_limit(limit.0, limit.1, limit.2);
        let (clock, mut now) = (clock_at(START), START);
        let limiter = StripedLimiter::with_clock(quota(limit), &clock);
        let mut model = Model::new(Algorithm::TokenBucket, limit);
        let mut wait = |nanos: u64| {
            clock.advance(Duration::from_nanos(nanos));
            now += nanos;
            now
        };
        for (pause, percent, retries) in steps {
            let cost = limit.burst * percent / 100;
            let mut now = wait(limit.period_ns * pause / 100);
            let mut decision = limiter.check_n(cost);
            if let Some(retry_after) = decision.retry_after().filter(|_| retries) {
                now = wait(nanos(retry_after));
                decision = limiter.check_n(cost);
                prop_assert!(decision.is_allowed());
            }
            prop_assert!(!decision.is_allowed() || model.admit(now, cost));
            prop_assert!(decision.remaining() <= model.remaining_at(now));
        }
    }

    #[test]
    fn a_refusal_gives_the_shortest_wait_and_agrees_with_a_look_at_all_stripes(
        limit in (1..200u64, 1_000_000..2_000_000_000u64, 1..200u64),
        steps in prop::collection::vec((0..40u64, prop_oneof![Just(0), 0..=100u64]), 1..20),
    ) {
        let limit = nearest_limit(limit.0, limit.1, limit.2);
        let clock = clock_at(START);
        let limiter = StripedLimiter::with_clock(quota(limit), &clock);
        for (pause, percent) in steps {
            clock.advance(Duration::from_nanos(limit.period_ns * pause / 100));
            let cost = (limit.burst * percent / 100).max(1);
            let wait = loop {
                if let Some(wait) = limiter.check_n(cost).retry_after() {
                    break wait;
                }
            };
            let last = Duration::from_nanos(1);
            for (pause, left) in [(Duration::ZERO, wait), (wait - last, last)] {
                clock.advance(pause);
                let (refused, look) = (limiter.check_n(cost), limiter.check_n(0));
                prop_assert_eq!(refused.retry_after(), Some(left));
                prop_assert_eq!(refused.remaining(), look.remaining());
                prop_assert_eq!(refused.reset_after(), look.reset_after());
            }
            clock.advance(last);
            prop_assert!(limiter.check_n(cost).is_allowed());
        }
    }
}
