//! A run on a cluster is held equal to one on a single machine.

mod threads;

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use fastrand::Rng;
use siftload::{Disk, Pipeline, Settings, Summary};
use siftload_loader::Address;

use crate::threads::cluster;

/// The rows of a table, without the times of its runs. Only those of a Delta table have no order.
fn rows(address: &Address) -> Vec<String> {
    let mut rows = Vec::new();
    let _ = siftload_loader::read(address, &mut |batch| {
        let columns = || {
            batch
                .columns()
                .iter()
                .filter(|column| !matches!(column.data_type(), DataType::Timestamp(_, Some(_))))
        };
        rows.extend((0..batch.num_rows()).map(|row| {
            format!(
                "{:?}",
                columns()
                    .map(|column| array_value_to_string(column, row).unwrap())
                    .collect::<Vec<_>>()
            )
        }));
        ControlFlow::Continue(())
    });
    if matches!(address, Address::Delta(_)) {
        rows.sort();
    }
    rows
}

/// All that a run has said and written.
#[derive(Debug, PartialEq)]
struct Outcome {
    summary: Result<Summary, String>,
    written: BTreeMap<PathBuf, Vec<String>>,
}

/// Also returns the notes that only a cluster has.
fn outcome(pipeline: &Path, settings: Settings) -> (Outcome, Vec<String>) {
    let mut summary = Pipeline::open(pipeline, settings)
        .and_then(Pipeline::run)
        .map_err(|error| error.to_string());
    // A late file is named with one of its scopes, and on a cluster with one of each bucket.
    for summary in summary.iter_mut() {
        summary.loads.iter_mut().for_each(|load| load.report.notes.clear());
        summary.notes.retain(|note| !note.contains("has the later snapshot"));
    }
    let own_notes = summary
        .iter_mut()
        .flat_map(|summary| summary.notes.extract_if(.., |note| note.contains("the coordinator")))
        .collect();
    let tables = summary
        .iter()
        .flat_map(|summary| summary.loads.iter().map(|load| &load.to).chain(&summary.rejects_to));
    let tables =
        tables.filter_map(|to| Some((to.into(), rows(&Address::parse(to, Path::new("")).ok()?))));
    let files = Disk::default()
        .walk(pipeline.parent().unwrap(), "")
        .unwrap()
        .into_iter()
        .map(|(path, _)| path);
    let texts = files
        .filter(|path| path.extension().is_some_and(|ending| ending == "ids" || ending == "log"));
    let written = texts
        .map(|path| (path.clone(), vec![fs::read_to_string(path).unwrap()]))
        .chain(tables)
        .collect();
    (Outcome { summary, written }, own_notes)
}

/// Runs some nights twice in one folder, and returns the outcomes of the cluster with its notes.
fn compare(
    name: &str,
    nights: usize,
    deliver: impl Fn(&Path, usize),
    spread: impl Fn() -> Settings,
) -> Vec<(Outcome, Vec<String>)> {
    let folder = tempfile::tempdir().unwrap();
    let play = |settings: &dyn Fn() -> Settings| -> Vec<_> {
        let folder = folder.path().join("job");
        _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).unwrap();
        let night = |night| {
            deliver(&folder, night);
            outcome(&folder.join(name), settings())
        };
        (0..nights).map(night).collect()
    };
    let (alone, together) = (play(&Settings::default), play(&spread));
    for (night, ((alone, _), (together, _))) in alone.iter().zip(&together).enumerate() {
        let is_refused =
            together.summary.as_ref().is_err_and(|error| error.contains("cannot be spread"));
        assert!(
            is_refused || alone == together,
            "{name}, night {night}:\n{alone:#?}\n{together:#?}"
        );
    }
    together
}

#[test]
fn every_pipeline_of_the_fixtures_gives_what_it_does_alone() {
    let (fixtures, mut compared) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures"), 0);
    for case in fs::read_dir(fixtures).unwrap().map(|entry| entry.unwrap().path()) {
        let files: Vec<_> =
            Disk::default().walk(&case, "").unwrap().into_iter().map(|(path, _)| path).collect();
        let copy = |folder: &Path, night: usize| {
            for (file, to) in files
                .iter()
                .filter(|_| night == 0)
                .map(|file| (file, folder.join(file.strip_prefix(&case).unwrap())))
            {
                fs::create_dir_all(to.parent().unwrap()).and_then(|()| fs::copy(file, to)).unwrap();
            }
        };
        let is_plain = |text: String| {
            text.contains("<pipeline")
                && !["postgres", "\"-\"", "/dev/"].iter().any(|sign| text.contains(sign))
        };
        for pipeline in files.iter().filter(|file| {
            file.parent() == Some(&case)
                && file.extension().is_some_and(|ending| ending == "xml")
                && fs::read_to_string(file).is_ok_and(is_plain)
        }) {
            let spread = || Settings { cluster: cluster(compared, 64), ..Settings::default() };
            let outcomes =
                compare(pipeline.file_name().unwrap().to_str().unwrap(), 2, copy, spread);
            compared += u64::from(outcomes[0].0.summary.is_ok());
        }
    }
    assert!(compared > 50, "{compared}");
}

/// Rows with line ends within quotes, bad values, repeated keys, blank lines and new brands.
fn feed(rng: &mut Rng, end: &str) -> String {
    let row = |number: usize| match rng.u8(..40) {
        0 => String::new(),
        1 => "sku,supplier,brand,qty,note".into(),
        2 => "1,s1,Brand 0,1,too,long".into(),
        _ => {
            let note = ["", "plain", "\"two\nlines\"", "\"1,s0,Fake,1,\n2,s1,\"\"x\"\",2,\n\""]
                [rng.usize(..4)];
            let (qty, brand) =
                (["1", "2", "3", "", "many"][rng.usize(..5)], ["Brand", "BRAND"][rng.usize(..2)]);
            format!(
                "{},s{},{brand} {},{qty},{note}",
                rng.usize(..30),
                rng.usize(..4),
                rng.usize(..number + 2)
            )
        }
    };
    let rows: String = (0..50).map(row).map(|row| row + end).collect();
    format!("sku,supplier,brand,qty,note{end}0,s0,Brand 0,1,{end}0,s1,Brand 0,1,{end}{rows}")
}

#[test]
fn messy_feeds_give_the_rows_ids_rejects_and_counts_of_one_machine() {
    // With each, whether the coordinator has to load it.
    let loads = [
        (r#"mode="append""#, false),
        (r#"mode="replace" partition-by="supplier""#, false),
        (
            r#"mode="auto-correct" key="supplier, sku" partition-by="supplier" ignore-nulls="true""#,
            false,
        ),
        (
            r#"mode="auto-correct" key="supplier, sku" partition-by="sku" duplicates="reject" deletion-vectors="true""#,
            false,
        ),
        (r#"mode="history" key="supplier, sku" partition-by="supplier""#, false),
        (r#"mode="replace" key="supplier, sku" partition-by="supplier""#, false),
        (r#"mode="auto-correct" key="sku" partition-by="supplier" duplicates="reject""#, true),
    ];
    for seed in 0..21 {
        let (load, is_relayed) = loads[seed as usize % loads.len()];
        let between = [
            "",
            r#"<filter where="brand_id % 5 != 0"/>"#,
            r#"<load to="all.parquet" mode="append"/>"#,
        ][seed as usize % 3];
        let pipeline = format!(
            r#"<pipeline skip-loaded="true"><dimension name="Brand"/><rejects to="rejects.csv"/><log name="l" to="misses.log"/>
            <source from="in-*.csv" line-into="line"><field name="qty" type="integer"/></source>
            <match field="brand" dimension="Brand" unmatched="generate"/>{between}
            <match field="note" dimension="Brand" log="l"/><load to="table" {load}/></pipeline>"#
        );
        let deliver = |folder: &Path, night: usize| {
            let rng = &mut Rng::with_seed(seed * 10 + night as u64);
            fs::write(folder.join("p.xml"), &pipeline).unwrap();
            for (file, end) in ["\n", "\r\n"].into_iter().enumerate() {
                fs::write(folder.join(format!("in-{night}-{file}.csv")), feed(rng, end)).unwrap();
            }
        };
        let spread = || Settings {
            cluster: cluster(seed, [200, 700, 9999][seed as usize / 7]),
            batch_rows: [7, 4096][seed as usize % 2],
            ..Settings::default()
        };
        for (outcome, notes) in compare("p.xml", 2, deliver, spread) {
            assert!(outcome.summary.unwrap().rejected > 0);
            assert_eq!(
                notes.iter().any(|note| note.contains("has loaded it")),
                is_relayed,
                "{load}"
            );
        }
    }
}

#[test]
fn snapshots_of_suppliers_are_merged_by_the_workers_whenever_they_come() {
    let loads = [
        r#"mode="auto-correct" max-updated="100%""#,
        r#"mode="auto-correct" order-by="time""#,
        r#"mode="history" valid-from="day" untracked="time""#,
    ];
    let mut stopped = 0;
    for seed in 0..9 {
        let pipeline = format!(
            r#"<pipeline skip-loaded="true"><rejects to="rejects.csv"/>
            <source from="all-*.csv" as-of="%Y-%m-%d" as-of-into="day"><field name="time" type="integer"/></source>
            <source from="some-*.csv" as-of="%Y-%m-%d" as-of-into="day" complete="false"><field name="time" type="integer"/></source>
            <load to="table" key="supplier, sku" partition-by="supplier" operation="op" {}
                  delete-missing="true" scope="supplier" max-deleted="4"/></pipeline>"#,
            loads[seed as usize % 3]
        );
        let deliver = |folder: &Path, night: usize| {
            let rng = &mut Rng::with_seed(seed * 10 + night as u64);
            let (is_whole, absent) = (night == 0 || rng.bool(), rng.usize(..4));
            let row = |key: usize| {
                let op = if !is_whole && rng.u8(..3) == 0 { "D" } else { "U" };
                let (time, sku) = (
                    ["1", "2", "3", "3", "3", "x"][rng.usize(..6)],
                    if rng.u8(..60) == 0 { String::new() } else { key.to_string() },
                );
                (key % 4 != absent && rng.u8(..3) > 0)
                    .then(|| format!("{op},s{},{sku},{time},{}\n", key % 4, rng.u8(..2)))
            };
            let rows: String = (0..32).filter_map(row).collect();
            let name = format!(
                "{}-2026-03-{:02}.csv",
                if is_whole { "all" } else { "some" },
                [2, 4, 3, 5, 6][night]
            );
            fs::write(folder.join("p.xml"), &pipeline)
                .and(fs::write(folder.join(name), format!("op,supplier,sku,time,v\n{rows}")))
                .unwrap();
        };
        for (outcome, notes) in compare("p.xml", 5, deliver, || Settings {
            cluster: cluster(seed, 150),
            ..Settings::default()
        }) {
            assert_eq!(notes, [""; 0]);
            stopped += usize::from(outcome.summary.is_err());
        }
    }
    assert!(stopped < 20, "{stopped}");
}

fn one_night(
    pipeline: &str,
    (name, bytes): (&str, &[u8]),
    task_bytes: u64,
) -> (Result<Summary, String>, Vec<String>) {
    let deliver = |folder: &Path, _| {
        fs::write(folder.join("p.xml"), pipeline).and(fs::write(folder.join(name), bytes)).unwrap()
    };
    let (outcome, notes) = compare("p.xml", 1, deliver, || Settings {
        cluster: cluster(1, task_bytes),
        ..Settings::default()
    })
    .remove(0);
    (outcome.summary, notes)
}

#[test]
fn a_fault_in_a_late_range_is_the_error_that_it_is_alone() {
    let pipeline = r#"<pipeline><source from="in.csv"><field name="n" type="decimal(9,2)"/></source><load to="t" mode="append"/></pipeline>"#;
    for (row, cause) in
        [("b,many", "line 52"), ("\"b,1", "never closes"), ("b,\"1,25\"", "decimal comma")]
    {
        let feed = format!("k,n\n{}{row}\n{}", "a,1.5\n".repeat(50), "c,2\n".repeat(20));
        let error = one_night(pipeline, ("in.csv", feed.as_bytes()), 50).0.unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn row_groups_keep_their_row_numbers() {
    let rows = RecordBatch::try_from_iter([(
        "n",
        std::sync::Arc::new(Int64Array::from_iter_values(0..100)) as _,
    )])
    .unwrap();
    let properties = parquet::file::properties::WriterProperties::builder()
        .set_max_row_group_row_count(Some(7))
        .build();
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties)).unwrap();
    writer.write(&rows).unwrap();
    let pipeline = r#"<pipeline><rejects to="r.csv"/><source from="in.parquet"/><assert test="n % 9 != 0"/><load to="t" mode="append"/></pipeline>"#;
    assert_eq!(
        one_night(pipeline, ("in.parquet", &writer.into_inner().unwrap()), 200).0.unwrap().rejected,
        12
    );
}

#[test]
fn a_new_value_that_depends_on_the_id_of_another_is_still_found() {
    let pipeline = r#"<pipeline><dimension name="A" first-id="1"/><dimension name="B"/><source from="in.csv"/>
        <match field="a" dimension="A" unmatched="generate"/><filter where="a_id > 30"/>
        <match field="b" dimension="B" unmatched="generate"/><load to="t" mode="append"/></pipeline>"#;
    let feed: String = (0..40).map(|row| format!("a{row},b\na{row},c{row}\n")).collect();
    let (summary, notes) = one_night(pipeline, ("in.csv", format!("a,b\n{feed}").as_bytes()), 100);
    assert_eq!(summary.unwrap().dimensions[1].new_values, 11);
    assert!(notes[0].contains("has read all records"), "{notes:?}");
}

#[test]
fn what_cannot_be_spread_is_refused_with_the_reason() {
    for (steps, reason) in [
        (r#"<source from="db.sqlite#t"/>"#, "this is a table"),
        (r#"<source from="in.csv"/><lookup from="db.sqlite#t" on="k"/>"#, "another moment"),
    ] {
        let pipeline = format!(r#"<pipeline>{steps}<load to="t" mode="append"/></pipeline>"#);
        let error = one_night(&pipeline, ("in.csv", b"k\n1\n"), 100).0.unwrap_err();
        assert!(error.contains("cannot be spread") && error.contains(reason), "{error}");
    }
}

#[test]
fn all_tasks_and_expressions_have_one_now() {
    let folder = tempfile::tempdir().unwrap();
    let pipeline = r#"<pipeline><source from="in.csv"/><set field="a" value="now()::text"/>
        <set field="b" value="now()::text = a AND current_date = now()::date"/><drop fields="x, y"/>
        <load to="table" mode="replace"/></pipeline>"#;
    fs::write(folder.path().join("p.xml"), pipeline).unwrap();
    fs::write(folder.path().join("in.csv"), "x,y\n".to_owned() + &"1,2\n".repeat(500)).unwrap();
    let settings = Settings { cluster: cluster(1, 64), ..Settings::default() };
    outcome(&folder.path().join("p.xml"), settings).0.summary.unwrap();
    let mut rows = rows(&Address::Delta(folder.path().join("table")));
    rows.dedup();
    assert!(matches!(&rows[..], [row] if row.contains("true")), "{rows:?}");
}
