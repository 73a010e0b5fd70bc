//! The layer over a real Redis.

use std::time::Duration;

use futures_util::future::join_all;
use metrics_exporter_prometheus::PrometheusBuilder;
use tidegate::{TokenBucket, quota};
use tidegate_redis::{RedisLimiter, Store, all};
use tidegate_servers::Redis;
use tidegate_tower::{RateLimitLayer, Verdict};

use crate::{get, json, send};

fn five_an_hour(redis: &Redis) -> RedisLimiter<TokenBucket> {
    let store = Store::server(redis.url()).deadline(Duration::from_secs(10));
    let bucket = TokenBucket::new(quota!("5/h"));
    RedisLimiter::new(&store.build().unwrap(), "api", bucket).unwrap()
}

async fn admitted(layers: &[RateLimitLayer], count: usize) -> usize {
    let requests = layers.iter().cycle().take(count);
    let responses = join_all(requests.map(|layer| send(layer, get("/")))).await;
    responses.iter().filter(|each| each.status() == 200).count()
}

#[tokio::test]
async fn layers_with_their_own_connections_share_one_limit() {
    let redis = Redis::start();
    let layers = [(); 2].map(|()| RateLimitLayer::per_client_in_redis(five_an_hour(&redis)));
    assert_eq!(admitted(&layers, 1500).await, 5);
    let names: Vec<String> = redis.run(&["KEYS", "*"]);
    assert_eq!(names, ["tidegate:v1:api:token:{k:ip:192.0.2.1}"]);
}

#[tokio::test]
async fn closure_can_await_a_group() {
    let redis = Redis::start();
    let limiter = five_an_hour(&redis);
    let layer = RateLimitLayer::new_async(move |request| {
        let group = all((limiter.key("all"), limiter.key(request.uri().path())));
        async move { Ok(Verdict::from(group.check_n((1, 5)).await).named(["all", "path"])) }
    });
    assert_eq!(send(&layer, get("/a")).await.status(), 200);
    assert_eq!(send(&layer, get("/b")).await.status(), 200);
    let refused = send(&layer, get("/a")).await;
    assert_eq!(json(&refused)["violated-policies"][0], "path");
}

#[tokio::test]
async fn outage_falls_back_and_is_counted() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let redis = Redis::stopped();
    let layer = RateLimitLayer::per_client_in_redis(five_an_hour(&redis));
    assert_eq!(admitted(&[layer], 8).await, 5);
    let metrics = recorder.handle().render();
    assert!(metrics.contains("tidegate_redis_failures_total 8\n"));
}
