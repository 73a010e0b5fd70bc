//! The operating system's monotonic clock, set against the wall clock once.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use crate::time::{Timestamp, saturating_nanos};

#[derive(Debug)]
pub struct SystemClock {
    wall: Timestamp,
    start: Instant,
}

impl SystemClock {
    /// May wait for another thread's first call, so checks use a reference taken beforehand.
    pub fn get() -> &'static Self {
        static CLOCK: LazyLock<SystemClock> = LazyLock::new(|| SystemClock {
            wall: Timestamp::from_system(SystemTime::now()),
            start: Instant::now(),
        });
        &CLOCK
    }

    #[inline]
    pub fn now(&self) -> Timestamp {
        self.wall.plus(saturating_nanos(self.start.elapsed()))
    }
}
