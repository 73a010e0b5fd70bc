//! Runs every core against a million keys under each algorithm, and counts what gets through.
//!
//!     cargo run --release --example contention

use std::num::NonZero;
use std::process::ExitCode;
use std::thread;
use std::time::Instant;

use tidegate::{Algorithm, KeyedLimiter, Quota, quota};
use tidegate::{FixedWindow, LeakyBucket, SlidingWindowCounter, SlidingWindowLog, TokenBucket};

const KEYS: u64 = 1_000_000;
/// So slow that nothing is earned back during a run, which makes the right total known.
const QUOTA: Quota = quota!("3/300d");
const ALLOWED: u64 = KEYS * QUOTA.count();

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
    let visit_keys = || {
        (0..checks_each)
            .filter(|n| limiter.check(&(n % KEYS)).is_allowed())
            .count()
    };

    let started = Instant::now();
    let admitted: usize = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(visit_keys)).collect();
        workers
            .into_iter()
            .map(|worker| worker.join().expect("a check never panics"))
            .sum()
    });
    let checks = threads * checks_each;
    let millions_a_second = checks as f64 / started.elapsed().as_secs_f64() / 1e6;

    println!("{name:<24}{checks:>12}{millions_a_second:>11.1}M{admitted:>12}{ALLOWED:>14}");
    admitted as u64
}
