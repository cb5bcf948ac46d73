//! Delimited text: the header search, the cutter and the splitter.
#![no_main]

const SOURCES: &[&str] = &[
    r#"<source from="in.csv" line-into="_line"/>"#,
    r#"<source from="in.csv" delimiter="," header="false" short-rows="pad" totals="skip" notes="skip"/>"#,
    r##"<source from="in.csv" escape="\" comment="#" header-rows="2"/>"##,
    r#"<source from="in.csv" missing-columns="null">
         <field name="a" column="1" fill="down"/>
         <field name="price" aliases="qty" type="float" currency-into="currency" required="true"/>
       </source>"#,
    r#"<source from="in.csv" encoding="windows-1252" units="skip" missing-columns="null">
         <field name="price" type="decimal(9,2)"/><field name="tags" type="list(date)"/>
       </source>"#,
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| siftload_fuzz::read("in.csv", bytes, SOURCES));
