//! One limit, under every algorithm.

use tidegate_loom::harness::Step::{Check, Wait};
use tidegate_loom::harness::{PERIOD, RECOVERY, Race};

use crate::{A, check_every_single, every_single};

#[test]
fn two_threads_share_the_last_tokens() {
    let race = Race::new(3)
        .thread([Check(A, 1), Check(A, 1)])
        .thread([Check(A, 2), Check(A, 1)]);
    let [others @ .., logging_refusals] = every_single();
    race.check(others);
    race.stale_loads(2).check([logging_refusals]);
}

#[test]
fn one_of_three_threads_gets_the_last_token() {
    let race = Race::new(2)
        .before([Check(A, 1)])
        .thread([Check(A, 1)])
        .thread([Check(A, 1)])
        .thread([Check(A, 1)]);
    check_every_single(race, 1);
}

#[test]
fn a_window_turns_over_during_checks() {
    let race = Race::new(2)
        .before([Wait(PERIOD / 2), Check(A, 1)])
        .thread([Check(A, 1), Check(A, 1)])
        .thread([Wait(PERIOD / 2), Check(A, 1)]);
    check_every_single(race, 2);
}

#[test]
fn a_thread_holding_an_old_time_is_not_refused() {
    Race::new(2)
        .thread([Check(A, 1)])
        .thread([Wait(RECOVERY), Check(A, 1)])
        .check(every_single());
}

#[test]
fn a_third_thread_moves_the_clock() {
    Race::new(2)
        .before([Check(A, 1)])
        .thread([Check(A, 1)])
        .thread([Check(A, 1)])
        .thread([Wait(PERIOD + PERIOD / 2)])
        .check(every_single());
}
