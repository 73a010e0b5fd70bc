//! Any bytes read the same however they arrive, and no fault's message can drive a terminal.

#![no_main]

use std::io::Read;

use tidegate_cli::log::{Fault, Reader, Request};
use tidegate_cli::text::needs_escape;

fn read(log: impl Read) -> Vec<(u64, Result<Request, Fault>)> {
    let lines = Reader::new(log, None).map(|line| line.expect("reading from memory cannot fail"));
    lines.map(|line| (line.number, line.request)).collect()
}

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    let lines = read(log);
    let (head, tail) = log.split_at(log.len() / 2);
    assert_eq!(read(head.chain(tail)), lines);
    assert!(lines.is_sorted_by(|a, b| a.0 < b.0));
    for fault in lines.into_iter().filter_map(|(_, request)| request.err()) {
        let message = fault.to_string();
        assert!(!message.contains(needs_escape), "{message:?}");
    }
});
