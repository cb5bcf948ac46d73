use std::path::PathBuf;

use arrow::array::ArrayRef;
use encoding_rs::Encoding;
use siftload_core::value::{DecimalMark, FieldType, ValueFormat};

use crate::{
    Absent, AsOf, Length, PageSet, PipeCopies, Provenance, Site, StepOptions, ValueLocation,
    ValueSource,
};

/// The kind of an input file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Text with a delimiter between its cells, such as CSV or TSV.
    Csv,
    /// A file of Apache Parquet, with any codec.
    Parquet,
    /// The sheets of an xlsx, xlsb, xls or ods file.
    Workbook,
    /// A print report, or lines of fixed layout.
    Text,
    /// The text in a PDF.
    Pdf,
    /// An XML document, in which `each` names the records.
    Xml,
    /// A JSON document, or several.
    Json,
    /// A JSON document on each line.
    JsonLines,
    /// An Arrow IPC file or stream.
    Arrow,
}

/// What to read, and how.
#[derive(Debug, Clone)]
pub struct SourceOptions {
    /// The folder that a relative `from` starts in.
    pub base: PathBuf,
    /// A path, a glob, or `-` for standard input.
    pub from: String,
    /// The files to open, in place of all that `from` names. With none, the source has no
    /// records, and only the fields that it declares.
    pub only: Option<Vec<PathBuf>>,
    /// Columns that earlier files had. They pass through, as absent, even if none of these has them.
    pub known_columns: Vec<String>,
    /// How the names of the files give their dates.
    pub as_of: Option<AsOf>,
    /// The format, where the extension does not give it.
    pub format: Option<Format>,
    /// The encoding of text files that have no byte-order mark.
    pub encoding: &'static Encoding,
    /// The layout of delimited text, and as far as it applies that of a sheet.
    pub csv: CsvOptions,
    /// The name of a sheet, or `*` for all; unset, the one that holds the expected names.
    pub sheet: Option<String>,
    /// Sheets that are not read.
    pub except_sheets: Vec<String>,
    /// In a zip archive, a glob for the files to read; unset, it must hold only one.
    pub member: Option<String>,
    /// Prefixes in XML paths, each with its namespace. Any other has that of the first file that binds it.
    pub namespaces: Vec<(String, String)>,
    /// The layout of text and PDF.
    pub pages: PageOptions,
    /// It is no error if a text file is blank, or if `each` finds nothing in a file that holds other things.
    pub may_be_empty: bool,
    /// The steps that cut records out of text, PDF, XML and JSON.
    pub steps: StepOptions,
    /// The decimal mark of the numbers that tests compare.
    pub decimal: Option<DecimalMark>,
    /// Fields that say where each record is from. They follow the others.
    pub provenance: Vec<(Provenance, String)>,
    /// The fields that are given a type, a name or a default.
    pub fields: Vec<FieldOptions>,
    /// How the other columns are read, or `None` to drop them.
    pub undeclared: Option<ValueFormat>,
    /// A column that a file lacks is null, and not an error.
    pub missing_columns_null: bool,
    /// A file may lack a column that no field declares, and a member that one does.
    pub columns_may_vary: bool,
    /// Chunks say which values are [absent](crate::ParsedChunk::absences).
    pub tracks_absence: bool,
    /// What that means, for the fields that do not say.
    pub absent: Option<Absent>,
    /// Names that the caller will look for. They help to tell the header from a title.
    pub expected: Vec<String>,
    /// What `from` has given, if it is a pipe that has been read.
    pub pipes: PipeCopies,
}

impl SourceOptions {
    siftload_core::setters!(into format: Option<Format>, into absent: Option<Absent>, name sheet, name member, encoding: &'static Encoding, csv: CsvOptions, pages: PageOptions, steps: StepOptions);

    /// Adds a field to the declared ones.
    #[must_use]
    pub fn field(mut self, field: FieldOptions) -> Self {
        self.fields.push(field);
        self
    }

    /// Reads every column of the files that `from` names.
    pub fn new(base: impl Into<PathBuf>, from: impl Into<String>) -> Self {
        Self {
            base: base.into(),
            from: from.into(),
            only: None,
            known_columns: Vec::new(),
            as_of: None,
            columns_may_vary: false,
            tracks_absence: false,
            absent: None,
            format: None,
            encoding: encoding_rs::UTF_8,
            csv: CsvOptions::default(),
            sheet: None,
            except_sheets: Vec::new(),
            member: None,
            namespaces: Vec::new(),

            may_be_empty: false,
            pages: PageOptions::default(),
            steps: StepOptions::default(),
            decimal: None,
            provenance: Vec::new(),
            fields: Vec::new(),
            undeclared: Some(ValueFormat::default()),
            missing_columns_null: false,
            expected: Vec::new(),
            pipes: PipeCopies::default(),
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
    /// An ASCII character that makes text of a quote, a delimiter, a line end or itself. It needs a `quote`.
    pub escape: Option<u8>,
    /// A line that starts with this is taken as blank.
    pub comment: Option<String>,
    /// Lines to pass over first; unset, a title is recognised.
    pub skip: Option<u64>,
    /// Whether a row names the columns. If not, they are `column1`, `column2`, …
    pub header: bool,
    /// The rows that the header has. Their names are joined with a space.
    pub header_rows: usize,
    /// Fill a short row with nulls instead of refusing it.
    pub pad_short_rows: bool,
    /// What becomes of a row that looks like a total.
    pub totals: NonRecordPolicy,
    /// The same for one that looks like a note, or the title of a section.
    pub notes: NonRecordPolicy,
    /// The same for a row of words between the header and the numbers. Unless this is
    /// [`Keep`](NonRecordPolicy::Keep), one that has nothing but units is skipped.
    pub units: NonRecordPolicy,
    /// Where the header is in doubt, take the likeliest rows, or none, instead of failing.
    pub guesses: bool,
    /// If a space follows every delimiter, it is still part of the text.
    pub keeps_spaces: bool,
    /// Every row that is more than white space is a record, even one that repeats the header.
    pub is_literal: bool,
}

/// What becomes of a row that does not look like a record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum NonRecordPolicy {
    /// It is a row error, since it may still be one.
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
            escape: None,
            comment: None,
            skip: None,
            header: true,
            header_rows: 1,
            pad_short_rows: false,
            totals: NonRecordPolicy::Refuse,
            notes: NonRecordPolicy::Refuse,
            units: NonRecordPolicy::Refuse,
            guesses: false,
            keeps_spaces: false,
            is_literal: false,
        }
    }
}

/// The layout of text and PDF.
#[derive(Debug, Clone)]
pub struct PageOptions {
    /// The top of each page. In a record, only the first page keeps it.
    pub header: Option<Length>,
    /// The bottom of each page. In a record, only the last page keeps it.
    pub footer: Option<Length>,
    /// In text, the most lines on a page.
    pub page_lines: Option<usize>,
    /// In text, the most columns in a line.
    pub line_length: Option<usize>,
    /// In text, the first character of a line is ASA carriage control.
    pub has_carriage_control: bool,
    /// In text, the columns from one tab stop to the next.
    pub tab_width: usize,
    /// In text, columns are bytes of the file's encoding, and not characters.
    pub counts_bytes: bool,
    /// In a PDF, a page that is only a picture is passed over, and is no error.
    pub skips_scans: bool,
    /// Opens an encrypted PDF.
    pub password: Secret,
    /// In a PDF, the pages to read.
    pub only: PageSet,
    /// Reads a table that is found on the pages, as a sheet is read.
    pub table: Option<TableChoice>,
    /// The places between the columns of its tables, in place of those that are found.
    pub edges: Vec<Length>,
    /// What becomes of the loose lines of its tables.
    pub loose_lines: LooseLines,
}

impl Default for PageOptions {
    fn default() -> Self {
        let (
            header,
            footer,
            page_lines,
            line_length,
            has_carriage_control,
            counts_bytes,
            skips_scans,
            password,
        ) = Default::default();
        Self {
            header,
            footer,
            page_lines,
            line_length,
            has_carriage_control,
            tab_width: 8,
            counts_bytes,
            skips_scans,
            password,
            only: PageSet::default(),
            table: None,
            edges: Vec::new(),
            loose_lines: LooseLines::default(),
        }
    }
}

/// What becomes of a line of a table that may as well be part of a row as stand alone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum LooseLines {
    /// Its row is a bad one.
    #[default]
    Refuse,
    /// It stays in its row.
    Join,
    /// It is parted from that row.
    Split,
}

/// One of the tables that are [found](crate::find_tables) in a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TableChoice {
    /// The one that has most of the expected columns.
    Auto,
    /// The one of this number, from 1.
    Number(usize),
}

/// Text that is never shown.
#[derive(Clone, Default)]
pub struct Secret(pub String);

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("…")
    }
}

/// A field whose name, type or origin the pipeline declares.
#[derive(Debug, Clone)]
pub struct FieldOptions {
    /// Its name in the output.
    pub name: String,
    /// Where its values come from.
    pub input: FieldInput,
    /// Other names that its column may have.
    pub aliases: Vec<String>,
    /// A null takes the last value above it in its file or sheet.
    pub fills_down: bool,
    /// A null is a row error, and a missing column an error of its file.
    pub is_required: bool,
    /// How they are read.
    pub format: ValueFormat,
    /// No type was given, so a column that has a type of its own keeps it.
    pub keep_type: bool,
    /// An array of one value that takes the place of nulls.
    pub fill: Option<ArrayRef>,
    /// What it means that a record lacks it.
    pub absent: Option<Absent>,
    /// Its place, for errors.
    pub site: Site,
}

impl FieldOptions {
    /// Gives a type to the column of this name.
    pub fn new(name: &str, field_type: FieldType) -> Self {
        Self {
            name: name.into(),
            input: FieldInput::Column(name.into()),
            aliases: Vec::new(),
            fills_down: false,
            is_required: false,
            format: ValueFormat::new(field_type),
            keep_type: false,
            fill: None,
            absent: None,
            site: Site::default(),
        }
    }

    /// The column that it reads, if its source is a table.
    pub fn column(&self) -> Option<&str> {
        match &self.input {
            FieldInput::Column(name) => Some(name),
            FieldInput::Located(location) => match &location.read {
                ValueSource::Input(spot) if spot.path.is_none() => {
                    spot.column.as_deref().or(spot.name.as_deref()).or(Some(&self.name))
                }
                _ => None,
            },
            FieldInput::Constant => None,
        }
    }
}

/// Where a field's values come from.
#[derive(Debug, Clone)]
pub enum FieldInput {
    /// The column of this name or, in XML and JSON, the member.
    Column(String),
    /// A place in the record.
    Located(Box<ValueLocation>),
    /// Nowhere: the field is its `fill`.
    Constant,
}
