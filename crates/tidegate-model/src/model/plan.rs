//! Moving a key to another limit, with what it has used.

use super::{Algorithm, Limit, Model, State};

/// What did not fit in a smaller bucket or fixed window. It counts again if the limit changes
/// before the key would have recovered under the larger one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Surplus {
    /// As it was at `since`.
    cost: u128,
    since: u128,
    pub until: u128,
}

impl Model {
    /// [`check`](Self::check) under `limit`. The key moves to it, unless the cost is zero or can
    /// never pass.
    pub fn check_under(&mut self, limit: Limit, time_ns: u64, cost: u64) -> super::Outcome {
        self.approach(limit, time_ns, cost);
        match self.is_under(limit) {
            true => self.check(time_ns, cost),
            false => self.under(limit, time_ns).check(time_ns, cost),
        }
    }

    /// Moves the key as [`check_under`](Self::check_under) does, and charges nothing.
    pub fn approach(&mut self, limit: Limit, time_ns: u64, cost: u64) {
        let moved = self.under(limit, time_ns);
        if (1..=moved.capacity()).contains(&cost) {
            *self = moved;
        }
    }

    /// This key if it moved to `limit` at `time_ns`.
    pub fn under(&self, limit: Limit, time_ns: u64) -> Self {
        let old = self.at(time_ns.into());
        if self.is_under(limit) {
            return old;
        }
        let mut new = Self::new(self.algorithm, limit).at(old.now);
        let is_counter = self.algorithm == Algorithm::SlidingWindowCounter;
        match old.state {
            State::Log(_) => new.state = old.state,
            State::Windows { .. } if is_counter && old.period() == new.period() => {
                new.state = old.state;
            }
            State::Windows { .. } if is_counter => new.charge(old.used()),
            State::Windows { current, .. } => {
                let kept = new.keep(&old, current, 1);
                new.charge(kept);
            }
            State::Bucket { owed_ticks } => {
                let per_token = new.ticks_per_token();
                let owed = (owed_ticks * per_token).div_ceil(old.ticks_per_token());
                let owed_ticks = new.keep(&old, owed, per_token);
                new.state = State::Bucket { owed_ticks };
            }
        }
        // A shorter period may have no place for a log's oldest entries.
        new.at(new.now)
    }

    /// How much of `owed` stays: a capacity's worth, and as much again of a debt from settling up.
    /// The rest is the surplus. There are `per_token` units to a token.
    fn keep(&mut self, old: &Self, owed: u128, per_token: u128) -> u128 {
        let capacity = u128::from(self.capacity());
        let overdrawn = old.used().saturating_sub(old.capacity().into());
        let owed = owed + old.surplus_left() * per_token;
        let kept = owed.min((capacity + overdrawn.min(capacity)) * per_token);
        let recovered = old.now + u128::from(old.reset_after());
        self.surplus = (kept < owed).then(|| Surplus {
            cost: (owed - kept).div_ceil(per_token),
            since: old.now,
            until: recovered.max(old.surplus.map_or(0, |surplus| surplus.until)),
        });
        kept
    }

    /// A surplus shrinks evenly where tokens trickle in, and otherwise goes all at once.
    fn surplus_left(&self) -> u128 {
        let trickles = matches!(
            self.algorithm,
            Algorithm::TokenBucket | Algorithm::LeakyBucket
        );
        self.surplus
            .map_or(0, |Surplus { cost, since, until }| match trickles {
                true => (cost * (until - self.now)).div_ceil(until - since),
                false => cost,
            })
    }

    /// Takes the refund of a charge made at `then` off the surplus, if that came of it. Returns what
    /// is left of the refund.
    pub(super) fn credit_surplus(&mut self, then: u128, refund: u128) -> u128 {
        let Some(surplus) = self.surplus.filter(|surplus| then <= surplus.since) else {
            return refund;
        };
        let left = self.surplus_left();
        self.surplus = (refund < left).then(|| Surplus {
            cost: left - refund,
            since: self.now,
            ..surplus
        });
        refund.saturating_sub(left)
    }

    fn is_under(&self, limit: Limit) -> bool {
        (limit.count, limit.period_ns) == (self.limit.count, self.limit.period_ns)
            && (limit.burst == self.limit.burst || !self.algorithm.uses_burst())
    }
}
