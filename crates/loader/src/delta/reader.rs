//! One version of a Delta table as a source.

use std::path::Path;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use siftload_commit::Disk;
use siftload_core::plain;

use super::features::check_writable;
use super::file::DataFile;
use super::log::DeltaSnapshot;
use crate::error::{Result, mismatch};
use crate::source::{Piece, PieceSink, Pieces, TableReader, in_background};

struct DeltaReader {
    log: DeltaSnapshot,
    files: Vec<DataFile>,
    schema: SchemaRef,
    /// It has no feature that only the kernel reads, such as mapped names.
    is_plain: bool,
    rows: u64,
}

pub(crate) fn reader(
    disk: &Disk,
    folder: &Path,
    version: Option<u64>,
) -> Result<Arc<dyn TableReader>> {
    let mut log = DeltaSnapshot::open(disk, folder, None)?;
    match (version, log.existing()?.version()) {
        (Some(version), latest) if version > latest => {
            return mismatch(format!("it has no version {version}; the latest is {latest}"));
        }
        (Some(_), _) => log = DeltaSnapshot::open(disk, folder, version)?,
        _ => {}
    }
    let (files, schema) = (log.files()?, log.existing()?.schema().as_ref().try_into_arrow()?);
    log.check_present(&files)?;
    let is_plain = check_writable(&log).is_ok();
    let rows = files.iter().map(DataFile::rows).sum::<Option<u64>>();
    Ok(Arc::new(DeltaReader {
        log,
        files,
        schema: plain::schema(&schema),
        is_plain,
        rows: rows.unwrap_or(0),
    }))
}

/// Cuts `length` rows into pieces of at most `rows`.
fn cut(columns: Vec<ArrayRef>, length: usize, rows: usize) -> impl Iterator<Item = Piece> {
    (0..length).step_by(rows).map(move |start| {
        let rows = rows.min(length - start);
        let columns = columns.iter().map(|column| column.slice(start, rows)).collect();
        Piece { rows, digest: 0, decode: Box::new(|| Ok((columns, Vec::new()))) }
    })
}

impl DeltaReader {
    /// Reads the row groups of one file in turn, and their columns side by side.
    fn read_file(
        self: Arc<Self>,
        file: usize,
        columns: Vec<usize>,
        rows: usize,
    ) -> Result<Pieces<'static>> {
        let file = self.log.open_file(file, &self.files[file])?;
        Ok(Box::new(file.slices().into_iter().flat_map(move |slice| -> Pieces {
            match slice.read_live(
                &columns.iter().map(|&column| self.schema.field(column)).collect::<Vec<_>>(),
            ) {
                Ok(batches) => Box::new(
                    batches
                        .into_iter()
                        .flat_map(move |(length, arrays)| cut(arrays, length, rows).map(Ok)),
                ),
                Err(error) => Box::new([Err(error)].into_iter()),
            }
        })))
    }

    /// The kernel knows every feature, and reads on one thread.
    fn scan(&self, columns: &[usize], rows: usize, sink: &mut PieceSink) -> Result<()> {
        let name = |column: usize| self.schema.field(column).name().as_str();
        // It needs a column that is in the data files, even to count their rows.
        let is_stored =
            |&column: &usize| self.log.partition_columns().iter().all(|own| own != name(column));
        let counted = (0..self.schema.fields().len())
            .find(is_stored)
            .filter(|_| !columns.iter().any(is_stored));
        let names: Vec<&str> = columns.iter().copied().chain(counted).map(name).collect();
        let snapshot = self.log.existing()?.clone();
        let schema = snapshot.schema().project(&names)?;
        for batch in
            snapshot.scan_builder().with_schema(schema).build()?.execute(self.log.engine.clone())?
        {
            let batch = batch?.try_into_record_batch()?;
            let mut pieces = cut(batch.columns()[..columns.len()].into(), batch.num_rows(), rows);
            if pieces.try_for_each(&mut *sink).is_break() {
                break;
            }
        }
        Ok(())
    }
}

impl TableReader for DeltaReader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn version(&self) -> Option<u64> {
        self.log.version()
    }

    fn read(self: Arc<Self>, columns: Vec<usize>, rows: usize) -> Pieces<'static> {
        if !self.is_plain {
            return in_background(self.log.disk.cancel.clone(), move |sink| {
                self.scan(&columns, rows, sink)
            });
        }
        Box::new((0..self.files.len()).flat_map(move |file| {
            let pieces = self.clone().read_file(file, columns.clone(), rows);
            pieces.unwrap_or_else(|error| Box::new([Err(error)].into_iter()))
        }))
    }
}
