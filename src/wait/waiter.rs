//! One caller's wait, for a thread or a task. Nothing is charged until it can leave.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use super::line::{Line, Times};
use super::pager::Runner;
use super::route::{self, Next, Route};
use super::{Forecast, MAX_LATENESS, WaitError};
use crate::bell::Listener;
use crate::clock::ManualClock;
use crate::compose::{self, Chargeable, Decisions, decide_together, twins};
use crate::decision::{Decision, Reason, Refusal};
use crate::engine::Check;
use crate::time::Timestamp;
use crate::timer::Timer;

/// Nothing rings when a group undoes a charge, a full limiter finds room or a probe is called off, as all
/// happen inside a check. So the first waiter looks this often.
const MAX_SLEEP: Duration = Duration::from_secs(1);
/// A timer cannot be set for a deadline that is centuries off.
const MAX_PARK: Duration = Duration::from_secs(3600);

/// One of the lines that a request goes through. It joins the next when it is the first in this one,
/// and this one's limits have room.
#[derive(Clone)]
pub struct Stage {
    pub line: Arc<Line>,
    pub max_waiters: usize,
    /// How many of the request's members belong to this stage and those before it.
    pub members: usize,
}

pub struct Waiter<'a, L: Chargeable> {
    limits: &'a L,
    cost: L::Cost,
    check: fn(u64) -> Check,
    arrived: Timestamp,
    /// By the first member's clock.
    deadline: Option<Timestamp>,
    /// One for each of the first few members.
    listeners: Vec<Listener<'a>>,
    /// While it sleeps, one for each manual clock that it waits on.
    alarms: Vec<Listener<'a>>,
    stages: &'a [Stage],
    route: Route,
}

/// By the first member's clock. A group with no members has none, and is never paused.
pub fn time_of<L: Chargeable>(limits: &L) -> Timestamp {
    match limits.member_count() {
        0 => Timestamp::MAX,
        _ => limits.member(0).clock().exact(),
    }
}

/// The current task, as it waits for `limits`.
pub fn this_task(limits: &impl Chargeable) -> Runner {
    let clocks = (0..limits.member_count()).map(|index| limits.member(index).clock());
    Runner::Task(Timer::for_task(clocks))
}

impl<'a, L: Chargeable> Waiter<'a, L> {
    pub fn join(
        stages: &'a [Stage],
        limits: &'a L,
        cost: L::Cost,
        check: fn(u64) -> Check,
        runner: Runner,
        max_wait: Option<Duration>,
    ) -> Result<Self, WaitError> {
        wait_for::<L>(decide_together(limits, cost, Check::peek).each())?;
        let lines = stages.iter().map(|stage| stage.line.clone()).collect();
        let mut waiter = Self {
            limits,
            cost,
            check,
            arrived: Timestamp::EPOCH,
            deadline: max_wait.map(|it| time_of(limits).plus(it.into())),
            listeners: Vec::new(),
            alarms: Vec::new(),
            stages,
            route: Route::new(lines, runner),
        };
        waiter.arrived = waiter.time_in(stages.len() - 1);
        waiter.join_line(0)?;
        Ok(waiter)
    }

    fn members_before(&self, stage: usize) -> usize {
        self.stages[..stage].last().map_or(0, |stage| stage.members)
    }

    /// By the clock of that stage's own queue.
    fn time_in(&self, stage: usize) -> Timestamp {
        let first = self.members_before(stage);
        match first < self.stages[stage].members {
            true => self.limits.member(first).clock().exact(),
            false => Timestamp::MAX,
        }
    }

    fn join_line(&mut self, stage: usize) -> Result<(), WaitError> {
        let (
            first,
            Stage {
                max_waiters,
                members,
                ..
            },
        ) = (self.members_before(stage), &self.stages[stage]);
        let costs = (first..*members).map(|member| self.limits.cost_of(self.cost, member));
        if !self.route.join_next_line(*max_waiters, costs.collect()) {
            return Err(WaitError::QueueFull);
        }
        if self.deadline.is_none() {
            return Ok(());
        }
        let costs_ahead = || self.route.place().costs_ahead(self.time_in(stage));
        let mut ahead = costs_ahead();
        loop {
            let under = |member: usize| ahead.get(member.checked_sub(first)?).copied();
            let foreseen = self.expect_turn(|member| under(member).unwrap_or(0));
            // One that has been charged meanwhile was counted twice.
            let before = std::mem::replace(&mut ahead, costs_ahead());
            if foreseen.is_ok() || before == ahead {
                return foreseen;
            }
        }
    }

    /// Fails if its turn cannot come by the deadline, with so much `ahead` of it under each member.
    fn expect_turn(&self, ahead: impl Fn(usize) -> u64) -> Result<(), WaitError> {
        let Some(deadline) = self.deadline else {
            return Ok(());
        };
        // Before the looks, so that the time which they take cannot make a wait seem too long.
        let left = Duration::from(deadline.since(time_of(self.limits)));
        let for_room = (0..self.limits.member_count()).map(|index| {
            let (member, cost) = (
                self.limits.member(index),
                self.limits.cost_of(self.cost, index),
            );
            let look = |cost| member.decide(Check::charge(cost).dry());
            let forecast = Forecast::new(member.kind(), &look(0), ahead(index), cost);
            forecast.wait(&look(forecast.fits))
        });
        let for_pauses = (self.stages.iter().enumerate())
            .map(|(index, it)| it.line.paused_until().since(self.time_in(index)).into());
        match for_room.chain(for_pauses).max() {
            Some(wait) if wait > left => Err(WaitError::TooLong(wait)),
            _ => Ok(()),
        }
    }

    pub fn step(&mut self, waker: &Waker) -> Result<Next<L::Decision>, WaitError> {
        let next = self.advance(waker)?;
        let (deadline, sleep) = match (self.deadline, &next) {
            (None, _) | (_, Next::Done(_)) => return Ok(next),
            (Some(deadline), Next::Park) => (deadline, MAX_PARK),
            (Some(deadline), &Next::Sleep(wait)) => (deadline, wait),
        };
        self.expect_turn(|_| 0)?;
        loop {
            let before = self.manual_times();
            let left = Duration::from(deadline.since(time_of(self.limits)));
            if left.is_zero() {
                return Err(WaitError::TooLong(left));
            }
            if self.set_alarms(before, left) {
                return Ok(Next::Sleep(sleep.min(left)));
            }
        }
    }

    fn advance(&mut self, waker: &Waker) -> Result<Next<L::Decision>, WaitError> {
        self.route.pager.answer(waker);
        loop {
            self.alarms.clear();
            let step = match self.route.turn() {
                Next::Done(times) => match (self.manual_times(), self.attempt(times)?) {
                    // A refund may have come just before it listened.
                    (_, Some(Next::Sleep(_))) if self.listen() => continue,
                    (before, Some(Next::Sleep(wait))) => match self.set_alarms(before, wait) {
                        true => return Ok(Next::Sleep(wait.min(MAX_SLEEP))),
                        false => continue,
                    },
                    (_, Some(step)) => return Ok(step),
                    (_, None) => continue,
                },
                Next::Park => Next::Park,
                Next::Sleep(wait) => Next::Sleep(wait),
            };
            // It goes on listening to earlier stages, so that it can sleep at once if it falls back again.
            (self.listeners).truncate(self.members_before(self.route.stage()));
            return Ok(step);
        }
    }

    /// Listens to the members of the stages that it has reached, and tells whether any of them is new.
    fn listen(&mut self) -> bool {
        let (limits, waker) = (self.limits, self.route.waker());
        let heard = self.listeners.len();
        let members = self.stages[self.route.stage()].members;
        self.listeners.truncate(members);
        (self.listeners)
            .extend((heard..members).map(|new| limits.member(new).topic().listen(&waker)));
        heard < members
    }

    /// The manual clocks of the stages that it has reached, and what each reads.
    fn manual_times(&self) -> Vec<(&'a ManualClock, Timestamp)> {
        let limits = self.limits;
        (0..self.stages[self.route.stage()].members)
            .filter_map(|member| limits.member(member).clock().as_manual())
            .map(|clock| (clock, clock.timestamp()))
            .collect()
    }

    /// Has each clock wake it `wait` after its reading, and tells whether all are still short of that.
    /// The readings are from before the look that gave `wait`, so an alarm may be early but never late.
    fn set_alarms(&mut self, before: Vec<(&'a ManualClock, Timestamp)>, wait: Duration) -> bool {
        for (clock, time) in before {
            let due = time.plus(wait.into());
            // A clock at the end of its range moves no further.
            if due > time {
                match clock.alarm(due, &self.route.waker()) {
                    Some(alarm) => self.alarms.push(alarm),
                    None => return false,
                }
            }
        }
        true
    }

    /// For the first in its latest line. `None` if it has moved to another line.
    fn attempt(&mut self, times: Times) -> Result<Option<Next<L::Decision>>, WaitError> {
        let stage = self.route.stage();
        let now = self.time_in(stage);
        let mut wait = Duration::from(times.paused_until.since(now));
        if wait.is_zero() {
            let look = decide_together(self.limits, self.cost, |cost| Check::charge(cost).dry());
            for (index, Stage { line, members, .. }) in self.stages[..=stage].iter().enumerate() {
                wait = wait_for::<L>(&look.each()[..*members])?;
                // Its own limit has run out after all, and it must not hold up a line that others share.
                if index < stage && (!wait.is_zero() || line.is_paused(self.time_in(index))) {
                    self.route.fall_back_to(index);
                    return Ok(None);
                }
            }
        }
        if wait.is_zero() && stage + 1 < self.stages.len() {
            return self.join_line(stage + 1).map(|()| None);
        }
        if wait.is_zero() {
            // A caller that comes just after a late wake-up was held up by it too.
            let lateness = match now.since(times.due) {
                late if late <= MAX_LATENESS => late,
                _ => now.since(self.arrived).min(MAX_LATENESS),
            };
            let check = |cost| Check {
                lateness,
                may_ban: false,
                ..(self.check)(cost)
            };
            let decision = decide_together(self.limits, self.cost, check);
            wait = wait_for::<L>(decision.each())?;
            let is_charged = decision.each().iter().all(Decision::is_allowed);
            if is_charged && (wait.is_zero() || self.delays_only_itself(decision.each())) {
                self.route.place().set_due(times.due.min(now));
                return Ok(Some(Next::Done(decision)));
            }
            if is_charged {
                // A plain check got into a leaky bucket first.
                compose::undo(self.limits, decision.each());
            }
            let each = decision.each();
            let refuses = |stage: &Stage| !each[..stage.members].iter().all(Decision::is_allowed);
            if let Some(earlier) = self.stages[..stage].iter().position(refuses) {
                self.route.fall_back_to(earlier);
                return Ok(Some(Next::Sleep(wait)));
            }
        }
        self.route.place().set_due(now.plus(wait.into()));
        Ok(Some(Next::Sleep(wait)))
    }

    /// A second cost for one leaky bucket always stands behind the first.
    fn delays_only_itself(&self, admissions: &[Decision]) -> bool {
        (admissions.iter().enumerate())
            .all(|(member, it)| it.delay().is_zero() || twins(self.limits, member).next().is_some())
    }

    pub fn block(mut self) -> Result<L::Decision, WaitError> {
        #[cfg(loom)]
        crate::sync::refuse_waiting();
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        loop {
            match self.step(&waker)? {
                Next::Done(decision) => return Ok(decision),
                Next::Park => thread::park(),
                Next::Sleep(wait) => thread::park_timeout(wait),
            }
        }
    }

    pub async fn wait(mut self) -> Result<L::Decision, WaitError> {
        let pager = Arc::clone(&self.route.pager);
        let step = |waker: &Waker| match self.step(waker) {
            Ok(Next::Done(decision)) => Next::Done(Ok(decision)),
            Ok(Next::Park) => Next::Park,
            Ok(Next::Sleep(wait)) => Next::Sleep(wait),
            Err(error) => Next::Done(Err(error)),
        };
        route::run(pager, step).await
    }
}

/// How long until the request could go ahead at once.
fn wait_for<L: Chargeable>(decisions: &[Decision]) -> Result<Duration, WaitError> {
    match Refusal::longest(decisions, L::Decision::IS_GROUP) {
        Some(refusal) => {
            (refusal.decision().retry_after()).ok_or(match refusal.decision().reason() {
                Some(Reason::UnsuitableQuota | Reason::NeedsPermit) => WaitError::Misuse(refusal),
                _ => WaitError::CostAboveCapacity(refusal),
            })
        }
        None => Ok(compose::longest_delay(decisions)),
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
