//! The sizes that a table comes in.

use crate::tuning::SLOTS_PER_GROUP;

/// A number of groups, as a tiny floating-point number:
///
/// ```text
///  5 ...... 2   1 ... 0
/// | exponent   | quarters |
/// ```
/// It stands for `(1 + quarters / 4) * 2^exponent`, and is always whole: 1 to 8, then 10, 12, 14,
/// 16, 20 and so on.
#[derive(Clone, Copy)]
pub struct Size(usize);

impl Size {
    /// Few enough to fit the low bits of a table's address.
    pub const COUNT: usize = 64;

    /// The smallest size with room for `keys`. The largest holds a shard of the largest cap.
    pub fn with_room(keys: usize) -> Self {
        let fits = |size: &Self| size.quarter_groups().is_multiple_of(4) && size.room() >= keys;
        let smallest = (0..Self::COUNT).map(Self).find(fits);
        smallest.expect("the cap keeps a shard within the largest size")
    }

    /// Three quarters of the slots: past that, many keys miss their home group.
    pub fn room(self) -> usize {
        (self.groups() * SLOTS_PER_GROUP * 3).div_ceil(4)
    }

    #[inline(always)]
    pub fn groups(self) -> usize {
        self.quarter_groups() / 4
    }

    /// The group that lies `fraction / 2^32` of the way through the table.
    #[inline(always)]
    pub fn group_at(self, fraction: u32) -> usize {
        (fraction as usize * self.quarter_groups()) >> 34
    }

    pub fn index(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub fn from_index(index: usize) -> Self {
        Self(index)
    }

    #[inline(always)]
    fn quarter_groups(self) -> usize {
        (4 + self.0 % 4) << (self.0 / 4)
    }
}
