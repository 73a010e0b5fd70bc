//! The striped limiter may refuse what would have fitted, but never over-admits. With a count of
//! two, each of its two stripes holds one token, and a cost of two must gather from both.

use tidegate_loom::harness::Step::{Check, Lag, Wait};
use tidegate_loom::harness::Subject::Striped;
use tidegate_loom::harness::{PERIOD, Race};

use crate::A;

#[test]
fn three_threads_race_for_two_tokens() {
    Race::new(2)
        .thread([Check(A, 1)])
        .thread([Check(A, 1)])
        .thread([Check(A, 1)])
        .check([Striped]);
}

#[test]
fn a_failed_gather_gives_back_what_it_took() {
    Race::new(2)
        .thread([Check(A, 2)])
        .thread([Check(A, 1)])
        .check([Striped]);
}

#[test]
fn two_gathers_meet_head_on() {
    Race::new(3)
        .thread([Check(A, 2)])
        .thread([Check(A, 2), Check(A, 1)])
        .check([Striped]);
}

#[test]
fn a_late_roll_back_does_not_add_to_a_refill() {
    Race::new(2)
        .thread([Check(A, 2)])
        .thread([Check(A, 1), Wait(PERIOD), Check(A, 2)])
        .check([Striped]);
}

#[test]
fn a_trailing_reading_admits_no_extra() {
    Race::new(2)
        .before([Check(A, 2), Wait(PERIOD)])
        .thread([Lag(PERIOD / 2), Check(A, 1), Check(A, 1)])
        .thread([Check(A, 1)])
        .check([Striped]);
}
