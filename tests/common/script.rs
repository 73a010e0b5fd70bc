//! A script of calls, to be run through real limiters and the model with every answer compared.
//!
//! Steps are relative to the last answer, since random times and costs would never hit an edge.

use tidegate::WhenFull;
use tidegate_model::{Algorithm, Limit};

use super::lane::Lane;
use super::run::Run;
use super::subject::Shape;
use super::{END_OF_TIME, LIFE, YEAR, clock_at};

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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ask {
    Check,
    Peek,
    /// A check that keeps its receipt, where it can be settled.
    Take,
}

/// What a step does with its key and its cost. An index wraps around.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    Check,
    Peek,
    Take,
    /// Asks together with two more keys, which need not differ. Under a cap, it asks alone.
    Group(Ask, [(u8, Cost); 2]),
    /// Gives back a receipt, counted from the newest.
    Refund(u8),
    /// Settles every part of a receipt at the step's cost.
    Settle(u8),
    Reset,
    /// Gives the key's limiter one of the script's quotas.
    SetQuota(u8),
    /// Has the key checked under one of the script's quotas from now on, or under none.
    SetPlan(Option<u8>),
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub clock: Move,
    pub key: u8,
    pub cost: Cost,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub struct Script {
    pub algorithm: Algorithm,
    pub limit: Limit,
    /// Other quotas to change to. With any, the limiter is `Adjustable`.
    pub plans: Vec<Limit>,
    pub start: u64,
    pub steps: Vec<Step>,
}

impl Script {
    /// Runs on a `Limiter`, and then on a `KeyedLimiter`.
    pub fn run_on_one_key(&self) {
        self.run(Shape::Single, &[]);
        self.run(Shape::Keyed(None), &[]);
    }

    /// Runs on a limiter that holds only a few keys, all in one shard.
    pub fn run_with_cap(&self, max_keys: usize, when_full: WhenFull) {
        self.run(Shape::Keyed(Some((max_keys, when_full))), &[]);
    }

    /// Deals the keys out among the script's limiter, another keyed one and a `Limiter`.
    pub fn run_in_groups(&self, [keyed, single]: [(Algorithm, Limit); 2]) {
        let partners = [(Shape::Keyed(None), keyed), (Shape::Single, single)];
        self.run(Shape::Keyed(None), &partners);
    }

    fn run(&self, shape: Shape, partners: &[(Shape, (Algorithm, Limit))]) {
        // A surplus can last two refills of 50 years, and is cut short where the clock ends.
        let start = match self.plans.is_empty() {
            true => self.start,
            false => self.start.min(END_OF_TIME - LIFE - 101 * YEAR),
        };
        let clock = clock_at(start);
        let quotas = [&[self.limit], &self.plans[..]].concat();
        let mut lanes = vec![Lane::new(shape, self.algorithm, quotas, &clock)];
        for &(shape, (algorithm, limit)) in partners {
            lanes.push(Lane::new(shape, algorithm, vec![limit], &clock));
        }
        let mut run = Run::new(start, clock, lanes);
        self.steps.iter().for_each(|step| run.take(step));
    }
}
