//! Runs a script of requests through a real limiter and the model, and compares every answer.
//!
//! Steps are relative to the last answer, since random times and costs would never hit an edge.

use std::collections::BTreeMap;

use tidegate::{Decision, ManualClock, Reason, WhenFull};
use tidegate_model::{Algorithm, Limit, Model, Outcome};

use super::{Keyed, LIFE, capped, clock_at, keyed, outcome, single, time};

/// How the clock moves before a request. An `i8` is an offset in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub enum Move {
    Stay,
    Forward(u64),
    Back(u64),
    /// Forward by this many 256ths of a period.
    PartOfPeriod(u16),
    ToRetry(i8),
    ToReset(i8),
    ToWindowEdge(i8),
    /// To one period after the request this many steps ago.
    ToExpiry(u8, i8),
}

/// What a request costs. An `i8` is an offset.
#[derive(Clone, Copy, Debug)]
pub enum Cost {
    Exactly(u64),
    SameAgain,
    Remaining(i8),
    Capacity(i8),
    /// This many 256ths of the capacity.
    PartOfCapacity(u8),
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub clock: Move,
    pub key: u8,
    pub cost: Cost,
}

#[derive(Clone, Debug)]
pub struct Script {
    pub algorithm: Algorithm,
    pub limit: Limit,
    pub start: u64,
    pub steps: Vec<Step>,
}

impl Script {
    /// Sends every step to one `Limiter`, and to one key of a `KeyedLimiter`.
    pub fn run_on_one_key(&self) {
        let mut run = Run::new(self);
        let single = single(self.algorithm, self.limit, &run.clock);
        let keyed = keyed::<u64>(self.algorithm, self.limit, &run.clock);
        for step in &self.steps {
            let cost = run.prepare(&Step { key: 0, ..*step });
            let expected = run.expect(0, cost);
            run.compare(single(cost), expected);
            run.compare(keyed.check_n(&0, cost), expected);
        }
    }

    /// Sends every step to a limiter that holds only a few keys, all in one shard.
    pub fn run_with_cap(&self, max_keys: usize, when_full: WhenFull) {
        let mut run = Run::new(self);
        let strict = matches!(when_full, WhenFull::RefuseNewKeys);
        let limiter = capped::<u64>(self.algorithm, self.limit, &run.clock, max_keys, when_full);
        for step in &self.steps {
            let cost = run.prepare(step);
            let key = step.key.into();
            let (owing, dropped_before) = (run.debts(), limiter.dropped_keys());
            let decision = limiter.check_n(&key, cost);
            let dropped = limiter.dropped_keys() - dropped_before;
            let needs_room =
                (1..=run.fresh.capacity()).contains(&cost) && !owing.contains_key(&key);
            let has_no_room = needs_room && owing.len() >= max_keys;

            if strict && has_no_room {
                assert_eq!(
                    decision.reason(),
                    Some(Reason::TooManyKeys),
                    "{}",
                    run.place()
                );
                assert!(!decision.is_allowed());
            } else {
                let expected = run.expect(key, cost);
                run.compare(decision, expected);
            }
            if dropped > 0 {
                assert!(
                    has_no_room && !strict,
                    "dropped a key needlessly, {}",
                    run.place()
                );
                run.forget_dropped(&*limiter, &owing, dropped);
            }
            assert!(limiter.len() >= run.debts().len(), "{}", run.place());
            assert!(
                limiter.len() <= max_keys + max_keys.div_ceil(8),
                "{}",
                run.place()
            );
        }
    }
}

/// A script part of the way through: its clock, and a plain map of what each key should be.
struct Run<'a> {
    script: &'a Script,
    clock: ManualClock,
    now: u64,
    request_times: Vec<u64>,
    last_cost: u64,
    last_outcome: Option<Outcome>,
    fresh: Model,
    models: BTreeMap<u64, Model>,
}

impl<'a> Run<'a> {
    fn new(script: &'a Script) -> Self {
        Self {
            script,
            clock: clock_at(script.start),
            now: script.start,
            request_times: Vec::new(),
            last_cost: 1,
            last_outcome: None,
            fresh: Model::new(script.algorithm, script.limit),
            models: BTreeMap::new(),
        }
    }

    /// Moves the clock, and returns the step's cost.
    fn prepare(&mut self, step: &Step) -> u64 {
        let target = self.target(step.clock).min(self.script.start + LIFE);
        self.clock.set(time(target));
        self.now = self.now.max(target);
        self.request_times.push(self.now);

        let model = self.models.get(&step.key.into()).unwrap_or(&self.fresh);
        self.last_cost = match step.cost {
            Cost::Exactly(cost) => cost,
            Cost::SameAgain => self.last_cost,
            Cost::Remaining(by) => nudge(model.remaining_at(self.now), by),
            Cost::Capacity(by) => nudge(model.capacity(), by),
            Cost::PartOfCapacity(parts) => (model.capacity() * u64::from(parts)).div_ceil(256),
        };
        self.last_cost
    }

    fn target(&self, clock: Move) -> u64 {
        let (now, period, last) = (self.now, self.script.limit.period_ns, self.last_outcome);
        match clock {
            Move::Stay => now,
            Move::Forward(ns) => now.saturating_add(ns),
            Move::Back(ns) => now.saturating_sub(ns),
            Move::PartOfPeriod(parts) => now.saturating_add((period / 256) * u64::from(parts)),
            Move::ToRetry(by) => nudge(now + last.and_then(|o| o.retry_after_ns).unwrap_or(0), by),
            Move::ToReset(by) => nudge(now + last.map_or(0, |o| o.reset_after_ns), by),
            Move::ToWindowEdge(by) => nudge((now + 1).next_multiple_of(period), by),
            Move::ToExpiry(ago, by) => nudge(
                self.request_times
                    .iter()
                    .nth_back(ago.into())
                    .unwrap_or(&now)
                    + period,
                by,
            ),
        }
    }

    fn expect(&mut self, key: u64, cost: u64) -> Outcome {
        let model = self.models.entry(key).or_insert_with(|| self.fresh.clone());
        *self.last_outcome.insert(model.check(self.now, cost))
    }

    fn compare(&self, decision: Decision, expected: Outcome) {
        assert_eq!(outcome(decision), expected, "{}", self.place());
        let reason = match expected {
            Outcome { allowed: true, .. } => None,
            Outcome {
                retry_after_ns: None,
                ..
            } => Some(Reason::CostAboveCapacity),
            _ => Some(Reason::OverLimit),
        };
        assert_eq!(decision.reason(), reason, "{}", self.place());
    }

    /// What each key that is not fully recovered owes.
    fn debts(&self) -> BTreeMap<u64, u64> {
        let debt = |model: &Model| model.capacity() - model.remaining_at(self.now);
        let debts = self.models.iter().map(|(&key, model)| (key, debt(model)));
        debts.filter(|&(_, debt)| debt > 0).collect()
    }

    /// Finds the keys that started afresh, and checks that they were counted and owed least.
    fn forget_dropped(&mut self, limiter: &dyn Keyed<u64>, owing: &BTreeMap<u64, u64>, count: u64) {
        let is_fresh = |key| limiter.check_n(key, 0).remaining() == self.fresh.capacity();
        let (dropped, kept): (BTreeMap<u64, u64>, BTreeMap<u64, u64>) =
            owing.iter().partition(|(key, _)| is_fresh(*key));
        assert_eq!(dropped.len() as u64, count, "{}", self.place());
        let most_dropped = dropped.values().max();
        assert!(
            kept.values().all(|debt| Some(debt) >= most_dropped),
            "{dropped:?} but {kept:?}"
        );
        self.models.retain(|key, _| !dropped.contains_key(key));
    }

    fn place(&self) -> String {
        let Script {
            algorithm, limit, ..
        } = self.script;
        let (step, cost, now) = (self.request_times.len(), self.last_cost, self.now);
        format!("{algorithm:?} {limit:?}: step {step} costs {cost} at {now}")
    }
}

fn nudge(value: u64, by: i8) -> u64 {
    value.saturating_add_signed(by.into())
}
