//! One limit.

use std::fmt;

use crossbeam_utils::CachePadded;

use crate::algorithm::Verdict;
use crate::cell::Frozen;
use crate::clock::{Clock, Stopwatch};
use crate::decision::Decision;
use crate::map::Ledger;
use crate::rule::{Algorithm, Rule};
use crate::sync;
use crate::time::Timestamp;

/// One limit, shared by every thread that holds a reference to it.
///
/// ```
/// use tidegate::{Limiter, TokenBucket, quota};
///
/// let limiter = Limiter::new(TokenBucket::new(quota!("2/min")));
/// assert!(limiter.check().is_allowed());
/// assert!(limiter.check().is_allowed());
/// assert!(!limiter.check().is_allowed());
/// ```
pub struct Limiter<A: Algorithm> {
    rule: A::Rule,
    clock: Clock,
    /// On a cache line of its own, so that writing it does not evict the rule from other cores.
    cell: CachePadded<<A::Rule as Ledger>::Cell>,
}

impl<A: Algorithm> Limiter<A> {
    /// A limiter with nothing used, on the default clock.
    pub fn new(algorithm: A) -> Self {
        Self::with_clock(algorithm, Clock::default())
    }

    /// A limiter with nothing used, on the given clock.
    pub fn with_clock(algorithm: A, clock: impl Into<Clock>) -> Self {
        // The process's first pin sets up the collector behind a lock, which a check must not meet.
        drop(sync::pin());
        let clock = clock.into();
        Self {
            rule: algorithm.rule(clock.exact()),
            clock,
            cell: CachePadded::default(),
        }
    }

    /// Checks a cost of one, and charges it if it is allowed.
    #[inline(always)]
    pub fn check(&self) -> Decision {
        self.check_n(1)
    }

    /// Checks `cost`, and charges it if it is allowed. A cost of zero always is.
    #[inline(always)]
    pub fn check_n(&self, cost: u64) -> Decision {
        let mut now = Timestamp::EPOCH;
        let read_time = || self.clock.quick().noted_in(&mut now);
        match self.rule.attempt(&self.cell, cost, read_time) {
            Ok(verdict) => Decision::new(self.rule.quota(), cost, verdict),
            Err(_) => Decision::new(self.rule.quota(), cost, self.check_again(cost, now)),
        }
    }

    #[cold]
    #[inline(never)]
    fn check_again(&self, cost: u64, now: Timestamp) -> Verdict {
        let mut time = Stopwatch::new(&self.clock);
        time.not_before(now);
        time.repeat();
        (self.rule.check(&self.cell, cost, &mut time))
            .unwrap_or_else(|Frozen| unreachable!("only a map freezes cells"))
    }
}

impl<A: Algorithm> fmt::Debug for Limiter<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter")
            .field("quota", &self.rule.quota())
            .finish_non_exhaustive()
    }
}
