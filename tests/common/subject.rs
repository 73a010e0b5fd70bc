//! Any real limiter behind one interface, so that a script's runner is compiled once.

use std::sync::Arc;

use tidegate::{
    Adjustable, Decision, FixedWindow, Key, KeyedLimiter, LeakyBucket, Limit, Limiter, ManualClock,
    Quota, Refundable, SlidingWindowCounter, SlidingWindowLog, TokenBucket, WhenFull,
};
use tidegate_model::Algorithm;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// A `Limiter`, for which all keys are one.
    Single,
    /// A `KeyedLimiter`, with a cap if one is given.
    Keyed(Option<(usize, WhenFull)>),
}

/// A `Limiter` or a `Key`.
pub trait Handle: Limit {
    fn check_n(&self, cost: u64) -> Decision;
    fn peek(&self, cost: u64) -> Decision;
    fn reset(&self);
}

pub trait Settleable: Limit + Refundable {}

impl<T: Limit + Refundable> Settleable for T {}

pub struct Member {
    pub handle: Box<dyn Handle>,
    /// The same again, unless it is a leaky bucket.
    pub settleable: Option<Box<dyn Settleable>>,
}

/// What a limiter's type does not allow is ignored.
pub struct Subject {
    pub member: Box<dyn Fn(u64, Option<Quota>) -> Member>,
    pub set_quota: Box<dyn Fn(Quota)>,
    pub held_and_dropped_keys: Box<dyn Fn() -> (usize, u64)>,
}

type OwnedKey<A> = Key<Arc<KeyedLimiter<u64, A>>, Box<u64>>;

macro_rules! handles {
    ($($type:ty => $methods:ty),*) => {$(
        impl<A: tidegate::Algorithm> Handle for $type {
            fn check_n(&self, cost: u64) -> Decision {
                <$methods>::check_n(self, cost)
            }

            fn peek(&self, cost: u64) -> Decision {
                <$methods>::peek(self, cost)
            }

            fn reset(&self) {
                <$methods>::reset(self);
            }
        }
    )*};
}

handles!(Arc<Limiter<A>> => Limiter<A>, OwnedKey<A> => OwnedKey<A>);

impl Subject {
    pub fn new(
        shape: Shape,
        algorithm: Algorithm,
        quota: Quota,
        is_adjustable: bool,
        clock: &ManualClock,
    ) -> Self {
        macro_rules! member {
            ($limit:expr, $settleable:expr) => {{
                let limit = $limit;
                Member {
                    handle: Box::new(limit.clone()),
                    settleable: $settleable(limit),
                }
            }};
        }
        macro_rules! shapes {
            ($real:expr, $settleable:expr, $under:expr, $set_quota:ident) => {
                if let Shape::Keyed(cap) = shape {
                    let (max_keys, when_full) = cap.unwrap_or((256, WhenFull::default()));
                    let builder = KeyedLimiter::<u64, _>::builder($real).clock(clock);
                    let keys = Arc::new(builder.max_keys(max_keys).when_full(when_full).build());
                    let (quotas, counts) = (keys.clone(), keys.clone());
                    Self {
                        member: Box::new(move |key, plan| {
                            member!($under(keys.clone().owned_key(key), plan), $settleable)
                        }),
                        set_quota: Box::new($set_quota!(quotas)),
                        held_and_dropped_keys: Box::new(move || {
                            (counts.len(), counts.dropped_keys())
                        }),
                    }
                } else {
                    let limiter = Arc::new(Limiter::with_clock($real, clock));
                    let quotas = limiter.clone();
                    Self {
                        member: Box::new(move |_, _| member!(limiter.clone(), $settleable)),
                        set_quota: Box::new($set_quota!(quotas)),
                        held_and_dropped_keys: Box::new(|| (1, 0)),
                    }
                }
            };
        }
        macro_rules! replace {
            ($limiter:ident) => {
                move |quota| $limiter.set_quota(quota)
            };
        }
        macro_rules! ignore {
            ($limiter:ident) => {{
                drop($limiter);
                |_| ()
            }};
        }
        macro_rules! build {
            ($real:expr, $settleable:expr) => {
                match is_adjustable {
                    true => shapes!(Adjustable::new($real), $settleable, under, replace),
                    false => shapes!($real, $settleable, (|key, _| key), ignore),
                }
            };
        }
        match algorithm {
            Algorithm::TokenBucket | Algorithm::IntervalTokenBucket => {
                let at_intervals = algorithm == Algorithm::IntervalTokenBucket;
                build!(TokenBucket::new(quota).interval_refill(at_intervals), boxed)
            }
            Algorithm::LeakyBucket => build!(LeakyBucket::new(quota), (|_| None)),
            Algorithm::FixedWindow => build!(FixedWindow::new(quota), boxed),
            Algorithm::SlidingWindowCounter => build!(SlidingWindowCounter::new(quota), boxed),
            Algorithm::SlidingWindowLog | Algorithm::SlidingWindowLogWithRefusals => {
                let refusals = algorithm == Algorithm::SlidingWindowLogWithRefusals;
                build!(SlidingWindowLog::new(quota).log_refused(refusals), boxed)
            }
        }
    }
}

fn boxed(limit: impl Settleable + 'static) -> Option<Box<dyn Settleable>> {
    Some(Box::new(limit))
}

fn under<A: tidegate::Algorithm>(
    key: OwnedKey<Adjustable<A>>,
    plan: Option<Quota>,
) -> OwnedKey<Adjustable<A>> {
    match plan {
        Some(plan) => key.under(plan),
        None => key,
    }
}
