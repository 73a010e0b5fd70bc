//! The token bucket, the leaky bucket and the fixed window, which are one algorithm.
//!
//! Tokens are split into ticks. Time produces ticks, requests consume them, and the state is how
//! far consumption has got. What it is ahead of production is the debt, and a request fits while
//! the debt stays within the burst. Production is computed from the origin each time, so no
//! rounding adds up.

use super::fraction::Fraction;
use super::{Transition, Usage, Word};
use crate::quota::Quota;
use crate::time::Timestamp;

/// ```text
///  63       62 ............. 0
/// | (cell) | position         |
/// ```
/// The ticks consumed or lost to overflow since the origin. Zero is a full bucket.
#[derive(Clone, Copy, PartialEq)]
pub struct Position(u64);

impl Position {
    pub const FULL: Self = Self(0);
    const MAX: u64 = u64::MAX >> 1;
}

impl Word for Position {
    type Bits = u64;

    #[inline]
    fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    #[inline]
    fn to_bits(self) -> u64 {
        self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    /// Tokens trickle in.
    Continuous,
    /// The same, and an admitted request waits for those ahead of it.
    Queued,
    /// A period's tokens arrive together at each multiple of the period.
    Interval,
}

impl Flow {
    /// Enough that a tick lasts at most a nanosecond.
    #[inline]
    fn ticks_per_token(self, quota: Quota) -> u64 {
        match self {
            Self::Continuous | Self::Queued => quota.period_nanos().div_ceil(quota.count()),
            Self::Interval => 1,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Bucket {
    quota: Quota,
    flow: Flow,
    /// A multiple of the period, a whole period or more before the start, so that something has
    /// always been produced and no position written is zero. It may be before 1970.
    origin_nanos: i64,
    /// Time stops this long after the origin, before a position can overflow: 28 years or more.
    horizon_nanos: u64,
    ticks_per_token: u64,
    capacity_ticks: u64,
    /// `produced(t) = t * whole_rate + floor(t * fractional_rate) * step`
    whole_rate: u64,
    fractional_rate: Fraction,
    step: u64,
    /// Below this age, `produced(t) = t`. That is the horizon for most quotas, whose count divides
    /// their period, and zero for the rest.
    identity_nanos: u64,
}

impl Bucket {
    pub fn new(quota: Quota, flow: Flow, start: Timestamp) -> Self {
        let period = quota.period_nanos();
        let ticks_per_token = flow.ticks_per_token(quota);
        let ticks_per_period = quota.count() * ticks_per_token;
        let capacity_ticks = quota.burst() * ticks_per_token;
        let (whole_rate, numerator, step) = match flow {
            Flow::Interval => (0, 1, ticks_per_period),
            _ => (ticks_per_period / period, ticks_per_period % period, 1),
        };
        let periods = (Position::MAX - 2 * capacity_ticks) / ticks_per_period;
        let horizon_nanos = periods.saturating_mul(period);
        let tick_is_a_nanosecond = (whole_rate, numerator) == (1, 0);
        Self {
            quota,
            flow,
            origin_nanos: (start.nanos() / period * period) as i64 - period as i64,
            horizon_nanos,
            ticks_per_token,
            capacity_ticks,
            whole_rate,
            fractional_rate: Fraction::new(numerator, period),
            step,
            identity_nanos: horizon_nanos * u64::from(tick_is_a_nanosecond),
        }
    }

    pub fn ticks_per_token(&self) -> u64 {
        self.ticks_per_token
    }

    pub fn free_ticks(&self, level: Level) -> u64 {
        self.capacity_ticks.saturating_sub(level.debt)
    }

    /// An upper bound on the time that continuous refill takes from empty to full.
    #[inline]
    pub fn refill_nanos(&self) -> u64 {
        // A tick lasts at most a nanosecond.
        self.capacity_ticks.div_ceil(self.whole_rate.max(1))
    }
}

impl Transition for Bucket {
    type State = Position;
    type Level = Level;

    #[inline]
    fn quota(&self) -> Quota {
        self.quota
    }

    #[inline]
    fn level(&self, position: Position, now: Timestamp) -> Level {
        let mut age_nanos = now.nanos().wrapping_sub(self.origin_nanos as u64);
        let mut produced = age_nanos;
        if age_nanos >= self.identity_nanos {
            let age = now.nanos().saturating_add_signed(-self.origin_nanos);
            age_nanos = age.min(self.horizon_nanos);
            produced = age_nanos * self.whole_rate + self.fractional_rate.of(age_nanos) * self.step;
        }
        Level {
            flow: self.flow,
            age_nanos,
            produced,
            debt: position.0.saturating_sub(produced),
        }
    }

    #[inline]
    fn charge(&self, level: Level, cost: u64) -> Option<Level> {
        // The first test disappears when the cost is a constant one.
        if cost > 1 && cost > self.quota.burst() {
            return None;
        }
        let debt = level.debt + cost * self.ticks_per_token;
        (debt <= self.capacity_ticks).then_some(Level { debt, ..level })
    }

    #[inline]
    fn pack(&self, level: Level) -> Position {
        Position(level.produced + level.debt)
    }
}

/// A bucket at one moment. `produced` and `debt` are in ticks.
#[derive(Clone, Copy)]
pub struct Level {
    flow: Flow,
    age_nanos: u64,
    produced: u64,
    debt: u64,
}

impl Level {
    pub fn debt(&self) -> u64 {
        self.debt
    }

    pub fn debited(self, ticks: u64) -> Self {
        let debt = self.debt + ticks;
        Self { debt, ..self }
    }

    pub fn credited(self, ticks: u64) -> Self {
        let debt = self.debt.saturating_sub(ticks);
        Self { debt, ..self }
    }

    /// Undoes a debit made at the time of `then`. Whatever has been produced since might have
    /// overflowed without that debit, so it is not given back.
    pub fn rolled_back(self, ticks: u64, then: Self) -> Self {
        self.credited(ticks.saturating_sub(self.produced.saturating_sub(then.produced)))
    }

    #[inline]
    pub fn used(&self, quota: Quota) -> u64 {
        self.debt.div_ceil(self.flow.ticks_per_token(quota))
    }

    #[inline]
    pub fn nanos_until_fits(&self, quota: Quota, cost: u64) -> u64 {
        let allowed_debt = (quota.burst() - cost) * self.flow.ticks_per_token(quota);
        self.nanos_to_produce(quota, self.debt.saturating_sub(allowed_debt))
    }

    #[inline]
    pub fn delay_nanos(&self, quota: Quota, cost: u64) -> u64 {
        if self.flow != Flow::Queued {
            return 0;
        }
        self.nanos_to_produce(quota, self.debt - cost * self.flow.ticks_per_token(quota))
    }

    pub fn nanos_to_produce(&self, quota: Quota, ticks: u64) -> u64 {
        let target = u128::from(self.produced + ticks);
        let period = u128::from(quota.period_nanos());
        let ticks_per_period = u128::from(quota.count() * self.flow.ticks_per_token(quota));
        let age = match self.flow {
            Flow::Interval => target.div_ceil(ticks_per_period) * period,
            _ => (target * period).div_ceil(ticks_per_period),
        };
        (age as u64).saturating_sub(self.age_nanos)
    }
}

impl From<Level> for Usage {
    #[inline]
    fn from(level: Level) -> Self {
        Self::Bucket(level)
    }
}
