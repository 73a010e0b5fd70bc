//! An exact, lock-free rate limiter.

mod algorithm;
mod cell;
mod clock;
mod decision;
mod keyed;
mod limiter;
mod map;
mod quota;
mod rule;
mod striped;
mod sync;
mod time;
mod tuning;

pub use algorithm::{
    FixedWindow, LeakyBucket, SlidingWindowCounter, SlidingWindowLog, TokenBucket,
};
pub use clock::{Clock, ManualClock};
pub use decision::{Decision, Reason, Refusal};
pub use keyed::{KeyedLimiter, KeyedLimiterBuilder};
pub use limiter::Limiter;
pub use map::{KeyRef, WhenFull};
pub use quota::{Quota, QuotaError};
pub use rule::Algorithm;
pub use striped::StripedLimiter;
