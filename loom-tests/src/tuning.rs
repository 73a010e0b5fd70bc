//! Stands in for `src/tuning.rs`, with sizes at which a few checks reach every rare path.

use std::cell::Cell;

pub const SLOTS_PER_GROUP: usize = 1;
/// More than any model's cap, so that all keys meet in one shard.
pub const KEYS_PER_SHARD: usize = 2048;
pub const GRACE_NANOS: u64 = 0;

thread_local! {
    /// How many more keys a new table takes, and entries a new ring, than it needs.
    pub static SLACK: Cell<usize> = const { Cell::new(0) };
}

pub fn table_room(survivors: usize) -> usize {
    survivors + 1 + SLACK.get()
}

pub fn ring_room(entries: usize) -> usize {
    entries + SLACK.get()
}

/// Loom replays each execution, so keys must land in the same slots every time.
pub fn hasher() -> ahash::RandomState {
    ahash::RandomState::with_seeds(1, 2, 3, 4)
}

pub fn cores() -> usize {
    2
}
