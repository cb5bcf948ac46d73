//! The entries of a state file, joined to a dimension.
#![no_main]

use siftload_dimensions::Journal;

libfuzzer_sys::fuzz_target!(|entries: &str| {
    let _ = Journal::parse("D", entries);
    let text =
        format!("siftload-ids\t1\ndimension\tD\nentries\t{}\n{entries}\n", entries.lines().count());
    let Ok(journal) = Journal::parse("D", &text) else { return };
    assert_eq!(Journal::parse("D", &journal.to_string()).unwrap().to_string(), journal.to_string());
    siftload_fuzz::save("d.ids", text);
    siftload_fuzz::save("in.csv", "v\na\nb\nc\na > b\n");
    let _ = siftload_fuzz::dry_run(
        r#"<pipeline state=".">
             <dimension name="D" first-id="5"><value id="1" name="a"><value name="b"/></value></dimension>
             <source from="in.csv"/><match field="v" dimension="D" unmatched="generate" path-into="p"/>
             <load dimension="D" to="o.jsonl"/>
           </pipeline>"#,
    );
});
