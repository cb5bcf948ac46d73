//! One file or sheet of a source, and the reader for its format.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use arrow::datatypes::FieldRef;
use siftload_core::source::{PendingBatch, RecordSource, SourceSchema};
use siftload_core::{Reason, SourceFile, Unit};

use crate::columns::OutputColumn;
use crate::files::InputFile;
use crate::heading::NamedColumns;
use crate::non_records::NonRecordDetector;
use crate::pages::table_source::FoundLayout;
use crate::pages::text::TextReader;
use crate::steps::{Program, RecordChunk, RecordChunker, StoredType, UnitList};
use crate::tree::TreeReader;
use crate::{
    ExtractError, FilePart, Format, FormatEvidence, ParsedChunk, SourceOptions, csv, rows, typed,
};

/// Rows that steps will read are parsed this many at a time.
const ROWS_AT_ONCE: usize = 2048;

#[derive(Debug)]
pub(crate) struct FileTable {
    pub input: InputFile,
    pub layout: FileLayout,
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
pub(crate) enum FileLayout {
    Csv(Box<csv::CsvLayout>),
    #[cfg(feature = "parquet")]
    Parquet(Box<crate::parquet::ParquetLayout>),
    #[cfg(feature = "workbook")]
    Sheet(Box<crate::workbook::SheetLayout>),
    /// A table that has been found on pages.
    Found(Box<FoundLayout>),
    /// With the members of its units, if they have been looked for.
    Tree(Option<Vec<FieldRef>>),
    Text,
    /// Its file is not to be read.
    Unread,
    /// Another kind of source gives its records, which have this schema, and are read as these columns.
    Given(Arc<dyn RecordSource>, Box<SourceSchema>, Vec<FieldRef>),
    #[cfg(feature = "pdf")]
    Pdf,
}

/// Rows that are read but not yet parsed.
pub(crate) enum ChunkContent<'a> {
    Csv(&'a csv::CsvLayout, csv::CsvChunk),
    #[cfg(feature = "parquet")]
    Parquet(crate::parquet::ParquetChunk),
    Records(Box<dyn RecordChunk + 'a>),
    Given(PendingBatch<'a>, Arc<GivenColumns>),
}

/// The columns that another kind of source has been asked for.
pub(crate) struct GivenColumns {
    pub schema: SourceSchema,
    /// For each output, its place among those.
    places: Vec<Option<usize>>,
}

pub(crate) type ChunkReader<'a> =
    Box<dyn Iterator<Item = Result<ChunkContent<'a>, ExtractError>> + Send + 'a>;

impl FileLayout {
    pub fn columns(&self) -> &[FieldRef] {
        match self {
            #[cfg(feature = "parquet")]
            Self::Parquet(layout) => &layout.columns,
            Self::Tree(Some(members)) => members,
            Self::Given(.., columns) => columns,
            other => other.named().map_or(&[], |named| &named.columns),
        }
    }

    pub fn named(&self) -> Option<&NamedColumns> {
        match self {
            Self::Csv(layout) => Some(&layout.named),
            #[cfg(feature = "workbook")]
            Self::Sheet(sheet) => Some(&sheet.grid.named),
            Self::Found(found) => Some(&found.grid.named),
            _ => None,
        }
    }

    pub fn non_records(&self) -> Option<&NonRecordDetector> {
        match self {
            Self::Csv(layout) => Some(&layout.non_records),
            #[cfg(feature = "workbook")]
            Self::Sheet(sheet) => Some(&sheet.grid.non_records),
            Self::Found(found) => Some(&found.grid.non_records),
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

impl FileTable {
    fn new(input: InputFile, layout: FileLayout) -> Self {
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
            _ if options.is_unread() => FileLayout::Unread,
            Format::Csv => FileLayout::Csv(csv::CsvLayout::read(&input, options, expected)?.into()),
            #[cfg(feature = "parquet")]
            Format::Parquet => {
                FileLayout::Parquet(crate::parquet::ParquetLayout::read(&input, options)?.into())
            }
            #[cfg(feature = "parquet")]
            Format::Arrow => {
                return Ok(vec![Self::of_source(
                    Arc::new(crate::ipc::IpcFile::open(&input)?),
                    input,
                    options,
                )?]);
            }
            #[cfg(feature = "workbook")]
            Format::Workbook => {
                let sheets = crate::workbook::sheets(&input, options, expected)?;
                return Ok(sheets
                    .into_iter()
                    .map(|(input, sheet)| Self::new(input, FileLayout::Sheet(sheet.into())))
                    .collect());
            }
            Format::Xml | Format::Json | Format::JsonLines => FileLayout::Tree(None),
            Format::Text | Format::Pdf if options.pages.table.is_some() => {
                FileLayout::Found(FoundLayout::read(&input, options, expected)?.into())
            }
            Format::Text => FileLayout::Text,
            #[cfg(feature = "pdf")]
            Format::Pdf => FileLayout::Pdf,
            #[cfg(not(all(feature = "parquet", feature = "workbook", feature = "pdf")))]
            _ => {
                return Err(ExtractError::file(&input.file, "this build does not read its format"));
            }
        };
        Ok(vec![Self::new(input, layout)])
    }

    /// Stands for all the records of another kind of source.
    pub fn given(
        options: &SourceOptions,
        source: Arc<dyn RecordSource>,
    ) -> Result<Self, ExtractError> {
        let file = Arc::new(SourceFile { name: options.from.clone(), unit: Unit::Row });
        let input = InputFile {
            path: options.from.clone().into(),
            file,
            size: 0,
            format: Format::Parquet,
            as_of: None,
            member: None,
            copy: None,
            object: None,
        };
        Self::of_source(source, input, options)
    }

    fn of_source(
        source: Arc<dyn RecordSource>,
        input: InputFile,
        options: &SourceOptions,
    ) -> Result<Self, ExtractError> {
        let schema = Box::new(source.describe());
        let columns = typed::renamed(&input.file, schema.fields.fields(), options)?;
        if input.format == Format::Arrow {
            typed::check_distinct(&input.file, &columns)?;
        }
        Ok(Self::new(input, FileLayout::Given(source, schema, columns)))
    }

    /// The error for columns that do not go with those of the others.
    pub fn misfit(&self, mut reason: Reason) -> ExtractError {
        if self.layout.sheet().is_some() {
            reason = reason
                .set("except-sheets", r#"except-sheets="…" leaves out a sheet of another kind"#);
        }
        ExtractError::file(&self.input.file, reason)
    }

    /// The rows of a table that has columns.
    pub fn rows(
        &self,
        most: usize,
        part: &FilePart,
        progress: &Arc<AtomicU64>,
    ) -> Result<ChunkReader<'_>, ExtractError> {
        Ok(match &self.layout {
            FileLayout::Csv(layout) => Box::new(
                layout
                    .cutter(
                        &self.input,
                        most,
                        if let FilePart::Rows(range) = part { Some(*range) } else { None },
                        progress,
                    )?
                    .map(|piece| Ok(ChunkContent::Csv(layout, piece?))),
            ),
            #[cfg(feature = "parquet")]
            FileLayout::Parquet(layout) => Box::new(
                layout
                    .reader(&self.input, &self.places, most, part, progress)?
                    .map(|rows| rows.map(ChunkContent::Parquet)),
            ),
            FileLayout::Given(source, schema, _) => {
                let mut wanted: Vec<usize> = self.places.iter().flatten().copied().collect();
                wanted.sort_unstable();
                wanted.dedup();
                // A source that passes through has no places.
                let some =
                    (!self.places.is_empty()).then(|| source.read_columns(&wanted, most)).flatten();
                let columns = Arc::new(match some {
                    Some(_) => GivenColumns {
                        schema: Arc::new(schema.fields.project(&wanted)?).into(),
                        places: self
                            .places
                            .iter()
                            .map(|&place| wanted.binary_search(&place?).ok())
                            .collect(),
                    },
                    None => GivenColumns {
                        schema: SourceSchema::clone(schema),
                        places: self.places.clone(),
                    },
                });
                let batches = some.unwrap_or_else(|| source.read(most));
                Box::new(
                    batches.map(move |pending| Ok(ChunkContent::Given(pending?, columns.clone()))),
                )
            }
            _ => unreachable!("other formats have a program"),
        })
    }

    /// `cells` are the columns that the program reads.
    pub fn records<'a>(
        &'a self,
        options: &'a SourceOptions,
        program: &'a Program,
        cells: &'a [OutputColumn],
        most: usize,
        progress: &'a Arc<AtomicU64>,
    ) -> Result<ChunkReader<'a>, ExtractError> {
        let (input, file) = (&self.input, &self.input.file);
        let boxed = |cutter: Box<dyn Iterator<Item = _> + Send + 'a>| -> ChunkReader<'a> {
            Box::new(cutter.map(|records: Result<_, _>| records.map(ChunkContent::Records)))
        };
        Ok(boxed(match &self.layout {
            FileLayout::Text => {
                let (mut reader, pages) = TextReader::open(input, options, program.unit, progress)?;
                Box::new(RecordChunker::new(program, file, most, pages, move |pages| {
                    reader.fill(pages)
                }))
            }
            #[cfg(feature = "pdf")]
            FileLayout::Pdf => {
                let (mut reader, mut pages) =
                    crate::pages::pdf::PdfReader::open(input, options, program.unit, progress)?;
                pages.keeps_layouts = program.finds_tables;
                Box::new(RecordChunker::new(program, file, most, pages, move |pages| {
                    reader.fill(pages)
                }))
            }
            FileLayout::Found(found) => {
                let fill =
                    found.reader(input, options, &self.places, progress, &self.skipped_rows)?;
                Box::new(RecordChunker::new(program, file, most, UnitList::default(), fill))
            }
            FileLayout::Tree(_) => {
                TreeReader::open(input, options, &program.each, &program.names, progress)?
                    .records(program, file, most)
            }
            #[cfg(feature = "workbook")]
            FileLayout::Sheet(sheet) => {
                let fill = sheet.reader(input, &self.places, progress, &self.skipped_rows)?;
                Box::new(RecordChunker::new(program, file, most, UnitList::default(), fill))
            }
            layout => {
                let is_text = |place: &Option<usize>| {
                    place.is_none_or(|place| layout.columns()[place].data_type().is_string())
                };
                let kinds: Vec<_> = self
                    .places
                    .iter()
                    .map(|place| if is_text(place) { StoredType::Text } else { StoredType::Plain })
                    .collect();
                let mut reader = self.rows(ROWS_AT_ONCE, &FilePart::Whole, progress)?;
                Box::new(RecordChunker::new(
                    program,
                    file,
                    most,
                    UnitList::default(),
                    move |units| {
                        let Some(content) = reader.next() else { return Ok(false) };
                        let parsed = self.parse(content?, cells, false)?;

                        rows::push_batch(&parsed.batch, &kinds, units);
                        Ok(true)
                    },
                ))
            }
        }))
    }

    pub fn parse(
        &self,
        content: ChunkContent,
        outputs: &[OutputColumn],
        is_traced: bool,
    ) -> Result<ParsedChunk, ExtractError> {
        match content {
            ChunkContent::Csv(layout, piece) => {
                layout.parse(piece, &self.input.file, outputs, &self.places, &self.skipped_rows)
            }
            #[cfg(feature = "parquet")]
            ChunkContent::Parquet(rows) => rows.parse(&self.input.file, outputs),
            ChunkContent::Given(pending, columns) => {
                let given = pending()?.checked(&columns.schema)?;
                let mut parsed = typed::fields(given.batch, outputs, &columns.places)?;
                // What the source has seen of its own columns must not be taken for that of the outputs.
                let renumbered = |seen: FormatEvidence| FormatEvidence {
                    slot: outputs.len() + seen.slot,
                    ..seen
                };
                parsed.evidence.extend(given.evidence.into_iter().map(renumbered));
                Ok(parsed)
            }
            ChunkContent::Records(records) => {
                Ok(records.run(self.layout.point_may_group(), is_traced)?.0)
            }
        }
    }
}
