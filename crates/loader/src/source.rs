//! Delta tables, and the tables and queries of databases, as sources of records.

use std::collections::HashMap;
use std::hash::Hasher;
use std::io;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use siftload_commit::{CancelToken, Disk};
use siftload_core::flow::lock;
use siftload_core::source::{
    ExtractError, PendingBatch, PendingBatches, RecordSource, SourceBatch, SourceSchema,
};
use siftload_core::{RowError, SourceFile, Unit, plain};

use crate::error::{LoadError, Result, mismatch};
use crate::{Address, Database};

/// How often a wait for rows looks for an interruption.
const POLL: Duration = Duration::from_millis(100);
const PIECES_AHEAD: usize = 8;

/// What a [`TableSource`] reads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TableRequest {
    /// A Delta table, or a table or view of a database.
    Table(Address),
    /// An earlier version of the Delta table in a folder.
    Version(std::path::PathBuf, u64),
    /// The result of a query, which cannot write.
    Query(Database, Query),
}

/// SQL with values in it, which are bound to it and never become part of its text.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Query {
    /// The text before the first value.
    pub start: String,
    /// Each value, and the text after it.
    pub values: Vec<(String, String)>,
}

impl std::fmt::Debug for Query {
    /// The values may be secret.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text(|_| "?".into()))
    }
}

impl Query {
    /// The statement, in which `placeholder` stands for the value of each number, from 1.
    pub(crate) fn text(&self, placeholder: impl Fn(usize) -> String) -> String {
        let rest =
            self.values.iter().zip(1..).map(|((_, after), number)| placeholder(number) + after);
        let whole = self.start.clone() + &rest.collect::<String>();
        whole.trim_end_matches(|c: char| c == ';' || c.is_whitespace()).into()
    }
}

#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub(crate) const QUOTED_VALUE: &str = "a parameter of the query stands within quotes or a comment; it is a value, so write it bare, as in day = ${day}";

impl std::fmt::Display for TableRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Table(address) => address.fmt(f),
            Self::Version(folder, _) => folder.display().fmt(f),
            Self::Query(database, _) => write!(f, "the query of {database}"),
        }
    }
}

/// Some rows that have been fetched, and that any thread can decode.
pub(crate) struct Piece {
    pub rows: usize,
    /// A hash of the rows, if they could be others the next time.
    pub digest: u64,
    pub decode: Box<dyn FnOnce() -> Result<Decoded> + Send>,
}

/// Columns, and the errors of the rows that have a value which does not fit them.
pub(crate) type Decoded = (Vec<ArrayRef>, Vec<RowError>);

pub(crate) type Pieces<'a> = Box<dyn Iterator<Item = Result<Piece>> + Send + 'a>;

/// Takes pieces until it breaks.
pub(crate) type PieceSink<'a> = dyn FnMut(Piece) -> ControlFlow<()> + 'a;

/// What each kind of table does to be a source.
pub(crate) trait TableReader: Send + Sync {
    fn schema(&self) -> SchemaRef;

    /// The number of its rows, or 0 if only reading tells.
    fn rows(&self) -> u64 {
        0
    }

    /// The version that it stays at, if it has versions.
    fn version(&self) -> Option<u64> {
        None
    }

    /// Reads some of its columns, in pieces of at most `rows` rows.
    fn read(self: Arc<Self>, columns: Vec<usize>, rows: usize) -> Pieces<'static>;
}

/// Fetches on a thread of its own, so that a database works while the rows before are decoded.
pub(crate) fn in_background(
    cancel: CancelToken,
    fetch: impl FnOnce(&mut PieceSink) -> Result<()> + Send + 'static,
) -> Pieces<'static> {
    let (sender, pieces) = sync_channel(PIECES_AHEAD);
    std::thread::spawn(move || {
        let fetched = fetch(&mut |piece| match sender.send(Ok(Some(piece))) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        });
        _ = sender.send(fetched.map(|()| None));
    });
    let next = move || loop {
        cancel.check()?;
        match pieces.recv_timeout(POLL) {
            Err(RecvTimeoutError::Timeout) => {}
            // Only its own last message says that the thread has read all.
            other => {
                return other.map_err(|_| LoadError::Table("its reader has stopped".into()))?;
            }
        }
    };
    Box::new(std::iter::repeat_with(next).map_while(Result::transpose))
}

/// The rows of a table or a query, with their own types. They are streamed, and only the
/// [columns that are asked for](RecordSource::read_columns) are read.
///
/// A Delta table stays at the version that it was opened at. A database is asked anew each time, and
/// the reading fails at its end if the answer is not that of the time before.
pub struct TableSource {
    file: Arc<SourceFile>,
    schema: SchemaRef,
    reader: Arc<dyn TableReader>,
    rows_read: AtomicU64,
    /// Of each whole reading so far, by its columns and the size of its pieces.
    digests: Mutex<HashMap<(Vec<usize>, usize), u64>>,
}

impl TableSource {
    /// Finds the columns.
    ///
    /// # Errors
    ///
    /// Fails if there is no such table or version, or if the query is wrong.
    pub fn open(request: &TableRequest, disk: &Disk) -> Result<Self> {
        let reader = match request {
            #[cfg(feature = "delta")]
            TableRequest::Table(Address::Delta(folder)) => {
                crate::delta::reader(disk, folder, None)?
            }
            #[cfg(feature = "delta")]
            TableRequest::Version(folder, version) => {
                crate::delta::reader(disk, folder, Some(*version))?
            }
            #[cfg(not(feature = "delta"))]
            TableRequest::Table(Address::Delta(_)) | TableRequest::Version(..) => {
                return Err(LoadError::left_out("delta"));
            }
            TableRequest::Table(Address::Table(database, name)) => {
                crate::database::reader(database, Selection::Table(name), disk)?
            }
            TableRequest::Query(database, query) => {
                crate::database::reader(database, Selection::Query(query), disk)?
            }
            TableRequest::Table(_) => {
                return mismatch("it is neither a Delta table nor in a database");
            }
        };
        let file = Arc::new(SourceFile { name: request.to_string(), unit: Unit::Row });
        let (rows_read, digests) = Default::default();
        Ok(Self { file, schema: plain::schema(&reader.schema()), reader, rows_read, digests })
    }

    /// Returns the version of a Delta table that it reads.
    pub fn version(&self) -> Option<u64> {
        self.reader.version()
    }

    fn failed(&self, error: LoadError) -> ExtractError {
        match error.is_about_data() {
            true => ExtractError::file(&self.file, error.to_string()),
            false => {
                ExtractError::Io { file: self.file.name.clone(), source: io::Error::other(error) }
            }
        }
    }

    fn batch(
        &self,
        piece: Piece,
        schema: SchemaRef,
        first: u64,
    ) -> Result<SourceBatch, ExtractError> {
        let (columns, errors) = (piece.decode)().map_err(|error| self.failed(error))?;
        let typed = |(column, field): (ArrayRef, &Arc<arrow::datatypes::Field>)| {
            plain::exact_cast(&column, field.data_type())
        };
        let columns =
            columns.into_iter().zip(schema.fields()).map(typed).collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(piece.rows));
        let rows = RecordBatch::try_new_with_options(schema, columns, &options)?;
        let mut records = SourceBatch::from_arrow(&rows, &self.file, first)?;
        records.batch.reject(errors);
        Ok(records)
    }

    fn pending(&self, columns: &[usize], rows: usize) -> Result<PendingBatches<'_>, ExtractError> {
        let (schema, reading) = (Arc::new(self.schema.project(columns)?), (columns.to_vec(), rows));
        let mut pieces = self.reader.clone().read(columns.into(), rows.max(1));
        let (mut read, mut digest) = (0, twox_hash::XxHash64::default());
        let mut next = move || {
            let Some(piece) = pieces.next().transpose()? else {
                // Records that a database has refused are known to the next try by their numbers.
                return match *lock(&self.digests).entry(reading.clone()).or_insert(digest.finish())
                {
                    earlier if earlier == digest.finish() => Ok(None),
                    _ => Err(LoadError::Table(
                        "its rows, or their order, changed during the run".into(),
                    )),
                };
            };
            let (schema, first) = (schema.clone(), read + 1);
            digest.write_u64(piece.digest);
            read += piece.rows as u64;
            self.rows_read.store(read, Ordering::Relaxed);
            Ok(Some(Box::new(move || self.batch(piece, schema, first)) as PendingBatch))
        };
        Ok(Box::new(
            std::iter::from_fn(move || next().map_err(|error| self.failed(error)).transpose())
                .fuse(),
        ))
    }
}

/// What is read of a database.
#[derive(Clone, Copy)]
#[cfg_attr(not(any(feature = "postgres", feature = "sqlite")), allow(dead_code))]
pub(crate) enum Selection<'a> {
    Table(&'a str),
    Query(&'a Query),
}

impl RecordSource for TableSource {
    fn describe(&self) -> SourceSchema {
        self.schema.clone().into()
    }

    fn read(&self, rows: usize) -> PendingBatches<'_> {
        let all: Vec<usize> = (0..self.schema.fields().len()).collect();
        self.pending(&all, rows).unwrap_or_else(|error| Box::new([Err(error)].into_iter()))
    }

    fn read_columns(&self, columns: &[usize], rows: usize) -> Option<PendingBatches<'_>> {
        self.pending(columns, rows).ok()
    }

    fn progress(&self) -> (u64, u64) {
        let all = self.reader.rows();
        (self.rows_read.load(Ordering::Relaxed).min(all), all)
    }
}
