//! The token bucket, the leaky bucket and the fixed window, which are one algorithm.
//!
//! Tokens are split into ticks. Time produces ticks, requests consume them, and the state is how
//! far consumption has got. What it is ahead of production is the debt, and a request fits while
//! the debt stays within the burst. Production is computed from the origin each time, so no
//! rounding adds up.

mod level;
mod scale;

pub use level::Level;
pub use scale::Scale;

use super::amendment::DEBT_CEILING;
use super::fraction::Fraction;
use super::{Amendment, Charge, Kind, Surplus, Transition, Usage, Word};
use crate::quota::Quota;
use crate::time::Timestamp;

/// ```text
///  63       62 ............. 0
/// | (cell) | position         |
/// ```
/// The ticks consumed or lost to overflow since the origin. Zero is a full bucket.
#[derive(Clone, Copy, Default, PartialEq)]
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
    /// The same, and a charge belongs to the period in which it was made.
    Window,
}

impl Flow {
    #[inline]
    fn trickles(self) -> bool {
        matches!(self, Self::Continuous | Self::Queued)
    }

    /// Enough that a tick lasts at most a nanosecond.
    #[inline]
    fn ticks_per_token(self, quota: Quota) -> u64 {
        match self {
            Self::Continuous | Self::Queued => quota.period_nanos().div_ceil(quota.count()),
            Self::Interval | Self::Window => 1,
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
    pub fn with_flow(quota: Quota, flow: Flow, start: Timestamp) -> Self {
        let period = quota.period_nanos();
        let ticks_per_token = flow.ticks_per_token(quota);
        let ticks_per_period = quota.count() * ticks_per_token;
        let capacity_ticks = quota.burst() * ticks_per_token;
        let (whole_rate, numerator, step) = match flow {
            Flow::Interval | Flow::Window => (0, 1, ticks_per_period),
            _ => (ticks_per_period / period, ticks_per_period % period, 1),
        };
        let periods = (Position::MAX - DEBT_CEILING * capacity_ticks) / ticks_per_period;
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

    pub fn ticks(&self, cost: u64) -> u64 {
        cost.saturating_mul(self.ticks_per_token)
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

    fn can_credit(&self, level: Level, Charge { verdict, .. }: Charge) -> bool {
        match (self.flow, verdict.usage) {
            (Flow::Window, _) => {
                verdict.quota.period() == self.quota.period()
                    && self.level(Position::FULL, verdict.at).produced == level.produced
            }
            // Only the last place can be given up. Any other would be handed out twice.
            (Flow::Queued, Usage::Bucket(charged)) => self.pack(charged) == self.pack(level),
            _ => true,
        }
    }
}

impl Transition for Bucket {
    type State = Position;
    type Level = Level;

    fn new(kind: Kind, quota: Quota, start: Timestamp) -> Self {
        let flow = match kind {
            Kind::TokenBucket {
                interval_refill: true,
            } => Flow::Interval,
            Kind::LeakyBucket => Flow::Queued,
            Kind::FixedWindow => Flow::Window,
            _ => Flow::Continuous,
        };
        Self::with_flow(quota, flow, start)
    }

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

    fn amend(&self, level: Level, amendment: Amendment) -> Level {
        match amendment {
            Amendment::Reset => level.credited(level.debt),
            Amendment::Undo(charge) if self.can_credit(level, charge) => {
                let then = self.level(Position::FULL, charge.verdict.at);
                level.rolled_back(self.ticks(charge.cost), then)
            }
            Amendment::Refund(charge) if self.can_credit(level, charge) => {
                level.credited(self.ticks(charge.cost))
            }
            Amendment::Undo(_) | Amendment::Refund(_) => level,
            Amendment::Overdraw(charge) => {
                let room = (DEBT_CEILING * self.capacity_ticks).saturating_sub(level.debt);
                level.debited(self.ticks(charge.cost).min(room))
            }
        }
    }

    fn inherit(&self, old: Quota, level: Level, now: Timestamp, surplus: &mut Surplus) -> Level {
        let full = self.level(Position::FULL, now);
        surplus.catch_up(old, level, now);
        if old == self.quota {
            return full.debited(level.debt);
        }
        let (scale, owed): (Scale, u128) = surplus.plus_bucket(self.flow, old, level);
        let overdraft: u64 = level.used(old).saturating_sub(old.burst());
        let most: u64 = self.quota.burst() + overdraft.min(self.quota.burst());
        if owed <= scale.ticks(most) {
            *surplus = Surplus::default();
            return full.debited(Scale::new(self.flow, self.quota).convert(owed, scale) as u64);
        }
        let inherited: Level = full.debited(self.ticks(most));
        *surplus = Surplus::new(scale, owed - scale.ticks(most), now);
        surplus.catch_up(self.quota, inherited, now);
        inherited
    }

    #[inline]
    fn pack(&self, level: Level) -> Position {
        Position(level.produced + level.debt)
    }

    /// What overflowed while the waiter overslept is not lost, or a rate above the timer's could
    /// not be kept. A window is charged as it is when the waiter leaves.
    fn backdate(&self, before: Position, charged: Level, due: Timestamp) -> Option<Position> {
        let overflow = (charged.produced).saturating_sub(self.pack(self.level(before, due)).0);
        (self.flow.trickles() && before != Position::FULL)
            .then(|| Position(self.pack(charged).0 - overflow))
    }
}
