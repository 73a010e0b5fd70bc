//! Random quotas and scripts that favour the edges of every range.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use tidegate_model::{Algorithm, Limit};

use crate::common::script::{Cost, Move, Script, Step};
use crate::common::{DAY, END_OF_TIME, LIFE, MILLISECOND, SECOND, START, nearest_limit};

/// The same cases on every run, unless `PROPTEST_RNG_SEED` asks for others.
pub fn seeded(cases: u32) -> ProptestConfig {
    let mut config = ProptestConfig {
        cases,
        failure_persistence: None,
        ..Default::default()
    };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

/// A number whose length in bits is uniform.
pub fn of_bits(bits: std::ops::RangeInclusive<u32>) -> impl Strategy<Value = u64> {
    (bits, any::<u64>()).prop_map(|(bits, value)| (value | 1 << 63) >> (64 - bits))
}

pub fn limits() -> impl Strategy<Value = Limit> {
    let amount = || prop_oneof![2 => 1..=12u64, 4 => of_bits(1..=40), 1 => Just(u64::MAX)];
    let round = select(vec![MILLISECOND, SECOND, 60 * SECOND, DAY, 366 * DAY]);
    let period = prop_oneof![of_bits(20..=55), round];
    (amount(), period, proptest::option::of(amount()))
        .prop_map(|(count, period, burst)| nearest_limit(count, period, burst.unwrap_or(count)))
}

pub fn starts() -> impl Strategy<Value = u64> {
    let last = END_OF_TIME - LIFE;
    prop_oneof![4 => 0..=last, 1 => select(vec![0, 1, START, last])]
}

fn moves() -> impl Strategy<Value = Move> {
    let offset = || -1..=1i8;
    prop_oneof![
        8 => Just(Move::Stay),
        2 => of_bits(1..=60).prop_map(Move::Forward),
        1 => of_bits(1..=64).prop_map(Move::Back),
        5 => (0..32u16).prop_map(Move::PartOfPeriod),
        1 => (0..800u16).prop_map(Move::PartOfPeriod),
        5 => offset().prop_map(Move::ToRetry),
        1 => offset().prop_map(Move::ToReset),
        1 => offset().prop_map(Move::ToWindowEdge),
        2 => (0..20u8, offset()).prop_map(|(ago, by)| Move::ToExpiry(ago, by)),
    ]
}

fn costs() -> impl Strategy<Value = Cost> {
    prop_oneof![
        6 => (0..=3u64).prop_map(Cost::Exactly),
        1 => of_bits(1..=64).prop_map(Cost::Exactly),
        1 => select(vec![u64::MAX, 1 << 63, 1 << 32]).prop_map(Cost::Exactly),
        5 => Just(Cost::SameAgain),
        3 => (-1..=1i8).prop_map(Cost::Remaining),
        1 => (-1..=1i8).prop_map(Cost::Capacity),
        3 => (0..40u8).prop_map(Cost::PartOfCapacity),
        2 => any::<u8>().prop_map(Cost::PartOfCapacity),
    ]
}

pub fn scripts(algorithms: &[Algorithm], keys: u8) -> impl Strategy<Value = Script> + use<> {
    let step = (moves(), 0..keys, costs()).prop_map(|(clock, key, cost)| Step { clock, key, cost });
    (
        select(algorithms.to_vec()),
        limits(),
        starts(),
        vec(step, 1..100),
    )
        .prop_map(|(algorithm, limit, start, steps)| Script {
            algorithm,
            limit,
            start,
            steps,
        })
}
