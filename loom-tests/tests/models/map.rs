//! New keys, growth and sweeps. A table is full as soon as it has one new key, unless it has slack.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tidegate_loom::harness::Algorithm::TokenBucket;
use tidegate_loom::harness::Step::{Check, Wait};
use tidegate_loom::harness::Subject::{Boxed, Inline};
use tidegate_loom::harness::{RECOVERY, Race, SWEEP, explore, list_while_inserting};

use crate::{A, B, BOXED, C, EACH_CELL, every_keyed};

#[test]
fn two_first_checks_of_one_key_share_a_budget() {
    Race::new(1)
        .stale_loads(1)
        .thread([Check(A, 1)])
        .thread([Check(A, 1)])
        .check(every_keyed());
}

#[test]
fn three_first_checks_of_one_key_share_a_budget() {
    Race::new(2)
        .preemptions(2)
        .stale_loads(2)
        .slack(1)
        .before([Check(A, 1)])
        .thread([Check(C, 1)])
        .thread([Check(C, 1)])
        .thread([Check(C, 1)])
        .check([Inline(TokenBucket)]);
}

#[test]
fn two_new_keys_race_for_slots() {
    Race::new(1)
        .preemptions(2)
        .stale_loads(2)
        .slack(1)
        .thread([Check(A, 1), Check(B, 1)])
        .thread([Check(B, 1), Check(A, 1)])
        .check(BOXED);
}

#[test]
fn a_check_races_growth() {
    Race::new(2)
        .stale_loads(2)
        .before([Check(A, 1)])
        .thread([Check(A, 1)])
        .thread([Check(B, 1)])
        .check(every_keyed());
}

#[test]
fn a_peek_races_growth() {
    Race::new(2)
        .stale_loads(2)
        .before([Check(C, 1)])
        .thread([Check(C, 0)])
        .thread([Check(B, 1), Check(C, 1)])
        .check(EACH_CELL);
}

#[test]
fn an_insert_races_growth() {
    Race::new(1)
        .preemptions(2)
        .stale_loads(2)
        .before([Check(C, 1), Wait(SWEEP), Check(C, 0)])
        .thread([Check(A, 1)])
        .thread([Check(B, 1), Check(A, 1)])
        .check(BOXED);
}

#[test]
fn two_threads_rebuild_one_shard() {
    Race::new(1)
        .preemptions(2)
        .stale_loads(2)
        .before([Check(A, 1)])
        .thread([Check(B, 1)])
        .thread([Check(C, 1)])
        .check(EACH_CELL);
}

#[test]
fn a_check_races_two_rebuilds() {
    Race::new(2)
        .preemptions(1)
        .stale_loads(2)
        .before([Check(A, 1)])
        .thread([Check(A, 1)])
        .thread([Check(B, 1)])
        .thread([Check(B, 1)])
        .check([Boxed(TokenBucket)]);
}

#[test]
fn a_check_races_the_sweep_of_its_key() {
    Race::new(1)
        .stale_loads(2)
        .before([Check(A, 1)])
        .thread([Check(A, 1)])
        .thread([Wait(SWEEP), Check(B, 0)])
        .check(every_keyed());
}

#[test]
fn an_insert_races_a_sweep() {
    Race::new(1)
        .stale_loads(1)
        .slack(1)
        .before([Check(A, 1), Wait(SWEEP)])
        .thread([Check(B, 1)])
        .thread([Check(C, 0)])
        .check(every_keyed());
}

#[test]
fn two_rebuilds_disagree_on_what_has_recovered() {
    Race::new(1)
        .preemptions(2)
        .stale_loads(2)
        .before([Check(A, 1)])
        .thread([Check(B, 1)])
        .thread([Wait(RECOVERY), Check(B, 1)])
        .check(BOXED);
}

#[test]
fn a_walk_reads_a_key_whose_first_check_is_under_way() {
    static SCHEDULES: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
    explore(3, || {
        SCHEDULES[list_while_inserting()].fetch_add(1, Relaxed);
    });
    let [missed, seen] = SCHEDULES.each_ref().map(|count| count.load(Relaxed));
    println!(
        "map::a_walk_reads_a_key, Boxed: {} schedules, bound 3",
        missed + seen
    );
    assert!(missed > 0 && seen > 0);
}
