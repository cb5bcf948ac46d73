//! Keeps a batch small in bytes where a step repeats long values.
//!
//! A source cuts its batches by bytes as well as by rows. But a lookup, a parent's field in a detail
//! or a text function can give each of thousands of rows a long value. Such a kernel measures first,
//! and fails with [`ArrowError::OffsetOverflowError`]. Its caller can then try smaller batches.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

/// What a new column may take besides its largest part. It is also the limit for a record.
pub const MAX_COLUMN_BYTES: usize = 128 << 20;
/// The most for a part that no smaller batch would divide. Offsets have 31 bits.
const MAX_PART_BYTES: usize = 1 << 30;

/// Checks a column that has `total` bytes, and `largest` in its largest part.
///
/// # Errors
///
/// Fails if it is too large.
pub fn check(total: usize, largest: usize) -> Result<(), ArrowError> {
    if total - largest > MAX_COLUMN_BYTES || largest > MAX_PART_BYTES {
        return Err(ArrowError::OffsetOverflowError(total));
    }
    Ok(())
}

/// The bytes of text, or of list items, in some rows.
pub fn bytes_of(values: &dyn Array, rows: std::ops::Range<usize>) -> usize {
    let span = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    match values.data_type() {
        DataType::Utf8 => span(values.as_string::<i32>().value_offsets()).len(),
        DataType::Binary => span(values.as_binary::<i32>().value_offsets()).len(),
        DataType::List(_) => {
            let (lists, items) =
                (values.as_list::<i32>(), span(values.as_list::<i32>().value_offsets()));
            items.len() * size_of::<i64>() + bytes_of(lists.values(), items)
        }
        DataType::Struct(_) => {
            values.as_struct().columns().iter().map(|column| bytes_of(column, rows.clone())).sum()
        }
        _ => 0,
    }
}

/// Takes rows as Arrow's `take` does.
///
/// # Errors
///
/// Fails if the result would be too large.
pub fn take(values: &dyn Array, rows: &UInt32Array) -> Result<ArrayRef, ArrowError> {
    // Most columns are too small for any choice of rows to matter.
    if bytes_of(values, 0..values.len()).saturating_mul(rows.len()) > MAX_COLUMN_BYTES {
        let offsets = values.as_string_opt::<i32>().map(|texts| texts.value_offsets());
        let size = |row: usize| {
            offsets.map_or_else(
                || bytes_of(values, row..row + 1),
                |offsets| (offsets[row + 1] - offsets[row]) as usize,
            )
        };
        let sizes = rows.iter().flatten().map(|row| size(row as usize));
        let (total, largest) =
            sizes.fold((0, 0), |(total, largest), size| (total + size, size.max(largest)));
        check(total, largest)?;
    }
    arrow::compute::take(values, rows, None)
}
