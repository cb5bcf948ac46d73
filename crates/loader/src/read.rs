//! Reads any table, to show it.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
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
        #[cfg(feature = "workbook")]
        Address::Sheet(path, name) => crate::workbook::read(disk, path, name, each),
        #[cfg(not(feature = "workbook"))]
        Address::Sheet(..) => Err(crate::LoadError::left_out("workbook")),
        Address::Pipe(..) => mismatch("a pipe keeps no rows"),
        Address::Custom(_) => mismatch("only the program that gives this table can read it"),
        Address::Table(address, name) => {
            let connection = database::connect(address, true, disk)?;
            connection.begin()?;
            connection.read(name, each)
        }
    }
}

/// Gives rows of text as batches.
pub(crate) fn visit_texts(
    names: &[String],
    rows: impl Iterator<Item = Result<Vec<Option<String>>>>,
    each: &mut Visitor,
) -> Result<()> {
    let mut rows = rows.peekable();
    loop {
        let (mut some, mut bytes) = (Vec::new(), 0);
        while some.len() < READ_ROWS
            && bytes <= READ_BYTES
            && let Some(row) = rows.next().transpose()?
        {
            bytes += row.iter().flatten().map(String::len).sum::<usize>();
            some.push(row);
        }
        let columns = names.iter().enumerate().map(|(column, name)| {
            let texts: StringArray =
                some.iter().map(|row| row.get(column).cloned().flatten()).collect();
            (name, Arc::new(texts) as ArrayRef)
        });
        if names.is_empty()
            || each(RecordBatch::try_from_iter(columns)?).is_break()
            || rows.peek().is_none()
        {
            return Ok(());
        }
    }
}
