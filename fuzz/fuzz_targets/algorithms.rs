//! Every figure of every algorithm equals the exact model's.

#![no_main]

use arbitrary::Unstructured;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(script) = tidegate_fuzz::script(&mut Unstructured::new(bytes), 1) {
        script.run_on_one_key();
    }
});
