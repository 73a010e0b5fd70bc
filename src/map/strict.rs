//! Refusing new keys at the cap, without a scan of the table for each.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::table::{Header, Table};
use super::{KeyRef, Ledger, Lookup, Map};
use crate::cell::Cell;
use crate::clock::Stopwatch;
use crate::sync::Guard;
use crate::time::{Timestamp, saturating_nanos};

/// A change of quota, or a refund that races a scan, can let a key recover sooner than foreseen.
const RESCAN_NANOS: u64 = 1_000_000_000;

/// There is no room for a new key for at least this long.
pub struct Full {
    pub nanos: u64,
}

impl<K: Send + Sync + 'static, L: Ledger> Map<K, L> {
    /// Fails if `upsert` would.
    pub fn expect_place<Q: KeyRef<K> + ?Sized>(
        &self,
        lookup: Lookup<'_, Q>,
        time: &mut Stopwatch<'_>,
        guard: &Guard,
    ) -> Result<(), Full> {
        match self.shard(lookup.hash).load(guard) {
            Some(table) if self.cap.refuses_at(table.len()) && table.find(lookup).is_none() => {
                self.expect_room(table, time, guard)
            }
            _ => Ok(()),
        }
    }

    /// Notes that a key may now recover sooner than was foreseen.
    pub fn note_amended(&self, hash: u64, guard: &Guard) {
        if let Some(table) = self.shard(hash).load(guard)
            && self.cap.refuses_at(table.len())
        {
            table.header().rescan_at.store(0, Relaxed);
        }
    }

    /// Fails if rebuilding a full table, which drops only recovered keys, would make no room.
    pub(super) fn expect_room(
        &self,
        table: Table<'_, K, L::Cell>,
        time: &mut Stopwatch<'_>,
        guard: &Guard,
    ) -> Result<(), Full> {
        time.sharpen();
        let now = time.read().now;
        // Relaxed: both are guesses that guard no data, and a wrong one lasts until the next scan.
        let Header {
            full_until,
            rescan_at,
            ..
        } = table.header();
        let mut until = Timestamp::from_nanos(full_until.load(Relaxed));
        if until <= now || rescan_at.load(Relaxed) <= now.nanos() {
            let (mut shortest, mut has_pending) = (Duration::MAX, false);
            for key in table.occupants() {
                match key.cell.is_fresh() {
                    true => has_pending = true,
                    false => shortest = shortest.min(self.ledger.debt(key.cell, now, guard).lasts),
                }
            }
            if shortest.is_zero() {
                return Ok(());
            }
            // How long a pending key will stay is not known yet.
            until = now.plus(if has_pending {
                1
            } else {
                saturating_nanos(shortest)
            });
            full_until.store(until.nanos(), Relaxed);
            rescan_at.store(now.plus(RESCAN_NANOS).nanos(), Relaxed);
        }
        // A table on its way out may be full only of late inserts, which will be discarded.
        match table.is_freezing() {
            true => Ok(()),
            false => Err(Full {
                nanos: until.nanos_since(now).max(1),
            }),
        }
    }
}
