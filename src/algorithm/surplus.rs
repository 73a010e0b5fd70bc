//! What a key had used beyond the capacity of its new quota.

use crate::time::Timestamp;

/// It holds nothing up, but counts again at the next change of quota, so that changing the quota
/// and back frees nothing. It is gone when the old quota would have recovered.
#[derive(Clone, Copy, Default)]
pub struct Surplus {
    /// As it was at `since`.
    pub cost: u64,
    pub since: Timestamp,
    pub until: Timestamp,
    /// Whether it shrinks evenly, as a bucket refills, or goes all at once, as a window ends.
    pub drains: bool,
}

impl Surplus {
    pub fn left_at(&self, now: Timestamp) -> u64 {
        let nanos_left = self.until.nanos_since(now.max(self.since));
        match (nanos_left, self.drains) {
            (0, _) => 0,
            (_, false) => self.cost,
            (_, true) => (u128::from(self.cost) * u128::from(nanos_left))
                .div_ceil(self.until.nanos_since(self.since).into())
                as u64,
        }
    }

    /// Takes a refund off the surplus, and returns what is left of the refund.
    pub fn credit(&mut self, refund: u64, now: Timestamp) -> u64 {
        let left = self.left_at(now);
        *self = match left.saturating_sub(refund) {
            0 => Self::default(),
            cost => Self {
                cost,
                since: now,
                ..*self
            },
        };
        refund.saturating_sub(left)
    }
}
