//! Fields that say where a record is from.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray, new_null_array};
use arrow::datatypes::DataType;
use siftload_core::Origins;

use crate::table::Table;

/// Something that is known of the place of every record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provenance {
    /// The path of its file, from the source's folder.
    File,
    /// Its sheet, in a workbook.
    Sheet,
    /// The line or row on which it starts, except in a PDF.
    Line,
    /// The page on which it starts, in text or a PDF.
    Page,
}

impl Provenance {
    pub(crate) fn data_type(self) -> DataType {
        match self {
            Self::File | Self::Sheet => DataType::Utf8,
            Self::Line | Self::Page => DataType::Int64,
        }
    }

    /// Null where the format has no such thing. `pages` is then empty.
    pub(crate) fn column(
        self,
        base: &Path,
        table: &Table,
        origins: &Origins,
        pages: &[u64],
    ) -> ArrayRef {
        let (rows, path) = (origins.lines.len(), &table.input.path);
        let text = |text: &str| Arc::new(StringArray::new_repeated(text, rows)) as ArrayRef;
        let numbers = |own: &[u64]| {
            Arc::new(Int64Array::from_iter_values(own.iter().map(|&number| number as i64)))
                as ArrayRef
        };
        let column = match self {
            Self::File => Some(text(&path.strip_prefix(base).unwrap_or(path).to_string_lossy())),
            Self::Sheet => table.layout.sheet().map(text),
            Self::Line => {
                (origins.file.unit != siftload_core::Unit::Page).then(|| numbers(&origins.lines))
            }
            Self::Page => (pages.len() == rows).then(|| numbers(pages)),
        };
        column.unwrap_or_else(|| new_null_array(&self.data_type(), rows))
    }
}
