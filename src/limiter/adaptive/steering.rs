//! How each round moves the limit.
//!
//! Once a server is busy, more requests in flight only lengthen its queue, and the mean duration grows in
//! proportion. So scaling the limit by `target / mean` brings the mean to the target in one step. The
//! target is a multiple of the *baseline*, the mean with no queue, which leaves a short queue to keep the
//! server busy.
//!
//! A server that is always busy never shows its baseline. So a *probe* lowers the limit step by step until
//! throughput falls, which shows that the queue is gone. One runs now and then, and whenever the mean is far
//! from the target, since a longer queue and slower work look alike until then. A lull in the
//! arrivals calls a probe off, but not two in a row.

use std::mem;

use super::estimate::{Estimate, Phase, SURPRISE, TOLERATED_FAILURES};
use super::evidence::SLACK;
use super::round::Round;

/// What each step of a probe leaves of the requests that the server can do at once. Three must go to two, not one.
const PROBE_STEP: f32 = 2.0 / 3.0;
/// What an idle server's limit has on top of a multiple of its use.
const SPARE_PLACES: f32 = 16.0;
const ROUNDS_BETWEEN_PROBES: u8 = 40;
/// The most failures that can ever be taken as usual.
const MOST_USUAL_FAILURES: f32 = 0.5;
/// For so many rounds after failures, the limit rises slowly. They give no warning, as a queue does.
const WARY_ROUNDS: u8 = 32;
const WARY_GROWTH: f32 = 1.03;

impl Estimate {
    /// The estimate after a round that it can judge, with its limit from `least` to `most`.
    pub fn after(mut self, round: Round, least: u32, most: u32) -> Self {
        if self.is_settling {
            self.is_settling = false;
            return self;
        }
        let excess = self.excess_failures(round);
        let is_failing = excess > TOLERATED_FAILURES;
        if round.failure_share() < self.usual_failures / 2.0 {
            self.usual_failures += excess / 8.0;
        }
        let (old, was_filled) = (self.limit as f32, mem::take(&mut self.was_filled));
        let wanted = match self.phase {
            _ if is_failing => self.back_off(round, excess),
            Phase::Starting | Phase::Doubting => self.start(round),
            _ if self.is_other_work(round) => self.adopt(round),
            Phase::Probing => self.probe(round, least),
            Phase::Steady if self.is_recovering(round) => self.recover(round),
            // Something else may cap the queue below the limit, as HTTP/2 caps a connection's streams.
            Phase::Steady if round.is_crowded() || self.is_slow(round) => self.steer(round),
            Phase::Steady => self.idle(round, was_filled),
        };
        self.wary_for = self.wary_for.saturating_sub((!is_failing).into());
        self.limit = (wanted.round() as u32).clamp(least, most);
        let is_leap = round.is_crowded() && (self.limit as f32 - old).abs() > old / 4.0;
        self.is_settling = self.phase == Phase::Probing || is_leap || is_failing;
        self
    }

    /// The requests a second that the server is thought to manage, if a probe is under way that a lull would end.
    pub fn probed_capacity(self) -> Option<f32> {
        (self.phase == Phase::Probing && !self.owes_probe)
            .then(|| self.best_rate.max(self.limit as f32 / self.baseline))
    }

    /// The estimate once a lull has ended its probe.
    pub fn called_off(self, capacity: f32, most: u32) -> Self {
        Self {
            limit: ((capacity * self.target()).ceil() as u32).clamp(self.limit, most),
            phase: Phase::Steady,
            probe_in: 3,
            owes_probe: true,
            is_settling: true,
            ..self
        }
    }

    fn is_slow(self, round: Round) -> bool {
        round.mean() > self.target() * SURPRISE
    }

    /// Cuts far enough to end the failures if the load causes them. So those that outlast a cut become usual.
    fn back_off(&mut self, round: Round, excess: f32) -> f32 {
        if self.wary_for == WARY_ROUNDS {
            self.usual_failures = (self.usual_failures + excess / 2.0).min(MOST_USUAL_FAILURES);
        }
        self.wary_for = WARY_ROUNDS;
        if self.phase == Phase::Probing {
            self.phase = Phase::Steady;
        }
        let cut = (self.used(round) * (1.0 - excess - TOLERATED_FAILURES / 2.0).max(0.25)).floor();
        match round.is_crowded() {
            true => cut,
            // One client's failures on an idle server must not shut the others out.
            false => cut.max(SPARE_PLACES.min(self.limit as f32)),
        }
    }

    fn recover(self, round: Round) -> f32 {
        let limit = self.limit as f32;
        (limit * WARY_GROWTH).ceil().min(headroom(round)).max(limit)
    }

    fn start(&mut self, round: Round) -> f32 {
        if self.baseline == 0.0 {
            self.baseline = round.mean();
            return self.limit as f32;
        }
        if self.is_swamped(round) {
            // The queue has been growing, so it is longer than the mean shows.
            return self.begin_probe(0.0, self.used(round) / 8.0);
        }
        if self.phase == Phase::Starting && self.is_slow(round) && !self.is_other_work(round) {
            self.phase = Phase::Doubting;
        } else {
            (self.phase, self.baseline, self.probe_in) = (Phase::Steady, round.mean(), 1);
            self.note_spread(round);
        }
        headroom(round)
    }

    /// As when real requests follow hours of health checks. A probe would refuse them for nothing.
    fn adopt(&mut self, round: Round) -> f32 {
        (self.phase, self.baseline, self.probe_in) = (Phase::Steady, round.mean(), 1);
        (2.0 * self.used(round)).max(self.limit as f32)
    }

    /// For a round with little or no queue.
    fn note_spread(&mut self, round: Round) {
        self.spread = round.spread().clamp(self.spread / 2.0, self.spread * 2.0);
    }

    /// The limit is hardly in use, so the round shows the baseline, and gives no cause to refuse anyone.
    fn idle(&mut self, round: Round, was_filled: bool) -> f32 {
        let (limit, mean) = (self.limit as f32, round.mean());
        self.baseline += match mean > self.baseline {
            // Slowly, or a queue that grows slowly would pass for slower work.
            true => (mean.min(self.target()) - self.baseline) / 32.0,
            false => (mean - self.baseline) / 4.0,
        };
        // A baseline that has drifted is checked early in the next overload.
        (self.probe_in, self.owes_probe) = (self.probe_in.min(3), false);
        self.note_spread(round);
        // A burst may be the start of a flood, so it earns more room only if the next round is calm.
        self.was_filled = 2 * round.peak > self.limit;
        let step = 1.25 * limit + SPARE_PLACES;
        match headroom(round) {
            _ if mean > self.target() => limit,
            _ if was_filled => step,
            _ if self.was_filled => limit,
            wanted if wanted < limit => (limit + (wanted - limit) / 32.0).floor(),
            wanted => wanted.min(step),
        }
    }

    fn steer(&mut self, round: Round) -> f32 {
        if round.mean() * SURPRISE < self.baseline {
            self.baseline = round.mean();
        }
        let (used, scale) = (self.used(round), self.target() / round.mean());
        if self.is_slow(round) {
            // The server has changed during the round, so its rate is nothing to compare with.
            return self.begin_probe(0.0, self.step_down(round));
        }
        // Fewer places than the server last had use for are no queue, so the work may have become slower.
        let is_starving = scale < 1.0 && used * scale < self.best_rate * self.baseline;
        if is_starving || scale < SURPRISE && self.probe_in == 0 {
            let at_once = self.rate(round) * self.baseline;
            return self.begin_probe(self.rate(round), at_once * PROBE_STEP);
        }
        self.probe_in = match scale < SURPRISE {
            true => self.probe_in - 1,
            // Quicker requests may mean a lower baseline, so it is checked once the limit has caught up.
            false => 1,
        };
        match scale < 1.0 {
            true => used * scale,
            false => (used * scale.min(2.0)).max(self.limit as f32),
        }
    }

    fn begin_probe(&mut self, rate: f32, limit: f32) -> f32 {
        (self.phase, self.best_rate) = (Phase::Probing, rate);
        limit
    }

    /// No more than halves, unless the mean is far too long. The work may only have become slower.
    fn step_down(self, round: Round) -> f32 {
        let scale = self.target() / round.mean();
        let deepest = (2.0 * scale).clamp(0.25, 0.5);
        (self.used(round) * scale.max(deepest).min(PROBE_STEP)).floor()
    }

    fn probe(&mut self, round: Round, least: u32) -> f32 {
        let (mean, is_busy) = (round.mean(), self.is_busy(round));
        // The best of several noisy rates is likely to be too high.
        self.best_rate = (self.best_rate).max(self.rate(round) * (1.0 - self.error(round) / 2.0));
        if !self.is_full(round) || is_busy && self.limit > least {
            return self.step_down(round);
        }
        (self.probe_in, self.owes_probe) = (ROUNDS_BETWEEN_PROBES, false);
        // A server that changed during the probe can fake a rise, so a large one is not trusted far.
        if mean > self.baseline * SURPRISE {
            self.probe_in /= 4;
            self.best_rate = self.best_rate.min(self.rate(round) / SLACK);
        }
        (self.phase, self.baseline) = (Phase::Steady, mean);
        self.note_spread(round);
        self.best_rate * self.target()
    }
}

/// Enough for chance bursts, and little enough that a sudden flood cannot build a long queue.
fn headroom(round: Round) -> f32 {
    3.0 * round.peak as f32 + SPARE_PLACES
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Eight workers. The work is too little over the target to be a surprise, and no cut makes it quicker.
    #[test]
    fn work_that_has_slowed_just_after_a_probe_does_not_starve_the_server() {
        let mut estimate = Estimate {
            baseline: 0.05,
            best_rate: 160.0,
            spread: 1.0,
            phase: Phase::Steady,
            probe_in: ROUNDS_BETWEEN_PROBES,
            ..Estimate::starting_at(8)
        };
        let limits = Vec::from_iter((0..8).map(|_| {
            let limit = estimate.limit;
            let seconds = Some(0.105 * limit.max(8) as f32 / 8.0);
            let round = (0..64).fold(Round::default(), |it, _| it.with(seconds, limit, limit));
            estimate = estimate.after(round, 1, 1000);
            estimate.limit
        }));
        assert_eq!(limits.last(), Some(&14), "{limits:?}");
    }
}
