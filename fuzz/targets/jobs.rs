#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    onefold_fuzz::jobs(input);
});
