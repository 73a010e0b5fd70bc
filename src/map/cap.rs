//! How the cap on keys is shared among shards.

use crate::tuning::KEYS_PER_SHARD;

const MAX_KEYS: usize = 1_000_000_000;
/// The list of shards is allocated up front, and this keeps it to 64 KiB.
const MAX_SHARDS: usize = 8192;

/// What a full [`KeyedLimiter`](crate::KeyedLimiter) does about a new key. Recovered keys always
/// make way first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenFull {
    /// Drop the keys that owe least. They start afresh if they return, and are
    /// [counted](crate::KeyedLimiter::dropped_keys).
    #[default]
    DropLeastOwing,
    /// Refuse the new key with [`TooManyKeys`](crate::Reason::TooManyKeys). No debt is forgotten.
    /// Room that comes of a change of quota can take a second to be noticed.
    RefuseNewKeys,
}

#[derive(Clone, Copy)]
pub struct Cap {
    pub shards: usize,
    /// A shard with this many keys is full.
    pub full_at: usize,
    /// How many keys a full shard keeps, or `None` if it drops none that owe.
    pub keep: Option<usize>,
}

impl Cap {
    pub fn new(max_keys: usize, when_full: WhenFull) -> Self {
        let max_keys = max_keys.clamp(1, MAX_KEYS);
        let shards = (max_keys / KEYS_PER_SHARD).clamp(1, MAX_SHARDS);
        let share = max_keys.div_ceil(shards);
        // The extra eighth is over five standard deviations of a shard's load, so `max_keys` keys
        // fit however they hash. It also spreads the cost of a rebuild over many new keys.
        let full_at = match (when_full, shards) {
            (WhenFull::RefuseNewKeys, 1) => share,
            _ => share + share / 8,
        };
        let keep = (when_full == WhenFull::DropLeastOwing).then(|| share.min(full_at - 1));
        Self {
            shards,
            full_at,
            keep,
        }
    }

    /// Whether a full shard refuses new keys, and drops none that owe.
    #[inline]
    pub fn is_strict(&self) -> bool {
        self.keep.is_none()
    }
}
