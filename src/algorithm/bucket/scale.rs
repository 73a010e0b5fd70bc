//! A quota's ticks in wide arithmetic, for amounts that move between quotas.

use super::Flow;
use crate::quota::Quota;
use crate::time::Timestamp;

/// How large one quota's ticks are, and when they are produced.
#[derive(Clone, Copy)]
pub struct Scale {
    pub flow: Flow,
    pub quota: Quota,
}

impl Scale {
    pub fn new(flow: Flow, quota: Quota) -> Self {
        Self { flow, quota }
    }

    pub fn ticks(self, tokens: u64) -> u128 {
        u128::from(tokens) * u128::from(self.flow.ticks_per_token(self.quota))
    }

    /// `ticks` of another scale in this one, rounded up.
    pub fn convert(self, ticks: u128, from: Self) -> u128 {
        rescale(ticks, self.ticks(1), from.ticks(1))
    }

    /// Since the Unix epoch.
    pub fn produced_by(self, time: Timestamp) -> u128 {
        let (nanos, period): (u128, u128) = (time.nanos().into(), self.period());
        match self.flow.trickles() {
            true => nanos * self.ticks_per_period() / period,
            false => nanos / period * self.ticks_per_period(),
        }
    }

    /// The first time by which `ticks` have been produced.
    pub fn time_to_produce(self, ticks: u128) -> Timestamp {
        let nanos: u128 = match self.flow.trickles() {
            true => rescale(ticks, self.period(), self.ticks_per_period()),
            false => ticks.div_ceil(self.ticks_per_period()) * self.period(),
        };
        Timestamp::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
    }

    fn period(self) -> u128 {
        self.quota.period_nanos().into()
    }

    fn ticks_per_period(self) -> u128 {
        self.ticks(self.quota.count())
    }
}

/// `amount * times / over`, rounded up. It divides first, since the product may not fit.
fn rescale(amount: u128, times: u128, over: u128) -> u128 {
    amount / over * times + (amount % over * times).div_ceil(over)
}
