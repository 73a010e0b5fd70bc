//! A tiny keyed limiter behaves as a plain map of models, through growth, sweeps and its cap.

#![no_main]

use arbitrary::Unstructured;
use tidegate::WhenFull;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [cap, policy, rest @ ..] = bytes else {
        return;
    };
    let when_full = if policy % 2 == 0 {
        WhenFull::DropLeastOwing
    } else {
        WhenFull::RefuseNewKeys
    };
    if let Ok(script) = tidegate_fuzz::script(&mut Unstructured::new(rest), 32) {
        script.run_with_cap(usize::from(cap % 24) + 1, when_full);
    }
});
