//! Decisions, under the names that HTTP gives them.

use std::borrow::Cow;
use std::time::Duration;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use smallvec::SmallVec;
use tidegate::{Decision, GroupDecision};

const DEFAULT_NAME: &str = "default";
const ESCAPED: &AsciiSet = &CONTROLS.add(b'"').add(b'\\');

/// What the limits said of one request: a decision for each, under the name of its *policy*. It is
/// made from a [`Decision`] or a [`GroupDecision`], and needs no tower.
///
/// ```
/// use tidegate::{Limiter, TokenBucket, quota};
/// use tidegate_tower::Verdict;
///
/// let limiter = Limiter::new(TokenBucket::new(quota!("60/h")));
/// let verdict = Verdict::from(limiter.check()).named(["search"]);
///
/// let mut headers = http::HeaderMap::new();
/// verdict.write_headers(&mut headers);
/// assert_eq!(headers["ratelimit-policy"], r#""search";q=60;w=3600"#);
/// assert_eq!(headers["ratelimit"], r#""search";a=59;w=60;r=59;t=60"#);
/// ```
#[derive(Clone, Debug)]
#[must_use = "the request may have been refused"]
pub struct Verdict {
    pub(crate) policies: SmallVec<[Policy; 1]>,
    is_named: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Policy {
    /// Needs no escape in a header's string or in JSON's, and differs from the verdict's others.
    pub name: Cow<'static, str>,
    pub decision: Decision,
}

impl Verdict {
    #[inline]
    fn unnamed(policies: SmallVec<[Policy; 1]>) -> Self {
        let is_named = false;
        Self { policies, is_named }
    }

    /// No limit applies. The request passes, and its response gets no headers.
    pub fn exempt() -> Self {
        Self::unnamed(SmallVec::new())
    }

    /// Names the policies, in order. They are otherwise `default`, `default-2` and so on.
    ///
    /// Clients see the names, and they label metrics, so use a fixed few. Quotes, backslashes and
    /// all but printable ASCII are percent-encoded. A repeated name gets a number.
    pub fn named(mut self, names: impl IntoIterator<Item = impl Into<Cow<'static, str>>>) -> Self {
        for (policy, name) in self.policies.iter_mut().zip(names) {
            policy.name = encoded(name.into());
        }
        self.is_named = true;
        self.avoiding(|_| false)
    }

    /// Whether the request may go ahead.
    pub fn is_allowed(&self) -> bool {
        self.violated().next().is_none()
    }

    /// The longest wait among the policies that refused. `None` when the request was allowed, and
    /// when no wait will help.
    pub fn retry_after(&self) -> Option<Duration> {
        let waits = self.violated().map(|policy| policy.decision.retry_after());
        waits.max_by_key(|wait| wait.unwrap_or(Duration::MAX))?
    }

    /// The longest of the policies' [delays](Decision::delay).
    pub fn delay(&self) -> Duration {
        let delays = self.policies.iter().map(|policy| policy.decision.delay());
        delays.max().unwrap_or_default()
    }

    /// Each policy's name and decision, in order.
    pub fn policies(&self) -> impl Iterator<Item = (&str, Decision)> {
        (self.policies.iter()).map(|policy| (&*policy.name, policy.decision))
    }

    pub(crate) fn violated(&self) -> impl Iterator<Item = &Policy> {
        (self.policies.iter()).filter(|policy| !policy.decision.is_allowed())
    }

    /// Gives `name` to the policies of a verdict that has not been named.
    #[allow(clippy::ptr_arg, reason = "cloning a borrowed name allocates nothing")]
    pub(crate) fn or_named(self, name: &Cow<'static, str>) -> Self {
        match self.is_named {
            true => self,
            false => self.named(std::iter::repeat_with(|| name.clone())),
        }
    }

    /// Numbers each name that is taken, or that an earlier policy has. Letter case does not count.
    pub(crate) fn avoiding(mut self, is_taken: impl Fn(&str) -> bool) -> Self {
        for index in 0..self.policies.len() {
            let (earlier, rest) = self.policies.split_at_mut(index);
            let is_free = |name: &str| {
                !is_taken(name)
                    && !(earlier.iter()).any(|each| each.name.eq_ignore_ascii_case(name))
            };
            let name = &mut rest[0].name;
            if !is_free(name) {
                let mut numbered = (2_u64..).map(|number| format!("{name}-{number}"));
                let free = numbered.find(|name| is_free(name));
                *name = free.expect("there are more numbers than names").into();
            }
        }
        self
    }
}

fn encoded(name: Cow<'static, str>) -> Cow<'static, str> {
    match utf8_percent_encode(&name, ESCAPED).into() {
        Cow::Owned(encoded) => encoded.into(),
        // A name of one escaped byte is borrowed too, from a table.
        Cow::Borrowed(encoded) if encoded != name => encoded.to_owned().into(),
        Cow::Borrowed(_) => name,
    }
}

impl From<Decision> for Policy {
    #[inline]
    fn from(decision: Decision) -> Self {
        let name = Cow::Borrowed(DEFAULT_NAME);
        Self { name, decision }
    }
}

impl From<Decision> for Verdict {
    #[inline]
    fn from(decision: Decision) -> Self {
        Self::unnamed(SmallVec::from_buf([decision.into()]))
    }
}

impl<D: AsRef<[Decision]>> From<GroupDecision<D>> for Verdict {
    fn from(group: GroupDecision<D>) -> Self {
        let numbered = |(number, &decision)| match number {
            1_usize => Policy::from(decision),
            _ => Policy {
                name: format!("{DEFAULT_NAME}-{number}").into(),
                decision,
            },
        };
        let policies = (1..).zip(group.decisions()).map(numbered).collect();
        Self::unnamed(policies)
    }
}
