//! How much one key is admitted while processes disagree on its quota.

use std::collections::HashMap;
use std::time::Duration;

use tidegate::{Adjustable, AnyAlgorithm, CalendarWindow, KeyedLimiter, ManualClock, Quota, quota};
use tidegate_model::{Algorithm, Limit, Model, Tour, Traffic};
use tidegate_redis::{RedisLimiter, Store};
use tidegate_servers::Redis;

use crate::common::{START, clocked, limiter, patient, real, time};

const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1000 * MILLISECOND;
const MINUTE: u64 = 60 * SECOND;
const START_NS: u64 = START * 1000;

fn quota(limit: Limit) -> Quota {
    let rate = Quota::new(limit.count, Duration::from_nanos(limit.period_ns)).unwrap();
    rate.with_burst(limit.burst).unwrap()
}

/// Each limit has a limiter of its own, as each process of a rolling deploy has.
async fn verdicts(server: &Redis, name: &str, traffic: &Traffic) -> Vec<bool> {
    let clock = ManualClock::new(time(START));
    let store = patient(Store::server(server.url()).__clock(&clock));
    let mut limiters = HashMap::new();
    let mut verdicts: Vec<bool> = Vec::new();
    for &(limit, time_ns) in &traffic.requests {
        clock.set(time(time_ns / 1000));
        let make = || limiter(&store, name, traffic.algorithm, quota(limit));
        let own = limiters.entry(limit).or_insert_with(make);
        let answer = own.check_n("k", traffic.cost).await;
        assert_eq!(answer.failure(), None);
        verdicts.push(answer.is_allowed());
    }
    verdicts
}

/// The verdicts of one key, in Redis and in the process.
async fn toured(
    server: &Redis,
    name: &str,
    algorithm: AnyAlgorithm,
    tour: &Tour,
) -> [Vec<bool>; 2] {
    let (store, clock) = clocked(server);
    let shared = RedisLimiter::new(&store, name, algorithm).unwrap();
    let builder = KeyedLimiter::<u8, _>::builder(Adjustable::new(algorithm));
    let local = builder.clock(&clock).build();
    let (mut in_redis, mut in_process) = (Vec::new(), Vec::new());
    for &(plan, time_ns) in &tour.requests {
        clock.set(time(time_ns / 1000));
        let plan = plan.to_string().parse().unwrap();
        let answer = shared.key("k").under(plan).unwrap().check().await;
        assert_eq!(answer.failure(), None);
        in_redis.push(answer.is_allowed());
        in_process.push(local.key(&0).under(plan).check().is_allowed());
    }
    [in_redis, in_process]
}

fn passed(verdicts: &[bool]) -> usize {
    verdicts.iter().filter(|&&allowed| allowed).count()
}

#[tokio::test]
async fn two_processes_at_close_quotas_keep_admitting() {
    let server = Redis::start();
    let limits = [Limit::new(60, MINUTE), Limit::new(66, MINUTE)];
    for algorithm in [Algorithm::TokenBucket, Algorithm::LeakyBucket] {
        // Twenty requests a second for a minute.
        let traffic = Traffic::alternating(algorithm, &limits, 1, (START_NS, SECOND / 20, 1200));
        let verdicts = verdicts(&server, "api", &traffic).await;
        assert_eq!(passed(&verdicts), 131);
        assert!(verdicts.windows(21).all(|second| passed(second) > 0));
    }
}

#[tokio::test]
async fn a_change_of_burst_alone_does_not_raise_the_rate() {
    let server = Redis::start();
    let small = Limit::new(5, SECOND);
    let (limits, calls) = (
        [small.with_burst(100), small],
        (START_NS, SECOND / 10, 1000),
    );
    let traffic = Traffic::alternating(Algorithm::TokenBucket, &limits, 200, calls);
    assert_eq!(passed(&verdicts(&server, "api", &traffic).await), 599);
}

#[tokio::test]
async fn a_log_between_two_periods_admits_what_the_more_generous_does() {
    let server = Redis::start();
    let limits = [Limit::new(10, SECOND), Limit::new(1000, MINUTE)];
    let calls = (START_NS, 7 * MILLISECOND, 20_000);
    let traffic = Traffic::alternating(Algorithm::SlidingWindowLog, &limits, 1, calls);
    assert_eq!(passed(&verdicts(&server, "api", &traffic).await), 3000);
}

#[tokio::test]
async fn any_sequence_of_quotas_admits_between_the_strictest_and_the_most_generous() {
    let server = Redis::start();
    for algorithm in Algorithm::ALL {
        for seed in 0..if algorithm.uses_burst() { 24 } else { 6 } {
            let traffic = Traffic::seeded(algorithm, seed, START_NS, 300);
            let name = format!("{algorithm:?} {seed}");
            traffic.assert_within_bounds(&verdicts(&server, &name, &traffic).await, &name);
        }
    }
}

#[tokio::test]
async fn across_periods_a_key_follows_the_model_and_gets_no_more_than_the_most_generous() {
    let server = Redis::start();
    for algorithm in Algorithm::BY_PERIOD {
        for seed in 0..8 {
            let traffic = Traffic::across_periods(algorithm, seed, START_NS, 700);
            let name = format!("{algorithm:?} {seed}");
            let verdicts = verdicts(&server, &name, &traffic).await;
            traffic.assert_within_the_first_limit(&verdicts, &name);
            let mut model = Model::new(algorithm, traffic.requests[0].0);
            for (&(limit, time_ns), allowed) in traffic.requests.iter().zip(verdicts) {
                model.approach(limit, time_ns, 1);
                assert_eq!(allowed, model.admit(time_ns, 1), "{name} at {time_ns}");
            }
        }
    }
}

#[tokio::test]
async fn no_change_of_period_frees_usage_whichever_quota_comes_first() {
    let server = Redis::start();
    for algorithm in Algorithm::BY_PERIOD {
        // The later seeds overflow a small quota on the way to a large one, or fill a log's former.
        for seed in (0..4).chain([39, 76, 146, 200]) {
            let tour = Tour::seeded(algorithm, seed, START_NS, 300);
            let (name, real) = (
                format!("{algorithm:?} {seed}"),
                real(algorithm, quota!("1/s")),
            );
            let [in_redis, in_process] = toured(&server, &name, real, &tour).await;
            tour.assert_no_change_frees_usage(&in_redis, &name);
            // Refusals beyond a log's count leave Redis at once, and a ring when it needs the room.
            if algorithm != Algorithm::SlidingWindowLogWithRefusals {
                assert_eq!(in_redis, in_process, "{name}");
            }
        }
    }
}

#[tokio::test]
async fn no_change_of_calendar_frees_usage_whichever_quota_comes_first() {
    let (server, daily) = (Redis::start(), CalendarWindow::new(quota!("1/d")));
    // The later seeds go between months of different first days and counts.
    for seed in (0..12).chain([256, 484, 1932]) {
        let (tour, name) = (
            Tour::of_calendars(seed, START_NS, 300),
            format!("seed {seed}"),
        );
        let [in_redis, in_process] = toured(&server, &name, daily.into(), &tour).await;
        tour.assert_no_change_frees_usage(&in_redis, &name);
        assert_eq!(in_redis, in_process, "{name}");
    }
}

#[tokio::test]
async fn a_log_of_refusals_keeps_what_the_larger_count_needs() {
    let server = Redis::start();
    let limits = [Limit::new(10, MINUTE), Limit::new(100, MINUTE)];
    let log = Algorithm::SlidingWindowLogWithRefusals;
    let traffic = Traffic::alternating(log, &limits, 1, (START_NS, SECOND / 10, 1500));
    assert_eq!(passed(&verdicts(&server, "api", &traffic).await), 55);
}
