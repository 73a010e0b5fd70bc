//! A limit and an algorithm, as flags and files spell them.

use std::str::FromStr;

use tidegate::{Quota, QuotaError};

#[derive(Clone, Copy, PartialEq)]
pub enum Algorithm {
    TokenBucket,
    LeakyBucket,
    FixedWindow,
    SlidingWindowCounter,
    SlidingWindowLog,
}

impl Algorithm {
    pub const ALL: [Self; 5] = [
        Self::TokenBucket,
        Self::LeakyBucket,
        Self::FixedWindow,
        Self::SlidingWindowCounter,
        Self::SlidingWindowLog,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::TokenBucket => "token-bucket",
            Self::LeakyBucket => "leaky-bucket",
            Self::FixedWindow => "fixed-window",
            Self::SlidingWindowCounter => "sliding-window-counter",
            Self::SlidingWindowLog => "sliding-window-log",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Limit {
    pub quota: Quota,
    /// A quota cannot tell `10/s burst 10` from `10/s`.
    pub states_burst: bool,
}

impl FromStr for Limit {
    type Err = QuotaError;

    fn from_str(text: &str) -> Result<Self, QuotaError> {
        Ok(Self {
            quota: text.parse()?,
            states_burst: text.to_ascii_lowercase().contains("burst"),
        })
    }
}
