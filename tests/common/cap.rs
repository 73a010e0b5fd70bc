//! What a lane's cap may do to a key that needs a place, and to the others.

use std::collections::BTreeMap;

use tidegate::WhenFull;

use super::lane::Lane;
use super::subject::Shape;
use super::{SECOND, quota};

/// A lane's keys just before a call.
pub struct Census {
    /// What each key that has not recovered owes.
    debts: BTreeMap<u64, u64>,
    dropped: u64,
    /// Whether the call needs a place, and every place is taken.
    has_no_room: bool,
    is_strict: bool,
    /// Whether the call needs a place that a strict cap may not have noticed yet.
    pub may_be_crowded_out: bool,
}

impl Census {
    pub fn is_crowded_out(&self) -> bool {
        self.has_no_room && self.is_strict
    }
}

impl Lane {
    /// Before a call that would charge the key `charged`.
    pub fn census(&self, charged: Option<u64>, now: u64) -> Census {
        let (max_keys, when_full) = self.cap().unwrap_or((usize::MAX, WhenFull::default()));
        let debts = self.debts(now);
        let needs_room = charged.is_some_and(|key| !debts.contains_key(&key));
        let is_strict = when_full == WhenFull::RefuseNewKeys;
        let has_just_moved = self.last_move.is_some_and(|then| now < then + SECOND);
        Census {
            has_no_room: needs_room && debts.len() >= max_keys,
            may_be_crowded_out: needs_room && is_strict && has_just_moved,
            debts,
            dropped: (self.subject.held_and_dropped_keys)().1,
            is_strict,
        }
    }

    /// Finds the keys that have started afresh, and checks that they were counted and owed least.
    pub fn audit(&mut self, before: &Census, now: u64, place: &dyn Fn() -> String) {
        let (held, dropped) = (self.subject.held_and_dropped_keys)();
        if dropped > before.dropped {
            let had_to = before.has_no_room && !before.is_strict;
            assert!(had_to, "dropped a key needlessly, {}", place());
            let (gone, kept): (BTreeMap<u64, u64>, BTreeMap<u64, u64>) =
                (before.debts.iter()).partition(|(key, _)| self.is_fresh(**key));
            assert_eq!(gone.len() as u64, dropped - before.dropped, "{}", place());
            let most_gone = gone.values().max();
            assert!(
                kept.values().all(|debt| Some(debt) >= most_gone),
                "dropped {gone:?} but kept {kept:?}, {}",
                place()
            );
            self.models.retain(|key, _| !gone.contains_key(key));
        }
        assert!(held >= self.debts(now).len(), "{}", place());
        if let Some((max_keys, _)) = self.cap() {
            assert!(held <= max_keys + max_keys.div_ceil(8), "{}", place());
        }
    }

    pub fn cap(&self) -> Option<(usize, WhenFull)> {
        match self.shape {
            Shape::Keyed(cap) => cap,
            Shape::Single => None,
        }
    }

    /// Under every quota, since a surplus shows only under another.
    fn is_fresh(&self, key: u64) -> bool {
        self.quotas.iter().all(|&plan| {
            let peeked = (self.subject.member)(key, Some(quota(plan))).handle.peek(0);
            peeked.remaining() == peeked.quota().burst()
        })
    }

    fn debts(&self, now: u64) -> BTreeMap<u64, u64> {
        (self.models.iter())
            .filter(|(_, model)| !model.has_recovered_at(now))
            .map(|(&key, model)| (key, model.capacity() - model.remaining_at(now)))
            .collect()
    }
}
