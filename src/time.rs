//! Points in time.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Whole nanoseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(u64);

impl Timestamp {
    pub const EPOCH: Self = Self(0);
    /// In the year 2262. It leaves a `u64` room to add any period or wait.
    pub const MAX: Self = Self(i64::MAX as u64);

    #[inline]
    pub fn from_nanos(nanos: u64) -> Self {
        Self(nanos.min(Self::MAX.0))
    }

    #[inline]
    pub fn nanos(self) -> u64 {
        self.0
    }

    #[inline]
    pub fn plus(self, nanos: u64) -> Self {
        Self::from_nanos(self.0.saturating_add(nanos))
    }

    /// For a span of under a second, which cannot overflow and so is not checked.
    #[inline]
    pub fn plus_moment(self, nanos: u64) -> Self {
        Self(self.0 + nanos)
    }

    #[inline]
    pub fn minus(self, nanos: u64) -> Self {
        Self(self.0.saturating_sub(nanos))
    }

    /// Zero if `earlier` is in fact later.
    #[inline]
    pub fn nanos_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    pub fn from_system(time: SystemTime) -> Self {
        Self::from_nanos(time.duration_since(UNIX_EPOCH).map_or(0, saturating_nanos))
    }

    pub fn to_system(self) -> SystemTime {
        UNIX_EPOCH + Duration::from_nanos(self.0)
    }
}

#[inline]
pub fn saturating_nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}
