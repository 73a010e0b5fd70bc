//! A log's entries in a ring of fixed size.
//!
//! Totals rise from the oldest entry to the newest, so the one place where they do not marks the
//! ends. An append is one compare-and-swap over the oldest entry, and sealing freezes that entry.
//! Every change thus goes through one word: while it is unchanged, so is the ring. Totals never
//! wrap, so a word cannot return to an old value.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use super::pointer::Pointer;
use super::{Block, WordCell};
use crate::algorithm::log::{Append, Entries, Entry};
use crate::sync::Tracked;
use crate::time::Timestamp;

pub struct Header {
    len: usize,
    rewritten_at: Timestamp,
    _tracked: Tracked,
}

/// Where the searches of a ring start. A wrong guess only lengthens them.
#[derive(Clone, Copy)]
pub struct Hints {
    /// The slot of a recent entry.
    pub newest: u32,
    /// The slot of a recent base.
    pub base: u32,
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
            _tracked: Tracked::default(),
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
    type Ref<'a> = RingRef<'a>;

    fn into_raw(self) -> NonNull<Header> {
        ManuallyDrop::new(self).0.start()
    }

    unsafe fn from_raw(raw: NonNull<Header>) -> Self {
        Self(Block::from_ptr(raw))
    }

    #[inline(always)]
    unsafe fn borrow<'a>(raw: NonNull<Header>) -> Self::Ref<'a> {
        RingRef(Block::from_ptr(raw), PhantomData)
    }
}

/// A ring that stays allocated during `'a`.
pub struct RingRef<'a>(Block<Header, WordCell<Entry>>, PhantomData<&'a Ring>);

impl<'a> RingRef<'a> {
    /// Starts fetching the header and the newest entry, which tell whether the log has expired.
    #[inline]
    pub fn prefetch(self, hints: Hints) {
        self.0.prefetch_header();
        self.0.prefetch(hints.newest as usize + 1);
    }

    #[inline(always)]
    pub fn snapshot(self, hints: Hints) -> Snapshot<'a> {
        let (block, slot, base_slot) = (self.0, hints.newest as usize, hints.base as usize);
        // All that a check usually reads then arrives along with the header.
        for index in [slot, slot + 1, base_slot, base_slot + 3] {
            block.prefetch(index);
        }
        // SAFETY: the block stays allocated during `'a`, and the header holds its length.
        let (header, slots) = unsafe { (block.header(), block.items(block.header().len)) };
        // The hints may be for another ring.
        let within = |slot: usize| if slot < slots.len() { slot } else { 0 };
        let mut slot = within(slot);
        let mut newest = slots[slot].inspect().0;
        loop {
            slot = within(slot + 1);
            let (next, sealed) = slots[slot].inspect();
            if next.total < newest.total {
                return Snapshot {
                    header: Some(header),
                    slots,
                    base_slot: within(base_slot),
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
    base_slot: usize,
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
            base_slot: 0,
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
    pub fn append(&self, append: Append) -> Option<Hints> {
        let oldest = self.slots.get(self.oldest_slot)?;
        oldest.replace(self.oldest, append.entry).then(|| Hints {
            newest: self.oldest_slot as u32,
            base: self.slot_of(append.base) as u32,
        })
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
        let slot = self.base_slot;
        (slot.checked_sub(self.oldest_slot)).unwrap_or(slot + self.slots.len() - self.oldest_slot)
    }
}
