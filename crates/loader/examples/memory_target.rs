//! A table of your own: this one is an Arrow batch in memory. The loader gives it every mode.
//!
//! Run it with `cargo run --example memory_target`.

use std::io;
use std::sync::{Arc, Mutex};

use arrow::array::{
    ArrayRef, BooleanArray, Int64Array, RecordBatch, RecordBatchIterator, RecordBatchReader,
    StringArray, new_null_array,
};
use arrow::compute::{concat_batches, filter_record_batch, interleave};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use siftload_loader::{Address, Edit, LoadOptions, LoadTarget, Mode, SessionOptions, TableState};

/// The state and the rows of the last commit.
#[derive(Default)]
pub struct MemoryTable(Mutex<Option<(TableState, RecordBatch)>>);

impl MemoryTable {
    /// Returns the rows, once there has been a commit.
    pub fn rows(&self) -> Option<RecordBatch> {
        self.0.lock().unwrap().as_ref().map(|(_, rows)| rows.clone())
    }
}

impl LoadTarget for MemoryTable {
    fn state(&self) -> io::Result<Option<TableState>> {
        Ok(self.0.lock().unwrap().as_ref().map(|(state, _)| state.clone()))
    }

    fn scan(&self) -> io::Result<Box<dyn RecordBatchReader + '_>> {
        let rows = self.rows().ok_or(io::ErrorKind::NotFound)?;
        Ok(Box::new(RecordBatchIterator::new([Ok(rows.clone())], rows.schema())))
    }

    fn commit(
        &self,
        after: TableState,
        edits: &mut dyn Iterator<Item = io::Result<Edit>>,
    ) -> io::Result<()> {
        // The edits go to a copy, so that a failure changes nothing.
        let mut edits = edits.peekable();
        let kept = self.rows().filter(|_| !matches!(edits.peek(), Some(Ok(Edit::Clear))));
        let mut rows = match kept {
            Some(rows) => widen(&rows, &after.schema).map_err(io::Error::other)?,
            None => RecordBatch::new_empty(after.schema.clone()),
        };
        for edit in edits {
            rows = apply(&rows, edit?).map_err(io::Error::other)?;
        }
        *self.0.lock().unwrap() = Some((after, rows));
        Ok(())
    }
}

/// Gives the old rows the columns that the table gets now.
fn widen(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let added = schema.fields().iter().skip(rows.num_columns());
    let nulls = added.map(|field| new_null_array(field.data_type(), rows.num_rows()));
    RecordBatch::try_new(schema.clone(), rows.columns().iter().cloned().chain(nulls).collect())
}

fn apply(table: &RecordBatch, edit: Edit) -> Result<RecordBatch, ArrowError> {
    let (schema, count) = (table.schema_ref(), table.num_rows());
    match edit {
        Edit::Clear => Ok(RecordBatch::new_empty(schema.clone())),
        Edit::Update { column, rows, values } => {
            let mut columns = table.columns().to_vec();
            let choose =
                |row: usize| rows.binary_search(&(row as u64)).map_or((0, row), |new| (1, new));
            columns[column] = interleave(
                &[&columns[column], &values],
                &(0..count).map(choose).collect::<Vec<_>>(),
            )?;
            RecordBatch::try_new(schema.clone(), columns)
        }
        Edit::Delete(rows) => {
            let kept: BooleanArray =
                (0..count as u64).map(|row| Some(rows.binary_search(&row).is_err())).collect();
            filter_record_batch(table, &kept)
        }
        Edit::Insert(new) => concat_batches(schema, [table, &new]),
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (table, locks) = (Arc::new(MemoryTable::default()), tempfile::tempdir()?);
    let session = SessionOptions::default().folder(locks.path()).target("stock", table.clone());
    let upsert = LoadOptions::new(Address::Custom("stock".into()), Mode::AutoCorrect).key(["sku"]);

    for (skus, quantities) in [(["a", "b"], [1, 2]), (["b", "c"], [20, 30])] {
        let rows = RecordBatch::try_from_iter([
            ("sku", Arc::new(StringArray::from_iter_values(skus)) as ArrayRef),
            ("qty", Arc::new(Int64Array::from_iter_values(quantities))),
        ])?;
        let reader = RecordBatchIterator::new([Ok(rows.clone())], rows.schema());
        let counts = siftload_loader::load_with(reader, &upsert, session.clone())?.counts;
        println!("{} inserted, {} updated", counts.inserted, counts.updated);
    }
    let rows = table.rows().ok_or("nothing was committed")?;
    assert_eq!(rows["qty"].as_ref(), &Int64Array::from(vec![1, 20, 30]));
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}
