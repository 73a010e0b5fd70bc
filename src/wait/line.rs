//! The order of waiters. Only the first looks at the limit.

use std::collections::BTreeMap;
use std::task::Waker;

use super::lock;
use crate::sync::Mutex;
use crate::time::Timestamp;

pub struct Line(Mutex<State>);

#[derive(Default)]
struct State {
    /// By ticket, and so by arrival.
    waiters: BTreeMap<u64, Waker>,
    next_ticket: u64,
    times: Times,
}

#[derive(Clone, Copy, Default)]
pub struct Times {
    pub paused_until: Timestamp,
    /// When the last waiter to sleep was to wake. Time lost since then is the timer's fault.
    pub due: Timestamp,
}

/// A place in the line, given up when it is dropped.
pub struct Place<'a> {
    line: &'a Line,
    ticket: u64,
}

impl Line {
    pub fn new() -> Self {
        Self(Mutex::new(State::default()))
    }

    pub fn join(&self, max_waiters: usize) -> Option<Place<'_>> {
        let mut state = lock(&self.0);
        if state.waiters.len() >= max_waiters {
            return None;
        }
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        state.waiters.insert(ticket, Waker::noop().clone());
        Some(Place { line: self, ticket })
    }

    pub fn len(&self) -> usize {
        lock(&self.0).waiters.len()
    }

    /// The first waiter finds out when it next wakes, which is before it can leave.
    pub fn pause_until(&self, time: Timestamp) {
        let times = &mut lock(&self.0).times;
        times.paused_until = times.paused_until.max(time);
    }

    pub fn is_paused(&self, now: Timestamp) -> bool {
        lock(&self.0).times.paused_until > now
    }
}

impl Place<'_> {
    /// The line's times if this place is the first. Otherwise `waker` is woken when it is.
    pub fn turn(&self, waker: &Waker) -> Option<Times> {
        let mut state = lock(&self.line.0);
        if state.waiters.keys().next() == Some(&self.ticket) {
            return Some(state.times);
        }
        state.waiters.insert(self.ticket, waker.clone());
        None
    }

    pub fn set_due(&self, due: Timestamp) {
        lock(&self.line.0).times.due = due;
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.line.0);
        let _waker = state.waiters.remove(&self.ticket);
        let next = (state.waiters.first_key_value())
            .filter(|&(&ticket, _)| ticket > self.ticket)
            .map(|(_, waker)| waker.clone());
        drop(state);
        next.into_iter().for_each(Waker::wake);
    }
}
