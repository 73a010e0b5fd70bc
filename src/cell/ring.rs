//! A log's entries in a ring of fixed size.
//!
//! Totals rise from the oldest entry to the newest, so the one place where they do not marks the
//! ends. An append is one compare-and-swap over the oldest entry, and sealing freezes that entry.
//! Every change thus goes through one word: while it is unchanged, so is the ring. Totals never
//! wrap, so a word cannot return to an old value.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Block, WordCell};
use crate::algorithm::log::{Append, Entries, Entry};
use crate::sync::AtomicUsize;

pub struct Header {
    len: usize,
    /// The slot of a recent entry, where the search for the newest starts.
    hint: AtomicUsize,
    /// The slot of a recent base. Relaxed: it is only a guess.
    base_hint: AtomicUsize,
}

#[derive(Clone, Copy)]
pub struct Ring(Block<Header, WordCell<Entry>>);

impl Ring {
    /// A ring of `len` slots that holds `count` entries. Every other slot holds the base.
    pub fn new(len: usize, count: usize, entry: impl Fn(usize) -> Entry) -> Self {
        let header = Header {
            len,
            hint: AtomicUsize::new(count),
            base_hint: AtomicUsize::new(0),
        };
        let slot = |slot: usize| match (1..=count).contains(&slot) {
            true => WordCell::new(entry(slot - 1)),
            false => WordCell::default(),
        };
        Self(Block::new(header, len, slot))
    }

    pub fn address(self) -> u64 {
        self.0.as_ptr().expose_provenance() as u64
    }

    #[inline]
    pub fn from_address(address: u64) -> Option<Self> {
        let start = NonNull::new(std::ptr::with_exposed_provenance_mut(address as usize))?;
        Some(Self(Block::from_ptr(start)))
    }

    /// # Safety
    /// The ring came from `new`, and nothing uses it afterwards.
    pub unsafe fn free(self) {
        // SAFETY: the header holds the length that the block was made with.
        unsafe { self.0.free(self.0.header().len) }
    }

    /// # Safety
    /// The ring came from `new` and is not freed during `'a`.
    #[inline(always)]
    pub unsafe fn snapshot<'a>(self) -> Snapshot<'a> {
        // Most rings are short, and the rest of one then arrives along with its header.
        self.0.prefetch(2);
        // SAFETY: the caller keeps the block alive, and the header holds its length.
        let (header, slots) = unsafe { (self.0.header(), self.0.items(self.0.header().len)) };
        // Acquire: pairs with the Release in `append`, so the slot is seen with its entry in it.
        let mut slot = header.hint.load(Acquire);
        let mut newest = slots[slot].inspect().0;
        loop {
            slot = if slot + 1 == slots.len() { 0 } else { slot + 1 };
            let (next, sealed) = slots[slot].inspect();
            if next.total < newest.total {
                return Snapshot {
                    header: Some(header),
                    slots,
                    oldest_slot: slot,
                    oldest: next,
                    newest,
                    sealed,
                };
            }
            newest = next;
        }
    }
}

/// A ring's two ends at one moment. What is read through it is valid only if `is_current`,
/// `append` or `seal` succeeds afterwards.
pub struct Snapshot<'a> {
    header: Option<&'a Header>,
    slots: &'a [WordCell<Entry>],
    oldest_slot: usize,
    oldest: Entry,
    newest: Entry,
    sealed: bool,
}

impl Snapshot<'_> {
    /// The log of a key that has no ring yet. Like any sealed ring, it cannot be appended to.
    #[inline]
    pub fn empty() -> Self {
        Self {
            header: None,
            slots: &[],
            oldest_slot: 0,
            oldest: Entry::default(),
            newest: Entry::default(),
            sealed: true,
        }
    }

    #[inline]
    pub fn is_sealed(&self) -> bool {
        self.sealed
    }

    /// Whether nothing has been appended since the snapshot.
    #[inline]
    pub fn is_current(&self) -> bool {
        self.sealed || self.slots[self.oldest_slot].inspect().0 == self.oldest
    }

    /// Overwrites the oldest entry, unless the ring has changed or is sealed.
    #[inline]
    pub fn append(&self, append: Append) -> bool {
        let Some(header) = self.header else {
            return false;
        };
        let appended = self.slots[self.oldest_slot].replace(self.oldest, append.entry);
        if appended {
            // Release: pairs with the Acquire in `snapshot`.
            header.hint.store(self.oldest_slot, Release);
            header.base_hint.store(self.slot_of(append.base), Relaxed);
        }
        appended
    }

    /// Ends all appending, unless the ring has changed.
    pub fn seal(&self) -> bool {
        self.sealed || self.slots[self.oldest_slot].freeze_if(self.oldest)
    }

    #[inline]
    fn slot_of(&self, index: usize) -> usize {
        let slot = self.oldest_slot + index;
        slot.checked_sub(self.slots.len()).unwrap_or(slot)
    }
}

impl Entries for Snapshot<'_> {
    #[inline]
    fn newest_index(&self) -> usize {
        self.slots.len().saturating_sub(1)
    }

    #[inline]
    fn newest(&self) -> Entry {
        self.newest
    }

    #[inline]
    fn get(&self, index: usize) -> Entry {
        match index {
            0 => self.oldest,
            _ => self.slots[self.slot_of(index)].inspect().0,
        }
    }

    #[inline]
    fn base_hint(&self) -> usize {
        let slot = self
            .header
            .map_or(0, |header| header.base_hint.load(Relaxed));
        (slot.checked_sub(self.oldest_slot)).unwrap_or(slot + self.slots.len() - self.oldest_slot)
    }
}
