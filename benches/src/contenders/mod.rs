//! Limiters joined to workloads.

mod composed;
mod keyed;
mod single;

pub use composed::*;
pub use keyed::*;
pub use single::*;

use crate::race::Contender;

/// tidegate first, as a race expects.
pub fn beside(ours: Contender, peers: impl IntoIterator<Item = Contender>) -> Vec<Contender> {
    [ours].into_iter().chain(peers).collect()
}
