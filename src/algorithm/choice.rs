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
/// then recovers as if it had used just that capacity. The rest is set aside, and counts again at
/// the next change of quota, so switching frees nothing. The larger quota's refill drains it, less
/// what the key regains under the smaller one; a refund of an earlier charge comes off it first.
/// The sliding counter and the log keep the whole amount, which takes at most two periods to pass.
///
/// The first 64 different quotas that a limiter meets are shared, and a key under one of them takes
/// only a word more than in a plain limiter. A key has an allocation of its own, of about 200 bytes,
/// under any later quota, in a log, and from a reset or a change of its quota until it is next swept.
/// While something is set aside, each admission of that key makes such an allocation anew.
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
///
/// # A quota that keeps changing
///
/// Under any sequence of quotas, a caller whose requests all cost the same has been admitted no less
/// than under the strictest alone, and no more than under the most generous. The strictest has the
/// lowest rate and the smallest burst, even if those come from different quotas, and the most
/// generous the highest and the largest. A check every 100 ms for ten minutes passes 659 times under
/// `60/min`, 725 under `66/min`, and 725 when the two alternate.
///
/// That holds for the token bucket and the leaky bucket with any periods. Each change can round away
/// up to a nanosecond of the new quota's refill, or gain as much. For the three windows and for
/// interval refill it holds exactly, if the quotas have one period.
///
/// Across periods, those four can admit more than either quota, or less. With `10/s` and `1000/min`
/// alternating at each check:
///
/// | algorithm | checks | `10/s` | `1000/min` | alternating | why |
/// |---|---|---|---|---|---|
/// | log | every 7 ms for 140 s | 1,400 | 3,000 | 10,005 | Under `10/s` it forgets what is over a second old. |
/// | fixed window, interval refill | every 100 ms for 10 min | 6,000 | 6,000 | 3,050 | A key misses the refills of the quota that it is not under. |
/// | sliding counter | every 100 ms for 10 min | 5,700 | 6,000 | 1,000 | Each change counts all usage as new, so none of it ages. |
///
/// One bound remains. If each period is a multiple of the shortest, no window of the shortest admits
/// more than the largest capacity: here, 1,000 in a second. To mix periods, use a token bucket with
/// continuous refill.
///
/// A log that [logs refusals](SlidingWindowLog::log_refused) has no upper bound but the number of
/// checks. It keeps only `count` entries, so refusals under a small count push out what a larger one
/// would need. With `10/min` and `100/min` alternating, it passes 3,005 of 6,000 checks in ten minutes.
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
