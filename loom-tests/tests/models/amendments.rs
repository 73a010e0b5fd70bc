//! A refund, an overdraw and a reset each take effect at one moment.

use tidegate_loom::harness::Algorithm::{SlidingWindowLog, TokenBucket};
use tidegate_loom::harness::Step::{self, Check, Peek, Reset, Settle, Take, Wait};
use tidegate_loom::harness::Subject::Single;
use tidegate_loom::harness::{PERIOD, Race, SWEEP};

use crate::{A, B, BOXED, SINGLES};

/// Of a receipt for two.
const AMENDMENTS: [Step; 3] = [Settle(1), Settle(3), Reset(A)];

#[test]
fn each_amendment_races_a_check() {
    for amendment in AMENDMENTS {
        Race::new(3)
            .slack(1)
            .before([Take(A, 2)])
            .thread([amendment])
            .thread([Check(A, 1), Check(A, 1)])
            .check(SINGLES);
    }
}

#[test]
fn a_refund_races_the_end_of_its_window() {
    Race::new(2)
        .before([Take(A, 1)])
        .thread([Settle(0)])
        .thread([Wait(PERIOD), Check(A, 1)])
        .check(SINGLES);
}

#[test]
fn a_peek_does_not_count_a_refill_that_another_thread_has_spent() {
    Race::new(1)
        .before([Check(A, 1)])
        .thread([Peek(A, 1), Peek(A, 0)])
        .thread([Wait(2 * PERIOD), Check(A, 1)])
        .check(SINGLES);
}

#[test]
fn a_peek_does_not_judge_a_replaced_ring_by_a_later_time() {
    Race::new(2)
        .preemptions(2)
        .before([Check(A, 1)])
        .thread([Peek(A, 2)])
        .thread([Wait(PERIOD / 2), Check(A, 1), Wait(PERIOD / 2)])
        .check([Single(SlidingWindowLog)]);
}

/// What the reset loaded has recovered by the time that it reads, but the later charges have not.
#[test]
fn a_stalled_reset_is_not_lost() {
    for (algorithm, wait) in [(TokenBucket, 0), (SlidingWindowLog, PERIOD / 2)] {
        Race::new(2)
            .preemptions(2)
            .before([Check(A, 1), Wait(wait)])
            .thread([Reset(A)])
            .thread([Check(A, 1), Check(A, 1), Wait(PERIOD / 2)])
            .check([Single(algorithm)]);
    }
}

#[test]
fn each_amendment_races_growth() {
    for amendment in AMENDMENTS {
        Race::new(3)
            .preemptions(2)
            .before([Take(A, 2)])
            .thread([amendment])
            .thread([Check(B, 1)])
            .check(BOXED);
    }
}

#[test]
fn each_amendment_races_the_sweep_of_its_key() {
    for amendment in AMENDMENTS {
        Race::new(3)
            .preemptions(2)
            .before([Take(A, 2)])
            .thread([amendment])
            .thread([Wait(SWEEP), Check(B, 0)])
            .check(BOXED);
    }
}

#[test]
fn an_overdraw_is_not_lost_with_a_recovered_key() {
    Race::new(2)
        .before([Take(A, 1), Wait(SWEEP)])
        .thread([Settle(2)])
        .thread([Check(B, 0)])
        .check(BOXED);
}
