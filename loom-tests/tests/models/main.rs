//! The loom models. Run them with `scripts/loom`.

mod cap;
mod clock;
mod freeing;
mod harness;
mod map;
mod ring;
mod single;
mod striped;

use tidegate_loom::harness::Algorithm::{
    self, SlidingWindowCounter, SlidingWindowLog, SlidingWindowLogWithRefusals, TokenBucket,
};
use tidegate_loom::harness::Subject::{self, Boxed, Inline, Single};

const A: u64 = 1;
const B: u64 = 2;
const C: u64 = 3;
/// As an integer key, it has a slot of its own.
const ZERO: u64 = 0;

const LOGS: [Algorithm; 2] = [SlidingWindowLog, SlidingWindowLogWithRefusals];

/// Each kind of cell and each kind of key, for races too long to run on every pair. The other
/// buckets and the fixed window differ from the token bucket only in arithmetic.
const EACH_CELL: [Subject; 3] = [
    Boxed(TokenBucket),
    Inline(SlidingWindowCounter),
    Boxed(SlidingWindowLog),
];

/// A word and a ring, for the longest races. Boxed keys make smaller tables.
const BOXED: [Subject; 2] = [Boxed(TokenBucket), Boxed(SlidingWindowLog)];

fn every_single() -> [Subject; 7] {
    Algorithm::ALL.map(Single)
}

fn every_keyed() -> impl Iterator<Item = Subject> {
    (Algorithm::ALL.into_iter()).flat_map(|algorithm| [Inline(algorithm), Boxed(algorithm)])
}
