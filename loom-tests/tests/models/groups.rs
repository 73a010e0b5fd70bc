//! A group may refuse what would have fitted, but never over-admits. While time stands still, all
//! that a refused group charged comes back.

use tidegate_loom::harness::Algorithm::{
    FixedWindow, LeakyBucket, SlidingWindowCounter, TokenBucket,
};
use tidegate_loom::harness::Step::{Check, Group, Lag, SetQuota, Wait};
use tidegate_loom::harness::Subject::{self, Boxed, Single};
use tidegate_loom::harness::{PERIOD, Race};

use crate::{A, B, C, SINGLES};

/// Each way of undoing a charge.
fn each_undo() -> impl Iterator<Item = Subject> {
    (SINGLES.into_iter()).chain([Single(LeakyBucket), Single(FixedWindow)])
}

#[test]
fn a_group_races_a_check_for_its_second_member() {
    Race::new(1)
        .thread([Group(A, B)])
        .thread([Check(B, 1)])
        .check(each_undo());
}

#[test]
fn two_groups_meet_head_on() {
    Race::new(1)
        .preemptions(2)
        .thread([Group(A, B)])
        .thread([Group(B, A)])
        .check(each_undo());
}

#[test]
fn a_stalled_roll_back_does_not_add_to_a_refill() {
    Race::new(2)
        .preemptions(2)
        .before([Check(B, 1)])
        .thread([Group(A, B)])
        .thread([Check(B, 1), Wait(PERIOD), Check(A, 2)])
        .check(each_undo());
}

#[test]
fn a_roll_back_gives_no_place_in_a_leaky_bucket_twice() {
    Race::new(3)
        .before([Check(B, 2)])
        .thread([Group(A, B), Check(A, 1)])
        .thread([Check(B, 1), Check(A, 1)])
        .check([Single(LeakyBucket)]);
}

#[test]
fn a_roll_back_races_growth() {
    Race::new(2)
        .preemptions(2)
        .stale_loads(2)
        .before([Check(A, 1), Check(B, 1)])
        .thread([Group(A, B)])
        .thread([Check(B, 1), Check(C, 1)])
        .check([Boxed(TokenBucket)]);
}

#[test]
fn a_stalled_roll_back_does_not_credit_another_quota() {
    Race::new(2)
        .stale_loads(2)
        .preemptions(2)
        .before([Check(B, 1)])
        .thread([Group(A, B)])
        .thread([Check(B, 1), Wait(PERIOD / 2), SetQuota(4), Check(A, 4)])
        .check([Single(TokenBucket)]);
}

/// Once each member has been charged, a group of words works out its swaps first, in one pass.
fn in_use(count: u64) -> Race {
    Race::new(count).before([Check(A, 1), Check(B, 1)])
}

const WORDS: [Subject; 3] = [
    Single(TokenBucket),
    Single(SlidingWindowCounter),
    Boxed(TokenBucket),
];

#[test]
fn a_swap_worked_out_beforehand_races_a_check() {
    for rival in [A, B] {
        (in_use(2).thread([Group(A, B)]).thread([Check(rival, 1)])).check(WORDS);
    }
}

#[test]
fn two_groups_in_use_meet_head_on() {
    (in_use(2).preemptions(2))
        .thread([Group(A, B)])
        .thread([Group(B, A)])
        .check(WORDS);
}

#[test]
fn a_swap_worked_out_beforehand_races_growth() {
    (in_use(2).preemptions(2))
        .thread([Group(A, B)])
        .thread([Check(C, 1)])
        .check([Boxed(TokenBucket)]);
}

#[test]
fn a_trailing_reading_refuses_no_group_that_fits() {
    Race::new(1)
        .before([Check(A, 1), Check(B, 1), Wait(PERIOD)])
        .thread([Lag(PERIOD), Group(A, B)])
        .thread([Check(A, 0)])
        .check([Single(TokenBucket), Boxed(TokenBucket)]);
}

#[test]
fn a_stalled_group_does_not_spend_the_refill_of_a_replaced_quota() {
    Race::new(2)
        .preemptions(2)
        .before([Check(A, 2), Check(B, 1)])
        .thread([Group(A, B)])
        .thread([SetQuota(1), Check(A, 0), Wait(PERIOD / 2)])
        .check([Single(TokenBucket)]);
}
