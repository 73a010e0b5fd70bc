//! The time of single calls while a limiter takes in new keys. Words after `--` select rows.

use std::hint::{black_box, spin_loop};
use std::net::IpAddr;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use tidegate::{KeyedLimiter, Quota, TokenBucket, quota};
use tidegate_benches::keys::Random;
use tidegate_benches::limiters::{self, GOVERNORS};
use tidegate_benches::rows::ADMITTING;
use tidegate_benches::shapes::Shape;
use tidegate_benches::{in_own_processes, median};

const RUNS: usize = 3;
const QUANTILES: [(&str, f64); 6] = [
    ("p50", 0.5),
    ("p99", 0.99),
    ("p99.9", 0.999),
    ("p99.99", 0.9999),
    ("p99.999", 0.99999),
    ("max", 1.0),
];

const ADDRESSES: u64 = 5_000_000;
const STRINGS: u64 = 2_000_000;
const FLOOD: u64 = 10_000_000;
const CAP: u64 = 1_000_000;

const CHURN_QUOTA: Quota = quota!("10/5s");
const CALLS_A_SECOND: u64 = 500_000;
const CALLS_PER_NEW_KEY: u64 = 5;
/// The other calls go to the keys that were new in the last second.
const RECENT_KEYS: u64 = CALLS_A_SECOND / CALLS_PER_NEW_KEY;
/// For the warm-up, and as many again for the measurement.
const CHURN_CALLS: u64 = 10 * CALLS_A_SECOND;

fn main() {
    println!("Nanoseconds, each the median of {RUNS} runs, with one reading of the timer in them.");
    let heads = QUANTILES.map(|(name, _)| format!("{name:>10}"));
    println!("{:52}{}", "", heads.concat());

    growth_rows::<IpAddr>("growth to 5M IpAddr keys", ADDRESSES);
    churn_rows("churn of IpAddr keys");
    growth_rows::<String>("growth to 2M string keys", STRINGS);
    report("flood of 10M IpAddr keys at a cap of 1M: tidegate", || {
        let limiter = limiters::tidegate::<IpAddr, _>(TokenBucket::new(ADMITTING), CAP);
        grow::<IpAddr>(FLOOD, |key| limiter.check(key).is_allowed())
    });
}

fn growth_rows<S: Shape>(name: &str, count: u64) {
    report(&format!("{name}: an empty call"), || {
        grow::<S>(count, |_| true)
    });
    report(&format!("{name}: tidegate"), || {
        let limiter = limiters::tidegate::<S::Key, _>(TokenBucket::new(ADMITTING), count);
        grow::<S>(count, |key| limiter.check(key).is_allowed())
    });
    report(&format!("{name}: tidegate, reserved"), || {
        let limiter: KeyedLimiter<S::Key, _> = KeyedLimiter::builder(TokenBucket::new(ADMITTING))
            .max_keys(count as usize)
            .reserve(count as usize)
            .build();
        grow::<S>(count, |key| limiter.check(key).is_allowed())
    });
    for (peer, shards) in GOVERNORS {
        report(&format!("{name}: {peer}"), || {
            let limiter = limiters::governor(ADMITTING, shards);
            grow::<S>(count, |key| limiter.check_key(key).is_ok())
        });
    }
}

fn churn_rows(name: &str) {
    report(&format!("{name}: an empty call"), || churn(|_| true));
    report(&format!("{name}: tidegate"), || {
        let limiter = limiters::tidegate::<IpAddr, _>(TokenBucket::new(CHURN_QUOTA), CAP);
        churn(|key| limiter.check(key).is_allowed())
    });
    for (peer, shards) in GOVERNORS {
        report(&format!("{name}: {peer}"), || {
            let limiter = limiters::governor(CHURN_QUOTA, shards);
            each_second(
                || limiter.retain_recent(),
                || churn(|key| limiter.check_key(key).is_ok()),
            )
        });
    }
}

fn report(name: &str, measure: impl FnOnce() -> Timings) {
    let runs = in_own_processes(name, RUNS, || {
        let Timings(nanos) = measure();
        QUANTILES
            .map(|(_, at)| nanos.value_at_quantile(at) as f64)
            .into()
    });
    if !runs.is_empty() {
        let cell = |at: usize| format!("{:10}", median(runs.iter().map(|run| run[at])));
        let cells: String = (0..QUANTILES.len()).map(cell).collect();
        println!("{name:52}{cells}");
    }
}

/// Checks `count` new keys, with no pause.
fn grow<S: Shape>(count: u64, check: impl Fn(&S::Key) -> bool) -> Timings {
    let (mut timings, mut key) = (Timings::new(), S::key(0));
    for index in 0..count {
        S::rewrite(&mut key, index);
        assert!(timings.time(|| check(black_box(&key))), "every key is new");
    }
    timings
}

/// Checks new and recent keys at a steady pace. A slow call counts once: those that it holds up
/// catch up, and are timed from their own start.
fn churn(check: impl Fn(&IpAddr) -> bool) -> Timings {
    let (mut timings, mut random) = (Timings::new(), Random(0));
    let start = Instant::now();
    for call in 0..2 * CHURN_CALLS {
        if call == CHURN_CALLS {
            timings.0.reset();
        }
        let newest = call / CALLS_PER_NEW_KEY;
        let key = IpAddr::key(match call % CALLS_PER_NEW_KEY {
            0 => newest,
            _ => newest - random.below(RECENT_KEYS.min(newest + 1)),
        });
        let due = start + Duration::from_nanos(call * (1_000_000_000 / CALLS_A_SECOND));
        while Instant::now() < due {
            spin_loop();
        }
        timings.time(|| check(black_box(&key)));
    }
    timings
}

/// Runs `chore` once a second on another thread, until `work` is done.
fn each_second<R>(chore: impl Fn() + Send, work: impl FnOnce() -> R) -> R {
    thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            while done.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
                chore();
            }
        });
        work()
    })
}

/// Nanoseconds. It has all its memory from the start, and so leaves the allocator to the limiter.
struct Timings(Histogram<u64>);

impl Timings {
    fn new() -> Self {
        const MINUTE_NANOS: u64 = 60_000_000_000;
        Self(Histogram::new_with_max(MINUTE_NANOS, 3).expect("three digits are allowed"))
    }

    #[inline]
    fn time(&mut self, call: impl FnOnce() -> bool) -> bool {
        let start = Instant::now();
        let allowed = black_box(call());
        self.0.saturating_record(start.elapsed().as_nanos() as u64);
        allowed
    }
}
