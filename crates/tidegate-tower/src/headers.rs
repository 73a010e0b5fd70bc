//! A verdict as response headers.

use std::cell::RefCell;
use std::time::{Duration, SystemTime};

use http::header::{Entry, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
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
        if let Entry::Vacant(vacant) = headers.entry(&POLICY) {
            vacant.insert(self.policy_field());
            headers.append(&RATELIMIT, self.state_field());
        } else {
            self.join_other_policies(headers);
        }
    }

    #[cold]
    fn join_other_policies(&self, headers: &mut HeaderMap) {
        let renamed = self.clone().avoiding(|name| names_policy(headers, name));
        headers.append(&POLICY, renamed.policy_field());
        // Beneath another limit's refusal, a longer window would contradict its `Retry-After`.
        if !self.is_allowed() || !headers.contains_key(RETRY_AFTER) {
            headers.append(&RATELIMIT, renamed.state_field());
        }
    }

    /// It seldom differs from one response to the next, so each thread keeps its last.
    fn policy_field(&self) -> HeaderValue {
        thread_local! {
            static LAST: RefCell<Option<(Verdict, HeaderValue)>> = const { RefCell::new(None) };
        }
        LAST.with_borrow_mut(|last| match last {
            Some((verdict, field)) if verdict.quotas().eq(self.quotas()) => field.clone(),
            _ => {
                let field = list(self.policies.iter(), write_quota);
                last.insert((self.clone(), field)).1.clone()
            }
        })
    }

    fn quotas(&self) -> impl Iterator<Item = (&str, Quota)> {
        (self.policies.iter()).map(|policy| (&*policy.name, policy.decision.quota()))
    }

    fn state_field(&self) -> HeaderValue {
        match self.is_allowed() {
            true => list(self.policies.iter(), write_state),
            false => list(self.violated(), write_state),
        }
    }
}

/// An RFC 9651 list of names with integer parameters. No quota's figures exceed its 15 digits.
fn list<'a>(
    policies: impl Iterator<Item = &'a Policy>,
    write_parameters: impl Fn(&mut Vec<u8>, &Decision),
) -> HeaderValue {
    thread_local! {
        static TEXT: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    }
    TEXT.with_borrow_mut(|text| {
        text.clear();
        for policy in policies {
            if !text.is_empty() {
                text.extend_from_slice(b", ");
            }
            text.push(b'"');
            text.extend_from_slice(policy.name.as_bytes());
            text.push(b'"');
            write_parameters(text, &policy.decision);
        }
        HeaderValue::from_bytes(text).expect("names are printable")
    })
}

fn write_quota(text: &mut Vec<u8>, decision: &Decision) {
    let (count, seconds) = in_whole_seconds(decision.quota());
    write_parameter(text, b'q', itoa::Buffer::new().format(count));
    write_parameter(text, b'w', itoa::Buffer::new().format(seconds));
}

/// Draft 12 reads `a` and `w`, and drafts 8 to 11 read `r` and `t`.
fn write_state(text: &mut Vec<u8>, decision: &Decision) {
    let [mut remaining, mut seconds] = [itoa::Buffer::new(); 2];
    let remaining = remaining.format(decision.remaining());
    let seconds = window(decision).map(|window| seconds.format(whole_seconds(window)));
    for (remaining_key, window_key) in [(b'a', b'w'), (b'r', b't')] {
        write_parameter(text, remaining_key, remaining);
        if let Some(seconds) = seconds {
            write_parameter(text, window_key, seconds);
        }
    }
}

#[inline]
fn write_parameter(text: &mut Vec<u8>, key: u8, digits: &str) {
    text.extend_from_slice(&[b';', key, b'=']);
    text.extend_from_slice(digits.as_bytes());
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
