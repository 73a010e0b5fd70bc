//! What real threads saw, while tables were rebuilt and the clock moved under them, fits some
//! one-at-a-time order of the exact model.

use std::sync::Barrier;
use std::thread;

use fastrand::Rng;
use tidegate_model::Limit;
use tidegate_thread_tests::hook::with_random_yields;
use tidegate_thread_tests::rig::{Recorder, Setup, Shape};

/// As long as a round of sweeps, so that keys leave as soon as they recover.
const PERIOD: u64 = 1_000_000_000;
const LIMIT: Limit = Limit::new(4, PERIOD);
const THREADS: u64 = 3;
const CALLS: usize = 12;
const SEEDS: u64 = 24;
/// Two shards, either of which can hold every key, so none is dropped or turned away.
const MAX_KEYS: usize = 16;
const KEYS: u64 = 6;

#[derive(Clone, Copy, PartialEq)]
enum Time {
    Still,
    Moving,
}

#[derive(Debug, Default)]
struct Coverage {
    histories: usize,
    checks: usize,
    /// Checks of one key by two threads at once.
    overlaps: usize,
    tables: usize,
}

fn make_calls(recorder: &Recorder, keys: u64, random: &mut Rng) {
    for _ in 0..CALLS {
        let is_batch = random.u8(..5) == 0;
        let mut request = || {
            let cost = random.choice([0, 1, 1, 1, 1, 2, 3, LIMIT.burst, LIMIT.burst + 1]);
            (random.u64(..keys), cost.unwrap())
        };
        if is_batch {
            recorder.check_batch(&[request(), request(), request()]);
        } else {
            let (key, cost) = request();
            recorder.check(key, cost);
        }
    }
}

fn move_clock(recorder: &Recorder, random: &mut Rng) {
    for _ in 0..CALLS {
        (0..random.u8(..8)).for_each(|_| thread::yield_now());
        let steps = [
            1,
            PERIOD / 4 - 1,
            PERIOD / 4,
            PERIOD / 2,
            PERIOD,
            2 * PERIOD,
        ];
        recorder.advance(random.choice(steps).unwrap());
    }
}

fn check_one_history(setup: Setup, time: Time, seed: u64, coverage: &mut Coverage) {
    let recorder = &Recorder::new(setup);
    let mut random = Rng::with_seed(seed);
    let keys = match setup.shape {
        Shape::Keyed(..) => random.u64(2..=KEYS),
        Shape::Single | Shape::Striped => 1,
    };
    let start = &Barrier::new(THREADS as usize + 1);
    thread::scope(|scope| {
        let spawn = |_| {
            let mut random = random.fork();
            scope.spawn(move || {
                start.wait();
                with_random_yields(random.u64(..), || make_calls(recorder, keys, &mut random))
            })
        };
        let threads: Vec<_> = (0..THREADS).map(spawn).collect();
        start.wait();
        if time == Time::Moving {
            move_clock(recorder, &mut random);
        }
        for thread in threads {
            coverage.tables += thread.join().unwrap().tables;
        }
    });
    for key in 0..keys {
        (0..=LIMIT.burst).for_each(|_| recorder.check(key, 1));
    }

    if let Err(violation) = recorder.linearize() {
        panic!("{setup:?}, seed {seed}: {violation}");
    }
    let history = recorder.history();
    assert_eq!(history.turned_away, [], "{setup:?}, seed {seed}");
    coverage.histories += 1;
    coverage.checks += history.calls.len();
    for call in &history.calls {
        let mut same_key = history.calls.iter().filter(|other| other.key == call.key);
        let overlaps = same_key.any(|other| other.start < call.start && call.start < other.end);
        coverage.overlaps += usize::from(overlaps);
    }
}

fn check_histories(name: &str, setups: &[Setup], seeds: u64) -> Coverage {
    let mut coverage = Coverage::default();
    for (index, &setup) in (0..).zip(setups) {
        for seed in index * seeds..(index + 1) * seeds {
            // On a still clock the figures are judged too.
            let time = [Time::Still, Time::Moving, Time::Moving][seed as usize % 3];
            check_one_history(setup, time, seed, &mut coverage);
        }
    }
    println!("{name}: {coverage:?}");
    assert!(coverage.overlaps > 0, "the threads never raced");
    coverage
}

#[test]
fn keyed_histories_are_linearizable() {
    let setups = Setup::every_algorithm(Shape::all_keyed(MAX_KEYS), LIMIT);
    let coverage = check_histories("keyed", &setups, SEEDS);
    // Each history starts at most two shards. The other tables are rebuilds.
    assert!(coverage.tables > 2 * coverage.histories);
}

#[test]
fn plain_histories_are_linearizable() {
    check_histories(
        "plain",
        &Setup::every_algorithm([Shape::Single], LIMIT),
        SEEDS,
    );
}

#[test]
fn a_striped_limiters_admissions_are_linearizable() {
    check_histories("striped", &[Setup::striped(LIMIT)], 4 * SEEDS);
}
