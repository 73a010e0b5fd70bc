//! One attempt on a log: take a snapshot of the ring, judge, and append or confirm.

use super::{Retry, Rule};
use crate::algorithm::Verdict;
use crate::algorithm::log::{Entries, Log};
use crate::cell::RingCell;
use crate::clock::Reading;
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
    fn attempt(
        &self,
        cell: &RingCell,
        cost: u64,
        read_time: impl FnOnce() -> Reading,
    ) -> Result<Verdict, Retry> {
        let guard = sync::pin();
        let log = cell.load(&guard)?;
        let time = read_time();
        let judgement = self.judge(&log.entries, time.now, cost);
        if !time.is_exact() && (log.is_fresh() || time.latest.nanos() >= judgement.stands_until) {
            return Err(Retry::Unsure);
        }
        let stands = match judgement.append {
            Some(append) => log.append(append, self.quota.count()),
            None => log.entries.is_current(),
        };
        stands.then_some(judgement.verdict).ok_or(Retry::Raced)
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
            let usage = self.judge(&entries, now, 0).verdict.usage;
            if entries.is_current() {
                return Debt {
                    owed: usage.used(self.quota).min(self.quota.count()),
                    lasts: usage.reset_after(self.quota),
                };
            }
        }
    }
}
