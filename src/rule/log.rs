//! The log's loop: take a snapshot of the ring, judge, and append or confirm.

use super::Rule;
use crate::algorithm::log::{Entries, Log};
use crate::cell::{Frozen, RingCell, Snapshot};
use crate::clock::{Reading, Stopwatch};
use crate::decision::Decision;
use crate::map::{Debt, Ledger};
use crate::quota::Quota;
use crate::sync::{self, Guard};
use crate::time::Timestamp;

impl Rule for Log {
    #[inline]
    fn quota(&self) -> Quota {
        self.quota
    }

    #[inline(always)]
    fn check(
        &self,
        cell: &RingCell,
        cost: u64,
        time: &mut Stopwatch<'_>,
    ) -> Result<Decision, Frozen> {
        let guard = sync::pin();
        loop {
            let log = cell.load(&guard)?;
            let Reading { now, latest } = time.read();
            let verdict = self.judge(&log.entries, now, cost);
            if !verdict.allowed && latest > now && self.fits_by(&log.entries, latest, cost) {
                time.sharpen();
                continue;
            }
            let settled = match verdict.append {
                Some(append) => log.append(append, self.quota.count()),
                None => log.entries.is_current(),
            };
            if settled {
                return Ok(Decision::new(
                    self.quota,
                    cost,
                    verdict.allowed,
                    verdict.usage,
                ));
            }
        }
    }
}

impl Log {
    fn fits_by(&self, entries: &Snapshot<'_>, time: Timestamp, cost: u64) -> bool {
        self.judge(entries, time, cost).allowed
    }
}

impl Ledger for Log {
    type Cell = RingCell;

    #[inline]
    fn has_recovered(&self, cell: &RingCell, at: Timestamp, guard: &Guard) -> bool {
        cell.inspect(guard).newest().has_expired(at)
    }

    fn close_if_recovered(&self, cell: &RingCell, at: Timestamp, guard: &Guard) -> bool {
        // A thread may hold the ring already, and its append must not be lost with it.
        loop {
            let entries = cell.inspect(guard);
            if !entries.newest().has_expired(at) {
                return false;
            }
            if entries.seal() {
                return true;
            }
        }
    }

    fn debt(&self, cell: &RingCell, now: Timestamp, guard: &Guard) -> Debt {
        loop {
            let entries = cell.inspect(guard);
            let usage = self.judge(&entries, now, 0).usage;
            if entries.is_current() {
                return Debt {
                    owed: usage.used(self.quota).min(self.quota.count()),
                    lasts: usage.reset_after(self.quota),
                };
            }
        }
    }
}
