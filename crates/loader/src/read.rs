//! Reads any table, to show it.

use std::ops::ControlFlow;

use arrow::array::RecordBatch;
use siftload_commit::Disk;

use crate::error::{Result, mismatch};
use crate::{Address, database, lines, parquet};

/// The rows in a batch that is read row by row.
pub(crate) const READ_ROWS: usize = 8192;
/// Long values end such a batch sooner.
pub(crate) const READ_BYTES: usize = 8 << 20;

/// Takes batches until it breaks.
pub type Visitor<'a> = dyn FnMut(RecordBatch) -> ControlFlow<()> + 'a;

/// Gives `each` a table's rows, in one batch or more. A column of a database whose values are not
/// of its type comes as text, in those batches.
///
/// # Errors
///
/// Fails if there is no such table, or it cannot be read.
pub fn read(address: &Address, each: &mut Visitor) -> Result<()> {
    read_from(&Disk::default(), address, each)
}

pub(crate) fn read_from(disk: &Disk, address: &Address, each: &mut Visitor) -> Result<()> {
    match address {
        Address::Parquet(path) => parquet::read(disk, path, each),
        Address::Lines(path, format) => lines::read(disk, path, *format, each),
        #[cfg(feature = "delta")]
        Address::Delta(folder) => crate::delta::read(folder, None, each),
        #[cfg(not(feature = "delta"))]
        Address::Delta(_) => Err(crate::LoadError::left_out("delta")),
        Address::Custom(_) => mismatch("only the program that gives this table can read it"),
        Address::Table(address, name) => {
            let connection = database::connect(address, true, disk)?;
            connection.begin()?;
            connection.read(name, each)
        }
    }
}
