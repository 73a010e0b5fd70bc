//! Merged checks and remembered refusals.

use std::time::Duration;

use futures_util::future::join_all;
use tidegate::{TokenBucket, quota};
use tidegate_model::Algorithm;
use tidegate_redis::{RedisLimiter, Store, all};
use tidegate_servers::Redis;

use crate::common::{calls, clocked, eventually, limiter, patient, store};

fn remembering(server: &Redis, longest: Duration) -> Store {
    patient(Store::server(server.url()).remember_refusals(longest))
}

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn merged_checks_take_one_call_and_get_the_answers_of_separate_ones() {
    let server = Redis::start();
    let (store, clock) = clocked(&server);
    let costs = [3, 3, 3, 0, 0, 1, 1, 99, 99, 4, 4, 4, 4, 4, 1, 1, 1, 1, 1, 1];
    for algorithm in Algorithm::ALL {
        let limiter = limiter(
            &store,
            &format!("{algorithm:?}"),
            algorithm,
            quota!("21/min"),
        );
        for _ in 0..3 {
            clock.advance(Duration::from_secs(37));
            let before = calls(&server, "evalsha");
            let merged = join_all(costs.map(|cost| limiter.check_n("merged", cost))).await;
            assert_eq!(calls(&server, "evalsha"), before + 1);
            for (cost, merged) in costs.into_iter().zip(merged) {
                let alone = limiter.check_n("alone", cost).await;
                assert_eq!(merged.failure(), None);
                if algorithm == Algorithm::SlidingWindowLogWithRefusals {
                    // A merged refusal's wait allows for the refusals logged with it.
                    assert_eq!(merged.reason(), alone.reason());
                    assert_eq!(merged.remaining(), alone.remaining());
                    assert!(merged.retry_after() >= alone.retry_after());
                } else {
                    assert_eq!(merged, alone, "{algorithm:?}");
                }
            }
        }
    }
}

#[tokio::test]
async fn checks_that_arrive_one_by_one_during_a_call_share_the_next() {
    let server = Redis::start();
    let store = store(&server);
    let limiter = limiter(&store, "api", Algorithm::TokenBucket, quota!("40/366d"));
    store.ping().await.unwrap();
    server.freeze();
    let mut callers = tokio::task::JoinSet::new();
    for _ in 0..50 {
        let limiter = limiter.clone();
        callers.spawn(async move { limiter.check("k").await.is_allowed() });
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    server.thaw();
    assert_eq!(
        callers
            .join_all()
            .await
            .iter()
            .filter(|&&allowed| allowed)
            .count(),
        40
    );
    assert!(calls(&server, "evalsha") <= 3);
}

#[tokio::test]
async fn many_different_requests_at_once_are_all_answered() {
    let server = Redis::start();
    let (store, _clock) = clocked(&server);
    let limiter = limiter(&store, "api", Algorithm::FixedWindow, quota!("1000000/h"));
    let keys: Vec<_> = (0..1500).map(|key| (key % 3 * key).to_string()).collect();
    let answers = join_all(
        (1..)
            .zip(&keys)
            .map(|(cost, key)| limiter.check_n(key, cost)),
    )
    .await;
    assert!(
        answers
            .iter()
            .all(|answer| answer.is_allowed() && answer.failure().is_none())
    );
    let spent: u64 = (1..=1500).step_by(3).sum();
    assert_eq!(limiter.check_n("0", 0).await.remaining(), 1_000_000 - spent);
}

#[tokio::test]
async fn a_check_dropped_before_it_is_sent_is_not_charged() {
    let server = Redis::start();
    let limiter = limiter(
        &store(&server),
        "api",
        Algorithm::TokenBucket,
        quota!("5/366d"),
    );
    assert!(futures_util::FutureExt::now_or_never(limiter.check("k")).is_none());
    assert_eq!(limiter.check("k").await.remaining(), 4);
}

#[tokio::test]
async fn a_refusal_is_repeated_without_a_call_for_that_request_only() {
    let server = Redis::start();
    let store = remembering(&server, HOUR);
    let limiter = limiter(&store, "api", Algorithm::TokenBucket, quota!("3/366d"));
    let pair = || all((limiter.key("k"), limiter.key("other")));
    assert!(limiter.check_n("k", 2).await.is_allowed());
    let first = limiter.check_n("k", 2).await;
    let before = calls(&server, "evalsha");
    for _ in 0..1000 {
        let again = limiter.check_n("k", 2).await;
        assert_eq!((again.reason(), again.remaining()), (first.reason(), 1));
        assert!(again.retry_after() <= first.retry_after());
    }
    assert_eq!(calls(&server, "evalsha"), before);
    for _ in 0..1000 {
        assert_eq!(pair().check_n((2, 1)).await.refused_by(), Some(0));
    }
    assert_eq!(calls(&server, "evalsha"), before + 1);
    assert!(pair().check().await.is_allowed());
    let upgraded = limiter.key("k").under(quota!("9/366d")).unwrap();
    assert!(upgraded.check_n(2).await.is_allowed());
}

#[tokio::test]
async fn a_remembered_refusal_ends_when_its_wait_does() {
    let server = Redis::start();
    let store = remembering(&server, HOUR);
    let limiter = limiter(&store, "api", Algorithm::TokenBucket, quota!("1/100ms"));
    let wait = loop {
        if let Some(wait) = limiter.check("k").await.retry_after() {
            break wait;
        }
    };
    tokio::time::sleep(wait).await;
    assert!(limiter.check("k").await.is_allowed());
}

#[tokio::test]
async fn a_reset_or_refund_is_seen_at_once_here_and_soon_elsewhere() {
    let server = Redis::start();
    let bucket = TokenBucket::new(quota!("1/366d"));
    let here = RedisLimiter::new(&remembering(&server, HOUR), "api", bucket).unwrap();
    let elsewhere = RedisLimiter::new(&store(&server), "api", bucket).unwrap();
    let receipt = here.key("k").take().await.unwrap();
    assert!(!here.check("k").await.is_allowed());
    receipt.refund().await.unwrap();
    assert!(here.check("k").await.is_allowed());
    assert!(!here.check("k").await.is_allowed());
    here.key("k").reset().await.unwrap();
    assert!(here.check("k").await.is_allowed());

    assert!(!elsewhere.check("k").await.is_allowed());
    here.key("k").reset().await.unwrap();
    eventually("the reset is seen", async || {
        elsewhere.check("k").await.is_allowed()
    })
    .await;
}

#[tokio::test]
async fn a_log_of_refusals_hears_of_every_knock() {
    let server = Redis::start();
    let store = remembering(&server, HOUR);
    let log = limiter(
        &store,
        "api",
        Algorithm::SlidingWindowLogWithRefusals,
        quota!("1/h"),
    );
    for knock in 0..10 {
        assert_eq!(log.check("k").await.is_allowed(), knock == 0);
    }
    assert_eq!(calls(&server, "evalsha"), 10);
}
