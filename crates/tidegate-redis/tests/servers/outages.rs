//! What the fallback starts from, and what Redis is charged for it afterwards.

use std::time::Duration;

use futures_util::future::join_all;
use tidegate::{AnyAlgorithm, Limiter, ManualClock, Reason, quota};
use tidegate_redis::{Key, RedisLimiter, Store, StoreBuilder, all};
use tidegate_servers::{Cluster, Port, Redis};
use tokio::net::TcpListener;

use crate::common::{START, calls, clocked, eventually, patient, time};
use crate::failures::lose_answers;
use crate::leases::{plain, warm};

const ALGORITHMS: [&str; 8] = [
    "token-bucket 30/d",
    "token-bucket 30/d interval-refill",
    "leaky-bucket 30/d",
    "fixed-window 30/d",
    "sliding-window-counter 30/d",
    "sliding-window-log 30/d",
    "sliding-window-log 30/d log-refused",
    "calendar-window 30/d",
];
pub const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug)]
pub enum Outage {
    Frozen,
    /// The server comes back empty.
    Killed,
    Full,
}

impl Outage {
    const ALL: [Self; 3] = [Self::Frozen, Self::Killed, Self::Full];

    pub fn begin(self, server: &mut Redis) {
        match self {
            Self::Frozen => server.freeze(),
            Self::Killed => server.kill(),
            Self::Full => server.run(&["CONFIG", "SET", "maxmemory", "1"]),
        }
    }

    pub fn end(self, server: &mut Redis) {
        match self {
            Self::Frozen => server.thaw(),
            Self::Killed => server.restart(),
            Self::Full => server.run(&["CONFIG", "SET", "maxmemory", "0"]),
        }
    }
}

/// A connected store whose clock stands still, and whose deadline a test can wait out.
pub async fn hasty(builder: StoreBuilder) -> (Store, ManualClock) {
    let clock = ManualClock::new(time(START));
    let builder = builder.__clock(&clock).deadline(Duration::from_secs(1));
    let store = builder.build().unwrap();
    eventually("it connects", async || store.ping().await.is_ok()).await;
    (store, clock)
}

pub fn keys(store: &Store, key: &str) -> [Key; 8] {
    ALGORITHMS.map(|text| {
        let algorithm: AnyAlgorithm = text.parse().unwrap();
        RedisLimiter::new(store, text, algorithm).unwrap().key(key)
    })
}

/// What Redis has charged, once it answers.
pub async fn used(key: &Key) -> u64 {
    let mut used = None;
    eventually("Redis answers", async || {
        let answer = key.peek(0).await;
        used = (answer.failure().is_none()).then(|| answer.quota().burst() - answer.remaining());
        used.is_some()
    })
    .await;
    used.unwrap()
}

pub async fn admitted_without_redis(key: &Key, checks: usize) -> usize {
    let mut admitted = 0;
    for _ in 0..checks {
        let answer = key.check().await;
        assert!(answer.failure().is_some());
        admitted += usize::from(answer.is_allowed());
    }
    admitted
}

#[tokio::test]
async fn the_fallback_admits_only_what_was_left() {
    for outage in Outage::ALL {
        let mut server = Redis::start();
        let (store, _clock) = hasty(Store::server(server.url())).await;
        let [spent, begun, new] = ["spent", "begun", "new"].map(|key| keys(&store, key));
        for (spent, begun) in spent.iter().zip(&begun) {
            assert!(spent.check_n(30).await.is_allowed() && begun.check_n(10).await.is_allowed());
        }
        outage.begin(&mut server);
        for (keys, left) in [(&spent, 0), (&begun, 20), (&new, 30)] {
            for (key, algorithm) in keys.iter().zip(ALGORITHMS) {
                let admitted = admitted_without_redis(key, 40).await;
                assert_eq!(admitted, left, "{outage:?} {algorithm}");
            }
        }
        outage.end(&mut server);
        for key in spent.iter().chain(&begun).chain(&new) {
            assert_eq!(used(key).await, 30, "{outage:?}");
        }
    }
}

#[tokio::test]
async fn what_two_processes_admit_is_charged_once_with_no_further_check() {
    for outage in Outage::ALL {
        let mut server = Redis::start();
        let connect = || hasty(Store::server(server.url()));
        let stores = [connect().await.0, connect().await.0];
        let [first, second] = stores.each_ref().map(|store| keys(store, "k"));
        for (first, second) in first.iter().zip(&second) {
            assert!(first.check_n(10).await.is_allowed());
            assert_eq!(used(second).await, 10);
        }
        outage.begin(&mut server);
        // Together, so that on a frozen server the first check of each is run late.
        join_all((first.iter().chain(&second)).map(|key| admitted_without_redis(key, 4))).await;
        outage.end(&mut server);
        let watched = keys(&clocked(&server).0, "k");
        for key in &watched {
            eventually("it is charged", async || used(key).await >= 18).await;
        }
        for store in &stores {
            eventually("it is done", async || store.catch_up().await.is_ok()).await;
        }
        for (key, algorithm) in watched.iter().zip(ALGORITHMS) {
            assert_eq!(used(key).await, 18, "{outage:?} {algorithm}");
        }
    }
}

/// The same requests go to a limiter in the process, which has no outage.
#[tokio::test]
async fn usage_comes_back_through_an_outage_as_it_would_without_one() {
    let mut server = Redis::start();
    for seed in 0..6 {
        let (store, clock) = clocked(&server);
        let (mut random, keys) = (
            fastrand::Rng::with_seed(seed),
            keys(&store, &seed.to_string()),
        );
        let twins = ALGORITHMS
            .map(|text| Limiter::with_clock(text.parse::<AnyAlgorithm>().unwrap(), &clock));
        let logs = || keys[5..7].iter().zip(&twins[5..7]);
        for step in 0..24 {
            if step == 12 {
                Outage::Full.begin(&mut server);
            }
            clock.advance(Duration::from_secs(random.u64(1..15_000)));
            let cost = random.u64(1..9);
            for index in [0, 1, 2, 3, 4, 7] {
                let (ours, theirs) = (keys[index].check_n(cost).await, twins[index].check_n(cost));
                assert_eq!(
                    (ours.is_allowed(), ours.remaining()),
                    (theirs.is_allowed(), theirs.remaining()),
                    "{} at step {step} of seed {seed}",
                    ALGORITHMS[index]
                );
            }
            // A log's older entries count for as long as its newest, so it may refuse more.
            for (key, twin) in logs() {
                if key.peek(cost).await.is_allowed() {
                    assert!(
                        key.check_n(cost).await.is_allowed() && twin.check_n(cost).is_allowed()
                    );
                }
            }
        }
        clock.advance(HOUR * seed as u32 * 6);
        Outage::Full.end(&mut server);
        for ((key, twin), algorithm) in keys.iter().zip(&twins).zip(ALGORITHMS) {
            let (ours, theirs) = (used(key).await, 30 - twin.peek(0).remaining());
            // A bill is for whole tokens.
            let rounding = u64::from(algorithm.ends_with("bucket 30/d"));
            assert!(
                ours.abs_diff(theirs) <= rounding,
                "{algorithm} {seed}: {ours}, {theirs}"
            );
        }
    }
}

#[tokio::test]
async fn a_key_at_its_limit_is_told_the_wait_that_redis_would_give() {
    let mut server = Redis::start();
    let (store, clock) = clocked(&server);
    let keys = keys(&store, "k");
    for key in &keys {
        assert!(key.check_n(30).await.is_allowed());
    }
    clock.advance(HOUR / 3);
    let waits = async || {
        let answers = join_all(keys.iter().map(|key| key.peek(1))).await;
        let seconds = answers.iter().map(|it| it.retry_after().unwrap().as_secs());
        seconds.collect::<Vec<_>>()
    };
    let from_redis = waits().await;
    Outage::Full.begin(&mut server);
    assert_eq!(waits().await, from_redis);
}

#[tokio::test]
async fn what_was_admitted_in_a_window_that_has_passed_is_not_charged() {
    let mut server = Redis::start();
    let (store, clock) = clocked(&server);
    let key = plain(&store, "fixed-window 30/h").key("k");
    Outage::Full.begin(&mut server);
    assert_eq!(admitted_without_redis(&key, 20).await, 20);
    clock.advance(HOUR);
    assert_eq!(admitted_without_redis(&key, 3).await, 3);
    Outage::Full.end(&mut server);
    assert_eq!(used(&key).await, 3);
}

#[tokio::test]
async fn a_bill_whose_answers_are_lost_is_charged_once() {
    let (mut server, port) = (Redis::start(), Port::free());
    let listener = TcpListener::bind(("127.0.0.1", port.number())).await;
    tokio::spawn(lose_answers(listener.unwrap(), server.port()));
    let key = |url| plain(&patient(Store::server(url)), "fixed-window 30/366d").key("k");
    let (lossy, direct) = (key(format!("redis://127.0.0.1:{port}")), key(server.url()));
    assert!(direct.check_n(5).await.is_allowed());
    for total in [12, 19] {
        Outage::Full.begin(&mut server);
        assert_eq!(admitted_without_redis(&lossy, 7).await, 7);
        Outage::Full.end(&mut server);
        for _ in 0..3 {
            assert!(lossy.peek(0).await.failure().is_some());
        }
        assert_eq!(used(&direct).await, total);
    }
}

#[tokio::test]
async fn a_restart_does_not_free_a_key_that_nobody_checks_meanwhile() {
    let mut server = Redis::start();
    let (store, _clock) = clocked(&server);
    for key in keys(&store, "k") {
        assert!(key.check_n(17).await.is_allowed());
    }
    server.restart();
    for key in keys(&clocked(&server).0, "k") {
        eventually("it is restored", async || used(&key).await == 17).await;
    }
}

#[tokio::test]
async fn a_reset_by_another_process_outlasts_an_outage() {
    let mut server = Redis::start();
    let key = || plain(&clocked(&server).0, "fixed-window 30/d").key("k");
    let (ours, theirs) = (key(), key());
    assert!(ours.check_n(28).await.is_allowed());
    theirs.reset().await.unwrap();
    Outage::Full.begin(&mut server);
    assert_eq!(admitted_without_redis(&ours, 5).await, 2);
    Outage::Full.end(&mut server);
    assert_eq!(used(&ours).await, 2);
}

#[tokio::test]
async fn a_group_goes_on_from_its_members_usage_and_a_refusal_is_not_billed() {
    for mut server in [Redis::start(), Cluster::start_one_node().nodes.remove(0)] {
        let (store, _clock) = clocked(&server);
        let user = plain(&store, "token-bucket 10/d").key("alice");
        let global = plain(&store, "fixed-window 100/d").key("all");
        let group = all((global.clone(), user.clone()));
        assert!(group.check_n((7, 7)).await.is_allowed());
        Outage::Full.begin(&mut server);
        for request in 0..6 {
            assert_eq!(
                group.check().await.refused_by(),
                (request >= 3).then_some(1)
            );
        }
        Outage::Full.end(&mut server);
        assert_eq!(group.check().await.refused_by(), Some(1));
        assert_eq!((used(&global).await, used(&user).await), (10, 10));
    }
}

#[tokio::test]
async fn usage_under_a_larger_plan_is_not_forgotten_for_a_check_under_a_smaller() {
    let mut server = Redis::start();
    let (store, _clock) = clocked(&server);
    let free = keys(&store, "k");
    let pro = (free.clone()).map(|key| {
        let plan = quota!("100/d");
        key.under(plan).unwrap()
    });
    for ((free, pro), algorithm) in free.iter().zip(&pro).zip(ALGORITHMS) {
        assert!(pro.check_n(90).await.is_allowed() && !free.peek(1).await.is_allowed());
        // This moves the key. A log that counts refusals would count it too.
        assert!(algorithm.ends_with("log-refused") || !free.check().await.is_allowed());
    }
    Outage::Full.begin(&mut server);
    for (pro, algorithm) in pro.iter().zip(ALGORITHMS) {
        assert_eq!(admitted_without_redis(pro, 4).await, 4);
        assert_eq!(pro.peek(0).await.remaining(), 6, "{algorithm}");
    }
    Outage::Full.end(&mut server);
    for (pro, algorithm) in pro.iter().zip(ALGORITHMS) {
        assert_eq!(used(pro).await, 94, "{algorithm}");
    }
}

#[tokio::test]
async fn receipts_are_settled_whichever_side_of_an_outage_they_are_on() {
    for outage in [Outage::Frozen, Outage::Full] {
        for (index, algorithm) in ALGORITHMS
            .iter()
            .enumerate()
            .filter(|(index, _)| *index != 2)
        {
            let mut server = Redis::start();
            let (store, _clock) = hasty(Store::server(server.url())).await;
            let key = &keys(&store, "k")[index];
            let take = async |cost| key.clone().take_n(cost).await.unwrap();
            let (raised, lowered) = (take(1).await, take(3).await);
            let _ = take(1).await.settle(5).await.unwrap();

            outage.begin(&mut server);
            assert!(raised.settle(3).await.is_err());
            assert_eq!(key.peek(0).await.remaining(), 30 - 11, "{algorithm}");
            assert!(lowered.settle(1).await.is_err());
            let (late_refund, late_raise) = (take(4).await, take(1).await);
            let _ = take(6).await.settle(2).await.unwrap();
            let _ = take(1).await.settle(3).await.unwrap();

            outage.end(&mut server);
            assert_eq!(used(key).await, 9 + 10, "{outage:?} {algorithm}");
            late_refund.refund().await.unwrap();
            let _ = late_raise.settle(2).await.unwrap();
            assert_eq!(used(key).await, 16, "{outage:?} {algorithm}");
        }
    }
}

#[tokio::test]
async fn a_leased_key_admits_its_quota_once_through_an_outage() {
    let mut server = Redis::start();
    let limiter = plain(&clocked(&server).0, "fixed-window 1000/d");
    let key = limiter.leased(Duration::from_secs(1)).unwrap().key("k");
    let mut admitted = warm(&key, 1).await;
    Outage::Full.begin(&mut server);
    while key.check().await.is_allowed() {
        admitted += 1;
    }
    Outage::Full.end(&mut server);
    assert_eq!((admitted, used(&key).await), (1000, 1000));
}

#[tokio::test]
async fn the_cap_drops_the_keys_that_have_used_least_and_never_a_spent_one() {
    let mut server = Redis::start();
    let clock = ManualClock::new(time(START));
    let store = patient(
        Store::server(server.url())
            .__clock(&clock)
            .max_fallback_keys(16),
    );
    let limiter = plain(&store, "token-bucket 5/h");
    assert!(limiter.check_n("spent", 5).await.is_allowed());
    assert!(limiter.check_n("begun", 3).await.is_allowed());
    for newcomer in 0..100 {
        assert!(limiter.check(format!("{newcomer}")).await.is_allowed());
    }
    let stats = store.fallback_stats();
    assert!(stats.keys <= 16 && stats.max_keys == 16);
    assert_eq!(stats.keys as u64 + stats.dropped_keys, 102);

    Outage::Full.begin(&mut server);
    assert_eq!(admitted_without_redis(&limiter.key("begun"), 5).await, 2);
    for newcomer in 0..100 {
        let answer = limiter.check_n(format!("greedy {newcomer}"), 5).await;
        assert_eq!(
            answer.reason(),
            (newcomer >= 14).then_some(Reason::TooManyKeys)
        );
    }
    assert_eq!(
        limiter.check("spent").await.reason(),
        Some(Reason::OverLimit)
    );
    assert_eq!(store.fallback_stats().keys, 16);
    clock.advance(HOUR);
    assert!(limiter.check("later").await.is_allowed());

    let error = Store::server(server.url()).max_fallback_keys(0).build();
    assert!(error.unwrap_err().to_string().contains("a cap of 0 keys"));
}

#[tokio::test]
async fn keys_that_have_recovered_leave_long_before_the_cap() {
    let server = Redis::start();
    let clock = ManualClock::new(time(START));
    let store = patient(
        Store::server(server.url())
            .__clock(&clock)
            .max_fallback_keys(2000),
    );
    let limiter = plain(&store, "token-bucket 5/h");
    for round in 0..20 {
        join_all((0..50).map(|key| limiter.check(format!("{round} {key}")))).await;
        clock.advance(HOUR);
    }
    let stats = store.fallback_stats();
    assert!(stats.keys < 250 && stats.dropped_keys == 0, "{stats:?}");
}

#[test]
fn a_key_takes_the_memory_that_the_manual_says() {
    const KEYS: usize = 1000;
    let (mut server, runtime) = (Redis::start(), crate::arithmetic::runtime());
    let limiter = runtime.block_on(async { plain(&clocked(&server).0, "token-bucket 5/h") });
    let bytes_a_key = || {
        let check_all = async {
            for key in 0..KEYS {
                assert!(limiter.check(key.to_string()).await.is_allowed());
            }
        };
        allocation_counter::measure(|| runtime.block_on(check_all)).bytes_current as usize / KEYS
    };
    assert!(runtime.block_on(limiter.check("first")).is_allowed());
    let seen = bytes_a_key();
    Outage::Full.begin(&mut server);
    let judged = bytes_a_key();
    println!("{seen} bytes, and {judged} more in an outage");
    assert!(seen <= 330 && judged <= 2500, "{seen} and {judged}");
}

#[tokio::test]
async fn after_an_outage_a_check_is_one_write_again() {
    let mut server = Redis::start();
    let key = plain(&clocked(&server).0, "token-bucket 100/d").key("k");
    Outage::Full.begin(&mut server);
    assert_eq!(admitted_without_redis(&key, 3).await, 3);
    Outage::Full.end(&mut server);
    assert_eq!(used(&key).await, 3);
    let writes = calls(&server, "set");
    for _ in 0..20 {
        assert!(key.check().await.is_allowed());
    }
    assert_eq!(calls(&server, "set") - writes, 20);
}

#[tokio::test]
async fn a_server_that_will_not_describe_itself_is_used_all_the_same() {
    for settings in [
        "rename-command INFO \"\"",
        "user default on nopass ~* +@all -info",
    ] {
        let server = Redis::start_with(settings);
        let answer = plain(&clocked(&server).0, "token-bucket 5/h")
            .check("k")
            .await;
        assert_eq!((answer.remaining(), answer.failure()), (4, None));
        assert_eq!(server.run::<Vec<redis::Value>>(&["ACL", "LOG"]), []);
    }
}
