//! How much one key is admitted while its quota keeps changing.

use std::time::Duration;

use tidegate::{Adjustable, AnyAlgorithm, KeyedLimiter, Limiter, ManualClock, Quota, TokenBucket};
use tidegate_model::{Algorithm, Limit, Tour, Traffic};

use crate::common::{MILLISECOND, SECOND, START, clock_at, quota, real, time};

const MINUTE: u64 = 60 * SECOND;
/// A request every 100 ms for ten minutes.
const TEN_MINUTES: (u64, u64, usize) = (START, 100 * MILLISECOND, 6000);
const TWO_PERIODS: [Limit; 2] = [Limit::new(10, SECOND), Limit::new(1000, MINUTE)];
const TRICKLING: [Algorithm; 2] = [Algorithm::TokenBucket, Algorithm::LeakyBucket];

/// The verdicts, which must be the same by `set_quota` as by `under`.
fn verdicts(traffic: &Traffic) -> Vec<bool> {
    fn run(algorithm: impl tidegate::Algorithm, traffic: &Traffic) -> Vec<bool> {
        let (clock, algorithm) = (clock_at(START), Adjustable::new(algorithm));
        let single = Limiter::with_clock(algorithm, &clock);
        let keyed: KeyedLimiter<u64, _> = KeyedLimiter::builder(algorithm).clock(&clock).build();
        let check = |&(limit, time_ns): &(Limit, u64)| {
            clock.set(time(time_ns));
            single.set_quota(quota(limit)).unwrap();
            let allowed: bool = single.check_n(traffic.cost).is_allowed();
            let planned = keyed.key(&7).under(quota(limit)).check_n(traffic.cost);
            assert_eq!(planned.is_allowed(), allowed, "at {time_ns}");
            allowed
        };
        traffic.requests.iter().map(check).collect()
    }
    run(
        real(traffic.algorithm, quota(traffic.requests[0].0)),
        traffic,
    )
}

/// The verdicts of one key.
pub fn toured(algorithm: AnyAlgorithm, tour: &Tour) -> Vec<bool> {
    let clock = clock_at(START);
    let builder = KeyedLimiter::<u64, _>::builder(Adjustable::new(algorithm));
    let limiter = builder.clock(&clock).build();
    let mut verdicts = Vec::new();
    for &(plan, time_ns) in &tour.requests {
        clock.set(time(time_ns));
        let key = limiter.key(&7).under(plan.to_string().parse().unwrap());
        verdicts.push(key.check().is_allowed());
    }
    assert!(verdicts[0], "a new key passes under a plan that suits");
    verdicts
}

/// How many pass in ten minutes, with the limits taking turns of `turn` requests.
fn admitted(algorithm: Algorithm, limits: &[Limit], turn: usize) -> usize {
    let traffic: Traffic = Traffic::alternating(algorithm, limits, turn, TEN_MINUTES);
    verdicts(&traffic).into_iter().filter(|&ok| ok).count()
}

/// Under the first limit alone, under the second alone, and with the two taking turns.
fn alone_and_in_turns(algorithm: Algorithm, limits: [Limit; 2], turn: usize) -> [usize; 3] {
    [&limits[..1], &limits[1..], &limits].map(|limits| admitted(algorithm, limits, turn))
}

#[test]
fn a_bucket_between_two_close_quotas_does_not_starve() {
    let limits: [Limit; 2] = [Limit::new(60, MINUTE), Limit::new(66, MINUTE)];
    for algorithm in TRICKLING {
        assert_eq!(alone_and_in_turns(algorithm, limits, 1), [659, 725, 725]);
    }
}

#[test]
fn a_change_of_burst_alone_does_not_raise_the_rate() {
    let small: Limit = Limit::new(5, SECOND);
    for algorithm in TRICKLING {
        let limits: [Limit; 2] = [small.with_burst(100), small];
        assert_eq!(
            alone_and_in_turns(algorithm, limits, 200),
            [3099, 3004, 3098]
        );
    }
}

#[test]
fn any_sequence_of_quotas_admits_between_the_strictest_and_the_most_generous() {
    for algorithm in Algorithm::ALL {
        for seed in 0..300 {
            let traffic: Traffic = Traffic::seeded(algorithm, seed, START, 600);
            traffic.assert_within_bounds(&verdicts(&traffic), &format!("seed {seed}"));
        }
    }
}

#[test]
fn a_surplus_drains_by_the_refill_that_its_key_leaves_unused() {
    let (large, small): (Quota, Quota) = (
        tidegate::quota!("10/s burst 1000"),
        tidegate::quota!("10/s"),
    );
    for (cost, left) in [(10, 0), (4, 300), (1, 450)] {
        let clock: ManualClock = clock_at(START);
        let limiter = Limiter::with_clock(Adjustable::new(TokenBucket::new(large)), &clock);
        assert!(limiter.check_n(1000).is_allowed());
        limiter.set_quota(small).unwrap();
        assert!(!limiter.check().is_allowed());
        for _ in 0..50 {
            clock.advance(Duration::from_secs(1));
            assert!(limiter.check_n(cost).is_allowed());
        }
        limiter.set_quota(large).unwrap();
        assert_eq!(limiter.peek(0).remaining(), left);
    }
}

#[test]
fn a_log_between_two_periods_admits_what_the_more_generous_does() {
    let passed = |limits: &[Limit]| {
        let calls = (START, 7 * MILLISECOND, 20_000);
        let traffic = Traffic::alternating(Algorithm::SlidingWindowLog, limits, 1, calls);
        verdicts(&traffic).into_iter().filter(|&ok| ok).count()
    };
    let sequences: [&[Limit]; 3] = [&TWO_PERIODS[..1], &TWO_PERIODS[1..], &TWO_PERIODS];
    assert_eq!(sequences.map(passed), [1400, 3000, 3000]);
}

/// In turns of 4.9 s. Under `10/s` first, 40 entries have expired before the key ever meets `1000/min`.
#[test]
fn a_log_gets_on_top_only_what_expired_before_it_met_the_longer_period() {
    let [short, long] = TWO_PERIODS;
    let passed = [[long, short], [short, long]].map(|limits| {
        let calls = (START, 7 * MILLISECOND, 20_000);
        let traffic = Traffic::alternating(Algorithm::SlidingWindowLog, &limits, 700, calls);
        verdicts(&traffic).into_iter().filter(|&ok| ok).count()
    });
    assert_eq!(passed, [3000, 3000 + 40]);
}

#[test]
fn a_window_between_two_periods_does_not_starve() {
    for algorithm in Algorithm::BY_PERIOD {
        let [second, minute, in_turns] = alone_and_in_turns(algorithm, TWO_PERIODS, 1);
        assert!(
            (second..=minute).contains(&in_turns),
            "{algorithm:?}: {in_turns} of {second} and {minute}"
        );
    }
}

#[test]
fn no_sequence_of_periods_admits_more_than_the_most_generous() {
    for algorithm in Algorithm::BY_PERIOD {
        for seed in 0..60 {
            let traffic = Traffic::across_periods(algorithm, seed, START, 1500);
            traffic.assert_within_the_first_limit(&verdicts(&traffic), &format!("seed {seed}"));
        }
    }
}

#[test]
fn no_change_of_period_frees_usage_whichever_quota_comes_first() {
    for algorithm in Algorithm::BY_PERIOD {
        for seed in 0..210 {
            let tour = Tour::seeded(algorithm, seed, START, 300);
            let verdicts = toured(real(algorithm, tidegate::quota!("1/s")), &tour);
            tour.assert_no_change_frees_usage(&verdicts, &format!("seed {seed}"));
        }
    }
}

/// A new key must get the whole of `1000/min`, and a recovered key is the same as a new one. So the
/// recovered key has 1,010 in a minute, where `1000/min` alone would have given it 1,000.
#[test]
fn usage_that_has_come_back_does_not_count_under_a_longer_period() {
    let [short, long] = TWO_PERIODS.map(quota);
    for algorithm in Algorithm::BY_PERIOD {
        let clock = clock_at(START);
        let builder = KeyedLimiter::<String, _>::builder(Adjustable::new(real(algorithm, short)));
        let limiter = builder.clock(&clock).build();
        let check = |key: &str, plan, cost| limiter.key(key).under(plan).check_n(cost);
        assert!(check("always long", long, 10).is_allowed());
        clock.advance(check("recovered", short, 10).reset_after());
        assert!(check("not recovered", short, 10).is_allowed());

        let new = check("never seen", long, 1000);
        assert!(new.is_allowed(), "{algorithm:?}");
        assert_eq!(check("recovered", long, 1000), new, "{algorithm:?}");
        for key in ["always long", "not recovered"] {
            assert_eq!(check(key, long, 0).remaining(), 990, "{algorithm:?} {key}");
        }
    }
}

#[test]
fn usage_that_overflows_a_small_quota_counts_for_the_rest_of_its_window() {
    for algorithm in [Algorithm::FixedWindow, Algorithm::IntervalTokenBucket] {
        let (clock, first) = (clock_at(START), real(algorithm, tidegate::quota!("100/s")));
        let limiter = Limiter::with_clock(Adjustable::new(first), &clock);
        assert!(limiter.check_n(100).is_allowed());
        limiter.set_quota(tidegate::quota!("10/min")).unwrap();
        assert!(!limiter.check().is_allowed());
        clock.advance(Duration::from_secs(30));
        limiter.set_quota(tidegate::quota!("6000/min")).unwrap();
        assert_eq!(limiter.peek(0).remaining(), 5900, "{algorithm:?}");
    }
}

#[test]
fn a_log_fits_a_more_generous_former_for_as_long_as_it_keeps_that() {
    let (clock, log) = (clock_at(START), Algorithm::SlidingWindowLog);
    let limiter = Limiter::with_clock(
        Adjustable::new(real(log, tidegate::quota!("600/min"))),
        &clock,
    );
    let take_all = |quota| {
        limiter.set_quota(quota).unwrap();
        (0..).take_while(|_| limiter.check().is_allowed()).count()
    };
    assert!(limiter.check().is_allowed());
    assert_eq!(take_all(tidegate::quota!("50/10s")), 49);
    clock.advance(Duration::from_secs(61));
    let mut in_a_minute = take_all(tidegate::quota!("50/10s"));
    for _ in 1..60 {
        clock.advance(Duration::from_secs(1));
        in_a_minute += take_all(tidegate::quota!("10/s"));
    }
    assert_eq!(in_a_minute, 600);
}

#[test]
fn a_key_that_moves_to_a_higher_rate_is_not_locked_out_by_the_longer_period() {
    for algorithm in Algorithm::BY_PERIOD {
        let (clock, hourly) = (clock_at(START), real(algorithm, tidegate::quota!("1000/h")));
        let limiter = Limiter::with_clock(Adjustable::new(hourly), &clock);
        assert!(limiter.check_n(1000).is_allowed());
        limiter.set_quota(tidegate::quota!("10/s")).unwrap();
        assert!(!limiter.check().is_allowed());
        clock.advance(Duration::from_secs(2));
        assert!(limiter.check_n(10).is_allowed(), "{algorithm:?}");

        limiter.set_quota(tidegate::quota!("2000/h")).unwrap();
        let logged = u64::from(algorithm == Algorithm::SlidingWindowLogWithRefusals);
        assert_eq!(limiter.peek(0).remaining(), 990 - logged, "{algorithm:?}");
    }
}

#[test]
fn a_log_of_refusals_keeps_what_the_larger_count_needs() {
    let limits = [Limit::new(10, MINUTE), Limit::new(100, MINUTE)];
    let log = Algorithm::SlidingWindowLogWithRefusals;
    assert_eq!(alone_and_in_turns(log, limits, 1), [10, 100, 55]);
}
