//! One shard's table: open addressing over groups of slots, insert-only.
//!
//! A slot is claimed by swapping a key's word over zero, and keeps that key for the table's life.
//! Slots fill in probe order, so an empty one ends a search. The integer key 0 looks like an empty
//! slot, so it lives in a spare group at the end, under the word 1.

use std::cmp::Ordering;
use std::hint::cold_path;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{array, iter};

use ahash::RandomState;

use super::key::{self, KeyRef, Lookup, NewKey};
use super::scan;
use super::size::Size;
use crate::cell::{Block, Cell};
use crate::sync::{AtomicU64, AtomicUsize};
use crate::tuning::SLOTS_PER_GROUP;

const EMPTY: u64 = 0;
const SPARE_WORD: u64 = 1;

/// A cache line of its own, which checks of known keys never touch.
#[repr(align(64))]
pub struct Header {
    /// Slots claimed. It is counted after the claim, so racing threads can go past `room`.
    len: AtomicUsize,
    /// How many keys the table takes before it must be rebuilt.
    pub room: usize,
    /// Once the table is full: no key in it recovers before this time, in Unix nanoseconds.
    pub full_until: AtomicU64,
    /// When to stop trusting that.
    pub rescan_at: AtomicU64,
}

const _: () = assert!(align_of::<Header>() >= Size::COUNT);

#[repr(C)]
struct Group<C> {
    keys: [AtomicU64; SLOTS_PER_GROUP],
    /// Cells move between tables, so `free` decides which to drop.
    cells: [ManuallyDrop<C>; SLOTS_PER_GROUP],
}

/// A table that stays allocated during `'g`.
pub struct Table<'g, K, C> {
    block: Block<Header, Group<C>>,
    size: Size,
    alive: PhantomData<&'g K>,
}

/// A claimed slot.
pub struct Occupant<'g, C> {
    pub index: usize,
    word: u64,
    pub cell: &'g C,
}

impl<K, C> Clone for Table<'_, K, C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, C> Copy for Table<'_, K, C> {}

impl<'g, K: 'static, C: Cell> Table<'g, K, C> {
    /// An empty table, to be filled with `len` keys by `adopt`. It lives until `free`.
    pub fn new(size: Size, len: usize, room: usize) -> Self {
        let header = Header {
            len: AtomicUsize::new(len),
            room,
            full_until: AtomicU64::new(0),
            rescan_at: AtomicU64::new(0),
        };
        let group = |_| Group {
            keys: array::from_fn(|_| AtomicU64::new(EMPTY)),
            cells: array::from_fn(|_| ManuallyDrop::default()),
        };
        Self {
            block: Block::new(header, Self::groups_with_spare(size), group),
            size,
            alive: PhantomData,
        }
    }

    /// The table's address, with its size in the low bits: a check then finds its group without
    /// loading the header.
    pub fn into_raw(self) -> *mut Header {
        self.block.as_ptr().map_addr(|at| at + self.size.index())
    }

    /// # Safety
    /// `raw` is null, or came from `into_raw` on a table that is not freed during `'g`.
    #[inline(always)]
    pub unsafe fn from_raw(raw: *mut Header) -> Option<Self> {
        let start = NonNull::new(raw.map_addr(|at| at - at % Size::COUNT))?;
        Some(Self {
            block: Block::from_ptr(start),
            size: Size::from_index(raw.addr() % Size::COUNT),
            alive: PhantomData,
        })
    }

    #[inline]
    pub fn header(self) -> &'g Header {
        // SAFETY: the table stays allocated during `'g`.
        unsafe { self.block.header() }
    }

    #[inline]
    pub fn len(self) -> usize {
        // Acquire: pairs with the Release in `find_or_claim`, so each key counted can be found.
        self.header().len.load(Acquire)
    }

    #[inline(always)]
    pub fn prefetch(self, hash: u64) {
        self.block.prefetch(self.home(hash));
    }

    #[inline(always)]
    pub fn find<Q: KeyRef<K> + ?Sized>(self, lookup: Lookup<'_, Q>) -> Option<&'g C> {
        let (lookup, start) = self.start_of_probe(lookup);
        let mut index = start;
        loop {
            // SAFETY: `start_of_probe` and `after` give indices of groups.
            let group = unsafe { self.groups().get_unchecked(index) };
            let mut candidates = scan::matching(&group.keys, key::mask::<K>(), lookup.pattern);
            while candidates != 0 {
                let slot = candidates.trailing_zeros() as usize % SLOTS_PER_GROUP;
                // Acquire: pairs with the claim in `find_or_claim`, so a boxed key can be read.
                let word = group.keys[slot].load(Acquire);
                // SAFETY: a key lives at least as long as any table that holds it.
                if unsafe { lookup.is::<K>(word) } {
                    return Some(&group.cells[slot]);
                }
                cold_path();
                candidates &= candidates - 1;
            }
            index = self.after(index);
            // Relaxed: only compared. If it is stale, the key's insert is concurrent with this call.
            if group.keys[SLOTS_PER_GROUP - 1].load(Relaxed) == EMPTY || index == start {
                return None;
            }
        }
    }

    /// The key's cell, in a newly claimed slot if need be. `None` if every slot is taken.
    pub fn find_or_claim<Q: KeyRef<K> + ?Sized>(self, lookup: Lookup<'_, Q>) -> Option<&'g C> {
        let (lookup, start) = self.start_of_probe(lookup);
        let next = |&index: &usize| Some(self.after(index)).filter(|&next| next != start);
        let probe = iter::successors(Some(start), next);
        let mut new_key: Option<NewKey<K>> = None;
        for (key, cell) in probe.flat_map(|index| self.groups()[index].slots()) {
            // Acquire: pairs with another thread's claim below, so its boxed key can be read.
            let mut word = key.load(Acquire);
            if word == EMPTY {
                let ours = new_key.get_or_insert_with(|| NewKey::new(lookup)).word;
                // Release: pairs with each Acquire load of a key, so our boxed key can be read.
                // Acquire on failure is as for the load above.
                match key.compare_exchange(EMPTY, ours, Release, Acquire) {
                    Ok(_) => {
                        mem::forget(new_key);
                        // Release: pairs with the Acquire in `len`.
                        self.header().len.fetch_add(1, Release);
                        return Some(cell);
                    }
                    Err(theirs) => word = theirs,
                }
            }
            // SAFETY: a key lives at least as long as any table that holds it.
            if unsafe { lookup.is::<K>(word) } {
                return Some(cell);
            }
        }
        None
    }

    /// Freezes every cell. Those of empty slots too, or a late insert would be lost.
    pub fn freeze(self) {
        self.slots().for_each(|(_, cell)| cell.freeze());
    }

    /// Whether some thread has begun `freeze`.
    pub fn is_freezing(self) -> bool {
        self.groups()[0].cells[0].is_frozen()
    }

    #[inline]
    pub fn occupants(self) -> impl Iterator<Item = Occupant<'g, C>> {
        self.slots().enumerate().filter_map(|(index, (key, cell))| {
            // Acquire: pairs with the claim in `find_or_claim`, so a boxed key can be read.
            let word = key.load(Acquire);
            (word != EMPTY).then_some(Occupant { index, word, cell })
        })
    }

    #[inline]
    pub fn hash_of(self, occupant: &Occupant<'g, C>, hasher: &RandomState) -> u64 {
        // SAFETY: a key lives at least as long as any table that holds it.
        unsafe { key::hash_of::<K>(occupant.word, hasher) }
    }

    pub fn key_of(self, occupant: &Occupant<'g, C>) -> K
    where
        K: Clone,
    {
        let word = if self.is_spare(occupant) {
            0
        } else {
            occupant.word
        };
        // SAFETY: a key lives at least as long as any table that holds it.
        unsafe { key::copy::<K>(word) }
    }

    /// Copies in an occupant of the frozen table `from`.
    ///
    /// # Safety
    /// No other thread can reach this table, and it has an empty slot. The two tables now share
    /// the key and the cell, which only one may `free`.
    #[inline]
    pub unsafe fn adopt(self, from: Self, occupant: &Occupant<'g, C>, hasher: &RandomState) {
        let mut index = match from.is_spare(occupant) {
            true => self.size.groups(),
            false => self.home(from.hash_of(occupant, hasher)),
        };
        let slot = loop {
            let keys = &self.groups()[index].keys;
            let taken = keys.iter().filter(|key| key.load(Relaxed) != EMPTY).count();
            if taken < SLOTS_PER_GROUP {
                // Relaxed: the table is private until the Release that publishes it.
                keys[taken].store(occupant.word, Relaxed);
                break taken;
            }
            index = self.after(index);
        };
        // SAFETY: the index is in bounds, and nothing else refers to this private table's cell.
        // The caller keeps to the rules for a shared cell.
        unsafe {
            let group = self.block.first_item().add(index);
            (*group).cells[slot] = ManuallyDrop::new(occupant.cell.thawed_copy());
        }
    }

    /// Whether `free` has any key or cell to drop.
    #[inline]
    pub fn owns_memory() -> bool {
        !key::is_inline::<K>() || C::OWNS_MEMORY
    }

    /// Frees the table, and the key and cell of each slot whose index it `owns`.
    ///
    /// # Safety
    /// Nothing uses the table, or what it owns, afterwards.
    pub unsafe fn free(self, owns: impl Fn(usize) -> bool) {
        if Self::owns_memory() {
            for occupant in self.occupants().filter(|occupant| owns(occupant.index)) {
                // SAFETY: the caller gives up this slot, and `Group` does not drop its cells.
                unsafe {
                    drop(std::ptr::read(occupant.cell));
                    key::free::<K>(occupant.word);
                }
            }
        }
        // SAFETY: this is the length that `new` used, and the caller has the last use.
        unsafe { self.block.free(Self::groups_with_spare(self.size)) }
    }

    pub fn slot_count(self) -> usize {
        self.groups().len() * SLOTS_PER_GROUP
    }

    /// The lookup to search with, and the first group to search.
    #[inline(always)]
    fn start_of_probe<'q, Q: ?Sized>(self, mut lookup: Lookup<'q, Q>) -> (Lookup<'q, Q>, usize) {
        if key::is_inline::<K>() && lookup.pattern == EMPTY {
            cold_path();
            lookup.pattern = SPARE_WORD;
            return (lookup, self.size.groups());
        }
        (lookup, self.home(lookup.hash))
    }

    #[inline]
    fn is_spare(self, occupant: &Occupant<'g, C>) -> bool {
        occupant.index >= self.size.groups() * SLOTS_PER_GROUP
    }

    /// Chosen by the low half of the hash. The high half chose the shard.
    #[inline(always)]
    fn home(self, hash: u64) -> usize {
        self.size.group_at(hash as u32)
    }

    #[inline(always)]
    fn after(self, group: usize) -> usize {
        match (group + 1).cmp(&self.size.groups()) {
            Ordering::Less => group + 1,
            Ordering::Equal => 0,
            // The spare group is a search by itself.
            Ordering::Greater => group,
        }
    }

    #[inline]
    fn slots(self) -> impl Iterator<Item = (&'g AtomicU64, &'g C)> {
        self.groups().iter().flat_map(Group::slots)
    }

    #[inline(always)]
    fn groups(self) -> &'g [Group<C>] {
        // SAFETY: the table stays allocated during `'g`, and this is the length that `new` used.
        unsafe { self.block.items(Self::groups_with_spare(self.size)) }
    }

    #[inline(always)]
    fn groups_with_spare(size: Size) -> usize {
        size.groups() + usize::from(key::is_inline::<K>())
    }
}

impl<C> Group<C> {
    #[inline]
    fn slots(&self) -> impl Iterator<Item = (&AtomicU64, &C)> {
        iter::zip(&self.keys, self.cells.iter().map(|cell| &**cell))
    }
}
