//! Plans and groups on integer keys, against governor.

use super::lineup::KEYED;
use super::{ADMITTING, REFUSING, Row, SIZES};
use crate::contenders::{self, PLANS};
use crate::keys::Keys;
use crate::race::Contender;

pub fn rows() -> Vec<Row> {
    let rows = [
        at_each_size("plans, three", contenders::on_plans),
        at_each_size("plans, after set_quota", |keys| {
            contenders::after_set_quota(ADMITTING, keys)
        }),
        at_each_size("group, admitted", |keys| {
            contenders::in_groups([ADMITTING, PLANS[0]], keys)
        }),
        at_each_size("group, refused by the first", |keys| {
            contenders::in_groups([REFUSING, ADMITTING], keys)
        }),
        at_each_size("group, refused by the second", |keys| {
            contenders::in_groups([ADMITTING, REFUSING], keys)
        }),
    ];
    rows.into_iter().flatten().collect()
}

fn at_each_size(name: &str, field: fn(&Keys) -> Vec<Contender>) -> [Row; 2] {
    SIZES.map(|(size, count)| {
        Row::new(format!("{name}, {size} keys"), KEYED, move || {
            field(&Keys::Uniform(count))
        })
    })
}
