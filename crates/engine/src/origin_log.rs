//! Where every record came from, for the errors that a load finds after the input has passed.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch};
use arrow::error::ArrowError;
use siftload_core::spool::{Spool, from_bytes, to_bytes};
use siftload_core::{Origins, RawRecords, SourceFile};

use crate::error::Result;

/// What has become of a record so far.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RecordStatus {
    Kept,
    Filtered,
    Rejected,
}

/// One row of bytes for each chunk of the input: lines, fates, spans, and the text or the columns.
#[derive(Clone)]
pub(crate) struct OriginLog {
    chunks: Spool,
    /// The first record from each file.
    files: Vec<(u64, Arc<SourceFile>)>,
    records: u64,
    /// The records are kept as they were read, for the rejects.
    keeps_raw: bool,
}

/// The part of the log that one chunk has.
pub(crate) struct ChunkOrigins {
    pub first_record: u64,
    pub origins: Origins,
    pub fates: Vec<RecordStatus>,
}

/// Returns the first and the length of each run of consecutive lines. Most chunks have one run.
pub(crate) fn pack_lines(lines: &[u64]) -> Vec<u8> {
    let runs = lines.chunk_by(|a, b| a.checked_add(1) == Some(*b));
    runs.flat_map(|run| [run[0], run.len() as u64]).flat_map(u64::to_le_bytes).collect()
}

pub(crate) fn unpack_lines(packed: &[u8]) -> Vec<u64> {
    let mut lines = Vec::new();
    for run in packed.as_chunks().0.as_chunks::<2>().0 {
        let [first, length] = run.map(u64::from_le_bytes);
        lines.extend((0..length).map(|row| first + row));
    }
    lines
}

impl OriginLog {
    pub fn new(chunks: Spool, keeps_raw: bool) -> Self {
        Self { chunks, files: Vec::new(), records: 0, keeps_raw }
    }

    pub fn push(&mut self, origins: &Origins, fates: &[RecordStatus]) -> Result<()> {
        if fates.is_empty() {
            return Ok(());
        }
        if self.files.last().is_none_or(|(_, last)| !Arc::ptr_eq(last, &origins.file)) {
            self.files.push((self.records, origins.file.clone()));
        }
        self.records += fates.len() as u64;
        let (spans, raw) = match &origins.raw {
            RawRecords::Text(text, spans) if self.keeps_raw => (
                spans
                    .iter()
                    .flat_map(|span| [span.start, span.end])
                    .flat_map(u32::to_le_bytes)
                    .collect(),
                text.to_vec(),
            ),
            RawRecords::Columns(batch) if self.keeps_raw => (Vec::new(), to_bytes(batch)?),
            _ => Default::default(),
        };
        let cells = [
            pack_lines(&origins.lines),
            fates.iter().map(|&fate| fate as u8).collect(),
            spans,
            raw,
        ];
        let columns = cells.map(|bytes: Vec<u8>| {
            ("", Arc::new(LargeBinaryArray::from_iter_values([bytes])) as ArrayRef)
        });
        Ok(self.chunks.push(RecordBatch::try_from_iter(columns)?)?)
    }

    /// Its chunks, from the start.
    pub fn stretches(&self) -> impl Iterator<Item = Result<ChunkOrigins>> {
        let rows = self.chunks.clone().flat_map(|batch| match batch {
            Ok(batch) => (0..batch.num_rows()).map(|row| Ok(batch.slice(row, 1))).collect(),
            Err(error) => vec![Err(error)],
        });
        rows.scan(0, |next: &mut u64, row| {
            let stretch = row.and_then(|row| self.stretch(&row, *next));
            *next += stretch.as_ref().map_or(0, |stretch| stretch.fates.len() as u64);
            Some(stretch.map_err(Into::into))
        })
    }

    fn stretch(&self, row: &RecordBatch, first_record: u64) -> Result<ChunkOrigins, ArrowError> {
        let [lines, fates, spans, raw] =
            std::array::from_fn(|column| row.column(column).as_binary::<i64>().value(0));
        let ends: Vec<u32> =
            spans.as_chunks().0.iter().map(|&end| u32::from_le_bytes(end)).collect();
        let raw = match (spans, raw) {
            ([], [_, ..]) => RawRecords::Columns(from_bytes(raw)?),
            _ => RawRecords::Text(
                raw.to_vec().into(),
                ends.as_chunks().0.iter().map(|&[start, end]| start..end).collect(),
            ),
        };
        let file = self.files[self.files.partition_point(|(first, _)| *first <= first_record) - 1]
            .1
            .clone();
        Ok(ChunkOrigins {
            first_record,
            origins: Origins { file, lines: unpack_lines(lines), raw },
            fates: fates
                .iter()
                .map(|&fate| {
                    [RecordStatus::Kept, RecordStatus::Filtered, RecordStatus::Rejected]
                        [usize::from(fate)]
                })
                .collect(),
        })
    }

    /// Adds its file and line to an error whose number is that of a record.
    pub fn locate(&self, mut error: siftload_core::RowError) -> crate::Error {
        for stretch in self.stretches() {
            match stretch {
                Ok(stretch) if error.row >= stretch.fates.len() => error.row -= stretch.fates.len(),
                Ok(stretch) => return error.locate(&stretch.origins).into(),
                Err(failure) => return failure,
            }
        }
        siftload_loader::LoadError::Row(error.into()).into()
    }
}
