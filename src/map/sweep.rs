//! Letting recovered keys leave. The check that finds a sweep due sweeps one shard.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::rebuild::Pending;
use super::{Ledger, Map};
use crate::sync::{AtomicU64, AtomicUsize, Guard};
use crate::time::{Timestamp, saturating_nanos};
use crate::tuning::GRACE_NANOS;

const MIN_ROUND: Duration = Duration::from_secs(1);
const MAX_ROUND: Duration = Duration::from_secs(60);
/// Keeps sweeping to about a hundredth of one core.
const MIN_STEP_NANOS: u64 = 2_000_000;

/// Relaxed throughout: the schedule only shares out work, and guards no data.
pub struct Schedule {
    due_nanos: AtomicU64,
    next_shard: AtomicUsize,
    step_nanos: u64,
    shards: usize,
}

impl Schedule {
    /// Visits every shard about once in each `recovery` time.
    pub fn new(shards: usize, recovery: Duration, start: Timestamp) -> Self {
        let round_nanos = saturating_nanos(recovery.clamp(MIN_ROUND, MAX_ROUND));
        let step_nanos = (round_nanos / shards as u64).max(MIN_STEP_NANOS);
        Self {
            due_nanos: AtomicU64::new(start.nanos() + step_nanos),
            next_shard: AtomicUsize::new(0),
            step_nanos,
            shards,
        }
    }

    /// The shard to sweep, if this thread is the one to do it.
    fn claim(&self, due_nanos: u64, now: Timestamp) -> Option<usize> {
        // After a quiet spell, catch up on one round at most.
        let backlog = self.step_nanos * (self.shards as u64 - 1);
        let next = due_nanos.max(now.minus(backlog).nanos()) + self.step_nanos;
        (self.due_nanos)
            .compare_exchange(due_nanos, next, Relaxed, Relaxed)
            .ok()?;
        Some(self.next_shard.fetch_add(1, Relaxed) % self.shards)
    }
}

impl<K: Send + Sync + 'static, L: Ledger> Map<K, L> {
    #[inline(always)]
    pub fn sweep_if_due(&self, now: Timestamp, guard: &Guard) {
        let due_nanos = self.schedule.due_nanos.load(Relaxed);
        if now.nanos() >= due_nanos {
            self.sweep(due_nanos, now, guard);
        }
    }

    #[cold]
    fn sweep(&self, due_nanos: u64, now: Timestamp, guard: &Guard) {
        let Some(index) = self.schedule.claim(due_nanos, now) else {
            return;
        };
        let shard = &self.shards[index];
        let idle_since = now.minus(GRACE_NANOS);
        if let Some(table) = shard.load(guard)
            && (table.occupants()).any(|key| self.ledger.has_recovered(key.cell, idle_since, guard))
        {
            self.rebuild(shard, table, now, Pending::Drop, guard);
        }
    }
}
