use std::path::PathBuf;

use arrow::array::ArrayRef;
use encoding_rs::Encoding;
use siftload_core::value::{FieldType, ValueFormat};

/// The kind of an input file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Delimited text.
    Csv,
    /// Apache Parquet.
    Parquet,
}

/// What to read, and how.
#[derive(Debug, Clone)]
pub struct SourceOptions {
    /// The folder that a relative `from` starts in.
    pub base: PathBuf,
    /// A path or a glob.
    pub from: String,
    /// The format, where the extension does not give it.
    pub format: Option<Format>,
    /// The encoding of text files that have no byte-order mark.
    pub encoding: &'static Encoding,
    /// The layout of delimited text.
    pub csv: CsvOptions,
    /// The declared fields.
    pub fields: Vec<FieldOptions>,
    /// How the other columns are read, or `None` to drop them.
    pub undeclared: Option<ValueFormat>,
    /// A column that a file lacks is null, and not an error.
    pub missing_columns_null: bool,
    /// Names that the caller will look for. They help to tell the header from a title.
    pub expected: Vec<String>,
}

impl SourceOptions {
    /// Reads every column of the files that `from` names.
    pub fn new(base: impl Into<PathBuf>, from: impl Into<String>) -> Self {
        Self {
            base: base.into(),
            from: from.into(),
            format: None,
            encoding: encoding_rs::UTF_8,
            csv: CsvOptions::default(),
            fields: Vec::new(),
            undeclared: Some(ValueFormat::default()),
            missing_columns_null: false,
            expected: Vec::new(),
        }
    }
}

/// The layout of delimited text.
#[derive(Debug, Clone)]
pub struct CsvOptions {
    /// An ASCII character; unset, it is taken from the header.
    pub delimiter: Option<u8>,
    /// An ASCII character, or `None` if nothing is quoted.
    pub quote: Option<u8>,
    /// Lines to pass over first; unset, a title is recognised.
    pub skip: Option<u64>,
    /// Whether a row names the columns. If not, they are `column1`, `column2`, …
    pub header: bool,
    /// Fill a short row with nulls instead of refusing it.
    pub pad_short_rows: bool,
    /// What becomes of a row that looks like a total.
    pub totals: Totals,
}

/// What becomes of a row that has only a label such as "Total", numbers and empty cells.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Totals {
    /// It is a row error: as a record it would double every sum, but it may be one.
    #[default]
    Refuse,
    /// It is passed over.
    Skip,
    /// It is a record.
    Keep,
}

impl Default for CsvOptions {
    fn default() -> Self {
        Self {
            delimiter: None,
            quote: Some(b'"'),
            skip: None,
            header: true,
            pad_short_rows: false,
            totals: Totals::Refuse,
        }
    }
}

/// A declared field.
#[derive(Debug, Clone)]
pub struct FieldOptions {
    /// Its name in the output.
    pub name: String,
    /// Where its values come from.
    pub input: FieldInput,
    /// How they are read.
    pub format: ValueFormat,
    /// No type was given, so a column that has a type of its own keeps it.
    pub keep_type: bool,
    /// An array of one value that takes the place of nulls.
    pub fill: Option<ArrayRef>,
}

impl FieldOptions {
    /// Gives a type to the column of this name.
    pub fn new(name: &str, field_type: FieldType) -> Self {
        Self {
            name: name.into(),
            input: FieldInput::Column(name.into()),
            format: ValueFormat::new(field_type),
            keep_type: false,
            fill: None,
        }
    }
}

/// Where a field's values come from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FieldInput {
    /// The column of this name.
    Column(String),
    /// Nowhere: the field is its `fill`.
    Constant,
}
