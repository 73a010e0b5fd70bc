//! An algorithm and its quota, as the script knows them.

use tidegate::{Quota, backend};

use crate::error::Error;

/// The numbers are those of `lua/prelude.lua`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    TokenBucket = 1,
    LeakyBucket = 2,
    IntervalBucket = 3,
    FixedWindow = 4,
    Counter = 5,
    Log = 6,
    LogWithRefusals = 7,
}

impl From<backend::Kind> for Kind {
    fn from(kind: backend::Kind) -> Self {
        use backend::Kind::*;
        match kind {
            TokenBucket { interval_refill } if interval_refill => Self::IntervalBucket,
            TokenBucket { .. } => Self::TokenBucket,
            LeakyBucket => Self::LeakyBucket,
            FixedWindow => Self::FixedWindow,
            SlidingWindowCounter => Self::Counter,
            SlidingWindowLog { log_refused } if log_refused => Self::LogWithRefusals,
            SlidingWindowLog { .. } => Self::Log,
        }
    }
}

impl Kind {
    /// Part of a key's name, so that no algorithm reads another's state.
    pub fn tag(self) -> &'static str {
        match self {
            Self::TokenBucket => "token",
            Self::LeakyBucket => "leaky",
            Self::IntervalBucket => "interval",
            Self::FixedWindow => "fixed",
            Self::Counter => "counter",
            Self::Log | Self::LogWithRefusals => "log",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rule {
    pub kind: Kind,
    pub quota: Quota,
}

impl Rule {
    /// Any quota's count and period, in microseconds, are below the 2^45 that the script needs.
    pub fn new(kind: backend::Kind, quota: Quota) -> Result<Self, Error> {
        if !quota.period().subsec_nanos().is_multiple_of(1000) {
            return Err(Error::config(format!(
                "the quota {quota} is too fine for Redis: \
                 its period must be a whole number of microseconds"
            )));
        }
        Ok(Self {
            kind: kind.into(),
            quota: kind.effective_quota(quota),
        })
    }

    pub fn count(&self) -> u64 {
        self.quota.count()
    }

    pub fn capacity(&self) -> u64 {
        self.quota.burst()
    }

    pub fn period_micros(&self) -> u64 {
        self.quota.period().as_micros() as u64
    }

    pub fn is_log(&self) -> bool {
        matches!(self.kind, Kind::Log | Kind::LogWithRefusals)
    }
}
