//! The arithmetic of the five algorithms. Everything here is pure: no atomics and no clock.

pub mod bucket;
mod choice;
pub mod counter;
mod fraction;
pub mod log;
pub mod stripes;

use std::time::Duration;

pub use choice::{FixedWindow, LeakyBucket, SlidingWindowCounter, SlidingWindowLog, TokenBucket};

use crate::quota::Quota;
use crate::time::Timestamp;

/// A state packed into one word, whose top bit it leaves clear. All zeros is a fresh key.
pub trait Word: Copy + PartialEq {
    type Bits;

    fn from_bits(bits: Self::Bits) -> Self;
    fn to_bits(self) -> Self::Bits;
}

/// An algorithm whose whole state is one word.
pub trait Transition {
    type State: Word;
    /// The state unpacked and brought up to some time.
    type Level: Copy + Into<Usage>;

    fn quota(&self) -> Quota;
    fn level(&self, state: Self::State, now: Timestamp) -> Self::Level;
    /// The level after paying `cost`, if it fits.
    fn charge(&self, level: Self::Level, cost: u64) -> Option<Self::Level>;
    fn pack(&self, level: Self::Level) -> Self::State;
}

#[derive(Clone, Copy)]
pub struct Verdict {
    pub allowed: bool,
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
            _ => Duration::ZERO,
        }
    }
}
