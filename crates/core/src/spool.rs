//! Batches that wait for a later pass: in memory while a budget lasts, and then on disk.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{concat_batches, interleave_record_batch};
use arrow::datatypes::UInt64Type;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use crate::flow::lock;

/// Large enough to be read and written at full speed, and small enough that a merge can hold one
/// of each of many spools.
const BLOCK_BYTES: usize = 256 << 10;
/// Tiny batches are joined after this many, whatever their size.
const BLOCK_BATCHES: usize = 64;

/// The bytes that some spools may hold in memory between them.
#[derive(Debug, Clone)]
pub struct Budget(Arc<AtomicUsize>);

impl Budget {
    /// A budget of this many bytes.
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(AtomicUsize::new(bytes)))
    }

    fn take(&self, bytes: usize) -> bool {
        let less = |left: usize| left.checked_sub(bytes);
        self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, less).is_ok()
    }
}

/// Batches of one schema, in order. Copies share what they hold, and the file that they spill to.
/// That has no name, and is in the system's folder for temporary files.
#[derive(Debug, Clone)]
pub struct Spool {
    budget: Budget,
    file: Arc<Mutex<Option<File>>>,
    blocks: VecDeque<Arc<Block>>,
    pending: Vec<RecordBatch>,
    pending_bytes: usize,
    rows: usize,
    bytes: usize,
}

#[derive(Debug)]
enum Block {
    Held { batch: RecordBatch, bytes: usize, budget: Budget },
    Spilled { start: u64, length: usize },
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Self::Held { bytes, budget, .. } = self {
            budget.0.fetch_add(*bytes, Ordering::Relaxed);
        }
    }
}

/// The bytes of a batch's own rows, whatever it is a slice of.
pub fn size_of(batch: &RecordBatch) -> Result<usize, ArrowError> {
    batch.columns().iter().map(|column| column.to_data().get_slice_memory_size()).sum()
}

/// A batch as an Arrow IPC stream.
pub fn to_bytes(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let mut writer =
        StreamWriter::try_new(Vec::with_capacity(size_of(batch)?), batch.schema_ref())?;
    writer.write(batch)?;
    writer.into_inner()
}

/// The inverse of [`to_bytes`].
pub fn from_bytes(bytes: impl Read) -> Result<RecordBatch, ArrowError> {
    let empty = || Err(ArrowError::IpcError("a block has no batch".into()));
    StreamReader::try_new(bytes, None)?.next().unwrap_or_else(empty)
}

impl Spool {
    /// An empty one.
    pub fn new(budget: Budget) -> Self {
        let (file, blocks, pending) = Default::default();
        Self { budget, file, blocks, pending, pending_bytes: 0, rows: 0, bytes: 0 }
    }

    /// The rows that were pushed.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Their size in memory.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds rows at the end.
    pub fn push(&mut self, batch: RecordBatch) -> Result<(), ArrowError> {
        let (rows, bytes) = (batch.num_rows(), size_of(&batch)?);
        if rows == 0 {
            return Ok(());
        }
        (self.rows, self.bytes) = (self.rows + rows, self.bytes + bytes);
        self.pending.push(batch);
        self.pending_bytes += bytes;
        if self.pending_bytes >= BLOCK_BYTES / 4 || self.pending.len() == BLOCK_BATCHES {
            self.flush()?;
        }
        Ok(())
    }

    /// Puts away the last few rows, which wait for more to make up a block.
    pub fn flush(&mut self) -> Result<(), ArrowError> {
        let batch = match &std::mem::take(&mut self.pending)[..] {
            [] => return Ok(()),
            [only] => only.clone(),
            several => concat_batches(several[0].schema_ref(), several)?,
        };
        let (rows, bytes) = (batch.num_rows(), std::mem::take(&mut self.pending_bytes));
        if self.budget.take(bytes) {
            self.blocks.push_back(Block::Held { batch, bytes, budget: self.budget.clone() }.into());
            return Ok(());
        }
        let step = rows.div_ceil((bytes / BLOCK_BYTES).max(1));
        for first in (0..rows).step_by(step) {
            let encoded = to_bytes(&batch.slice(first, step.min(rows - first)))?;
            let start = self.on_disk(|file| {
                let start = file.seek(SeekFrom::End(0))?;
                file.write_all(&encoded).map(|()| start)
            })?;
            self.blocks.push_back(Block::Spilled { start, length: encoded.len() }.into());
        }
        Ok(())
    }

    fn on_disk<T>(&self, work: impl FnOnce(&mut File) -> io::Result<T>) -> Result<T, ArrowError> {
        let outcome = match &mut *lock(&self.file) {
            Some(file) => work(file),
            none => tempfile::tempfile().and_then(|file| work(none.insert(file))),
        };
        outcome.map_err(|error| {
            let folder = std::env::temp_dir();
            let what = format!("cannot spill to {} (TMPDIR moves that): {error}", folder.display());
            ArrowError::IoError(what, error)
        })
    }

    fn read(&self, block: &Block) -> Result<RecordBatch, ArrowError> {
        match *block {
            Block::Held { ref batch, .. } => Ok(batch.clone()),
            Block::Spilled { start, length } => {
                let mut bytes = vec![0; length];
                self.on_disk(|file| {
                    file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut bytes))
                })?;
                from_bytes(&bytes[..])
            }
        }
    }
}

/// Gives the batches, and lets go of each.
impl Iterator for Spool {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.blocks.pop_front() {
            Some(block) => Some(self.read(&block)),
            None => (!self.pending.is_empty()).then(|| Ok(self.pending.remove(0))),
        }
    }
}

/// Merges spools that are each in the order of one column of `u64`.
#[derive(Debug, Clone, Default)]
pub struct Merged {
    column: usize,
    /// Each with the rows that have been taken from it and not passed on.
    runs: Vec<(Spool, Option<RecordBatch>)>,
}

impl Merged {
    /// Merges by the column with this number.
    pub fn new(column: usize, runs: impl IntoIterator<Item = Spool>) -> Self {
        let runs = runs.into_iter().filter(|run| run.rows() > 0).map(|run| (run, None));
        Self { column, runs: runs.collect() }
    }

    /// The rows that it started with.
    pub fn rows(&self) -> usize {
        self.runs.iter().map(|(run, _)| run.rows()).sum()
    }

    fn heads(&mut self) -> Result<impl Iterator<Item = &[u64]>, ArrowError> {
        for (run, head) in self.runs.iter_mut().filter(|(_, head)| head.is_none()) {
            *head = run.next().transpose()?;
        }
        Ok(self.runs.iter().flat_map(|(_, head)| head).map(|head| numbers(head, self.column)))
    }

    /// The number of the next row.
    pub fn peek(&mut self) -> Result<Option<u64>, ArrowError> {
        Ok(self.heads()?.map(|head| head[0]).min())
    }

    /// The next few rows whose numbers are at most `last`.
    fn next_up_to(&mut self, last: u64) -> Result<Option<RecordBatch>, ArrowError> {
        // Past the end of any head, a row that is still on disk may come first.
        let last = self.heads()?.map(|head| head[head.len() - 1]).fold(last, u64::min);
        let mut parts = Vec::new();
        for (_, head) in &mut self.runs {
            let Some(batch) = head.take() else { continue };
            let count = numbers(&batch, self.column).partition_point(|&number| number <= last);
            parts.extend((count > 0).then(|| batch.slice(0, count)));
            *head =
                (count < batch.num_rows()).then(|| batch.slice(count, batch.num_rows() - count));
        }
        if parts.len() < 2 {
            return Ok(parts.pop());
        }
        let mut order: Vec<(usize, usize)> = (parts.iter().enumerate())
            .flat_map(|(part, batch)| (0..batch.num_rows()).map(move |row| (part, row)))
            .collect();
        let keys: Vec<&[u64]> = parts.iter().map(|part| numbers(part, self.column)).collect();
        order.sort_by_key(|&(part, row)| keys[part][row]);
        interleave_record_batch(&Vec::from_iter(&parts), &order).map(Some)
    }

    /// All further rows whose numbers are at most `last`.
    pub fn up_to(&mut self, last: u64) -> Result<Option<RecordBatch>, ArrowError> {
        let parts = std::iter::from_fn(|| self.next_up_to(last).transpose());
        match &parts.collect::<Result<Vec<_>, _>>()?[..] {
            [] => Ok(None),
            [only] => Ok(Some(only.clone())),
            several => concat_batches(several[0].schema_ref(), several).map(Some),
        }
    }
}

impl Iterator for Merged {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_up_to(u64::MAX).transpose()
    }
}

/// The values of a column of `u64`.
pub fn numbers(batch: &RecordBatch, column: usize) -> &[u64] {
    batch.column(column).as_primitive::<UInt64Type>().values()
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, UInt64Array};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn merging_is_sorting_wherever_the_rows_wait(
            mut runs in prop::collection::vec(prop::collection::vec(0..500_u64, 0..300), 0..5),
            budget in 0..4000_usize,
            cut in 0..500_u64,
        ) {
            let empty = Spool::new(Budget::new(budget));
            let spools: Vec<Spool> = runs.iter_mut().map(|run| {
                let mut spool = empty.clone();
                run.sort_unstable();
                for rows in run.chunks(2) {
                    let column = Arc::new(UInt64Array::from(rows.to_vec())) as ArrayRef;
                    spool.push(RecordBatch::try_from_iter([("n", column)]).unwrap()).unwrap();
                }
                spool
            }).collect();
            let mut expected = runs.concat();
            expected.sort_unstable();
            let (low, high) = expected.split_at(expected.partition_point(|&number| number <= cut));

            let mut merged = Merged::new(0, spools);
            let first = merged.up_to(cut).unwrap();
            prop_assert_eq!(first.as_ref().map_or(&[][..], |batch| numbers(batch, 0)), low);
            prop_assert_eq!(merged.peek().unwrap(), high.first().copied());
            let rest: Vec<u64> = merged.flat_map(|batch| numbers(&batch.unwrap(), 0).to_vec()).collect();
            prop_assert_eq!(rest, high);
            prop_assert_eq!(empty.budget.0.load(Ordering::Relaxed), budget);
        }
    }
}
