//! A limit on requests in flight that finds its own number. An ordinary limiter counts the places, and
//! each check hands it the learnt limit as a plan.

mod demand;
mod estimate;
mod evidence;
mod learner;
mod member;
mod round;
mod stall;
mod steering;

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use learner::Learner;
use round::Round;
use stall::Stall;

use super::Limiter;
use crate::catalog::{AlgorithmError, InFlight};
use crate::clock::Clock;
use crate::compose::{Decides, Permit, take};
use crate::decision::{Decision, Refusal};
use crate::engine::Check;
use crate::quota::Quota;

/// A limit on requests in flight that finds its own number, from how long they take and how many fail.
/// It keeps a server busy and its queue short. Its clones share the limit.
///
/// ```
/// use tidegate::AdaptiveLimiter;
///
/// # fn query() -> Result<(), ()> { Ok(()) }
/// let database = AdaptiveLimiter::new(1..=1000)?;
///
/// let mut permit = database.hold()?;
/// match query() {
///     Ok(_) => permit.succeeded(),
///     Err(_) => permit.failed(),
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// It learns when a permit has [`succeeded`](Permit::succeeded) or [`failed`](Permit::failed). One that is
/// only dropped was cancelled: it teaches nothing, or counts as a failure if the limit is crowded and it had taken far too long.
/// The [guide](crate::guide::overload) says how the limit moves.
///
/// It is a [`Limit`](crate::Limit), so it joins [groups](crate::all) and [queues](crate::Queue) as
/// [`InFlight`] does, and only by calls that return a permit:
///
/// ```compile_fail,E0080
/// use tidegate::{AdaptiveLimiter, all};
///
/// let _ = all((AdaptiveLimiter::new(1..=1000).unwrap(),)).check();
/// ```
#[derive(Clone)]
pub struct AdaptiveLimiter {
    shared: Arc<Shared>,
    is_low_priority: bool,
}

struct Shared {
    places: Limiter<InFlight>,
    learner: Learner,
    stall: Stall,
}

impl AdaptiveLimiter {
    /// A limit that stays within `bounds`, and starts at the upper one. The lower one is the burst that
    /// is always let in. It fails unless they are in order, and from one to a million.
    pub fn new(bounds: RangeInclusive<u64>) -> Result<Self, AlgorithmError> {
        // Durations need the true time, and asking the fast clock for that would slow its other users.
        Self::with_clock(bounds, Clock::system())
    }

    /// [`new`](Self::new), on the given clock.
    pub fn with_clock(
        bounds: RangeInclusive<u64>,
        clock: impl Into<Clock>,
    ) -> Result<Self, AlgorithmError> {
        let ((least, most), ceiling) = (bounds.into_inner(), Round::MOST_PLACES.into());
        if least == 0 || least > most || most > ceiling {
            return Err(AlgorithmError::bounds(least, most, ceiling));
        }
        let shared = Shared {
            places: Limiter::with_clock(InFlight::new(Quota::at_once(most)), clock),
            learner: Learner::new(least as u32, most as u32),
            stall: Stall::new(),
        };
        Ok(Self {
            shared: Arc::new(shared),
            is_low_priority: false,
        })
    }

    /// The same limit, for requests that should be refused first. They are admitted only while under two
    /// thirds of it is in use, or none.
    ///
    /// ```
    /// let server = tidegate::AdaptiveLimiter::new(3..=3)?;
    /// let _two = server.hold_n(2)?;
    /// assert!(server.low_priority().hold().is_err());
    /// assert!(server.hold().is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn low_priority(&self) -> Self {
        Self {
            is_low_priority: true,
            ..self.clone()
        }
    }

    /// Holds a place, or refuses with [`Overloaded`](crate::Reason::Overloaded). The permit borrows nothing.
    pub fn hold(&self) -> Result<Permit<Self>, Refusal> {
        self.hold_n(1)
    }

    /// [`hold`](Self::hold) for any cost. One that is above the limit of the moment, but within the upper
    /// bound, is admitted when nothing else is in flight.
    pub fn hold_n(&self, cost: u64) -> Result<Permit<Self>, Refusal> {
        let decision = self.decide(Check::hold(cost));
        // Before the clone, whose count all threads share.
        decision.to_result()?;
        take(self.clone(), decision).map(Permit)
    }

    /// The decision that `cost` would get. It changes nothing.
    pub fn peek(&self, cost: u64) -> Decision {
        self.decide(Check::peek(cost))
    }

    /// How many places it has at the moment, for requests of this priority. Requests that hang get more on top.
    pub fn limit(&self) -> u64 {
        let limit = u64::from(self.shared.learner.limit());
        match self.is_low_priority {
            true => (limit * 2 / 3).max(1),
            false => limit,
        }
    }
}

impl fmt::Debug for AdaptiveLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Learner { least, most, .. } = &self.shared.learner;
        f.debug_struct("AdaptiveLimiter")
            .field("limit", &self.limit())
            .field("bounds", &(least..=most))
            .field("is_low_priority", &self.is_low_priority)
            .finish_non_exhaustive()
    }
}
