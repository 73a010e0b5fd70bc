//! Metrics and events. No label is a client's key.

use metrics::{Gauge, Key, Label, Level, Metadata, counter, gauge};

use crate::prepared::Prepared;
use crate::verdict::Policy;
use crate::{Rejection, RequestHead, Verdict};

macro_rules! count {
    ($outcome:literal) => {
        counter!("tidegate_requests_total", "outcome" => $outcome).increment(1)
    };
}

pub fn passed(verdict: &Verdict) {
    match verdict.policies.is_empty() {
        true => count!("exempt"),
        false => allowed(),
    }
}

pub fn allowed() {
    count!("allowed");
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
        count_violation(violated);
        let policy: &str = &violated.name;
        let wait = || violated.decision.retry_after().map(tracing::field::debug);
        match is_dry_run {
            true => tracing::info!(
                policy,
                client = client(),
                retry_after = wait(),
                "would refuse"
            ),
            false => tracing::debug!(policy, client = client(), retry_after = wait(), "refused"),
        }
    }
}

pub fn violations_key(policy: &str) -> Key {
    let labels = vec![Label::new("policy", policy.to_owned())];
    Key::from_parts("tidegate_violations_total", labels)
}

/// `counter!` would allocate and hash the label for each refusal, even with no recorder.
fn count_violation(policy: &Policy) {
    static METADATA: Metadata<'_> =
        Metadata::new(module_path!(), Level::INFO, Some(module_path!()));
    let counter = |key: &Key| metrics::with_recorder(|it| it.register_counter(key, &METADATA));
    match Prepared::of(policy) {
        Some(prepared) => counter(&prepared.violations).increment(1),
        None => counter(&violations_key(&policy.name)).increment(1),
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
