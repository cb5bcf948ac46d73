use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use parquet::errors::Result;

/// A group is held whole until it is encoded, so these two bound each thread's memory. Readers
/// work on one group a thread, and do well from about a hundred thousand rows.
pub const GROUP_ROWS: usize = 256 * 1024;
/// The most that the batches of a group take in memory, but for the last.
pub const GROUP_BYTES: usize = 32 << 20;
/// Batches below this many rows are joined, once there are that many of them.
const SMALL_BATCH: usize = 256;

/// The rows of one row group, not yet encoded.
#[derive(Debug, Default)]
pub struct RowGroup {
    /// Its rows, in order.
    pub batches: Vec<RecordBatch>,
    pub(super) rows: usize,
    bytes: usize,
}

impl RowGroup {
    /// Takes rows that are known to be few enough.
    pub fn from_batches(batches: Vec<RecordBatch>) -> Self {
        Self { rows: batches.iter().map(RecordBatch::num_rows).sum(), batches, bytes: 0 }
    }
}

/// Gathers batches into row groups.
#[derive(Debug)]
pub struct RowGroups {
    open: RowGroup,
    small_batches: usize,
    most_bytes: usize,
}

impl Default for RowGroups {
    fn default() -> Self {
        Self::of_bytes(GROUP_BYTES)
    }
}

impl RowGroups {
    /// One whose groups are full at this many bytes.
    pub fn of_bytes(most_bytes: usize) -> Self {
        Self { open: RowGroup::default(), small_batches: 0, most_bytes }
    }

    /// Takes the next batch, and returns the group if that fills it.
    ///
    /// # Errors
    ///
    /// Fails if the values do not have the types of the schema.
    pub fn push(&mut self, batch: RecordBatch) -> Result<Option<RowGroup>> {
        if batch.num_rows() == 0 {
            return Ok(None);
        }
        let open = &mut self.open;
        open.rows += batch.num_rows();
        open.bytes += siftload_core::spool::size_of(&batch)?;
        self.small_batches =
            if batch.num_rows() < SMALL_BATCH { self.small_batches + 1 } else { 0 };
        open.batches.push(batch);
        if self.small_batches == SMALL_BATCH {
            let small = open
                .batches
                .split_off(open.batches.len() - std::mem::take(&mut self.small_batches));
            open.batches.push(concat_batches(small[0].schema_ref(), &small)?);
        }
        Ok(if open.rows >= GROUP_ROWS || open.bytes >= self.most_bytes {
            self.finish()
        } else {
            None
        })
    }

    /// The rows that are left.
    pub fn finish(&mut self) -> Option<RowGroup> {
        self.small_batches = 0;
        Some(std::mem::take(&mut self.open)).filter(|group| group.rows > 0)
    }
}
