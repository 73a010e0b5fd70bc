use super::*;

const DAY: u64 = 24 * 60 * 60;

fn replay_order(flags: &str, seconds: impl IntoIterator<Item = u64>) -> (Value, String) {
    let run = replay(
        &format!("--limit 1/s --output verdicts {flags}"),
        requests_at(seconds),
    );
    (run.column("line"), run.stderr)
}

#[test]
fn lines_run_in_time_order_and_ties_in_file_order() {
    assert_eq!(
        replay_order("", [9, 5, 9, 0, 5]),
        (json!([4, 2, 5, 1, 3]), String::new())
    );
}

#[test]
fn a_long_shuffled_log_runs_as_if_sorted() {
    let seconds: Vec<u64> = (0..3000).map(|n| n + n * 7919 % 301).collect();
    let mut lines: Vec<usize> = (1..=seconds.len()).collect();
    lines.sort_by_key(|line| seconds[line - 1]);
    assert_eq!(replay_order("", seconds), (json!(lines), String::new()));
}

#[test]
fn a_line_behind_the_window_is_skipped_and_reported() {
    let (lines, stderr) = replay_order("", [301, 1, 0]);
    assert_eq!(lines, json!([2, 1]));
    assert!(
        stderr.contains("line 3: late: 2026-01-01T00:00:00Z is more than 5m before line 1"),
        "{stderr}"
    );
}

#[test]
fn the_window_can_be_changed() {
    assert_eq!(
        replay_order("--reorder-window 2d", [DAY, 1, 0]).0,
        json!([3, 2, 1])
    );
    assert_eq!(
        replay_order("--reorder-window 0s", [1, 1, 0]).0,
        json!([1, 2])
    );
}

#[test]
fn one_time_far_in_the_future_loses_no_line() {
    for place in [0, 1, 20, 38] {
        let mut seconds = Vec::from_iter(0..40);
        seconds.insert(place, 3000 * DAY);
        let run = replay("--limit 1/s --output json", requests_at(seconds));
        let summary = run.summary();
        assert_eq!(summary["algorithms"][0]["admitted"], 41);
        assert_eq!(summary["far_ahead_lines"], 1);
        assert!(
            run.stderr
                .contains(&format!("line {}: far ahead", place + 1))
        );
    }
}

#[test]
fn a_real_gap_moves_the_window() {
    let (lines, stderr) = replay_order("", [0, 9 * DAY, 1, 9 * DAY + 1, 9 * DAY + 2]);
    assert_eq!(lines, json!([1, 2, 4, 5]));
    assert!(
        stderr.contains("line 3: late") && !stderr.contains("far ahead"),
        "{stderr}"
    );
}

#[test]
fn one_time_far_in_the_past_changes_no_verdict() {
    let log = "{\"time\":0,\"key\":\"bob\"}\n".to_owned() + &requests_at([0, 0, 1]);
    let run = replay("--limit 1/s --output verdicts", log);
    assert_eq!(run.column("allowed"), json!([true, true, false, true]));
    assert!(
        run.stderr.contains("line 2: limiter restarted"),
        "{}",
        run.stderr
    );
}
