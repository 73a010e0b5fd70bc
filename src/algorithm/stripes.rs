//! One token bucket split over several stripes.
//!
//! Each of N stripes is a bucket with the whole quota, and costs are multiplied by N. Together
//! they hold and refill exactly the quota, whether or not N divides it. N is a power of two.

use super::bucket::{Bucket, Level, Position};
use super::{Transition, Usage};
use crate::time::Timestamp;

pub const MAX_STRIPES: usize = 64;

/// Every stripe at one time.
pub struct Pool<'a, P> {
    bucket: &'a Bucket,
    now: Timestamp,
    /// Reads the stripes anew. Most questions need only the first pass.
    positions: P,
    totals: Totals,
}

/// One pass over the stripes, looking some ticks ahead.
#[derive(Clone, Copy)]
struct Totals {
    free_ticks: u128,
    /// These two are as of now.
    least_debt: u64,
    most_debt: u64,
}

/// What a decision tells of a pool.
#[derive(Clone, Copy)]
pub struct Figures {
    pub used: u64,
    pub retry_nanos: u64,
    pub reset_nanos: u64,
}

impl<'a, P: ExactSizeIterator<Item = Position> + Clone> Pool<'a, P> {
    #[inline]
    pub fn new(bucket: &'a Bucket, now: Timestamp, positions: P) -> Self {
        let totals = Totals::after(0, bucket, now, positions.clone());
        Self {
            bucket,
            now,
            positions,
            totals,
        }
    }

    /// The ticks to take, from any stripes, for `cost`, if they are there.
    #[inline]
    pub fn affordable(&self, cost: u64) -> Option<u128> {
        let price = (cost <= self.bucket.quota().burst()).then(|| self.price(cost));
        price.filter(|&price| price <= self.totals.free_ticks)
    }

    #[inline]
    pub fn figures(&self, refused_cost: Option<u64>) -> Figures {
        let burst = self.bucket.quota().burst();
        let (retry_ticks, totals) = match refused_cost {
            Some(cost) => self.until_fits(cost.min(burst)),
            None => (0, self.totals),
        };
        let mean_free_ticks = (self.totals.free_ticks >> self.shift()) as u64;
        Figures {
            used: burst - mean_free_ticks / self.bucket.ticks(1),
            retry_nanos: self.nanos_to_produce(retry_ticks),
            reset_nanos: self.nanos_to_produce(totals.most_debt),
        }
    }

    /// How many ticks each stripe must produce, and the last pass made to find that out.
    #[inline]
    fn until_fits(&self, cost: u64) -> (u64, Totals) {
        let (price, totals) = (self.price(cost), self.totals);
        let missing = price.saturating_sub(totals.free_ticks);
        let even_share = ((missing + (1 << self.shift()) - 1) >> self.shift()) as u64;
        // A stripe that was charged after `now` may owe more than it holds, and so helps late.
        let capacity = self.bucket.ticks(self.bucket.quota().burst());
        if even_share <= totals.least_debt && totals.most_debt <= capacity {
            return (even_share, totals);
        }
        self.until_uneven_stripes_hold(price)
    }

    /// The same when some stripes fill up on the way and stop helping, or start late.
    #[cold]
    fn until_uneven_stripes_hold(&self, price: u128) -> (u64, Totals) {
        // A copy, or other threads could drain the stripes faster than this looks ahead.
        let mut copy: [Position; MAX_STRIPES] = [Position::FULL; MAX_STRIPES];
        (copy.iter_mut().zip(self.positions.clone())).for_each(|(to, from)| *to = from);
        let positions = copy[..self.positions.len()].iter().copied();
        let capacity = self.bucket.ticks(self.bucket.quota().burst());
        let mut ticks = 0;
        loop {
            let totals = Totals::after(ticks, self.bucket, self.now, positions.clone());
            let debts = (positions.clone())
                .map(|position| self.bucket.level(position, self.now).credited(ticks).debt())
                .filter(|&debt| debt > 0);
            let Some(least) = debts.clone().min().filter(|_| totals.free_ticks < price) else {
                return (ticks, totals);
            };
            let share = (price - totals.free_ticks).div_ceil(debts.count() as u128) as u64;
            ticks += least.saturating_sub(capacity) + share;
        }
    }

    #[inline]
    fn nanos_to_produce(&self, ticks: u64) -> u64 {
        let quota = self.bucket.quota();
        // For most quotas a tick is a nanosecond, which saves a 128-bit division.
        match self.bucket.ticks(quota.count()) == quota.period_nanos() {
            true => ticks,
            false => (self.bucket.level(Position::FULL, self.now)).nanos_to_produce(quota, ticks),
        }
    }

    /// For a `cost` within the capacity.
    #[inline]
    fn price(&self, cost: u64) -> u128 {
        u128::from(self.bucket.ticks(cost)) << self.shift()
    }

    /// Shifting by this multiplies or divides by the number of stripes.
    #[inline]
    fn shift(&self) -> u32 {
        self.positions.len().trailing_zeros()
    }
}

impl Totals {
    #[inline]
    fn after(
        ticks: u64,
        bucket: &Bucket,
        now: Timestamp,
        positions: impl Iterator<Item = Position>,
    ) -> Self {
        let none = Self {
            free_ticks: 0,
            least_debt: u64::MAX,
            most_debt: 0,
        };
        let add = |totals: Self, level: Level| Self {
            free_ticks: totals.free_ticks + u128::from(bucket.free_ticks(level.credited(ticks))),
            least_debt: totals.least_debt.min(level.debt()),
            most_debt: totals.most_debt.max(level.debt()),
        };
        positions
            .map(|position| bucket.level(position, now))
            .fold(none, add)
    }
}

impl From<Figures> for Usage {
    #[inline]
    fn from(figures: Figures) -> Self {
        Self::Known {
            used: figures.used,
            retry_nanos: figures.retry_nanos,
            reset_nanos: figures.reset_nanos,
            delay_nanos: 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::algorithm::bucket::Flow;

    #[test]
    fn a_refusal_ends_though_other_threads_keep_draining_the_stripes() {
        let (quota, now) = (crate::quota!("1000000000/s burst 1000"), Timestamp::EPOCH);
        let bucket = Bucket::with_flow(quota, Flow::Continuous, now);
        let reads = Cell::new(0);
        let ever_deeper = (0..2).map(|_| {
            reads.set(reads.get() + 1);
            assert!(reads.get() <= 4, "the stripes are read again and again");
            let full = bucket.level(Position::FULL, now);
            bucket.pack(full.debited(reads.get() * 1_000_000))
        });
        let figures = Pool::new(&bucket, now, ever_deeper).figures(Some(2));
        // The third read is the first stripe of the copy, which must make all four ticks.
        assert_eq!(figures.retry_nanos, 3_000_000 - 1_000 + 4);
    }
}
