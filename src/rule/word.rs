//! The compare-and-swap loop that the four one-word algorithms share.

use super::Rule;
use crate::algorithm::{Transition, Usage, Word};
use crate::cell::{Bits, Frozen, WordCell};
use crate::clock::{Reading, Stopwatch};
use crate::decision::Decision;
use crate::map::{Debt, Ledger};
use crate::quota::Quota;
use crate::sync::Guard;
use crate::time::Timestamp;

impl<T> Rule for T
where
    T: Transition<State: Word<Bits: Bits> + 'static> + Send + Sync + 'static,
{
    #[inline]
    fn quota(&self) -> Quota {
        Transition::quota(self)
    }

    #[inline(always)]
    fn check(
        &self,
        cell: &Self::Cell,
        cost: u64,
        time: &mut Stopwatch<'_>,
    ) -> Result<Decision, Frozen> {
        let decide = |allowed: bool, level: T::Level| {
            Ok(Decision::new(
                Rule::quota(self),
                cost,
                allowed,
                level.into(),
            ))
        };
        loop {
            let state = cell.load()?;
            let Reading { now, latest } = time.read();
            let level = self.level(state, now);
            if cost == 0 {
                return decide(true, level);
            }
            if let Some(charged) = self.charge(level, cost) {
                if cell.replace(state, self.pack(charged)) {
                    return decide(true, charged);
                }
            } else if latest <= now || self.charge(self.level(state, latest), cost).is_none() {
                return decide(false, level);
            } else {
                time.sharpen();
            }
        }
    }
}

impl<T: Transition<State: Word<Bits: Bits> + 'static>> Ledger for T {
    type Cell = WordCell<T::State>;

    #[inline]
    fn has_recovered(&self, cell: &Self::Cell, at: Timestamp, _: &Guard) -> bool {
        let level = self.level(cell.inspect().0, at);
        self.charge(level, self.quota().burst()).is_some()
    }

    #[inline]
    fn debt(&self, cell: &Self::Cell, now: Timestamp, _: &Guard) -> Debt {
        let usage: Usage = self.level(cell.inspect().0, now).into();
        Debt {
            owed: usage.used(self.quota()).min(self.quota().burst()),
            lasts: usage.reset_after(self.quota()),
        }
    }
}
