#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| offsim_fuzz::wire(bytes));
