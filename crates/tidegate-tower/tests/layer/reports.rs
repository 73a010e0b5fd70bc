//! Metrics and events.

use std::fs;

use futures_util::future::join_all;
use http::Request;
use metrics_exporter_prometheus::PrometheusBuilder;
use tidegate::{LeakyBucket, quota};
use tidegate_tower::RateLimitLayer;

use crate::{get, send};

/// Sends three requests at a queue of two, and one with no peer.
async fn observe(is_dry_run: bool) -> (Vec<u16>, String, String) {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG);
    let subscriber = subscriber.with_writer(log.reopen().unwrap()).finish();
    // While there is only one dispatcher, tracing lets other tests' threads turn an event off.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _logging = tracing::subscriber::set_default(subscriber);

    let layer = RateLimitLayer::per_client(LeakyBucket::new(quota!("1/h burst 2")));
    let layer = layer.name("search").dry_run(is_dry_run);
    let requests = [get("/"), get("/"), get("/"), Request::get("/")];
    let responses = join_all(requests.map(|request| send(&layer, request))).await;
    let has_retry_after = responses[2].headers().contains_key("retry-after");
    assert_eq!(has_retry_after, !is_dry_run);

    let events = fs::read_to_string(&log).unwrap();
    let statuses = responses.iter().map(|each| each.status().as_u16());
    (statuses.collect(), recorder.handle().render(), events)
}

fn assert_counted_once(metrics: &str, outcomes: [&str; 4]) {
    for outcome in outcomes {
        let line = format!("tidegate_requests_total{{outcome=\"{outcome}\"}} 1\n");
        assert!(metrics.contains(&line), "{outcome} in {metrics}");
    }
    assert!(metrics.contains("tidegate_violations_total{policy=\"search\"} 1\n"));
    assert!(!metrics.contains("192.0.2.1"));
}

#[tokio::test(start_paused = true)]
async fn each_outcome_is_counted_and_reported() {
    let (statuses, metrics, events) = observe(false).await;
    assert_eq!(statuses, [200, 200, 429, 500]);
    assert_counted_once(&metrics, ["allowed", "delayed", "refused", "rejected"]);
    assert!(metrics.contains("tidegate_held_requests 0\n"), "{metrics}");
    let refusal = r#"refused policy="search" client=192.0.2.1"#;
    assert!(events.contains(refusal), "{events}");
    assert!(events.contains("ERROR") && events.contains("peer's address"));
}

#[tokio::test(start_paused = true)]
async fn dry_run_reports_what_it_lets_through() {
    let (statuses, metrics, events) = observe(true).await;
    assert_eq!(statuses, [200; 4]);
    let outcomes = ["allowed", "would_delay", "would_refuse", "would_reject"];
    assert_counted_once(&metrics, outcomes);
    let refusal = r#"would refuse policy="search" client=192.0.2.1"#;
    assert!(events.contains(refusal), "{events}");
}
