//! Batches that wait for a later pass: in memory while a budget lasts, and then on disk.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use arrow::array::{AsArray, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{concat_batches, interleave_record_batch};
use arrow::datatypes::UInt64Type;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use crate::flow::lock;

/// Large enough to be read and written at full speed. A merge holds one of each of its spools, so
/// those may have smaller ones.
const BLOCK_BYTES: usize = 256 << 10;
const SMALLEST_BLOCK: usize = 16 << 10;
/// The size of a merge's batches.
const MERGED_BYTES: usize = 2 << 20;
/// Tiny batches are joined after this many, whatever their size.
const BLOCK_BATCHES: usize = 64;
/// What an array takes besides its values, which counts if batches have few rows.
const ARRAY_BYTES: usize = 256;

/// The bytes that some spools may hold in memory between them.
#[derive(Clone)]
pub struct MemoryBudget {
    left: Arc<AtomicUsize>,
    check_cancelled: Arc<dyn Fn() -> io::Result<()> + Send + Sync>,
}

impl std::fmt::Debug for MemoryBudget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Budget").field(&self.left).finish()
    }
}

impl MemoryBudget {
    /// A budget of this many bytes.
    pub fn new(bytes: usize) -> Self {
        Self { left: Arc::new(AtomicUsize::new(bytes)), check_cancelled: Arc::new(|| Ok(())) }
    }

    /// Makes its spools ask before each block that they give, so that a long pass can be stopped.
    pub fn asking(
        self,
        check_cancelled: impl Fn() -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { check_cancelled: Arc::new(check_cancelled), ..self }
    }

    /// A budget of its own that asks the same.
    pub fn another(&self, bytes: usize) -> Self {
        Self {
            left: Arc::new(AtomicUsize::new(bytes)),
            check_cancelled: self.check_cancelled.clone(),
        }
    }

    fn take(&self, bytes: usize) -> bool {
        let less = |left: usize| left.checked_sub(bytes);
        self.left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, less).is_ok()
    }
}

/// Batches of one schema, in order. Copies share what they hold, and the file that they spill to.
/// That has no name, and is in the system's folder for temporary files.
#[derive(Debug, Clone)]
pub struct Spool {
    budget: MemoryBudget,
    file: Arc<Mutex<Option<File>>>,
    blocks: VecDeque<Arc<SpoolBlock>>,
    pending: Vec<RecordBatch>,
    pending_bytes: usize,
    block_bytes: usize,
    rows: usize,
    bytes: usize,
}

#[derive(Debug)]
enum SpoolBlock {
    Held { batch: RecordBatch, bytes: usize, budget: MemoryBudget },
    Spilled { start: u64, length: usize },
}

impl Drop for SpoolBlock {
    fn drop(&mut self) {
        if let Self::Held { bytes, budget, .. } = self {
            budget.left.fetch_add(*bytes, Ordering::Relaxed);
        }
    }
}

/// The bytes of a batch's own rows, whatever it is a slice of.
///
/// # Errors
///
/// Fails if Arrow cannot lay out one of its columns.
pub fn size_of(batch: &RecordBatch) -> Result<usize, ArrowError> {
    batch.columns().iter().map(|column| column.to_data().get_slice_memory_size()).sum()
}

/// A batch as an Arrow IPC stream.
///
/// # Errors
///
/// Fails if Arrow cannot lay out one of its columns.
pub fn to_bytes(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let mut writer =
        StreamWriter::try_new(Vec::with_capacity(size_of(batch)?), batch.schema_ref())?;
    writer.write(batch)?;
    writer.into_inner()
}

/// The inverse of [`to_bytes`].
///
/// # Errors
///
/// Fails if the bytes are not such a stream.
pub fn from_bytes(bytes: impl Read) -> Result<RecordBatch, ArrowError> {
    let empty = || Err(ArrowError::IpcError("a block has no batch".into()));
    StreamReader::try_new(bytes, None)?.next().unwrap_or_else(empty)
}

impl Spool {
    /// Makes an empty spool, which spills once the budget is used up.
    pub fn new(budget: MemoryBudget) -> Self {
        let (file, blocks, pending) = Default::default();
        Self {
            budget,
            file,
            blocks,
            pending,
            pending_bytes: 0,
            block_bytes: BLOCK_BYTES,
            rows: 0,
            bytes: 0,
        }
    }

    /// Makes it spill in blocks of about this size, within reason.
    pub fn with_blocks_of(self, bytes: usize) -> Self {
        Self { block_bytes: bytes.clamp(SMALLEST_BLOCK, BLOCK_BYTES), ..self }
    }

    /// An empty one under the same budget.
    pub fn emptied(&self) -> Self {
        Self { block_bytes: self.block_bytes, ..Self::new(self.budget.clone()) }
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
    ///
    /// # Errors
    ///
    /// Fails if the temporary file cannot be written or read, or if the work is cancelled.
    pub fn push(&mut self, batch: RecordBatch) -> Result<(), ArrowError> {
        let (rows, bytes) = (batch.num_rows(), size_of(&batch)?);
        if rows == 0 {
            return Ok(());
        }
        (self.rows, self.bytes) = (self.rows + rows, self.bytes + bytes);
        self.pending.push(batch);
        self.pending_bytes += bytes;
        if self.pending_bytes >= self.block_bytes / 2 || self.pending.len() == BLOCK_BATCHES {
            self.flush()?;
        }
        Ok(())
    }

    /// Puts away the last few rows, which wait for more to make up a block.
    ///
    /// # Errors
    ///
    /// Fails if the temporary file cannot be written or read, or if the work is cancelled.
    pub fn flush(&mut self) -> Result<(), ArrowError> {
        let batch = match &std::mem::take(&mut self.pending)[..] {
            [] => return Ok(()),
            [only] => only.clone(),
            several => concat_batches(several[0].schema_ref(), several)?,
        };
        let (rows, bytes) = (batch.num_rows(), std::mem::take(&mut self.pending_bytes));
        let held = bytes + batch.num_columns() * ARRAY_BYTES;
        if self.budget.take(held) {
            self.blocks.push_back(
                SpoolBlock::Held { batch, bytes: held, budget: self.budget.clone() }.into(),
            );
            return Ok(());
        }
        let step = rows.div_ceil((bytes / self.block_bytes).max(1));
        for first in (0..rows).step_by(step) {
            let encoded = to_bytes(&batch.slice(first, step.min(rows - first)))?;
            let start = self.on_disk(|file| {
                let start = file.seek(SeekFrom::End(0))?;
                file.write_all(&encoded).map(|()| start)
            })?;
            self.blocks.push_back(SpoolBlock::Spilled { start, length: encoded.len() }.into());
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

    fn read(&self, block: &SpoolBlock) -> Result<RecordBatch, ArrowError> {
        (self.budget.check_cancelled)()?;
        match *block {
            SpoolBlock::Held { ref batch, .. } => Ok(batch.clone()),
            SpoolBlock::Spilled { start, length } => {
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
pub struct MergedSpools {
    column: usize,
    runs: Vec<SortedRun>,
}

#[derive(Debug, Clone)]
struct SortedRun {
    spool: Spool,
    /// The batch in hand with its numbers, and the first of its rows that has not been passed on.
    head: Option<(RecordBatch, ScalarBuffer<u64>)>,
    next: usize,
}

impl SortedRun {
    /// The number of its next row, which is then in the head.
    #[inline]
    fn peek(&mut self, column: usize) -> Result<Option<u64>, ArrowError> {
        if self.head.as_ref().is_none_or(|(_, numbers)| self.next == numbers.len()) {
            let with_numbers = |batch: RecordBatch| {
                let numbers = batch.column(column).as_primitive::<UInt64Type>().values().clone();
                (batch, numbers)
            };
            (self.head, self.next) = (self.spool.next().transpose()?.map(with_numbers), 0);
        }
        Ok(self.head.as_ref().map(|(_, numbers)| numbers[self.next]))
    }
}

impl MergedSpools {
    /// Merges by the column with this number.
    pub fn new(column: usize, runs: impl IntoIterator<Item = Spool>) -> Self {
        let runs = runs.into_iter().filter(|spool| spool.rows > 0).map(|spool| SortedRun {
            spool,
            head: None,
            next: 0,
        });
        Self { column, runs: runs.collect() }
    }

    /// The rows that it started with.
    pub fn rows(&self) -> usize {
        self.runs.iter().map(|run| run.spool.rows).sum()
    }

    /// All batches in any order, as long as none has been taken.
    pub fn unordered(&self) -> impl Iterator<Item = Result<RecordBatch, ArrowError>> {
        self.runs.iter().flat_map(|run| run.spool.clone())
    }

    fn next_rows(&mut self) -> Result<Option<RecordBatch>, ArrowError> {
        let (bytes, column) =
            (self.runs.iter().map(|run| run.spool.bytes).sum::<usize>(), self.column);
        let wanted = (MERGED_BYTES / (bytes / self.rows().max(1)).max(1)).max(1);
        if let [only] = &mut self.runs[..] {
            only.peek(column)?;
            let Some((batch, numbers)) = &only.head else { return Ok(None) };
            let (first, count) = (only.next, (numbers.len() - only.next).min(wanted));
            only.next += count;
            return Ok((count > 0).then(|| batch.slice(first, count)));
        }
        let mut heap = BinaryHeap::new();
        for (place, run) in self.runs.iter_mut().enumerate() {
            heap.extend(run.peek(column)?.map(|number| Reverse((number, place))));
        }
        let (mut sources, mut source_of, mut order) =
            (Vec::new(), vec![None; self.runs.len()], Vec::new());
        while let Some(mut top) = heap.peek_mut().filter(|_| order.len() < wanted) {
            let Reverse((_, place)) = *top;
            let run = &mut self.runs[place];
            let source = *source_of[place].get_or_insert_with(|| {
                sources.extend(run.head.as_ref().map(|(batch, _)| batch.clone()));
                sources.len() - 1
            });
            order.push((source, run.next));
            run.next += 1;
            match run.peek(column)? {
                Some(number) => top.0.0 = number,
                None => drop(PeekMut::pop(top)),
            }
            source_of[place].take_if(|_| run.next == 0);
        }
        match &sources[..] {
            [] => Ok(None),
            [only] => Ok(Some(only.slice(order[0].1, order.len()))),
            several => {
                interleave_record_batch(&several.iter().collect::<Vec<_>>(), &order).map(Some)
            }
        }
    }

    /// Takes all further rows whose numbers are at most `last`. They are not merged yet, so that
    /// another thread can do that.
    ///
    /// # Errors
    ///
    /// Fails if the temporary file cannot be written or read, or if the work is cancelled.
    pub fn split_off(&mut self, last: u64) -> Result<Self, ArrowError> {
        let mut taken = Vec::new();
        for run in &mut self.runs {
            let mut spool = Spool::new(run.spool.budget.another(usize::MAX));
            while run.peek(self.column)?.is_some_and(|number| number <= last)
                && let Some((batch, numbers)) = &run.head
            {
                let count = numbers[run.next..].partition_point(|&number| number <= last);
                spool.pending.push(batch.slice(run.next, count));
                (spool.rows, run.next) = (spool.rows + count, run.next + count);
            }
            taken.push(spool);
        }
        Ok(Self::new(self.column, taken))
    }

    /// All further rows as one batch.
    ///
    /// # Errors
    ///
    /// Fails if the temporary file cannot be written or read, or if the work is cancelled.
    pub fn whole(self) -> Result<Option<RecordBatch>, ArrowError> {
        match &self.collect::<Result<Vec<_>, _>>()?[..] {
            [] => Ok(None),
            [only] => Ok(Some(only.clone())),
            several => concat_batches(several[0].schema_ref(), several).map(Some),
        }
    }
}

impl Iterator for MergedSpools {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_rows().transpose()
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
            let empty = Spool::new(MemoryBudget::new(budget));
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

            let mut merged = MergedSpools::new(0, spools);
            let first = merged.split_off(cut).unwrap().whole().unwrap();
            prop_assert_eq!(first.as_ref().map_or(&[][..], |batch| numbers(batch, 0)), low);
            let rest: Vec<u64> = merged.flat_map(|batch| numbers(&batch.unwrap(), 0).to_vec()).collect();
            prop_assert_eq!(rest, high);
            prop_assert_eq!(empty.budget.left.load(Ordering::Relaxed), budget);
        }
    }
}
