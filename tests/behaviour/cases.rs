//! The worked examples, through both limiters.

use tidegate::{Decision, ManualClock, Quota};
use tidegate_model::cases::{self, Case};

use crate::common::{clock_at, keyed, outcome, quota, single, time};

fn replay(case: &Case, clock: &ManualClock, check: impl Fn(u64) -> Decision) {
    for step in &case.steps {
        clock.set(time(step.time_ns));
        let answer = outcome(check(step.cost));
        assert!(
            step.accepts(&answer),
            "{}: {step:?} got {answer:?}",
            case.name
        );
    }
}

#[test]
fn a_limiter_gives_every_worked_answer() {
    for case in cases::all() {
        let clock = clock_at(case.steps[0].time_ns);
        replay(&case, &clock, single(case.algorithm, case.limit, &clock));
    }
}

#[test]
fn an_integer_key_gets_every_worked_answer() {
    for case in cases::all() {
        let clock = clock_at(case.steps[0].time_ns);
        let limiter = keyed::<u64>(case.algorithm, case.limit, &clock);
        replay(&case, &clock, |cost| limiter.check_n(&7, cost));
    }
}

#[test]
fn a_string_key_gets_every_worked_answer() {
    for case in cases::all() {
        let clock = clock_at(case.steps[0].time_ns);
        let limiter = keyed::<str>(case.algorithm, case.limit, &clock);
        replay(&case, &clock, |cost| limiter.check_n("alice", cost));
    }
}

#[test]
fn every_worked_quota_parses_to_its_numbers() {
    for case in cases::all() {
        let parsed = case
            .spelling
            .parse::<Quota>()
            .and_then(|q| q.with_burst(case.limit.burst));
        assert_eq!(parsed.unwrap(), quota(case.limit), "{}", case.name);
    }
}
