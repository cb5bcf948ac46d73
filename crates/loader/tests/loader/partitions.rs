//! Partitions, deletion vectors and compaction of Delta tables.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use siftload_commit::Disk;
use siftload_loader::{LoadOptions, Mode, SessionOptions, delta};

use crate::{batch, lines, load, numbers, options};

fn data_files(table: &Path) -> Vec<PathBuf> {
    let all = Disk::default().walk(table, "").unwrap().into_iter().map(|(path, _)| path);
    all.filter(|path| !path.parent().unwrap().ends_with("_delta_log")).collect()
}

fn upsert(folder: &Path, key: &[&str], partition_by: &[&str]) -> LoadOptions {
    options("t", folder, Mode::AutoCorrect, key).partition_by(partition_by.iter().copied())
}

#[test]
fn an_upsert_opens_only_the_files_that_its_keys_can_be_in() {
    let folder = tempfile::tempdir().unwrap();
    let (table, options) = (folder.path().join("t"), upsert(folder.path(), &["s", "k"], &["s"]));
    load(&options, batch("s|k:integer|v\na|1|x\nb|1|x\nc|5|x\nc|9|x")).unwrap();
    let others =
        data_files(&table).into_iter().filter(|path| !path.parent().unwrap().ends_with("s=a"));
    let others: Vec<_> = others.map(|path| (fs::read(&path).unwrap(), path)).collect();
    others.iter().for_each(|(_, path)| fs::write(path, "damaged").unwrap());
    // One change is looked up, and with many the table is read against them.
    let deleting = options.clone().operation("op");
    for rows in ["a|1|y|U", "a|1|z|U\nc|4|z|D\nc|10|z|D\nd|1|z|U"] {
        assert_eq!(
            load(&deleting, batch(&format!("s|k:integer|v|op\n{rows}"))).unwrap().0.updated,
            1
        );
    }
    assert!(
        load(&options, batch("s|k:integer|v\nc|7|z"))
            .unwrap_err()
            .to_string()
            .contains("not a readable")
    );
    others.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    assert_eq!(lines(&options), ["a|1|z", "b|1|x", "c|5|x", "c|9|x", "d|1|z"]);
}

#[test]
fn any_text_names_a_partition_within_the_table_and_an_empty_one_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (options, long) = (upsert(folder.path(), &["k"], &["s"]), "é".repeat(300));
    let texts = ["../../up", "a/b", "a%2Fb", "a b+c:d?#", "=", &long, &format!("{long}!"), " ", ""];
    let column: ArrayRef = std::sync::Arc::new(StringArray::from_iter_values(texts));
    let (_, refused) =
        load(&options, RecordBatch::try_from_iter([("k", numbers(0..9)), ("s", column)]).unwrap())
            .unwrap();
    assert_eq!(refused.iter().map(|error| error.row).collect::<Vec<_>>(), [8]);
    load(&options, batch("k:integer|s\n0|a/b")).unwrap();
    delta::vacuum(&folder.path().join("t"), Some(Duration::ZERO), SessionOptions::default())
        .unwrap();
    let expected: Vec<_> = ["a/b"]
        .iter()
        .chain(&texts[1..8])
        .enumerate()
        .map(|(k, text)| format!("{k}|{text}"))
        .collect();
    assert_eq!(lines(&options), expected);
    assert_eq!(
        (data_files(folder.path()).len(), fs::read_dir(folder.path().join("t")).unwrap().count()),
        (7, 7)
    );
}

#[test]
fn only_a_load_that_replaces_changes_the_partitions_and_restore_brings_them_back() {
    let folder = tempfile::tempdir().unwrap();
    let (table, rows) = (folder.path().join("t"), || batch("k|s|day:date\n1|a|2026-03-01"));
    load(&upsert(folder.path(), &["k"], &["s"]), rows()).unwrap();
    let by_day = upsert(folder.path(), &["k"], &["day"]);
    assert!(load(&by_day, rows()).unwrap_err().to_string().contains("it is partitioned by s"));
    load(&LoadOptions { mode: Mode::Replace, ..by_day.clone() }, rows()).unwrap();
    assert!(table.join("day=2026-03-01").is_dir());
    delta::restore(&table, 0, SessionOptions::default()).unwrap();
    load(&options("t", folder.path(), Mode::Append, &[]), batch("k|s|day:date\n2|b|")).unwrap();
    assert!(table.join("s=b").is_dir());
    assert_eq!(lines(&by_day), ["1|a|2026-03-01", "2|b|"]);
}

#[test]
fn deletion_vectors_write_only_the_changed_rows_until_a_compaction() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let (table, options) =
        (folder.path().join("t"), upsert(folder.path(), &["k"], &[]).deletion_vectors(true));
    let mut model: BTreeMap<i64, [i64; 2]> = (0..300_000).map(|k| (k, [0, rng.i64(..)])).collect();
    let column = |place: usize| numbers(model.values().map(|row| row[place]));
    load(
        &options,
        RecordBatch::try_from_iter([
            ("k", numbers(0..300_000)),
            ("v", column(0)),
            ("w", column(1)),
        ])
        .unwrap(),
    )
    .unwrap();
    let bytes =
        || data_files(&table).iter().map(|path| path.metadata().unwrap().len()).sum::<u64>();
    let first = bytes();
    for night in 1..=3 {
        let keys: Vec<i64> = (0..500).map(|_| rng.i64(0..1000) * 300).collect();
        keys.iter().for_each(|k| model.get_mut(k).unwrap()[0] = night);
        load(
            &options,
            RecordBatch::try_from_iter([("k", numbers(keys)), ("v", numbers([night; 500]))])
                .unwrap(),
        )
        .unwrap();
    }
    assert!(bytes() - first < first / 50, "{first} {}", bytes());
    let mut expected: Vec<_> = model
        .iter()
        .map(|(k, [v, w])| vec![Some(k.to_string()), Some(v.to_string()), Some(w.to_string())])
        .collect();
    expected.sort();
    let vacuum = || delta::vacuum(&table, Some(Duration::ZERO), SessionOptions::default()).unwrap();
    vacuum();
    assert!(crate::read(&options.to).1 == expected);
    let optimize = || delta::optimize(&table, SessionOptions::default()).unwrap();
    assert_eq!((optimize().files_added, optimize().version), (1, None));
    vacuum();
    assert_eq!(data_files(&table).len(), 1);
    assert!(crate::read(&options.to).1 == expected);
}

#[test]
fn a_load_without_deletion_vectors_drops_the_rows_that_they_have_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let options = upsert(folder.path(), &["k"], &[]).operation("op");
    let send = |options: &LoadOptions, rows: &str| {
        load(options, batch(&format!("k|v|op\n{rows}"))).unwrap().0
    };
    send(&options, &(0..10).map(|k| format!("{k}|x|I\n")).collect::<String>());
    send(&options.clone().deletion_vectors(true), "2|x|D\n5|y|U");
    let counts = send(&options, "1|x|D\n2|new|U\n3|x|D\n6|z|U");
    assert_eq!((counts.inserted, counts.updated, counts.deleted), (1, 1, 2));
    assert_eq!(lines(&options), ["0|x", "2|new", "4|x", "5|y", "6|z", "7|x", "8|x", "9|x"]);
}

#[test]
fn moved_rows_that_fill_several_row_groups_all_arrive() {
    let folder = tempfile::tempdir().unwrap();
    let options = upsert(folder.path(), &["k"], &["s"]);
    let text = |k: i64| format!("{k}{}", "x".repeat(1 << 20));
    for part in 0..3 {
        let rows: String =
            (30 * part..30 * part + 30).map(|k| format!("\n{k}|{part}|{}", text(k))).collect();
        load(&options, batch(&format!("k:integer|s|v{rows}"))).unwrap();
    }
    let partition = |k: i64| if k % 10 == 0 { k / 30 } else { 7 };
    let moves: String = (0..90).map(|k| format!("\n{k}|{}", partition(k))).collect();
    assert_eq!(load(&options, batch(&format!("k:integer|s{moves}"))).unwrap().0.updated, 81);
    let mut expected: Vec<_> =
        (0..90).map(|k| format!("{k}|{}|{}", partition(k), text(k))).collect();
    let mut found = lines(&options);
    expected.sort();
    found.sort();
    assert!(found == expected);
}
