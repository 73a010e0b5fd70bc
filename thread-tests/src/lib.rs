//! tidegate's own source, compiled against two modules of this crate: a `sync` that runs a
//! [hook] before every atomic step, and a `tuning` so small that rebuilds happen all the time.

// The tests use only part of the library.
#![allow(dead_code)]

pub mod hook;
pub mod rig;
pub mod sync;
mod tuning;

#[path = "../../src/algorithm/mod.rs"]
mod algorithm;
#[path = "../../src/cell/mod.rs"]
mod cell;
#[path = "../../src/clock/mod.rs"]
mod clock;
#[path = "../../src/decision.rs"]
mod decision;
#[path = "../../src/keyed/mod.rs"]
mod keyed;
#[path = "../../src/limiter.rs"]
mod limiter;
#[path = "../../src/map/mod.rs"]
mod map;
#[path = "../../src/quota/mod.rs"]
mod quota;
#[path = "../../src/rule/mod.rs"]
mod rule;
#[path = "../../src/striped.rs"]
mod striped;
#[path = "../../src/time.rs"]
mod time;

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
