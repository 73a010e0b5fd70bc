//! Exact division by a period, done with two multiplications.

/// A ratio below one, as a multiple of 2^-128, rounded up.
///
/// Rounding adds less than `x / 2^128` to `x` times the ratio. The true product is at least
/// `1 / denominator` short of the next integer, and `x * denominator < 2^128`, so the floor is
/// exact.
#[derive(Clone, Copy, Debug)]
pub struct Fraction {
    high: u64,
    low: u64,
}

impl Fraction {
    pub fn new(numerator: u64, denominator: u64) -> Self {
        debug_assert!(numerator < denominator);
        let (shifted, denominator) = (u128::from(numerator) << 64, u128::from(denominator));
        Self {
            high: (shifted / denominator) as u64,
            low: ((shifted % denominator) << 64).div_ceil(denominator) as u64,
        }
    }

    /// `floor(x * numerator / denominator)`
    #[inline]
    pub fn of(self, x: u64) -> u64 {
        let x = u128::from(x);
        let carry = (x * u128::from(self.low)) >> 64;
        ((x * u128::from(self.high) + carry) >> 64) as u64
    }
}
