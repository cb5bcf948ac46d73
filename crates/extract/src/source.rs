//! A set of files read as one table.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::datatypes::{Field, Schema, SchemaRef};
use siftload_core::value::{DecimalMark, Marks};
use siftload_core::{Batch, Quoted, unnest};

use crate::bags::{self, BagReader};
use crate::columns::{self, Output};
use crate::steps::Program;
use crate::table::{Content, Counters, Layout, Reader, Table};
use crate::{ExtractError, FieldOptions, Format, Sighting, SourceOptions, Trace, files, plan};

/// A set of files whose headers have been read, so that their columns are known.
#[derive(Debug)]
pub struct Source {
    options: SourceOptions,
    tables: Vec<Table>,
    /// The columns of the batches or, with a program, those that it reads.
    outputs: Vec<Output>,
    program: Option<Program>,
    schema: SchemaRef,
    details: Vec<Detail>,
    missing_fields: Vec<usize>,
    counters: Counters,
}

/// A detail table. Each of its columns in a batch is a list, within a list for each detail above it.
#[derive(Debug, Clone)]
pub struct Detail {
    /// Its name after those of the details above it, as in `items.taxes`.
    pub path: String,
    /// The column that numbers its rows from 1 within their parent. Its fields follow that.
    pub positions: usize,
    /// Its fields, with the types of single values.
    pub schema: SchemaRef,
}

fn schema_of<'a>(outputs: impl Iterator<Item = &'a Output>) -> SchemaRef {
    Arc::new(Schema::new(Vec::from_iter(
        outputs.map(|output| Field::new(&output.name, output.data_type.clone(), true)),
    )))
}

impl Source {
    /// Finds the files, reads their headers, and checks the steps.
    pub fn open(options: SourceOptions) -> Result<Self, ExtractError> {
        let named =
            options.expected.iter().map(String::as_str).filter(|_| !options.steps.extracts());
        let declared = options.fields.iter().filter_map(FieldOptions::column);
        let expected = Vec::from_iter(declared.chain(options.steps.columns()).chain(named));
        let mut tables = Vec::new();
        match &options.bags {
            Some(bags) => tables = Table::open_bags(&options, bags)?,
            None => files::find(&options)?.into_iter().try_for_each(|input| {
                Table::open(input, &options, &expected).map(|own| tables.extend(own))
            })?,
        }
        let (outputs, program, details, missing_fields, counters) = Default::default();
        let schema = Schema::empty().into();
        let mut source =
            Self { options, tables, outputs, program, schema, details, missing_fields, counters };
        source.arrange(&HashMap::new())?;
        let line_counts = source.count_lines()?;
        if !line_counts.is_empty() {
            source.arrange(&line_counts)?;
            source.counters = Counters::default();
        }
        Ok(source)
    }

    /// Decides the columns, and finds them in each table.
    fn arrange(&mut self, line_counts: &HashMap<String, usize>) -> Result<(), ExtractError> {
        if let Some(Layout::Bags(columns)) = self.tables.first().map(|table| &table.layout) {
            self.schema = Schema::new(columns.to_vec()).into();
            return Ok(());
        } else if plan::is_needed(&self.options, &self.tables) {
            let program = plan::compile(&self.options, &mut self.tables, line_counts)?;
            self.outputs = plan::cells(&self.options, &self.tables, &program)?;
            let schema = |table: usize| {
                schema_of(
                    program.tables[table].fields.iter().map(|&field| &program.fields[field].output),
                )
            };
            let mut next = program.tables[0].fields.len();
            let detail = |table: usize| {
                let positions = next;
                next += 1 + program.tables[table].fields.len();
                Detail {
                    path: program.tables[table].name.clone(),
                    positions,
                    schema: schema(table),
                }
            };
            (self.schema, self.details) =
                (schema(0), (1..program.tables.len()).map(detail).collect());
            self.program = Some(program);
        } else {
            let headers: Vec<_> = self.tables.iter().map(|table| table.layout.columns()).collect();
            (self.outputs, self.missing_fields) = columns::outputs(&self.options, &headers);
            self.schema = schema_of(self.outputs.iter());
        }
        for Table { input, layout, places } in &mut self.tables {
            *places = columns::align(
                &self.outputs,
                &input.file,
                layout.columns(),
                self.options.missing_columns_null,
            )?;
        }
        Ok(())
    }

    /// The field in each column of a batch; a detail's positions have none.
    fn fields(&self) -> impl Iterator<Item = Option<(String, &crate::steps::Field)>> {
        self.program.iter().flat_map(|program| {
            let field = move |&field: &usize| {
                let field = &program.fields[field];
                Some((program.qualified(field.table, &field.output.name), field))
            };
            program
                .tables
                .iter()
                .flat_map(move |table| [None].into_iter().chain(table.fields.iter().map(field)))
                .skip(1)
        })
    }

    /// Reads everything once, if that is the only way to know how many fields a split makes.
    fn count_lines(&self) -> Result<HashMap<String, usize>, ExtractError> {
        let counted = self.fields().enumerate().filter_map(|(column, field)| {
            field.filter(|(_, field)| field.counts_lines).map(|(name, _)| (column, name, 1))
        });
        let mut counted = Vec::from_iter(counted);
        for chunk in self.chunks(usize::MAX).take(if counted.is_empty() { 0 } else { usize::MAX }) {
            let batch = chunk?.parse()?.batch;
            for (column, _, most) in &mut counted {
                let (mut offsets, mut items) = unnest(&batch.columns()[*column]);
                while items.data_type().is_nested() {
                    (offsets, items) = unnest(&items);
                }
                *most = offsets.lengths().fold(*most, usize::max);
            }
        }
        Ok(counted.into_iter().map(|(_, name, most)| (name, most)).collect())
    }

    /// The fields of the records, which are the first columns of the batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The detail tables. Each comes after its parent.
    pub fn details(&self) -> &[Detail] {
        &self.details
    }

    /// How numbers are written in a column of the batches that is left as text.
    pub fn marks(&self, column: usize) -> Marks {
        let decimal = match self.fields().nth(column) {
            Some(field) => field.and_then(|(_, field)| field.output.format.decimal),
            None => self.outputs[column].format.decimal,
        };
        // The numbers that these store have a point, beside text that has a comma.
        let is_mixed = |format| {
            decimal == Some(DecimalMark::Comma)
                && matches!(format, Format::Workbook | Format::Json | Format::JsonLines)
        };
        if self.tables.iter().any(|table| is_mixed(table.input.format)) {
            return Marks { decimal: None, point_may_group: true };
        }
        Marks {
            decimal,
            point_may_group: self.tables.iter().any(|table| table.layout.point_may_group()),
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
        self.tables
            .chunk_by(|a, b| a.input.path == b.input.path)
            .map(|tables| tables[0].input.path.as_path())
    }

    /// What was decided about the files that their user may want to know.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.tables.iter().flat_map(|table| {
            table.layout.notes().iter().map(|note| format!("{}: {note}", table.input.file.name))
        })
    }

    /// The same for what only reading them shows.
    pub fn closing_notes(&self) -> Vec<String> {
        let from = &self.options.from;
        let is_located = self.options.steps.extracts()
            || self.options.fields.iter().any(|field| field.column().is_none());
        let unseen = self
            .fields()
            .flatten()
            .filter(|(_, field)| is_located && !field.is_seen.load(Ordering::Relaxed));
        let unseen = Vec::from_iter(unseen.map(|(name, _)| Quoted(&name).to_string()));
        let empty = (!unseen.is_empty()).then(|| format!("{from}: no record had a value for {}; `siftload preview --trace` shows what the steps read", unseen.join(", ")));
        let skipped =
            Some(self.counters.skipped_rows.load(Ordering::Relaxed)).filter(|&rows| rows > 0);
        let absent = self
            .tables
            .is_empty()
            .then(|| format!("{from}: there is no such file, so it gave no records"));
        empty
            .into_iter()
            .chain(absent)
            .chain(
                skipped.map(|rows| {
                    format!("{from}: rows skipped as repeated headers or totals: {rows}")
                }),
            )
            .collect()
    }

    /// The bytes read so far, and the bytes in all, as they are on disk.
    pub fn progress(&self) -> (u64, u64) {
        (
            self.counters.bytes.load(Ordering::Relaxed),
            self.tables.iter().map(|table| table.input.size).sum(),
        )
    }

    /// Reads the files in chunks of at most `rows` records.
    pub fn chunks(&self, rows: usize) -> Chunks<'_> {
        Chunks {
            source: self,
            rows: rows.max(1),
            tables: self.tables.iter(),
            reader: None,
            is_traced: false,
        }
    }

    fn reader<'a>(&'a self, table: &'a Table, rows: usize) -> Result<Reader<'a>, ExtractError> {
        if let Some(&field) = self.missing_fields.first() {
            let name = Quoted(&self.options.fields[field].name);
            return Err(ExtractError::file(
                &table.input.file,
                format!("it has no column for the field {name}"),
            ));
        }
        if let (Layout::Bags(columns), Some(bags)) = (&table.layout, &self.options.bags) {
            let mut reader =
                BagReader::open(&table.input, &self.options, bags, &self.counters.bytes)?;
            let batches = std::iter::from_fn(move || reader.batch(columns, rows).transpose());
            return Ok(Box::new(batches.map(|batch| Ok(Content::Batch(batch?.into())))));
        }
        match &self.program {
            Some(program) => {
                table.records(&self.options, program, &self.outputs, rows, &self.counters)
            }
            None => table.rows(rows, &self.counters),
        }
    }
}

/// The chunks of a [`Source`], in order. It ends after its first error.
pub struct Chunks<'a> {
    source: &'a Source,
    rows: usize,
    tables: std::slice::Iter<'a, Table>,
    reader: Option<(&'a Table, Reader<'a>)>,
    is_traced: bool,
}

impl<'a> Chunks<'a> {
    /// Makes each chunk give its [`traces`](Parsed::traces).
    pub fn traced(self) -> Self {
        Self { is_traced: true, ..self }
    }

    fn chunk(&mut self, table: &'a Table, content: Content<'a>) -> Result<Chunk<'a>, ExtractError> {
        let (source, is_traced) = (self.source, self.is_traced);
        let state = match content {
            // What follows such a record must not be read, so the steps cannot wait.
            Content::Records(records)
                if source.program.as_ref().is_some_and(|program| program.stops_mapping) =>
            {
                let (parsed, ends_file) = records.run(table.layout.point_may_group(), is_traced)?;
                self.reader.take_if(|_| ends_file);
                State::Parsed(parsed)
            }
            content => State::Read(content),
        };
        Ok(Chunk { source, table, state, is_traced })
    }
}

impl<'a> Iterator for Chunks<'a> {
    type Item = Result<Chunk<'a>, ExtractError>;

    fn next(&mut self) -> Option<Self::Item> {
        let outcome = loop {
            if let Some((table, content)) =
                self.reader.as_mut().and_then(|(table, reader)| Some((*table, reader.next()?)))
            {
                break content.and_then(|content| self.chunk(table, content));
            }
            self.reader = None;
            let table = self.tables.next()?;
            match self.source.reader(table, self.rows) {
                Ok(reader) => self.reader = Some((table, reader)),
                Err(error) => break Err(error),
            }
        };
        if outcome.is_err() {
            (self.tables, self.reader) = Default::default();
        }
        Some(outcome)
    }
}

/// Whole records of one file, read but not yet parsed.
pub struct Chunk<'a> {
    source: &'a Source,
    table: &'a Table,
    state: State<'a>,
    is_traced: bool,
}

enum State<'a> {
    Read(Content<'a>),
    Parsed(Parsed),
}

/// A parsed chunk.
#[derive(Debug)]
pub struct Parsed {
    /// The records, with an error for each that could not be read.
    pub batch: Batch,
    /// For [`Conventions::check`](crate::Conventions::check), which needs the batches in order.
    pub sightings: Vec<Sighting>,
    /// The rows left out because they repeat the header, or are totals that are to be skipped.
    pub skipped_rows: u64,
    /// What each step did, if the chunks are [traced](Chunks::traced).
    pub traces: Vec<Trace>,
}

impl From<Batch> for Parsed {
    fn from(batch: Batch) -> Self {
        Self { batch, sightings: Vec::new(), skipped_rows: 0, traces: Vec::new() }
    }
}

impl Chunk<'_> {
    /// Finds the values of the records and gives them their types.
    pub fn parse(self) -> Result<Parsed, ExtractError> {
        let mut parsed = match self.state {
            State::Read(content) => {
                self.table.parse(content, &self.source.outputs, self.is_traced)?
            }
            State::Parsed(parsed) => parsed,
        };
        if self.source.options.bags.as_ref().is_some_and(|bags| bags.keeps_empty) {
            bags::keep_empty(&mut parsed.batch, &self.table.places);
        }
        Ok(parsed)
    }
}
