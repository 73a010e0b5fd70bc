//! One limit for each key.

mod batch;
mod builder;

use std::fmt;
use std::hash::Hash;

pub use builder::KeyedLimiterBuilder;

use crate::algorithm::Verdict;
use crate::clock::{Clock, Stopwatch};
use crate::decision::Decision;
use crate::map::{Full, KeyRef, Map};
use crate::rule::{Algorithm, Rule};
use crate::sync::{self, Guard};
use crate::time::Timestamp;

/// A separate limit for each key, in a lock-free map.
///
/// ```
/// use tidegate::{KeyedLimiter, SlidingWindowLog, quota};
///
/// let limiter: KeyedLimiter<String, _> = KeyedLimiter::new(SlidingWindowLog::new(quota!("1/min")));
/// assert!(limiter.check("alice").is_allowed());
/// assert!(!limiter.check("alice").is_allowed());
/// assert!(limiter.check("bob").is_allowed());
/// ```
///
/// A key is copied once, when it is first charged. Recovered keys leave as checks go by, which
/// changes no verdict. A key that is dropped because the limiter is [full](crate::WhenFull) starts
/// afresh. Either kind is freed a little later, on any thread.
pub struct KeyedLimiter<K: 'static, A: Algorithm> {
    map: Map<K, A::Rule>,
    clock: Clock,
}

impl<K: Hash + Eq + Send + Sync + 'static, A: Algorithm> KeyedLimiter<K, A> {
    /// A limiter for up to a million keys, on the default clock.
    pub fn new(algorithm: A) -> Self {
        Self::builder(algorithm).build()
    }

    /// Starts a limiter with other settings.
    pub fn builder(algorithm: A) -> KeyedLimiterBuilder<K, A> {
        KeyedLimiterBuilder::new(algorithm)
    }

    /// Checks a cost of one for `key`, and charges it if it is allowed.
    #[inline(always)]
    pub fn check<Q: KeyRef<K> + ?Sized>(&self, key: &Q) -> Decision {
        self.check_n(key, 1)
    }

    /// Checks `cost` for `key`, and charges it if it is allowed. A cost of zero always is.
    #[inline(always)]
    pub fn check_n<Q: KeyRef<K> + ?Sized>(&self, key: &Q, cost: u64) -> Decision {
        let lookup = self.map.lookup(key);
        let guard = sync::pin();
        if let Some(cell) = self.map.find(lookup, &guard) {
            let mut now = Timestamp::EPOCH;
            let read_time = || self.clock.quick().noted_in(&mut now);
            if let Ok(verdict) = self.map.ledger().attempt(cell, cost, read_time) {
                self.map.sweep_if_due(now, &guard);
                return self.decision(cost, Ok(verdict));
            }
        }
        self.decision(cost, self.check_thoroughly(key, cost, &guard).0)
    }

    /// How many keys are held, including recovered ones that have yet to leave.
    pub fn len(&self) -> usize {
        self.map.len()
    }

    /// Whether no key is held.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many keys have been dropped to make room while they still owed something.
    pub fn dropped_keys(&self) -> u64 {
        self.map.dropped_keys()
    }

    /// Whatever one attempt on a known key does not settle. Also returns the time that it judged by.
    #[cold]
    #[inline(never)]
    fn check_thoroughly<Q: KeyRef<K> + ?Sized>(
        &self,
        key: &Q,
        cost: u64,
        guard: &Guard,
    ) -> (Result<Verdict, Full>, Timestamp) {
        // Hashing again is cheaper than having every check keep the hash for this.
        let lookup = self.map.lookup(key);
        let rule = self.map.ledger();
        let mut time = Stopwatch::new(&self.clock);
        let check = |cell: &_, time: &mut Stopwatch<'_>| rule.check(cell, cost, time);
        let outcome = match (1..=rule.quota().burst()).contains(&cost) {
            true => self.map.upsert(lookup, &mut time, guard, check),
            false => Ok(self.map.visit(lookup, &mut time, guard, check)),
        };
        self.map.sweep_if_due(time.last(), guard);
        (outcome, time.last())
    }

    #[inline(always)]
    fn decision(&self, cost: u64, outcome: Result<Verdict, Full>) -> Decision {
        let quota = self.map.ledger().quota();
        match outcome {
            Ok(verdict) => Decision::new(quota, cost, verdict),
            Err(Full { nanos }) => Decision::too_many_keys(quota, cost, nanos),
        }
    }
}

impl<K: Hash + Eq + Send + Sync + 'static, A: Algorithm> fmt::Debug for KeyedLimiter<K, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedLimiter")
            .field("quota", &self.map.ledger().quota())
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
