//! Growing, shrinking and evicting, which are one operation: freeze a table, choose the keys that
//! stay, and publish a copy. Any thread that meets a frozen cell does the whole job itself, so
//! nobody waits for the thread that began it.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;

use super::shard::{Blueprint, Shard};
use super::size::Size;
use super::table::{Occupant, Table};
use super::{Debt, Ledger, Map};
use crate::cell::Cell;
use crate::sync::Guard;
use crate::time::Timestamp;
use crate::tuning::{self, GRACE_NANOS};

/// What becomes of keys whose first check is still under way.
#[derive(Clone, Copy, PartialEq)]
pub enum Pending {
    /// If checks dropped each other's keys, they could do so for ever.
    Keep,
    /// For sweeps, which are rare, and must clear up after a check that panicked.
    Drop,
}

impl<K: Send + Sync + 'static, L: Ledger> Map<K, L> {
    /// On return, the shard no longer holds `old`.
    #[cold]
    pub(super) fn rebuild<'g>(
        &self,
        shard: &Shard<K, L::Cell>,
        old: Table<'g, K, L::Cell>,
        now: Timestamp,
        pending: Pending,
        guard: &'g Guard,
    ) {
        if !shard.holds(old) {
            return;
        }
        old.freeze();

        let mut survivors: Vec<Occupant<'g, L::Cell>> = Vec::with_capacity(old.header().room);
        old.occupants().for_each(|key| survivors.push(key));
        let is_full = survivors.len() >= self.cap.full_at;
        let recovered_by = if is_full { now } else { now.minus(GRACE_NANOS) };
        survivors.retain(|key| match key.cell.is_fresh() {
            true => pending == Pending::Keep,
            false => !(self.ledger).close_if_recovered(key.cell, recovered_by, guard),
        });
        let dropped = match self.cap.keep {
            Some(keep) if is_full => self.keep_most_owing(old, &mut survivors, keep, now, guard),
            _ => 0,
        };

        let (size, room) = self.size_for(survivors.len());
        let plan = Blueprint {
            survivors: &survivors,
            size,
            room,
        };
        // SAFETY: `old` was frozen above, and `occupants` gave each survivor once.
        if unsafe { shard.replace(old, plan, &self.hasher, guard) } && dropped > 0 {
            self.dropped_keys.fetch_add(dropped as u64, Relaxed);
        }
    }

    /// The size and room of a table that starts with `len` keys.
    pub(super) fn size_for(&self, len: usize) -> (Size, usize) {
        let most = match self.cap.keep {
            Some(_) => self.cap.full_at.max(len + 1),
            None => self.cap.full_at,
        };
        let size = Size::with_room(tuning::table_room(len).min(most).max(len));
        (size, size.room().min(most))
    }

    /// Cuts the charged `keys` down to `keep`, and returns how many it dropped. Pending keys stay
    /// besides: in those places they would push out keys that owe more.
    fn keep_most_owing<'g>(
        &self,
        table: Table<'g, K, L::Cell>,
        keys: &mut Vec<Occupant<'g, L::Cell>>,
        keep: usize,
        now: Timestamp,
        guard: &Guard,
    ) -> usize {
        let mut ranked: Vec<(Reverse<Debt>, u64, Occupant<'g, L::Cell>)> = keys
            .extract_if(.., |key| !key.cell.is_fresh())
            .map(|key| {
                // Ties must not follow the order of the slots, or survivors would bunch together.
                let lot = table.hash_of(&key, &self.hasher).swap_bytes();
                (Reverse(self.ledger.debt(key.cell, now, guard)), lot, key)
            })
            .collect();
        let dropped = ranked.len().saturating_sub(keep);
        if dropped > 0 {
            ranked.select_nth_unstable_by_key(keep, |&(debt, lot, _)| (debt, lot));
        }
        keys.extend(ranked.into_iter().take(keep).map(|(.., key)| key));
        dropped
    }
}
