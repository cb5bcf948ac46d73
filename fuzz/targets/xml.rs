//! XML, and its paths: the first line is also tried as one.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| siftload_fuzz::read_tree("in.xml", bytes, "/*/*", "*"));
