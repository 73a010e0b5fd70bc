//! A full map. A dropped key starts afresh and is counted. The strict cap drops none.

use tidegate_loom::WhenFull::{DropLeastOwing, RefuseNewKeys};
use tidegate_loom::harness::Step::{Check, Wait};
use tidegate_loom::harness::{RECOVERY, Race, SWEEP};

use crate::{A, B, BOXED, C, EACH_CELL, every_keyed};

#[test]
fn a_check_races_the_dropping_of_its_key() {
    Race::new(2)
        .preemptions(2)
        .stale_loads(1)
        .cap(1, DropLeastOwing)
        .before([Check(A, 1)])
        .thread([Check(A, 1)])
        .thread([Check(B, 1)])
        .check(every_keyed());
}

#[test]
fn the_key_that_owes_most_outlasts_racing_newcomers() {
    Race::new(2)
        .preemptions(2)
        .stale_loads(2)
        .cap(2, DropLeastOwing)
        .protecting(A)
        .before([Check(A, 2)])
        .thread([Check(B, 1)])
        .thread([Check(C, 1)])
        .check(BOXED);
}

#[test]
fn two_rebuilds_count_a_dropped_key_once() {
    Race::new(1)
        .preemptions(2)
        .stale_loads(1)
        .cap(1, DropLeastOwing)
        .before([Check(A, 1)])
        .thread([Check(B, 1)])
        .thread([Check(C, 1)])
        .check(BOXED);
}

#[test]
fn strict_newcomers_race_for_the_last_place() {
    Race::new(1)
        .preemptions(2)
        .stale_loads(2)
        .cap(2, RefuseNewKeys)
        .before([Check(A, 1)])
        .thread([Check(B, 1)])
        .thread([Check(C, 1)])
        .check(EACH_CELL);
}

#[test]
fn strict_key_is_not_crowded_out_by_itself() {
    Race::new(2)
        .stale_loads(2)
        .cap(1, RefuseNewKeys)
        .thread([Check(A, 1)])
        .thread([Check(A, 1)])
        .check(EACH_CELL);
}

#[test]
fn strict_newcomer_races_a_recovered_key_for_its_place() {
    Race::new(1)
        .preemptions(2)
        .stale_loads(2)
        .cap(1, RefuseNewKeys)
        .before([Check(A, 1)])
        .thread([Check(A, 0), Check(B, 1)])
        .thread([Wait(RECOVERY), Check(A, 1)])
        .check(every_keyed());
}

#[test]
fn strict_newcomer_races_a_sweep() {
    Race::new(1)
        .preemptions(2)
        .stale_loads(1)
        .cap(1, RefuseNewKeys)
        .before([Check(A, 1), Wait(SWEEP)])
        .thread([Check(B, 1)])
        .thread([Check(A, 0)])
        .check(EACH_CELL);
}
