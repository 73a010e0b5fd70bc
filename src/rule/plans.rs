//! The first quotas that an adjustable limiter meets, numbered. A server has a few plans and many
//! keys, so a key can name its plan by that number, and needs no copy of it.

use std::array;

use super::Rule;
use crate::cell::PointerCell;
use crate::quota::Quota;
use crate::reclaim::{Bulk, Guard};
use crate::tuning::SHARED_PLANS;

/// Filled in order. A place keeps its rule for the limiter's life.
pub struct Plans<R: Rule>([PointerCell<Box<R>>; SHARED_PLANS]);

impl<R: Rule> Plans<R> {
    pub fn new() -> Self {
        Self(array::from_fn(|_| PointerCell::default()))
    }

    /// `number` came from `number_of`.
    #[inline(always)]
    pub fn get<'a>(&'a self, number: usize, guard: Guard<'a>) -> &'a R {
        let rule = self.0[number % SHARED_PLANS].inspect(guard).get();
        rule.expect("a plan is in place before its number is")
    }

    /// The number of `quota`, whose `rule` is added if it is new. `None` if every place is taken.
    pub fn number_of(&self, quota: Quota, rule: impl Fn() -> R, guard: Guard<'_>) -> Option<usize> {
        self.0.iter().position(|place| {
            loop {
                let loaded = place.inspect(guard);
                match loaded.get() {
                    Some(held) => return held.quota(None, guard) == quota,
                    None => loaded.replace(Box::new(rule()), Bulk::Small),
                };
            }
        })
    }
}
