//! Snappy, beside the library.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if snap::raw::decompress_len(bytes).is_ok_and(|length| length < 1 << 20) {
        let by_library = snap::raw::Decoder::new().decompress_vec(bytes).ok();
        assert_eq!(siftload_core::parquet::unpack_snappy(b"", bytes), by_library);
    }
    let packed = snap::raw::Encoder::new().compress_vec(bytes).unwrap();
    assert_eq!(siftload_core::parquet::unpack_snappy(b"", &packed).as_deref(), Some(bytes));
});
