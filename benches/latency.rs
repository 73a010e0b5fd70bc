//! The time of single calls while a limiter takes in new keys. Words after `--` select rows.

use std::hint::black_box;
use std::time::Instant;

use hdrhistogram::Histogram;
use tidegate::TokenBucket;
use tidegate_benches::limiters::{self, MANY_SHARDS};
use tidegate_benches::rows::ADMITTING;
use tidegate_benches::{in_own_processes, keys, median};

const RUNS: usize = 3;
const KEYS: u64 = 10_000_000;
const STRING_KEYS: u64 = 2_000_000;

fn main() {
    let bucket = TokenBucket::new(ADMITTING);
    let governors = [
        ("governor", None),
        ("governor, 1,024 shards", Some(MANY_SHARDS)),
    ];
    println!("Nanoseconds, each the median of {RUNS} runs, with one reading of the timer in them.");
    println!(
        "{:50}{:>10}{:>10}{:>10}{:>12}",
        "", "p50", "p99", "p99.99", "max"
    );

    report(
        "an empty call, for the machine's own stalls",
        KEYS,
        keys::integer,
        || |_: &u64| true,
    );
    report("to 10M integer keys: tidegate", KEYS, keys::integer, || {
        let limiter = limiters::tidegate::<u64, _>(bucket, KEYS);
        move |key: &u64| limiter.check(key).is_allowed()
    });
    for (name, shards) in governors {
        report(
            &format!("to 10M integer keys: {name}"),
            KEYS,
            keys::integer,
            || {
                let limiter = limiters::governor(ADMITTING, shards);
                move |key: &u64| limiter.check_key(key).is_ok()
            },
        );
    }
    report(
        "to 2M string keys: tidegate",
        STRING_KEYS,
        keys::string,
        || {
            let limiter = limiters::tidegate::<String, _>(bucket, STRING_KEYS);
            move |key: &String| limiter.check(key).is_allowed()
        },
    );
    for (name, shards) in governors {
        report(
            &format!("to 2M string keys: {name}"),
            STRING_KEYS,
            keys::string,
            || {
                let limiter = limiters::governor(ADMITTING, shards);
                move |key: &String| limiter.check_key(key).is_ok()
            },
        );
    }
    report(
        "a flood of 10M at a cap of 1M: tidegate",
        KEYS,
        keys::integer,
        || {
            let limiter = limiters::tidegate::<u64, _>(bucket, 1_000_000);
            move |key: &u64| limiter.check(key).is_allowed()
        },
    );
}

fn report<K, C: Fn(&K) -> bool>(name: &str, count: u64, key: fn(u64) -> K, build: impl Fn() -> C) {
    let runs = in_own_processes(name, RUNS, || {
        let nanos = time_each(count, key, build());
        let at = |quantile: f64| nanos.value_at_quantile(quantile) as f64;
        [0.5, 0.99, 0.9999, 1.0].map(at).into()
    });
    if !runs.is_empty() {
        let [p50, p99, p9999, max] = [0, 1, 2, 3].map(|at| median(runs.iter().map(|run| run[at])));
        println!("{name:50}{p50:10}{p99:10}{p9999:10}{max:12}");
    }
}

fn time_each<K>(count: u64, key: fn(u64) -> K, check: impl Fn(&K) -> bool) -> Histogram<u64> {
    let mut nanos: Histogram<u64> = Histogram::new(3).expect("three digits are allowed");
    for key in (0..count).map(key) {
        let start = Instant::now();
        let allowed = check(black_box(&key));
        let elapsed = start.elapsed();
        assert!(allowed, "every key is new");
        (nanos.record(elapsed.as_nanos() as u64)).expect("the histogram grows as needed");
    }
    nanos
}
