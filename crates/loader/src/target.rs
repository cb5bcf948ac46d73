//! The contract for a kind of table that another crate adds.

use std::io;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;

/// A table that can be loaded in every mode, and knows none of the rules for that.
///
/// The loader asks for its [`state`](Self::state), [`scan`](Self::scan)s it if rows must be found by
/// key, works out what changes, and hands that to [`commit`](Self::commit).
/// `examples/memory_target.rs` is a whole implementation.
///
/// # Contract
///
/// - Only `commit` changes anything, and it changes all or nothing. It is not called for a dry
///   run, or for a run that fails. It may get no edits at all, when only the state changes, as by a new column.
/// - A row is known by its place in a scan, from 0. So scans give the rows in one order until the
///   next commit.
/// - Sessions with one [`folder`](crate::SessionOptions::folder) take turns. If anything else may
///   write the table, `commit` must fail when that has happened since `state` was called.
/// - A target is committed after the session's other tables and its ids. If that fails, they stay
///   published, and the next run under `skip-loaded` gives the target the files that it lacks.
pub trait LoadTarget: Send + Sync {
    /// Returns what the last commit was given, or `None` if there has been none.
    ///
    /// A table that something else has made gives its schema, its row count and no bookkeeping.
    ///
    /// # Errors
    ///
    /// Any failure stops the load before anything is published.
    fn state(&self) -> io::Result<Option<TableState>>;

    /// Returns all its rows, with the schema of its state.
    ///
    /// # Errors
    ///
    /// Any failure stops the load before anything is published.
    fn scan(&self) -> io::Result<Box<dyn RecordBatchReader + '_>>;

    /// Applies the edits in their order, and keeps `after` as its state.
    ///
    /// If the first edit is [`Edit::Clear`], `after` may have any columns. Otherwise it has the old
    /// ones and perhaps more at the end, which are null in the old rows.
    ///
    /// # Errors
    ///
    /// It must pass on an error among the edits, and must have changed nothing when it fails.
    fn commit(
        &self,
        after: TableState,
        edits: &mut dyn Iterator<Item = io::Result<Edit>>,
    ) -> io::Result<()>;
}

/// What a [`LoadTarget`] keeps besides its rows.
#[derive(Debug, Clone)]
pub struct TableState {
    /// Its columns. They have [plain types](siftload_core::plain): no dictionaries, and no large or view forms.
    pub schema: SchemaRef,
    /// The number of its rows.
    pub rows: u64,
    /// The loader's own notes: the key, and which ids and files the table has had.
    pub bookkeeping: Vec<u8>,
}

/// A change to a [`LoadTarget`]. They come in the order of these variants.
#[derive(Debug, Clone)]
pub enum Edit {
    /// Removes all rows. A table that does not exist yet is made by this.
    Clear,
    /// Gives some rows new values in one column.
    Update {
        /// The column's place in the schema.
        column: usize,
        /// The rows' places in the scan, ascending.
        rows: Vec<u64>,
        /// One value for each of those.
        values: ArrayRef,
    },
    /// Removes the rows at these places in the scan, which ascend. A commit has at most one of these.
    Delete(Vec<u64>),
    /// Adds rows, which have all the columns.
    Insert(RecordBatch),
}
