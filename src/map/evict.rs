//! Making room in a full shard. Recovered keys leave, and then, unless the cap is strict, so do the
//! keys that owe least.

use std::cmp::Reverse;
use std::ptr;

use super::rebuild::{Leaving, Pending};
use super::tree::Leaf;
use super::{Debt, KeyRef, Ledger, Map};
use crate::cell::Cell;
use crate::reclaim::Guard;
use crate::time::Timestamp;

/// The cells chosen to be dropped, by address, each with what it owed then.
#[derive(Default)]
pub struct Victims(Vec<(usize, Debt)>);

impl Victims {
    pub const NONE: &Self = &Self(Vec::new());

    /// A cell that has been charged since it was chosen is spared.
    #[inline]
    pub fn include<C>(&self, cell: &C, debt: impl FnOnce() -> Debt) -> bool {
        let address = ptr::from_ref(cell).addr();
        let found = (self.0).binary_search_by_key(&address, |&(victim, _)| victim);
        found.is_ok_and(|index| debt() <= self.0[index].1)
    }
}

/// A key that owes something.
struct Debtor {
    debt: Debt,
    /// Breaks ties. In the order of the slots, survivors would bunch together.
    lot: u64,
    address: usize,
    /// Which of the shard's leaves it is in.
    leaf: usize,
}

impl<K: Send + Sync + 'static, L: Ledger> Map<K, L> {
    /// Whether the leaf's shard has as many keys as the cap allows it.
    #[inline]
    pub(super) fn is_full<'g>(&self, leaf: &Leaf<'g, K, L::Cell>, guard: Guard<'g>) -> bool {
        let is_full = |len: usize| len >= self.cap.full_at;
        // A branch's count stays too high while a thread that has removed keys is stalled.
        let recount = || {
            leaf.shard
                .tables(guard)
                .map(|table| table.tally().len())
                .sum()
        };
        leaf.shard_tally().is_some_and(|tally| is_full(tally.len()))
            && (leaf.depth == 0 || is_full(recount()))
    }

    /// Rebuilds each table of the shard that has a key to lose, and last the one at `frozen`.
    ///
    /// Pending keys stay besides those that are kept: in those places they would push out keys that
    /// owe more.
    pub(super) fn make_room<'g, Q: KeyRef<K> + ?Sized>(
        &self,
        frozen: &Leaf<'g, K, L::Cell>,
        now: Timestamp,
        guard: Guard<'g>,
    ) {
        let others = frozen.shard.leaves(guard).filter(|leaf| !leaf.is(frozen));
        let others: Vec<Leaf<'g, K, L::Cell>> =
            others.take_while(|_| frozen.is_current()).collect();
        let leaves = || others.iter().chain([frozen]);
        let mut loses_keys: Vec<bool> = vec![false; others.len() + 1];
        let mut debtors: Vec<Debtor> =
            Vec::with_capacity(self.cap.keep.map_or(0, |_| self.cap.full_at));
        for (index, leaf) in leaves().enumerate() {
            let occupants = leaf.table.into_iter().flat_map(|table| table.occupants());
            occupants
                .filter(|key| !key.cell.is_fresh())
                .for_each(|key| {
                    if self.ledger.has_recovered(key.cell, now, guard) {
                        loses_keys[index] = true;
                    } else if self.cap.keep.is_some() {
                        debtors.push(Debtor {
                            debt: self.ledger.debt(key.cell, now, guard),
                            lot: key.key.hash::<Q>(&self.hasher).swap_bytes(),
                            address: ptr::from_ref(key.cell).addr(),
                            leaf: index,
                        });
                    }
                });
        }

        let mut victims = Victims::default();
        if let Some(keep) = self.cap.keep.filter(|&keep| keep < debtors.len()) {
            debtors.select_nth_unstable_by_key(keep, |key| (Reverse(key.debt), key.lot));
            for victim in &debtors[keep..] {
                loses_keys[victim.leaf] = true;
                victims.0.push((victim.address, victim.debt));
            }
            victims.0.sort_unstable();
        }

        let leaving = Leaving {
            now,
            recovered_by: now,
            pending: Pending::Keep,
            victims: &victims,
        };
        for (leaf, loses_keys) in leaves().zip(loses_keys) {
            if let Some(table) = leaf.table
                && (loses_keys || leaf.is(frozen))
                && leaf.is_current()
            {
                table.freeze();
                // SAFETY: the table is frozen.
                unsafe { self.replace::<Q>(leaf, leaving, guard) };
            }
        }
    }
}
