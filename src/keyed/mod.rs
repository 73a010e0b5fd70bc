//! One limit for each key.

mod batch;
mod builder;

use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;

pub use builder::KeyedLimiterBuilder;

use crate::clock::{Clock, Stopwatch};
use crate::decision::Decision;
use crate::map::{Full, Lookup, Map};
use crate::rule::{Algorithm, Rule};
use crate::sync::{self, Guard};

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
    pub fn check<Q>(&self, key: &Q) -> Decision
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        self.check_n(key, 1)
    }

    /// Checks `cost` for `key`, and charges it if it is allowed. A cost of zero always is.
    #[inline(always)]
    pub fn check_n<Q>(&self, key: &Q, cost: u64) -> Decision
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        let lookup = self.map.lookup(key);
        let guard = sync::pin();
        let mut time = Stopwatch::new(&self.clock);
        let decision = self.decide(lookup, cost, &mut time, &guard);
        self.map.sweep_if_due(time.last(), &guard);
        decision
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

    #[inline(always)]
    fn decide<Q>(
        &self,
        lookup: Lookup<'_, Q>,
        cost: u64,
        time: &mut Stopwatch<'_>,
        guard: &Guard,
    ) -> Decision
    where
        K: Borrow<Q>,
        Q: Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        if let Some(cell) = self.map.find(lookup, guard)
            && let Ok(decision) = self.map.ledger().check(cell, cost, time)
        {
            return decision;
        }
        self.decide_new_or_moving(lookup, cost, time, guard)
    }

    #[inline(never)]
    fn decide_new_or_moving<Q>(
        &self,
        lookup: Lookup<'_, Q>,
        cost: u64,
        time: &mut Stopwatch<'_>,
        guard: &Guard,
    ) -> Decision
    where
        K: Borrow<Q>,
        Q: Eq + ToOwned<Owned: Into<K>> + ?Sized,
    {
        let rule = self.map.ledger();
        let check = |cell: &_, time: &mut Stopwatch<'_>| rule.check(cell, cost, time);
        if (1..=rule.quota().burst()).contains(&cost) {
            (self.map.upsert(lookup, time, guard, check))
                .unwrap_or_else(|Full { nanos }| Decision::too_many_keys(rule.quota(), cost, nanos))
        } else {
            self.map.visit(lookup, time, guard, check)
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
