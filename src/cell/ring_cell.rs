//! A key's log: a pointer to a ring, which is replaced when it is too small or too large.

use super::ring::{Ring, Snapshot};
use super::{Cell, Frozen, WordCell};
use crate::algorithm::Word;
use crate::algorithm::log::{Append, Entries, Entry};
use crate::sync::Guard;
use crate::tuning;

/// Up to this many slots, a ring is not worth shrinking, or freeing promptly.
const SMALL_RING: usize = 16;

/// ```text
///  63       62 ............ 0
/// | (cell) | address / 2     |
/// ```
/// Zero until the first entry. A ring's address is even, so halving it loses nothing.
#[derive(Clone, Copy, PartialEq)]
struct RingWord(u64);

impl RingWord {
    fn new(ring: Ring) -> Self {
        Self(ring.address() / 2)
    }

    #[inline]
    fn ring(self) -> Option<Ring> {
        Ring::from_address(self.0 * 2)
    }
}

impl Word for RingWord {
    type Bits = u64;

    #[inline]
    fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    #[inline]
    fn to_bits(self) -> u64 {
        self.0
    }
}

/// Freezing the cell fixes which ring it points to. The ring itself moves to the next table, and
/// takes appends throughout.
#[derive(Default)]
pub struct RingCell(WordCell<RingWord>);

/// The log in a cell at one moment.
pub struct LogView<'a> {
    cell: &'a RingCell,
    word: RingWord,
    guard: &'a Guard,
    pub entries: Snapshot<'a>,
}

impl RingCell {
    #[inline(always)]
    pub fn load<'a>(&'a self, guard: &'a Guard) -> Result<LogView<'a>, Frozen> {
        Ok(self.view(self.0.load()?, guard))
    }

    /// Reads the log even if the cell is frozen.
    #[inline]
    pub fn inspect<'a>(&'a self, guard: &'a Guard) -> Snapshot<'a> {
        self.view(self.0.inspect().0, guard).entries
    }

    #[inline(always)]
    fn view<'a>(&'a self, word: RingWord, guard: &'a Guard) -> LogView<'a> {
        let entries = match word.ring() {
            // SAFETY: a ring is freed with its cell, which is borrowed, or is retired after it is
            // replaced, and `guard` was pinned before the load. A frozen cell's ring is retired
            // only through the next table, so after this thread pinned and found the cell.
            Some(ring) => unsafe { ring.snapshot() },
            None => Snapshot::empty(),
        };
        LogView {
            cell: self,
            word,
            guard,
            entries,
        }
    }
}

impl LogView<'_> {
    #[inline]
    pub fn is_fresh(&self) -> bool {
        self.word.ring().is_none()
    }

    /// Adds an entry, unless the log has changed since it was loaded. It never needs room for
    /// more than `max_entries`.
    #[inline(always)]
    pub fn append(&self, append: Append, max_entries: u64) -> bool {
        let slots = self.entries.newest_index() + 1;
        let kept = slots - append.base;
        let fits = append.base > 0 && append.entry.total <= Entry::MAX_TOTAL;
        let oversized = slots > SMALL_RING && kept < slots / 8;
        if fits && !oversized && !self.entries.is_sealed() {
            self.entries.append(append)
        } else {
            self.entries.seal() && self.replace_ring(append, kept, max_entries)
        }
    }

    /// Publishes a copy of the sealed ring with the new entry already in it, so that whichever
    /// thread wins has finished its check.
    #[cold]
    fn replace_ring(&self, append: Append, count: usize, max_entries: u64) -> bool {
        let base_total = self.entries.get(append.base).total;
        let entry = |index: usize| {
            let entry = match index + 1 == count {
                true => append.entry,
                false => self.entries.get(append.base + 1 + index),
            };
            Entry {
                total: entry.total - base_total,
                ..entry
            }
        };
        let room = (tuning::ring_room(count) as u64).min(max_entries) as usize;
        let ring = Ring::new(room.max(count) + 1, count, entry);

        if !self.cell.0.replace(self.word, RingWord::new(ring)) {
            // SAFETY: the ring was never published.
            unsafe { ring.free() };
            return false;
        }
        if let Some(old) = self.word.ring() {
            // SAFETY: only this thread unlinked the ring, and threads that pin later cannot reach
            // it. It holds only integers, so any thread may free it.
            unsafe { self.guard.defer_unchecked(move || old.free()) };
            if self.entries.newest_index() >= SMALL_RING {
                self.guard.flush();
            }
        }
        true
    }
}

impl Cell for RingCell {
    const OWNS_MEMORY: bool = true;

    #[inline]
    fn is_fresh(&self) -> bool {
        self.0.is_fresh()
    }

    fn is_frozen(&self) -> bool {
        self.0.is_frozen()
    }

    #[inline]
    fn freeze(&self) {
        self.0.freeze();
    }

    #[inline]
    unsafe fn thawed_copy(&self) -> Self {
        Self(WordCell::new(self.0.inspect().0))
    }
}

impl Drop for RingCell {
    fn drop(&mut self) {
        if let Some(ring) = self.0.inspect().0.ring() {
            // SAFETY: the cell owns its ring, and nothing borrows the cell.
            unsafe { ring.free() };
        }
    }
}
