//! The targets that the adaptive limit must reach, with the same settings on every server.

use crate::scenarios::{BOUNDS, HALF_LOAD, OVERLOAD, SERVERS, STORY, rivals};
use crate::server::{Phase, Server, Tally};

fn each_server(seeds: u64, check: impl Fn(Server, usize, u64, &str)) {
    for (server, seconds) in SERVERS {
        for seed in 0..seeds {
            check(server, seconds, seed, &format!("{server:?}, seed {seed}"));
        }
    }
}

fn assert_copes(tally: &Tally, case: &str) {
    let (served, slowdown) = (tally.served(), tally.slowdown());
    assert!(served >= 0.9, "{case}: served {served}");
    assert!(
        slowdown <= 3.0,
        "{case}: the p99 was {slowdown} times as long"
    );
}

#[test]
fn it_copes_as_the_load_triples_and_the_capacity_halves_and_returns() {
    each_server(4, |server, seconds, seed, case| {
        let run = server.run(BOUNDS, &STORY, seconds, seed);
        for (phase, tallies) in STORY.iter().zip(&run).filter(|(phase, _)| phase.load > 1.0) {
            assert_copes(&Tally::sum(tallies), &format!("{case}, {}", phase.name));
        }
        let refused = Tally::sum(&run[STORY.len() - 1]).refused_share(0);
        assert!(refused < 0.001, "{case}: refused {refused} afterwards");
    });
}

#[test]
fn it_refuses_under_one_in_a_thousand_at_half_load_from_the_start() {
    each_server(4, |server, seconds, seed, case| {
        let refused =
            Tally::sum(&server.run(BOUNDS, &[HALF_LOAD], seconds, seed)[0]).refused_share(0);
        assert!(refused < 0.001, "{case}: refused {refused}");
    });
}

/// Some of these ends of an overload meet a probe.
#[test]
fn it_refuses_under_one_in_a_thousand_from_the_moment_that_an_overload_ends() {
    let (server, seconds) = SERVERS[1];
    for seed in 0..12 {
        let run = server.run(BOUNDS, &[HALF_LOAD, OVERLOAD, HALF_LOAD], seconds, seed);
        let refused = Tally::sum(&run[2]).refused_share(0);
        assert!(refused < 0.001, "seed {seed}: refused {refused}");
    }
}

/// It starts at its upper bound, so the first requests queue.
#[test]
fn it_copes_five_seconds_after_starting_under_overload() {
    each_server(2, |server, seconds, seed, case| {
        let run = server.run(BOUNDS, &[OVERLOAD], seconds, seed);
        assert_copes(&Tally::sum(&run[0][5..]), case);
    });
}

#[test]
fn low_priority_takes_nearly_all_the_refusals() {
    // The usual priority alone is half of the capacity.
    let flood = Phase {
        low: 5.0 / 6.0,
        ..OVERLOAD
    };
    each_server(1, |server, seconds, seed, case| {
        let tally = Tally::sum(&server.run(BOUNDS, &[HALF_LOAD, flood], seconds, seed)[1]);
        let (usual, low) = (tally.refused_share(0), tally.refused_share(1));
        assert!(
            usual < 0.05 && low > 0.75,
            "{case}: refused {usual} and {low}"
        );
        assert_copes(&tally, case);
    });
}

#[test]
fn limits_that_do_not_adapt_miss_the_targets() {
    let (server, seconds) = SERVERS[0];
    let [none, high, low] = rivals(server).map(|(_, bounds)| {
        let run = server.run(bounds, &[HALF_LOAD, OVERLOAD], seconds, 0);
        [Tally::sum(&run[0]), Tally::sum(&run[1])]
    });
    assert!(none[1].slowdown() > 100.0);
    assert!(high[1].slowdown() > 10.0);
    assert!(low[1].served() < 0.5 && low[0].refused_share(0) > 0.1);
}
