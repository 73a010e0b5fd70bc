//! Random quotas and scripts that favour the edges of every range.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use tidegate_model::{Algorithm, Limit};

use crate::common::script::{Action, Ask, Cost, Move, Script, Step};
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

fn actions(keys: u8) -> impl Strategy<Value = Action> {
    let ask = select(vec![Ask::Check, Ask::Peek, Ask::Take, Ask::Take]);
    let others = [(0..keys, costs()), (0..keys, costs())];
    prop_oneof![
        4 => Just(Action::Check),
        2 => Just(Action::Peek),
        4 => Just(Action::Take),
        6 => (ask, others).prop_map(|(ask, others)| Action::Group(ask, others)),
        3 => (0..3u8).prop_map(Action::Refund),
        4 => (0..3u8).prop_map(Action::Settle),
        1 => Just(Action::Reset),
        2 => any::<u8>().prop_map(Action::SetQuota),
        2 => proptest::option::of(any::<u8>()).prop_map(Action::SetPlan),
    ]
}

/// Other quotas for a limiter with `limit`. Most are near it, so that what a key keeps still shows.
fn plans(limit: Limit) -> impl Strategy<Value = Vec<Limit>> {
    let scaled = |value: u64| select(vec![value, value, value / 3, value * 2, value + 1]);
    let near = (
        scaled(limit.count),
        scaled(limit.period_ns),
        scaled(limit.burst),
    );
    let near = near.prop_map(|(count, period, burst)| nearest_limit(count, period, burst));
    vec(prop_oneof![3 => near, 1 => limits()], 0..4)
}

/// The other two limiters of a group.
pub fn partners() -> impl Strategy<Value = [(Algorithm, Limit); 2]> {
    [(); 2].map(|()| (select(Algorithm::ALL.to_vec()), limits()))
}

fn steps(keys: u8, actions: impl Strategy<Value = Action>) -> impl Strategy<Value = Vec<Step>> {
    let step = (moves(), 0..keys, costs(), actions).prop_map(|(clock, key, cost, action)| Step {
        clock,
        key,
        cost,
        action,
    });
    vec(step, 1..100)
}

fn scripts_of(
    algorithms: Vec<Algorithm>,
    quotas: impl Strategy<Value = (Limit, Vec<Limit>)>,
    steps: impl Strategy<Value = Vec<Step>>,
) -> impl Strategy<Value = Script> {
    (select(algorithms), quotas, starts(), steps).prop_map(
        |(algorithm, (limit, plans), start, steps)| Script {
            algorithm,
            limit,
            plans,
            start,
            steps,
        },
    )
}

/// Plain checks only.
pub fn scripts(algorithms: &[Algorithm], keys: u8) -> impl Strategy<Value = Script> + use<> {
    let quotas = (limits(), Just(Vec::new()));
    scripts_of(
        algorithms.to_vec(),
        quotas,
        steps(keys, Just(Action::Check)),
    )
}

/// Every action, under every algorithm.
pub fn eventful_scripts(keys: u8) -> impl Strategy<Value = Script> {
    let quotas = limits().prop_flat_map(|limit| (Just(limit), plans(limit)));
    scripts_of(Algorithm::ALL.to_vec(), quotas, steps(keys, actions(keys)))
}
