//! Whether requests still arrive fast enough to overload the server. A probe refuses some that the server
//! has room for, so it must not outlast the overload, and a round takes too long to tell.

use std::sync::atomic::Ordering::Relaxed;

use crate::amount::Cost;
use crate::sync::AtomicU64;
use crate::time::{Nanos, Timestamp};

/// Arrivals under this share of the server's capacity are no overload.
const CALM_SHARE: f32 = 0.75;
/// How many arrivals short of that share make a lull. Fewer would too often be chance.
const LULL: f32 = 5.0;

/// The time by which arrivals at the calm rate would have been as many, in Unix nanoseconds. It never passes
/// the present, so the flood before a lull does not hide it.
///
/// Relaxed, with no partner: it guards no other memory. A stale value only calls one probe off.
pub struct Demand(AtomicU64);

impl Demand {
    pub fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    pub fn watch_from(&self, now: Timestamp) {
        self.0.store(now.nanos(), Relaxed);
    }

    /// Counts an arrival at a server that can get through `capacity` places a second, and tells if it ends a lull.
    pub fn arrives_in_lull(&self, now: Timestamp, Cost(cost): Cost, capacity: f32) -> bool {
        let gap = 1e9 * cost as f32 / (capacity * CALM_SHARE);
        let matched = Timestamp::from_nanos(self.0.load(Relaxed)).plus(Nanos(gap as u64));
        // No swap, so that a flood of refusals does not queue here. Threads that race are no lull, and
        // if one undoes another's count, it errs toward calling the probe off.
        self.0.store(matched.min(now).nanos(), Relaxed);
        now.since(matched).0 as f32 > gap * LULL
    }
}
