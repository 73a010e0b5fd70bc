//! A lock-free map from keys to cells: many small shards, each rebuilt whole.

mod cap;
#[allow(unsafe_code)]
mod key;
#[allow(unsafe_code)]
mod rebuild;
#[allow(unsafe_code)]
mod scan;
#[allow(unsafe_code)]
mod shard;
mod size;
mod strict;
mod sweep;
#[allow(unsafe_code)]
mod table;

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ahash::RandomState;
pub use cap::{Cap, WhenFull};
use crossbeam_utils::CachePadded;
pub use key::{KeyRef, Lookup};
use rebuild::Pending;
use shard::Shard;
pub use strict::Full;
use sweep::Schedule;
use table::Table;

use crate::cell::{Cell, Frozen};
use crate::clock::Stopwatch;
use crate::sync::{self, AtomicU64, Guard};
use crate::time::Timestamp;
use crate::tuning;

/// What the map asks about a cell, frozen or not, to choose the keys that leave.
pub trait Ledger {
    type Cell: Cell;

    /// Whether the cell is as good as fresh from `at` on.
    fn has_recovered(&self, cell: &Self::Cell, at: Timestamp, guard: &Guard) -> bool;

    /// The same of a frozen cell, and if so, nothing can be charged to it afterwards.
    #[inline]
    fn close_if_recovered(&self, cell: &Self::Cell, at: Timestamp, guard: &Guard) -> bool {
        self.has_recovered(cell, at, guard)
    }

    fn debt(&self, cell: &Self::Cell, now: Timestamp, guard: &Guard) -> Debt;
}

/// Ordered by what is owed, and then by how long it takes to recover.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Debt {
    pub owed: u64,
    pub lasts: Duration,
}

pub struct Map<K: 'static, L: Ledger> {
    ledger: L,
    hasher: RandomState,
    shards: Box<[Shard<K, L::Cell>]>,
    cap: Cap,
    schedule: Schedule,
    /// Relaxed: a statistic.
    dropped_keys: CachePadded<AtomicU64>,
}

impl<K: Send + Sync + 'static, L: Ledger> Map<K, L> {
    /// `recovery` is about how long a key takes to recover, and sets the pace of sweeping.
    pub fn new(ledger: L, cap: Cap, recovery: Duration, start: Timestamp) -> Self {
        assert!(cap.shards > 0, "`shard` checks no bounds");
        // The process's first pin sets up the collector behind a lock, which a check must not meet.
        drop(sync::pin());
        Self {
            ledger,
            hasher: tuning::hasher(),
            shards: (0..cap.shards).map(|_| Shard::new()).collect(),
            cap,
            schedule: Schedule::new(cap.shards, recovery, start),
            dropped_keys: CachePadded::new(AtomicU64::new(0)),
        }
    }

    #[inline(always)]
    pub fn ledger(&self) -> &L {
        &self.ledger
    }

    pub fn len(&self) -> usize {
        let guard = sync::pin();
        let tables = self.shards.iter().filter_map(|shard| shard.load(&guard));
        tables.map(Table::len).sum()
    }

    pub fn dropped_keys(&self) -> u64 {
        self.dropped_keys.load(Relaxed)
    }

    /// Up to `count` keys that owe something, with how much, the most first.
    pub fn most_owing(&self, count: usize, now: Timestamp) -> Vec<(K, u64)>
    where
        K: Clone,
    {
        let mut most: Vec<(K, u64)> = Vec::new();
        for shard in &self.shards {
            let to_beat = most.get(count.wrapping_sub(1)).map_or(0, |(_, owed)| *owed);
            let guard = sync::pin();
            let Some(table) = shard.load(&guard) else {
                continue;
            };
            for occupant in table.occupants() {
                let owed = self.ledger.debt(occupant.cell, now, &guard).owed;
                if owed > to_beat {
                    most.push((table.key_of(&occupant), owed));
                }
            }
            most.sort_by_key(|(_, owed)| Reverse(*owed));
            most.truncate(count);
        }
        most
    }

    #[inline(always)]
    pub fn lookup<'q, Q: KeyRef<K> + ?Sized>(&self, key: &'q Q) -> Lookup<'q, Q> {
        Lookup::new::<K>(key, &self.hasher)
    }

    /// Starts fetching the memory that `find` will need.
    #[inline(always)]
    pub fn prefetch<Q: ?Sized>(&self, lookup: Lookup<'_, Q>, guard: &Guard) {
        if let Some(table) = self.shard(lookup.hash).load(guard) {
            table.prefetch(lookup.hash);
        }
    }

    #[inline(always)]
    pub fn find<'g, Q: KeyRef<K> + ?Sized>(
        &'g self,
        lookup: Lookup<'_, Q>,
        guard: &'g Guard,
    ) -> Option<&'g L::Cell> {
        self.shard(lookup.hash).load(guard)?.find(lookup)
    }

    /// Runs `action` on the key's cell, or on a throwaway fresh one if it has none.
    pub fn visit<Q: KeyRef<K> + ?Sized, R>(
        &self,
        lookup: Lookup<'_, Q>,
        time: &mut Stopwatch<'_>,
        guard: &Guard,
        mut action: impl FnMut(&L::Cell, &mut Stopwatch<'_>) -> Result<R, Frozen>,
    ) -> R {
        let shard = self.shard(lookup.hash);
        let absent = L::Cell::default();
        loop {
            let table = shard.load(guard);
            let cell = table.and_then(|table| table.find(lookup));
            if let Ok(result) = action(cell.unwrap_or(&absent), time) {
                return result;
            }
            if let Some(table) = table {
                self.rebuild(shard, table, time.read().now, Pending::Keep, guard);
            }
        }
    }

    /// Runs `action` on the key's cell, adding the key if it is new.
    pub fn upsert<Q: KeyRef<K> + ?Sized, R>(
        &self,
        lookup: Lookup<'_, Q>,
        time: &mut Stopwatch<'_>,
        guard: &Guard,
        mut action: impl FnMut(&L::Cell, &mut Stopwatch<'_>) -> Result<R, Frozen>,
    ) -> Result<R, Full> {
        let shard = self.shard(lookup.hash);
        loop {
            let Some(table) = shard.load(guard) else {
                let (size, room) = self.size_for(0);
                shard.start(size, room);
                continue;
            };
            // Counted before the search, so that a table filled by this same key does not refuse it.
            let len = table.len();
            let cell = match len < table.header().room {
                true => table.find_or_claim(lookup),
                false => table.find(lookup),
            };
            if let Some(cell) = cell {
                if let Ok(result) = action(cell, time) {
                    return Ok(result);
                }
            } else if self.cap.refuses_at(len) {
                self.expect_room(table, time, guard)?;
            }
            self.rebuild(shard, table, time.read().now, Pending::Keep, guard);
        }
    }

    /// Chosen by the high half of the hash.
    #[inline(always)]
    #[allow(unsafe_code)]
    fn shard(&self, hash: u64) -> &Shard<K, L::Cell> {
        let index = ((u128::from(hash) * self.shards.len() as u128) >> 64) as usize;
        // SAFETY: that is a fraction below one of the length, and `new` made at least one shard.
        unsafe { self.shards.get_unchecked(index) }
    }
}

impl<K: 'static, L: Ledger> Drop for Map<K, L> {
    fn drop(&mut self) {
        // A retired table is freed two epochs on. Turn them now, rather than leave the last few
        // tables and their keys to whatever pins next.
        for _ in 0..3 {
            sync::pin().flush();
        }
    }
}
