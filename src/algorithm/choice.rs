//! The five algorithms as a user names them.

use crate::quota::Quota;

/// A bucket of tokens that starts full, and refills at the quota's rate up to its burst.
///
/// A full bucket and a period's refill add up: `1000/h` can pass 1,999 in its first hour.
///
/// ```
/// use tidegate::{Limiter, TokenBucket, quota};
///
/// let limiter = Limiter::new(TokenBucket::new(quota!("10/min burst 50")));
/// assert_eq!(limiter.check().remaining(), 49);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TokenBucket {
    pub(crate) quota: Quota,
    pub(crate) interval_refill: bool,
}

impl TokenBucket {
    /// A bucket that refills continuously.
    pub const fn new(quota: Quota) -> Self {
        Self {
            quota,
            interval_refill: false,
        }
    }

    /// Whether a period's tokens arrive all at once, at each multiple of the period.
    #[must_use]
    pub const fn interval_refill(mut self, on: bool) -> Self {
        self.interval_refill = on;
        self
    }
}

/// A queue with `burst` places that drains at the quota's rate.
///
/// It admits what a [`TokenBucket`] admits, and gives each request a
/// [`delay`](crate::Decision::delay) so that they go ahead evenly spaced. The request being served
/// takes a place, so nginx's `burst=5` is a burst of 6 here.
///
/// ```
/// use std::time::Duration;
/// use tidegate::{LeakyBucket, Limiter, quota};
///
/// let limiter = Limiter::new(LeakyBucket::new(quota!("1/h burst 6")));
/// assert_eq!(limiter.check().delay(), Duration::ZERO);
/// assert!(limiter.check().delay() > Duration::from_secs(3000));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeakyBucket {
    pub(crate) quota: Quota,
}

impl LeakyBucket {
    /// An empty queue.
    pub const fn new(quota: Quota) -> Self {
        Self { quota }
    }
}

/// A count that starts again at each multiple of the period: `1/min` turns over on the minute.
///
/// Twice the count can pass across the edge of a window.
///
/// ```
/// use tidegate::{FixedWindow, Limiter, quota};
///
/// let limiter = Limiter::new(FixedWindow::new(quota!("1000/day")));
/// assert_eq!(limiter.check_n(400).remaining(), 600);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FixedWindow {
    pub(crate) quota: Quota,
}

impl FixedWindow {
    /// The quota's burst is not used.
    pub const fn new(quota: Quota) -> Self {
        Self {
            quota: quota.without_burst(),
        }
    }
}

/// This window's count, plus the previous window's in proportion to how much of that lies within
/// the last period. It smooths the edge of a [`FixedWindow`] in constant memory.
///
/// ```
/// use tidegate::{Limiter, SlidingWindowCounter, quota};
///
/// let limiter = Limiter::new(SlidingWindowCounter::new(quota!("100/min")));
/// assert_eq!(limiter.check().remaining(), 99);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlidingWindowCounter {
    pub(crate) quota: Quota,
}

impl SlidingWindowCounter {
    /// The quota's burst is not used.
    pub const fn new(quota: Quota) -> Self {
        Self {
            quota: quota.without_burst(),
        }
    }
}

/// A log of requests, so that no span of one period ever holds more than the count.
///
/// Each request in the window takes a 16-byte entry, whatever its cost.
///
/// ```
/// use tidegate::{Limiter, SlidingWindowLog, quota};
///
/// let limiter = Limiter::new(SlidingWindowLog::new(quota!("5/15min")).log_refused(true));
/// assert_eq!(limiter.check().remaining(), 4);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlidingWindowLog {
    pub(crate) quota: Quota,
    pub(crate) log_refused: bool,
}

impl SlidingWindowLog {
    /// A log of admitted requests. The quota's burst is not used.
    pub const fn new(quota: Quota) -> Self {
        Self {
            quota: quota.without_burst(),
            log_refused: false,
        }
    }

    /// Whether refused requests are logged too, so that a client that keeps knocking stays out.
    /// A cost that can never pass is not logged, and the log still holds at most `count` entries.
    #[must_use]
    pub const fn log_refused(mut self, on: bool) -> Self {
        self.log_refused = on;
        self
    }
}

/// Any of the five algorithms, with a quota that can change while the limiter runs.
///
/// A key can then be checked [under a plan](crate::Key::under) of its own, and the limiter's quota
/// can be [replaced](crate::KeyedLimiter::set_quota). A key refills under its old quota until its
/// next check, and then moves to the new one with the amount that it has used. A peek moves nothing,
/// so the wait that it gives holds only once a check has followed.
///
/// A key that has used more than its new capacity has nothing left. In a bucket or a fixed window it
/// then recovers as if it had used just that capacity. The rest counts again if the quota changes
/// back before the old one would have recovered, so switching frees nothing; a refund of an earlier
/// charge comes off that rest first. The sliding counter and the log keep the whole amount, which
/// takes at most two periods to pass.
///
/// Each key takes one more allocation, of about 200 bytes, and another when its quota changes.
///
/// ```
/// use tidegate::{Adjustable, Limiter, TokenBucket, quota};
///
/// let limiter = Limiter::new(Adjustable::new(TokenBucket::new(quota!("10/d"))));
/// assert_eq!(limiter.check_n(10).remaining(), 0);
///
/// limiter.set_quota(quota!("100/d"));
/// assert_eq!(limiter.check().remaining(), 89);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Adjustable<A>(pub(crate) A);

impl<A> Adjustable<A> {
    /// The algorithm's own quota is the one to start with.
    pub const fn new(algorithm: A) -> Self {
        Self(algorithm)
    }
}

/// An algorithm with its options, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Kind {
    TokenBucket { interval_refill: bool },
    LeakyBucket,
    FixedWindow,
    SlidingWindowCounter,
    SlidingWindowLog { log_refused: bool },
}

impl Kind {
    /// Whether a refusal is charged too.
    pub fn logs_refusals(self) -> bool {
        self == Self::SlidingWindowLog { log_refused: true }
    }

    /// The quota as this algorithm uses it: only the buckets have a burst.
    #[inline]
    pub fn effective_quota(self, quota: Quota) -> Quota {
        match self {
            Self::TokenBucket { .. } | Self::LeakyBucket => quota,
            _ => quota.without_burst(),
        }
    }
}
