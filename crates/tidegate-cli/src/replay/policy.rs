//! Builds a keyed limiter for an algorithm that is chosen at run time.

use tidegate::{Decision, FixedWindow, KeyedLimiter, LeakyBucket, ManualClock, Quota};
use tidegate::{SlidingWindowCounter, SlidingWindowLog, TokenBucket};

use crate::limit::Algorithm;

/// A quota and its options. Each algorithm takes those that apply to it.
#[derive(Clone, Copy)]
pub struct Policy {
    pub quota: Quota,
    pub interval_refill: bool,
    pub log_refused: bool,
    pub max_keys: usize,
}

impl Policy {
    pub fn limiter(&self, algorithm: Algorithm, clock: &ManualClock) -> Box<dyn AnyLimiter> {
        let quota = self.quota;
        match algorithm {
            Algorithm::TokenBucket => {
                let bucket = TokenBucket::new(quota).interval_refill(self.interval_refill);
                self.keyed(bucket, clock)
            }
            Algorithm::LeakyBucket => self.keyed(LeakyBucket::new(quota), clock),
            Algorithm::FixedWindow => self.keyed(FixedWindow::new(quota), clock),
            Algorithm::SlidingWindowCounter => self.keyed(SlidingWindowCounter::new(quota), clock),
            Algorithm::SlidingWindowLog => {
                let log = SlidingWindowLog::new(quota).log_refused(self.log_refused);
                self.keyed(log, clock)
            }
        }
    }

    fn keyed<A: tidegate::Algorithm>(
        &self,
        algorithm: A,
        clock: &ManualClock,
    ) -> Box<dyn AnyLimiter> {
        let builder = KeyedLimiter::<Box<[u8]>, A>::builder(algorithm);
        Box::new(builder.clock(clock).max_keys(self.max_keys).build())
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
