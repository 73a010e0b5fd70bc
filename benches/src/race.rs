//! Timing several limiters on the same work.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Barrier, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use crate::keys::{Keys, Random};
use crate::shapes::Shape;

/// Checks between looks at the deadline. A multiple of every batch size.
const CHUNK: u64 = 2048;
/// A round grows with its threads, so that waking them stays a small part of it.
const ROUND_PER_THREAD: Duration = Duration::from_micros(250);

type Work = dyn Fn(&mut Random, u64) -> u64 + Send + Sync;

/// A limiter and its workload: run so many checks, and say how many passed.
pub struct Contender {
    pub name: &'static str,
    work: Box<Work>,
    /// A new stream of keys for each thread of each round, so that none finds its keys cached.
    streams: AtomicU64,
    thread_per_check: bool,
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
        work: impl Fn(&mut Random, u64) -> u64 + Send + Sync + 'static,
    ) -> Self {
        Self {
            name,
            work: Box::new(work),
            streams: AtomicU64::new(1),
            thread_per_check: false,
        }
    }

    /// Checks keys of shape `S`, after checking each once so that all are known. `check` also gets
    /// the key's number.
    pub fn keyed<S: Shape>(
        name: &'static str,
        keys: &Keys,
        check: impl Fn(&S::Key, u64) -> bool + Send + Sync + 'static,
    ) -> Self {
        (0..keys.count()).for_each(|index| _ = check(&S::key(index), index));
        let keys = keys.clone();
        Self::new(name, move |random, checks| {
            let mut key = S::key(0);
            keys.drive(random, checks, |index| {
                S::rewrite(&mut key, index);
                check(black_box(&key), index)
            })
        })
    }

    /// Makes each check on a thread of its own, and times only the check.
    pub fn on_new_threads(self) -> Self {
        Self {
            thread_per_check: true,
            ..self
        }
    }

    /// One check of a random key, on this thread.
    pub fn check_once(&self) {
        (self.work)(&mut self.stream(), 1);
    }

    /// The time that `each` checks on every thread take.
    pub fn time(&self, threads: usize, each: u64) -> Duration {
        if self.thread_per_check {
            return (0..each).map(|_| self.on_new_thread().elapsed).sum();
        }
        // With only a few checks each, waking a crowd of threads would be most of the time.
        let run = if threads > 2 {
            each.max(4 * CHUNK)
        } else {
            each
        };
        let tally = self.on_threads(threads, |random, _| (run, (self.work)(random, run)));
        tally.elapsed.mul_f64(each as f64 / run as f64)
    }

    /// Checks a second, and the share of them that passed.
    fn round(&self, threads: usize, length: Duration) -> (f64, f64) {
        let length = length.max(ROUND_PER_THREAD * threads as u32);
        let tally = match self.thread_per_check {
            true => self.on_new_threads_for(length),
            false => self.on_threads(threads, |random, start| {
                let (mut checks, mut admitted) = (0, 0);
                while checks == 0 || start.elapsed() < length {
                    admitted += (self.work)(random, CHUNK);
                    checks += CHUNK;
                }
                (checks, admitted)
            }),
        };
        let checks = tally.checks as f64;
        (
            checks / tally.elapsed.as_secs_f64(),
            tally.admitted as f64 / checks,
        )
    }

    /// Timed from the first start to the last finish. `run` gets the first start, and returns the
    /// checks made and admitted.
    fn on_threads(
        &self,
        threads: usize,
        run: impl Fn(&mut Random, Instant) -> (u64, u64) + Sync,
    ) -> Tally {
        let (barrier, first_start) = (Barrier::new(threads), OnceLock::new());
        let worker = || {
            let mut random = self.stream();
            // Every thread is known to the limiter from before the start until after the finish.
            self.check_once();
            barrier.wait();
            let start = *first_start.get_or_init(Instant::now);
            let (checks, admitted) = run(&mut random, start);
            let elapsed = start.elapsed();
            barrier.wait();
            Tally {
                elapsed,
                checks,
                admitted,
            }
        };
        thread::scope(|scope| {
            // This thread works too. A new one for each round would start on any core, with a
            // cold cache.
            let others: Vec<_> = (1..threads).map(|_| scope.spawn(worker)).collect();
            let ours = worker();
            (others.into_iter())
                .map(|other| other.join().expect("no check panics"))
                .fold(ours, |a, b| Tally {
                    elapsed: a.elapsed.max(b.elapsed),
                    ..a.then(b)
                })
        })
    }

    fn on_new_threads_for(&self, length: Duration) -> Tally {
        let start = Instant::now();
        let mut tally = self.on_new_thread();
        while start.elapsed() < length {
            tally = tally.then(self.on_new_thread());
        }
        tally
    }

    fn on_new_thread(&self) -> Tally {
        let mut random = self.stream();
        let request = move || {
            // A thread's first reading of the timer is slow too, and is not the limiter's doing.
            black_box(Instant::now());
            let start = Instant::now();
            let admitted = (self.work)(&mut random, 1);
            Tally {
                elapsed: start.elapsed(),
                checks: 1,
                admitted,
            }
        };
        thread::scope(|scope| scope.spawn(request).join().expect("no check panics"))
    }

    fn stream(&self) -> Random {
        Random(self.streams.fetch_add(1, Relaxed) << 40)
    }
}

#[derive(Clone, Copy)]
struct Tally {
    elapsed: Duration,
    checks: u64,
    admitted: u64,
}

impl Tally {
    fn then(self, next: Self) -> Self {
        Self {
            elapsed: self.elapsed + next.elapsed,
            checks: self.checks + next.checks,
            admitted: self.admitted + next.admitted,
        }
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
