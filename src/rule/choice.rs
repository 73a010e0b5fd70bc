//! Which rule each public algorithm runs.

use std::fmt::Debug;

use super::adjustable::Accounts;
use super::{Portable, Rule};
use crate::algorithm::bucket::Bucket;
use crate::algorithm::counter::Counter;
use crate::algorithm::log::Log;
use crate::algorithm::{
    Adjustable, FixedWindow, Kind, LeakyBucket, SlidingWindowCounter, SlidingWindowLog, TokenBucket,
};
use crate::quota::Quota;

/// One of the five algorithms, or one made [`Adjustable`]. The trait is sealed.
///
/// ```
/// use tidegate::{Algorithm, FixedWindow, Limiter, TokenBucket, quota};
///
/// fn first_verdict(algorithm: impl Algorithm) -> bool {
///     Limiter::new(algorithm).check().is_allowed()
/// }
///
/// assert!(first_verdict(TokenBucket::new(quota!("1/s"))));
/// assert!(first_verdict(FixedWindow::new(quota!("1/s"))));
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a rate-limiting algorithm",
    note = "wrap a quota in one, as in `TokenBucket::new(quota)`"
)]
pub trait Algorithm: Sealed + Copy + Debug + Send + Sync + 'static {}

/// An algorithm whose [receipts](crate::Receipt) can be settled, or a limit or group that uses only
/// such algorithms. That is all but the [`LeakyBucket`], whose later requests already have their
/// times. The trait is sealed.
///
/// ```compile_fail,E0277
/// use tidegate::{LeakyBucket, Limiter, quota};
///
/// Limiter::new(LeakyBucket::new(quota!("1/s"))).take().unwrap().refund();
/// ```
#[diagnostic::on_unimplemented(
    message = "a charge to `{Self}` cannot be settled or refunded",
    note = "a leaky bucket has promised times to the requests behind; a `TokenBucket` admits the same",
    note = "a `dyn Limit` or an erased limiter might be a leaky bucket"
)]
pub trait Refundable: Settles {}

#[diagnostic::do_not_recommend]
impl<T: Settles + ?Sized> Refundable for T {}

/// Seals `Refundable`.
pub trait Settles {}

/// What `Key::under` asks of an algorithm, for the sake of this message.
#[diagnostic::on_unimplemented(
    message = "a limiter made with `{Self}` has one quota, and takes no plan",
    note = "make it with `Adjustable::new(algorithm)`"
)]
pub trait IsAdjustable {}

impl<A> IsAdjustable for Adjustable<A> {}

pub trait Sealed {
    #[doc(hidden)]
    type Rule: Rule;
    /// The rule for one quota.
    #[doc(hidden)]
    type Plain: Portable;

    #[doc(hidden)]
    fn describe(self) -> (Kind, Quota);
}

macro_rules! algorithms {
    ($($algorithm:ident $({ $option:ident })? => $rule:ty),*) => {$(
        impl Algorithm for $algorithm {}

        impl Sealed for $algorithm {
            type Rule = $rule;
            type Plain = $rule;

            fn describe(self) -> (Kind, Quota) {
                (Kind::$algorithm $({ $option: self.$option })?, self.quota)
            }
        }
    )*};
}

algorithms!(
    TokenBucket { interval_refill } => Bucket,
    LeakyBucket => Bucket,
    FixedWindow => Bucket,
    SlidingWindowCounter => Counter,
    SlidingWindowLog { log_refused } => Log
);

impl<A: Algorithm> Algorithm for Adjustable<A> {}

impl<A: Algorithm> Sealed for Adjustable<A> {
    type Rule = Accounts<A::Plain>;
    type Plain = A::Plain;

    fn describe(self) -> (Kind, Quota) {
        self.0.describe()
    }
}

impl Settles for TokenBucket {}
impl Settles for FixedWindow {}
impl Settles for SlidingWindowCounter {}
impl Settles for SlidingWindowLog {}
impl<A: Refundable> Settles for Adjustable<A> {}
