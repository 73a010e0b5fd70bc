//! Turns a fuzzer's bytes into the scripts that the property tests also run.

#[path = "../../tests/common/mod.rs"]
#[allow(clippy::len_without_is_empty)]
pub mod common;

use arbitrary::{Result, Unstructured};
use tidegate_model::{Algorithm, Limit};

use common::script::{Action, Ask, Cost, Move, Script, Step};
use common::{END_OF_TIME, LIFE, nearest_limit};

/// Enough to grow and wrap a log, few enough for the model to keep up.
const MAX_STEPS: usize = 200;

/// A valid quota, a start time and steps on up to `keys` keys.
pub fn script(bytes: &mut Unstructured, keys: u8) -> Result<Script> {
    let (algorithm, limit) = limiter(bytes)?;
    let plans = (0..bytes.int_in_range(0..=3u8)?)
        .map(|_| plan(bytes, limit))
        .collect::<Result<_>>()?;
    let start = number(bytes)?.min(END_OF_TIME - LIFE);
    let mut steps = Vec::new();
    while !bytes.is_empty() && steps.len() < MAX_STEPS {
        let key = bytes.int_in_range(0..=keys - 1)?;
        steps.push(Step {
            key,
            clock: clock_move(bytes)?,
            cost: cost(bytes)?,
            action: action(bytes, keys)?,
        });
    }
    Ok(Script {
        algorithm,
        limit,
        plans,
        start,
        steps,
    })
}

/// An algorithm and a valid quota.
pub fn limiter(bytes: &mut Unstructured) -> Result<(Algorithm, Limit)> {
    let algorithm = *bytes.choose(&Algorithm::ALL)?;
    let limit = nearest_limit(number(bytes)?, number(bytes)?, number(bytes)?);
    Ok((algorithm, limit))
}

/// A quota that may share any part with `limit`.
fn plan(bytes: &mut Unstructured, limit: Limit) -> Result<Limit> {
    let mut part = |same: u64| match bytes.arbitrary()? {
        true => number(bytes),
        false => Ok(same),
    };
    Ok(nearest_limit(
        part(limit.count)?,
        part(limit.period_ns)?,
        part(limit.burst)?,
    ))
}

fn action(bytes: &mut Unstructured, keys: u8) -> Result<Action> {
    let member = |bytes: &mut Unstructured| Ok((bytes.int_in_range(0..=keys - 1)?, cost(bytes)?));
    Ok(match bytes.int_in_range(0..=11u8)? {
        0..=3 => Action::Check,
        4 => Action::Peek,
        5 => Action::Take,
        6 => Action::Group(
            *bytes.choose(&[Ask::Check, Ask::Peek, Ask::Take])?,
            [member(bytes)?, member(bytes)?],
        ),
        7 => Action::Refund(bytes.arbitrary()?),
        8 => Action::Settle(bytes.arbitrary()?),
        9 => Action::Reset,
        10 => Action::SetQuota(bytes.arbitrary()?),
        _ => Action::SetPlan(bytes.arbitrary()?),
    })
}

/// Any `u64`, with small ones as likely as large ones.
fn number(bytes: &mut Unstructured) -> Result<u64> {
    Ok(bytes.arbitrary::<u64>()? >> bytes.int_in_range(0..=63)?)
}

fn offset(bytes: &mut Unstructured) -> Result<i8> {
    bytes.int_in_range(-2..=2)
}

fn clock_move(bytes: &mut Unstructured) -> Result<Move> {
    Ok(match bytes.int_in_range(0..=7u8)? {
        0 => Move::Stay,
        1 => Move::Forward(number(bytes)?),
        2 => Move::Back(number(bytes)?),
        3 => Move::PartOfPeriod(bytes.int_in_range(0..=800)?),
        4 => Move::ToRetry(offset(bytes)?),
        5 => Move::ToReset(offset(bytes)?),
        6 => Move::ToWindowEdge(offset(bytes)?),
        _ => Move::ToExpiry(bytes.arbitrary()?, offset(bytes)?),
    })
}

fn cost(bytes: &mut Unstructured) -> Result<Cost> {
    Ok(match bytes.int_in_range(0..=4u8)? {
        0 => Cost::SameAgain,
        1 => Cost::Exactly(number(bytes)?),
        2 => Cost::Remaining(offset(bytes)?),
        3 => Cost::Capacity(offset(bytes)?),
        _ => Cost::PartOfCapacity(bytes.arbitrary()?),
    })
}
