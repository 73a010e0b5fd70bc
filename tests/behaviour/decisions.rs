//! What a decision offers besides its figures, and the traits that callers rely on.

use std::error::Error;
use std::fmt::Debug;
use std::time::Duration;

use tidegate::{Clock, Decision, KeyedLimiter, Limiter, ManualClock, Quota, QuotaError, Refusal};
use tidegate::{SlidingWindowLog, TokenBucket};
use tidegate_model::{Algorithm, Limit};

use crate::common::{SECOND, START, clock_at, outcome, quota, single};

// Checked by the compiler.
const _: () = {
    const fn shared<T: Send + Sync + 'static>() {}
    const fn value<T: Copy + Debug + Send + Sync + 'static>() {}
    const fn error<T: Error + Send + Sync + 'static>() {}
    const fn limiters_are_shared<A: tidegate::Algorithm>() {
        value::<A>();
        shared::<Limiter<A>>();
        shared::<KeyedLimiter<String, A>>();
    }
    limiters_are_shared::<TokenBucket>();
    limiters_are_shared::<SlidingWindowLog>();
    shared::<Clock>();
    shared::<ManualClock>();
    value::<Decision>();
    value::<Quota>();
    error::<QuotaError>();
    error::<Refusal>();
};

#[test]
fn a_decision_names_the_quota_it_was_judged_by() {
    let limit = Limit::new(2, SECOND).with_burst(9);
    for algorithm in Algorithm::ALL {
        let judged_by = if algorithm.uses_burst() {
            limit
        } else {
            limit.with_burst(2)
        };
        let check = single(algorithm, limit, &clock_at(START));
        assert_eq!(
            [check(1).quota(), check(10).quota()],
            [quota(judged_by); 2],
            "{algorithm:?}"
        );
    }
}

#[test]
fn a_refusal_becomes_an_error_that_keeps_the_decision() {
    let check = single(
        Algorithm::TokenBucket,
        Limit::new(1, SECOND),
        &clock_at(START),
    );
    assert_eq!(check(1).to_result(), Ok(()));
    let decision = check(1);
    let refusal = decision.to_result().unwrap_err();
    assert_eq!(outcome(refusal.decision()), outcome(decision));
    assert_eq!(
        refusal.decision().retry_after(),
        Some(Duration::from_secs(1))
    );
    assert_ne!(
        refusal.to_string(),
        check(2).to_result().unwrap_err().to_string()
    );
}

#[test]
fn a_decision_read_late_still_describes_its_own_moment() {
    for algorithm in Algorithm::ALL {
        let clock = clock_at(START);
        let check = single(algorithm, Limit::new(2, SECOND), &clock);
        let decisions = [check(2), check(1)];
        let at_once = decisions.map(outcome);
        clock.advance(Duration::from_secs(5));
        assert!(check(1).is_allowed());
        drop(check);
        assert_eq!(decisions.map(outcome), at_once, "{algorithm:?}");
    }
}
