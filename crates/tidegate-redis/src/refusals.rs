//! Refusals that are repeated without asking Redis. That can only refuse more, never admit more.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use tokio::time::Instant;

use crate::name::Name;
use crate::rule::Kind;
use crate::verdict::Verdict;
use crate::wire::{Entry, List};

/// A newer refusal takes an older one's place, so memory is bounded and hot keys win.
const PLACES: usize = 4096;

pub struct Refusals {
    longest: Duration,
    hasher: ahash::RandomState,
    places: Box<[ArcSwapOption<Remembered>]>,
    /// Counts of resets and refunds, by the hash of the key. They publish nothing, so are relaxed.
    credits: Box<[AtomicU64]>,
}

/// How things stood before a request was sent.
#[derive(Clone, Copy)]
pub struct Asked {
    at: Instant,
    credits: u64,
}

struct Remembered {
    entries: List<Entry>,
    verdicts: List<Verdict>,
    credits: u64,
    answered_at: Instant,
    until: Instant,
}

impl Refusals {
    pub fn new(longest: Duration) -> Self {
        Self {
            longest,
            hasher: ahash::RandomState::new(),
            places: (0..PLACES).map(|_| ArcSwapOption::empty()).collect(),
            credits: (0..PLACES).map(|_| AtomicU64::new(0)).collect(),
        }
    }

    pub fn asking(&self, entries: &[Entry], at: Instant) -> Asked {
        let credits = self.credits(entries);
        Asked { at, credits }
    }

    pub fn remember(&self, entries: &[Entry], verdicts: List<Verdict>, asked: Asked) {
        // Such a log has to hear of every knock.
        if (entries.iter()).any(|entry| entry.rule.kind == Kind::LogWithRefusals) {
            return;
        }
        let waits = verdicts.iter().filter(|verdict| verdict.retry > 0);
        let span = (waits.map(|verdict| Duration::from_micros(verdict.retry - 1)))
            .fold(self.longest, Duration::min);
        // The server judged after the request left, so this ends before the refusal does.
        let (until, answered_at) = (asked.at + span, Instant::now());
        if until > answered_at {
            self.place(entries).store(Some(Arc::new(Remembered {
                entries: entries.iter().cloned().collect(),
                verdicts,
                credits: asked.credits,
                answered_at,
                until,
            })));
        }
    }

    pub fn recall(&self, entries: &[Entry]) -> Option<List<Verdict>> {
        let place = self.place(entries).load();
        let known = place.as_ref().filter(|known| *known.entries == *entries)?;
        let now = Instant::now();
        let age = now.duration_since(known.answered_at).as_micros() as u64;
        (now < known.until && known.credits == self.credits(entries)).then(|| {
            known
                .verdicts
                .iter()
                .map(|verdict| verdict.aged(age))
                .collect()
        })
    }

    /// Voids every refusal that involves `name`, those still on their way included.
    pub fn forget(&self, name: &Name) {
        self.credits_of(name).fetch_add(1, Relaxed);
    }

    /// The same for all requests with the same keys.
    pub fn hash(&self, entries: &[Entry]) -> u64 {
        (entries.iter()).fold(0, |hash, entry| self.hasher.hash_one((hash, &entry.name)))
    }

    fn place(&self, entries: &[Entry]) -> &ArcSwapOption<Remembered> {
        let cost = entries.first().map_or(0, |entry| entry.amount as u64);
        &self.places[self.hash(entries).wrapping_add(cost) as usize % PLACES]
    }

    fn credits(&self, entries: &[Entry]) -> u64 {
        let count = |entry: &Entry| self.credits_of(&entry.name).load(Relaxed);
        entries.iter().map(count).sum()
    }

    fn credits_of(&self, name: &Name) -> &AtomicU64 {
        &self.credits[self.hasher.hash_one(name) as usize % PLACES]
    }
}
