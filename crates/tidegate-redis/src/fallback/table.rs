//! The keys that the fallback holds, and the cap on them.

use std::sync::{Arc, Mutex, MutexGuard};

use ahash::AHashMap;
use hashbrown::HashTable;
use tidegate::Quota;
use tidegate::backend::{self, Ban, Flow, Kind, Nanos, Timestamp};

use super::credit::Credit;
use super::sight::Sight;
use super::stand_in::StandIn;
use crate::algorithm::{Scripted, Terms};
use crate::lock::lock;
use crate::name::Name;
use crate::wire::{Action, List};

/// Making room looks at a whole shard, so they are kept small.
const KEYS_PER_SHARD: usize = 2048;
const MAX_SHARDS: usize = 4096;
/// A key keeps only the latest releases of places in flight. The older places expire by themselves.
const MAX_RELEASES: usize = 256;
/// A full shard that had next to nothing to drop for a limiter is not searched for it again for this long.
pub const BETWEEN_SEARCHES: Nanos = Nanos(100_000_000);

pub struct Table {
    hasher: ahash::RandomState,
    shards: Box<[Mutex<Shard>]>,
}

#[derive(Default)]
pub struct Shard {
    /// Boxed, since a key is large and up to half of a table is empty.
    pub entries: HashTable<Box<KnownKey>>,
    pub share: usize,
    pub dropped: u64,
    next_search: Timestamp,
    /// The limiters' stems and needs for which no search is made until then.
    searched_for: Vec<(Box<[u8]>, Need)>,
}

/// What a new key needs a place for.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Sight,
    StandIn,
    /// It gets one above the cap too. Each credit stands for a request that was in flight.
    Credit,
}

pub struct KnownKey {
    hash: u64,
    pub name: Name,
    kind: Kind,
    /// The latest.
    quota: Quota,
    /// Oldest first. An earlier one is kept if it shows usage that a later quota may hide.
    pub sights: List<Sight>,
    /// How many restarts of a server the sights take into account.
    pub restarts: u64,
    pub stand_in: Option<Arc<Mutex<StandIn>>>,
    pub credits: Vec<Credit>,
    /// The costs in calls whose replies were lost.
    pub in_doubt: u64,
    /// Boxed, since few keys have one.
    pub ban: Option<Box<KnownBan>>,
}

pub struct KnownBan {
    pub ban: Ban,
    /// Whether the fallback started it, and Redis has not confirmed it.
    pub is_unsent: bool,
}

/// One key's place, locked.
pub struct LockedKey<'a> {
    shard: MutexGuard<'a, Shard>,
    hash: u64,
    name: &'a Name,
    algorithm: Scripted,
}

impl Table {
    pub fn new(max_keys: usize) -> Self {
        let count = (max_keys / KEYS_PER_SHARD).clamp(1, MAX_SHARDS);
        let shard = |index: usize| Shard {
            share: max_keys / count + usize::from(index < max_keys % count),
            ..Shard::default()
        };
        Self {
            hasher: ahash::RandomState::new(),
            shards: (0..count).map(shard).map(Mutex::new).collect(),
        }
    }

    pub fn shards(&self) -> &[Mutex<Shard>] {
        &self.shards
    }

    pub fn place<'a>(&'a self, name: &'a Name, algorithm: Scripted) -> LockedKey<'a> {
        let hash = self.hasher.hash_one(name.as_bytes());
        // A shard's own table goes by the lowest bits and the highest.
        let shard = lock(&self.shards[(hash >> 24) as u32 as usize % self.shards.len()]);
        LockedKey {
            shard,
            hash,
            name,
            algorithm,
        }
    }
}

impl<'a> LockedKey<'a> {
    pub fn get(&mut self) -> Option<&mut KnownKey> {
        let is_key = self.is_key();
        let found = self
            .shard
            .entries
            .find_mut(self.hash, |entry| is_key(entry));
        found.map(Box::as_mut)
    }

    pub fn is_over_cap(&self) -> bool {
        self.shard.entries.len() > self.shard.share
    }

    /// `None` if the key is new and there is no room.
    pub fn get_or_add(
        &mut self,
        need: Need,
        restarts: u64,
        now: Timestamp,
    ) -> Option<&mut KnownKey> {
        if self.get().is_some() {
            return self.get();
        }
        if !self.shard.make_room(self.name.stem(), need, now) && need != Need::Credit {
            self.shard.dropped += 1;
            return None;
        }
        let entry = Box::new(KnownKey {
            hash: self.hash,
            name: self.name.clone(),
            kind: self.algorithm.kind,
            quota: self.algorithm.quota,
            sights: List::new(),
            restarts,
            stand_in: None,
            credits: Vec::new(),
            in_doubt: 0,
            ban: None,
        });
        let added = (self.shard.entries).insert_unique(self.hash, entry, |entry| entry.hash);
        Some(added.into_mut())
    }

    pub fn remove(&mut self) {
        let is_key = self.is_key();
        if let Ok(found) = self
            .shard
            .entries
            .find_entry(self.hash, |entry| is_key(entry))
        {
            found.remove();
        }
    }

    fn is_key(&self) -> impl Fn(&KnownKey) -> bool + use<'a> {
        let (name, kind) = (self.name, self.algorithm.kind);
        move |entry| entry.name == *name && entry.kind == kind
    }
}

impl Shard {
    /// Whether there is room for one more key of a limiter. Keys that have recovered go when the table would grow,
    /// and at the cap others do too.
    fn make_room(&mut self, stem: &[u8], need: Need, now: Timestamp) -> bool {
        let before = self.entries.len();
        if before < self.share.min(self.entries.capacity()) {
            return true;
        }
        if now >= self.next_search {
            self.searched_for.clear();
        }
        let is_searched = (self.searched_for.iter()).any(|it| (&*it.0, it.1) == (stem, need));
        if before >= self.share && is_searched {
            return false;
        }
        (self.entries).retain(|entry| !entry.credits.is_empty() || entry.share_used(now) > 0.0);
        if before < self.share {
            let held = self.entries.len();
            let more = held.min(self.share - held);
            self.entries.reserve(more, |entry| entry.hash);
            return true;
        }
        let wanted = self.share.div_ceil(8);
        for hash in self.keys_to_drop(wanted, stem, need, now) {
            if let Ok(found) = self.entries.find_entry(hash, |entry| entry.hash == hash) {
                found.remove();
                self.dropped += 1;
            }
        }
        if before - self.entries.len() < wanted / 8 {
            self.next_search = now.plus(BETWEEN_SEARCHES);
            self.searched_for.push((stem.into(), need));
        }
        self.entries.len() < self.share
    }

    /// Picks the keys that have used least, the ones with arrears last, but leaves each limiter an even part of the
    /// shard. A key at its limit goes only where it would lock others out: for a limiter that lacks its part, or for
    /// a stand-in while such keys that nobody checks fill half of the shard.
    fn keys_to_drop(&self, wanted: usize, stem: &[u8], need: Need, now: Timestamp) -> Vec<u64> {
        let mut held = AHashMap::from([(stem, 0)]);
        let mut ranks = Vec::new();
        for entry in &self.entries {
            *held.entry(entry.name.stem()).or_default() += 1;
            if entry.credits.is_empty() {
                let (used, is_judged) = (entry.share_used(now), entry.stand_in.is_some());
                ranks.push((
                    used >= 1.0,
                    is_judged,
                    used.to_bits(),
                    entry.hash,
                    entry.name.stem(),
                ));
            }
        }
        ranks.sort_unstable();
        let part = (self.share - wanted) / held.len();
        let lacks_its_part = held[stem] < part;
        let mut spent_and_idle = ranks.iter().filter(|rank| rank.0 && !rank.1).count();
        let mut may_go = |is_spent: bool, is_judged: bool, owner| {
            let is_allowed = match (is_spent, is_judged, need == Need::StandIn) {
                (false, ..) => true,
                (true, false, true) => lacks_its_part || spent_and_idle > self.share / 2,
                (true, false, false) | (true, true, true) => lacks_its_part,
                (true, true, false) => false,
            };
            let keys = held.entry(owner).or_default();
            let goes = is_allowed && *keys > part;
            *keys -= usize::from(goes);
            spent_and_idle -= usize::from(goes && is_spent && !is_judged);
            goes
        };
        (ranks.into_iter())
            .filter_map(|(is_spent, is_judged, _, hash, owner)| {
                may_go(is_spent, is_judged, owner).then_some(hash)
            })
            .take((self.entries.len() + wanted).saturating_sub(self.share))
            .collect()
    }
}

impl KnownKey {
    /// Zero for a key that has its whole quota back, and one or more for a key at its limit.
    pub fn share_used(&self, now: Timestamp) -> f64 {
        let share = |(used, capacity): (u64, u64)| used as f64 / capacity as f64;
        let seen = |sight: &Sight| {
            let used = sight.used_at_most(self.kind, now);
            // A key that former quotas bind has not recovered.
            share((
                used.max(sight.formers(now).is_some().into()),
                sight.quota.burst(),
            ))
        };
        let least = match self.ban() {
            ban if now < ban.until => 1.0,
            ban if now < ban.forgotten_at => f64::MIN_POSITIVE,
            _ => 0.0,
        };
        match &self.stand_in {
            Some(stand_in) => (lock(stand_in).usage(now).map(share)).fold(least, f64::max),
            None => self.sights.iter().map(seen).fold(least, f64::max),
        }
    }

    /// Enough for a look at the key, or a bill.
    pub fn algorithm(&self) -> Scripted {
        let (kind, quota, terms) = (self.kind, self.quota, Terms::Plain);
        Scripted { kind, quota, terms }
    }

    pub fn ban(&self) -> Ban {
        self.ban.as_ref().map(|it| it.ban).unwrap_or_default()
    }

    pub fn has_unsent_ban(&self) -> bool {
        self.ban.as_ref().is_some_and(|it| it.is_unsent)
    }

    pub fn set_ban(&mut self, ban: Ban, is_unsent: bool) {
        self.ban = (ban != Ban::default()).then(|| Box::new(KnownBan { ban, is_unsent }));
    }

    pub fn is_blank(&self) -> bool {
        self.sights.is_empty() && self.stand_in.is_none()
    }

    pub fn add_credit(&mut self, mut credit: Credit) {
        // An undo would leave a leaky bucket's place taken, and the bill takes another for the same request.
        if self.stand_in.is_some() && self.kind == Kind::Bucket(Flow::Queued) {
            credit.action = Action::Settle;
        }
        if !self.credits.iter_mut().any(|known| known.absorb(&credit)) {
            if self.kind == Kind::InFlight && self.credits.len() == MAX_RELEASES {
                self.credits.remove(0);
            }
            self.credits.push(credit);
        }
    }

    /// A stand-in is retired only here, since the next must start from a sight that has its bills.
    pub fn see(&mut self, sight: Sight, restarts: u64, now: Timestamp) {
        let may_hide = |earlier: &&Sight| {
            let (old, new) = (earlier.quota, sight.quota);
            earlier.used > sight.used.min(new.burst())
                && (old.burst() > new.burst() || backend::span(old) != backend::span(new))
        };
        let hidden = self.sights.iter().filter(may_hide).max_by_key(|it| it.used);
        self.sights = hidden.copied().into_iter().chain([sight]).collect();
        self.quota = sight.quota;
        // Until a bill has run after a restart, the stand-in's own sights are what is to be restored.
        if self.restarts == restarts {
            self.stand_in
                .take_if(|stand_in| lock(stand_in).is_paid_up());
            if let Some(stand_in) = &self.stand_in {
                lock(stand_in).rebase(&self.sights, now);
            }
        }
        if self.stand_in.is_none() {
            (self.restarts, self.in_doubt) = (restarts, 0);
        }
    }

    pub fn stand_in(&mut self, now: Timestamp) -> &Arc<Mutex<StandIn>> {
        let algorithm = self.algorithm();
        let new = || Arc::new(Mutex::new(StandIn::new(algorithm, &self.sights, now)));
        self.stand_in.get_or_insert_with(new)
    }
}
