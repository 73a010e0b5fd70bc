//! One limit.

use std::fmt;

use crossbeam_utils::CachePadded;

use crate::algorithm::{Adjustable, Amendment, Kind, Verdict};
use crate::cell::Frozen;
use crate::clock::{Clock, Stopwatch};
use crate::decision::{Decision, Refusal};
use crate::limit::{self, Member, Receipt, single_limit};
use crate::map::Ledger;
use crate::quota::Quota;
use crate::rule::{Algorithm, Refundable, Request, Retry, Rule, Settles, persist};
use crate::sync;
use crate::time::Timestamp;
use crate::wait::{Bell, Topic};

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
    kind: Kind,
    bell: Bell,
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
        let (kind, quota) = algorithm.describe();
        Self {
            rule: Rule::new(kind, quota, clock.exact()),
            clock,
            kind,
            bell: Bell::new(),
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
        self.decide(Request::check(cost))
    }

    /// The decision that `cost` would get. It charges nothing. A cost of zero shows what remains.
    pub fn peek(&self, cost: u64) -> Decision {
        self.decide(Request::peek(cost))
    }

    /// [`check`](Self::check), with a receipt.
    pub fn take(&self) -> Result<Receipt<&Self>, Refusal> {
        self.take_n(1)
    }

    /// [`check_n`](Self::check_n), with a receipt.
    pub fn take_n(&self, cost: u64) -> Result<Receipt<&Self>, Refusal> {
        limit::take(self, self.check_n(cost))
    }

    /// Forgets what has been used.
    pub fn reset(&self) {
        self.amend(Amendment::Reset);
        self.bell.ring_all();
    }

    #[cold]
    #[inline(never)]
    fn decide_exactly(&self, request: Request) -> Verdict {
        let mut time = Stopwatch::new(&self.clock);
        time.sharpen();
        unfrozen(&mut time, |time| {
            self.rule.attempt(&self.cell, request, || time.read())
        })
    }
}

impl<A: Algorithm> Limiter<Adjustable<A>> {
    /// Replaces the quota, and keeps the amount used.
    pub fn set_quota(&self, quota: Quota) {
        self.rule.set_quota(quota);
        self.bell.ring_all();
    }
}

fn unfrozen<R>(
    time: &mut Stopwatch<'_>,
    attempt: impl FnMut(&mut Stopwatch<'_>) -> Result<R, Retry>,
) -> R {
    persist(time, attempt).unwrap_or_else(|Frozen| unreachable!("only a map freezes this cell"))
}

impl<A: Algorithm> Member for Limiter<A> {
    #[inline(always)]
    fn decide(&self, request: Request) -> Decision {
        // A decision for each arm, so that the first need never be written to memory.
        match self.rule.judge_quickly(&self.cell, request, &self.clock) {
            Some((verdict, _)) => Decision::new(request.cost, verdict),
            None => Decision::new(request.cost, self.decide_exactly(request)),
        }
    }

    fn amend(&self, amendment: Amendment) {
        let mut time = Stopwatch::new(&self.clock);
        time.sharpen();
        unfrozen(&mut time, |time| {
            self.rule.amend(&self.cell, amendment, || time.read())
        });
    }

    fn logs_refusals(&self) -> bool {
        self.kind.logs_refusals()
    }

    fn topic(&self) -> Topic<'_> {
        self.bell.topic(0)
    }

    fn time(&self) -> Timestamp {
        self.clock.exact()
    }
}

single_limit!(impl<A: Algorithm> for Limiter<A>);

impl<A: Algorithm + Refundable> Settles for Limiter<A> {}

impl<A: Algorithm> fmt::Debug for Limiter<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter")
            .field("quota", &self.rule.quota(None))
            .finish_non_exhaustive()
    }
}
