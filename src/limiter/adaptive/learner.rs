//! The round and the estimate, as threads share them.
//!
//! Each is one word. The thread whose swap empties a round owns it, and tries once to swap the estimate. If
//! it stalls in between, the next round is judged without it, and its own is thrown away.
//! An arrival that calls a probe off also tries once to swap the estimate.
//!
//! Every access is Relaxed, and has no partner: neither word guards other memory. The fence before the
//! bell, in the release that follows a lesson, carries a new limit to waiters. A check rings no bell, so they
//! hear that a probe was called off at the next release.

use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

use super::demand::Demand;
use super::estimate::{Estimate, Phase};
use super::round::{Round, is_crowded};
use crate::compose::Outcome;
use crate::engine::Check;
use crate::sync::AtomicU128;
use crate::time::{Nanos, Timestamp};

/// A manual clock may not have moved at all, and the estimate divides by durations.
const SHORTEST: Nanos = Nanos(1000);
/// A request hangs once it has taken this many times the target, and at least this long.
const HANGS_AFTER: (f32, Nanos) = (20.0, Nanos(1_000_000_000));

pub struct Learner {
    pub least: u32,
    pub most: u32,
    estimate: AtomicU128,
    /// Apart, since every report writes it, and every check reads the estimate.
    round: CachePadded<AtomicU128>,
    /// Apart, since every arrival writes it during a probe.
    demand: CachePadded<Demand>,
}

impl Learner {
    pub fn new(least: u32, most: u32) -> Self {
        Self {
            least,
            most,
            estimate: AtomicU128::new(Estimate::starting_at(most).pack()),
            round: CachePadded::new(AtomicU128::new(Round::default().pack())),
            demand: CachePadded::new(Demand::new()),
        }
    }

    pub fn limit(&self) -> u32 {
        Estimate::unpack(self.estimate.load(Relaxed)).limit
    }

    /// How long a request may take before it is thought to hang.
    pub fn patience(&self) -> Nanos {
        let target = Estimate::unpack(self.estimate.load(Relaxed)).target();
        Nanos((target * HANGS_AFTER.0 * 1e9) as u64).max(HANGS_AFTER.1)
    }

    /// For each request that asks for places. One that is only a dry run must not move the limit.
    pub fn note_arrival(&self, check: Check, now: Timestamp) {
        let before = self.estimate.load(Relaxed);
        let estimate = Estimate::unpack(before);
        if let Some(capacity) = estimate.probed_capacity()
            && self.demand.arrives_in_lull(now, check.cost, capacity)
            && check.charges()
        {
            let after = estimate.called_off(capacity, self.most).pack();
            let _ = (self.estimate).compare_exchange(before, after, Relaxed, Relaxed);
        }
    }

    /// Learns from a request that ended `now`, while so many places were `held`, its own included.
    pub fn learn(&self, outcome: Outcome, took: Nanos, now: Timestamp, held: u32) {
        let before = self.estimate.load(Relaxed);
        let (estimate, seconds) = (Estimate::unpack(before), took.max(SHORTEST).0 as f32 / 1e9);
        let success = match outcome {
            Outcome::Succeeded => Some(seconds),
            Outcome::Failed => None,
            // With no crowd, it was its client that was slow.
            Outcome::Abandoned
                if estimate.is_overdue(seconds) && is_crowded(held, estimate.limit) =>
            {
                None
            }
            Outcome::Abandoned | Outcome::Irrelevant => return,
        };
        let mut judged = None;
        let _ = self.round.fetch_update(Relaxed, Relaxed, |bits| {
            let round = Round::unpack(bits);
            let counted = success.map(|seconds| estimate.counted(seconds, round));
            let round = round.with(counted, held, estimate.limit);
            judged = estimate.can_judge(round).then_some(round);
            Some(judged.map_or(round, |_| Round::default()).pack())
        });
        if let Some(round) = judged {
            let after = estimate.after(round, self.least, self.most);
            if after.phase == Phase::Probing && estimate.phase != Phase::Probing {
                self.demand.watch_from(now);
            }
            let _ = (self.estimate).compare_exchange(before, after.pack(), Relaxed, Relaxed);
        }
    }
}
