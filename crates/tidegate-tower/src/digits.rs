//! Numbers in decimal, without leaving the registers.
//!
//! `itoa` writes to memory in pairs of bytes, and copying from there at once stalls the processor
//! for longer than the formatting takes.

const EIGHT_DIGITS: u64 = 100_000_000;
const ASCII_ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// A number below 10^16.
#[derive(Clone, Copy)]
pub struct Digits {
    /// The first digit is the lowest byte.
    ascii: u128,
    pub count: usize,
}

impl Digits {
    pub const MOST: usize = size_of::<u128>();

    /// The digits, and then padding.
    #[inline]
    pub fn padded(self) -> [u8; Self::MOST] {
        self.ascii.to_le_bytes()
    }

    #[inline]
    fn short(number: u64) -> Self {
        let digits = spread(number);
        let leading_zeros = (digits.trailing_zeros() / 8).min(7);
        Self {
            ascii: ((digits | ASCII_ZEROS) >> (8 * leading_zeros)).into(),
            count: 8 - leading_zeros as usize,
        }
    }

    #[inline(never)]
    fn long(number: u64) -> Self {
        let (high, low) = (number / EIGHT_DIGITS, number % EIGHT_DIGITS);
        assert!(high < EIGHT_DIGITS, "no quota's figures are so large");
        let high = Self::short(high);
        Self {
            ascii: high.ascii | u128::from(spread(low) | ASCII_ZEROS) << (8 * high.count),
            count: high.count + 8,
        }
    }
}

impl From<u64> for Digits {
    #[inline]
    fn from(number: u64) -> Self {
        match number < EIGHT_DIGITS {
            true => Self::short(number),
            false => Self::long(number),
        }
    }
}

/// Eight digits, one in each byte. Each step halves every group of digits at once, and divides by
/// multiplying: 10,486 / 2^20 serves as 1/100 below 10,000, and 103 / 2^10 as 1/10 below 100.
#[inline]
fn spread(number: u64) -> u64 {
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let pairs = hundreds | ((fours - hundreds * 100) << 16);
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | ((pairs - tens * 10) << 8)
}

#[cfg(test)]
mod tests {
    use super::Digits;

    #[test]
    fn digits_are_those_that_std_writes() {
        // Every group of four digits, in each of the four places, with and without neighbours.
        let factors: [u64; 5] = [1, 10_000, 100_000_000, 1_000_000_000_000, 1_000_100_010_001];
        for number in (0..10_000).flat_map(|group: u64| factors.map(|factor| group * factor)) {
            for number in [number, number.saturating_sub(1)] {
                let digits = Digits::from(number);
                assert_eq!(
                    &digits.padded()[..digits.count],
                    number.to_string().as_bytes()
                );
            }
        }
    }
}
