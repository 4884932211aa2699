#![no_main]
libfuzzer_sys::fuzz_target!(|data: &[u8]| ctx_loop::fuzzing::scanner(data));
