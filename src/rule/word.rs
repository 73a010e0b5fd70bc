//! The compare-and-swap that the four one-word algorithms share.

use super::{Retry, Rule};
use crate::algorithm::{Transition, Usage, Verdict, Word};
use crate::cell::{Bits, WordCell};
use crate::clock::Reading;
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
    fn attempt(
        &self,
        cell: &Self::Cell,
        cost: u64,
        read_time: impl FnOnce() -> Reading,
    ) -> Result<Verdict, Retry> {
        let verdict = |allowed: bool, level: T::Level| Verdict {
            allowed,
            usage: level.into(),
        };
        let state = cell.load()?;
        let time = read_time();
        if state.to_bits() == Bits::ZERO && !time.is_exact() {
            return Err(Retry::Unsure);
        }
        let level = self.level(state, time.now);
        if cost == 0 {
            return Ok(verdict(true, level));
        }
        match self.charge(level, cost) {
            Some(charged) if cell.replace(state, self.pack(charged)) => Ok(verdict(true, charged)),
            Some(_) => Err(Retry::Raced),
            None if self.charge(self.level(state, time.latest), cost).is_some() => {
                Err(Retry::Unsure)
            }
            None => Ok(verdict(false, level)),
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
