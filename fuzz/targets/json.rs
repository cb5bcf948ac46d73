//! JSON, and its paths: the first line is also tried as one.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for file in ["in.json", "in.jsonl"] {
        siftload_fuzz::read_tree(file, bytes, "$[*]", ".*");
    }
});
