//! What the script is sent, and what it answers. `lua/main.lua` is the other side.

use std::iter;
use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use redis::{Cmd, Value};
use smallvec::SmallVec;
use tidegate::backend::{Ban, Nanos, Timestamp};

use crate::algorithm::Scripted;
use crate::error::{Error, ErrorKind};
use crate::name::Name;

const SOURCE: &str = concat!(
    include_str!("../lua/prelude.lua"),
    include_str!("../lua/level.lua"),
    "function define(part, ...)\n",
    include_str!("../lua/bucket.lua"),
    include_str!("../lua/bucket_rest.lua"),
    include_str!("../lua/counter.lua"),
    include_str!("../lua/log.lua"),
    include_str!("../lua/calendar.lua"),
    include_str!("../lua/formers.lua"),
    include_str!("../lua/flight.lua"),
    include_str!("../lua/ban.lua"),
    include_str!("../lua/lease.lua"),
    include_str!("../lua/amend.lua"),
    "end\n",
    include_str!("../lua/main.lua"),
);

static HASH: LazyLock<String> = LazyLock::new(|| redis::Script::new(SOURCE).get_hash().to_owned());

/// Added to the number of an algorithm that has bans.
const BANNING: u8 = 128;

/// One item for each limit of a request. Most requests have one limit.
pub type List<T> = SmallVec<[T; 1]>;

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Check,
    Peek,
    Settle,
    /// Takes back an admission that was never acted on.
    Undo,
    /// A peek at one key that also moves it to its quota.
    Probe,
    /// Charges one key as much of an amount as it can spare, in whole checks of this cost.
    Lease {
        cost: u64,
        /// How much of the capacity is not to be spared.
        headroom: u64,
    },
    /// Charges one key what the fallback admitted. The amount is the part of that which still counts.
    Pay(Bill),
    /// Makes a place in flight last for another lifetime, whether or not it fits.
    Renew,
    /// Brings one key's ban up to this end. Its length is the amount, and `charged_at` is when it is forgotten.
    Ban {
        until: u64,
    },
}

/// It can be sent any number of times, and charges each admission once.
#[derive(Clone, Copy, PartialEq)]
pub struct Bill {
    /// The stand-in that made it.
    pub payer: u64,
    /// How many admissions the payer has made. The script is not told.
    pub admissions: u64,
    /// What they cost, in this bill and earlier ones.
    pub total: u64,
    /// What the key would have used by now, had it been charged nothing since the payer's sight of it.
    pub seen: u64,
    /// The costs in calls that may have run.
    pub in_doubt: u64,
    /// If the key's server has restarted since that sight.
    pub restore: Option<Restore>,
    /// When none of it counts any more, in Unix microseconds.
    pub expires_at: u64,
}

/// Brings a key back up to what was seen, if a restart has lost that.
#[derive(Clone, Copy, PartialEq)]
pub struct Restore {
    /// The server's new run, which every process knows by the same number.
    pub run: u64,
    /// A key that was last written before this has lost usage. It is in Unix microseconds, and above zero.
    pub lost_before: u64,
}

impl Action {
    /// Its number in the script, and how many `times` over it is made. A lease is made once, and gives
    /// its cost there instead.
    fn header(self, times: u64) -> (u8, u64) {
        match self {
            Self::Check => (1, times),
            Self::Peek => (2, times),
            Self::Settle => (3, times),
            Self::Undo => (4, times),
            Self::Probe => (5, times),
            Self::Lease { cost, .. } => (6, cost),
            Self::Pay(bill) => (7, bill.total),
            Self::Renew => (8, times),
            Self::Ban { until } => (9, until),
        }
    }

    /// Whether one step can answer several equal requests.
    pub fn merges(self) -> bool {
        matches!(self, Self::Check | Self::Peek | Self::Probe)
    }

    /// Whether it changes an earlier charge, and so gives no decision.
    pub fn amends(self) -> bool {
        matches!(
            self,
            Self::Settle | Self::Undo | Self::Pay(_) | Self::Renew | Self::Ban { .. }
        )
    }
}

/// One key's part in a request.
#[derive(Clone, PartialEq)]
pub struct Operand {
    pub name: Name,
    pub algorithm: Scripted,
    /// The cost, or for settling the change in it.
    pub amount: i64,
    /// For settling, in Unix microseconds. A place in flight has its ticket here.
    pub charged_at: u64,
}

/// What one request asks of one server. Its operands have distinct keys.
#[derive(Clone, PartialEq)]
pub struct Operation {
    pub action: Action,
    pub operands: List<Operand>,
}

/// One call: some operations, each with how many times over it is made.
pub struct Script<'a> {
    /// A test's time, in Unix microseconds.
    pub now: Option<u64>,
    pub steps: Vec<(&'a Operation, u64)>,
}

/// What the script says of one step, which is one operation and its repeats.
pub struct StepReply {
    /// The server's time, in Unix microseconds.
    pub now: u64,
    /// How many requests passed, or for a lease how many tokens it got.
    pub admitted: u64,
    pub levels: List<Level>,
    /// In place of the levels for a step that amends: how much of each amount was not charged.
    pub uncharged: List<u64>,
}

/// A key before the step charged it.
#[derive(Clone, Copy)]
pub struct Level {
    /// Later than the server's time if that has stepped back.
    pub time: u64,
    /// A bucket's debt in whole tokens and parts, a counter's current and previous counts, or the
    /// cost in a log or a calendar window and the time at which that is empty.
    pub numbers: (u64, u64),
    /// When a log, and the key's former quotas, have room for a request that was refused.
    pub fits_at: u64,
    /// The room in the former quotas that a request must fit too.
    pub formers_room: u64,
    /// When they have room for the whole capacity, after the step.
    pub formers_reset_at: u64,
    /// From when a request need not fit them.
    pub formers_end: u64,
    /// After the step.
    pub ban: Ban,
}

/// The script with nothing to do. Some servers refuse a script that is given no key.
pub fn idle_script(key: &Name) -> Cmd {
    (redis::cmd("EVAL")
        .arg(SOURCE)
        .arg(1)
        .arg(key.as_bytes())
        .arg(""))
    .take()
}

impl Script<'_> {
    pub fn by_hash(&self) -> Cmd {
        self.encode("EVALSHA", &HASH)
    }

    pub fn has_bill(&self) -> bool {
        (self.steps.iter()).any(|(operation, _)| matches!(operation.action, Action::Pay(_)))
    }

    pub fn in_full(&self) -> Cmd {
        self.encode("EVAL", SOURCE)
    }

    fn encode(&self, verb: &str, script: &str) -> Cmd {
        let operations = || self.steps.iter().map(|(operation, _)| operation);
        let count = |it: &&Operation| it.operands.len() + it.other_keys().count();
        let keys: usize = operations().map(count).sum();
        let mut command = Cmd::with_capacity(4 + 2 * keys, 64 + script.len() + 128 * keys);
        command.arg(verb).arg(script).arg(keys);
        for operation in operations() {
            for operand in &operation.operands {
                command.arg(operand.name.as_bytes());
            }
            for other in operation.other_keys() {
                command.arg(other.as_bytes());
            }
        }
        command.arg(self.now.map_or(String::new(), |now| now.to_string()));
        let mut step = Vec::with_capacity(64);
        for (operation, times) in &self.steps {
            step.clear();
            let (action, number) = operation.action.header(*times);
            step.push(action);
            step.extend((number as f64).to_le_bytes());
            if let Action::Lease { headroom, .. } = operation.action {
                step.extend((headroom as f64).to_le_bytes());
            }
            if let Action::Pay(bill) = operation.action {
                let lost_before = bill.restore.map_or(0, |restore| restore.lost_before);
                for number in [bill.seen, bill.in_doubt, bill.expires_at, lost_before] {
                    step.extend((number as f64).to_le_bytes());
                }
            }
            operation
                .operands
                .iter()
                .for_each(|operand| operand.encode(self.now, &mut step));
            command.arg(&step[..]);
        }
        command
    }

    /// One result for each step.
    pub fn decode(&self, reply: &Value) -> Result<Vec<Result<StepReply, Error>>, Error> {
        match reply.as_sequence() {
            Some([Value::Int(now), steps @ ..]) if steps.len() == self.steps.len() => {
                let pairs = steps.iter().zip(&self.steps);
                Ok(
                    (pairs.map(|(reply, (operation, _))| step_reply(*now, reply, operation)))
                        .collect(),
                )
            }
            _ => Err(unreadable()),
        }
    }
}

impl Operation {
    /// The keys in which Redis notes what a bill has charged and restored, and then those of the bans.
    fn other_keys(&self) -> impl Iterator<Item = Name> {
        let payers = match self.action {
            Action::Pay(bill) => [Some(bill.payer), bill.restore.map(|restore| restore.run)],
            _ => [None; 2],
        };
        let banning = self.operands.iter().filter(|it| it.algorithm.has_bans());
        (payers.into_iter().flatten())
            .map(|payer| self.operands[0].name.paid_by(payer))
            .chain(banning.map(|it| it.name.ban()))
    }
}

impl Operand {
    fn encode(&self, now: Option<u64>, step: &mut Vec<u8>) {
        let algorithm = self.algorithm;
        step.push(algorithm.labels().number + BANNING * u8::from(algorithm.has_bans()));
        for number in [
            algorithm.quota.count(),
            algorithm.period_micros(),
            algorithm.capacity(),
        ] {
            step.extend((number as f64).to_le_bytes());
        }
        step.extend((self.amount as f64).to_le_bytes());
        step.extend((self.charged_at as f64).to_le_bytes());
        let own_time = || UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        for bound in algorithm
            .bounds(|| now.unwrap_or_else(own_time))
            .into_iter()
            .flatten()
        {
            step.extend((bound as f64).to_le_bytes());
        }
        if algorithm.has_bans() {
            let terms = algorithm.ban_terms();
            for Nanos(nanos) in [terms.first, terms.longest] {
                step.extend((nanos.div_ceil(1000) as f64).to_le_bytes());
            }
        }
    }
}

impl Operand {
    /// Takes its part of a reply: how many requests passed, and its key before them.
    fn level(&self, rest: &mut &[u8]) -> Option<(u64, Level)> {
        let has_formers = *rest.split_off_first()? != 0;
        let [admitted, time, first, second, fits_at] = numbers(rest)?;
        let [formers_room, formers_reset_at, formers_end] = match has_formers {
            true => numbers(rest)?,
            false => [f64::INFINITY, 0.0, 0.0],
        };
        let ban = match self.algorithm.has_bans() {
            true => numbers(rest)?,
            false => [0.0; 3],
        };
        let [until, length, forgotten_at] = ban.map(|micros| (micros as u64).saturating_mul(1000));
        let level = Level {
            time: time as u64,
            numbers: (first as u64, second as u64),
            fits_at: self.algorithm.exact_time(fits_at),
            formers_room: formers_room as u64,
            formers_reset_at: self.algorithm.exact_time(formers_reset_at),
            formers_end: self.algorithm.exact_time(formers_end),
            ban: Ban {
                until: Timestamp::from_nanos(until),
                length: Nanos(length),
                forgotten_at: Timestamp::from_nanos(forgotten_at),
            },
        };
        Some((admitted as u64, level))
    }
}

fn numbers<const COUNT: usize>(rest: &mut &[u8]) -> Option<[f64; COUNT]> {
    let (numbers, _) = rest.split_off(..8 * COUNT)?.as_chunks();
    Some(numbers.first_chunk()?.map(f64::from_le_bytes))
}

fn step_reply(now: i64, reply: &Value, operation: &Operation) -> Result<StepReply, Error> {
    let Value::BulkString(bytes) = reply else {
        let [cause]: [String; 1] = redis::from_redis_value_ref(reply).map_err(|_| unreadable())?;
        return Err(step_failure(&cause));
    };
    let mut rest = &bytes[..];
    let mut step = StepReply {
        now: now as u64,
        admitted: 0,
        levels: List::new(),
        uncharged: List::new(),
    };
    if operation.action.amends() {
        step.uncharged = iter::from_fn(|| numbers(&mut rest))
            .map(|[it]| it as u64)
            .collect();
    } else {
        for operand in &operation.operands {
            let (admitted, level) = operand.level(&mut rest).ok_or_else(unreadable)?;
            step.admitted = admitted;
            step.levels.push(level);
        }
    }
    match step.levels.len() + step.uncharged.len() == operation.operands.len() {
        true => Ok(step),
        false => Err(unreadable()),
    }
}

/// Errors inside a script have no codes of their own, so they are told apart by their words.
fn step_failure(cause: &str) -> Error {
    // Redis 7.0 has the first wording, and later servers the second.
    let denials = ["The user executing the script", "ACL failure in script"];
    let meaning = if denials.iter().any(|words| cause.contains(words)) {
        "the Redis user's ACL denies a command that the script runs"
    } else if cause.starts_with("CLOCKS") {
        "no calendar window can be chosen"
    } else if cause.contains("WRONGTYPE") || cause.contains("user_script:") {
        "a key in Redis holds something that is not a limit"
    } else {
        "Redis refused a command that the script runs"
    };
    Error::new(ErrorKind::Server, format!("{meaning}: {cause}"))
}

fn unreadable() -> Error {
    Error::new(ErrorKind::Server, "Redis gave a reply that cannot be read")
}
