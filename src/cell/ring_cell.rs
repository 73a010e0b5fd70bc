//! A key's log: a pointer to a ring, which is replaced when it is too small or too large, and when
//! an entry has to change.

use super::ring::{Ring, Snapshot};
use super::{Loaded, PointerCell};
use crate::algorithm::log::{Append, Entries, Entry, Transcript};
use crate::time::Timestamp;
use crate::tuning;

/// Up to this many slots, a ring is not worth shrinking, or freeing promptly.
const SMALL_RING: usize = 16;

pub type RingCell = PointerCell<Ring>;

impl RingCell {
    pub fn holding(transcript: &Transcript, now: Timestamp) -> Self {
        Self::new(ring_of(transcript, now))
    }
}

/// The log in a cell at one moment.
pub struct LogView<'a> {
    loaded: Loaded<'a, Ring>,
    pub entries: Snapshot<'a>,
}

impl<'a> LogView<'a> {
    #[inline(always)]
    pub fn new(loaded: Loaded<'a, Ring>) -> Self {
        let entries = loaded.get().unwrap_or_else(Snapshot::empty);
        Self { loaded, entries }
    }

    /// Whether the log is as it was loaded. A sealed ring never changes, but it is replaced.
    #[inline(always)]
    pub fn is_current(&self) -> bool {
        match self.entries.is_sealed() {
            true => self.loaded.is_current(),
            false => self.entries.is_current(),
        }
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
            self.entries.seal() && self.replace(self.resized(append, kept, max_entries))
        }
    }

    /// Replaces every entry, unless the log has changed since it was loaded.
    pub fn rewrite(&self, transcript: &Transcript, now: Timestamp) -> bool {
        self.entries.seal() && self.replace(ring_of(transcript, now))
    }

    /// A copy of the sealed ring with the new entry already in it, so that whichever thread
    /// publishes one has finished its check.
    #[cold]
    fn resized(&self, append: Append, count: usize, max_entries: u64) -> Ring {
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
        Ring::new(room.max(count) + 1, count, Timestamp::EPOCH, entry)
    }

    #[cold]
    fn replace(&self, ring: Ring) -> bool {
        let replaced = self.loaded.replace(ring);
        if replaced && self.entries.newest_index() >= SMALL_RING {
            self.loaded.flush();
        }
        replaced
    }
}

/// With room for one more entry.
fn ring_of(transcript: &Transcript, now: Timestamp) -> Ring {
    let entries = transcript.entries(now);
    Ring::new(entries.len() + 2, entries.len(), now, |index| {
        entries[index]
    })
}
