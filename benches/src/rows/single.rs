//! One limit, against governor's.

use super::lineup::{SINGLE, SINGLE_AND_FLOOR};
use super::{INEXHAUSTIBLE, REFUSING, Row};
use crate::contenders::{clock_and_swap, governor_single, tidegate_single, tidegate_striped};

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
    ]
}
