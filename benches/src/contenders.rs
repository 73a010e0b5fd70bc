//! Limiters joined to workloads.

use std::array;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use governor::clock::{Clock, DefaultClock, Reference};
use tidegate::{Algorithm, Limiter, Quota, StripedLimiter, TokenBucket};

use crate::keys::{self, Keys, integer};
use crate::limiters::{self, MANY_SHARDS, MutexBaseline};
use crate::race::Contender;

const BATCH: usize = 32;
/// governor with its own number of shards, and with many.
const GOVERNORS: [(&str, Option<usize>); 2] = [
    ("governor", None),
    ("governor, 1,024 shards", Some(MANY_SHARDS)),
];

pub fn tidegate(algorithm: impl Algorithm, keys: &Keys) -> Contender {
    let limiter = limiters::tidegate::<u64, _>(algorithm, keys.count());
    Contender::keyed("tidegate", keys, move |index| {
        limiter.check(&integer(index)).is_allowed()
    })
}

pub fn tidegate_batches(quota: Quota, count: u64) -> Contender {
    let limiter = limiters::tidegate::<u64, _>(TokenBucket::new(quota), count);
    (0..count).for_each(|index| _ = limiter.check(&integer(index)));
    Contender::new("tidegate", move |random, checks| {
        let mut admitted = 0;
        for _ in 0..checks.div_ceil(BATCH as u64) {
            let batch: [u64; BATCH] = array::from_fn(|_| integer(random.below(count)));
            limiter.check_batch(batch.iter().map(|key| (key, 1)), |decision| {
                admitted += u64::from(decision.is_allowed());
            });
        }
        admitted
    })
}

pub fn governors(quota: Quota, keys: &Keys) -> [Contender; 2] {
    GOVERNORS.map(|(name, shards)| {
        let limiter = limiters::governor::<u64>(quota, shards);
        Contender::keyed(name, keys, move |index| {
            limiter.check_key(&integer(index)).is_ok()
        })
    })
}

pub fn rate_net(
    algorithm: rate_net::Algorithm,
    quota: Quota,
    keys: &Keys,
    shared: bool,
) -> Contender {
    let limiter = limiters::rate_net(algorithm, quota, shared);
    Contender::keyed("rate-net", keys, move |index| {
        limiter.check_bytes(integer(index).to_ne_bytes()).is_allow()
    })
}

pub fn mutex(quota: Quota, keys: &Keys) -> Contender {
    let limiter = MutexBaseline::new(quota);
    Contender::keyed("mutex", keys, move |index| limiter.check(integer(index)))
}

/// tidegate and both governors, on string keys that exist beforehand.
pub fn on_strings(quota: Quota, count: u64) -> Vec<Contender> {
    let keys = Keys::Uniform(count);
    let strings: Arc<[String]> = (0..count).map(keys::string).collect();
    let governors = GOVERNORS.map(|(name, shards)| {
        let (limiter, strings) = (limiters::governor(quota, shards), Arc::clone(&strings));
        Contender::keyed(name, &keys, move |index| {
            limiter.check_key(&strings[index as usize]).is_ok()
        })
    });
    let limiter = limiters::tidegate::<String, _>(TokenBucket::new(quota), count);
    let ours = Contender::keyed("tidegate", &keys, move |index| {
        limiter.check(strings[index as usize].as_str()).is_allowed()
    });
    [ours].into_iter().chain(governors).collect()
}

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

/// The least that any limiter with one shared word does: read the counter, and swap.
pub fn clock_and_swap() -> Contender {
    let (clock, word) = (DefaultClock::default(), AtomicU64::new(0));
    let start = clock.now();
    unkeyed("clock + CAS", move || {
        let now = clock.now().duration_since(start).as_u64();
        (word.fetch_update(Relaxed, Relaxed, |last| Some(last.max(now) + 1))).is_ok()
    })
}

/// The least that any keyed limiter does: read the counter, and swap one word among 24 bytes a key.
pub fn clock_and_swap_among(keys: &Keys) -> Contender {
    let clock = DefaultClock::default();
    let start = clock.now();
    let words: Vec<AtomicU64> = (0..3 * keys.count()).map(AtomicU64::new).collect();
    Contender::keyed("clock + CAS", keys, move |index| {
        let now = clock.now().duration_since(start).as_u64();
        let next = |last: u64| Some(last.max(now) + 1);
        (words[3 * index as usize].fetch_update(Relaxed, Relaxed, next)).is_ok()
    })
}

fn unkeyed(name: &'static str, check: impl Fn() -> bool + Sync + 'static) -> Contender {
    Contender::new(name, move |_, checks| {
        (0..checks).map(|_| u64::from(check())).sum()
    })
}
