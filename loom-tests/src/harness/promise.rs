//! What an outcome must satisfy: a one-at-a-time order of the exact model, or the weaker promise
//! of the striped limiter or of a full map.
//!
//! Under the memory model, calls are ordered only within a thread and by its start and end. So
//! every merge of the threads' calls is a candidate.

use tidegate_model::{Call, Figures, Model, linearize};

use super::execution::{Outcome, Seen};
use super::{Race, Subject};
use crate::{Reason, WhenFull};

pub fn judge(race: &Race, subject: Subject, outcome: &Outcome) -> Result<(), String> {
    let fresh = race.model(subject);
    if let Some((max_keys, when_full)) = race.cap {
        judge_cap(outcome, &fresh, max_keys, when_full)?;
    }
    let mut restarts_left = match race.cap {
        Some((_, WhenFull::DropLeastOwing)) => outcome.dropped_keys,
        _ if outcome.dropped_keys > 0 => return Err("a key that owed was dropped".into()),
        _ => 0,
    };
    for key in outcome.keys() {
        let most = restarts_left * usize::from(race.protected_key != Some(key));
        let orders = orders(race, subject, outcome, key);
        let fits = |restarts: &usize| {
            (orders.iter()).any(|calls| fits(&fresh, calls, &outcome.times, *restarts))
        };
        restarts_left -= ((0..=most).find(fits)).ok_or(format!("key {key} fits no order"))?;
    }
    Ok(())
}

/// Whether `calls` fit the model in this order, if the key may start afresh so many times.
fn fits(fresh: &Model, calls: &[Call], times: &[u64], restarts: usize) -> bool {
    match restarts {
        0 => linearize(fresh, calls, times).is_ok(),
        _ => (0..=calls.len()).any(|at| {
            fits(fresh, &calls[..at], times, 0) && fits(fresh, &calls[at..], times, restarts - 1)
        }),
    }
}

/// Every order of the calls on `key` that the model has to explain.
fn orders(race: &Race, subject: Subject, outcome: &Outcome, key: u64) -> Vec<Vec<Call>> {
    let is_striped = subject == Subject::Striped;
    // A stripe loses tokens only as time passes. Until then, it is exact outside a race.
    let time_passed = outcome.times.len() > 1;
    let is_excused = |seen: &Seen, racing: bool| match seen.refusal {
        None => false,
        Some(Reason::TooManyKeys) => race.cap.is_some(),
        Some(_) => is_striped && (racing || time_passed),
    };
    let calls = |checks: &[Seen], racing: bool| -> Vec<Call> {
        (checks.iter())
            .filter(|seen| seen.key == key && !is_excused(seen, racing))
            .map(|seen| call(seen, !(is_striped && racing)))
            .collect()
    };
    let (before, after) = (calls(&outcome.before, false), calls(&outcome.after, false));
    let threads = outcome.threads.iter().map(|checks| calls(checks, true));
    let mut orders = merges(&threads.collect::<Vec<_>>());
    for order in &mut orders {
        *order = [&before[..], order, &after].concat();
        for (stamp, call) in (0..).zip(order) {
            (call.start, call.end) = (stamp, stamp);
        }
    }
    orders
}

fn merges(threads: &[Vec<Call>]) -> Vec<Vec<Call>> {
    if threads.iter().all(Vec::is_empty) {
        return vec![Vec::new()];
    }
    let mut orders = Vec::new();
    for index in 0..threads.len() {
        let mut rest = threads.to_vec();
        if let Some(last) = rest[index].pop() {
            let ending_in_last = |order: Vec<Call>| [order, vec![last]].concat();
            orders.extend(merges(&rest).into_iter().map(ending_in_last));
        }
    }
    orders
}

fn call(seen: &Seen, with_figures: bool) -> Call {
    Call {
        key: seen.key,
        cost: seen.cost,
        earliest_ns: seen.earliest,
        latest_ns: seen.latest,
        start: 0,
        end: 0,
        allowed: seen.refusal.is_none(),
        figures: with_figures.then_some(Figures {
            remaining: seen.remaining,
            retry_after_ns: seen.retry_after.map(|wait| wait.as_nanos() as u64),
        }),
    }
}

fn judge_cap(
    outcome: &Outcome,
    fresh: &Model,
    max_keys: usize,
    when_full: WhenFull,
) -> Result<(), String> {
    let is_charge = |seen: &&Seen| seen.refusal.is_none() && seen.cost > 0;
    if outcome.held_keys >= max_keys + outcome.threads.len() {
        return Err("more keys are held than the race excuses".into());
    }
    if outcome.held_keys + outcome.dropped_keys > outcome.all().filter(is_charge).count() {
        return Err("more keys are counted than were ever charged".into());
    }
    let crowded_out = |seen: &&Seen| seen.refusal == Some(Reason::TooManyKeys);
    for refused in outcome.all().filter(crowded_out) {
        let may_owe = |charge: &&Seen| {
            let mut model = fresh.clone();
            model.admit(charge.latest, charge.cost);
            model.remaining_at(refused.earliest) < model.capacity()
        };
        let owes = |key: u64, checks: &mut dyn Iterator<Item = &Seen>| {
            (checks.filter(is_charge).filter(may_owe)).any(|charge| charge.key == key)
        };
        let others = (outcome.keys().into_iter())
            .filter(|&key| key != refused.key && owes(key, &mut outcome.all()));
        let is_full = when_full == WhenFull::RefuseNewKeys && others.count() >= max_keys;
        if !is_full || owes(refused.key, &mut outcome.before.iter()) {
            return Err(format!("key {} had a place", refused.key));
        }
    }
    Ok(())
}
