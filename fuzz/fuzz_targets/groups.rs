//! Groups over three limiters, and their receipts, behave as each member's exact model.

#![no_main]

use arbitrary::Unstructured;
use tidegate_fuzz::{limiter, script};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let bytes = &mut Unstructured::new(bytes);
    if let (Ok(keyed), Ok(single), Ok(script)) = (limiter(bytes), limiter(bytes), script(bytes, 6))
    {
        script.run_in_groups([keyed, single]);
    }
});
