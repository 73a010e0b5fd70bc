//! The adaptive limit's calls. `examples/overload` has the simulation.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, UNIX_EPOCH};

use tidegate::{AdaptiveLimiter, InFlight, Limit, Limiter, ManualClock, Permit, Queue, Reason};
use tidegate::{TokenBucket, all, quota};

type Held = Permit<AdaptiveLimiter>;

struct Rig {
    clock: ManualClock,
    limiter: AdaptiveLimiter,
}

impl Rig {
    fn new(least: u64, most: u64) -> Self {
        let clock = ManualClock::new(UNIX_EPOCH);
        let limiter = AdaptiveLimiter::with_clock(least..=most, &clock).unwrap();
        Self { clock, limiter }
    }

    /// It has learnt that four requests at a time take 10 ms.
    fn trained() -> Self {
        let rig = Self::new(1, 1000);
        rig.waves(200, 4, 10, succeed);
        assert_eq!(rig.limiter.limit(), 28);
        rig
    }

    /// Keeps up to `width` requests in flight for so many turns, and ends each after `millis`.
    fn waves(&self, turns: usize, width: usize, millis: u64, mut end: impl FnMut(Held)) {
        for _ in 0..turns {
            let permits: Vec<_> = (0..width).map_while(|_| self.limiter.hold().ok()).collect();
            self.clock.advance(Duration::from_millis(millis));
            permits.into_iter().for_each(&mut end);
        }
    }

    fn free(&self) -> u64 {
        self.limiter.peek(0).remaining()
    }
}

fn succeed(mut permit: Held) {
    permit.succeeded();
}

fn fail(mut permit: Held) {
    permit.failed();
}

#[test]
fn bad_bounds_are_refused_with_the_cause() {
    for (least, most) in [(0, 5), (6, 5), (1, 1_000_001), (1, u64::MAX)] {
        let error = AdaptiveLimiter::new(least..=most).unwrap_err().to_string();
        assert!(error.contains(&format!("{least}..={most}")), "{error}");
        assert!(error.contains("from 1 to 1000000"), "{error}");
    }
    assert_eq!(
        AdaptiveLimiter::new(1..=1_000_000).unwrap().limit(),
        1_000_000
    );
}

#[test]
fn a_full_limit_refuses_as_overloaded_and_low_priority_first() {
    let Rig { limiter, .. } = Rig::new(6, 6);
    let low = limiter.low_priority();
    let held: Vec<_> = (0..9).map_while(|_| low.hold().ok()).collect();
    let _rest = limiter.hold_n(2).unwrap();
    assert_eq!(held.len(), 4);

    let refusal = limiter.hold().unwrap_err();
    assert_eq!(refusal.decision().reason(), Some(Reason::Overloaded));
    assert_eq!(
        refusal.to_string(),
        "overloaded at 6 at a time; retry in 1s"
    );
    assert_eq!(limiter.peek(1), refusal.decision());
    drop(held);
    assert!(low.hold().is_ok());
}

#[test]
fn failures_cut_it_to_the_lower_bound_and_successes_restore_the_upper() {
    let rig = Rig::new(5, 40);
    let mut limits = Vec::new();
    for (end, last) in [(fail as fn(Held), 5), (succeed, 40)] {
        for _ in 0..400 {
            rig.waves(1, 100, 10, end);
            limits.push(rig.limiter.limit());
        }
        assert_eq!(rig.limiter.limit(), last);
    }
    assert!(limits.iter().all(|limit| (5..=40).contains(limit)));
}

#[test]
fn it_stays_near_a_cliff_past_which_requests_fail_at_once() {
    let (rig, mut served, mut failed) = (Rig::new(1, 1000), 0, 0);
    for _ in 0..2000 {
        let mut permits: Vec<_> = (0..60).map_while(|_| rig.limiter.hold().ok()).collect();
        let excess = permits.split_off(permits.len().min(20));
        (served, failed) = (served + permits.len(), failed + excess.len());
        excess.into_iter().for_each(fail);
        rig.clock.advance(Duration::from_millis(10));
        permits.into_iter().for_each(succeed);
    }
    assert!(
        served > 2000 * 18 && failed < served / 5,
        "{served}, {failed}"
    );
}

#[test]
fn failures_that_do_not_depend_on_the_load_come_to_be_ignored() {
    let (rig, mut ended) = (Rig::trained(), 0);
    rig.waves(2000, 10, 10, |permit| {
        ended += 1;
        if ended % 4 == 0 {
            fail(permit)
        } else {
            succeed(permit)
        }
    });
    assert!(rig.limiter.limit() >= 20, "{:?}", rig.limiter);
}

#[test]
fn quick_cancellations_and_undone_charges_teach_nothing() {
    let (rig, twin) = (Rig::trained(), Rig::trained());
    rig.waves(500, 100, 0, drop);
    // The first twin is charged, and undone when the second does not fit.
    let other = rig.limiter.hold().unwrap();
    for _ in 0..500 {
        assert!(all((&rig.limiter, &rig.limiter)).hold_n((20, 20)).is_err());
    }
    drop(other);
    assert_eq!(rig.free(), 28);
    for _ in 0..100 {
        rig.waves(1, 100, 15, succeed);
        twin.waves(1, 100, 15, succeed);
        assert_eq!(rig.limiter.limit(), twin.limiter.limit());
    }
}

#[test]
fn requests_that_are_given_up_after_too_long_count_as_failures() {
    let rig = Rig::trained();
    rig.waves(50, 100, 1000, drop);
    assert_eq!(rig.limiter.limit(), 1);
}

#[test]
fn one_client_on_an_idle_server_cannot_shut_the_others_out() {
    let rig = Rig::trained();
    rig.waves(100, 1, 500, drop);
    assert_eq!(rig.limiter.limit(), 28);
    rig.waves(100, 1, 10, fail);
    assert_eq!(rig.limiter.limit(), 16);
}

#[test]
fn request_that_hangs_in_the_last_place_does_not_keep_it_closed() {
    let rig = Rig::trained();
    let hung = rig.limiter.hold().unwrap();
    rig.waves(100, 100, 1, fail);
    assert_eq!((rig.limiter.limit(), rig.free()), (1, 0));
    rig.clock.advance(Duration::from_millis(1100));
    let next = rig.limiter.hold().unwrap();
    assert!(rig.limiter.hold().is_err());
    succeed(next);
    rig.waves(1000, 8, 10, succeed);
    let limit = rig.limiter.limit();
    assert!(limit >= 8 && rig.free() == limit, "{:?}", rig.limiter);
    drop(hung);
    assert_eq!(rig.free(), limit);
}

#[test]
fn one_very_long_request_changes_nothing() {
    let rig = Rig::trained();
    rig.waves(1, 1, 3_600_000, succeed);
    for _ in 0..2000 {
        rig.waves(1, 4, 10, succeed);
        assert_eq!(rig.limiter.limit(), 28);
    }
}

#[test]
fn real_work_after_hours_of_health_checks_soon_gets_its_places() {
    let rig = Rig::new(1, 1000);
    rig.waves(2000, 1, 0, succeed);
    rig.waves(40, 50, 100, succeed);
    assert!(rig.limiter.limit() >= 50, "{:?}", rig.limiter);
}

/// Eight workers, and a connection that carries 200 requests at most.
#[test]
fn it_finds_a_queue_that_something_else_keeps_below_its_limit() {
    for calm_turns in [5, 15, 40, 160, 1000] {
        let rig = Rig::new(1, 1000);
        rig.waves(calm_turns, 4, 50, succeed);
        for _ in 0..100 {
            let width = rig.limiter.limit().min(200);
            rig.waves(1, 200, 50 * width.max(8) / 8, succeed);
        }
        assert!(rig.limiter.limit() <= 24, "{calm_turns}: {:?}", rig.limiter);
    }
}

/// In milliseconds, in a minute of three times what eight workers can do. `enter` gives a way to succeed.
fn shortest_dip<End: FnOnce()>(
    cost: u64,
    enter: impl Fn(&AdaptiveLimiter) -> Option<End>,
) -> usize {
    let (rig, mut running) = (Rig::new(1, 1000 * cost), VecDeque::<(usize, End)>::new());
    let limits = Vec::from_iter((0..70_000).map(|millis| {
        rig.clock.advance(Duration::from_millis(1));
        while running.front().is_some_and(|(ends, _)| *ends <= millis) {
            running.pop_front().unwrap().1();
        }
        if (millis >= 10_000 || millis % 6 == 0)
            && let Some(end) = enter(&rig.limiter)
        {
            let worker_free = running.len().checked_sub(8).map_or(0, |it| running[it].0);
            running.push_back((millis.max(worker_free) + 24, end));
        }
        rig.limiter.limit() / cost
    }));
    let dips = limits.split(|&limit| limit >= 8).map(<[_]>::len);
    dips.filter(|&length| length > 0).min().unwrap()
}

#[test]
fn a_steady_overload_is_no_lull_at_any_cost_or_in_a_group() {
    let alone = |cost| shortest_dip(cost, |it| it.hold_n(cost).ok().map(|it| || succeed(it)));
    let rate = Limiter::new(TokenBucket::new(quota!("1000000/s")));
    let in_group = shortest_dip(1, |it| {
        let permit = all((&rate, it.clone())).hold().ok();
        permit.map(|mut it| move || it.succeeded())
    });
    // A probe that runs to its end needs 64 requests, which five places take 300 ms for.
    let dips = [alone(1), alone(10), in_group];
    assert!(dips.iter().all(|&millis| millis > 300), "{dips:?}");
}

#[test]
fn a_stopped_clock_leaves_it_working() {
    let rig = Rig::new(1, 50);
    rig.waves(500, 10, 0, succeed);
    assert_eq!(rig.free(), 46);
}

#[test]
fn a_cost_above_the_limit_of_the_moment_passes_alone() {
    let Rig { limiter, .. } = Rig::trained();
    let other = limiter.hold().unwrap();
    assert_eq!(limiter.peek(500).reason(), Some(Reason::Overloaded));
    drop(other);
    assert!(limiter.hold_n(500).is_ok());
    assert_eq!(limiter.peek(1001).reason(), Some(Reason::CostAboveCapacity));
}

#[test]
fn listed_twice_in_a_group_it_judges_the_sum_as_one_cost() {
    let Rig { limiter, .. } = Rig::trained();
    let twice = all((limiter.clone(), limiter.clone()));
    let other = limiter.hold().unwrap();
    assert!(twice.clone().hold_n((20, 20)).is_err());
    drop(other);

    assert!(twice.peek((20, 20)).is_allowed());
    drop(twice.clone().hold_n((20, 20)).unwrap());
    let queue = Queue::new(twice);
    let mut waiter = pin!(queue.wait((20, 20)).hold());
    let polled = waiter
        .as_mut()
        .poll(&mut Context::from_waker(Waker::noop()));
    assert!(matches!(polled, Poll::Ready(Ok(_))));
    assert_eq!(limiter.peek(1).reason(), Some(Reason::Overloaded));
}

#[test]
fn a_report_frees_only_the_adaptive_place_and_only_once() {
    let rig = Rig::new(5, 5);
    let places = Limiter::new(InFlight::new(quota!("5 at a time")));
    let tokens = Limiter::with_clock(TokenBucket::new(quota!("100/d")), &rig.clock);
    let left = || {
        (
            rig.free(),
            places.peek(0).remaining(),
            tokens.peek(0).remaining(),
        )
    };
    let _other = rig.limiter.hold().unwrap();

    let mut permit = all((&rig.limiter, &places, &tokens))
        .hold_n((1, 1, 40))
        .unwrap();
    assert_eq!(left(), (3, 4, 60));
    permit.succeeded();
    permit.failed();
    assert_eq!(left(), (4, 4, 60));
    assert_eq!(permit.settle((1, 1, 10)).uncharged(), 0);
    assert_eq!(left(), (4, 5, 90));
}

#[test]
fn behind_dyn_it_refuses_a_check_and_learns_from_a_permit() {
    let rig = Rig::new(1, 50);
    let group = || all(vec![&rig.limiter as &dyn Limit]);
    assert_eq!(
        group().check().decisions()[0].reason(),
        Some(Reason::NeedsPermit)
    );
    for _ in 0..16 {
        group().hold().unwrap().failed();
    }
    assert_eq!(rig.limiter.limit(), 16);
}

#[derive(Default)]
struct Wakes(AtomicU64);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// One place stays held and the waiter needs the whole limit, so only a rise can admit it.
#[test]
fn a_rise_wakes_a_waiter() {
    let rig = Rig::new(2, 50);
    rig.waves(16, 1, 0, fail);
    assert_eq!(rig.limiter.limit(), 16);
    let _kept = rig.limiter.hold().unwrap();
    let (queue, wakes) = (Queue::new(rig.limiter.clone()), Arc::new(Wakes::default()));
    let (mut waiter, waker) = (pin!(queue.wait(16).hold()), Waker::from(wakes.clone()));
    let mut poll = || waiter.as_mut().poll(&mut Context::from_waker(&waker));

    let mut before = 0;
    for _ in 0..1000 {
        if rig.limiter.limit() == 16 {
            assert!(poll().is_pending());
            before = wakes.0.load(Relaxed);
            rig.waves(1, 1, 0, succeed);
        }
    }
    assert!(wakes.0.load(Relaxed) > before);
    assert!(matches!(poll(), Poll::Ready(Ok(_))));
}

#[test]
fn threads_never_hold_more_than_the_upper_bound_and_give_all_back() {
    let (limiter, inside) = (AdaptiveLimiter::new(1..=3).unwrap(), AtomicU64::new(0));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for turn in 0..5000 {
                    let Ok(permit) = limiter.hold() else { continue };
                    assert!(inside.fetch_add(1, Relaxed) < 3);
                    inside.fetch_sub(1, Relaxed);
                    [succeed, succeed, fail, drop][turn % 4](permit);
                }
            });
        }
    });
    assert_eq!(limiter.peek(0).remaining(), limiter.limit());
}
