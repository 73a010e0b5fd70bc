//! The limiters under test, behind one interface.

use std::hash::Hash;
use std::time::Duration;

use tidegate_model::Algorithm;

use super::key::BoxedKey;
use super::{PERIOD, Race};
use crate::{
    Decision, FixedWindow, KeyedLimiter, LeakyBucket, Limiter, ManualClock, Quota,
    SlidingWindowCounter, SlidingWindowLog, StripedLimiter, TokenBucket, WhenFull,
};

/// More keys than any model uses.
const NO_CAP: (usize, WhenFull) = (100, WhenFull::DropLeastOwing);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    /// A `Limiter`. It ignores keys, so give it only one.
    Single(Algorithm),
    /// A `KeyedLimiter` with integer keys.
    Inline(Algorithm),
    /// A `KeyedLimiter` with boxed keys.
    Boxed(Algorithm),
    /// A `StripedLimiter` with two stripes. It ignores keys too.
    Striped,
}

impl Subject {
    pub(super) fn algorithm(self) -> Algorithm {
        match self {
            Self::Single(algorithm) | Self::Inline(algorithm) | Self::Boxed(algorithm) => algorithm,
            Self::Striped => Algorithm::TokenBucket,
        }
    }

    pub(super) fn build(self, race: &Race, clock: &ManualClock) -> Box<dyn AnyLimiter> {
        let quota = Quota::new(race.count, Duration::from_nanos(PERIOD)).unwrap();
        let cap = race.cap.unwrap_or(NO_CAP);
        let (bucket, log) = (TokenBucket::new(quota), SlidingWindowLog::new(quota));
        macro_rules! build {
            ($algorithm:expr) => {
                match self {
                    Self::Single(_) => Box::new(Limiter::with_clock($algorithm, clock)),
                    Self::Inline(_) => keyed::<u64>($algorithm, cap, clock),
                    Self::Boxed(_) => keyed::<BoxedKey>($algorithm, cap, clock),
                    Self::Striped => Box::new(StripedLimiter::with_clock(quota, clock)),
                }
            };
        }
        match self.algorithm() {
            Algorithm::TokenBucket => build!(bucket),
            Algorithm::IntervalTokenBucket => build!(bucket.interval_refill(true)),
            Algorithm::LeakyBucket => build!(LeakyBucket::new(quota)),
            Algorithm::FixedWindow => build!(FixedWindow::new(quota)),
            Algorithm::SlidingWindowCounter => build!(SlidingWindowCounter::new(quota)),
            Algorithm::SlidingWindowLog => build!(log),
            Algorithm::SlidingWindowLogWithRefusals => build!(log.log_refused(true)),
        }
    }
}

fn keyed<K: Key>(
    algorithm: impl crate::Algorithm,
    (max_keys, when_full): (usize, WhenFull),
    clock: &ManualClock,
) -> Box<dyn AnyLimiter> {
    let builder = KeyedLimiter::<K, _>::builder(algorithm).clock(clock);
    Box::new(builder.max_keys(max_keys).when_full(when_full).build())
}

trait Key: From<u64> + Clone + Hash + Eq + Send + Sync + 'static {}

impl Key for u64 {}
impl Key for BoxedKey {}

pub(super) trait AnyLimiter {
    fn check(&self, key: u64, cost: u64) -> Decision;

    fn check_batch(&self, _requests: &[(u64, u64)]) -> Vec<Decision> {
        panic!("only a keyed limiter takes a batch")
    }

    fn held_and_dropped_keys(&self) -> (usize, usize) {
        (0, 0)
    }
}

impl<A: crate::Algorithm> AnyLimiter for Limiter<A> {
    fn check(&self, _key: u64, cost: u64) -> Decision {
        self.check_n(cost)
    }
}

impl AnyLimiter for StripedLimiter {
    fn check(&self, _key: u64, cost: u64) -> Decision {
        self.check_n(cost)
    }
}

impl<K: Key, A: crate::Algorithm> AnyLimiter for KeyedLimiter<K, A> {
    fn check(&self, key: u64, cost: u64) -> Decision {
        self.check_n(&K::from(key), cost)
    }

    fn check_batch(&self, requests: &[(u64, u64)]) -> Vec<Decision> {
        let own = |&(key, cost): &(u64, u64)| (K::from(key), cost);
        let requests: Vec<_> = requests.iter().map(own).collect();
        let mut decisions = Vec::new();
        let borrowed = requests.iter().map(|(key, cost)| (key, *cost));
        KeyedLimiter::check_batch(self, borrowed, |decision| decisions.push(decision));
        decisions
    }

    fn held_and_dropped_keys(&self) -> (usize, usize) {
        (self.len(), self.dropped_keys() as usize)
    }
}
