//! A request's time.

use std::fmt;
use std::time::{Duration, SystemTime};

use jiff::{SignedDuration, Timestamp};

/// Nanoseconds since the Unix epoch, within the range that a limiter's clock holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(u64);

impl Time {
    /// `None` before 1970 and after April 2262.
    pub fn from_unix_nanos(nanos: i128) -> Option<Self> {
        let nanos = i64::try_from(nanos).ok()?;
        u64::try_from(nanos).ok().map(Self)
    }

    /// How long after `earlier` this is: zero if it is not later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        Self::UNIX_EPOCH + Duration::from_nanos(time.0)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (Timestamp::UNIX_EPOCH + SignedDuration::from_nanos(self.0.cast_signed())).fmt(f)
    }
}

impl serde::Serialize for Time {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
