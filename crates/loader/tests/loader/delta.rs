//! Delta tables: their files, their log and their upkeep.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use arrow::array::RecordBatch;
use serde_json::{Value, json};
use siftload_loader::{LoadOptions, Mode, Session, SessionOptions, delta};

use crate::{batch, lines, load, numbers, options};

fn commit_path(table: &Path, version: u64) -> PathBuf {
    table.join(format!("_delta_log/{version:020}.json"))
}

fn action(table: &Path, version: u64, kind: &str) -> Value {
    let text = fs::read_to_string(commit_path(table, version)).unwrap();
    text.lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()[kind].take())
        .find(|value| !value.is_null())
        .unwrap()
}

/// Commits version 1 as another program would: the first metadata with a change, and a protocol.
fn alter(table: &Path, pointer: &str, value: Value, protocol: Value) {
    let mut metadata = action(table, 0, "metaData");
    *metadata.pointer_mut(pointer).unwrap() = value;
    fs::write(
        commit_path(table, 1),
        format!("{}\n{}\n", json!({ "metaData": metadata }), json!({ "protocol": protocol })),
    )
    .unwrap();
}

fn plain_protocol() -> Value {
    json!({ "minReaderVersion": 1, "minWriterVersion": 2 })
}

fn data_files(table: &Path) -> BTreeSet<PathBuf> {
    fs::read_dir(table)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file())
        .collect()
}

#[test]
fn one_changed_row_rewrites_one_file_and_the_same_rows_none() {
    let folder = tempfile::tempdir().unwrap();
    let (table, correct) =
        (folder.path().join("t"), options("t", folder.path(), Mode::AutoCorrect, &["id"]));
    load(&correct, batch("id:integer|v:integer")).unwrap();
    alter(&table, "/configuration", json!({ "delta.targetFileSize": "1000" }), plain_protocol());
    let replace = options("t", folder.path(), Mode::Replace, &[]);
    let fill = || {
        let session = Session::begin(&[], &[&replace.to], SessionOptions::default()).unwrap();
        let mut load =
            session.load(replace.clone(), batch("id:integer|v:integer").schema().into()).unwrap();
        for first in (0..600_000).step_by(100_000) {
            let rows = RecordBatch::try_from_iter([
                ("id", numbers(first..first + 100_000)),
                ("v", numbers(vec![0; 100_000])),
            ]);
            load.push(&rows.unwrap().into(), 0).unwrap();
        }
        load.resolve().unwrap().stage(None).unwrap();
        session.commit().unwrap();
    };
    fill();
    fill();
    assert_eq!((delta::history(&table).unwrap().len(), data_files(&table).len()), (3, 2));

    for _ in 0..2 {
        load(&correct, batch("id:integer|v:integer\n599999|1\n5|0")).unwrap();
        let latest = &delta::history(&table).unwrap()[0];
        assert_eq!(
            (latest.version, latest.files_added, latest.files_removed, latest.updated),
            (3, 1, 1, Some(1))
        );
    }
    let stats: Value =
        serde_json::from_str(action(&table, 3, "add")["stats"].as_str().unwrap()).unwrap();
    let expected = json!({
        "numRecords": 300_000,
        "minValues": { "id": 300_000, "v": 0 },
        "maxValues": { "id": 599_999, "v": 1 },
        "nullCount": { "id": 0, "v": 0 },
    });
    assert_eq!(stats, expected);
}

#[test]
fn files_follow_the_rows_and_a_checkpoint_holds_them_all() {
    let folder = tempfile::tempdir().unwrap();
    let (table, options) =
        (folder.path().join("t"), options("t", folder.path(), Mode::Append, &["id"]));
    for id in 10..23 {
        load(&options, batch(&format!("id\n{id}"))).unwrap();
    }
    (0..10).for_each(|version| fs::remove_file(commit_path(&table, version)).unwrap());
    assert_eq!(lines(&options), (10..23).map(|id| id.to_string()).collect::<Vec<_>>());

    let vacuum = |keep| delta::vacuum(&table, keep, SessionOptions::default()).unwrap();
    assert_eq!(vacuum(None).files.len(), 0);
    // The log no longer names the first nine, so they may be another writer's.
    assert_eq!((vacuum(Some(Duration::ZERO)).files.len(), data_files(&table).len()), (3, 10));
    let own_key =
        LoadOptions { key: Vec::new(), mode: Mode::AutoCorrect, add_columns: true, ..options };
    assert_eq!(load(&own_key, batch("id|v\n10|x")).unwrap().0.updated, 1);
}

#[test]
fn restore_brings_back_rows_and_columns_until_vacuum() {
    let folder = tempfile::tempdir().unwrap();
    let (table, options) =
        (folder.path().join("t"), options("t", folder.path(), Mode::Replace, &[]));
    load(&options, batch("id|Unit price:decimal(5,2)\na|1.5")).unwrap();
    assert_eq!(action(&table, 0, "protocol"), plain_protocol());
    load(
        &options,
        batch("seen:timestamp|at:time|tags:list(text)\n2026-01-02 03:04:05.0061|09:30|['x']"),
    )
    .unwrap();
    assert_eq!(action(&table, 1, "protocol")["readerFeatures"], json!(["timestampNtz"]));
    assert!(
        action(&table, 1, "add")["stats"]
            .as_str()
            .unwrap()
            .contains(r#""seen":"2026-01-02T03:04:05.007"}"#)
    );
    assert_eq!(lines(&options), [r#"2026-01-02T03:04:05.006100|09:30:00|["x"]"#]);

    let restore = |version| delta::restore(&table, version, SessionOptions::default());
    assert_eq!((restore(0).unwrap(), restore(0).unwrap()), (Some(2), None));
    assert_eq!(crate::read(&options.to).0, ["id", "Unit_price"]);
    delta::vacuum(&table, Some(Duration::ZERO), SessionOptions::default()).unwrap();
    assert!(restore(1).unwrap_err().to_string().contains("vacuum"));
    assert_eq!(lines(&options), ["a|1.50"]);
}

#[test]
fn a_feature_that_would_be_broken_is_refused_by_name() {
    let with = |feature: &str| json!({ "minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": [feature, "domainMetadata"] });
    for (pointer, value, protocol, name) in [
        ("/configuration", json!({ "delta.appendOnly": "true" }), plain_protocol(), "appendOnly"),
        (
            "/configuration",
            json!({ "delta.enableChangeDataFeed": "true" }),
            with("changeDataFeed"),
            "changeDataFeed",
        ),
        (
            "/configuration",
            json!({ "delta.constraints.c": "v > 0" }),
            with("checkConstraints"),
            "checkConstraints",
        ),
        ("/configuration", json!({}), with("rowTracking"), "rowTracking"),
        (
            "/configuration",
            json!({ "siftload.key": r#"{"version":2}"# }),
            plain_protocol(),
            "upgrade siftload",
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let (table, options) =
            (folder.path().join("t"), options("t", folder.path(), Mode::AutoCorrect, &["id"]));
        load(&options, batch("id|v\na|1")).unwrap();
        alter(&table, pointer, value, protocol);
        let error = load(&options, batch("id|v\na|2")).unwrap_err().to_string();
        assert!(error.contains(name), "{error}");
        assert!(!commit_path(&table, 2).exists() && data_files(&table).len() == 1);
    }
}

#[test]
fn another_programs_commit_is_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let (table, options) =
        (folder.path().join("t"), options("t", folder.path(), Mode::AutoCorrect, &["id"]));
    load(&options, batch("id|v\na|1")).unwrap();
    let (session, rows) = (
        Session::begin(&[], &[&options.to], SessionOptions::default()).unwrap(),
        batch("id|v\na|2"),
    );
    let mut load = session.load(options.clone(), rows.schema().into()).unwrap();
    load.push(&rows.into(), 0).unwrap();
    load.resolve().unwrap().stage(None).unwrap();
    alter(&table, "/configuration", json!({}), plain_protocol());
    assert!(session.commit().unwrap_err().to_string().contains("another program"));
    assert_eq!((lines(&options), data_files(&table).len()), (vec!["a|1".to_owned()], 1));
}

#[test]
fn a_folder_of_other_files_is_not_taken_over() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("part-0.parquet"), "theirs").unwrap();
    let error =
        load(&options("./", folder.path(), Mode::Replace, &[]), batch("id\na")).unwrap_err();
    assert!(error.to_string().contains("not a Delta table"), "{error}");
}

#[test]
fn a_folder_may_have_any_name_and_a_table_any_version_whose_features_it_leaves_unused() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a b", "a%20b", r"a\b", "a/b", "100%"] {
        let options = options(&format!("{name}/t"), folder.path(), Mode::AutoCorrect, &["k"]);
        load(&options, batch(&format!("k|v\n1|{name}"))).unwrap();
        let upgrade = folder.path().join(name).join("t/_delta_log/00000000000000000001.json");
        fs::write(upgrade, r#"{"protocol":{"minReaderVersion":1,"minWriterVersion":4}}"#).unwrap();
        (0..11).for_each(|round| _ = load(&options, batch(&format!("k|v\n2|{round}"))).unwrap());
        assert_eq!(lines(&options), [format!("1|{name}"), "2|10".into()]);
    }
}

#[test]
fn small_appends_write_a_small_multiple_of_their_rows_and_leave_few_files() {
    let folder = tempfile::tempdir().unwrap();
    let (options, mut rng) =
        (options("t", folder.path(), Mode::Append, &[]), fastrand::Rng::with_seed(1));
    for _ in 0..100 {
        let values = numbers((0..2000).map(|_| rng.i64(..)));
        load(&options, RecordBatch::try_from_iter([("n", values)]).unwrap()).unwrap();
    }
    let entries = fs::read_dir(folder.path().join("t")).unwrap();
    let written: u64 = entries.map(|entry| entry.unwrap().metadata().unwrap().len()).sum();
    assert!(written < 8 * 100 * 2000 * 8, "{written}");
    let versions = delta::history(&folder.path().join("t")).unwrap();
    let files =
        versions.iter().map(|version| version.files_added as i64 - version.files_removed as i64);
    assert!(files.sum::<i64>() < 10);
    assert_eq!(lines(&options).len(), 200_000);
}
