//! One limit for each key.

mod batch;
mod builder;
mod key;

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

pub use builder::KeyedLimiterBuilder;
pub use key::Key;

use crate::algorithm::{Adjustable, Amendment, Kind, Verdict};
use crate::clock::{Clock, Stopwatch};
use crate::decision::Decision;
use crate::map::{Full, KeyRef, Map};
use crate::quota::Quota;
use crate::rule::{Algorithm, Request, Rule, persist};
use crate::sync::{self, Guard};
use crate::time::Timestamp;
use crate::wait::Bell;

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
    kind: Kind,
    bell: Bell,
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
        self.decide(key, Request::check(cost))
    }

    /// One key's limit: to peek at or reset, to take a receipt from, or to put in a group.
    pub fn key<'a, Q: KeyRef<K> + ?Sized>(&'a self, key: &'a Q) -> Key<&'a Self, &'a Q> {
        Key::new(self, key)
    }

    /// [`key`](Self::key) without the borrows, for a receipt or a queue that outlives them.
    pub fn owned_key(self: Arc<Self>, key: K) -> Key<Arc<Self>, Box<K>>
    where
        K: Clone,
    {
        Key::new(self, Box::new(key))
    }

    /// Up to `count` keys that owe most, each with its capacity less what it has left. It reads
    /// every key, and holds up no check.
    ///
    /// ```
    /// use tidegate::{KeyedLimiter, TokenBucket, quota};
    ///
    /// let limiter: KeyedLimiter<u32, _> = KeyedLimiter::new(TokenBucket::new(quota!("9/d")));
    /// let _ = (limiter.check_n(&1, 2), limiter.check_n(&2, 8), limiter.check_n(&3, 5));
    /// assert_eq!(limiter.most_owing(2), [(2, 8), (3, 5)]);
    /// ```
    pub fn most_owing(&self, count: usize) -> Vec<(K, u64)>
    where
        K: Clone,
    {
        self.map.most_owing(count, self.clock.exact())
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
    fn decide<Q: KeyRef<K> + ?Sized>(&self, key: &Q, request: Request) -> Decision {
        let lookup = self.map.lookup(key);
        let guard = sync::pin();
        if let Some(cell) = self.map.find(lookup, &guard)
            && let Some((verdict, now)) =
                self.map.ledger().judge_quickly(cell, request, &self.clock)
        {
            self.map.sweep_if_due(now, &guard);
            return Decision::new(request.cost, verdict);
        }
        self.decision(request, self.decide_thoroughly(key, request, &guard).0)
    }

    /// Whatever a quick look at a known key does not settle. Also returns the time that it judged by.
    #[cold]
    #[inline(never)]
    fn decide_thoroughly<Q: KeyRef<K> + ?Sized>(
        &self,
        key: &Q,
        request: Request,
        guard: &Guard,
    ) -> (Result<Verdict, Full>, Timestamp) {
        // Hashing again is cheaper than having every check keep the hash for this.
        let lookup = self.map.lookup(key);
        let rule = self.map.ledger();
        let attempts = |request: Request| {
            move |cell: &_, time: &mut Stopwatch<'_>| {
                persist(time, |time| rule.attempt(cell, request, || time.read()))
            }
        };
        let mut time = Stopwatch::new(&self.clock);
        let peeked =
            (!request.charges() || !request.is_payable(rule.quota(request.plan))).then(|| {
                self.map
                    .visit(lookup, &mut time, guard, attempts(request.dry()))
            });
        let outcome = match peeked {
            Some(verdict) if !verdict.allowed || request.cost == 0 => Ok(verdict),
            Some(verdict) if !request.charges() => {
                (self.map.expect_place(lookup, &mut time, guard)).map(|()| verdict)
            }
            // Also a cost that was above the capacity until the quota changed just now.
            _ => self.map.upsert(lookup, &mut time, guard, attempts(request)),
        };
        self.map.sweep_if_due(time.last(), guard);
        (outcome, time.last())
    }

    #[inline(always)]
    fn decision(&self, request: Request, outcome: Result<Verdict, Full>) -> Decision {
        match outcome {
            Ok(verdict) => Decision::new(request.cost, verdict),
            Err(Full { nanos }) => {
                Decision::too_many_keys(self.map.ledger().quota(request.plan), request.cost, nanos)
            }
        }
    }

    fn amend<Q: KeyRef<K> + ?Sized>(&self, key: &Q, amendment: Amendment) {
        let (lookup, guard) = (self.map.lookup(key), sync::pin());
        let mut time = Stopwatch::new(&self.clock);
        time.sharpen();
        let amend = |cell: &_, time: &mut Stopwatch<'_>| {
            persist(time, |time| {
                self.map.ledger().amend(cell, amendment, || time.read())
            })
        };
        if let Amendment::Overdraw(_) = amendment {
            // With no room for the key, there is nowhere to keep its debt.
            let _ = self.map.upsert(lookup, &mut time, &guard, amend);
        } else {
            self.map.visit(lookup, &mut time, &guard, amend);
            self.map.note_amended(lookup.hash, &guard);
        }
    }
}

impl<K: Hash + Eq + Send + Sync + 'static, A: Algorithm> KeyedLimiter<K, Adjustable<A>> {
    /// Replaces the quota of every key that is not checked [under a plan](Key::under). Each keeps
    /// the amount that it has used.
    pub fn set_quota(&self, quota: Quota) {
        self.map.ledger().set_quota(quota);
        self.bell.ring_all();
    }
}

impl<K: Hash + Eq + Send + Sync + 'static, A: Algorithm> fmt::Debug for KeyedLimiter<K, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedLimiter")
            .field("quota", &self.map.ledger().quota(None))
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
