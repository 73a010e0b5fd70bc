//! What makes an [`AdaptiveLimiter`] one limit, for permits, groups and queues.

use std::any::Any;

use super::{AdaptiveLimiter, Shared};
use crate::algorithm::{Amendment, Kind};
use crate::amount::Cost;
use crate::bell::Topic;
use crate::catalog::{InFlight, OwnsKeys, Settles};
use crate::clock::Clock;
use crate::compose::{Chargeable, Decides, Limit, Member, Members, Outcome};
use crate::decision::Decision;
use crate::engine::{Check, Offer};
use crate::quota::Quota;
use crate::store::GroupContext;
use crate::time::Timestamp;

impl Limit for AdaptiveLimiter {}
impl Settles for AdaptiveLimiter {}
impl OwnsKeys for AdaptiveLimiter {}

impl Decides for AdaptiveLimiter {
    type Algorithm = InFlight;

    fn decide(&self, check: Check) -> Decision {
        self.decide_further(check, Cost::ZERO)
    }

    fn offer<'a>(&'a self, _: Check, _: &mut GroupContext<'a>) -> Option<Offer<'a>> {
        None
    }
}

impl Member for AdaptiveLimiter {
    /// An undo comes this way, and so teaches nothing.
    fn amend(&self, amendment: Amendment) -> Cost {
        self.shared.places.amend(amendment)
    }

    fn release(&self, cost: Cost, admitted: Timestamp) {
        self.report(cost, admitted, Outcome::Abandoned);
    }

    fn learns(&self) -> bool {
        true
    }

    fn report(&self, cost: Cost, admitted: Timestamp, outcome: Outcome) {
        let Shared {
            places,
            learner,
            stall,
        } = &*self.shared;
        let (now, patience) = (self.clock().exact(), learner.patience());
        let (took, (spare, _)) = (now.since(admitted), stall.look(now, patience));
        if took > patience {
            stall.note_late_end(cost.0);
        }
        let held = learner.most - places.peek(0).remaining() as u32;
        learner.learn(outcome, took, now, held.saturating_sub(spare as u32).max(1));
        // Last, so that the waiters that it wakes find the new limit.
        places.release(cost, admitted);
    }

    fn decide_further(&self, check: Check, earlier: Cost) -> Decision {
        let Shared {
            places,
            learner,
            stall,
        } = &*self.shared;
        // The engine's own reading may trail by more than a quick request takes.
        let (now, most, Cost(cost)) = (self.clock().exact(), u64::from(learner.most), check.cost);
        if check.charges() && cost > 0 {
            learner.note_arrival(check, now);
        }
        let (learnt, (spare, is_stalled)) = (self.limit(), stall.look(now, learner.patience()));
        let held = || most - places.peek(0).remaining();
        let needed = if is_stalled && cost > 0 {
            held().saturating_add(cost)
        } else {
            0
        };
        // A large cost must not become impossible because the limit has dipped.
        let whole = cost.saturating_add(earlier.0);
        let limit = (learnt.max(whole).saturating_add(spare))
            .max(needed)
            .min(most);
        let decision = places.decide(check.under(Some(Quota::at_once(limit))));
        // A group or a queue is refused by a dry run, and never comes to charge.
        if !decision.is_allowed() && !check.charges() {
            learner.note_arrival(check, now);
        }
        if !decision.is_allowed() || !check.charges() {
            return decision.under_adaptive_limit();
        }
        stall.note_admission(
            now,
            needed.saturating_sub(whole.max(learner.limit().into())),
        );
        decision.made_at(now)
    }

    fn kind(&self) -> Kind {
        Kind::InFlight
    }

    fn records_refusals(&self) -> bool {
        false
    }

    fn topic(&self) -> Topic<'_> {
        self.shared.places.topic()
    }

    fn clock(&self) -> &Clock {
        self.shared.places.clock()
    }

    fn boxed_key(&self) -> Box<dyn Any> {
        self.shared.places.boxed_key()
    }

    fn has_key(&self, key: &dyn Any) -> bool {
        self.shared.places.has_key(key)
    }
}

impl Members for AdaptiveLimiter {
    fn member_count(&self) -> usize {
        1
    }

    fn member(&self, _: usize) -> &dyn Member {
        self
    }
}

impl Chargeable for AdaptiveLimiter {
    type Cost = u64;
    type Decision = Decision;

    const UNIT_COST: u64 = 1;
    const NEEDS_PERMIT: bool = true;

    fn cost_of(&self, cost: u64, _: usize) -> u64 {
        cost
    }

    fn gather(&self, mut decide: impl FnMut(usize) -> Decision) -> Decision {
        decide(0)
    }
}
