//! One file or sheet of a source, and the reader for its format.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use arrow::datatypes::{FieldRef, SchemaRef};
use siftload_core::source::{PendingBatch, RecordSource, SourceBatch};
use siftload_core::{Quoted, SourceFile, Unit, reason};

use crate::columns::Output;
use crate::files::InputFile;
use crate::heading::Named;
use crate::pages::text::TextReader;
use crate::steps::{Cutter, Kind, Listed, Program, Records};
use crate::tree::TreeReader;
use crate::{ExtractError, Format, Parsed, SourceOptions, csv, rows, typed};

/// Rows that steps will read are parsed this many at a time.
const ROWS_AT_ONCE: usize = 2048;

#[derive(Debug)]
pub(crate) struct Table {
    pub input: InputFile,
    pub layout: Layout,
    /// For each output, its place among the layout's columns.
    pub places: Vec<Option<usize>>,
    /// The columns of the batches that it has no column for, each with its flags of absence.
    pub lacking: Vec<(usize, u8)>,
    /// Those that were absent in all records so far, once there has been one.
    pub never_had: Mutex<Option<HashMap<usize, bool>>>,
    /// The repeated headers, totals and notes that were skipped so far.
    pub skipped_rows: AtomicU64,
}

#[derive(Debug)]
pub(crate) enum Layout {
    Csv(Box<csv::Layout>),
    #[cfg(feature = "parquet")]
    Parquet(Box<crate::parquet::Layout>),
    #[cfg(feature = "workbook")]
    Sheet(Box<crate::workbook::Sheet>),
    /// With the members of its units, if they have been looked for.
    Tree(Option<Vec<FieldRef>>),
    Text,
    /// Its file is not to be read.
    Unread,
    /// Another kind of source gives its records, which have these fields.
    Given(Arc<dyn RecordSource>, SchemaRef),
    #[cfg(feature = "pdf")]
    Pdf,
}

/// Rows that are read but not yet parsed.
pub(crate) enum Content<'a> {
    Csv(&'a csv::Layout, csv::Piece),
    #[cfg(feature = "parquet")]
    Parquet(crate::parquet::Rows),
    Records(Box<dyn Records + 'a>),
    Given(PendingBatch<'a>),
}

pub(crate) type Reader<'a> =
    Box<dyn Iterator<Item = Result<Content<'a>, ExtractError>> + Send + 'a>;

impl Layout {
    pub fn columns(&self) -> &[FieldRef] {
        match self {
            #[cfg(feature = "parquet")]
            Self::Parquet(layout) => &layout.columns,
            Self::Tree(Some(members)) => members,
            Self::Given(_, schema) => schema.fields(),
            other => other.named().map_or(&[], |named| &named.columns),
        }
    }

    pub fn named(&self) -> Option<&Named> {
        match self {
            Self::Csv(layout) => Some(&layout.named),
            #[cfg(feature = "workbook")]
            Self::Sheet(sheet) => Some(&sheet.named),
            _ => None,
        }
    }

    pub fn sheet(&self) -> Option<&str> {
        match self {
            #[cfg(feature = "workbook")]
            Self::Sheet(sheet) => Some(&sheet.name),
            _ => None,
        }
    }

    pub fn point_may_group(&self) -> bool {
        matches!(self, Self::Csv(layout) if layout.point_may_group())
    }
}

impl Table {
    fn new(input: InputFile, layout: Layout) -> Self {
        let (places, lacking, never_had, skipped_rows) = Default::default();
        Self { input, layout, places, lacking, never_had, skipped_rows }
    }

    /// The tables of a file, with their headers read.
    pub fn open(
        input: InputFile,
        options: &SourceOptions,
        expected: &[&str],
    ) -> Result<Vec<Self>, ExtractError> {
        let layout = match input.format {
            _ if options.is_unread() => Layout::Unread,
            Format::Csv => Layout::Csv(csv::Layout::read(&input, options, expected)?.into()),
            #[cfg(feature = "parquet")]
            Format::Parquet => Layout::Parquet(crate::parquet::Layout::read(&input)?.into()),
            #[cfg(feature = "workbook")]
            Format::Workbook => {
                let sheets = crate::workbook::sheets(&input, options, expected)?;
                return Ok(sheets
                    .into_iter()
                    .map(|(input, sheet)| Self::new(input, Layout::Sheet(sheet.into())))
                    .collect());
            }
            Format::Xml | Format::Json | Format::JsonLines => Layout::Tree(None),
            Format::Text => Layout::Text,
            #[cfg(feature = "pdf")]
            Format::Pdf => Layout::Pdf,
            #[cfg(not(all(feature = "parquet", feature = "workbook", feature = "pdf")))]
            _ => {
                return Err(ExtractError::file(&input.file, "this build does not read its format"));
            }
        };
        Ok(vec![Self::new(input, layout)])
    }

    /// Stands for all the records of another kind of source.
    pub fn given(options: &SourceOptions, source: Arc<dyn RecordSource>) -> Self {
        let file = Arc::new(SourceFile { name: options.from.clone(), unit: Unit::Row });
        let input = InputFile {
            path: options.from.clone().into(),
            file,
            size: 0,
            format: Format::Parquet,
            as_of: None,
        };
        let schema = source.describe().fields;
        Self::new(input, Layout::Given(source, schema))
    }

    /// Fails if such a source has broken its promise about its columns.
    pub fn checked(&self, given: SourceBatch) -> Result<SourceBatch, ExtractError> {
        let (columns, rows) = (given.batch.columns(), given.batch.rows());
        let fits = |(place, field): (usize, &FieldRef)| {
            columns.get(place).is_some_and(|column| {
                column.data_type() == field.data_type() && column.len() == rows
            })
        };
        match self.layout.columns().iter().enumerate().find(|&column| !fits(column)) {
            Some((_, field)) => Err(ExtractError::file(
                &self.input.file,
                reason!(
                    "a batch does not have the column {} as its schema does",
                    Quoted(field.name())
                ),
            )),
            None => Ok(given),
        }
    }

    /// The rows of a table that has columns.
    pub fn rows(&self, most: usize, progress: &Arc<AtomicU64>) -> Result<Reader<'_>, ExtractError> {
        Ok(match &self.layout {
            Layout::Csv(layout) => Box::new(
                layout
                    .cutter(&self.input, most, progress)?
                    .map(|piece| Ok(Content::Csv(layout, piece?))),
            ),
            #[cfg(feature = "parquet")]
            Layout::Parquet(layout) => Box::new(
                layout
                    .reader(&self.input, &self.places, most, progress)?
                    .map(|rows| rows.map(Content::Parquet)),
            ),
            Layout::Given(source, _) => {
                Box::new(source.read(most).map(|pending| pending.map(Content::Given)))
            }
            _ => unreachable!("other formats have a program"),
        })
    }

    /// `cells` are the columns that the program reads.
    pub fn records<'a>(
        &'a self,
        options: &'a SourceOptions,
        program: &'a Program,
        cells: &'a [Output],
        most: usize,
        progress: &'a Arc<AtomicU64>,
    ) -> Result<Reader<'a>, ExtractError> {
        let (input, file) = (&self.input, &self.input.file);
        let boxed = |cutter: Box<dyn Iterator<Item = _> + Send + 'a>| -> Reader<'a> {
            Box::new(cutter.map(|records: Result<_, _>| records.map(Content::Records)))
        };
        Ok(boxed(match &self.layout {
            Layout::Text => {
                let (mut reader, pages) = TextReader::open(input, options, program.unit, progress)?;
                Box::new(Cutter::new(program, file, most, pages, move |pages| reader.fill(pages)))
            }
            #[cfg(feature = "pdf")]
            Layout::Pdf => {
                let (mut reader, pages) =
                    crate::pages::pdf::PdfReader::open(input, options, program.unit, progress)?;
                Box::new(Cutter::new(program, file, most, pages, move |pages| reader.fill(pages)))
            }
            Layout::Tree(_) => {
                let mut reader =
                    TreeReader::open(input, options, &program.each, &program.names, progress)?;
                Box::new(Cutter::new(program, file, most, Listed::default(), move |units| {
                    reader.fill(units)
                }))
            }
            #[cfg(feature = "workbook")]
            Layout::Sheet(sheet) => {
                let fill = sheet.reader(input, &self.places, progress, &self.skipped_rows)?;
                Box::new(Cutter::new(program, file, most, Listed::default(), fill))
            }
            layout => {
                let is_text = |place: &Option<usize>| {
                    place.is_none_or(|place| layout.columns()[place].data_type().is_string())
                };
                let kinds = Vec::from_iter(
                    self.places
                        .iter()
                        .map(|place| if is_text(place) { Kind::Text } else { Kind::Plain }),
                );
                let mut reader = self.rows(ROWS_AT_ONCE, progress)?;
                Box::new(Cutter::new(program, file, most, Listed::default(), move |units| {
                    let Some(content) = reader.next() else { return Ok(false) };
                    let parsed = self.parse(content?, cells, false)?;

                    rows::push_batch(&parsed.batch, &kinds, units);
                    Ok(true)
                }))
            }
        }))
    }

    pub fn parse(
        &self,
        content: Content,
        outputs: &[Output],
        is_traced: bool,
    ) -> Result<Parsed, ExtractError> {
        match content {
            Content::Csv(layout, piece) => {
                layout.parse(piece, &self.input.file, outputs, &self.places, &self.skipped_rows)
            }
            #[cfg(feature = "parquet")]
            Content::Parquet(rows) => rows.parse(&self.input.file, outputs),
            Content::Given(pending) => {
                typed::fields(self.checked(pending()?)?.batch, outputs, &self.places)
            }
            Content::Records(records) => {
                Ok(records.run(self.layout.point_may_group(), is_traced)?.0)
            }
        }
    }
}
