//! Finding a pattern among a group's keys, with no branch for each slot: which slot holds it
//! cannot be predicted.

use std::sync::atomic::Ordering::Relaxed;

use crate::sync::AtomicU64;

/// A bit for each word that equals `pattern` under `mask`.
///
/// The loads are relaxed, so load a word again before following it.
#[inline(always)]
pub fn matching(words: &[AtomicU64], mask: u64, pattern: u64) -> u32 {
    // The verification crates have smaller groups, and so see every load.
    #[cfg(target_arch = "x86_64")]
    if let Ok(words) = words.try_into() {
        return all_at_once(words, mask, pattern);
    }
    one_by_one(words, mask, pattern)
}

#[inline(always)]
fn one_by_one(words: &[AtomicU64], mask: u64, pattern: u64) -> u32 {
    let bit = |slot: usize| u32::from(words[slot].load(Relaxed) & mask == pattern) << slot;
    (0..words.len()).map(bit).sum()
}

/// It takes a tenth off a check of a cached key.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn all_at_once(words: &[AtomicU64; 4], mask: u64, pattern: u64) -> u32 {
    use std::arch::asm;
    use std::arch::x86_64::*;

    let (first, second): (__m128i, __m128i);
    // SAFETY: every x86-64 processor has SSE2, and the loads stay within `words`. Being assembly,
    // they are no data race, and stand for four relaxed loads. Were a word torn by its one write,
    // it would read as a key that is not there yet, or as a match that the caller then rejects.
    unsafe {
        asm!(
            "movdqu {first}, [{words}]",
            "movdqu {second}, [{words} + 16]",
            words = in(reg) words,
            first = out(xmm_reg) first,
            second = out(xmm_reg) second,
            options(nostack, preserves_flags, readonly),
        );
        let (mask, pattern) = (
            _mm_set1_epi64x(mask as i64),
            _mm_set1_epi64x(pattern as i64),
        );
        // SSE2 compares 32 bits at a time, so a word matches if both of its halves do.
        let halves = |pair| _mm_castsi128_ps(_mm_cmpeq_epi32(_mm_and_si128(pair, mask), pattern));
        let low = _mm_shuffle_ps::<0b10_00_10_00>(halves(first), halves(second));
        let high = _mm_shuffle_ps::<0b11_01_11_01>(halves(first), halves(second));
        _mm_movemask_ps(_mm_and_ps(low, high)) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_agree_on_words_that_differ_in_one_half() {
        let values = [0, 5, 5 << 32, 5 << 32 | 5, u64::MAX];
        for choice in 0..values.len().pow(4) {
            let pick = |slot| values[choice / values.len().pow(slot) % values.len()];
            let words = [0, 1, 2, 3].map(|slot| AtomicU64::new(pick(slot)));
            for mask in [u64::MAX, 0xff00_0000_0000_0007] {
                for pattern in values.map(|value| value & mask) {
                    let expected = one_by_one(&words, mask, pattern);
                    assert_eq!(matching(&words, mask, pattern), expected);
                }
            }
        }
    }
}
