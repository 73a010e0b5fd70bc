//! One very hot limit, spread over several cache lines.

use std::fmt;

use crossbeam_utils::CachePadded;

use crate::algorithm::bucket::{Bucket, Flow, Level, Position};
use crate::algorithm::stripes::{MAX_STRIPES, Pool};
use crate::algorithm::{Transition, Usage, Verdict};
use crate::cell::WordCell;
use crate::clock::Clock;
use crate::decision::Decision;
use crate::quota::Quota;
use crate::time::Timestamp;
use crate::{sync, tuning};

type Stripe = WordCell<Position>;

/// A token bucket for one limit that many cores check at once.
///
/// The quota is split over one stripe for each core. A thread draws on its own, and on the others
/// when that runs short. So it never admits more than the quota, and one thread can use it all.
///
/// ```
/// use tidegate::{StripedLimiter, quota};
///
/// let limiter = StripedLimiter::new(quota!("1000/d"));
/// assert_eq!((0..2000).filter(|_| limiter.check().is_allowed()).count(), 1000);
/// ```
///
/// # What it gives up
/// - It may refuse what a [`Limiter`](crate::Limiter) would admit: when threads race for the last
///   tokens, and because a full stripe loses its refill while others are still in use.
/// - A request that its own stripe can pay sees no other. Its `remaining` and `reset_after` assume
///   that the others are empty.
/// - A refusal reads every stripe, so it is slower than a `Limiter`'s.
/// - It only checks: no receipts, groups, waiting or changes of quota.
pub struct StripedLimiter {
    bucket: Bucket,
    clock: Clock,
    stripes: Box<[CachePadded<Stripe>]>,
}

impl StripedLimiter {
    /// A full bucket that refills continuously, on the default clock.
    pub fn new(quota: Quota) -> Self {
        Self::with_clock(quota, Clock::default())
    }

    /// A full bucket that refills continuously, on the given clock.
    pub fn with_clock(quota: Quota, clock: impl Into<Clock>) -> Self {
        let clock = clock.into();
        // Each stripe holds at least one whole token. A power of two, so that a mask picks one.
        let most = 1 << quota.burst().min(MAX_STRIPES as u64).ilog2();
        let stripes = tuning::cores().next_power_of_two().min(most);
        Self {
            bucket: Bucket::with_flow(quota, Flow::Continuous, clock.exact()),
            clock,
            stripes: (0..stripes).map(|_| CachePadded::default()).collect(),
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
        let count = self.stripes.len() as u64;
        let stripe = self.stripe(sync::thread_lane());
        let position = stripe.inspect().0;
        let now = self.clock.quick().now;
        let level = self.bucket.level(position, now);
        if cost > 0
            && let Some(charged) = self.bucket.charge(level, cost.saturating_mul(count))
        {
            if stripe.replace(position, self.bucket.pack(charged)) {
                let quota = self.bucket.quota();
                let usage = Usage::Known {
                    used: quota.burst() - ((quota.burst() - charged.used(quota)) >> count.ilog2()),
                    retry_nanos: 0,
                    reset_nanos: self.bucket.refill_nanos(),
                    delay_nanos: 0,
                };
                return Decision::new(cost, self.verdict(true, now, usage));
            }
            sync::change_lane();
        }
        Decision::new(cost, self.check_all_stripes(cost))
    }

    #[inline(never)]
    fn check_all_stripes(&self, cost: u64) -> Verdict {
        let now = self.clock.exact();
        let refused_cost = cost.min(self.bucket.quota().burst());
        let price = self.with_pool(now, |pool| match pool.price(cost) {
            price if price <= pool.free_ticks() => Ok(price),
            _ => Err(pool.usage(Some(refused_cost))),
        });
        let allowed = price.is_ok_and(|price| self.gather(price, now));
        let after = || self.with_pool(now, |pool| pool.usage((!allowed).then_some(refused_cost)));
        self.verdict(allowed, now, price.err().unwrap_or_else(after))
    }

    #[inline(always)]
    fn verdict(&self, allowed: bool, at: Timestamp, usage: Usage) -> Verdict {
        let quota = self.bucket.quota();
        Verdict {
            allowed,
            quota,
            at,
            usage,
        }
    }

    /// Takes `ticks` from whichever stripes have some, or gives back what it took.
    fn gather(&self, mut ticks: u128, now: Timestamp) -> bool {
        let lane = sync::thread_lane();
        let stripes = (0..self.stripes.len()).map(|offset| self.stripe(lane.wrapping_add(offset)));
        let mut taken = [0; MAX_STRIPES];
        for (stripe, taken) in stripes.clone().zip(&mut taken) {
            self.update(
                stripe,
                || now,
                |level| {
                    *taken = ticks.min(self.bucket.free_ticks(level).into()) as u64;
                    level.debited(*taken)
                },
            );
            ticks -= u128::from(*taken);
            if ticks == 0 {
                return true;
            }
        }
        let then = self.bucket.level(Position::FULL, now);
        for (stripe, taken) in stripes.zip(taken) {
            self.update(
                stripe,
                || self.clock.exact(),
                |level| level.rolled_back(taken, then),
            );
        }
        false
    }

    fn update(
        &self,
        stripe: &Stripe,
        now: impl Fn() -> Timestamp,
        mut change: impl FnMut(Level) -> Level,
    ) {
        loop {
            let position = stripe.inspect().0;
            let level = self.bucket.level(position, now());
            let next = change(level);
            if next.debt() == level.debt() || stripe.replace(position, self.bucket.pack(next)) {
                return;
            }
        }
    }

    fn with_pool<R>(&self, now: Timestamp, read: impl FnOnce(Pool<'_>) -> R) -> R {
        let mut levels = [self.bucket.level(Position::FULL, now); MAX_STRIPES];
        for (level, stripe) in levels.iter_mut().zip(&self.stripes) {
            *level = self.bucket.level(stripe.inspect().0, now);
        }
        read(Pool {
            bucket: &self.bucket,
            levels: &levels[..self.stripes.len()],
        })
    }

    #[inline(always)]
    fn stripe(&self, lane: usize) -> &Stripe {
        &self.stripes[lane & (self.stripes.len() - 1)]
    }
}

impl fmt::Debug for StripedLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StripedLimiter")
            .field("quota", &self.bucket.quota())
            .field("stripes", &self.stripes.len())
            .finish_non_exhaustive()
    }
}
