//! Each algorithm joined to its atomic cell.

mod log;
mod word;

use std::fmt::Debug;

use crate::algorithm::bucket::{Bucket, Flow};
use crate::algorithm::counter::Counter;
use crate::algorithm::log::Log;
use crate::algorithm::{
    FixedWindow, LeakyBucket, SlidingWindowCounter, SlidingWindowLog, TokenBucket, Verdict,
};
use crate::cell::Frozen;
use crate::clock::{Reading, Stopwatch};
use crate::map::Ledger;
use crate::quota::Quota;
use crate::time::Timestamp;

/// One of the five algorithms. The trait is sealed.
///
/// ```
/// use tidegate::{Algorithm, FixedWindow, Limiter, TokenBucket, quota};
///
/// fn first_verdict(algorithm: impl Algorithm) -> bool {
///     Limiter::new(algorithm).check().is_allowed()
/// }
///
/// assert!(first_verdict(TokenBucket::new(quota!("1/s"))));
/// assert!(first_verdict(FixedWindow::new(quota!("1/s"))));
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a rate-limiting algorithm",
    note = "wrap a quota in one, as in `TokenBucket::new(quota)`"
)]
pub trait Algorithm: Sealed + Copy + Debug + Send + Sync + 'static {}

pub trait Sealed {
    type Rule: Rule;

    /// The rule for a limiter whose life begins at `start`.
    fn rule(self, start: Timestamp) -> Self::Rule;
}

/// An algorithm, ready to run on any number of cells.
pub trait Rule: Ledger + Send + Sync + 'static {
    fn quota(&self) -> Quota;

    /// Tries once to judge `cost`, and to charge it if it fits. It reads the time after the state.
    fn attempt(
        &self,
        cell: &Self::Cell,
        cost: u64,
        read_time: impl FnOnce() -> Reading,
    ) -> Result<Verdict, Retry>;

    /// Tries until there is a verdict.
    #[inline]
    fn check(
        &self,
        cell: &Self::Cell,
        cost: u64,
        time: &mut Stopwatch<'_>,
    ) -> Result<Verdict, Frozen> {
        loop {
            match self.attempt(cell, cost, || time.read()) {
                Ok(verdict) => return Ok(verdict),
                Err(Retry::Raced) => time.repeat(),
                Err(Retry::Unsure) => time.sharpen(),
                Err(Retry::Frozen) => return Err(Frozen),
            }
        }
    }
}

/// Why an attempt came to no verdict. It has charged nothing.
pub enum Retry {
    /// Another thread changed the state, and so made progress.
    Raced,
    /// The verdict might not stand at the true time.
    Unsure,
    Frozen,
}

impl From<Frozen> for Retry {
    #[inline]
    fn from(_: Frozen) -> Self {
        Self::Frozen
    }
}

impl Algorithm for TokenBucket {}

impl Sealed for TokenBucket {
    type Rule = Bucket;

    fn rule(self, start: Timestamp) -> Bucket {
        let flow = match self.interval_refill {
            true => Flow::Interval,
            false => Flow::Continuous,
        };
        Bucket::new(self.quota, flow, start)
    }
}

impl Algorithm for LeakyBucket {}

impl Sealed for LeakyBucket {
    type Rule = Bucket;

    fn rule(self, start: Timestamp) -> Bucket {
        Bucket::new(self.quota, Flow::Queued, start)
    }
}

impl Algorithm for FixedWindow {}

impl Sealed for FixedWindow {
    type Rule = Bucket;

    fn rule(self, start: Timestamp) -> Bucket {
        Bucket::new(self.quota, Flow::Interval, start)
    }
}

impl Algorithm for SlidingWindowCounter {}

impl Sealed for SlidingWindowCounter {
    type Rule = Counter;

    fn rule(self, _start: Timestamp) -> Counter {
        Counter::new(self.quota)
    }
}

impl Algorithm for SlidingWindowLog {}

impl Sealed for SlidingWindowLog {
    type Rule = Log;

    fn rule(self, _start: Timestamp) -> Log {
        Log {
            quota: self.quota,
            log_refused: self.log_refused,
        }
    }
}
