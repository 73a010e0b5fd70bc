//! Passwords, URLs and other settings.

use std::time::Duration;

use tidegate_redis::{ErrorKind, Store};
use tidegate_servers::Redis;

use crate::common::patient;
use crate::failures::bucket;

#[tokio::test]
async fn a_user_with_the_documented_rights_can_do_everything() {
    let rights = "+eval +evalsha +ping +select +unlink +time +get +set +exists +pexpire \
                  +zadd +zcard +zcount +zrange +zrem +zremrangebyrank";
    let server = Redis::start_with(&format!("user app on >p@ss/word ~tidegate:* {rights}"));
    let url = format!(" redis://app:p%40ss%2Fword@127.0.0.1:{}/3\n", server.port());
    let store = patient(Store::server(url));
    let log = tidegate::SlidingWindowLog::new(tidegate::quota!("5/h"));
    let (log, bucket) = (
        tidegate_redis::RedisLimiter::new(&store, "api", log).unwrap(),
        bucket(&store),
    );
    let receipt = tidegate_redis::all((log.key("k"), bucket.key("k")))
        .take()
        .await
        .unwrap();
    assert_eq!(receipt.decision().failure(), None);
    assert!(
        server
            .run::<String>(&["INFO", "keyspace"])
            .contains("db3:keys=2,expires=2")
    );
    receipt.refund().await.unwrap();
    log.key("k").reset().await.unwrap();
}

#[tokio::test]
async fn a_failed_login_names_the_cause_and_not_the_password() {
    // The second does not know AUTH, and so quotes the password back.
    for (settings, cause) in [
        ("requirepass right", "WRONGPASS"),
        ("rename-command AUTH \"\"", "AUTH"),
    ] {
        let server = Redis::start_with(settings);
        let url = format!("redis://:hunter2@127.0.0.1:{}", server.port());
        let builders = [
            Store::server(&url),
            Store::cluster([&url]),
            Store::sentinel([&url], "redis://:hunter2@main"),
        ];
        for builder in builders {
            let mut shown = format!("{builder:?}");
            let store = patient(builder);
            let (limiter, error) = (bucket(&store), store.ping().await.unwrap_err());
            shown += &format!(
                "{store:?} {limiter:?} {error} {:?}",
                limiter.check("k").await
            );
            assert!(error.to_string().contains(cause), "{error}");
            assert!(!shown.contains("hunter2"), "{shown}");
        }
    }
}

#[tokio::test]
async fn a_bad_url_is_refused_without_being_shown() {
    for url in [
        "",
        "hunter2@127.0.0.1",
        "http://:hunter2@127.0.0.1",
        "redis://:hunter2",
        "redis://:hunter2@",
        "redis://:hunter2@127.0.0.1:99999",
        "redis://:hunter2@127.0.0.1/zero",
        "redis://:hunter2/x@127.0.0.1",
        "redis://:hunter2#x@127.0.0.1",
    ] {
        let error = Store::server(url).build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(
            error.to_string().starts_with("invalid Redis URL"),
            "{error}"
        );
        assert!(!format!("{error:?}").contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn a_bad_setting_is_refused_with_its_cause() {
    let server = Redis::stopped();
    let one = || Store::server(server.url());
    for (builder, cause) in [
        (one().deadline(Duration::ZERO), "a deadline of 0ns"),
        (one().deadline(Duration::MAX), "an hour"),
        (one().remember_refusals(Duration::MAX), "refusal memory"),
        (Store::cluster([] as [&str; 0]), "empty"),
        (Store::sentinel([] as [&str; 0], "redis://main"), "empty"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
