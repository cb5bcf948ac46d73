//! A quick encoder for the commonest columns: whole numbers of any meaning, text, and
//! lists of either. It works on whole arrays where the `parquet` crate works value by
//! value, and writes the same encodings: version 1 pages, plain or with a dictionary.

mod hybrid;
mod levels;
mod numbers;
mod pages;
mod snappy;
#[cfg(test)]
mod tests;
mod text;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::basic::Type;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;

use self::levels::LeafArray;
use self::pages::PageSink;
use crate::Compression;

/// An encoded column of one row group.
pub(super) type QuickChunk = (Bytes, ColumnCloseResult);

/// Encodes a column, or gives `None` if it is not of a kind that this encoder takes.
pub(super) fn encode(
    arrays: &[ArrayRef],
    column: &ColumnDescPtr,
    repeats: bool,
    compression: Compression,
) -> Result<Option<QuickChunk>> {
    let Some(pieces) =
        arrays.iter().map(|array| LeafArray::new(array, column)).collect::<Option<Vec<_>>>()
    else {
        return Ok(None);
    };
    let mut pages = PageSink::new(column.clone(), compression);
    let statistics =
        match (pieces.first().map(|piece| piece.leaves.data_type()), column.physical_type()) {
            (Some(DataType::Utf8), _) => text::encode(&pieces, repeats, &mut pages)?,
            (Some(_), Type::INT32 | Type::INT64) => match numbers::gather(&pieces) {
                Some(values) => numbers::encode(&values, &pieces, repeats, &mut pages)?,
                None => return Ok(None),
            },
            _ => return Ok(None),
        };
    pages.finish(statistics, arrays.iter().map(|array| array.len()).sum()).map(Some)
}
