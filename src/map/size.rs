//! The sizes that a table comes in.

use crate::tuning::SLOTS_PER_GROUP;

/// 1 to 8 groups, and from there four sizes to each doubling: 10, 12, 14, 16, 20 and so on.
const GROUPS: [u32; Size::COUNT] = {
    let mut groups = [1; Size::COUNT];
    let mut index = 1;
    while index < Size::COUNT {
        groups[index] = match index {
            ..8 => index as u32 + 1,
            _ => 2 * groups[index - 4],
        };
        index += 1;
    }
    groups
};

#[derive(Clone, Copy)]
pub struct Size(usize);

impl Size {
    /// Few enough to fit the low bits of a table's address.
    pub const COUNT: usize = 64;

    /// The smallest size with room for `keys`. The largest holds a shard of the largest cap.
    pub fn with_room(keys: usize) -> Self {
        let fitting = (0..Self::COUNT).map(Self).find(|size| size.room() >= keys);
        fitting.expect("the cap keeps a shard within the largest size")
    }

    /// Three quarters of the slots: past that, many keys miss their home group.
    pub fn room(self) -> usize {
        (self.groups() * SLOTS_PER_GROUP * 3).div_ceil(4)
    }

    #[inline(always)]
    pub fn groups(self) -> usize {
        GROUPS[self.0] as usize
    }

    pub fn index(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub fn from_index(index: usize) -> Self {
        Self(index)
    }
}
