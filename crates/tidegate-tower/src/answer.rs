//! The responses that the layer gives in place of the service.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Method, Response, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::json;
use tidegate::Reason;

use crate::prepared::Prepared;
use crate::{Rejection, RequestHead, Verdict};

const QUOTA_EXCEEDED: &str = "https://iana.org/assignments/http-problem-types#quota-exceeded";
pub const OVER_LIMIT: &str = "the request is over a rate limit";
const OVER_CAPACITY: &str = "the request costs more than a rate limit ever allows";

// Constants are checked once, by the compiler.
const PROBLEM_JSON: HeaderValue = HeaderValue::from_static("application/problem+json");
const NO_STORE: HeaderValue = HeaderValue::from_static("no-store");

const GRPC: &str = "application/grpc";
const ESCAPED_IN_MESSAGE: &AsciiSet = &CONTROLS.add(b'%');
const INVALID_ARGUMENT: u16 = 3;
const PERMISSION_DENIED: u16 = 7;
const RESOURCE_EXHAUSTED: u16 = 8;
const INTERNAL: u16 = 13;
const UNAVAILABLE: u16 = 14;
const UNAUTHENTICATED: u16 = 16;

impl Verdict {
    /// A 429 with this verdict's [headers](Self::write_headers) and an `application/problem+json`
    /// body. `None` if the request was allowed.
    pub fn refusal_response(&self) -> Option<Response<Bytes>> {
        if self.is_allowed() {
            return None;
        }
        let mut response = problem(StatusCode::TOO_MANY_REQUESTS, self.body());
        self.write_headers(response.headers_mut());
        Some(response)
    }

    fn body(&self) -> Bytes {
        let mut violated = self.violated();
        if let (Some(only), None) = (violated.next(), violated.next())
            && self.wait_helps()
            && let Some(prepared) = Prepared::of(only)
        {
            return prepared.refusal_body.into();
        }
        let names = self.violated().map(|policy| &*policy.name);
        refusal_body(self.explanation(), names).into()
    }

    fn wait_helps(&self) -> bool {
        (self.violated()).all(|policy| policy.decision.reason() != Some(Reason::CostAboveCapacity))
    }

    fn explanation(&self) -> &'static str {
        match self.wait_helps() {
            true => OVER_LIMIT,
            false => OVER_CAPACITY,
        }
    }
}

pub fn refusal_body<'a>(detail: &str, violated: impl IntoIterator<Item = &'a str>) -> String {
    let status = StatusCode::TOO_MANY_REQUESTS;
    let violated: Vec<&str> = violated.into_iter().collect();
    let body = json!({
        "type": QUOTA_EXCEEDED,
        "title": status.canonical_reason(),
        "status": status.as_u16(),
        "detail": detail,
        "violated-policies": violated,
    });
    body.to_string()
}

pub fn rejection(rejection: &Rejection) -> Response<Bytes> {
    let status = rejection.status();
    let body = json!({
        "title": status.canonical_reason().unwrap_or("Error"),
        "status": status.as_u16(),
        "detail": rejection.detail(),
    });
    problem(status, body.to_string().into())
}

#[inline]
fn problem(status: StatusCode, body: Bytes) -> Response<Bytes> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, PROBLEM_JSON);
    headers.insert(CACHE_CONTROL, NO_STORE);
    response
}

/// A gRPC or gRPC-Web call, whose client would read a plain 429 as "unavailable".
pub struct GrpcCall {
    content_type: HeaderValue,
}

impl GrpcCall {
    pub fn detect(request: &RequestHead<'_>) -> Option<Self> {
        let content_type = request.headers().get(CONTENT_TYPE)?;
        // gRPC refuses with a 200, which a cache would take for the page if a GET could ask for it.
        let is_post = request.method() == Method::POST;
        (is_post && content_type.as_bytes().starts_with(GRPC.as_bytes())).then(|| Self {
            content_type: content_type.clone(),
        })
    }

    pub fn refusal(self, verdict: &Verdict) -> Response<Bytes> {
        let mut response = self.trailers_only(RESOURCE_EXHAUSTED, verdict.explanation());
        let millis = |wait: Duration| wait.as_nanos().div_ceil(1_000_000).min(i32::MAX as u128);
        // A negative pushback tells the client not to retry.
        let pushback = verdict.retry_after().map_or(-1, |wait| millis(wait) as i32);
        let headers = response.headers_mut();
        headers.insert("grpc-retry-pushback-ms", pushback.into());
        verdict.write_headers(headers);
        response
    }

    pub fn rejection(self, rejection: &Rejection) -> Response<Bytes> {
        let code = match rejection.status() {
            StatusCode::UNAUTHORIZED => UNAUTHENTICATED,
            StatusCode::FORBIDDEN => PERMISSION_DENIED,
            StatusCode::TOO_MANY_REQUESTS => RESOURCE_EXHAUSTED,
            StatusCode::SERVICE_UNAVAILABLE => UNAVAILABLE,
            status if status.is_client_error() => INVALID_ARGUMENT,
            _ => INTERNAL,
        };
        self.trailers_only(code, rejection.detail())
    }

    fn trailers_only(self, code: u16, message: &str) -> Response<Bytes> {
        let message = utf8_percent_encode(message, ESCAPED_IN_MESSAGE);
        let message = HeaderValue::try_from(message.to_string()).expect("it is printable");
        let mut response = Response::new(Bytes::new());
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, self.content_type);
        headers.insert("grpc-status", code.into());
        headers.insert("grpc-message", message);
        response
    }
}
