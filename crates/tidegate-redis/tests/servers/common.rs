//! Builds stores and limiters for the tests.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use proptest::test_runner::{Config, RngSeed};
use tidegate::{ManualClock, Quota};
use tidegate_model::Algorithm;
use tidegate_redis::{RedisLimiter, Store, StoreBuilder};
use tidegate_servers::Redis;

/// Long enough that only a fault reaches it, however loaded the machine is.
pub const PATIENCE: Duration = Duration::from_secs(20);
/// 2026-01-01T00:00:00Z, in microseconds.
pub const START: u64 = 1_767_225_600_000_000;

pub const FIVE: [Algorithm; 5] = [
    Algorithm::TokenBucket,
    Algorithm::LeakyBucket,
    Algorithm::FixedWindow,
    Algorithm::SlidingWindowCounter,
    Algorithm::SlidingWindowLog,
];

/// Calls `$build` with the real algorithm that `$algorithm` names.
macro_rules! with_algorithm {
    ($algorithm:expr, $quota:expr, $build:expr) => {
        match $algorithm {
            tidegate_model::Algorithm::LeakyBucket => $build(tidegate::LeakyBucket::new($quota)),
            other => $crate::common::with_refundable!(other, $quota, $build),
        }
    };
}

macro_rules! with_refundable {
    ($algorithm:expr, $quota:expr, $build:expr) => {{
        use tidegate::{FixedWindow, SlidingWindowCounter, SlidingWindowLog, TokenBucket};
        use tidegate_model::Algorithm as Named;
        match $algorithm {
            Named::TokenBucket => $build(TokenBucket::new($quota)),
            Named::IntervalTokenBucket => $build(TokenBucket::new($quota).interval_refill(true)),
            Named::FixedWindow => $build(FixedWindow::new($quota)),
            Named::SlidingWindowCounter => $build(SlidingWindowCounter::new($quota)),
            Named::SlidingWindowLog => $build(SlidingWindowLog::new($quota)),
            Named::SlidingWindowLogWithRefusals => {
                $build(SlidingWindowLog::new($quota).log_refused(true))
            }
            Named::LeakyBucket => panic!("a leaky bucket cannot refund"),
        }
    }};
}

pub(crate) use with_refundable;

pub fn limiter(store: &Store, name: &str, algorithm: Algorithm, quota: Quota) -> RedisLimiter {
    with_algorithm!(algorithm, quota, |real| RedisLimiter::new(
        store, name, real
    )
    .unwrap()
    .erase())
}

pub fn patient(builder: StoreBuilder) -> Store {
    builder.deadline(PATIENCE).build().unwrap()
}

pub fn store(server: &Redis) -> Store {
    patient(Store::server(server.url()))
}

/// A store on a clock that stands at `START`.
pub fn clocked(server: &Redis) -> (Store, ManualClock) {
    let clock = ManualClock::new(time(START));
    (patient(Store::server(server.url()).__clock(&clock)), clock)
}

pub fn time(unix_micros: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_micros(unix_micros)
}

/// The same cases on every run, unless `PROPTEST_RNG_SEED` asks for others.
pub fn seeded(cases: u32) -> Config {
    let mut config = Config {
        cases,
        failure_persistence: None,
        max_shrink_time: 20_000,
        ..Config::default()
    };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

pub async fn eventually(what: &str, mut is_done: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !is_done().await {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// How many times the server has run `command`, in scripts or not.
pub fn calls(server: &Redis, command: &str) -> u64 {
    let stats: String = server.run(&["INFO", "commandstats"]);
    let figures = stats.split_once(&format!("cmdstat_{command}:calls="));
    figures.map_or(0, |(_, rest)| {
        rest.split(',').next().unwrap().parse().unwrap()
    })
}

pub fn all_keys(server: &Redis) -> Vec<String> {
    let mut keys: Vec<String> = server.run(&["KEYS", "*"]);
    keys.sort();
    keys
}
