//! A limit and an algorithm, as flags and files spell them.

use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use tidegate::{FixedWindow, LeakyBucket, Quota, QuotaError};
use tidegate::{SlidingWindowCounter, SlidingWindowLog, TokenBucket};

pub const DEFAULT_MAX_KEYS: u32 = 1_000_000;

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

/// What only some algorithms use.
#[derive(Clone, Copy)]
pub enum Setting {
    Burst,
    Refill,
    LogRefused,
}

impl Setting {
    /// Refuses the setting, as it was `spelt`, if none of the `chosen` algorithms would use it.
    pub fn suits(self, spelt: &str, chosen: &[Algorithm]) -> Result<(), String> {
        let users: &[Algorithm] = match self {
            Self::Burst => &[Algorithm::TokenBucket, Algorithm::LeakyBucket],
            Self::Refill => &[Algorithm::TokenBucket],
            Self::LogRefused => &[Algorithm::SlidingWindowLog],
        };
        if users.iter().any(|user| chosen.contains(user)) {
            return Ok(());
        }
        let names = |list: &[Algorithm]| Vec::from_iter(list.iter().map(|each| each.name()));
        let [users, chosen] = [users, chosen].map(|list| names(list).join(" and "));
        Err(format!("{spelt} applies only to {users}, not to {chosen}"))
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Refill {
    /// A little at a time
    Continuous,
    /// The whole count at the start of each period
    Interval,
}

/// A quota and its options. Each algorithm takes those that apply to it.
#[derive(Clone, Copy)]
pub struct Policy {
    pub quota: Quota,
    pub interval_refill: bool,
    pub log_refused: bool,
}

/// Makes a limiter for an algorithm that is chosen at run time.
pub trait Build {
    type Limiter;

    fn build(self, algorithm: impl tidegate::Algorithm) -> Self::Limiter;
}

impl Policy {
    pub fn limiter<B: Build>(self, algorithm: Algorithm, builder: B) -> B::Limiter {
        let quota = self.quota;
        match algorithm {
            Algorithm::TokenBucket => {
                builder.build(TokenBucket::new(quota).interval_refill(self.interval_refill))
            }
            Algorithm::LeakyBucket => builder.build(LeakyBucket::new(quota)),
            Algorithm::FixedWindow => builder.build(FixedWindow::new(quota)),
            Algorithm::SlidingWindowCounter => builder.build(SlidingWindowCounter::new(quota)),
            Algorithm::SlidingWindowLog => {
                builder.build(SlidingWindowLog::new(quota).log_refused(self.log_refused))
            }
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

pub fn duration(text: &str) -> Option<Duration> {
    (text.trim().parse::<Span>())
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .and_then(Duration::try_from)
        .ok()
}
