//! One token bucket split over several stripes.
//!
//! Each of N stripes is a bucket with the whole quota, and costs are multiplied by N. Together
//! they hold and refill exactly the quota, whether or not N divides it.

use super::bucket::{Bucket, Level};
use super::{Transition, Usage};

pub const MAX_STRIPES: usize = 64;

/// Every stripe's level at one time.
pub struct Pool<'a> {
    pub bucket: &'a Bucket,
    pub levels: &'a [Level],
}

impl Pool<'_> {
    /// The ticks to take, from any stripes, for `cost`.
    pub fn price(&self, cost: u64) -> u128 {
        (u128::from(cost) * self.levels.len() as u128).saturating_mul(self.bucket.ticks(1).into())
    }

    pub fn free_ticks(&self) -> u128 {
        self.free_ticks_after(0)
    }

    pub fn usage(&self, refused_cost: Option<u64>) -> Usage {
        let quota = self.bucket.quota();
        let nanos_for = |ticks: u64| self.levels[0].nanos_to_produce(quota, ticks);
        let nanos_until_fits = |cost: u64| nanos_for(self.ticks_until_fits(cost));
        Usage::Known {
            used: quota.burst() - (self.free_ticks() / self.price(1)) as u64,
            retry_nanos: refused_cost.map_or(0, nanos_until_fits),
            reset_nanos: nanos_for(self.levels.iter().map(Level::debt).max().unwrap_or(0)),
            delay_nanos: 0,
        }
    }

    /// How many ticks each stripe must produce. Those that fill up on the way stop helping.
    fn ticks_until_fits(&self, cost: u64) -> u64 {
        let mut ticks = 0;
        loop {
            let missing = self
                .price(cost)
                .saturating_sub(self.free_ticks_after(ticks));
            let filling = self.levels.iter().filter(|level| level.debt() > ticks);
            match filling.count() {
                count @ 1.. if missing > 0 => ticks += missing.div_ceil(count as u128) as u64,
                _ => return ticks,
            }
        }
    }

    fn free_ticks_after(&self, ticks: u64) -> u128 {
        let free = |level: &Level| self.bucket.free_ticks(level.credited(ticks));
        self.levels.iter().map(free).map(u128::from).sum()
    }
}
