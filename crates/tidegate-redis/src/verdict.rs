//! Works out each request's figures from the level that the script reports.
//!
//! The script alone decides what passes. It reports one level however many requests it judged, so
//! its work does not grow with them. Times and waits here are microseconds.

use std::time::Duration;

use tidegate::Decision;
use tidegate::backend::{self, Figures};

use crate::rule::{Kind, Rule};
use crate::wire::{Entry, Level, Outcome};

/// One limit's answer to one request.
#[derive(Clone, Copy)]
pub struct Verdict {
    pub fits: bool,
    pub used: u64,
    /// Zero if it fits, or never will.
    pub retry: u64,
    pub reset: u64,
    pub delay: u64,
    /// When the key was judged, by the server's clock.
    pub time: u64,
}

impl Verdict {
    /// For the request at `place` among those of one step. The first ones are the ones admitted.
    pub fn new(entry: &Entry, level: &Level, outcome: &Outcome, place: u64) -> Self {
        let (rule, cost) = (entry.rule, entry.amount as u64);
        let admitted = place < outcome.admitted;
        let mut key = Key {
            rule,
            level,
            charged: outcome.admitted.min(place + 1) * cost,
        };
        let fits = admitted || cost <= rule.capacity().saturating_sub(key.used());
        let worth_waiting = !fits && cost <= rule.capacity();
        if worth_waiting && rule.kind == Kind::LogWithRefusals {
            key.charged += cost;
        }
        let wait_until_using = |most| match key.time_using(most) {
            time if time > level.time => time.saturating_sub(outcome.now),
            _ => 0,
        };
        Self {
            fits,
            used: key.used(),
            retry: match (worth_waiting, rule.is_log()) {
                (false, _) => 0,
                (true, true) => level.fits_at.saturating_sub(outcome.now),
                (true, false) => wait_until_using(rule.capacity() - cost),
            },
            reset: wait_until_using(0),
            // The queue ahead has drained when only this request is left in it.
            delay: match admitted && cost > 0 && rule.kind == Kind::LeakyBucket {
                true => wait_until_using(cost),
                false => 0,
            },
            time: level.time,
        }
    }

    pub fn decision(&self, rule: Rule, cost: u64) -> Decision {
        let figures = Figures {
            allowed: self.fits,
            used: self.used,
            retry_after: Duration::from_micros(self.retry),
            reset_after: Duration::from_micros(self.reset),
            delay: Duration::from_micros(self.delay),
        };
        backend::decision(rule.quota, cost, figures)
    }

    /// The same verdict, `micros` later.
    pub fn aged(self, micros: u64) -> Self {
        Self {
            retry: self.retry.saturating_sub(micros),
            reset: self.reset.saturating_sub(micros),
            ..self
        }
    }
}

/// A level, and what has been charged to it since.
struct Key<'a> {
    rule: Rule,
    level: &'a Level,
    charged: u64,
}

impl Key<'_> {
    fn used(&self) -> u64 {
        let (first, second) = self.level.figures;
        let period = self.rule.period_micros();
        let part = match self.rule.kind {
            Kind::Counter => wide(second, period - self.level.time % period) / u128::from(period),
            Kind::Log | Kind::LogWithRefusals => 0,
            _ => (second > 0).into(),
        };
        first + self.charged + part as u64
    }

    /// When the key first uses at most `most`. For a log, `most` must be zero.
    fn time_using(&self, most: u64) -> u64 {
        let (count, period) = (self.rule.count(), self.rule.period_micros());
        let (first, second) = self.level.figures;
        let (first, time) = (first + self.charged, self.level.time);
        match self.rule.kind {
            Kind::TokenBucket | Kind::LeakyBucket => {
                let parts =
                    (wide(first, period) + u128::from(second)).saturating_sub(wide(most, period));
                time + parts.div_ceil(count.into()) as u64
            }
            Kind::IntervalBucket | Kind::FixedWindow => {
                (time / period + first.saturating_sub(most).div_ceil(count)) * period
            }
            Kind::Counter => {
                // The longest overlap at which a window of `count` weighs at most `room`.
                let overlap = |count: u64, room: u64| match count <= room {
                    true => period,
                    false => ((wide(room + 1, period) - 1) / u128::from(count)) as u64,
                };
                let window_end = (time / period + 1) * period;
                match most.checked_sub(first) {
                    Some(room) => window_end - overlap(second, room),
                    None => window_end + period - overlap(first, most),
                }
            }
            Kind::Log | Kind::LogWithRefusals if self.charged > 0 => time + period,
            Kind::Log | Kind::LogWithRefusals => second,
        }
    }
}

fn wide(a: u64, b: u64) -> u128 {
    u128::from(a) * u128::from(b)
}
