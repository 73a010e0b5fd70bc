//! What a closure and the layer's options can choose.

use http::StatusCode;
use tidegate::{Adjustable, KeyedLimiter, Limiter, TokenBucket, all, quota};
use tidegate_tower::{RateLimitLayer, Rejection, ResetStyle, Verdict};
use tower::{ServiceBuilder, ServiceExt};

use crate::{get, hello, json, send};

fn once_an_hour() -> RateLimitLayer {
    RateLimitLayer::per_client(TokenBucket::new(quota!("1/h")))
}

#[tokio::test]
async fn closure_picks_the_key_the_cost_and_the_plan() {
    let accounts: KeyedLimiter<Vec<u8>, _> =
        KeyedLimiter::new(Adjustable::new(TokenBucket::new(quota!("5/h"))));
    let layer = RateLimitLayer::new(move |request| {
        let key = request.headers()["x-api-key"].as_bytes();
        let account = match key {
            b"pro" => accounts.key(key).under(quota!("10/h")),
            _ => accounts.key(key),
        };
        Ok(account.check_n(5).into())
    });
    for (key, status) in [
        ("a", 200),
        ("a", 429),
        ("pro", 200),
        ("pro", 200),
        ("pro", 429),
    ] {
        let response = send(&layer, get("/").header("x-api-key", key)).await;
        assert_eq!(response.status(), status, "{key}");
    }
}

#[tokio::test]
async fn group_names_the_policy_that_refused() {
    let [wide, narrow] = [quota!("9/h"), quota!("1/h")]
        .map(TokenBucket::new)
        .map(Limiter::new);
    let layer = RateLimitLayer::new(move |_| {
        Ok(Verdict::from(all((&wide, &narrow)).check()).named(["wide", "narrow"]))
    });
    let layer = layer.name("unused");
    assert_eq!(send(&layer, get("/")).await.status(), 200);
    let problem = json(&send(&layer, get("/")).await);
    assert_eq!(problem["violated-policies"], serde_json::json!(["narrow"]));
    assert_eq!(problem["status"], 429);
    let kind = "https://iana.org/assignments/http-problem-types#quota-exceeded";
    assert_eq!(problem["type"], kind);
}

#[tokio::test]
async fn exempt_request_gets_no_headers() {
    let layer = RateLimitLayer::new(|_| Ok(Verdict::exempt())).x_ratelimit(ResetStyle::Seconds);
    let response = send(&layer, get("/")).await;
    assert_eq!(response.body(), "hello");
    assert!(response.headers().is_empty());
}

#[tokio::test]
async fn rejection_is_sent_with_its_status_and_text() {
    const TEXT: &str = "no \"key\"\n";
    let layer = RateLimitLayer::new(|_| Err(Rejection::new(StatusCode::BAD_REQUEST, TEXT)));
    let response = send(&layer, get("/")).await;
    assert_eq!(response.status(), 400);
    assert_eq!(json(&response)["detail"], TEXT);
}

#[tokio::test]
async fn replaced_refusal_keeps_its_headers() {
    let layer = once_an_hour()
        .name("login")
        .x_ratelimit(ResetStyle::Seconds);
    let layer = layer.on_refusal(|verdict, response| {
        let (name, _) = verdict.policies().next().unwrap();
        *response.body_mut() = format!("too much {name}").into();
    });
    let passed = send(&layer, get("/")).await;
    assert_eq!(passed.headers()["x-ratelimit-remaining"], "0");

    let refused = send(&layer, get("/")).await;
    assert_eq!(refused.status(), 429);
    assert_eq!(refused.body(), "too much login");
    for name in ["retry-after", "ratelimit", "x-ratelimit-reset"] {
        assert!(refused.headers().contains_key(name), "{name}");
    }
}

#[tokio::test]
async fn stacked_layers_keep_their_policies_apart() {
    let outer = RateLimitLayer::per_client(TokenBucket::new(quota!("5/d")));
    let stack = ServiceBuilder::new().layer(outer).layer(once_an_hour());
    let service = stack.service_fn(hello);
    let call = || service.clone().oneshot(get("/").body(()).unwrap());

    let passed = call().await.unwrap();
    let policies: Vec<_> = passed
        .headers()
        .get_all("ratelimit-policy")
        .iter()
        .collect();
    let expected = [r#""default";q=1;w=3600"#, r#""default-2";q=5;w=86400"#];
    assert_eq!(policies, expected);

    let refused = call().await.unwrap();
    assert_eq!(refused.headers().get_all("ratelimit").iter().count(), 1);
}

#[tokio::test]
async fn get_cannot_ask_for_the_200_of_a_grpc_refusal() {
    let layer = once_an_hour();
    let request = || get("/").header("content-type", "application/grpc");
    assert_eq!(send(&layer, request()).await.body(), "hello");
    assert_eq!(send(&layer, request()).await.status(), 429);
}

#[tokio::test]
async fn name_given_by_the_closure_beats_that_of_the_layer() {
    let limiter = Limiter::new(TokenBucket::new(quota!("1/h")));
    let layer = RateLimitLayer::new(move |_| Ok(Verdict::from(limiter.check()).named(["default"])));
    let response = send(&layer.name("login".to_owned()), get("/")).await;
    assert_eq!(
        response.headers()["ratelimit-policy"],
        r#""default";q=1;w=3600"#
    );
}

#[tokio::test]
async fn more_policies_than_are_prepared_all_get_their_own_text() {
    for count in 1..=600_u64 {
        // Some names are too long to be prepared, or to be formatted on the stack.
        let name = format!("{count}{}", "n".repeat(count as usize % 300));
        let quota = format!("{count}/h burst 1").parse().unwrap();
        let limiter = Limiter::with_clock(TokenBucket::new(quota), crate::stopped_clock());
        let layer = RateLimitLayer::new(move |_| Ok(limiter.check().into()));
        let layer = layer.name(name.clone()).x_ratelimit(ResetStyle::Seconds);
        let wait = 3600_u64.div_ceil(count);
        for status in [200, 429] {
            let response = send(&layer, get("/")).await;
            assert_eq!(response.status(), status);
            let headers = response.headers();
            assert_eq!(
                headers["ratelimit-policy"],
                format!(r#""{name}";q={count};w=3600"#)
            );
            assert_eq!(
                headers["ratelimit"],
                format!(r#""{name}";a=0;w={wait};r=0;t={wait}"#)
            );
            assert_eq!(headers["x-ratelimit-limit"], "1");
            assert_eq!(headers["x-ratelimit-reset"], wait.to_string());
            if status == 429 {
                assert_eq!(
                    json(&response)["violated-policies"],
                    serde_json::json!([name])
                );
            }
        }
    }
}

#[tokio::test]
async fn refusal_says_whether_a_wait_helps() {
    let limiter = Limiter::new(TokenBucket::new(quota!("1/h")));
    assert!(limiter.check().is_allowed());
    let layer = RateLimitLayer::new(move |request| {
        Ok(limiter.check_n(request.uri().path().len() as u64).into())
    });
    for (path, detail) in [
        ("/", "the request is over a rate limit"),
        ("/2", "the request costs more than a rate limit ever allows"),
    ] {
        assert_eq!(json(&send(&layer, get(path)).await)["detail"], detail);
    }
}
