//! Usage that does not fit a smaller quota.

use super::amendment::DEBT_CEILING;
use super::bucket::{Flow, Level, Scale};
use super::{Usage, Verdict};
use crate::quota::Quota;
use crate::time::Timestamp;

/// A key that has used 900 of 1,000 and moves to a plan of 100 keeps the other 800 here, so that
/// moving back does not give them again. The surplus refuses nothing while it is set aside.
///
/// The larger quota goes on refilling. That refill first matches what the key's bucket regains
/// under the smaller quota, and only the rest drains the surplus. So bucket and surplus together
/// never recover faster than the faster of the two quotas.
///
/// A charge changes what the bucket regains. So while there is a surplus, every change to the
/// bucket must come between `Transition::inherit` and [`follow`](Self::follow).
#[derive(Clone, Copy, Default)]
pub struct Surplus {
    held: Option<Held>,
    /// When it was set aside. Later charges are no part of it.
    pub since: Timestamp,
    /// When it is gone, if the key is left alone.
    pub until: Timestamp,
}

/// The surplus and the bucket, as they were at `at`.
#[derive(Clone, Copy)]
struct Held {
    /// That of the larger quota.
    scale: Scale,
    /// In `scale`. Whole tokens would round up at each change of quota, and starve the key.
    ticks: u64,
    /// In the ticks of the key's current quota.
    bucket_debt: u64,
    at: Timestamp,
}

impl Surplus {
    /// Sets aside `ticks` of `scale`. It must `follow` its bucket next.
    pub(super) fn new(scale: Scale, ticks: u128, now: Timestamp) -> Self {
        // Settling up between changes of quota could otherwise add to it without end.
        let ceiling: u128 = scale.ticks(DEBT_CEILING * scale.quota.burst());
        let held: Held = Held {
            scale,
            ticks: ticks.min(ceiling) as u64,
            bucket_debt: 0,
            at: now,
        };
        Self {
            held: Some(held),
            since: now,
            until: now,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.held.is_none()
    }

    /// Takes note of the bucket as `verdict` left it.
    pub fn follow(&mut self, verdict: Verdict) {
        if let Usage::Bucket(level) = verdict.usage {
            self.catch_up(verdict.quota, level, verdict.at);
        }
    }

    /// Drains it up to `now`, when the bucket is at `level` under `quota`.
    pub(super) fn catch_up(&mut self, quota: Quota, level: Level, now: Timestamp) {
        let Some(held) = self.held else { return };
        // A late waiter's verdict is dated back.
        let (scale, now): (Scale, Timestamp) = (held.scale, now.max(held.at));
        let own: Scale = Scale::new(scale.flow, quota);
        let debt: u128 = scale.convert(level.debt().into(), own);
        let regained: u128 = (scale.convert(held.bucket_debt.into(), own)).saturating_sub(debt);
        let refill: u128 = scale.produced_by(now) - scale.produced_by(held.at);
        let ticks: u128 = u128::from(held.ticks).saturating_sub(refill.saturating_sub(regained));
        self.until = scale.time_to_produce(scale.produced_by(now) + ticks + debt);
        self.hold(Held {
            scale,
            ticks: ticks as u64,
            bucket_debt: level.debt(),
            at: now,
        });
    }

    /// All that the key owes, in the scale of the largest bucket that it owes to.
    pub(super) fn plus_bucket(&self, flow: Flow, quota: Quota, level: Level) -> (Scale, u128) {
        let (own, debt): (Scale, u128) = (Scale::new(flow, quota), level.debt().into());
        match self.held {
            None => (own, debt),
            Some(Held { scale, ticks, .. }) if quota.burst() > scale.quota.burst() => {
                (own, debt + own.convert(ticks.into(), scale))
            }
            Some(Held { scale, ticks, .. }) => {
                (scale, scale.convert(debt, own) + u128::from(ticks))
            }
        }
    }

    /// Takes a refund off the surplus, and returns what is left of the refund.
    pub fn credit(&mut self, refund: u64) -> u64 {
        let Some(held) = self.held else { return refund };
        let ticks: u64 = u128::from(held.ticks).saturating_sub(held.scale.ticks(refund)) as u64;
        self.hold(Held { ticks, ..held });
        refund.saturating_sub(u128::from(held.ticks).div_ceil(held.scale.ticks(1)) as u64)
    }

    fn hold(&mut self, held: Held) {
        match held.ticks {
            0 => *self = Self::default(),
            _ => self.held = Some(held),
        }
    }
}
