//! The pointer to a shard's current table, and who frees what when it changes.
//!
//! A key and its cell belong to the newest table that holds them. A replaced table is freed once
//! every thread that could have loaded it has unpinned, along with what it did not hand on.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ahash::RandomState;

use super::size::Size;
use super::table::{Header, Occupant, Table};
use crate::cell::Cell;
use crate::sync::{AtomicPtr, Guard};

/// Keys go in through a shared reference, so `K` must be invariant. Otherwise one caller could add
/// a key of a wider type, and another would read it as the narrower one:
///
/// ```compile_fail,E0308
/// type Keyed<K> = tidegate::KeyedLimiter<K, tidegate::TokenBucket>;
///
/// fn widen(limiter: &Keyed<fn(&u8)>) -> &Keyed<fn(&'static u8)> {
///     limiter
/// }
/// ```
pub struct Shard<K: 'static, C: Cell> {
    /// Null until the shard's first key.
    table: AtomicPtr<Header>,
    owns: PhantomData<(K, C)>,
    takes_keys: PhantomData<fn(K)>,
}

/// What a new table is built from.
pub struct Blueprint<'a, 'g, C> {
    pub survivors: &'a [Occupant<'g, C>],
    pub size: Size,
    pub room: usize,
}

impl<K: Send + Sync + 'static, C: Cell> Shard<K, C> {
    pub fn new() -> Self {
        Self {
            table: AtomicPtr::new(ptr::null_mut()),
            owns: PhantomData,
            takes_keys: PhantomData,
        }
    }

    #[inline(always)]
    pub fn load<'g>(&'g self, _guard: &'g Guard) -> Option<Table<'g, K, C>> {
        // Acquire: pairs with the Release in `swap_if`, so the table's contents are visible.
        let raw = self.table.load(Acquire);
        // SAFETY: a table is freed with its shard, which is borrowed, or is retired after it is
        // replaced, and the guard was pinned before the load.
        unsafe { Table::from_raw(raw) }
    }

    pub fn holds(&self, table: Table<'_, K, C>) -> bool {
        // Relaxed: the address is only compared.
        self.table.load(Relaxed) == table.into_raw()
    }

    /// Gives the shard its first table, unless another thread does.
    pub fn start(&self, size: Size, room: usize) {
        let table = Table::<K, C>::new(size, 0, room);
        if !self.swap_if(ptr::null_mut(), table) {
            // SAFETY: the table was never published.
            unsafe { table.free(|_| false) };
        }
    }

    /// Replaces `old` by a table of some of its occupants, unless another thread does.
    ///
    /// # Safety
    /// Every cell of `old` is frozen, and the survivors are distinct occupants of it.
    pub unsafe fn replace<'g>(
        &self,
        old: Table<'g, K, C>,
        plan: Blueprint<'_, 'g, C>,
        hasher: &RandomState,
        guard: &Guard,
    ) -> bool {
        assert!(plan.survivors.len() <= plan.size.room());
        let new = Table::new(plan.size, plan.survivors.len(), plan.room);
        for survivor in plan.survivors {
            // SAFETY: `new` is private and has room. Below, exactly one table keeps each survivor.
            unsafe { new.adopt(old, survivor, hasher) };
        }
        if !self.swap_if(old.into_raw(), new) {
            // SAFETY: the table was never published, and owns nothing.
            unsafe { new.free(|_| false) };
            return false;
        }

        // Listed by what was handed on, since a late insert can still add a key to `old`.
        let mut handed_on: Vec<bool> = Vec::new();
        if Table::<K, C>::owns_memory() {
            handed_on.resize(old.slot_count(), false);
            (plan.survivors.iter()).for_each(|survivor| handed_on[survivor.index] = true);
        }
        // SAFETY: only this thread unlinked `old`, and threads that pin later cannot reach it or
        // what it still owns. Keys and cells are `Send` and `'static`.
        unsafe { guard.defer_unchecked(move || old.free(|index| !handed_on[index])) };
        // Otherwise the table would wait for 63 more to be retired by this thread.
        guard.flush();
        true
    }

    fn swap_if(&self, current: *mut Header, next: Table<'_, K, C>) -> bool {
        // Release: pairs with the Acquire in `load`.
        (self.table)
            .compare_exchange(current, next.into_raw(), Release, Relaxed)
            .is_ok()
    }
}

impl<K: 'static, C: Cell> Drop for Shard<K, C> {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the shard, and its current table owns all that it holds.
        unsafe {
            if let Some(table) = Table::<K, C>::from_raw(self.table.load(Relaxed)) {
                table.free(|_| true);
            }
        }
    }
}
