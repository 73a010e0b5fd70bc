//! Calls to a limiter, written down for the linearizability checker.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, UNIX_EPOCH};

use tidegate_model::{Call, Figures, Violation, linearize};

use super::{Setup, Shape, Subject};
use crate::hook::unobserved;
use crate::{Decision, ManualClock, Reason};

/// A whole number of every period that the tests use.
const START: Duration = Duration::from_secs(1_800_000_000);

/// A limiter, its clock, and all that has been done to them. Its own work takes no hooked step.
pub struct Recorder {
    setup: Setup,
    clock: ManualClock,
    subject: Box<dyn Subject>,
    stamps: AtomicU64,
    history: Mutex<History>,
}

/// What a [`Recorder`] saw.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// The calls that the algorithm judged.
    pub calls: Vec<Call>,
    /// The calls refused for want of room for their key.
    pub turned_away: Vec<Call>,
    clock_values: Vec<u64>,
}

impl Recorder {
    /// Records the limiter of `setup`.
    pub fn new(setup: Setup) -> Self {
        Self::wrapping(setup, |subject| subject)
    }

    /// Records whatever `wrap` makes of that limiter.
    pub fn wrapping(setup: Setup, wrap: fn(Box<dyn Subject>) -> Box<dyn Subject>) -> Self {
        let clock = ManualClock::new(UNIX_EPOCH + START);
        Self {
            setup,
            subject: wrap(setup.build(&clock)),
            clock,
            stamps: AtomicU64::new(0),
            history: Mutex::default(),
        }
    }

    /// The limiter itself.
    pub fn subject(&self) -> &dyn Subject {
        &*self.subject
    }

    /// Moves the clock. Only one thread at a time may.
    pub fn advance(&self, nanos: u64) {
        self.clock.advance(Duration::from_nanos(nanos));
        let now = self.now_ns();
        self.history.lock().unwrap().clock_values.push(now);
    }

    /// One check.
    pub fn check(&self, key: u64, cost: u64) {
        self.record(&[(key, cost)], || vec![self.subject.check(key, cost)]);
    }

    /// One batch of `(key, cost)`. Its checks are recorded as overlapping.
    pub fn check_batch(&self, requests: &[(u64, u64)]) {
        self.record(requests, || self.subject.check_batch(requests));
    }

    /// Everything so far.
    pub fn history(&self) -> History {
        self.history.lock().unwrap().clone()
    }

    /// Whether the calls so far fit some one-at-a-time order of the exact model.
    ///
    /// Figures are judged only if the clock stood still in every call. Otherwise a check may be
    /// charged at a time before that of a refusal which could not yet see it.
    pub fn linearize(&self) -> Result<(), Box<Violation>> {
        let mut history = self.history();
        if self.setup.shape == Shape::Striped {
            // It may refuse what would have fitted.
            history.calls.retain(|call| call.allowed);
        }
        if (history.calls.iter()).any(|call| call.earliest_ns != call.latest_ns) {
            (history.calls.iter_mut()).for_each(|call| call.figures = None);
        }
        linearize(&self.setup.model(), &history.calls, &history.clock_values)
    }

    fn record(&self, requests: &[(u64, u64)], run: impl FnOnce() -> Vec<Decision>) {
        let earliest_ns = self.now_ns();
        let start = self.stamps.fetch_add(1, SeqCst);
        let decisions = run();
        let end = self.stamps.fetch_add(1, SeqCst);
        let latest_ns = self.now_ns();

        assert_eq!(decisions.len(), requests.len());
        let mut history = self.history.lock().unwrap();
        for (&(key, cost), decision) in requests.iter().zip(decisions) {
            let call = Call {
                key,
                cost,
                earliest_ns,
                latest_ns,
                start,
                end,
                allowed: decision.is_allowed(),
                figures: Some(Figures {
                    remaining: decision.remaining(),
                    retry_after_ns: decision.retry_after().map(|wait| wait.as_nanos() as u64),
                }),
            };
            match decision.reason() {
                Some(Reason::TooManyKeys) => history.turned_away.push(call),
                _ => history.calls.push(call),
            }
        }
    }

    fn now_ns(&self) -> u64 {
        let mut now = UNIX_EPOCH;
        unobserved(|| now = self.clock.now());
        now.duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64
    }
}
