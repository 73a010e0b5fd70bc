//! An exact, lock-free rate limiter.

mod algorithm;
#[doc(hidden)]
pub mod backend;
mod cell;
mod clock;
mod decision;
mod keyed;
mod limit;
mod limiter;
mod map;
mod quota;
mod rule;
mod striped;
mod sync;
#[cfg(feature = "tokio")]
mod throttle;
mod time;
mod tuning;
mod wait;

pub use algorithm::{
    Adjustable, FixedWindow, LeakyBucket, SlidingWindowCounter, SlidingWindowLog, TokenBucket,
};
pub use clock::{Clock, ManualClock};
pub use decision::{Decision, Reason, Refusal};
pub use keyed::{Key, KeyedLimiter, KeyedLimiterBuilder};
pub use limit::{Group, GroupDecision, Limit, Limits, Receipt, all};
pub use limiter::Limiter;
pub use map::{KeyRef, WhenFull};
pub use quota::{Quota, QuotaError};
pub use rule::{Algorithm, Refundable};
pub use striped::StripedLimiter;
#[cfg(feature = "tokio")]
pub use throttle::{Throttle, Throttled};
pub use wait::{KeyedQueue, Queue, WaitError};
