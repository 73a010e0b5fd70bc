//! One limit, against governor's.

use std::num::NonZeroU32;

use tidegate::{Quota, quota};

use super::lineup::{SINGLE, SINGLE_AND_FLOOR};
use super::{INEXHAUSTIBLE, REFUSING, Row};
use crate::contenders::{
    clock_and_swap, governor_single, striped_at_cost, tidegate_single, tidegate_striped,
};

/// Refuses most checks, but the next token is always nearer than the fast clock can tell.
const OVERLOADED: Quota = quota!("25_000/s burst 64");

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("one limit, admitted", SINGLE_AND_FLOOR, || {
            vec![
                tidegate_single(INEXHAUSTIBLE),
                governor_single(INEXHAUSTIBLE),
                clock_and_swap(),
            ]
        }),
        Row::new("one limit, refused", SINGLE, || {
            vec![tidegate_single(REFUSING), governor_single(REFUSING)]
        }),
        Row::new("one limit, striped", SINGLE, || {
            vec![
                tidegate_striped(INEXHAUSTIBLE),
                governor_single(INEXHAUSTIBLE),
            ]
        }),
        Row::new("one limit, striped, refused", SINGLE, || {
            vec![tidegate_striped(REFUSING), governor_single(REFUSING)]
        }),
        Row::new("one limit, striped, refused at 25,000/s", SINGLE, || {
            vec![tidegate_striped(OVERLOADED), governor_single(OVERLOADED)]
        }),
        Row::new("one limit, striped, refused, cost 7", SINGLE, || {
            striped_at_cost(quota!("100/300d"), NonZeroU32::new(7).expect("not zero"))
        }),
    ]
}
