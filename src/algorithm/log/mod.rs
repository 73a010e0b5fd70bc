//! The sliding window log: one entry for each request, each counted for exactly one period.
//!
//! Entries hold running totals, so the cost in the window is a subtraction and every search is a
//! binary one.

mod transcript;

pub use transcript::Transcript;

use super::{Usage, Verdict, Word};
use crate::quota::Quota;
use crate::time::Timestamp;

/// ```text
///  127      126 ...... 64   63 ........ 0
/// | (cell) | total         | expires     |
/// ```
/// `total` is the cost of this entry and all before it. `expires` is in Unix nanoseconds.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Entry {
    pub total: u64,
    pub expires: u64,
}

impl Entry {
    pub const MAX_TOTAL: u64 = u64::MAX >> 1;

    #[inline]
    pub fn has_expired(self, now: Timestamp) -> bool {
        self.expires <= now.nanos()
    }
}

impl Word for Entry {
    type Bits = u128;

    #[inline]
    fn from_bits(bits: u128) -> Self {
        Self {
            total: (bits >> 64) as u64,
            expires: bits as u64,
        }
    }

    #[inline]
    fn to_bits(self) -> u128 {
        (u128::from(self.total) << 64) + u128::from(self.expires)
    }
}

/// A log, oldest first. Entry 0 no longer counts, and is kept as the base of the totals.
///
/// Other threads may overwrite entries while they are read. The result is then thrown away, but
/// working it out must not panic.
pub trait Entries {
    fn newest_index(&self) -> usize;
    fn newest(&self) -> Entry;
    fn get(&self, index: usize) -> Entry;
    /// A guess at the last expired entry. It affects only how long the search takes.
    fn base_hint(&self) -> usize;
    /// When the log was last rewritten. Entries that had expired by then may be missing.
    fn rewritten_at(&self) -> Timestamp;
}

#[derive(Clone, Copy)]
pub struct Append {
    pub entry: Entry,
    /// The index of the last entry that no longer counts once `entry` is in.
    pub base: usize,
}

pub struct Judgement {
    pub verdict: Verdict,
    pub append: Option<Append>,
    /// A refusal would be the same at any time before this, in Unix nanoseconds.
    pub stands_until: u64,
}

#[derive(Clone, Debug)]
pub struct Log {
    pub quota: Quota,
    pub log_refused: bool,
}

impl Log {
    #[inline(always)]
    pub fn judge(&self, log: &impl Entries, now: Timestamp, cost: u64) -> Judgement {
        let (count, period) = (self.quota.count(), self.quota.period_nanos());
        let mut newest = log.newest();
        // A reading from before the newest entry is stale, and would put the log out of order.
        let newest_time = Timestamp::from_nanos(newest.expires.saturating_sub(period));
        let now = now.max(newest_time).max(log.rewritten_at());

        let mut base = last_where(log, 0, log.base_hint(), |entry| entry.has_expired(now));
        let mut used = newest.total.saturating_sub(log.get(base).total);
        let allowed = cost <= count.saturating_sub(used);
        let worth_waiting = !allowed && cost <= count;

        let logged = (allowed && cost > 0) || (worth_waiting && self.log_refused);
        if logged {
            used += cost;
            newest = Entry {
                total: newest.total + cost,
                expires: now.nanos() + period,
            };
        }
        let cost_after = |entry: Entry| newest.total.saturating_sub(entry.total);

        let (mut retry_nanos, mut stands_until) = (0, u64::MAX);
        if worth_waiting {
            let next = last_where(log, base, base, |entry| cost_after(entry) > count - cost) + 1;
            let blocker = match next > log.newest_index() {
                true => newest,
                false => log.get(next),
            };
            retry_nanos = blocker.expires.saturating_sub(now.nanos());
            stands_until = blocker.expires;
            if logged {
                // The blocker above makes room for this refusal's own entry too.
                stands_until = log.get((base + 1).min(log.newest_index())).expires;
                // An entry followed by a whole count decides nothing: those outlive it.
                base = last_where(log, base, base, |entry| cost_after(entry) >= count);
            }
        }
        let usage = Usage::Known {
            used,
            retry_nanos,
            reset_nanos: newest.expires.saturating_sub(now.nanos()),
            delay_nanos: 0,
        };
        let append = Append {
            entry: newest,
            base,
        };
        Judgement {
            verdict: Verdict {
                allowed,
                quota: self.quota,
                at: now,
                usage,
            },
            append: logged.then_some(append),
            stands_until,
        }
    }
}

/// The last index at which `holds`, given that it holds up to `start` and then stops for good.
#[inline(always)]
fn last_where(
    log: &impl Entries,
    start: usize,
    guess: usize,
    holds: impl Fn(Entry) -> bool,
) -> usize {
    let (mut low, mut high) = (start, log.newest_index());
    let (mut probe, mut stride) = (guess, 1);
    while low < high {
        probe = probe.clamp(low + 1, high);
        if holds(log.get(probe)) {
            low = probe;
        } else {
            high = probe - 1;
        }
        // Under steady traffic the answer is a little after the guess, in memory that is at hand.
        // So the steps start small, and double until one overshoots.
        probe = (low + stride / 2).min((low + high).div_ceil(2));
        stride = (2 * stride).min(high + 1);
    }
    low
}
