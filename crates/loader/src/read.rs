//! Reads any table, to show it.

use std::ops::ControlFlow;

use arrow::array::RecordBatch;

use crate::error::Result;
use crate::{Address, database, lines, parquet};

/// The rows in a batch that is read row by row.
pub(crate) const READ_ROWS: usize = 8192;
/// Long values end such a batch sooner.
pub(crate) const READ_BYTES: usize = 8 << 20;

/// Takes batches until it breaks.
pub type Visitor<'a> = dyn FnMut(RecordBatch) -> ControlFlow<()> + 'a;

/// Gives `each` a table's rows, in one batch or more. A column of a database whose values are not
/// of its type comes as text, in those batches.
pub fn read(address: &Address, each: &mut Visitor) -> Result<()> {
    match address {
        Address::Parquet(path) => parquet::read(path, each),
        Address::Lines(path, format) => lines::read(path, *format, each),
        #[cfg(feature = "delta")]
        Address::Delta(folder) => crate::delta::read(folder, None, each),
        #[cfg(not(feature = "delta"))]
        Address::Delta(_) => Err(crate::LoadError::left_out("delta")),
        Address::Table(address, name) => {
            let connection = database::connect(address, true, &Default::default())?;
            connection.begin()?;
            connection.read(name, each)
        }
    }
}
