//! What the limiter believes about its server, in one word.

/// The target in baselines, for even work and for very uneven work, which takes a longer queue to stay busy.
const TOLERANCE: (f32, f32) = (1.75, 2.4);
/// A mean that misses the target by this factor shows that the server or its work has changed.
pub const SURPRISE: f32 = 1.3;
/// The share of requests that may fail, above the usual share, before the limit falls.
pub const TOLERATED_FAILURES: f32 = 0.1;
/// What is assumed until a round has shown it. Slow requests are the last to end.
const FIRST_SPREAD: f32 = 4.0;
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// The limit is the upper bound, and the baseline is a guess from the first few requests.
    Starting,
    /// The first round was far slower than the guess. Either the work is uneven, or a queue formed meanwhile.
    Doubting,
    Steady,
    /// The limit is on its way down, to measure the baseline.
    Probing,
}

/// ```text
///  127 . 108  107      106 .. 99  98         97 . 96  95     94 .. 88   87 .. 80   79 ........ 64   63 ... 32   31 ... 0
/// | limit    | filled | spread   | settling | phase  | owes | wary_for | probe_in | usual_failures | best_rate | baseline |
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The mean duration with no queue, in seconds. Zero until the first guess.
    pub baseline: f32,
    /// The most requests a second that the server was seen to manage in the latest probe.
    pub best_rate: f32,
    /// The share of requests that fail whatever the load.
    pub usual_failures: f32,
    /// That of the work itself. A queue makes durations look alike, and their mean more precise than it is.
    pub spread: f32,
    /// In crowded rounds.
    pub probe_in: u8,
    pub wary_for: u8,
    pub phase: Phase,
    /// Whether requests that were admitted under a quite different limit are still ending.
    pub is_settling: bool,
    /// Whether the last round was idle, but for a burst that filled much of the limit.
    pub was_filled: bool,
    /// Whether a probe was called off, and the server has been busy since. The next then runs to its end,
    /// or traffic that comes in waves would never let the baseline be measured.
    pub owes_probe: bool,
    pub limit: u32,
}

impl Estimate {
    const SHARE_UNIT: f32 = u16::MAX as f32;
    /// The spread is stored as its square root, in these steps.
    const SPREAD_STEP: f32 = 1.0 / 16.0;

    pub fn starting_at(limit: u32) -> Self {
        Self {
            limit,
            spread: FIRST_SPREAD,
            ..Self::unpack(0)
        }
    }

    pub fn unpack(bits: u128) -> Self {
        let spread_root = f32::from((bits >> 99) as u8) * Self::SPREAD_STEP;
        Self {
            baseline: f32::from_bits(bits as u32),
            best_rate: f32::from_bits((bits >> 32) as u32),
            usual_failures: f32::from((bits >> 64) as u16) / Self::SHARE_UNIT,
            probe_in: (bits >> 80) as u8,
            wary_for: (bits >> 88) as u8 & 0x7f,
            owes_probe: bits >> 95 & 1 == 1,
            spread: spread_root * spread_root,
            phase: match bits >> 96 & 3 {
                0 => Phase::Starting,
                1 => Phase::Doubting,
                2 => Phase::Steady,
                _ => Phase::Probing,
            },
            is_settling: bits >> 98 & 1 == 1,
            was_filled: bits >> 107 & 1 == 1,
            limit: (bits >> 108) as u32,
        }
    }

    pub fn pack(self) -> u128 {
        u128::from(self.baseline.to_bits())
            | u128::from(self.best_rate.to_bits()) << 32
            | u128::from((self.usual_failures * Self::SHARE_UNIT) as u16) << 64
            | u128::from(self.probe_in) << 80
            | u128::from(self.wary_for) << 88
            | u128::from(self.owes_probe) << 95
            | (self.phase as u128) << 96
            | u128::from(self.is_settling) << 98
            | u128::from((self.spread.sqrt() / Self::SPREAD_STEP) as u8) << 99
            | u128::from(self.was_filled) << 107
            | u128::from(self.limit) << 108
    }

    /// The mean duration that it aims for.
    pub fn target(self) -> f32 {
        let tolerance = match self.phase {
            Phase::Starting | Phase::Doubting => TOLERANCE.0,
            Phase::Steady | Phase::Probing => {
                (TOLERANCE.0 * self.spread.sqrt().sqrt()).min(TOLERANCE.1)
            }
        };
        self.baseline * tolerance
    }
}
