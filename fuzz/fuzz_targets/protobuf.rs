#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    evalsieve_fuzz::checks::protobuf(input);
});
