//! Many keys in one call.

use std::hash::Hash;

use super::KeyedLimiter;
use crate::clock::Reading;
use crate::decision::Decision;
use crate::map::{KeyRef, Lookup};
use crate::rule::{Algorithm, Request, Rule};
use crate::sync;

/// More would hold a pin for longer, and prefetch no better.
const RUN: usize = 64;

impl<K: Hash + Eq + Send + Sync + 'static, A: Algorithm> KeyedLimiter<K, A> {
    /// Checks each `(key, cost)` in order, and passes each decision to `each`. The verdicts are
    /// those of checking them one by one.
    ///
    /// It is several times faster than that on a large map, because the keys' memory is fetched
    /// together, and each run of 64 shares one pin and one reading of the clock. Keep `each` quick,
    /// as no memory is freed while a run is under way.
    ///
    /// ```
    /// use tidegate::{KeyedLimiter, TokenBucket, quota};
    ///
    /// let limiter: KeyedLimiter<u32, _> = KeyedLimiter::new(TokenBucket::new(quota!("1/h")));
    /// let mut verdicts = Vec::new();
    /// limiter.check_batch([7, 8, 7].iter().map(|id| (id, 1)), |decision| {
    ///     verdicts.push(decision.is_allowed());
    /// });
    /// assert_eq!(verdicts, [true, true, false]);
    /// ```
    #[inline]
    pub fn check_batch<'k, Q: KeyRef<K> + ?Sized>(
        &self,
        requests: impl IntoIterator<Item = (&'k Q, u64)>,
        mut each: impl FnMut(Decision),
    ) {
        let mut requests = requests.into_iter();
        let mut run: [Option<(Lookup<'k, Q>, u64)>; RUN] = [None; RUN];
        loop {
            let guard = sync::pin();
            let mut len = 0;
            for (place, (key, cost)) in run.iter_mut().zip(&mut requests) {
                let lookup = self.map.lookup(key);
                self.map.prefetch(lookup, &guard);
                *place = Some((lookup, cost));
                len += 1;
            }
            let mut now = self.clock.quick().now;
            for &(lookup, cost) in run[..len].iter().flatten() {
                let request = Request::check(cost);
                let attempt =
                    |cell| (self.map.ledger()).attempt(cell, request, || Reading::early(now));
                if let Some(Ok(verdict)) = self.map.find(lookup, &guard).map(attempt) {
                    each(Decision::new(cost, verdict));
                } else {
                    let outcome;
                    (outcome, now) = self.decide_thoroughly(lookup.key, request, &guard);
                    each(self.decision(request, outcome));
                }
            }
            self.map.sweep_if_due(now, &guard);
            if len < RUN {
                return;
            }
        }
    }
}
