//! Standard input, standard output and named pipes.

use std::fs;
use std::path::Path;
use std::process::Command;

const MATCH: &str = r#"<pipeline><param name="from" default="-"/><param name="to" default="-"/>
    <param name="in" default="csv"/><param name="out" default="csv"/>
    <dimension name="Brand"/>
    <source from="${from}" format="${in}"><field name="qty" type="integer"/></source>
    <match field="brand" dimension="Brand" unmatched="generate"/>
    <load to="${to}" format="${out}" mode="replace"/></pipeline>"#;
const COPY: &str = r#"<pipeline><param name="in"/><source from="-" format="${in}"/><load to="-" format="csv" mode="append"/></pipeline>"#;
const MATCHED: &str = "brand,qty,brand_id\nAcme,5,1000000000\n";

/// Returns what a script prints, and its messages.
fn shell(folder: &Path, script: &str) -> (String, String) {
    let files = [
        ("match.xml", MATCH),
        ("copy.xml", COPY),
        ("in.csv", "brand;qty\nAcme;5\n"),
        ("bad.csv", "brand,qty\nAcme,5\nBolt,x\n"),
    ];
    files.into_iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
    let script = format!(r#"siftload() {{ "$0" "$@"; }}; {script}"#);
    let mut shell = Command::new("sh");
    let ran = shell
        .args(["-c", &script, env!("CARGO_BIN_EXE_siftload")])
        .current_dir(folder)
        .env("NO_COLOR", "1")
        .output()
        .unwrap();
    [ran.stdout, ran.stderr].map(|bytes| String::from_utf8(bytes).unwrap()).into()
}

fn alone(script: &str) -> (String, String) {
    shell(tempfile::tempdir().unwrap().path(), script)
}

#[test]
fn every_format_passes_from_one_run_to_the_next() {
    for format in ["csv", "jsonl", "arrow", "parquet"] {
        let script = format!(
            "siftload run match.xml --set out={format} <in.csv | siftload run copy.xml --set in={format}"
        );
        assert_eq!(alone(&script).0, MATCHED, "{format}");
    }
}

#[test]
fn a_run_that_saves_no_ids_prints_none() {
    let (printed, said) = alone(
        "siftload run match.xml --batch-size 1 <bad.csv; echo $?; siftload run match.xml --dry-run <in.csv",
    );
    assert!(printed == "1\n" && said.contains("standard input, line 3"), "{printed}{said}");
    let (printed, said) = alone("siftload run match.xml --json <in.csv");
    assert!(
        printed.starts_with(r#"{"status":"failed""#) && said.contains("would both write"),
        "{printed}{said}"
    );
}

#[test]
fn an_arrow_stream_that_lacks_its_end_is_refused() {
    let cut =
        "siftload run match.xml --set out=arrow <in.csv >all; head -c $(($(wc -c <all) - 8)) all";
    let (printed, said) = alone(&format!("{cut} | siftload run copy.xml --set in=arrow"));
    assert!(printed.is_empty() && said.contains("standard input: it is cut short"), "{said}");
}

#[test]
fn named_pipes_are_read_and_written_and_never_left_waiting() {
    let run = |file| {
        let run = "siftload run match.xml --set from=a --set to=b";
        alone(&format!(
            "mkfifo a b; (sleep 1; cat {file} >a) & {run} & cat b; wait; test -p b && echo end"
        ))
        .0
    };
    assert_eq!(run("in.csv"), format!("{MATCHED}end\n"));
    assert_eq!(run("bad.csv"), "end\n");
}

#[test]
fn init_and_preview_find_the_format_of_standard_input() {
    let folder = tempfile::tempdir().unwrap();
    shell(
        folder.path(),
        "for out in csv jsonl arrow parquet; do siftload run match.xml --set out=$out <in.csv >$out; done",
    );
    for file in ["csv", "jsonl", "arrow", "parquet"] {
        let (printed, said) = shell(folder.path(), &format!("cat {file} | siftload preview -"));
        assert!(printed.contains("\"Acme\""), "{file}: {printed}{said}");
        let script = format!(
            "cat {file} | siftload init - --to {file}.xml && cat {file} | siftload run {file}.xml --json"
        );
        let (printed, said) = shell(folder.path(), &script);
        assert!(printed.starts_with(r#"{"status":"ok","read":1,"#), "{file}: {said}");
    }
}
