//! Parquet files, ours and others'.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, LargeStringArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Compression, LogicalType};
use parquet::file::properties::WriterProperties;
use siftload_loader::{LoadOptions, Mode};

use crate::{batch, lines, load, options, refused};

fn open(path: &Path) -> ParquetRecordBatchReaderBuilder<File> {
    ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap()
}

/// A file as another program would write it: narrow numbers, large text, gzip, and these groups.
fn write_foreign(path: &Path, rows: i32, group_rows: usize) {
    let batch = RecordBatch::try_from_iter_with_nullable([
        ("Id", Arc::new(Int32Array::from_iter_values(0..rows)) as ArrayRef, false),
        ("name", Arc::new(LargeStringArray::from_iter_values((0..rows).map(|_| "old"))), true),
        ("qty", Arc::new(Int32Array::from_value(1, rows as usize)), false),
    ])
    .unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows));
    let properties = properties.set_compression(if rows < 100 {
        Compression::GZIP(Default::default())
    } else {
        Compression::SNAPPY
    });
    let mut writer =
        ArrowWriter::try_new(File::create(path).unwrap(), batch.schema(), Some(properties.build()))
            .unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

#[test]
fn only_the_chunks_that_change_are_encoded_again() {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (
        folder.path().join("t.parquet"),
        options("t.parquet", folder.path(), Mode::AutoCorrect, &["id"]),
    );
    write_foreign(&path, 6, 2);
    assert_eq!(
        refused(&options, "id:integer|name|qty:integer\n3|new|1\n0|old|1\n4|x|3000000000\n5|x|"),
        [(2, "qty".into()), (3, "qty".into())]
    );
    assert_eq!(lines(&options), ["0|old|1", "1|old|1", "2|old|1", "3|new|1", "4|old|1", "5|old|1"]);

    let file = open(&path);
    let chunks = file.metadata().row_groups().iter().flat_map(|group| group.columns());
    let rewritten =
        chunks.enumerate().filter(|(_, chunk)| chunk.compression() == Compression::SNAPPY);
    assert_eq!(rewritten.map(|(number, _)| number).collect::<Vec<_>>(), [4]);
    assert_eq!(*file.schema().field(1).data_type(), DataType::LargeUtf8);
}

#[test]
fn a_huge_row_group_is_taken_in_slices() {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (
        folder.path().join("t.parquet"),
        options("t.parquet", folder.path(), Mode::AutoCorrect, &["id"]),
    );
    write_foreign(&path, 2_100_000, 3_000_000);
    let options = LoadOptions { operation: Some("op".into()), ..options };
    let (counts, _) =
        load(&options, batch("op|id:integer|qty:integer\nU|2099999|5\nD|0|\nU|1200000|7")).unwrap();
    assert_eq!((counts.updated, counts.deleted), (2, 1));

    let (file, mut changed) = (open(&path), Vec::new());
    assert_eq!(
        (file.metadata().num_row_groups(), file.metadata().file_metadata().num_rows()),
        (4, 2_099_999)
    );
    for rows in file.with_batch_size(1 << 20).build().unwrap().map(Result::unwrap) {
        let column = |name: &str| {
            rows[name].as_any().downcast_ref::<Int32Array>().unwrap().values().to_vec()
        };
        changed.extend(column("Id").into_iter().zip(column("qty")).filter(|(_, qty)| *qty != 1));
    }
    assert_eq!(changed, [(1_200_000, 7), (2_099_999, 5)]);
}

#[test]
fn appended_rows_keep_their_order_and_share_a_row_group() {
    let folder = tempfile::tempdir().unwrap();
    let options = options("t.parquet", folder.path(), Mode::Append, &[]);
    for id in [3, 1, 2] {
        load(&options, batch(&format!("id:integer\n{id}"))).unwrap();
    }
    let file = open(&folder.path().join("t.parquet"));
    assert_eq!(file.metadata().num_row_groups(), 1);
    assert_eq!(
        file.build().unwrap().next().unwrap().unwrap().column(0),
        &crate::numbers([3, 1, 2])
    );
}

#[test]
fn a_key_that_the_table_has_twice_is_refused_until_it_is_deleted() {
    let folder = tempfile::tempdir().unwrap();
    load(&options("t.parquet", folder.path(), Mode::Append, &[]), batch("id|v\na|1\na|2\nb|3"))
        .unwrap();
    let options = LoadOptions {
        operation: Some("op".into()),
        ..options("t.parquet", folder.path(), Mode::AutoCorrect, &["id"])
    };
    assert_eq!(refused(&options, "op|id|v\nU|a|4\nD|a|\nI|a|5"), [(0, "id".into())]);
    assert_eq!(lines(&options), ["a|5", "b|3"]);
}

#[test]
fn a_damaged_file_is_an_error_and_stays() {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (
        folder.path().join("t.parquet"),
        options("t.parquet", folder.path(), Mode::AutoCorrect, &["id"]),
    );
    write_foreign(&path, 6, 2);
    let whole = std::fs::read(&path).unwrap();
    let mut errors = 0;
    for at in (0..whole.len()).step_by(7) {
        let mut bytes = whole.clone();
        bytes[at] ^= 0x55;
        std::fs::write(&path, &bytes).unwrap();
        if load(&options, batch("id:integer|name|qty:integer\n3|new|1\n9|new|1")).is_err() {
            assert_eq!(std::fs::read(&path).unwrap(), bytes);
            errors += 1;
        }
    }
    assert!(errors > 20);
}

#[test]
fn a_narrow_dictionary_is_widened_and_a_uuid_stays_one() {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) =
        (folder.path().join("t.parquet"), options("t.parquet", folder.path(), Mode::Append, &[]));
    let uuid = HashMap::from([("ARROW:extension:name".to_owned(), "arrow.uuid".to_owned())]);
    let schema = Arc::new(Schema::new(vec![
        Field::new_dictionary("kind", DataType::Int8, DataType::Utf8, true),
        Field::new("id", DataType::FixedSizeBinary(16), true).with_metadata(uuid),
    ]));
    ArrowWriter::try_new(File::create(&path).unwrap(), schema, None).unwrap().close().unwrap();
    load(
        &options,
        batch(&(0..300).fold("kind".into(), |all: String, kind| format!("{all}\nk{kind}"))),
    )
    .unwrap();
    assert_eq!(lines(&options).len(), 300);
    assert_eq!(open(&path).parquet_schema().column(1).logical_type_ref(), Some(&LogicalType::Uuid));
}

#[test]
fn floats_have_the_order_that_older_readers_know() {
    let folder = tempfile::tempdir().unwrap();
    let options = crate::options("t.parquet", folder.path(), Mode::Replace, &[]);
    load(&options, batch("a|f:float|l:list(float)\nx|1.5|[2.5]")).unwrap();
    let reader = open(&folder.path().join("t.parquet"));
    let orders = reader.metadata().file_metadata().column_orders().unwrap();
    assert_eq!(orders.len(), 3);
    assert!(
        orders
            .iter()
            .all(|order| matches!(order, parquet::basic::ColumnOrder::TYPE_DEFINED_ORDER(_)))
    );
}
