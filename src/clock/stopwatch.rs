//! The time as one call sees it.
//!
//! An old reading is safe for an admission: what fits at an earlier time fits later too. It is not
//! safe for a refusal, since the state may have been written after the reading was taken. So each
//! reading says how late the true time could be, and a refusal that would not stand then is
//! judged again on a better one.

use super::Clock;
use crate::time::Timestamp;

#[derive(Clone, Copy)]
pub struct Reading {
    /// The time to judge by. It is not ahead of the true time.
    pub now: Timestamp,
    /// The latest that it could have been when the state was loaded.
    pub latest: Timestamp,
}

impl Reading {
    #[inline]
    pub fn exact(now: Timestamp) -> Self {
        Self { now, latest: now }
    }

    #[inline]
    pub(super) fn trailing(now: Timestamp, max_lag_nanos: u64) -> Self {
        Self {
            now,
            latest: now.plus(max_lag_nanos),
        }
    }
}

#[derive(Clone, Copy)]
enum Precision {
    /// Reuse the last reading.
    Early,
    Quick,
    Exact,
}

pub struct Stopwatch<'a> {
    clock: &'a Clock,
    precision: Precision,
    last: Timestamp,
}

impl<'a> Stopwatch<'a> {
    #[inline]
    pub fn new(clock: &'a Clock) -> Self {
        Self {
            clock,
            precision: Precision::Quick,
            last: Timestamp::EPOCH,
        }
    }

    /// Starts from a reading taken before any state is loaded.
    #[inline]
    pub fn early(clock: &'a Clock, reading: Timestamp) -> Self {
        Self {
            clock,
            precision: Precision::Early,
            last: reading,
        }
    }

    /// Call this after loading the state that it is for.
    #[inline(always)]
    pub fn read(&mut self) -> Reading {
        let mut reading = match self.precision {
            Precision::Early => Reading::trailing(self.last, u64::MAX),
            Precision::Quick => self.clock.quick(),
            Precision::Exact => Reading::exact(self.clock.exact()),
        };
        self.not_before(reading.now);
        reading.now = self.last;
        reading
    }

    pub fn read_exact(&mut self) -> Timestamp {
        self.precision = Precision::Exact;
        self.read().now
    }

    /// Makes later readings better, and dearer.
    #[inline]
    pub fn sharpen(&mut self) {
        self.precision = match self.precision {
            Precision::Early => Precision::Quick,
            Precision::Quick | Precision::Exact => Precision::Exact,
        };
    }

    /// Raises later readings to a time that is known to have passed.
    #[inline]
    pub fn not_before(&mut self, time: Timestamp) {
        self.last = self.last.max(time);
    }

    #[inline]
    pub fn last(&self) -> Timestamp {
        self.last
    }
}
