//! The parts of a workbook: a sheet, its strings and its styles, with a zero byte between them.

#![no_main]

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;

const WORKBOOK: &[u8] = br#"<workbook><sheets><sheet name="a" r:id="1"/></sheets></workbook>"#;
const LINKS: &[u8] = br#"<a><Relationship Id="1" Type="worksheet" Target="sheet.xml"/></a>"#;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let names =
        ["workbook.xml", "_rels/workbook.xml.rels", "sheet.xml", "sharedStrings.xml", "styles.xml"];
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, part) in
        names.iter().zip([WORKBOOK, LINKS].into_iter().chain(bytes.split(|&byte| byte == 0)))
    {
        let stored =
            SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        zip.start_file(format!("xl/{name}"), stored).unwrap();
        zip.write_all(part).unwrap();
    }
    let book = zip.finish().unwrap().into_inner();
    siftload_fuzz::read("in.xlsx", &book, &[r#"<source from="in.xlsx"/>"#]);
});
