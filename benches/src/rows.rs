//! The workloads that both the criterion suite and the table of ratios run.

use tidegate::{Quota, TokenBucket, quota};

use crate::contenders;
use crate::for_each_algorithm;
use crate::keys::Keys;
use crate::race::Contender;

/// Admits every check, and takes 26 s to refill one, so keys stay in debt.
pub const ADMITTING: Quota = quota!("1_000_000/300d");
/// Admits every check, even when all are on one key.
pub const INEXHAUSTIBLE: Quota = quota!("1_000_000_000/s");
/// Refuses every check after a key's first.
pub const REFUSING: Quota = quota!("1/300d");

pub struct Row {
    pub name: String,
    pub threads: &'static [usize],
    /// tidegate first. They are built on demand, as some take a gigabyte.
    pub contenders: Box<dyn Fn() -> Vec<Contender>>,
}

fn row(name: &str, build: impl Fn() -> Vec<Contender> + 'static) -> Row {
    Row {
        name: name.to_owned(),
        threads: &[1, 2],
        contenders: Box::new(build),
    }
}

fn beside_governors(ours: Contender, quota: Quota, count: u64) -> Vec<Contender> {
    let governors = contenders::governors(quota, &Keys::Uniform(count));
    [ours].into_iter().chain(governors).collect()
}

fn keyed_row(name: &str, quota: Quota, count: u64) -> Row {
    row(name, move || {
        let keys = Keys::Uniform(count);
        let ours = contenders::tidegate(TokenBucket::new(quota), &keys);
        let mut field = beside_governors(ours, quota, count);
        field.extend((quota == ADMITTING).then(|| contenders::clock_and_swap_among(&keys)));
        field
    })
}

/// The token bucket against governor.
pub fn against_governor() -> Vec<Row> {
    let governor = || contenders::governor_single(INEXHAUSTIBLE);
    vec![
        row("one limit, admitted", move || {
            let ours = contenders::tidegate_single(INEXHAUSTIBLE);
            vec![ours, governor(), contenders::clock_and_swap()]
        }),
        row("one limit, refused", || {
            let ours = contenders::tidegate_single(REFUSING);
            vec![ours, contenders::governor_single(REFUSING)]
        }),
        row("one limit, striped", move || {
            vec![contenders::tidegate_striped(INEXHAUSTIBLE), governor()]
        }),
        row("one limit, striped, refused", || {
            let ours = contenders::tidegate_striped(REFUSING);
            vec![ours, contenders::governor_single(REFUSING)]
        }),
        keyed_row("one key, refused", REFUSING, 1),
        keyed_row("10,000 integer keys", ADMITTING, 10_000),
        keyed_row("1M integer keys", ADMITTING, 1_000_000),
        keyed_row("10M integer keys", ADMITTING, 10_000_000),
        keyed_row("1M keys at 100/s", quota!("100/s"), 1_000_000),
        row("100,000 string keys", || {
            contenders::on_strings(ADMITTING, 100_000)
        }),
        row("1M keys, batches of 32", || {
            let ours = contenders::tidegate_batches(ADMITTING, 1_000_000);
            beside_governors(ours, ADMITTING, 1_000_000)
        }),
    ]
}

/// Each algorithm against rate-net's, on one thread.
pub fn against_rate_net() -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for_each_algorithm!(|name, new, peer| {
        for (size, count) in [("10,000", 10_000), ("1M", 1_000_000)] {
            for (verdict, quota) in [("admitted", ADMITTING), ("refused", REFUSING)] {
                let build = move || {
                    let keys = Keys::Uniform(count);
                    let theirs = contenders::rate_net(peer, quota, &keys, false);
                    vec![contenders::tidegate(new(quota), &keys), theirs]
                };
                rows.push(Row {
                    threads: &[1],
                    ..row(&format!("{name}, {size} keys, {verdict}"), build)
                });
            }
        }
    });
    rows
}
