//! One limit, with no key.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use governor::clock::{Clock, DefaultClock, Reference};
use tidegate::{Limiter, Quota, StripedLimiter, TokenBucket};

use crate::limiters;
use crate::race::Contender;

pub fn tidegate_single(quota: Quota) -> Contender {
    let limiter = Limiter::new(TokenBucket::new(quota));
    unkeyed("tidegate", move || limiter.check().is_allowed())
}

pub fn tidegate_striped(quota: Quota) -> Contender {
    let limiter = StripedLimiter::new(quota);
    unkeyed("tidegate", move || limiter.check().is_allowed())
}

pub fn governor_single(quota: Quota) -> Contender {
    let limiter = governor::RateLimiter::direct(limiters::governor_quota(quota));
    unkeyed("governor", move || limiter.check().is_ok())
}

/// The striped limiter and governor, with every check at `cost`.
pub fn striped_at_cost(quota: Quota, cost: NonZeroU32) -> Vec<Contender> {
    let ours = StripedLimiter::new(quota);
    let theirs = governor::RateLimiter::direct(limiters::governor_quota(quota));
    vec![
        unkeyed("tidegate", move || {
            ours.check_n(cost.get().into()).is_allowed()
        }),
        unkeyed("governor", move || {
            matches!(theirs.check_n(cost), Ok(Ok(())))
        }),
    ]
}

/// The least that any limiter with one shared word does: read the counter, and swap.
pub fn clock_and_swap() -> Contender {
    let (clock, word) = (DefaultClock::default(), AtomicU64::new(0));
    let start = clock.now();
    unkeyed("clock + CAS", move || {
        let now = clock.now().duration_since(start).as_u64();
        (word.fetch_update(Relaxed, Relaxed, |last| Some(last.max(now) + 1))).is_ok()
    })
}

fn unkeyed(name: &'static str, check: impl Fn() -> bool + Send + Sync + 'static) -> Contender {
    Contender::new(name, move |_, checks| {
        (0..checks).map(|_| u64::from(check())).sum()
    })
}
