//! A bucket's debt at one moment, and the figures that follow from it.

use super::{Flow, Position};
use crate::algorithm::Usage;
use crate::quota::Quota;

/// A bucket at one moment. `produced` and `debt` are in ticks.
#[derive(Clone, Copy)]
pub struct Level {
    pub(super) flow: Flow,
    pub(super) age_nanos: u64,
    pub(super) produced: u64,
    pub(super) debt: u64,
}

impl Level {
    pub fn debt(&self) -> u64 {
        self.debt
    }

    pub fn debited(self, ticks: u64) -> Self {
        let debt = self
            .debt
            .saturating_add(ticks)
            .min(Position::MAX - self.produced);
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
            Flow::Interval | Flow::Window => target.div_ceil(ticks_per_period) * period,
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
