//! 10,000 integer keys in a server with many threads, against governor.

use super::Row;
use super::keyed::with_floor;
use super::lineup::KEYED_AND_FLOOR;
use crate::bystanders::Bystanders;
use crate::race::Contender;

const KEYS: u64 = 10_000;
const IDLE: [(&str, usize); 5] = [
    ("0", 0),
    ("16", 16),
    ("64", 64),
    ("256", 256),
    ("1,000", 1000),
];

pub fn rows() -> Vec<Row> {
    let row = |name: &str| {
        Row::new(format!("threads, {name}"), KEYED_AND_FLOOR, || {
            with_floor::<u64>(KEYS)
        })
        .on(&[1])
    };
    let idle = IDLE.map(|(name, count)| {
        row(&format!("beside {name} idle")).beside(move |field| Bystanders::idle(field, count))
    });
    let first_checks = || {
        let field = with_floor::<u64>(KEYS).into_iter();
        field.map(Contender::on_new_threads).collect()
    };
    let others = [
        row("beside one per request").beside(Bystanders::coming_and_going),
        row("after one per request").beside(|field| Bystanders::gone(field, 10_000)),
        Row::new("threads, on one per request", KEYED_AND_FLOOR, first_checks).on(&[1]),
        row("all busy").on(&[4, 16, 64, 256, 1000]),
    ];
    idle.into_iter().chain(others).collect()
}
