//! Input past each limit is refused by name, by a process that may not have more than 1 GiB.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitStatus};

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};

const MIB: usize = 1 << 20;

fn packed(text: &str) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::best());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

#[track_caller]
fn assert_refused(folder: &Path, source: &str, reason: &str) {
    let (status, said) = run_in_a_gibibyte(folder, source);
    assert!(status.code() == Some(1) && said.contains(reason), "{status}: {said}");
}

fn run_in_a_gibibyte(folder: &Path, source: &str) -> (ExitStatus, String) {
    fs::write(
        folder.join("p.xml"),
        format!(r#"<pipeline>{source}<load to="o.parquet" mode="replace"/></pipeline>"#),
    )
    .unwrap();
    let script = r#"ulimit -d 1048576; exec "$0" run p.xml --threads 2"#;
    let ran = Command::new("sh")
        .args(["-c", script, env!("CARGO_BIN_EXE_siftload")])
        .current_dir(folder)
        .output()
        .unwrap();
    (ran.status, String::from_utf8_lossy(&ran.stderr).into())
}

/// A file of `top`, and then 4 GiB of `filler`.
#[track_caller]
fn assert_endless(name: &str, top: &str, filler: &str, reason: &str) {
    let (folder, block) =
        (tempfile::tempdir().unwrap(), packed(&filler.repeat(MIB / filler.len())));
    fs::write(folder.path().join(format!("{name}.gz")), [packed(top), block.repeat(4096)].concat())
        .unwrap();
    assert_refused(folder.path(), &format!(r#"<source from="{name}.gz"/>"#), reason);
}

#[test]
fn a_cell_a_row_and_a_line() {
    let top = "a,b\n".to_owned() + &"1,2\n".repeat(300);
    assert_endless("in.csv", &format!("{top}3,\""), "text\n", "limit of 64 MiB for a row");
    assert_endless("in.csv", &top, "x", "longer than the limit of 64 MiB");
    assert_endless("in.csv", "", "a,", "no row ends within the limit of 64 MiB");
    assert_endless("in.csv", &"a,".repeat(40_000), "\n1", "more columns than the limit of 32768");
    assert_endless("in.txt", "", "x", "line is longer than the limit of 64 MiB");
}

#[test]
fn a_record() {
    let reason = "a record is larger than the limit of 128 MiB";
    assert_endless("in.txt", "", &format!("{:999}\n", "x"), reason);
    assert_endless("in.xml", "<a><b><c>", "x", reason);
    assert_endless("in.xml", "<a><b>", "<c>fourteen bytes</c>", reason);
    assert_endless("in.json", r#"[{"a":""#, "x", reason);
    assert_endless("in.json", r#"[{"a":["#, "1,", reason);
}

#[test]
fn nesting() {
    let reason = "nested deeper than the limit of 256";
    assert_endless("in.xml", "", "<a>", reason);
    assert_endless("in.json", "", "[", reason);
}

#[test]
fn entities() {
    let entity = |level: usize| {
        format!(r#"<!ENTITY e{level} "{}">"#, format!("&e{};", level - 1).repeat(10))
    };
    let top = format!(
        r#"<!DOCTYPE a [<!ENTITY e0 "text">{}]><a><b><c>"#,
        (1..10).map(entity).collect::<String>()
    );
    assert_endless("in.xml", &top, "&e9;", "longer than the limit of 64 KiB");
    assert_endless("in.xml", &top, "&e4;", "more than the limit of 16 MiB");
}

#[test]
fn a_packed_file() {
    let (folder, block) = (tempfile::tempdir().unwrap(), packed(&" ".repeat(MIB)));
    fs::write(folder.path().join("in.parquet.gz"), block.repeat(600)).unwrap();
    assert_refused(
        folder.path(),
        r#"<source from="in.parquet.gz"/>"#,
        "unpacks to more than the limit of 512 MiB or 500 times",
    );
}

/// A zip archive with so many copies of one part.
#[track_caller]
fn assert_book(name: &str, part: &str, text: &str, copies: usize, reason: &str) {
    let folder = tempfile::tempdir().unwrap();
    let mut book = zip::ZipWriter::new(File::create(folder.path().join(name)).unwrap());
    book.start_file(part, zip::write::SimpleFileOptions::default()).unwrap();
    book.write_all(text.as_bytes()).unwrap();
    (1..copies).for_each(|copy| book.shallow_copy_file(part, &copy.to_string()).unwrap());
    book.finish().unwrap();
    assert_refused(folder.path(), &format!(r#"<source from="{name}"/>"#), reason);
}

#[test]
fn a_workbook() {
    assert_book(
        "in.xlsx",
        "part",
        &" ".repeat(MIB),
        300,
        "unpacks to more than the limit of 256 MiB or 100 times",
    );
    assert_book("in.xlsx", "xl/styles.xml", &"<xf/>".repeat(2 * MIB), 1, "limit of a million tags");
    let repeated = r#"<table:table><table:table-row table:number-rows-repeated="1000000">
        <table:table-cell table:number-columns-repeated="50" office:value-type="float"/>"#;
    assert_book("in.ods", "content.xml", repeated, 1, "limit of 4 million cells");
}

/// The file is written by hand, since a writer would run out of stack too.
#[test]
fn nesting_in_parquet() {
    let folder = tempfile::tempdir().unwrap();
    let (deep, many) =
        ("nested deeper than the limit of 100", "more nodes than the limit of 100000");
    for (groups, reason) in [(150, deep), (60_000, deep), (500_000, many)] {
        let nodes: usize = groups + 2;
        let footer = [
            &[
                0x15,
                2,
                0x19,
                0xfc,
                nodes as u8 | 0x80,
                (nodes >> 7) as u8 | 0x80,
                (nodes >> 14) as u8,
            ],
            &b"\x48\x01r\x15\x02\x00"[..],
            &b"\x35\x00\x18\x01g\x15\x02\x00".repeat(groups),
            b"\x15\x02\x25\x02\x18\x01a\x00",
            b"\x16\x00\x19\x0c\x00",
        ]
        .concat();
        let file = [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
        fs::write(folder.path().join("in.parquet"), file).unwrap();
        assert_refused(folder.path(), r#"<source from="in.parquet"/>"#, reason);
    }
}

#[test]
fn a_stream_in_a_pdf() {
    let pack = |bytes: &[u8], times: usize| {
        let mut packer = ZlibEncoder::new(Vec::new(), Compression::fast());
        (0..times).for_each(|_| packer.write_all(bytes).unwrap());
        packer.finish().unwrap()
    };
    let (folder, stream) = (tempfile::tempdir().unwrap(), pack(&pack(&vec![b' '; MIB], 1100), 1));
    let lzw = |bytes: &[u8]| {
        weezl::encode::Encoder::with_tiff_size_switch(weezl::BitOrder::Msb, 8)
            .encode(bytes)
            .unwrap()
    };
    let streams = [
        ("/FlateDecode/FlateDecode", stream),
        ("/LZWDecode/RunLengthDecode", lzw(&b"\x81 ".repeat(9 * MIB))),
    ];
    let uses = [("/ToUnicode 4 0 R", ""), ("", "/Type/ObjStm/N 1/First 4")];
    for ((filters, stream), (font, kind)) in
        streams.iter().flat_map(|stream| uses.map(|used| (stream, used)))
    {
        let top = format!(
            "%PDF-1.4
            1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
            2 0 obj <</Type/Pages/Count 1/Kids[3 0 R]>> endobj
            3 0 obj <</Type/Page/Parent 2 0 R/Resources<</Font<</F<<{font}>>>>>>>> endobj
            4 0 obj <<{kind}/Filter[{filters}]/Length {}>> stream\n",
            stream.len()
        );
        let end = b"\nendstream endobj\ntrailer <</Root 1 0 R>>\n%%EOF";
        fs::write(folder.path().join("in.pdf"), [top.as_bytes(), stream, end].concat()).unwrap();
        assert_refused(
            folder.path(),
            r#"<source from="in.pdf"/>"#,
            "more than the limit of 256 MiB",
        );
    }
}

fn fixture(name: &str) -> String {
    format!(r#"<source from="{}/tests/data/{name}"/>"#, env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn an_encrypted_stream_of_objects() {
    let folder = tempfile::tempdir().unwrap();
    assert_refused(folder.path(), &fixture("encrypted.pdf"), "more than the limit of 256 MiB");
}

#[test]
fn a_stray_cell_in_an_xls_file() {
    let folder = tempfile::tempdir().unwrap();
    assert_refused(folder.path(), &fixture("stray.xls"), "limit of 4 million cells");
}

/// In one batch, each would take 1.2 GB.
#[test]
fn long_values_that_steps_repeat_make_smaller_batches() {
    let (folder, long) = (tempfile::tempdir().unwrap(), "x".repeat(400_000));
    let save = |name: &str, text: String| fs::write(folder.path().join(name), text).unwrap();
    save("in.csv", "k,l\n".to_owned() + &"a,1;2\n".repeat(3000));
    save("names.csv", format!("synonyms,name\na,{long}\n"));
    save("long.csv", format!("k,t\na,{long}\n"));
    save("in.xml", format!("<a><t>{long}</t>{}</a>", "<b/>".repeat(3000)));
    let measure = r#"<assert test="t LIKE 'xx%'"/><drop fields="t"/>"#;
    for steps in [
        r#"<source from="in.csv"/><lookup from="long.csv" on="k"/>"#,
        r#"<dimension name="D" from="names.csv"/><source from="in.csv"/><match field="k" dimension="D" name-into="t"/>"#,
        r#"<source from="in.xml" each="/a/b"><field name="t" path="../t"/><field name="k" value="a"/></source>"#,
    ] {
        let (status, said) = run_in_a_gibibyte(folder.path(), &format!("{steps}{measure}"));
        assert!(status.success() && said.contains("3,000 rows"), "{status}: {said}");
    }

    save("in.csv", format!("t,l\n{long},{}\n", "1;".repeat(3000)));
    let steps = r#"<source from="in.csv"/><split field="l" by=";"/><explode field="l" to-detail="d"/>
        <filter detail="d" where="t != l"/>"#;
    assert_refused(
        folder.path(),
        steps,
        "in.csv, line 2: its steps would repeat long values to 1144 MiB",
    );
}
