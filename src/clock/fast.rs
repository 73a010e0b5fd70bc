//! The system clock, interpolated by the time-stamp counter.
//!
//! Each thread keeps its own anchor and renews it every [`SPAN_TICKS`], so nothing is shared and
//! no error adds up. The counter's rate is underestimated on purpose: a reading trails the system
//! clock, and renewing the anchor steps forward.

use std::cell::Cell;
use std::fs;
use std::sync::LazyLock;

use super::system::SystemClock;
use crate::time::Timestamp;

/// How far a reading may trail the true time. Interpolation loses 0.3% of a span (13 us at
/// 1 GHz). The rest allows for the processor reading the counter ahead of an earlier load.
pub const MAX_LAG_NANOS: u64 = 50_000;

const SPAN_TICKS: u64 = 1 << 22;
/// A system reading that took longer was interrupted, and makes no anchor.
const MAX_READ_TICKS: u64 = SPAN_TICKS >> 10;
const RATE_FRACTION_BITS: u32 = 32;

#[derive(Clone, Copy)]
struct Anchor {
    ticks: u64,
    time: Timestamp,
    /// Nanoseconds a tick, in fixed point.
    rate: u64,
    /// How many ticks the anchor is good for: zero until the rate is known.
    span: u64,
}

thread_local! {
    static ANCHOR: Cell<Anchor> = const { Cell::new(Anchor::NONE) };
}

/// The kernel stops using the counter when it finds that cores disagree.
pub fn is_available() -> bool {
    const SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    static AVAILABLE: LazyLock<bool> = LazyLock::new(|| {
        cfg!(all(target_arch = "x86_64", target_os = "linux"))
            && fs::read_to_string(SOURCE).is_ok_and(|source| source.trim() == "tsc")
    });
    *AVAILABLE
}

#[inline(always)]
pub fn now(system: &SystemClock) -> Timestamp {
    let ticks = ticks();
    ANCHOR.get().time_at(ticks).unwrap_or_else(|| renew(system))
}

#[cold]
fn renew(system: &SystemClock) -> Timestamp {
    let (before, time, after) = (ticks(), system.now(), ticks());
    ANCHOR.set(ANCHOR.get().renewed(before, time, after));
    time
}

impl Anchor {
    const NONE: Self = Self {
        ticks: 0,
        time: Timestamp::EPOCH,
        rate: 0,
        span: 0,
    };

    #[inline(always)]
    fn time_at(self, ticks: u64) -> Option<Timestamp> {
        let elapsed = ticks.wrapping_sub(self.ticks);
        (elapsed < self.span).then(|| {
            self.time
                .plus_moment((elapsed * self.rate) >> RATE_FRACTION_BITS)
        })
    }

    /// The anchor after reading `time` from the system between two readings of the counter.
    fn renewed(self, before: u64, time: Timestamp, after: u64) -> Self {
        let elapsed = after.wrapping_sub(self.ticks);
        if after.wrapping_sub(before) > MAX_READ_TICKS || elapsed < SPAN_TICKS {
            return self;
        }
        let nanos = u128::from(time.nanos_since(self.time)) << RATE_FRACTION_BITS;
        let rate = nanos / (u128::from(elapsed) + u128::from(MAX_READ_TICKS));
        // Outside 1 to 16 GHz, the counter has jumped.
        let plausible = (1 << (RATE_FRACTION_BITS - 4)..=1 << RATE_FRACTION_BITS).contains(&rate);
        let known = plausible && self.time != Timestamp::EPOCH;
        Self {
            ticks: after,
            time,
            // Time synchronisation may slow the system clock by 0.1% before the next anchor.
            rate: (rate - rate / 1024) as u64,
            span: if known { SPAN_TICKS } else { 0 },
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
#[inline(always)]
fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(not(target_arch = "x86_64"))]
fn ticks() -> u64 {
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The true time on a machine whose counter runs at 2.5 GHz.
    fn true_time(ticks: u64) -> Timestamp {
        Timestamp::from_nanos(1_800_000_000_000_000_000 + ticks * 2 / 5)
    }

    fn renewed_at(anchor: Anchor, ticks: u64, read_ticks: u64) -> Anchor {
        anchor.renewed(ticks, true_time(ticks), ticks + read_ticks)
    }

    #[test]
    fn one_system_reading_is_not_enough_to_interpolate() {
        let anchor = renewed_at(Anchor::NONE, 10 * SPAN_TICKS, 50);
        assert_eq!(anchor.time_at(10 * SPAN_TICKS + 100), None);
    }

    #[test]
    fn interpolation_trails_the_system_by_less_than_the_stated_lag() {
        for (first_read, second_read) in [(0, MAX_READ_TICKS), (MAX_READ_TICKS, 0), (50, 50)] {
            let first = renewed_at(Anchor::NONE, SPAN_TICKS, first_read);
            let anchor = renewed_at(first, 2 * SPAN_TICKS + first_read, second_read);
            for ticks in [anchor.ticks, anchor.ticks + SPAN_TICKS - 1] {
                let time = anchor.time_at(ticks).unwrap();
                assert!(time <= true_time(ticks));
                assert!(true_time(ticks).nanos_since(time) < MAX_LAG_NANOS / 4);
            }
            assert_eq!(anchor.time_at(anchor.ticks + SPAN_TICKS), None);
            assert_eq!(anchor.time_at(anchor.ticks - 1), None);
        }
    }

    #[test]
    fn an_interrupted_reading_makes_no_anchor() {
        let first = renewed_at(Anchor::NONE, SPAN_TICKS, 50);
        let anchor = renewed_at(first, 3 * SPAN_TICKS, MAX_READ_TICKS + 1);
        assert_eq!(anchor.ticks, first.ticks);
    }

    #[test]
    fn a_counter_that_jumped_back_is_not_trusted() {
        let first = renewed_at(Anchor::NONE, 10 * SPAN_TICKS, 50);
        let anchor = first.renewed(0, true_time(12 * SPAN_TICKS), 50);
        assert_eq!(anchor.time_at(100), None);
    }
}
