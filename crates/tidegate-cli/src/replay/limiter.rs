//! The limiters that a replay runs.

use tidegate::{Decision, KeyedLimiter, ManualClock};

use crate::limit::Build;

pub struct Builder {
    pub clock: ManualClock,
    pub max_keys: usize,
}

impl Build for &Builder {
    type Limiter = Box<dyn AnyLimiter>;

    fn build(self, algorithm: impl tidegate::Algorithm) -> Self::Limiter {
        let builder = KeyedLimiter::<Box<[u8]>, _>::builder(algorithm);
        Box::new(builder.clock(&self.clock).max_keys(self.max_keys).build())
    }
}

/// A keyed limiter of any algorithm.
pub trait AnyLimiter {
    fn decide(&self, key: &[u8], cost: u64) -> Decision;
    fn dropped(&self) -> u64;
}

impl<A: tidegate::Algorithm> AnyLimiter for KeyedLimiter<Box<[u8]>, A> {
    fn decide(&self, key: &[u8], cost: u64) -> Decision {
        self.check_n(key, cost)
    }

    fn dropped(&self) -> u64 {
        self.dropped_keys()
    }
}
