//! The answer to a check.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use crate::algorithm::{Charge, Usage, Verdict};
use crate::quota::Quota;
use crate::time::Timestamp;

/// The answer to a check. Its figures are worked out only when they are read.
///
/// When checks race, `remaining` may be too low and a wait too long, never the reverse.
///
/// ```
/// use tidegate::{Limiter, TokenBucket, quota};
///
/// let limiter = Limiter::new(TokenBucket::new(quota!("10/h")));
/// assert_eq!(limiter.check_n(8).remaining(), 2);
///
/// let refused = limiter.check_n(5);
/// assert!(!refused.is_allowed());
/// assert!(refused.retry_after().is_some());
/// ```
#[derive(Clone, Copy)]
#[must_use = "the request may have been refused"]
pub struct Decision {
    quota: Quota,
    cost: u64,
    reason: Option<Reason>,
    at: Timestamp,
    /// What is used right after the decision.
    usage: Usage,
}

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// Too much has been used. Waiting helps.
    OverLimit,
    /// The cost is more than the limit ever holds. No wait helps.
    CostAboveCapacity,
    /// The key is new, and the limiter is full and set to
    /// [`RefuseNewKeys`](crate::WhenFull::RefuseNewKeys).
    TooManyKeys,
}

impl Decision {
    #[inline]
    pub(crate) fn new(cost: u64, verdict: Verdict) -> Self {
        let Verdict {
            allowed,
            quota,
            at,
            usage,
        } = verdict;
        let reason = match allowed {
            true => None,
            false if cost > quota.burst() => Some(Reason::CostAboveCapacity),
            false => Some(Reason::OverLimit),
        };
        Self {
            quota,
            cost,
            reason,
            at,
            usage,
        }
    }

    #[inline]
    pub(crate) fn too_many_keys(quota: Quota, cost: u64, wait_nanos: u64) -> Self {
        let usage = Usage::Known {
            used: quota.burst(),
            retry_nanos: wait_nanos,
            reset_nanos: wait_nanos,
            delay_nanos: 0,
        };
        let (reason, at) = (Some(Reason::TooManyKeys), Timestamp::EPOCH);
        Self {
            quota,
            cost,
            reason,
            at,
            usage,
        }
    }

    /// What an admission charged.
    pub(crate) fn charge(&self) -> Charge {
        let Self {
            quota,
            cost,
            at,
            usage,
            ..
        } = *self;
        let verdict = Verdict {
            allowed: self.is_allowed(),
            quota,
            at,
            usage,
        };
        Charge { cost, verdict }
    }

    /// Whether the request may go ahead.
    #[inline]
    pub fn is_allowed(&self) -> bool {
        self.reason.is_none()
    }

    /// Why the request was refused, if it was.
    #[inline]
    pub fn reason(&self) -> Option<Reason> {
        self.reason
    }

    /// The largest cost that would pass right after this decision.
    #[inline]
    pub fn remaining(&self) -> u64 {
        let used = self.usage.used(self.quota);
        self.quota.burst().saturating_sub(used)
    }

    /// The shortest wait after which the same request passes, if nothing else happens. `None` when
    /// it was allowed, and when no wait will help.
    #[inline]
    pub fn retry_after(&self) -> Option<Duration> {
        match self.reason? {
            Reason::CostAboveCapacity => None,
            _ => Some(self.usage.retry_after(self.quota, self.cost)),
        }
    }

    /// The time to full recovery, if nothing else happens.
    #[inline]
    pub fn reset_after(&self) -> Duration {
        self.usage.reset_after(self.quota)
    }

    /// How long an admitted request must wait before it goes ahead. Zero for every algorithm but
    /// the [`LeakyBucket`](crate::LeakyBucket).
    #[inline]
    pub fn delay(&self) -> Duration {
        match self.is_allowed() && self.cost > 0 {
            true => self.usage.delay(self.quota, self.cost),
            false => Duration::ZERO,
        }
    }

    /// The quota that the request was judged by. Its burst is the capacity, which for the three
    /// window algorithms is the count.
    #[inline]
    pub fn quota(&self) -> Quota {
        self.quota
    }

    /// `Ok` if the request was allowed, for use with `?`.
    #[inline]
    pub fn to_result(&self) -> Result<(), Refusal> {
        match self.reason {
            None => Ok(()),
            Some(_) => Err(Refusal {
                decision: *self,
                member: None,
            }),
        }
    }

    fn figures(&self) -> impl PartialEq {
        let waits = (self.retry_after(), self.reset_after(), self.delay());
        (self.quota, self.reason, self.remaining(), waits)
    }
}

/// Decisions are equal when every accessor agrees.
impl PartialEq for Decision {
    fn eq(&self, other: &Self) -> bool {
        self.figures() == other.figures()
    }
}

impl Eq for Decision {}

impl fmt::Debug for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decision")
            .field("reason", &self.reason)
            .field("remaining", &self.remaining())
            .field("retry_after", &self.retry_after())
            .field("reset_after", &self.reset_after())
            .field("delay", &self.delay())
            .field("quota", &self.quota)
            .finish()
    }
}

/// A refused [`Decision`], as an error.
///
/// ```
/// # #![deny(unused_must_use)]
/// use tidegate::{Limiter, Refusal, TokenBucket, quota};
///
/// fn handle(limiter: &Limiter<TokenBucket>) -> Result<&'static str, Refusal> {
///     limiter.check().to_result()?;
///     Ok("served")
/// }
///
/// let limiter = Limiter::new(TokenBucket::new(quota!("1/h")));
/// assert!(handle(&limiter).is_ok());
/// assert_eq!(handle(&limiter).unwrap_err().decision().remaining(), 0);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    decision: Decision,
    member: Option<usize>,
}

impl Refusal {
    /// The refusal with the longest wait, and the first of those, unless all are allowed.
    pub(crate) fn longest(decisions: &[Decision], is_group: bool) -> Option<Self> {
        let refusals = decisions
            .iter()
            .enumerate()
            .filter(|(_, each)| !each.is_allowed());
        let wait = |(_, each): &(usize, &Decision)| each.retry_after().unwrap_or(Duration::MAX);
        let (index, &decision) = refusals.rev().max_by_key(wait)?;
        let member = is_group.then_some(index);
        Some(Self { decision, member })
    }

    /// The decision that refused the request. In a group, that with the longest wait.
    pub fn decision(&self) -> Decision {
        self.decision
    }

    /// The position of that limit in its group, from zero. `None` outside a group.
    pub fn refused_by(&self) -> Option<usize> {
        self.member
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Decision {
            quota,
            cost,
            reason,
            ..
        } = self.decision;
        match (reason, self.decision.retry_after()) {
            (_, None) => write!(f, "a cost of {cost} can never pass a limit of {quota}"),
            (Some(Reason::TooManyKeys), Some(wait)) => {
                write!(
                    f,
                    "the limiter has no room for a new key; retry in {wait:?}"
                )
            }
            (_, Some(wait)) => write!(f, "over the limit of {quota}; retry in {wait:?}"),
        }
    }
}

impl Error for Refusal {}
