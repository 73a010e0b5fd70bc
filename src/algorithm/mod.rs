//! The arithmetic of the five algorithms. Everything here is pure: no atomics and no clock.

mod amendment;
pub mod bucket;
mod choice;
pub mod counter;
mod fraction;
pub mod log;
pub mod stripes;
mod surplus;

use std::time::Duration;

pub use amendment::{Amendment, Charge};
pub use choice::{
    Adjustable, FixedWindow, Kind, LeakyBucket, SlidingWindowCounter, SlidingWindowLog, TokenBucket,
};
pub use surplus::Surplus;

use crate::quota::Quota;
use crate::time::Timestamp;

/// A state packed into one word, whose top bit it leaves clear. All zeros is a fresh key.
pub trait Word: Copy + PartialEq {
    type Bits;

    fn from_bits(bits: Self::Bits) -> Self;
    fn to_bits(self) -> Self::Bits;
}

/// An algorithm whose whole state is one word.
pub trait Transition: Send + Sync + 'static {
    type State: Word + Default + 'static;
    /// The state unpacked and brought up to some time.
    type Level: Copy + Into<Usage>;

    fn new(kind: Kind, quota: Quota, start: Timestamp) -> Self;
    fn quota(&self) -> Quota;
    fn level(&self, state: Self::State, now: Timestamp) -> Self::Level;
    /// The level after paying `cost`, if it fits.
    fn charge(&self, level: Self::Level, cost: u64) -> Option<Self::Level>;
    fn amend(&self, level: Self::Level, amendment: Amendment) -> Self::Level;
    /// The level that keeps what was used under another quota, `old`.
    fn inherit(
        &self,
        old: Quota,
        level: Self::Level,
        now: Timestamp,
        surplus: &mut Surplus,
    ) -> Self::Level;
    /// Never all zeros.
    fn pack(&self, level: Self::Level) -> Self::State;

    /// The state had the charge been made when it was `due`, for a waiter whose timer was late.
    /// `None` if it should count as of now.
    #[inline]
    fn backdate(
        &self,
        _before: Self::State,
        _charged: Self::Level,
        _due: Timestamp,
    ) -> Option<Self::State> {
        None
    }
}

#[derive(Clone, Copy)]
pub struct Verdict {
    pub allowed: bool,
    pub quota: Quota,
    /// The time as of which it was judged.
    pub at: Timestamp,
    /// What is used right after the verdict.
    pub usage: Usage,
}

/// What a key has used, in the form cheapest to hand over. A decision's figures come from it.
#[derive(Clone, Copy)]
pub enum Usage {
    Bucket(bucket::Level),
    Counter(counter::Level),
    Known {
        used: u64,
        retry_nanos: u64,
        reset_nanos: u64,
        delay_nanos: u64,
    },
}

impl Usage {
    #[inline]
    pub fn used(&self, quota: Quota) -> u64 {
        match self {
            Self::Bucket(level) => level.used(quota),
            Self::Counter(level) => level.used(quota),
            Self::Known { used, .. } => *used,
        }
    }

    /// The wait for a refused `cost` that is within the capacity.
    #[inline]
    pub fn retry_after(&self, quota: Quota, cost: u64) -> Duration {
        Duration::from_nanos(match self {
            Self::Bucket(level) => level.nanos_until_fits(quota, cost),
            Self::Counter(level) => level.nanos_until_fits(quota, cost),
            Self::Known { retry_nanos, .. } => *retry_nanos,
        })
    }

    #[inline]
    pub fn reset_after(&self, quota: Quota) -> Duration {
        match self {
            Self::Known { reset_nanos, .. } => Duration::from_nanos(*reset_nanos),
            _ => self.retry_after(quota, quota.burst()),
        }
    }

    /// The delay for a `cost` that was just admitted.
    #[inline]
    pub fn delay(&self, quota: Quota, cost: u64) -> Duration {
        match self {
            Self::Bucket(level) => Duration::from_nanos(level.delay_nanos(quota, cost)),
            Self::Counter(_) => Duration::ZERO,
            Self::Known { delay_nanos, .. } => Duration::from_nanos(*delay_nanos),
        }
    }
}
