//! The adaptive limit: reports and arrivals against each other, and reports against a waiter.

use std::cell::Cell;
use std::time::Duration;

use tidegate_loom::harness::{Poller, small_race};
use tidegate_loom::{AdaptiveLimiter, ManualClock, Queue};

/// How many failures in a row end a round.
const ROUND: usize = 16;
/// What such a round cuts the limit to.
const CUT: u64 = 16;

fn after_failures(failures: usize, clock: &ManualClock) -> AdaptiveLimiter {
    let limiter = AdaptiveLimiter::with_clock(1..=40, clock).unwrap();
    (0..failures).for_each(|_| limiter.hold().unwrap().failed());
    limiter
}

/// The round ends only if neither report is lost. With one report more than it needs, only one thread ends it.
#[test]
fn racing_reports_both_count() {
    for earlier in [ROUND - 2, ROUND - 1] {
        small_race(
            move |clock| {
                let limiter = after_failures(earlier, clock);
                ([(); 2].map(|()| Cell::new(limiter.hold().ok())), limiter)
            },
            |(permits, _), _, thread| permits[thread].take().unwrap().failed(),
            |(_, limiter), _| {
                assert_eq!((limiter.limit(), limiter.peek(0).remaining()), (CUT, CUT))
            },
        );
    }
}

/// One place stays held and the waiter needs the whole limit, so only the rise can admit it.
#[test]
fn a_rise_wakes_a_waiter_that_is_going_to_sleep() {
    let prepare = |successes: usize, clock: &ManualClock| {
        let limiter = after_failures(ROUND, clock);
        let kept = limiter.hold().unwrap();
        let is_low = |_: &usize| limiter.limit() == CUT;
        let reports = (0..successes).take_while(is_low);
        let reported = reports.map(|_| limiter.hold().unwrap().succeeded()).count();
        (limiter, kept, reported)
    };
    small_race(
        move |clock| {
            let (_, _, until_the_rise) = prepare(1000, clock);
            let (limiter, kept, _) = prepare(until_the_rise - 1, clock);
            let last = Cell::new(limiter.hold().ok());
            (Poller::new(Queue::new(limiter).wait(CUT)), last, kept)
        },
        |(waiter, last, _), _, thread| match thread {
            0 => waiter.poll(),
            _ => last.take().unwrap().succeeded(),
        },
        |(waiter, ..), _| assert!(waiter.is_admitted_once_woken()),
    );
}

/// Each arrival may find the probe ended by the other, or end it itself. Neither is judged by its limit.
#[test]
fn arrivals_that_race_after_a_lull_end_the_probe_and_both_get_a_place() {
    small_race(
        |clock| {
            let limiter = AdaptiveLimiter::with_clock(1..=4, clock).unwrap();
            let wave = |width: u64, millis: u64| {
                let permits = Vec::from_iter((0..width).map_while(|_| limiter.hold().ok()));
                clock.advance(Duration::from_millis(millis));
                permits.into_iter().for_each(|mut it| it.succeeded());
            };
            (0..8).for_each(|_| wave(2, 10));
            while limiter.limit() == 4 {
                wave(4, 40);
            }
            assert_eq!(limiter.limit(), 1);
            clock.advance(Duration::from_secs(1));
            limiter
        },
        |limiter, _, _| limiter.hold().ok(),
        |limiter, permits| {
            assert_eq!(limiter.limit(), 3);
            assert!(permits.iter().all(Option::is_some));
        },
    );
}
