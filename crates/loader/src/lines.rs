//! CSV and JSON Lines files, which are replaced or added to.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use bytes::Bytes;
use serde_json::value::RawValue;
use siftload_commit::{Disk, ObjectReader, StagedFile, if_found};
use siftload_core::names;

use crate::error::{LoadError, Result};
use crate::formulas::is_computed;
use crate::line_writer::{LineEnd, LineWriter};
use crate::memo::SavedMemo;
use crate::merge::KeyFilter;
use crate::parquet::RowGroup;
use crate::plan::LoadPlan;
use crate::read::Visitor;
use crate::report::Counts;
use crate::session::{Session, StagingTarget};
use crate::sidecar::{Sidecar, sidecar_path};
use crate::table::{
    EncodedRows, RowEncoding, StoredSchema, StoredTable, TableColumn, Updates, foreign_package,
};
use crate::{LineFormat, LoadOptions, Mode};

pub(crate) struct LinesFile<'s> {
    old: Option<ObjectReader>,

    writer: LineWriter,
    place: StagingTarget<'s>,
    sidecar: Sidecar<'s>,
    stored: StoredSchema,
    out: Option<BufWriter<StagedFile>>,
    guarded: u64,
}

fn csv_reader<R: Read>(file: R) -> csv::Reader<R> {
    csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(file)
}

fn unreadable(error: csv::Error) -> LoadError {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error.into(),
        _ => LoadError::Table("it is not text in UTF-8".into()),
    }
}

impl<'s> LinesFile<'s> {
    pub fn open(
        path: &Path,
        options: &LoadOptions,
        format: LineFormat,
        input: &Schema,
        session: &'s Session,
    ) -> Result<Self> {
        let mut stored = StoredSchema { is_empty: true, ..StoredSchema::default() };
        let mut writer = LineWriter::for_load(format, options);
        let (place, mut sidecar) =
            (session.place(path)?, Sidecar::new(session, sidecar_path(path, None))?);
        let old = if_found(place.disk.open(path))?;
        if let Some(file) = old.clone() {
            stored.stamp = sidecar.read()?;
            let file = file.streamed();
            let lines = BufReader::new(file.clone()).split(b'\n').map_while(Result::ok);
            stored.is_empty = lines
                .filter(|line| !line.trim_ascii().is_empty())
                .nth((format == LineFormat::Csv).into())
                .is_none();
            // The file has no types, so each column takes the input's.
            let column = |name: String| {
                let given = input.fields().iter().find(|field| names::same(field.name(), &name));
                TableColumn::new(
                    name,
                    given.map_or(DataType::Null, |field| field.data_type().clone()),
                )
            };
            if options.mode != Mode::Replace {
                if format == LineFormat::Csv {
                    writer.line_end = check_csv(file.streamed())?;
                }
                stored.columns =
                    column_names(file.streamed(), format)?.into_iter().map(column).collect();
            }
        }
        old.iter().try_for_each(ObjectReader::check)?;
        Ok(Self { old, writer, place, sidecar, stored, out: None, guarded: 0 })
    }

    fn copy_old(&self, old: &ObjectReader, plan: &LoadPlan, out: &mut impl Write) -> Result<()> {
        let added = plan.table.len() - plan.kept_columns;
        if added == 0 || self.writer.format == LineFormat::Json {
            io::copy(&mut BufReader::with_capacity(1 << 20, old.streamed()), out)?;
            let mut last = [0];
            old.at(old.size().saturating_sub(1)).read_exact(&mut last)?;
            return Ok(out.write_all(if last == *b"\n" {
                b""
            } else {
                self.writer.line_end.as_bytes()
            })?);
        }
        // Each old row keeps its bytes, and gains empty cells.
        let (mut rows, mut bytes) = (csv_reader(old.streamed()), BufReader::new(old.streamed()));
        let mark =
            if bytes.fill_buf()?.starts_with("\u{feff}".as_bytes()) { "\u{feff}" } else { "" };
        write!(out, "{mark}{}", self.writer.header(&plan.schema))?;
        let (mut record, mut line, mut start) = (csv::ByteRecord::new(), Vec::new(), 0);
        while rows.read_byte_record(&mut record).map_err(unreadable)? {
            line.resize((rows.position().byte() - start) as usize, 0);
            bytes.read_exact(&mut line)?;
            if std::mem::replace(&mut start, rows.position().byte()) > 0 {
                let is_text = |byte: &u8| !b"\r\n".contains(byte);
                let ends = line.iter().position(is_text).zip(line.iter().rposition(is_text));
                out.write_all(ends.map_or(&[], |(first, last)| &line[first..=last]))?;
                write!(
                    out,
                    "{}{}",
                    ",".repeat(plan.table.len().saturating_sub(record.len())),
                    self.writer.line_end
                )?;
            }
        }
        Ok(())
    }
}

/// The names in a file's header, or in any of its objects.
fn column_names(file: ObjectReader, format: LineFormat) -> Result<Vec<String>> {
    if format == LineFormat::Csv {
        let header = csv_reader(file).into_records().next().transpose().map_err(unreadable)?;
        let name = |cell: &str| {
            cell.strip_prefix('\'')
                .filter(|text| is_computed(text))
                .unwrap_or(cell)
                .trim()
                .to_owned()
        };
        return Ok(header.iter().flatten().map(name).collect());
    }
    let mut names = serde_json::Map::new();
    for object in serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter() {
        let not_objects = |error| {
            LoadError::Table(format!("it does not have a JSON object on each line: {error}"))
        };
        names.append(&mut object.map_err(not_objects)?);
    }
    Ok(names.into_iter().map(|(name, _)| name).collect())
}

/// Refuses a CSV file that new rows would not fit, and returns how it ends its lines.
fn check_csv(file: ObjectReader) -> Result<LineEnd> {
    let mut first = Vec::new();
    BufReader::new(file.clone()).read_until(b'\n', &mut first)?;
    if !first.contains(&b',')
        && !first.contains(&b'"')
        && first.iter().any(|byte| b";\t|".contains(byte))
    {
        return Err(LoadError::Mismatch("its cells are not parted by commas".into()));
    }
    let (mut rows, mut record, mut is_closed) =
        (csv_reader(file.chain(&b"\nend"[..])), csv::ByteRecord::new(), false);
    while rows.read_byte_record(&mut record).map_err(unreadable)? {
        is_closed = record.as_slice() == b"end";
    }
    match is_closed {
        true => Ok(if first.ends_with(b"\r\n") { "\r\n" } else { "\n" }),
        false => {
            Err(LoadError::Data("it ends within quotes, which would take in the new rows".into()))
        }
    }
}

impl StoredTable for LinesFile<'_> {
    fn stored(&self) -> &StoredSchema {
        &self.stored
    }

    fn memo(&mut self) -> Result<SavedMemo> {
        Ok(SavedMemo::Bytes(self.sidecar.memo.clone()))
    }

    fn packing(&mut self, _: &LoadPlan) -> Result<RowEncoding> {
        Ok(RowEncoding::Lines(self.writer))
    }

    fn count(&mut self) -> Result<u64> {
        let Some(file) = self.old.clone() else { return Ok(0) };
        if self.writer.format == LineFormat::Json {
            let mut lines = BufReader::new(file).split(b'\n');
            return Ok(lines
                .try_fold(0, |rows, line| line.map(|line| rows + u64::from(!line.is_empty())))?);
        }
        let (mut rows, mut record) = (csv_reader(file), csv::ByteRecord::new());
        while rows.read_byte_record(&mut record).map_err(unreadable)? {}
        Ok(rows.position().record().saturating_sub(1))
    }

    fn fetch(
        &mut self,
        _: &LoadPlan,
        _: &KeyFilter,
        _: &(dyn Fn(RecordBatch) -> Result<()> + Sync),
    ) -> Result<()> {
        Err(LoadError::Mismatch("its rows cannot be found by a key".into()))
    }

    fn start(&mut self, plan: &LoadPlan, _: Updates, few: Option<RowGroup>) -> Result<()> {
        let mut out = BufWriter::new(self.place.stage_large()?);
        if let Some(old) =
            self.old.as_ref().filter(|_| plan.kept_columns > 0 && !plan.options.clears())
        {
            self.copy_old(old, plan, &mut out)?;
        } else {
            out.write_all(self.writer.start(&plan.schema).as_bytes())?;
        }
        self.out = Some(out);
        self.append(
            plan,
            EncodedRows::Lines(self.writer.counted_lines(&few.unwrap_or_default().batches)?),
        )
    }

    fn append(&mut self, _: &LoadPlan, rows: EncodedRows) -> Result<()> {
        let (EncodedRows::Lines((lines, guarded)), Some(out)) = (rows, &mut self.out) else {
            return Err(foreign_package());
        };
        self.guarded += guarded;
        Ok(out.write_all(&lines)?)
    }

    fn guarded(&self) -> u64 {
        self.guarded
    }

    fn finish(
        &mut self,
        _: &LoadPlan,
        _: &Counts,
        stamp: Option<String>,
        memo: Option<Bytes>,
    ) -> Result<()> {
        self.sidecar.write(stamp, memo)?;
        let Some(out) = self.out.take() else { return Ok(()) };
        self.place.replace(out.into_inner().map_err(io::IntoInnerError::into_error)?)
    }
}

/// The rows of a file, as text. A CSV file does not tell a null from empty text.
pub(crate) fn read(disk: &Disk, path: &Path, format: LineFormat, each: &mut Visitor) -> Result<()> {
    let file = disk.open(path)?;
    let (names, file) = (column_names(file.streamed(), format)?, file.streamed());
    let rows: Box<dyn Iterator<Item = Result<Vec<Option<String>>>>> = match format {
        LineFormat::Csv => Box::new(csv_reader(file).into_records().skip(1).map(|record| {
            let cell = |cell: &str| Some(cell.to_owned()).filter(|cell| !cell.is_empty());
            Ok(record.map_err(unreadable)?.iter().map(cell).collect())
        })),
        LineFormat::Json => {
            type Object = HashMap<String, Option<Box<RawValue>>>;
            let objects =
                serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter::<Object>();
            Box::new(objects.map(|object| {
                let mut object = object.map_err(|error| LoadError::Table(error.to_string()))?;
                let text = |raw: Box<RawValue>| {
                    serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().into())
                };
                Ok(names.iter().map(|name| object.remove(name).flatten().map(text)).collect())
            }))
        }
    };
    crate::read::visit_texts(&names, rows, each)
}
