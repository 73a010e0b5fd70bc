//! Timing several limiters on the same work.

use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crate::keys::{Keys, Random};

/// Checks between looks at the deadline. A multiple of every batch size.
const CHUNK: u64 = 2048;

type Work = dyn Fn(&mut Random, u64) -> u64 + Sync;

/// A limiter and its workload: run so many checks, and say how many passed.
pub struct Contender {
    pub name: &'static str,
    work: Box<Work>,
    /// A new stream of keys for each thread of each round, so that none finds its keys cached.
    streams: AtomicU64,
}

#[derive(Clone, Copy)]
pub struct Speed {
    pub checks_per_second: f64,
    pub admitted_share: f64,
}

impl Contender {
    pub fn new(
        name: &'static str,
        work: impl Fn(&mut Random, u64) -> u64 + Sync + 'static,
    ) -> Self {
        Self {
            name,
            work: Box::new(work),
            streams: AtomicU64::new(1),
        }
    }

    /// Checks keys by number, after checking each once so that all are known.
    pub fn keyed(
        name: &'static str,
        keys: &Keys,
        check: impl Fn(u64) -> bool + Sync + 'static,
    ) -> Self {
        (0..keys.count()).for_each(|index| _ = check(index));
        let keys = keys.clone();
        Self::new(name, move |random, checks| {
            keys.drive(random, checks, &check)
        })
    }

    /// Runs `each` checks on every thread.
    pub fn time(&self, threads: usize, each: u64) -> Duration {
        self.on_threads(threads, |random, _| (each, (self.work)(random, each)))
            .0
    }

    fn round(&self, threads: usize, length: Duration) -> Speed {
        let (elapsed, checks, admitted) = self.on_threads(threads, |random, start| {
            let (mut checks, mut admitted) = (0, 0);
            while start.elapsed() < length {
                admitted += (self.work)(random, CHUNK);
                checks += CHUNK;
            }
            (checks, admitted)
        });
        Speed {
            checks_per_second: checks as f64 / elapsed.as_secs_f64(),
            admitted_share: admitted as f64 / checks as f64,
        }
    }

    /// The time from the first start to the last finish, and the checks made and admitted.
    fn on_threads(
        &self,
        threads: usize,
        run: impl Fn(&mut Random, Instant) -> (u64, u64) + Sync,
    ) -> (Duration, u64, u64) {
        let barrier = Barrier::new(threads);
        let worker = || {
            let mut random = Random(self.streams.fetch_add(1, Relaxed) << 40);
            barrier.wait();
            let start = Instant::now();
            let (checks, admitted) = run(&mut random, start);
            (start, Instant::now(), checks, admitted)
        };
        let (start, end, checks, admitted) = thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(worker)).collect();
            (workers.into_iter())
                .map(|worker| worker.join().expect("no check panics"))
                .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1), a.2 + b.2, a.3 + b.3))
                .expect("at least one thread")
        });
        (end - start, checks, admitted)
    }
}

/// Each contender's median speed over rounds in which they take turns.
pub fn race(
    contenders: &[Contender],
    threads: usize,
    rounds: usize,
    length: Duration,
) -> Vec<Speed> {
    let mut speeds: Vec<Vec<Speed>> = vec![Vec::new(); contenders.len()];
    for _ in 0..rounds {
        for (contender, speeds) in contenders.iter().zip(&mut speeds) {
            speeds.push(contender.round(threads, length));
        }
    }
    let median = |mut speeds: Vec<Speed>| {
        speeds.sort_by(|a, b| a.checks_per_second.total_cmp(&b.checks_per_second));
        speeds[rounds / 2]
    };
    speeds.into_iter().map(median).collect()
}
