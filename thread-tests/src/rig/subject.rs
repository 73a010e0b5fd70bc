//! Every kind of limiter behind one interface.

use std::hash::Hash;
use std::time::Duration;

use tidegate_model::{self as model, Limit, Model};

use crate::{
    Algorithm, Decision, FixedWindow, KeyedLimiter, LeakyBucket, Limiter, ManualClock, Quota,
    SlidingWindowCounter, SlidingWindowLog, StripedLimiter, TokenBucket, WhenFull,
};

/// A limiter under test. One without keys must be given the same key each time.
pub trait Subject: Send + Sync {
    /// One check.
    fn check(&self, key: u64, cost: u64) -> Decision;

    /// Each `(key, cost)` in order, in one call if the limiter has batches.
    fn check_batch(&self, requests: &[(u64, u64)]) -> Vec<Decision> {
        let check = |&(key, cost): &(u64, u64)| self.check(key, cost);
        requests.iter().map(check).collect()
    }

    /// How many keys are held and how many were dropped, if it has keys.
    fn census(&self) -> Option<(usize, u64)> {
        None
    }
}

/// How a table stores its keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keys {
    /// Integers, in the table itself.
    Inline,
    /// Strings, behind a pointer.
    Boxed,
}

/// A type of limiter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// A `Limiter`.
    Single,
    /// A `StripedLimiter`, which is always a token bucket.
    Striped,
    /// A `KeyedLimiter` with this cap.
    Keyed(Keys, WhenFull, usize),
}

impl Shape {
    /// Both kinds of key under both policies.
    pub fn all_keyed(max_keys: usize) -> impl Iterator<Item = Self> + Clone {
        let policies = [WhenFull::DropLeastOwing, WhenFull::RefuseNewKeys];
        ([Keys::Inline, Keys::Boxed].into_iter())
            .flat_map(move |keys| policies.map(|policy| Self::Keyed(keys, policy, max_keys)))
    }
}

/// All that is needed to build a limiter and its model.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// The type of limiter.
    pub shape: Shape,
    /// Its algorithm.
    pub algorithm: model::Algorithm,
    /// Its quota.
    pub limit: Limit,
}

impl Setup {
    /// Each of `shapes` with every algorithm.
    pub fn every_algorithm(shapes: impl IntoIterator<Item = Shape>, limit: Limit) -> Vec<Self> {
        let setups = |shape| {
            model::Algorithm::ALL.map(|algorithm| Self {
                shape,
                algorithm,
                limit,
            })
        };
        shapes.into_iter().flat_map(setups).collect()
    }

    /// The striped limiter.
    pub fn striped(limit: Limit) -> Self {
        Self {
            shape: Shape::Striped,
            algorithm: model::Algorithm::TokenBucket,
            limit,
        }
    }

    /// A key that has never been seen.
    pub fn model(self) -> Model {
        Model::new(self.algorithm, self.limit)
    }

    /// The limiter.
    pub fn build(self, clock: &ManualClock) -> Box<dyn Subject> {
        use model::Algorithm as Named;
        let quota = self.quota();
        let (bucket, log) = (TokenBucket::new(quota), SlidingWindowLog::new(quota));
        match self.algorithm {
            Named::TokenBucket => self.build_with(bucket, clock),
            Named::IntervalTokenBucket => self.build_with(bucket.interval_refill(true), clock),
            Named::LeakyBucket => self.build_with(LeakyBucket::new(quota), clock),
            Named::FixedWindow => self.build_with(FixedWindow::new(quota), clock),
            Named::SlidingWindowCounter => self.build_with(SlidingWindowCounter::new(quota), clock),
            Named::SlidingWindowLog => self.build_with(log, clock),
            Named::SlidingWindowLogWithRefusals => self.build_with(log.log_refused(true), clock),
        }
    }

    fn build_with<A: Algorithm>(self, algorithm: A, clock: &ManualClock) -> Box<dyn Subject> {
        fn keyed<K: Key, A: Algorithm>(
            algorithm: A,
            clock: &ManualClock,
            when_full: WhenFull,
            max_keys: usize,
        ) -> Box<dyn Subject> {
            let builder = KeyedLimiter::<K, A>::builder(algorithm).clock(clock);
            Box::new(builder.when_full(when_full).max_keys(max_keys).build())
        }

        match self.shape {
            Shape::Single => Box::new(Limiter::with_clock(algorithm, clock)),
            Shape::Striped => Box::new(StripedLimiter::with_clock(self.quota(), clock)),
            Shape::Keyed(Keys::Inline, full, max) => keyed::<u64, A>(algorithm, clock, full, max),
            Shape::Keyed(Keys::Boxed, full, max) => keyed::<String, A>(algorithm, clock, full, max),
        }
    }

    fn quota(self) -> Quota {
        Quota::new(self.limit.count, Duration::from_nanos(self.limit.period_ns))
            .and_then(|quota| quota.with_burst(self.limit.burst))
            .expect("the tests use valid quotas")
    }
}

trait Key: Hash + Eq + Clone + Send + Sync + 'static {
    fn numbered(number: u64) -> Self;
}

impl Key for u64 {
    fn numbered(number: u64) -> Self {
        number
    }
}

impl Key for String {
    fn numbered(number: u64) -> Self {
        number.to_string()
    }
}

impl<A: Algorithm> Subject for Limiter<A> {
    fn check(&self, _key: u64, cost: u64) -> Decision {
        self.check_n(cost)
    }
}

impl Subject for StripedLimiter {
    fn check(&self, _key: u64, cost: u64) -> Decision {
        self.check_n(cost)
    }
}

impl<K: Key, A: Algorithm> Subject for KeyedLimiter<K, A> {
    fn check(&self, key: u64, cost: u64) -> Decision {
        self.check_n(&K::numbered(key), cost)
    }

    fn check_batch(&self, requests: &[(u64, u64)]) -> Vec<Decision> {
        let keys: Vec<K> = requests.iter().map(|&(key, _)| K::numbered(key)).collect();
        let costs = requests.iter().map(|&(_, cost)| cost);
        let mut decisions = Vec::new();
        self.check_batch(keys.iter().zip(costs), |decision| decisions.push(decision));
        decisions
    }

    fn census(&self) -> Option<(usize, u64)> {
        Some((self.len(), self.dropped_keys()))
    }
}
