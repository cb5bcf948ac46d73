//! A set of files read as one table.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use siftload_commit::place;

use siftload_core::source::{Detail, PendingBatches, RecordSource, SourceSchema, in_turn};
use siftload_core::value::{DecimalMark, NumberMarks};
use siftload_core::{Quoted, flow, unnest};

use crate::columns::{self, OutputColumn};
use crate::related::{check_related, check_strangers, is_odd_sheet, is_stranger, stranger_error};
use crate::steps::Program;
use crate::table::{FileLayout, FileTable};
use crate::typed::check_distinct;
use crate::{
    ExtractError, FieldOptions, FilePart, Format, InputFile, SourceOptions, TableHead, files, plan,
};

/// A set of files whose headers have been read, so that their columns are known.
#[derive(Debug)]
pub struct Source {
    pub(crate) options: SourceOptions,
    pub(crate) tables: Vec<FileTable>,
    /// Those of each file.
    pub(crate) tables_of: HashMap<PathBuf, Range<usize>>,
    /// The columns of the batches or, with a program, those that it reads.
    pub(crate) outputs: Vec<OutputColumn>,
    pub(crate) program: Option<Program>,
    schema: SchemaRef,
    details: Vec<Detail>,
    pub(crate) missing_fields: Vec<usize>,
    pub(crate) bytes_read: Arc<AtomicU64>,
    /// The size of all its files.
    bytes: u64,
    pub(crate) counts_first: bool,
    /// The columns of a source whose batches pass through.
    pub(crate) given: Option<SourceSchema>,
}

fn schema_of<'a>(outputs: impl Iterator<Item = &'a OutputColumn>) -> SchemaRef {
    Arc::new(Schema::new(
        outputs
            .map(|output| Field::new(&output.name, output.data_type.clone(), true))
            .collect::<Vec<_>>(),
    ))
}

impl Source {
    /// Finds the files, reads their headers, and checks the steps.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be opened, if its layout is in doubt, or if the steps are wrong.
    pub fn open(mut options: SourceOptions) -> Result<Self, ExtractError> {
        options.missing_columns_null |= options.is_unread();
        let named =
            options.expected.iter().map(String::as_str).filter(|_| !options.steps.extracts());
        let declared = options.fields.iter().filter_map(FieldOptions::column);
        let aliases = options.all_fields().flat_map(|field| &field.aliases).map(String::as_str);
        let expected: Vec<_> =
            declared.chain(options.steps.columns()).chain(named).chain(aliases).collect();
        let open = |input: &InputFile| {
            let opened = FileTable::open(input.clone(), &options, &expected);
            input.check().and(opened)
        };
        let inputs = files::find(&options)?;
        let opened = match inputs.iter().any(|input| input.object.is_some()) {
            true => place::each(&inputs, true, open),
            false => flow::each(&inputs, open),
        };
        let tables =
            opened.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
        let source = Self::of_tables(options, tables, None);
        inputs.iter().try_for_each(InputFile::check).and(source)
    }

    /// Reads another kind of source as a file of typed columns is read, so that `options` can rename,
    /// type and add fields. One with detail tables can only be taken [as it is](Self::as_given).
    ///
    /// # Errors
    ///
    /// Fails if the steps are wrong, or if there are both fields and detail tables.
    pub fn wrapping(
        source: Arc<dyn RecordSource>,
        options: SourceOptions,
    ) -> Result<Self, ExtractError> {
        let tables = vec![FileTable::given(&options, source.clone())?];
        check_distinct(&tables[0].input.file, tables[0].layout.columns())?;
        match (
            source.describe().details.is_empty(),
            options.fields.is_empty() && options.provenance.is_empty() && !options.steps.is_set(),
        ) {
            (true, _) => Self::of_tables(options, tables, None),
            (_, true) => Self::as_given(source, options),
            _ => Err(ExtractError::file(
                &tables[0].input.file,
                "it has detail tables, so it takes no fields or steps",
            )),
        }
    }

    /// Passes the batches of another kind of source through. `options` only give its name.
    ///
    /// # Errors
    ///
    /// Fails if the source's columns do not suit the options.
    pub fn as_given(
        source: Arc<dyn RecordSource>,
        options: SourceOptions,
    ) -> Result<Self, ExtractError> {
        let tables = vec![FileTable::given(&options, source.clone())?];
        Self::of_tables(options, tables, Some(source.describe()))
    }

    fn of_tables(
        options: SourceOptions,
        tables: Vec<FileTable>,
        given: Option<SourceSchema>,
    ) -> Result<Self, ExtractError> {
        check_related(&tables, &options)?;
        let (tables_of, outputs, program, details, missing_fields, bytes_read) = Default::default();
        let schema = Schema::empty().into();
        let mut source = Self {
            options,
            tables,
            tables_of,
            outputs,
            program,
            schema,
            details,
            missing_fields,
            bytes_read,
            bytes: 0,
            counts_first: false,
            given,
        };
        source.select(|_| true);
        source.arrange(&HashMap::new())?;
        // The members of XML and JSON are known only now.
        if source.options.columns_may_vary {
            check_strangers(&source.tables, &source.options)?;
        }
        let line_counts = source.count_lines()?;
        if !line_counts.is_empty() {
            source.arrange(&line_counts)?;
            (source.bytes_read, source.counts_first) = (Arc::default(), true);
            source.tables.iter_mut().for_each(|table| table.skipped_rows = AtomicU64::new(0));
        }
        Ok(source)
    }

    /// Decides the columns, and finds them in each table.
    fn arrange(&mut self, line_counts: &HashMap<String, usize>) -> Result<(), ExtractError> {
        if let Some(given) = &self.given {
            (self.schema, self.details) = (given.fields.clone(), given.details.clone());
            return Ok(());
        } else if plan::is_needed(&self.options, &self.tables) {
            let mut program = plan::compile(&self.options, &mut self.tables, line_counts)?;
            program.track_absence(&self.options);
            self.outputs = plan::cells(&self.options, &self.tables, &program)?;
            let schema = |table: usize| {
                schema_of(
                    program.tables[table].fields.iter().map(|&field| &program.fields[field].output),
                )
            };
            let mut next = program.tables[0].fields.len() + self.options.provenance.len();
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
            let is_typed = self
                .tables
                .iter()
                .any(|table| matches!(table.input.format, Format::Parquet | Format::Arrow));
            let data_type = if is_typed { DataType::Null } else { DataType::Utf8 };
            let known = self
                .options
                .known_columns
                .iter()
                .map(|name| Field::new(name, data_type.clone(), true).into());
            let known: Vec<_> = known.collect();
            let headers: Vec<_> = self
                .tables
                .iter()
                .map(|table| table.layout.columns())
                .chain([&known[..]])
                .collect();
            (self.outputs, self.missing_fields) = columns::outputs(&self.options, &headers);
            self.schema = schema_of(self.outputs.iter());
        }
        let added = self
            .options
            .provenance
            .iter()
            .map(|(kind, name)| Field::new(name, kind.data_type(&self.options), true).into());
        self.schema =
            Schema::new(self.schema.fields().iter().cloned().chain(added).collect::<Vec<_>>())
                .into();
        // A field that no file has a column for is reported where it is declared.
        let is_reported = !self.missing_fields.is_empty();
        for number in 0..self.tables.len() {
            let table = &self.tables[number];
            let may_lack = |column: &str| is_reported || self.options.may_lack(column);
            let places = columns::align(&self.outputs, table, may_lack)?;
            let lacking = if places.contains(&None) { self.lacking_in(table) } else { Vec::new() };
            (self.tables[number].places, self.tables[number].lacking) = (places, lacking);
        }
        Ok(())
    }

    /// The records' fields, less those of their provenance.
    pub(crate) fn own_fields(&self) -> usize {
        self.schema.fields().len() - self.options.provenance.len()
    }

    /// The field in each column of a batch. Provenance and a detail's positions have none.
    pub(crate) fn fields(
        &self,
    ) -> impl Iterator<Item = Option<(String, &crate::steps::ProgramField)>> {
        self.program.iter().flat_map(move |program| {
            let field = move |&field: &usize| {
                let field = &program.fields[field];
                Some((program.qualified(field.table, &field.output.name), field))
            };
            program.tables.iter().enumerate().flat_map(move |(number, table)| {
                let added = if number == 0 { self.options.provenance.len() } else { 0 };
                let positions = (number > 0).then_some(None);
                positions
                    .into_iter()
                    .chain(table.fields.iter().map(field))
                    .chain(std::iter::repeat_n(None, added))
            })
        })
    }

    /// Reads everything once, if that is the only way to know how many fields a split makes.
    fn count_lines(&self) -> Result<HashMap<String, usize>, ExtractError> {
        let counted = self.fields().enumerate().filter_map(|(column, field)| {
            field.filter(|(_, field)| field.counts_lines).map(|(name, _)| (column, name, 1))
        });
        let mut counted: Vec<_> = counted.collect();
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

    /// What it was opened with.
    pub fn options(&self) -> &SourceOptions {
        &self.options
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
    pub fn marks(&self, column: usize) -> NumberMarks {
        let decimal = match self.fields().nth(column) {
            Some(field) => field.and_then(|(_, field)| field.output.format.decimal),
            None => self.outputs.get(column).and_then(|output| output.format.decimal),
        };
        // The numbers that these store have a point, beside text that has a comma.
        let has_stored_values = self.tables.iter().any(|table| {
            matches!(table.input.format, Format::Workbook | Format::Json | Format::JsonLines)
        });
        let is_mixed = has_stored_values && decimal == Some(DecimalMark::Comma);
        NumberMarks {
            decimal: decimal.filter(|_| !is_mixed),
            point_may_group: is_mixed
                || self.tables.iter().any(|table| table.layout.point_may_group()),
            has_stored_values,
        }
    }

    /// The columns of the batches that only say where a record or a detail row is from.
    fn provenance_columns(&self) -> impl Iterator<Item = usize> {
        let of_details = self
            .fields()
            .enumerate()
            .filter(|(_, own)| own.as_ref().is_some_and(|(_, own)| own.is_provenance));
        (self.own_fields()..self.schema.fields().len()).chain(of_details.map(|(column, _)| column))
    }

    /// What stands at the top of the first file, if it is delimited text or a sheet.
    pub fn top(&self) -> Option<&TableHead> {
        Some(&self.tables.first()?.layout.named()?.top)
    }

    /// The names in the first file's header.
    pub fn header(&self) -> impl Iterator<Item = &str> {
        self.tables[0].layout.columns().iter().map(|column| column.name().as_str())
    }

    /// The names in the headers of all its files.
    pub fn headers(&self) -> impl Iterator<Item = &str> {
        self.tables
            .iter()
            .flat_map(|table| table.layout.columns())
            .map(|column| column.name().as_str())
    }

    /// The error for a file that has columns, and none that the pipeline uses. It is one only
    /// beside a file that has some.
    pub fn stranger(&self) -> Option<ExtractError> {
        self.tables
            .iter()
            .all(|table| is_stranger(table, &self.options))
            .then(|| stranger_error(&self.tables[0]))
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

    /// Whether it reads a pipe.
    pub fn is_pipe(&self) -> bool {
        self.tables.iter().any(|table| table.input.copy.is_some())
    }

    /// Keeps only some of its files. The columns stay as they are.
    pub fn select(&mut self, is_wanted: impl Fn(&Path) -> bool) {
        self.tables.retain(|table| is_wanted(&table.input.path));
        self.tables_of.clear();
        self.bytes = self.tables.iter().map(|table| table.input.size).sum();
        for (number, table) in self.tables.iter().enumerate() {
            self.tables_of.entry(table.input.path.clone()).or_insert(number..number).end += 1;
        }
    }

    /// Makes null of the columns that nothing uses, if another kind of source gives them and no
    /// rule of a field bears on them. That source then need not read them.
    pub fn read_only(&mut self, is_used: impl Fn(usize) -> bool) {
        let is_plain = self.program.is_none() && self.wrapped().is_some();
        for table in self.tables.iter_mut().filter(|_| is_plain) {
            for (column, (place, output)) in table.places.iter_mut().zip(&self.outputs).enumerate()
            {
                place.take_if(|_| {
                    !(is_used(column) || output.typed || output.is_required || output.fills_down)
                });
            }
        }
    }

    /// Starts to read one of its [files](Self::paths), as [`RecordSource::read`] does all.
    pub fn read_file(&self, path: &Path, rows: usize) -> PendingBatches<'_> {
        self.read_part(path, FilePart::Whole, rows)
    }

    /// Returns the bytes of one of its files. Records that a program gives count as a large one.
    pub fn size_of(&self, path: &Path) -> u64 {
        let tables = self.tables_at(path);
        self.wrapped()
            .map_or_else(|| tables.iter().map(|table| table.input.size).sum(), |_| u64::MAX)
    }

    fn wrapped(&self) -> Option<&dyn RecordSource> {
        let FileLayout::Given(source, ..) = &self.tables.first()?.layout else { return None };
        Some(source.as_ref()).filter(|_| self.tables[0].input.format != Format::Arrow)
    }

    /// What was decided about the files that their user may want to know.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let strangers = self.tables.iter().filter(|table| {
            is_odd_sheet(table, &self.options) && is_stranger(table, &self.options)
        });
        let strangers = strangers.map(|table| format!("{}: it has none of the columns that the pipeline uses; except-sheets leaves a sheet out", table.input.file.name));
        self.tables
            .iter()
            .flat_map(|table| {
                table
                    .layout
                    .named()
                    .into_iter()
                    .flat_map(|named| &named.notes)
                    .map(|note| format!("{}: {note}", table.input.file.name))
            })
            .chain(strangers)
    }
}

impl RecordSource for Source {
    fn describe(&self) -> SourceSchema {
        self.given.clone().unwrap_or_else(|| {
            let last = self
                .details
                .last()
                .map(|detail| detail.positions + 1 + detail.schema.fields().len());
            let mut schema = SourceSchema::from(self.schema.clone());
            schema.marks = (0..last.unwrap_or(self.schema.fields().len()))
                .map(|column| self.marks(column))
                .collect();
            (schema.fields, schema.details, schema.is_derived) =
                (self.schema.clone(), self.details.clone(), true);
            (schema.may_be_absent, schema.provenance) =
                (self.may_be_absent(), self.provenance_columns().collect());
            schema
        })
    }

    fn read(&self, rows: usize) -> PendingBatches<'_> {
        Box::new(in_turn(
            self.paths().map(move |path| (self.size_of(path), self.read_file(path, rows))),
        ))
    }

    fn progress(&self) -> (u64, u64) {
        self.wrapped().map_or_else(
            || (self.bytes_read.load(Ordering::Relaxed), self.bytes),
            RecordSource::progress,
        )
    }

    fn closing_notes(&self) -> Vec<String> {
        let from = &self.options.from;
        let is_located = !self.tables.is_empty()
            && (self.options.steps.extracts()
                || self.options.fields.iter().any(|field| field.column().is_none()));
        let (lacking, absence_notes): (Vec<_>, Vec<_>) = self.absence_notes().into_iter().unzip();
        let unseen = self
            .fields()
            .flatten()
            .filter(|(name, _)| !lacking.contains(name))
            .filter(|(_, field)| is_located && !field.is_seen.load(Ordering::Relaxed));
        let unseen: Vec<_> = unseen.map(|(name, _)| Quoted(&name).to_string()).collect();
        let empty = (!unseen.is_empty()).then(|| format!("{from}: no record had a value for {}; `siftload preview --trace` shows what the steps read", unseen.join(", ")));
        let skipped = self.tables.iter().filter_map(|table| {
            let (file, rows) = (&table.input.file.name, table.skipped_rows.load(Ordering::Relaxed));
            (rows > 0)
                .then(|| format!("{file}: totals, notes or repeated headers were skipped ({rows})"))
        });
        empty
            .into_iter()
            .chain(absence_notes)
            .chain(self.wrapped().into_iter().flat_map(|source| source.closing_notes()))
            .chain(skipped)
            .collect()
    }
}
