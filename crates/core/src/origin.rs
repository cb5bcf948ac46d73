use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::util::display::array_value_to_string;
use bytes::Bytes;

/// What a position in a file counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Unit {
    /// Lines of text, as an editor numbers them.
    Line,
    /// Rows of a table that is not text.
    Row,
    /// Pages of a PDF.
    Page,
}

/// An input file, as messages name it.
#[derive(Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// The path or the name that messages give for it.
    pub name: String,
    /// What its positions count.
    pub unit: Unit,
}

/// A place in an input file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    /// The file that the place is in.
    pub file: Arc<SourceFile>,
    /// The line, row or page, from 1. With 0, it is the file as a whole.
    pub line: u64,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = match self.file.unit {
            Unit::Line => "line",
            Unit::Row => "row",
            Unit::Page => "page",
        };
        match self.line {
            0 => f.write_str(&self.file.name),
            line => write!(f, "{}, {unit} {line}", self.file.name),
        }
    }
}

/// The input that a batch was made from, kept so that a reject can show it.
#[derive(Debug, Clone)]
pub enum RawRecords {
    /// Text, and each row's bytes in it.
    Text(Bytes, Vec<Range<u32>>),
    /// Columns that never were text.
    Columns(RecordBatch),
}

/// Where each row of a batch came from.
#[derive(Debug, Clone)]
pub struct Origins {
    /// The file that holds all the rows.
    pub file: Arc<SourceFile>,
    /// The line on which each row starts.
    pub lines: Vec<u64>,
    /// The rows as they were read.
    pub raw: RawRecords,
}

impl Origins {
    /// Rows that are no stretch of their file, and so have no raw text.
    pub fn of_lines(file: Arc<SourceFile>, lines: Vec<u64>) -> Self {
        Self { file, raw: RawRecords::Text(Bytes::new(), vec![0..0; lines.len()]), lines }
    }

    /// The place of a row.
    pub fn location(&self, row: usize) -> Location {
        Location { file: self.file.clone(), line: self.lines[row] }
    }

    /// A row as it stood in its file; typed columns are spelled `name=value`.
    pub fn raw_text(&self, row: usize) -> String {
        match &self.raw {
            RawRecords::Text(bytes, rows) => {
                let Range { start, end } = rows[row];
                String::from_utf8_lossy(&bytes[start as usize..end as usize]).into_owned()
            }
            RawRecords::Columns(batch) => {
                let fields = batch.schema_ref().fields().iter().zip(batch.columns());
                let cells = fields.map(|(field, column)| {
                    let value = array_value_to_string(column, row);
                    format!("{}={}", field.name(), value.unwrap_or_else(|_| "?".into()))
                });
                cells.collect::<Vec<_>>().join(", ")
            }
        }
    }

    pub(crate) fn slice(&self, rows: Range<usize>) -> Self {
        let raw = match &self.raw {
            RawRecords::Text(bytes, spans) => {
                RawRecords::Text(bytes.clone(), spans[rows.clone()].to_vec())
            }
            RawRecords::Columns(batch) => RawRecords::Columns(batch.slice(rows.start, rows.len())),
        };
        Self { file: self.file.clone(), lines: self.lines[rows].to_vec(), raw }
    }
}
