//! A server's other threads, which have used the limiters but are not timed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::thread::{self, JoinHandle};

use crate::race::Contender;

/// Threads that live until this is dropped.
#[derive(Default)]
pub struct Bystanders {
    threads: Vec<JoinHandle<()>>,
    dismissed: Arc<AtomicBool>,
}

impl Bystanders {
    /// Returns once `count` threads have each made one check of every contender. They then sleep.
    pub fn idle(contenders: &Arc<[Contender]>, count: usize) -> Self {
        let mut crowd = Self::default();
        let checked = Arc::new(Barrier::new(count + 1));
        for _ in 0..count {
            let (contenders, checked) = (Arc::clone(contenders), Arc::clone(&checked));
            crowd.spawn(move |dismissed| {
                contenders.iter().for_each(Contender::check_once);
                checked.wait();
                while !dismissed.load(Relaxed) {
                    thread::park();
                }
            });
        }
        checked.wait();
        crowd
    }

    /// Starts and ends one thread after another, as fast as the system allows.
    pub fn coming_and_going(contenders: &Arc<[Contender]>) -> Self {
        let (mut crowd, contenders) = (Self::default(), Arc::clone(contenders));
        crowd.spawn(move |dismissed| {
            while !dismissed.load(Relaxed) {
                serve_request(&contenders);
            }
        });
        crowd
    }

    /// Returns once `count` threads have come and gone.
    pub fn gone(contenders: &[Contender], count: usize) -> Self {
        (0..count).for_each(|_| serve_request(contenders));
        Self::default()
    }

    fn spawn(&mut self, run: impl FnOnce(&AtomicBool) + Send + 'static) {
        let dismissed = Arc::clone(&self.dismissed);
        self.threads.push(thread::spawn(move || run(&dismissed)));
    }
}

impl Drop for Bystanders {
    fn drop(&mut self) {
        // Relaxed: `unpark` carries the flag to a thread that sleeps.
        self.dismissed.store(true, Relaxed);
        for thread in self.threads.drain(..) {
            thread.thread().unpark();
            thread.join().expect("no check panics");
        }
    }
}

fn serve_request(contenders: &[Contender]) {
    let check = || contenders.iter().for_each(Contender::check_once);
    // Only a join waits for the thread's own destructors too.
    thread::scope(|scope| scope.spawn(check).join().expect("no check panics"));
}
