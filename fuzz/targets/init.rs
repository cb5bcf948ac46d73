//! Whatever pipeline `init` writes for a file must run.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let name = match bytes.first() {
        Some(b'<') => "in.xml",
        Some(b'[' | b'{') => "in.json",
        _ => "in.csv",
    };
    let file = siftload_fuzz::save(name, bytes);
    if let Ok(starter) = siftload_tools::Starter::new(&file, &[], siftload_fuzz::folder())
        && let Err(error) = siftload_fuzz::dry_run(&starter.text)
    {
        panic!("{error}\n{}", starter.text);
    }
});
