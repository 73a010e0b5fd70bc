//! A linearizability checker for recorded calls.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;

use crate::Model;

/// One finished check, as its caller saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// Which key was checked.
    pub key: u64,
    /// The cost asked for.
    pub cost: u64,
    /// The limiter's clock just before the call.
    pub earliest_ns: u64,
    /// The limiter's clock just after the call.
    pub latest_ns: u64,
    /// A stamp taken before the call. It follows every call whose `end` is lower.
    pub start: u64,
    /// A stamp taken after the call.
    pub end: u64,
    /// The verdict given.
    pub allowed: bool,
    /// The figures given, or `None` to judge the verdict alone.
    pub figures: Option<Figures>,
}

/// The figures of a decision, which in a race may err only on the cautious side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Figures {
    /// May be too low, never too high.
    pub remaining: u64,
    /// May be too long, never too short, and is absent exactly when the model's is.
    pub retry_after_ns: Option<u64>,
}

/// A key whose calls fit no order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The key at fault.
    pub key: u64,
    /// How many of its calls the longest partial order explains.
    pub explained: usize,
    /// The key at the end of that order.
    pub model: Model,
    /// The calls that could have come next. None of them fits.
    pub stuck_on: Vec<Call>,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            key,
            explained,
            model,
            stuck_on,
        } = self;
        write!(
            f,
            "key {key} fits no order: {explained} calls lead to {model:?}, then none of"
        )?;
        stuck_on
            .iter()
            .try_for_each(|call| write!(f, "\n  {call:?}"))
    }
}

impl std::error::Error for Violation {}

/// Looks for a one-at-a-time order that explains `calls`, every key starting as `initial`.
///
/// The order keeps real time, and gives each call a time within its own bounds that is no
/// earlier than the time of the call before. The times tried are every call's two bounds and
/// `clock_values`, which should list any other value that the clock took.
///
/// Keys are searched one by one, since orders for separate keys always merge into one.
pub fn linearize(
    initial: &Model,
    calls: &[Call],
    clock_values: &[u64],
) -> Result<(), Box<Violation>> {
    let mut times: BTreeSet<u64> = clock_values.iter().copied().collect();
    let mut by_key = BTreeMap::<u64, Vec<Call>>::new();
    for call in calls {
        times.extend([call.earliest_ns, call.latest_ns]);
        by_key.entry(call.key).or_default().push(*call);
    }
    by_key.into_values().try_for_each(|mut calls| {
        // The call that ended first is the likeliest to have taken effect first.
        calls.sort_by_key(|call| call.end);
        Search {
            calls: &calls,
            times: &times,
        }
        .run(initial)
    })
}

/// A partial order, reduced to what matters for the rest of the search.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Prefix {
    placed: Vec<bool>,
    model: Model,
}

impl Prefix {
    fn len(&self) -> usize {
        self.placed.iter().filter(|&&placed| placed).count()
    }
}

struct Search<'a> {
    calls: &'a [Call],
    times: &'a BTreeSet<u64>,
}

impl Search<'_> {
    fn run(&self, initial: &Model) -> Result<(), Box<Violation>> {
        let mut longest = Prefix {
            placed: vec![false; self.calls.len()],
            model: initial.clone(),
        };
        let mut stack = vec![longest.clone()];
        let mut seen = HashSet::new();
        while let Some(prefix) = stack.pop() {
            if prefix.len() == self.calls.len() {
                return Ok(());
            }
            if !seen.insert(prefix.clone()) {
                continue;
            }
            stack.extend(self.extensions(&prefix).into_iter().rev());
            if prefix.len() > longest.len() {
                longest = prefix;
            }
        }
        Err(Box::new(Violation {
            key: self.calls[0].key,
            explained: longest.len(),
            stuck_on: self.ready(&longest).map(|(_, call)| *call).collect(),
            model: longest.model,
        }))
    }

    /// Every way to add one call, the earliest times first.
    fn extensions(&self, prefix: &Prefix) -> Vec<Prefix> {
        let deadline = self
            .unplaced(prefix)
            .map(|(_, call)| call.latest_ns)
            .min()
            .unwrap_or(0);
        let ready: Vec<_> = self.ready(prefix).collect();
        let mut extensions = Vec::new();
        let times = self.times.range(prefix.model.now_ns()..);
        for &time in times.take_while(|&&time| time <= deadline) {
            for &(index, call) in ready.iter().filter(|(_, call)| call.earliest_ns <= time) {
                let Some(mut model) = explain(&prefix.model, call, time) else {
                    continue;
                };
                let mut placed = prefix.placed.clone();
                placed[index] = true;
                // Placing a call that changes nothing rules out no order, so try nothing else.
                if model == prefix.model {
                    return vec![Prefix { placed, model }];
                }
                // Only now: a charge that is lost in a full log here could matter elsewhere.
                model.forget_unobservable();
                extensions.push(Prefix { placed, model });
            }
        }
        extensions
    }

    /// The unplaced calls that no other unplaced call precedes in real time.
    fn ready<'a>(&'a self, prefix: &'a Prefix) -> impl Iterator<Item = (usize, &'a Call)> {
        let first_end = self
            .unplaced(prefix)
            .map(|(_, call)| call.end)
            .min()
            .unwrap_or(0);
        self.unplaced(prefix)
            .filter(move |(_, call)| call.start <= first_end)
    }

    fn unplaced<'a>(&'a self, prefix: &'a Prefix) -> impl Iterator<Item = (usize, &'a Call)> {
        self.calls
            .iter()
            .enumerate()
            .filter(|(index, _)| !prefix.placed[*index])
    }
}

/// The key after `call` takes effect at `time`, if that gives what the caller saw.
fn explain(before: &Model, call: &Call, time: u64) -> Option<Model> {
    let mut model = before.clone();
    let fits = model.admit(time, call.cost) == call.allowed
        && call.figures.is_none_or(|seen| {
            let wait = if call.allowed {
                None
            } else {
                model.wait_for(call.cost)
            };
            seen.remaining <= model.remaining()
                && seen.retry_after_ns.is_some() == wait.is_some()
                && seen.retry_after_ns >= wait
        });
    fits.then_some(model)
}
