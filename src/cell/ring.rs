//! A log's entries in a ring of fixed size.
//!
//! Totals rise from the oldest entry to the newest, so the one place where they do not marks the
//! ends. An append is one compare-and-swap over the oldest entry, and sealing freezes that entry.
//! Every change thus goes through one word: while it is unchanged, so is the ring. Totals never
//! wrap, so a word cannot return to an old value.

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use super::pointer::Pointer;
use super::{Block, WordCell};
use crate::algorithm::log::{Append, Entries, Entry};
use crate::sync::AtomicUsize;
use crate::time::Timestamp;

pub struct Header {
    len: usize,
    rewritten_at: Timestamp,
    /// The slot of a recent entry, where the search for the newest starts. Relaxed: entries
    /// are loaded with Acquire, so a stale hint only lengthens the search.
    hint: AtomicUsize,
    /// The slot of a recent base. Relaxed: it is only a guess.
    base_hint: AtomicUsize,
}

pub struct Ring(Block<Header, WordCell<Entry>>);

// SAFETY: a ring owns its block, which holds only integers and atomics.
unsafe impl Send for Ring {}
// SAFETY: as for `Send`.
unsafe impl Sync for Ring {}

impl Ring {
    /// A ring of `len` slots that holds `count` entries, at least one. The rest hold the base.
    pub fn new(
        len: usize,
        count: usize,
        rewritten_at: Timestamp,
        entry: impl Fn(usize) -> Entry,
    ) -> Self {
        let header = Header {
            len,
            rewritten_at,
            hint: AtomicUsize::new(count),
            base_hint: AtomicUsize::new(0),
        };
        let slot = |slot: usize| match (1..=count).contains(&slot) {
            true => WordCell::new(entry(slot - 1)),
            false => WordCell::default(),
        };
        Self(Block::new(header, len, slot))
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: the ring owns the block, whose header holds the length that it was made with.
        unsafe { self.0.free(self.0.header().len) }
    }
}

impl Pointer for Ring {
    type Target = Header;
    type Ref<'a> = Snapshot<'a>;

    fn into_raw(self) -> NonNull<Header> {
        ManuallyDrop::new(self).0.start()
    }

    unsafe fn from_raw(raw: NonNull<Header>) -> Self {
        Self(Block::from_ptr(raw))
    }

    #[inline(always)]
    unsafe fn borrow<'a>(raw: NonNull<Header>) -> Snapshot<'a> {
        let block: Block<Header, WordCell<Entry>> = Block::from_ptr(raw);
        // Most rings are short, and the rest of one then arrives along with its header.
        block.prefetch(2);
        // SAFETY: the caller keeps the block alive, and the header holds its length.
        let (header, slots) = unsafe { (block.header(), block.items(block.header().len)) };
        let mut slot = header.hint.load(Relaxed);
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
    pub fn has_no_ring(&self) -> bool {
        self.header.is_none()
    }

    #[inline]
    pub fn is_sealed(&self) -> bool {
        self.sealed
    }

    /// Whether the ring has been neither appended to nor sealed since the snapshot.
    #[inline]
    pub fn is_current(&self) -> bool {
        self.sealed || self.slots[self.oldest_slot].holds(self.oldest)
    }

    /// Overwrites the oldest entry, unless the ring has changed or is sealed.
    #[inline]
    pub fn append(&self, append: Append) -> bool {
        let Some(header) = self.header else {
            return false;
        };
        let appended = self.slots[self.oldest_slot].replace(self.oldest, append.entry);
        if appended {
            header.hint.store(self.oldest_slot, Relaxed);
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
    fn rewritten_at(&self) -> Timestamp {
        self.header
            .map_or(Timestamp::EPOCH, |header| header.rewritten_at)
    }

    #[inline]
    fn base_hint(&self) -> usize {
        let slot = self
            .header
            .map_or(0, |header| header.base_hint.load(Relaxed));
        (slot.checked_sub(self.oldest_slot)).unwrap_or(slot + self.slots.len() - self.oldest_slot)
    }
}
