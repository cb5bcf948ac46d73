//! Tests of the loader against real tables. Those that need PostgreSQL are ignored unless asked
//! for, and find it by `SIFTLOAD_TEST_POSTGRES`, a URL without a table. Those that need a bucket
//! find it by `SIFTLOAD_TEST_BUCKET`.

mod combinations;
mod delta;
#[path = "../../examples/memory_target.rs"]
mod memory_target;
mod model;
mod parquet;
mod partitions;
mod postgres;
mod sqlite;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use siftload_core::RowError;
use siftload_core::value::{FieldType, ValueFormat};
use siftload_loader::{
    Address, Counts, LoadError, LoadOptions, Mode, Session, SessionOptions, ValueFormatter,
};

type Cells = Vec<Option<String>>;

/// A batch from lines of cells with bars between them. The first has `name` or `name:type`.
fn batch(text: &str) -> RecordBatch {
    let lines: Vec<Vec<&str>> =
        text.lines().map(|line| line.split('|').map(str::trim).collect()).collect();
    let columns = lines[0].iter().enumerate().map(|(column, header)| {
        let (name, type_name) = header.split_once(':').unwrap_or((header, "text"));
        let texts: StringArray = lines[1..].iter().map(|line| Some(line[column])).collect();
        let read = ValueFormat::new(type_name.parse::<FieldType>().unwrap()).read_strings(&texts);
        assert_eq!(read.faults, []);
        (name, read.values, true)
    });
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

fn numbers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(arrow::array::Int64Array::from_iter_values(values))
}

fn options(to: &str, folder: &Path, mode: Mode, key: &[&str]) -> LoadOptions {
    let key = key.iter().map(|&name| name.into()).collect();
    LoadOptions { key, ..LoadOptions::new(Address::parse(to, folder).unwrap(), mode) }
}

/// Loads and commits the rows that are not refused.
fn load(options: &LoadOptions, rows: RecordBatch) -> Result<(Counts, Vec<RowError>), LoadError> {
    let session = Session::begin(&[], &[&options.to], SessionOptions::default())?;
    let mut load = session.load(options.clone(), rows.schema().into())?;
    let mut refused = load.push(&rows.into(), 0)?;
    let resolved = load.resolve()?;
    refused.extend(resolved.refusals().map(Result::unwrap));
    refused.sort_by_key(|error| error.row);
    let counts = resolved.stage(None)?.counts;
    assert_eq!(session.commit()?, [""; 0]);
    Ok((counts, refused))
}

/// The rows that a load refuses, each with its field.
fn refused(options: &LoadOptions, rows: &str) -> Vec<(usize, String)> {
    let (_, errors) = load(options, batch(rows)).unwrap();
    errors.into_iter().map(|error| (error.row, error.field.unwrap_or_default())).collect()
}

/// The names of a table's columns, and its rows in order of their text.
fn read(address: &Address) -> (Vec<String>, Vec<Cells>) {
    let mut batches = Vec::new();
    siftload_loader::read(address, &mut |batch| {
        batches.push(batch);
        ControlFlow::Continue(())
    })
    .unwrap();
    cells(batches)
}

fn cells(batches: impl IntoIterator<Item = RecordBatch>) -> (Vec<String>, Vec<Cells>) {
    let (mut names, mut rows) = (Vec::new(), Vec::new());
    for batch in batches {
        names = batch.schema().fields().iter().map(|field| field.name().clone()).collect();
        let columns = ValueFormatter::of_all(batch.columns()).unwrap();
        let cell = |column: &ValueFormatter, row| {
            column.get(row, &mut String::new()).unwrap().map(String::from)
        };
        rows.extend(
            (0..batch.num_rows())
                .map(|row| columns.iter().map(|column| cell(column, row)).collect::<Cells>()),
        );
    }
    rows.sort();
    (names, rows)
}

/// A table's rows as lines of cells with bars between them.
fn lines(options: &LoadOptions) -> Vec<String> {
    let line =
        |row: Cells| row.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>().join("|");
    read(&options.to).1.into_iter().map(line).collect()
}

fn server() -> String {
    std::env::var("SIFTLOAD_TEST_POSTGRES").expect("SIFTLOAD_TEST_POSTGRES names the server")
}

/// A folder in the bucket that no other test has.
fn in_bucket(local: &Path) -> std::path::PathBuf {
    let bucket =
        std::env::var("SIFTLOAD_TEST_BUCKET").expect("SIFTLOAD_TEST_BUCKET names the bucket");
    format!("{bucket}/t{}", local.file_name().unwrap().display()).into()
}
