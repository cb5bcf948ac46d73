//! Dimension files, as tables and as Forge XML, and a match against them.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = if bytes.starts_with(b"<") { "d.xml" } else { "d.csv" };
    siftload_fuzz::save(file, bytes);
    siftload_fuzz::save("in.csv", "v\na\nA > b\n1.5\n2026-01-01\n");
    let _ = siftload_fuzz::dry_run(&format!(
        r#"<pipeline>
             <dimension name="Brand" from="{file}"/><source from="in.csv"/>
             <match field="v" dimension="Brand" unmatched="generate" multiple="true" path-into="p"/>
             <load dimension="Brand" to="o.jsonl"/><load dimension="Brand" to="o.xml"/>
           </pipeline>"#
    ));
});
