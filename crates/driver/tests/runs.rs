//! Whole runs, held equal to a model that takes one record at a time.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use siftload::{Disk, Error, Fault, Pipeline, Settings, Summary};

fn run(folder: &Path, settings: Settings) -> Result<Summary, Error> {
    Pipeline::open(&folder.join("p.xml"), settings)?.run()
}

fn integers(table: &Path, column: &str) -> Vec<Option<i64>> {
    let batches = ParquetRecordBatchReaderBuilder::try_new(File::open(table).unwrap())
        .unwrap()
        .build()
        .unwrap();
    let own =
        |batch: RecordBatch| batch[column].as_primitive::<Int64Type>().iter().collect::<Vec<_>>();
    batches.map(Result::unwrap).flat_map(own).collect()
}

/// Between its matches it filters, either without their ids or by them, which needs a serial gate.
#[test]
fn ids_follow_the_records_for_every_thread_count_and_batch_size() {
    let mut rng = fastrand::Rng::with_seed(1);
    let rows: Vec<[usize; 4]> =
        (0..3000).map(|row| [(); 4].map(|()| rng.usize(..row / 4 + 2))).collect();
    let line = |[a, b, c, n]: &[usize; 4]| {
        format!("p{a},\"P{b}\",p{c},{}\n", if n % 50 == 7 { "bad".into() } else { n.to_string() })
    };
    let feed = "a,b,c,n\n".to_owned() + &rows.iter().map(line).collect::<String>();
    for by_id in [false, true] {
        let (mut ids, mut expected) = (HashMap::new(), Vec::new());
        for &[a, b, c, n] in rows.iter().filter(|row| row[3] % 50 != 7) {
            let mut generate = |place: usize| {
                let next = ids.len() as i64 + 1;
                *ids.entry(place).or_insert(next)
            };
            let a = generate(a);
            if (if by_id { a } else { n as i64 }) % 3 != 0 {
                let b = generate(b);
                expected.push([Some(a), Some(b), ids.get(&c).copied()]);
            }
        }
        for (threads, batch_rows) in [(1, 4096), (2, 1), (4, 7), (3, 300)] {
            let folder = tempfile::tempdir().unwrap();
            let pipeline = format!(
                r#"<pipeline><dimension name="Place" first-id="1"/><rejects to="rejects.parquet"/>
                <source from="in.csv"><field name="n" type="integer"/></source>
                <match field="a" dimension="Place" unmatched="generate"/>
                <filter where="{} % 3 != 0"/>
                <match field="b" dimension="Place" unmatched="generate"/>
                <match field="c" dimension="Place"/>
                <load to="out.parquet" mode="replace"/></pipeline>"#,
                if by_id { "a_id" } else { "n" }
            );
            fs::write(folder.path().join("p.xml"), pipeline)
                .and(fs::write(folder.path().join("in.csv"), &feed))
                .unwrap();
            let summary =
                run(folder.path(), Settings { threads, batch_rows, ..Settings::default() })
                    .unwrap();
            for (place, column) in ["a_id", "b_id", "c_id"].into_iter().enumerate() {
                assert_eq!(
                    integers(&folder.path().join("out.parquet"), column),
                    Vec::from_iter(expected.iter().map(|row| row[place]))
                );
            }
            let bad_lines =
                (2..).zip(&rows).filter(|(_, row)| row[3] % 50 == 7).map(|(line, _)| Some(line));
            assert_eq!(
                integers(&folder.path().join("rejects.parquet"), "line"),
                Vec::from_iter(bad_lines)
            );
            assert_eq!(
                (summary.read, summary.kept, summary.dimensions[0].new_values),
                (3000, expected.len() as u64, ids.len())
            );
        }
    }
}

#[test]
fn rows_keep_their_order_across_row_groups() {
    let folder = tempfile::tempdir().unwrap();
    let pipeline = r#"<pipeline><source from="in.csv"><field name="n" type="integer"/></source><load to="out.parquet" mode="replace"/></pipeline>"#;
    fs::write(folder.path().join("p.xml"), pipeline).unwrap();
    fs::write(
        folder.path().join("in.csv"),
        "n\n".to_owned() + &(0..600_000).map(|n| format!("{n}\n")).collect::<String>(),
    )
    .unwrap();
    run(folder.path(), Settings { threads: 4, ..Settings::default() }).unwrap();
    assert!(
        integers(&folder.path().join("out.parquet"), "n").into_iter().eq((0..600_000).map(Some))
    );
}

#[test]
fn a_disk_that_fails_at_any_point_publishes_all_or_nothing() {
    let pipeline = r#"<pipeline><dimension name="Brand" first-id="1"/><source from="in.csv"/>
        <match field="brand" dimension="Brand" unmatched="generate"/>
        <load to="out.parquet" mode="replace"/><load dimension="Brand" to="brands.parquet"/></pipeline>"#;
    let mut outcomes = Vec::new();
    for fail_from in 0.. {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let run_on = |feed: &str, disk: Disk| {
            fs::write(folder.join("in.csv"), feed).unwrap();
            run(folder, Settings { disk, threads: 1, ..Settings::default() })
        };
        fs::write(folder.join("p.xml"), pipeline).unwrap();
        run_on("brand\nOld\n", Disk::default()).unwrap();
        let count = Arc::new(AtomicUsize::new(0));
        let full = Disk::observed(move |_, _| {
            if count.fetch_add(1, Ordering::SeqCst) < fail_from {
                Ok(())
            } else {
                Err(io::ErrorKind::StorageFull.into())
            }
        });
        let outcome = run_on("brand\nNew\n", full);
        assert!(outcome.as_ref().err().is_none_or(|error| error.fault() == Fault::Surroundings));

        assert!(matches!(run_on("brand\n", Disk::default()), Err(Error::Empty { .. })));
        let committed =
            outcome.as_ref().err().is_none_or(|error| error.to_string().contains("is committed"));
        assert_eq!(
            integers(&folder.join("out.parquet"), "brand_id"),
            [Some(1 + i64::from(committed))]
        );
        assert_eq!(
            integers(&folder.join("brands.parquet"), "id").len(),
            1 + usize::from(committed)
        );
        assert_eq!(
            fs::read_to_string(folder.join("state/brand.ids")).unwrap().contains("New"),
            committed
        );
        outcomes.push(committed);
        if outcome.is_ok() {
            break;
        }
    }
    outcomes.dedup();
    assert_eq!(outcomes, [false, true]);
}
