//! When retired memory is freed.

use std::cell::{Cell, RefCell};
use std::mem::{self, ManuallyDrop};
use std::rc::Rc;
use std::thread;

use crossbeam_epoch::{Collector, LocalHandle};

use super::{RACING, THREADS, thread_index};

#[derive(Clone, Copy, PartialEq)]
pub enum Reclaim {
    /// When the execution ends. It is cheap, and has no fences to hide a weak ordering.
    AtEnd,
    /// By the real `crossbeam-epoch`, itself under loom.
    ByEpoch,
    /// As soon as it is retired, which is wrong, to show that the harness notices.
    AtOnce,
}

type Free = Box<dyn FnOnce()>;

// `ManuallyDrop`, because after a failure there is no execution left to drop these in.
thread_local! {
    static RECLAIM: Cell<Reclaim> = const { Cell::new(Reclaim::AtEnd) };
    static PUT_OFF: RefCell<ManuallyDrop<Vec<Free>>> = RefCell::default();
    static HANDLES: RefCell<ManuallyDrop<Vec<Rc<LocalHandle>>>> = RefCell::default();
    pub static FREED_IN_RACE: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn start(reclaim: Reclaim) {
    RECLAIM.set(reclaim);
    FREED_IN_RACE.set(0);
    PUT_OFF.take();
    HANDLES.take();
    if reclaim == Reclaim::ByEpoch {
        if !cfg!(crossbeam_loom) {
            panic!("run this through scripts/loom, which puts crossbeam-epoch under loom");
        }
        let collector = Collector::new();
        for _ in 0..THREADS.get() {
            let handle = collector.register();
            // A thread's first pin also collects, which would only lengthen the race.
            drop(handle.pin());
            HANDLES.with_borrow_mut(|handles| handles.push(Rc::new(handle)));
        }
    }
}

pub(super) fn finish() {
    drop(ManuallyDrop::into_inner(HANDLES.take()));
    for free in ManuallyDrop::into_inner(PUT_OFF.take()) {
        free();
    }
}

pub struct Guard(Option<crossbeam_epoch::Guard>);

pub fn pin() -> Guard {
    let is_real = RECLAIM.get() == Reclaim::ByEpoch && !thread::panicking();
    let handle = is_real.then(|| HANDLES.with_borrow(|handles| handles[thread_index()].clone()));
    Guard(handle.map(|handle| handle.pin()))
}

impl Guard {
    /// # Safety
    /// As for `crossbeam_epoch::Guard::defer_unchecked`.
    pub unsafe fn defer_unchecked<'a>(&self, free: impl FnOnce() + 'a) {
        let free: Box<dyn FnOnce() + 'a> = Box::new(move || {
            FREED_IN_RACE.set(FREED_IN_RACE.get() + usize::from(RACING.get()));
            free();
        });
        // SAFETY: the caller promises that `free` may run at any later time.
        let free: Free = unsafe { mem::transmute(free) };
        match &self.0 {
            // SAFETY: the caller's promise.
            Some(guard) => unsafe { guard.defer_unchecked(free) },
            None if RECLAIM.get() == Reclaim::AtOnce => free(),
            None => PUT_OFF.with_borrow_mut(|frees| frees.push(free)),
        }
    }

    pub fn flush(&self) {
        if let Some(guard) = &self.0 {
            guard.flush();
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if thread::panicking() {
            mem::forget(self.0.take());
        }
    }
}
