use super::*;

fn verdicts(flags: &str, log: impl Into<Vec<u8>>) -> Run {
    replay(&format!("--output verdicts {flags}"), log)
}

#[test]
fn a_verdict_is_one_compact_object() {
    let run = verdicts("--limit 2/30s", requests_at([0, 0, 0]));
    let expected = r#"{"line":1,"key":"alice","allowed":true,"remaining":1,"retry_after_ns":null,"delay_ns":0}
{"line":2,"key":"alice","allowed":true,"remaining":0,"retry_after_ns":null,"delay_ns":0}
{"line":3,"key":"alice","allowed":false,"remaining":0,"retry_after_ns":15000000000,"delay_ns":0}
"#;
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), (expected, ""));
}

#[test]
fn a_leaky_bucket_gives_delays() {
    let run = verdicts(
        "--limit 1/s --burst 3 --algorithm leaky-bucket",
        requests_at([0; 4]),
    );
    assert_eq!(run.column("allowed"), json!([true, true, true, false]));
    assert_eq!(
        run.column("delay_ns"),
        json!([0, 1_000_000_000, 2_000_000_000, 0])
    );
}

#[test]
fn interval_refill_waits_for_the_next_period() {
    let allowed = |flags| verdicts(flags, requests_at([0, 0, 5, 10])).column("allowed");
    assert_eq!(
        allowed("--limit 2/10s --refill continuous"),
        json!([true, true, true, true])
    );
    assert_eq!(
        allowed("--limit 2/10s --refill interval"),
        json!([true, true, false, true])
    );
}

#[test]
fn logged_refusals_keep_a_knocking_client_out() {
    let allowed = |flag| {
        let flags = format!("--limit 1/10s --algorithm sliding-window-log {flag}");
        verdicts(&flags, requests_at([0, 6, 12])).column("allowed")
    };
    assert_eq!(allowed(""), json!([true, false, true]));
    assert_eq!(allowed("--log-refused"), json!([true, false, false]));
}

#[test]
fn one_nanosecond_decides() {
    let log = r#"{"time":1767225600.000000001,"key":7}
                 {"time":1767225601,"key":7}
                 {"time":1767225601.000000001,"key":"7"}"#;
    let run = verdicts("--limit 1/s", log);
    assert_eq!(run.column("retry_after_ns"), json!([null, 1, null]));
    assert_eq!(run.column("key"), json!(["7", "7", "7"]));
}

#[test]
fn flags_name_other_fields() {
    let log = r#"{"ts":1,"user":"a","bytes":3,"cost":1}
                 {"ts":1,"user":"a","bytes":6}
                 {"ts":1,"user":"a"}"#;
    let run = verdicts(
        "--limit 5/s --time-field ts --key-field user --cost-field bytes",
        log,
    );
    assert_eq!(run.column("allowed"), json!([true, false, true]));
    assert_eq!(run.column("remaining"), json!([2, 2, 1]));
    assert_eq!(run.column("retry_after_ns"), json!([null, null, null]));
}

#[test]
fn keys_that_differ_only_in_invalid_bytes_have_their_own_budgets() {
    let access =
        |key: &[u8]| [key, b" - - [01/Jan/2026:00:00:00 +0000] \"GET /\" 200 1\n"].concat();
    let json = |key: &[u8]| [b"{\"time\":1,\"key\":\"", key, b"\"}\n"].concat();
    let keys: [&[u8]; 3] = [b"a\xfe", b"a\xff", b"a\xff"];
    for log in [keys.map(access), keys.map(json)] {
        let run = verdicts("--limit 1/s", log.concat());
        assert_eq!(run.column("allowed"), json!([true, true, false]));
        assert_eq!(run.column("key"), json!([r"a\xfe", r"a\xff", r"a\xff"]));
    }
}
