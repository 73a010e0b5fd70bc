//! Metrics and events. No label is a client's key.

use metrics::{Gauge, counter, gauge};

use crate::{Rejection, RequestHead, Verdict};

macro_rules! count {
    ($outcome:literal) => {
        counter!("tidegate_requests_total", "outcome" => $outcome).increment(1)
    };
}

pub fn passed(verdict: &Verdict) {
    match verdict.policies.is_empty() {
        true => count!("exempt"),
        false => count!("allowed"),
    }
}

pub fn delayed(is_dry_run: bool) {
    match is_dry_run {
        true => count!("would_delay"),
        false => count!("delayed"),
    }
}

pub fn refused(request: &RequestHead<'_>, verdict: &Verdict, is_dry_run: bool) {
    match is_dry_run {
        true => count!("would_refuse"),
        false => count!("refused"),
    }
    let client = || request.client().ok().map(tracing::field::display);
    for violated in verdict.violated() {
        let (policy, retry_after) = (&violated.name, violated.decision.retry_after());
        counter!("tidegate_violations_total", "policy" => policy.clone()).increment(1);
        let (policy, retry_after) = (&**policy, retry_after.map(tracing::field::debug));
        match is_dry_run {
            true => tracing::info!(policy, client = client(), retry_after, "would refuse"),
            false => tracing::debug!(policy, client = client(), retry_after, "refused"),
        }
    }
}

pub fn overflowed(max_held: usize) {
    count!("overflowed");
    tracing::debug!(max_held, "too many requests are held");
}

pub fn rejected(rejection: &Rejection, is_dry_run: bool) {
    match is_dry_run {
        true => count!("would_reject"),
        false => count!("rejected"),
    }
    let (status, detail) = (rejection.status().as_u16(), rejection.detail());
    match (rejection.status().is_server_error(), is_dry_run) {
        (true, _) => tracing::error!(status, detail, "cannot judge a request"),
        (false, true) => tracing::info!(status, detail, "would reject"),
        (false, false) => tracing::debug!(status, detail, "cannot judge a request"),
    }
}

pub fn held_requests() -> Gauge {
    gauge!("tidegate_held_requests")
}

/// An outage fails every request, so only one failure in each ten seconds is a warning.
#[cfg(feature = "redis")]
pub fn redis_failed(error: &tidegate_redis::Error) {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    use std::time::SystemTime;

    // Relaxed: it guards no other memory.
    static LAST_WARNED: AtomicU64 = AtomicU64::new(0);

    counter!("tidegate_redis_failures_total").increment(1);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let period = now.as_secs() / 10;
    match LAST_WARNED.swap(period, Relaxed) == period {
        true => tracing::debug!(%error, "deciding without Redis"),
        false => tracing::warn!(%error, "deciding without Redis"),
    }
}
