//! Runs every core against a million keys under each algorithm, and counts what gets through.
//! Then races the token bucket against governor, on integers and on addresses.
//!
//!     cargo run --release --example contention

use std::hash::Hash;
use std::hint::black_box;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::num::NonZero;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use governor::RateLimiter;
use tidegate::{Algorithm, KeyRef, KeyedLimiter, Quota, quota};
use tidegate::{FixedWindow, LeakyBucket, SlidingWindowCounter, SlidingWindowLog, TokenBucket};

const KEYS: u64 = 1_000_000;
/// So slow that nothing is earned back during a run, which makes the right total known.
const QUOTA: Quota = quota!("3/300d");
const ALLOWED: u64 = KEYS * QUOTA.count();

/// For the race: it admits every check, and every key stays in debt.
const GENEROUS: Quota = quota!("1_000_000/300d");
const TURNS: u64 = 9;
const CHECKS_A_TURN: u64 = 500_000;

fn main() -> ExitCode {
    let threads = thread::available_parallelism().map_or(1, NonZero::get) as u64;
    println!("{threads} threads, {KEYS} keys, {QUOTA} for each key\n");
    println!(
        "{:<24}{:>12}{:>12}{:>12}{:>14}",
        "algorithm", "checks", "checks/s", "admitted", "quota allows"
    );
    let admitted = [
        run("token-bucket", TokenBucket::new(QUOTA), threads),
        run("leaky-bucket", LeakyBucket::new(QUOTA), threads),
        run("fixed-window", FixedWindow::new(QUOTA), threads),
        run(
            "sliding-window-counter",
            SlidingWindowCounter::new(QUOTA),
            threads,
        ),
        run("sliding-window-log", SlidingWindowLog::new(QUOTA), threads),
    ];

    println!("\nThe token bucket on random keys, in checks a second\n");
    println!(
        "{:<24}{:>12}{:>12}{:>12}",
        "keys", "tidegate", "governor", "ratio"
    );
    race("u64", threads, scramble);
    race("IpAddr, 9 in 10 IPv4", threads, address);

    if admitted == [ALLOWED; 5] {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// Prints one row, and returns how many requests were admitted.
fn run(name: &str, algorithm: impl Algorithm, threads: u64) -> u64 {
    let limiter: KeyedLimiter<u64, _> = KeyedLimiter::new(algorithm);
    // Every thread visits every key, and together they ask for at least twice its quota.
    let checks_each = KEYS * (2 * QUOTA.count()).div_ceil(threads);
    let (admitted, elapsed) = on_threads(threads, checks_each, |_, n| {
        limiter.check(&(n % KEYS)).is_allowed()
    });
    let checks = threads * checks_each;
    let millions_a_second = checks as f64 / elapsed.as_secs_f64() / 1e6;

    println!("{name:<24}{checks:>12}{millions_a_second:>11.1}M{admitted:>12}{ALLOWED:>14}");
    admitted
}

/// Prints one row: the turn with the median ratio, of several in which the two alternate.
fn race<K>(name: &str, threads: u64, key: impl Fn(u64) -> K + Sync)
where
    K: KeyRef<K> + Hash + Eq + Clone + Send + Sync + 'static,
{
    let ours: KeyedLimiter<K, _> = KeyedLimiter::new(TokenBucket::new(GENEROUS));
    let burst = NonZero::new(GENEROUS.count() as u32).expect("a count is not zero");
    let quota = governor::Quota::with_period(GENEROUS.period() / burst.get());
    let quota = quota.expect("a period is not zero").allow_burst(burst);
    let theirs = RateLimiter::dashmap_with_hasher(quota, ahash::RandomState::new());
    for key in (0..KEYS).map(&key) {
        let _ = (ours.check(&key), theirs.check_key(&key));
    }

    let turn = |turn: u64| {
        let random =
            |thread: u64, n: u64| black_box(key(scramble(turn << 48 | thread << 32 | n) % KEYS));
        let a = on_threads(threads, CHECKS_A_TURN, |thread, n| {
            ours.check(&random(thread, n)).is_allowed()
        });
        let b = on_threads(threads, CHECKS_A_TURN, |thread, n| {
            theirs.check_key(&random(thread, n)).is_ok()
        });
        [a, b].map(|(admitted, elapsed)| admitted as f64 / elapsed.as_secs_f64() / 1e6)
    };
    let mut turns: Vec<[f64; 2]> = (0..TURNS).map(turn).collect();
    turns.sort_by(|a, b| (a[0] / a[1]).total_cmp(&(b[0] / b[1])));
    let [ours, theirs] = turns[turns.len() / 2];
    println!(
        "{name:<24}{ours:>11.1}M{theirs:>11.1}M{:>11.2}x",
        ours / theirs
    );
}

/// Calls `check(thread, n)` `each` times on every thread. Returns how many passed, and the time.
fn on_threads(threads: u64, each: u64, check: impl Fn(u64, u64) -> bool + Sync) -> (u64, Duration) {
    let work = &|thread: u64| (0..each).filter(|&n| check(thread, n)).count() as u64;
    let started = Instant::now();
    let admitted: u64 = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads)
            .map(|thread| scope.spawn(move || work(thread)))
            .collect();
        workers
            .into_iter()
            .map(|worker| worker.join().expect("a check never panics"))
            .sum()
    });
    (admitted, started.elapsed())
}

/// Distinct numbers give distinct, random-looking ones.
fn scramble(n: u64) -> u64 {
    let mixed = n.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ (mixed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93)
}

fn address(n: u64) -> IpAddr {
    match n % 10 {
        9 => Ipv6Addr::from_bits(0x2001_0db8 << 96 | u128::from(scramble(n))).into(),
        _ => Ipv4Addr::from_bits((n as u32).wrapping_mul(0x9e37_79b1)).into(),
    }
}
