//! A set of files read as one table.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use siftload_core::Batch;
use siftload_core::value::Marks;

use crate::columns::{self, Output};
use crate::files::{self, InputFile};
use crate::{ExtractError, FieldInput, Format, Sighting, SourceOptions, csv};

/// A set of files whose headers have been read, so that their columns are known.
#[derive(Debug)]
pub struct Source {
    options: SourceOptions,
    tables: Vec<Table>,
    outputs: Vec<Output>,
    schema: SchemaRef,
    missing_fields: Vec<usize>,
    progress: Arc<AtomicU64>,
}

#[derive(Debug)]
struct Table {
    input: InputFile,
    layout: Layout,
    /// For each output, its place among the layout's columns.
    places: Vec<Option<usize>>,
}

#[derive(Debug)]
enum Layout {
    Csv(csv::Layout),
    #[cfg(feature = "parquet")]
    Parquet(crate::parquet::Layout),
}

impl Layout {
    fn read(
        input: &InputFile,
        options: &SourceOptions,
        expected: &[&str],
    ) -> Result<Self, ExtractError> {
        match input.format {
            Format::Csv => csv::Layout::read(input, options, expected).map(Self::Csv),
            #[cfg(feature = "parquet")]
            Format::Parquet => crate::parquet::Layout::read(input).map(Self::Parquet),
            #[cfg(not(feature = "parquet"))]
            Format::Parquet => Err(ExtractError::file(&input.file, "this build reads no Parquet")),
        }
    }

    fn columns(&self) -> &[FieldRef] {
        match self {
            Self::Csv(layout) => &layout.columns,
            #[cfg(feature = "parquet")]
            Self::Parquet(layout) => &layout.columns,
        }
    }
}

impl Source {
    /// Finds the files and reads their headers.
    pub fn open(options: SourceOptions) -> Result<Self, ExtractError> {
        let declared = options.fields.iter().filter_map(|field| match &field.input {
            FieldInput::Column(name) => Some(name),
            FieldInput::Constant => None,
        });
        let expected: Vec<&str> = declared.chain(&options.expected).map(String::as_str).collect();
        let mut tables = Vec::new();
        for input in files::find(&options)? {
            tables.push(Table {
                layout: Layout::read(&input, &options, &expected)?,
                input,
                places: Vec::new(),
            });
        }
        let headers: Vec<_> = tables.iter().map(|table| table.layout.columns()).collect();
        let (outputs, missing_fields) = columns::outputs(&options, &headers);
        for Table { input, layout, places } in &mut tables {
            *places = columns::align(
                &outputs,
                &input.file,
                layout.columns(),
                options.missing_columns_null,
            )?;
        }
        let fields =
            outputs.iter().map(|output| Field::new(&output.name, output.data_type.clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Ok(Self { options, tables, outputs, schema, missing_fields, progress: Arc::default() })
    }

    /// The columns of the batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// How numbers are written in a column of the [`schema`](Self::schema) that is left as text.
    pub fn marks(&self, column: usize) -> Marks {
        let may_group = |table: &Table| matches!(&table.layout, Layout::Csv(layout) if layout.point_may_group());
        Marks {
            decimal: self.outputs[column].format.decimal,
            point_may_group: self.tables.iter().any(may_group),
        }
    }

    /// The names in the first file's header.
    pub fn header(&self) -> impl Iterator<Item = &str> {
        self.tables[0].layout.columns().iter().map(|column| column.name().as_str())
    }

    /// The places of the declared fields whose column no file has. A source with any gives an
    /// error in place of its chunks.
    pub fn missing_fields(&self) -> &[usize] {
        &self.missing_fields
    }

    /// The files, in the order they are read.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.tables.iter().map(|table| table.input.path.as_path())
    }

    /// What was decided about the files that their user may want to know.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.tables.iter().flat_map(|table| {
            let notes = match &table.layout {
                Layout::Csv(layout) => layout.notes.as_slice(),
                #[cfg(feature = "parquet")]
                Layout::Parquet(_) => &[],
            };
            notes.iter().map(|note| format!("{}: {note}", table.input.file.name))
        })
    }

    /// The bytes read so far, and the bytes in all, as they are on disk.
    pub fn progress(&self) -> (u64, u64) {
        (
            self.progress.load(Ordering::Relaxed),
            self.tables.iter().map(|table| table.input.size).sum(),
        )
    }

    /// Reads the files in chunks of at most `rows` rows.
    pub fn chunks(&self, rows: usize) -> Chunks<'_> {
        Chunks { source: self, rows: rows.max(1), tables: self.tables.iter(), reader: None }
    }

    fn reader<'a>(&'a self, table: &'a Table, rows: usize) -> Result<Reader<'a>, ExtractError> {
        if let Some(&field) = self.missing_fields.first() {
            let name = siftload_core::Quoted(&self.options.fields[field].name);
            return Err(ExtractError::file(
                &table.input.file,
                format!("it has no column for the field {name}"),
            ));
        }
        let chunk = move |content| Chunk { source: self, table, content };
        Ok(match &table.layout {
            Layout::Csv(layout) => {
                let cutter = layout.cutter(&table.input, rows, &self.progress)?;
                Box::new(cutter.map(move |piece| Ok(chunk(Content::Csv(layout, piece?)))))
            }
            #[cfg(feature = "parquet")]
            Layout::Parquet(layout) => {
                let reader = layout.reader(&table.input, &table.places, rows, &self.progress)?;
                Box::new(reader.map(move |rows| Ok(chunk(Content::Parquet(rows?)))))
            }
        })
    }
}

type Reader<'a> = Box<dyn Iterator<Item = Result<Chunk<'a>, ExtractError>> + Send + 'a>;

/// The chunks of a [`Source`], in order. It ends after its first error.
pub struct Chunks<'a> {
    source: &'a Source,
    rows: usize,
    tables: std::slice::Iter<'a, Table>,
    reader: Option<Reader<'a>>,
}

impl<'a> Iterator for Chunks<'a> {
    type Item = Result<Chunk<'a>, ExtractError>;

    fn next(&mut self) -> Option<Self::Item> {
        let error = loop {
            match self.reader.as_mut().and_then(Iterator::next) {
                Some(Ok(chunk)) => return Some(Ok(chunk)),
                Some(Err(error)) => break error,
                None => match self.source.reader(self.tables.next()?, self.rows) {
                    Ok(reader) => self.reader = Some(reader),
                    Err(error) => break error,
                },
            }
        };
        (self.tables, self.reader) = Default::default();
        Some(Err(error))
    }
}

/// Whole rows of one file, read but not yet parsed.
#[derive(Debug)]
pub struct Chunk<'a> {
    source: &'a Source,
    table: &'a Table,
    content: Content<'a>,
}

#[derive(Debug)]
enum Content<'a> {
    Csv(&'a csv::Layout, csv::Piece),
    #[cfg(feature = "parquet")]
    Parquet(crate::parquet::Rows),
}

/// A parsed chunk.
#[derive(Debug)]
pub struct Parsed {
    /// The rows, with an error for each that could not be read.
    pub batch: Batch,
    /// For [`Conventions::check`](crate::Conventions::check), which needs the batches in order.
    pub sightings: Vec<Sighting>,
    /// The rows left out because they repeat the header, or are totals that are to be skipped.
    pub skipped_rows: u64,
}

impl Chunk<'_> {
    /// Splits the rows into cells and gives them their types.
    pub fn parse(self) -> Result<Parsed, ExtractError> {
        let (file, outputs, places) =
            (&self.table.input.file, &self.source.outputs, &self.table.places);
        match self.content {
            Content::Csv(layout, piece) => layout.parse(piece, file, outputs, places),
            #[cfg(feature = "parquet")]
            Content::Parquet(rows) => rows.parse(file, outputs),
        }
    }
}
