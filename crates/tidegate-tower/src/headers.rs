//! A verdict as response headers.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use tidegate::{Decision, Quota};

use crate::verdict::{Policy, Verdict};

static RATELIMIT: HeaderName = HeaderName::from_static("ratelimit");
static POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
static X_LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
static X_REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
static X_RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");

/// What `X-RateLimit-Reset` holds. Servers disagree, so follow what your clients expect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ResetStyle {
    /// Seconds since the Unix epoch, as GitHub sends.
    UnixTime,
    /// Seconds from now, as Envoy sends.
    Seconds,
}

impl Verdict {
    /// Adds `RateLimit` and `RateLimit-Policy`, and for a refusal that a wait helps, `Retry-After`.
    ///
    /// Policies that the headers already have are kept, and a name that they use gets a number.
    pub fn write_headers(&self, headers: &mut HeaderMap) {
        self.write_ratelimit(headers);
        if let Some(wait) = self.retry_after() {
            headers.insert(RETRY_AFTER, whole_seconds(wait).into());
        }
    }

    /// Sets `X-RateLimit-Limit`, `-Remaining` and `-Reset`. They describe one policy: that which
    /// refused for longest, or else that with least left, be it one that the headers already have.
    pub fn write_x_ratelimit(&self, headers: &mut HeaderMap, style: ResetStyle) {
        let decisions = self.policies.iter().map(|policy| policy.decision);
        let longest_wait = |decision: &Decision| window(decision).unwrap_or(Duration::MAX);
        let tightest = match self.is_allowed() {
            true => decisions.min_by_key(Decision::remaining),
            false => (decisions.filter(|each| !each.is_allowed())).max_by_key(longest_wait),
        };
        let Some(decision) = tightest else { return };
        let number = |value: &HeaderValue| value.to_str().ok()?.parse::<u64>().ok();
        let stated = headers.get(&X_REMAINING).and_then(number);
        if stated.is_some_and(|stated| stated <= decision.remaining()) {
            return;
        }
        let start = match style {
            ResetStyle::UnixTime => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            ResetStyle::Seconds => Duration::ZERO,
        };
        let wait = window(&decision).unwrap_or_else(|| decision.reset_after());
        headers.insert(&X_LIMIT, decision.quota().burst().into());
        headers.insert(&X_REMAINING, decision.remaining().into());
        headers.insert(&X_RESET, whole_seconds(start.saturating_add(wait)).into());
    }

    pub(crate) fn write_ratelimit(&self, headers: &mut HeaderMap) {
        if self.policies.is_empty() {
            return;
        }
        if !headers.contains_key(&POLICY) {
            return self.append_fields(headers, true);
        }
        // Beneath another limit's refusal, a longer window would contradict its `Retry-After`.
        let shows_state = !self.is_allowed() || !headers.contains_key(RETRY_AFTER);
        let renamed = self.clone().avoiding(|name| names_policy(headers, name));
        renamed.append_fields(headers, shows_state);
    }

    fn append_fields(&self, headers: &mut HeaderMap, shows_state: bool) {
        let mut policies = List::new();
        self.policies.iter().for_each(|each| policies.quota(each));
        headers.append(&POLICY, policies.finish());
        if shows_state {
            let mut states = List::new();
            match self.is_allowed() {
                true => self.policies.iter().for_each(|each| states.state(each)),
                false => self.violated().for_each(|each| states.state(each)),
            }
            headers.append(&RATELIMIT, states.finish());
        }
    }
}

/// An RFC 9651 list of strings with integer parameters. No quota's figures exceed its 15 digits.
struct List(Vec<u8>);

impl List {
    fn new() -> Self {
        Self(Vec::with_capacity(64))
    }

    fn quota(&mut self, policy: &Policy) {
        let (count, seconds) = in_whole_seconds(policy.decision.quota());
        self.item(&policy.name);
        self.parameter(b'q', count);
        self.parameter(b'w', seconds);
    }

    /// Draft 12 reads `a` and `w`, and drafts 8 to 11 read `r` and `t`.
    fn state(&mut self, policy: &Policy) {
        let remaining = policy.decision.remaining();
        let seconds = window(&policy.decision).map(whole_seconds);
        self.item(&policy.name);
        for (remaining_key, window_key) in [(b'a', b'w'), (b'r', b't')] {
            self.parameter(remaining_key, remaining);
            if let Some(seconds) = seconds {
                self.parameter(window_key, seconds);
            }
        }
    }

    fn item(&mut self, name: &str) {
        if !self.0.is_empty() {
            self.0.extend_from_slice(b", ");
        }
        self.0.push(b'"');
        self.0.extend_from_slice(name.as_bytes());
        self.0.push(b'"');
    }

    fn parameter(&mut self, key: u8, value: u64) {
        self.0.extend_from_slice(&[b';', key, b'=']);
        (self.0).extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    }

    fn finish(mut self) -> HeaderValue {
        self.0.shrink_to_fit();
        HeaderValue::from_maybe_shared(Bytes::from(self.0)).expect("names are printable")
    }
}

/// How long the client must make do with what remains. For a refusal that is its wait, since
/// `Retry-After` should not be earlier.
fn window(decision: &Decision) -> Option<Duration> {
    match decision.is_allowed() {
        true => Some(decision.reset_after()),
        false => decision.retry_after(),
    }
}

/// Rounded up, and at least one.
fn whole_seconds(time: Duration) -> u64 {
    (time.as_secs() + u64::from(time.subsec_nanos() > 0)).max(1)
}

/// The quota's rate, rounded down, as a count in whole seconds: 5 in 100 ms is 50 in 1 s.
fn in_whole_seconds(quota: Quota) -> (u64, u64) {
    let (period, seconds) = (quota.period(), whole_seconds(quota.period()));
    if period.subsec_nanos() == 0 {
        return (quota.count(), seconds);
    }
    let scaled = u128::from(quota.count()) * Duration::from_secs(seconds).as_nanos();
    ((scaled / period.as_nanos()) as u64, seconds)
}

fn names_policy(headers: &HeaderMap, name: &str) -> bool {
    let lines = headers.get_all(&POLICY).iter();
    (lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b'"')))
        .any(|piece| piece.eq_ignore_ascii_case(name.as_bytes()))
}
