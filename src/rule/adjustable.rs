//! A quota for each key.
//!
//! A key's cell points to an account: a rule, and that rule's own cell. Changing the quota freezes
//! the inner cell, builds the next account privately, and publishes it with the request already
//! charged. So whichever thread publishes has finished, and any thread can finish for another.

use std::marker::PhantomData;
use std::time::Duration;

use super::{Mode, Portable, Request, Retry, Rule, stands};
use crate::algorithm::{Amendment, Kind, Surplus, Verdict};
use crate::cell::{Cell, PointerCell};
use crate::clock::Reading;
use crate::map::{Debt, Ledger};
use crate::quota::Quota;
use crate::sync::{self, Guard};
use crate::time::Timestamp;

pub struct Accounts<R> {
    kind: Kind,
    /// For requests with no plan. Never empty or frozen.
    quota: PointerCell<Box<Quota>>,
    rule: PhantomData<R>,
}

pub struct Account<R: Rule> {
    rule: R,
    cell: R::Cell,
    /// When the key came under this rule's quota.
    since: Timestamp,
    surplus: Surplus,
}

impl<R: Rule> Account<R> {
    #[inline]
    fn quota(&self) -> Quota {
        self.rule.quota(None)
    }
}

impl<R: Portable> Accounts<R> {
    pub fn set_quota(&self, quota: Quota) {
        let guard = sync::pin();
        while !(self.quota.inspect(&guard)).replace(Box::new(quota)) {}
    }

    /// A private account under `quota` with what `old` has used, and the time as of which it is.
    fn successor(
        &self,
        old: Option<&Account<R>>,
        quota: Quota,
        read_time: impl FnOnce() -> Reading,
        guard: &Guard,
    ) -> Result<(Account<R>, Reading), Retry> {
        let changing = old.filter(|old| !old.cell.is_frozen());
        let copy = old.map_or_else(R::Contents::default, |old| R::copy(&old.cell, guard));
        let time = read_time();
        if !time.is_exact() {
            return Err(Retry::Unsure);
        }
        // A peek freezes nothing, and must not count a refill that others have spent meanwhile.
        if changing.is_some_and(|old| R::copy(&old.cell, guard) != copy) {
            return Err(Retry::Raced);
        }
        let rule = R::new(self.kind, quota, time.now);
        let mut surplus = old.map_or_else(Surplus::default, |old| old.surplus);
        let old_rule = old.map_or(&rule, |old| &old.rule);
        let cell = rule.inherit(old_rule, copy, time.now, &mut surplus);
        let since = (old.filter(|old| old.quota() == quota)).map_or(time.now, |old| old.since);
        Ok((
            Account {
                rule,
                cell,
                since,
                surplus,
            },
            time,
        ))
    }
}

impl<R: Portable> Rule for Accounts<R> {
    fn new(kind: Kind, quota: Quota, _: Timestamp) -> Self {
        Self {
            kind,
            quota: PointerCell::new(Box::new(quota)),
            rule: PhantomData,
        }
    }

    #[inline]
    fn quota(&self, plan: Option<Quota>) -> Quota {
        let own = || *(self.quota.inspect(&sync::pin()).get()).expect("there is always a quota");
        self.kind.effective_quota(plan.unwrap_or_else(own))
    }

    #[inline]
    fn attempt(
        &self,
        cell: &Self::Cell,
        request: Request,
        read_time: impl FnOnce() -> Reading,
    ) -> Result<Verdict, Retry> {
        let guard = sync::pin();
        let loaded = cell.load(&guard)?;
        // After the account, or a stalled thread could move the key back to a replaced quota.
        let quota = self.quota(request.plan);
        let old = loaded.get();
        if let Some(account) = old.filter(|old| old.quota() == quota && !old.cell.is_frozen()) {
            if account.surplus.is_empty() || !request.charges() || !request.is_payable(quota) {
                return (account.rule.attempt(&account.cell, request, read_time))
                    .map_err(within_account);
            }
            // A surplus must follow each charge, so the next attempt makes that in a new account.
            let look = account
                .rule
                .attempt(&account.cell, request.dry(), read_time);
            let verdict: Verdict = look.map_err(within_account)?;
            if verdict.allowed {
                account.cell.freeze();
                return Err(Retry::Unsure);
            }
            return Ok(verdict);
        }
        let moves = request.is_payable(quota)
            && (request.charges() || (request.mode == Mode::Probe && old.is_some()));
        if let Some(old) = old.filter(|_| moves) {
            old.cell.freeze();
        }
        let (mut next, time) = self.successor(old, quota, read_time, &guard)?;
        let verdict = next.rule.attempt(&next.cell, request, || time)?;
        if request.charges() {
            next.surplus.follow(verdict);
        }
        let is_current = match moves {
            true => loaded.replace(Box::new(next)),
            false => loaded.is_current(),
        };
        stands(is_current, verdict)
    }

    fn amend(
        &self,
        cell: &Self::Cell,
        mut amendment: Amendment,
        mut read_time: impl FnMut() -> Reading,
    ) -> Result<(), Retry> {
        let guard = sync::pin();
        let loaded = cell.load(&guard)?;
        // A recovered key might have left by now, so the quota that it had must not matter.
        let starts_afresh = matches!(amendment, Amendment::Overdraw(_))
            && self.close_if_recovered(cell, read_time().now, &guard);
        let old = loaded.get().filter(|_| !starts_afresh);
        let quota = match (old, amendment) {
            // How much has refilled under other quotas is not known.
            (Some(old), Amendment::Undo(charge))
                if charge.verdict.at < old.since || charge.verdict.quota != old.quota() =>
            {
                return Ok(());
            }
            (Some(old), _) => old.quota(),
            (None, Amendment::Overdraw(charge)) => charge.verdict.quota,
            (None, _) => return Ok(()),
        };
        let is_reset = matches!(amendment, Amendment::Reset);
        if let Some(old) = old {
            if !is_reset && old.surplus.is_empty() && !old.cell.is_frozen() {
                return (old.rule.amend(&old.cell, amendment, read_time)).map_err(within_account);
            }
            old.cell.freeze();
        }
        let (mut next, time) =
            self.successor(old.filter(|_| !is_reset), quota, read_time, &guard)?;
        if let Amendment::Refund(charge) = &mut amendment
            && charge.verdict.at <= next.surplus.since
            && (self.kind != Kind::FixedWindow || is_same_window(charge.verdict, quota, time.now))
        {
            charge.cost = next.surplus.credit(charge.cost);
        }
        next.rule.amend(&next.cell, amendment, || time)?;
        (next.surplus).follow(next.rule.attempt(&next.cell, Request::peek(0), || time)?);
        stands(loaded.replace(Box::new(next)), ())
    }
}

/// Whether `then` was judged in the window that `quota` has at `now`.
fn is_same_window(then: Verdict, quota: Quota, now: Timestamp) -> bool {
    let period = quota.period_nanos();
    then.quota.period_nanos() == period && then.at.nanos() / period == now.nanos() / period
}

/// A frozen inner cell is no business of the map's. The next attempt replaces its account.
fn within_account(retry: Retry) -> Retry {
    match retry {
        // Not `Raced`, which is tried again on the same reading: none has been taken.
        Retry::Frozen => Retry::Unsure,
        other => other,
    }
}

impl<R: Portable> Ledger for Accounts<R> {
    type Cell = PointerCell<Box<Account<R>>>;

    fn has_recovered(&self, cell: &Self::Cell, at: Timestamp, guard: &Guard) -> bool {
        cell.inspect(guard).get().is_none_or(|account| {
            account.surplus.until <= at && account.rule.has_recovered(&account.cell, at, guard)
        })
    }

    fn close_if_recovered(&self, cell: &Self::Cell, at: Timestamp, guard: &Guard) -> bool {
        // A thread may hold the account already, and its charge must not be lost with it.
        self.has_recovered(cell, at, guard)
            && cell.inspect(guard).get().is_none_or(|account| {
                account.cell.freeze();
                account.rule.close_if_recovered(&account.cell, at, guard)
            })
    }

    fn debt(&self, cell: &Self::Cell, now: Timestamp, guard: &Guard) -> Debt {
        let Some(account) = cell.inspect(guard).get() else {
            return Debt::default();
        };
        let mut debt = account.rule.debt(&account.cell, now, guard);
        debt.lasts = (debt.lasts).max(Duration::from_nanos(account.surplus.until.nanos_since(now)));
        debt
    }
}
