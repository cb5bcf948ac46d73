//! Reads a source: cut in order, and parsed on any thread.

use std::path::Path;

use siftload_core::source::SourceBatch;
use siftload_core::{Batch, Quoted};

use crate::blanks::FillDown;
use crate::table::{ChunkContent, ChunkReader, FileLayout, FileTable};
use crate::{Absence, ExtractError, FilePart, FormatEvidence, Source, Trace};

impl Source {
    /// Reads the files in chunks of at most `rows` records.
    pub fn chunks(&self, rows: usize) -> Chunks<'_> {
        Chunks {
            source: self,
            rows: rows.max(1),
            tables: self.tables.iter(),
            reader: None,
            fills: Vec::new(),
            part: FilePart::Whole,
            is_traced: false,
        }
    }

    /// The same for one of its [files](Self::paths).
    pub fn chunks_of(&self, path: &Path, rows: usize) -> Chunks<'_> {
        Chunks { tables: self.tables_at(path).iter(), ..self.chunks(rows) }
    }

    fn reader<'a>(
        &'a self,
        table: &'a FileTable,
        rows: usize,
        part: &FilePart,
    ) -> Result<ChunkReader<'a>, ExtractError> {
        if matches!(table.layout, FileLayout::Unread) {
            return Ok(Box::new(std::iter::empty()));
        } else if let Some(&field) = self.missing_fields.first() {
            let name = Quoted(&self.options.fields[field].name);
            return Err(ExtractError::file(
                &table.input.file,
                format!("it has no column for the field {name}"),
            ));
        }
        match &self.program {
            Some(program) => {
                table.records(&self.options, program, &self.outputs, rows, &self.bytes_read)
            }
            None => table.rows(rows, part, &self.bytes_read),
        }
    }
}

/// The chunks of a [`Source`], in order. It ends after its first error.
pub struct Chunks<'a> {
    source: &'a Source,
    rows: usize,
    tables: std::slice::Iter<'a, FileTable>,
    reader: Option<(&'a FileTable, ChunkReader<'a>)>,
    fills: Vec<FillDown<'a>>,
    part: FilePart,
    is_traced: bool,
}

impl<'a> Chunks<'a> {
    /// Makes each chunk give its [`traces`](ParsedChunk::traces).
    pub fn traced(self) -> Self {
        Self { is_traced: true, ..self }
    }

    pub(crate) fn within(self, part: FilePart) -> Self {
        Self { part, ..self }
    }

    fn chunk(
        &mut self,
        table: &'a FileTable,
        content: ChunkContent<'a>,
    ) -> Result<Chunk<'a>, ExtractError> {
        let (source, is_traced) = (self.source, self.is_traced);
        let mut state = match content {
            // What follows such a record must not be read, so the steps cannot wait.
            ChunkContent::Records(records)
                if source.program.as_ref().is_some_and(|program| program.stops_mapping) =>
            {
                let (parsed, ends_file) = records.run(table.layout.point_may_group(), is_traced)?;
                self.reader.take_if(|_| ends_file);
                State::Parsed(parsed)
            }
            // Nor can values that the next chunk needs.
            content if !self.fills.is_empty() => {
                State::Parsed(table.parse(content, &source.outputs, is_traced)?)
            }
            content => State::Read(content),
        };
        if let State::Parsed(parsed) = &mut state {
            self.fills
                .iter_mut()
                .try_for_each(|fill| fill.apply(parsed, table.layout.non_records()))?;
        }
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
                break table
                    .input
                    .check()
                    .and(content)
                    .and_then(|content| self.chunk(table, content));
            }
            if let Some(Err(error)) = self.reader.take().map(|(table, _)| table.input.check()) {
                break Err(error);
            }
            let table = self.tables.next()?;
            match self.source.reader(table, self.rows, &self.part) {
                Ok(reader) => {
                    (self.reader, self.fills) = (Some((table, reader)), self.source.fills_down())
                }
                Err(error) => break table.input.check().and(Err(error)),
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
    table: &'a FileTable,
    state: State<'a>,
    is_traced: bool,
}

enum State<'a> {
    Read(ChunkContent<'a>),
    Parsed(ParsedChunk),
}

/// The records of a [`Chunk`], with their errors.
#[derive(Debug)]
pub struct ParsedChunk {
    /// The records, with an error for each that could not be read.
    pub batch: Batch,
    /// For [`Conventions::check`](crate::Conventions::check), which needs the batches in order.
    pub evidence: Vec<FormatEvidence>,
    /// The columns that some records lack, if the source [tracks](crate::SourceOptions::tracks_absence) that.
    pub absences: Vec<(usize, Absence)>,
    /// In text and PDF, the page on which each record starts.
    pub pages: Vec<u64>,
    /// What each step did, if the chunks are [traced](Chunks::traced).
    pub traces: Vec<Trace>,
    /// The rejected rows whose values were not read, in order.
    pub(crate) unread: Vec<usize>,
}

impl From<Batch> for ParsedChunk {
    fn from(batch: Batch) -> Self {
        let (evidence, absences, pages, traces, unread) = Default::default();
        Self { batch, evidence, absences, pages, traces, unread }
    }
}

impl From<ParsedChunk> for SourceBatch {
    fn from(ParsedChunk { batch, evidence, absences, .. }: ParsedChunk) -> Self {
        Self { batch, evidence, absences }
    }
}

impl Chunk<'_> {
    /// Finds the values of the records and gives them their types.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read on from here. A fault of one record is in the batch
    /// instead.
    pub fn parse(self) -> Result<ParsedChunk, ExtractError> {
        let mut parsed = match self.state {
            State::Read(ChunkContent::Given(pending, columns)) if self.source.given.is_some() => {
                let SourceBatch { batch, evidence, absences } =
                    pending()?.checked(&columns.schema)?;
                return Ok(ParsedChunk { evidence, absences, ..batch.into() });
            }
            State::Read(content) => {
                self.table.parse(content, &self.source.outputs, self.is_traced)?
            }
            State::Parsed(parsed) => parsed,
        };
        let Source { options, .. } = self.source;
        if !options.provenance.is_empty() {
            let (mut columns, at) = (parsed.batch.columns().to_vec(), self.source.own_fields());
            let added = options.provenance.iter().map(|(kind, _)| {
                kind.column(options, self.table, parsed.batch.origins(), &parsed.pages)
            });
            columns.splice(at..at, added);
            parsed.batch = parsed.batch.with_columns(columns);
            let moved = parsed.absences.iter_mut().filter(|(column, _)| *column >= at);
            moved.for_each(|(column, _)| *column += options.provenance.len());
        }
        self.source.check_required(&mut parsed);
        if options.tracks_absence {
            Source::mark_absences(self.table, &mut parsed);
        }
        Ok(parsed)
    }
}
