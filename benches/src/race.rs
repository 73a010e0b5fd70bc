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
    /// How many times faster the first contender was in the same round. A shared machine changes
    /// speed from one second to the next, and this cancels most of that.
    pub lead_of_first: f64,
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

    /// Checks a second, and the share of them that passed.
    fn round(&self, threads: usize, length: Duration) -> (f64, f64) {
        let (elapsed, checks, admitted) = self.on_threads(threads, |random, start| {
            let (mut checks, mut admitted) = (0, 0);
            while start.elapsed() < length {
                admitted += (self.work)(random, CHUNK);
                checks += CHUNK;
            }
            (checks, admitted)
        });
        (
            checks as f64 / elapsed.as_secs_f64(),
            admitted as f64 / checks as f64,
        )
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
            // This thread works too. A new one for each round would start on any core, with a
            // cold cache.
            let others: Vec<_> = (1..threads).map(|_| scope.spawn(worker)).collect();
            let ours = worker();
            (others.into_iter())
                .map(|other| other.join().expect("no check panics"))
                .fold(ours, |a, b| {
                    (a.0.min(b.0), a.1.max(b.1), a.2 + b.2, a.3 + b.3)
                })
        });
        (end - start, checks, admitted)
    }
}

/// Each contender's median over rounds in which they take turns.
pub fn race(
    contenders: &[Contender],
    threads: usize,
    rounds: usize,
    length: Duration,
) -> Vec<Speed> {
    let round = |_| {
        contenders
            .iter()
            .map(|each| each.round(threads, length))
            .collect()
    };
    /// Each contender's checks a second, and its admitted share.
    type Round = Vec<(f64, f64)>;
    let rounds: Vec<Round> = (0..rounds).map(round).collect();
    let median = |figure: &dyn Fn(&Round) -> f64| crate::median(rounds.iter().map(figure));
    let speed = |index: usize| Speed {
        checks_per_second: median(&|round| round[index].0),
        admitted_share: median(&|round| round[index].1),
        lead_of_first: median(&|round| round[0].0 / round[index].0),
    };
    (0..contenders.len()).map(speed).collect()
}
