//! Fields that say where a record is from.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, Int64Array, StringArray, TimestampMicrosecondArray, new_null_array,
};
use arrow::datatypes::{DataType, TimeUnit};
use arrow::temporal_conversions::MICROSECONDS_IN_DAY;
use siftload_core::Origins;

use crate::table::FileTable;
use crate::{AsOf, SourceOptions};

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
    /// The date or the time in the name of its file.
    AsOf,
}

impl Provenance {
    pub(crate) fn data_type(self, options: &SourceOptions) -> DataType {
        match self {
            Self::File | Self::Sheet => DataType::Utf8,
            Self::Line | Self::Page => DataType::Int64,
            Self::AsOf if options.as_of.as_ref().is_some_and(AsOf::has_time) => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            Self::AsOf => DataType::Date32,
        }
    }

    /// Null where the format has no such thing. `pages` is then empty.
    pub(crate) fn column(
        self,
        options: &SourceOptions,
        table: &FileTable,
        origins: &Origins,
        pages: &[u64],
    ) -> ArrayRef {
        let (rows, path) = (origins.lines.len(), &table.input.path);
        let text = |text: &str| Arc::new(StringArray::new_repeated(text, rows)) as ArrayRef;
        let numbers = |values: &[u64]| {
            Arc::new(Int64Array::from_iter_values(values.iter().map(|&number| number as i64)))
                as ArrayRef
        };
        let column = match self {
            Self::File => {
                let member = table.input.member.as_ref().map(|member| format!("#{}", member.name));
                Some(text(&format!(
                    "{}{}",
                    options.name_of(path).display(),
                    member.unwrap_or_default()
                )))
            }
            Self::AsOf => table.input.as_of.map(|micros| match self.data_type(options) {
                DataType::Date32 => Arc::new(Date32Array::from_value(
                    micros.div_euclid(MICROSECONDS_IN_DAY) as i32,
                    rows,
                )) as ArrayRef,
                _ => Arc::new(TimestampMicrosecondArray::from_value(micros, rows)),
            }),
            Self::Sheet => table.layout.sheet().map(text),
            Self::Line => {
                (origins.file.unit != siftload_core::Unit::Page).then(|| numbers(&origins.lines))
            }
            Self::Page => (pages.len() == rows).then(|| numbers(pages)),
        };
        column.unwrap_or_else(|| new_null_array(&self.data_type(options), rows))
    }
}
