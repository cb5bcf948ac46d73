//! The record files of Endeca Forge, in which a record has any properties, each any number of times.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, ListArray, StringArray, StringBuilder};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, FieldRef};
use siftload_core::{Batch, Location, Origins};
use siftload_extract::Encoding;

use siftload_extract::{
    ElementPath, ExtractError, InputFile, MAX_COLUMNS, SourceOptions, TreeElement, check_text,
    elements, undecodable,
};

const MAX_ROW_BYTES: usize = 64 << 20;
const BATCH_BYTES: usize = 16 << 20;

/// How a Forge record adapter reads its files. Values are trimmed, and nothing is quoted.
#[derive(Debug, Clone)]
pub struct BagOptions {
    /// How the file sets records and their properties apart.
    pub layout: BagLayout,
    /// What ends a cell or a name.
    pub column: String,
    /// What ends a row. A line feed stands for any line end.
    pub row: String,
    /// An empty value is a value.
    pub keeps_empty: bool,
}

/// The layout of a Forge record file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BagLayout {
    /// A record in each row, below a row of names unless they are given here.
    Delimited(Option<Vec<String>>),
    /// A name and a value in each row, and a row of just this after each record.
    Vertical(String),
    /// A record in each row, with each property at these characters. A file may also have no row ends.
    FixedWidth(Vec<(String, Range<usize>)>),
    /// `RECORDS`, `RECORD`, `PROP` and `PVAL`.
    Xml,
}

/// The properties of one record, each a name and a value.
pub(crate) type Bag = Vec<(String, String)>;

/// Rows of text that end in any delimiter.
struct DelimitedRows {
    text: Box<dyn Read + Send>,
    encoding: &'static Encoding,
    bytes: Vec<u8>,
    at: usize,
    is_ended: bool,
    /// Of the next row.
    place: Location,
    /// The characters of a row, if no row has an end.
    width: Option<usize>,
}

impl DelimitedRows {
    /// The next row that is not blank, and its line.
    fn next(&mut self, delimiter: &str) -> Result<Option<(String, u64)>, ExtractError> {
        loop {
            let rest = &self.bytes[self.at..];
            let fixed = |width: usize| {
                let mut starts = (0..rest.len()).filter(|&at| rest[at] & 0xc0 != 0x80);
                starts.nth(width).map(|end| (end, end))
            };
            let end = self
                .width
                .map_or_else(|| find_end(rest, delimiter.as_bytes()), fixed)
                .or((self.is_ended && !rest.is_empty()).then_some((rest.len(), rest.len())));
            if let Some((end, next)) = end {
                let row = check_text(&rest[..end], self.encoding).map_err(|_| {
                    ExtractError::at(self.place.clone(), undecodable(self.encoding))
                })?;
                let feeds = |bytes: &[u8]| memchr::memchr_iter(b'\n', bytes).count() as u64;
                let line = self.place.line + feeds(&rest[..row.len() - row.trim_start().len()]);
                (self.place.line, self.at) =
                    (self.place.line + feeds(&rest[..next]), self.at + next);
                if !row.trim().is_empty() {
                    return Ok(Some((row.into(), line)));
                }
            } else if self.is_ended {
                return Ok(None);
            } else if rest.len() > MAX_ROW_BYTES {
                return Err(ExtractError::at(
                    self.place.clone(),
                    "no ROW_DELIMITER is found within the limit of 64 MiB",
                ));
            } else {
                let wanted = rest.len().max(64 << 10);
                self.bytes.drain(..std::mem::take(&mut self.at));
                let read = self.text.by_ref().take(wanted as u64).read_to_end(&mut self.bytes);
                self.is_ended =
                    read.map_err(|error| ExtractError::reading(&self.place.file, error))? < wanted;
            }
        }
    }
}

/// Where a row ends, and where the next starts.
fn find_end(bytes: &[u8], delimiter: &[u8]) -> Option<(usize, usize)> {
    if delimiter == b"\n" {
        return memchr::memchr2(b'\n', b'\r', bytes).map(|at| (at, at + 1));
    }
    let Some(before) = delimiter.strip_suffix(b"\n") else {
        return memchr::memmem::find(bytes, delimiter).map(|at| (at, at + delimiter.len()));
    };
    memchr::memchr_iter(b'\n', bytes).find_map(|at| {
        let line = bytes[..at].strip_suffix(b"\r").unwrap_or(&bytes[..at]);
        Some((line.strip_suffix(before)?.len(), at + 1))
    })
}

/// A record and its line; or the line of what is not one, and why.
type ParsedRecord = Result<(Bag, u64), (u64, String)>;

fn properties(record: TreeElement) -> ParsedRecord {
    let refused = |element: TreeElement| {
        (
            element.line(),
            format!(
                "<{}> is not supported here; a record has <PROP NAME> and <PVAL>",
                element.name()
            ),
        )
    };
    let mut properties = Vec::new();
    for property in record.children().into_iter().filter(|child| child.name() != "RECORD_ID") {
        let name = property
            .attribute("NAME")
            .filter(|_| property.name() == "PROP")
            .ok_or_else(|| refused(property))?;
        for value in property.children() {
            if value.name() != "PVAL" {
                return Err(refused(value));
            }
            properties.push((name.clone(), value.text()));
        }
    }
    Ok((properties, record.line()))
}

enum RecordInput {
    Text(DelimitedRows, Option<Vec<String>>),
    Xml(Box<dyn Iterator<Item = Result<ParsedRecord, ExtractError>> + Send>),
}

pub(crate) struct BagReader<'a> {
    input: RecordInput,
    file: &'a InputFile,
    options: &'a BagOptions,
}

impl<'a> BagReader<'a> {
    pub fn open(
        file: &'a InputFile,
        source: &SourceOptions,
        options: &'a BagOptions,
        progress: &Arc<AtomicU64>,
    ) -> Result<Self, ExtractError> {
        static EACH: LazyLock<Option<ElementPath>> =
            LazyLock::new(|| ElementPath::new("/RECORDS/RECORD"));
        let input = if let (BagLayout::Xml, Some(each)) = (&options.layout, &*EACH) {
            let records = elements(file, each, progress, properties)?;
            RecordInput::Xml(Box::new(records.take(if file.size > 0 { usize::MAX } else { 0 })))
        } else {
            let (text, encoding) = file
                .open_text(source.encoding, progress)
                .map_err(|error| ExtractError::reading(&file.file, error))?;
            let mut rows = DelimitedRows {
                text,
                encoding,
                bytes: Vec::new(),
                at: 0,
                is_ended: false,
                place: Location { file: file.file.clone(), line: 1 },
                width: None,
            };
            if let BagLayout::FixedWidth(ranges) = &options.layout {
                let width = ranges.iter().map(|(_, range)| range.end).max().unwrap_or(1);
                rows.text
                    .by_ref()
                    .take(64 << 10)
                    .read_to_end(&mut rows.bytes)
                    .map_err(|error| ExtractError::reading(&file.file, error))?;
                let has_ends =
                    find_end(rows.bytes.trim_ascii_end(), options.row.as_bytes()).is_some();
                let is_one = rows.bytes.trim_ascii_end().len() <= width
                    || (rows.bytes.len() < 2 * width && rows.bytes.ends_with(b"\n"));
                rows.width = Some(width).filter(|_| !has_ends && !is_one);
            }
            let header = match &options.layout {
                BagLayout::Delimited(None) => rows.next(&options.row)?.map(|(row, _)| {
                    row.split(&options.column).map(|name| name.trim().into()).collect()
                }),
                BagLayout::Delimited(given) => given.clone(),
                _ => None,
            };
            RecordInput::Text(rows, header)
        };
        Ok(Self { input, file, options })
    }

    /// Returns the names of a delimited file's columns.
    pub fn header(&self) -> &[String] {
        if let RecordInput::Text(_, Some(header)) = &self.input { header } else { &[] }
    }

    /// Whether the reader of CSV, which is far quicker, would read the file in the same way. It
    /// ignores letter case, so `spellings` has the names in the source's files so far.
    pub fn is_plain(
        &mut self,
        spellings: &mut HashMap<String, String>,
    ) -> Result<bool, ExtractError> {
        let BagOptions { layout, column, row, .. } = self.options;
        let RecordInput::Text(_, Some(header)) = &self.input else { return Ok(false) };
        let different =
            HashSet::<String>::from_iter(header.iter().map(|name| siftload_core::names::key(name)));
        let is_plain = *layout == BagLayout::Delimited(None)
            && column.len() == 1
            && !column.contains(['\r', '\n'])
            && row == "\n";
        let is_alike = header.iter().all(|name| {
            spellings.entry(siftload_core::names::key(name)).or_insert_with(|| name.clone()) == name
        });
        Ok(is_plain
            && is_alike
            && different.len() == header.len()
            && !different.contains("")
            && self.next()?.is_some())
    }

    fn next(&mut self) -> Result<Option<(Bag, u64)>, ExtractError> {
        let mut next = self.read()?;
        next.iter_mut().for_each(|(bag, _)| {
            bag.retain(|(_, value)| self.options.keeps_empty || !value.is_empty())
        });
        Ok(next)
    }

    fn read(&mut self) -> Result<Option<(Bag, u64)>, ExtractError> {
        let (options, at) = (self.options, |line, reason: String| {
            ExtractError::at(Location { file: self.file.file.clone(), line }, reason)
        });
        match (&mut self.input, &options.layout) {
            (RecordInput::Xml(records), _) => {
                records.next().transpose()?.transpose().map_err(|(line, reason)| at(line, reason))
            }
            (RecordInput::Text(rows, _), BagLayout::Vertical(end)) => {
                let mut record = None::<(Bag, u64)>;
                while let Some((row, line)) = rows.next(&options.row)? {
                    match (row.trim() == end, row.split_once(&options.column)) {
                        (true, _) if record.is_some() => break,
                        (true, _) => {}
                        (_, Some((name, value))) if !name.trim().is_empty() => record
                            .get_or_insert((Vec::new(), line))
                            .0
                            .push((name.trim().into(), value.trim().into())),
                        _ => {
                            return Err(at(
                                line,
                                format!(
                                    "the row is neither a name, {:?} and a value, nor {end:?}",
                                    options.column
                                ),
                            ));
                        }
                    }
                }
                Ok(record)
            }
            (RecordInput::Text(rows, _), BagLayout::FixedWidth(ranges)) => {
                // DOS ends a file with Ctrl-Z.
                let Some((row, line)) =
                    rows.next(&options.row)?.filter(|(row, _)| row.trim() != "\x1a")
                else {
                    return Ok(None);
                };
                if rows
                    .width
                    .is_some_and(|width| row.trim_end_matches(['\r', '\n']).chars().count() < width)
                {
                    return Err(at(
                        line,
                        "the file has no row ends, and is not a whole number of records long"
                            .into(),
                    ));
                }
                let starts: Vec<_> = row.char_indices().map(|(start, _)| start).collect();
                let byte = |character: usize| starts.get(character).copied().unwrap_or(row.len());
                let value = |(name, range): &(String, Range<usize>)| {
                    (name.clone(), row[byte(range.start)..byte(range.end)].trim().into())
                };
                Ok(Some((ranges.iter().map(value).collect(), line)))
            }
            (RecordInput::Text(rows, header), _) => {
                let (Some(header), Some((row, line))) = (header, rows.next(&options.row)?) else {
                    return Ok(None);
                };
                // The last row may end in what a delimiter has before its line end.
                let whole = options
                    .row
                    .strip_suffix('\n')
                    .filter(|_| rows.is_ended && rows.at == rows.bytes.len());
                let mut cells: Vec<_> = row.split(&options.column).map(str::trim).collect();
                cells.truncate(
                    cells.len()
                        - usize::from(
                            whole == Some(&options.column)
                                && cells[header.len().min(cells.len())..] == [""],
                        ),
                );
                if cells.len() != header.len()
                    || header
                        .iter()
                        .zip(&cells)
                        .any(|(name, cell)| name.is_empty() && !cell.is_empty())
                {
                    return Err(at(
                        line,
                        format!(
                            "the row has {} cells, and there are {} names for them",
                            cells.len(),
                            header.iter().filter(|name| !name.is_empty()).count()
                        ),
                    ));
                }
                let named = header.iter().zip(cells).filter(|(name, _)| !name.is_empty());
                Ok(Some((named.map(|(name, cell)| (name.clone(), cell.into())).collect(), line)))
            }
        }
    }

    /// Adds the properties that its records have to `columns`. Returns whether it has any record.
    pub fn discover(mut self, columns: &mut Vec<FieldRef>) -> Result<bool, ExtractError> {
        let mut places = HashMap::<String, (usize, u64)>::from_iter(
            columns.iter().enumerate().map(|(place, field)| (field.name().clone(), (place, 0))),
        );
        let mut number = 0;
        while let Some((bag, line)) = self.read()? {
            number += 1;
            for (name, _) in bag {
                let (place, last) = places.entry(name).or_insert_with_key(|name| {
                    columns.push(Field::new(name, DataType::Utf8, true).into());
                    (columns.len() - 1, 0)
                });
                if std::mem::replace(last, number) == number
                    && !columns[*place].data_type().is_nested()
                {
                    columns[*place] = Field::new(
                        columns[*place].name(),
                        DataType::new_list(DataType::Utf8, true),
                        true,
                    )
                    .into();
                }
            }
            if columns.len() > MAX_COLUMNS {
                let reason =
                    format!("the records have more property names than the limit of {MAX_COLUMNS}");
                return Err(ExtractError::at(
                    Location { file: self.file.file.clone(), line },
                    reason,
                ));
            }
        }
        Ok(number > 0)
    }

    pub fn batch(
        &mut self,
        columns: &[FieldRef],
        most: usize,
    ) -> Result<Option<Batch>, ExtractError> {
        let places = HashMap::<&str, usize>::from_iter(
            columns.iter().map(|column| column.name().as_str()).zip(0..),
        );
        let mut built: Vec<_> = columns
            .iter()
            .map(|_| (StringBuilder::with_capacity(0, 0), Vec::<usize>::new()))
            .collect();
        let (mut lines, mut bytes) = (Vec::new(), 0);
        while lines.len() < most
            && bytes < BATCH_BYTES
            && let Some((bag, line)) = self.next()?
        {
            built.iter_mut().for_each(|(_, lengths)| lengths.push(0));
            for (name, value) in bag {
                let fits = |&&place: &&usize| {
                    columns[place].data_type().is_nested() || built[place].1[lines.len()] == 0
                };
                let place = *places.get(&*name).filter(fits).ok_or_else(|| {
                    ExtractError::file(&self.file.file, "it changed during the run")
                })?;
                built[place].0.append_value(&value);
                built[place].1[lines.len()] += 1;
                bytes += value.len();
            }
            bytes += 8 * columns.len();
            lines.push(line);
        }
        let finish =
            |((mut texts, lengths), column): ((StringBuilder, Vec<usize>), &FieldRef)| -> ArrayRef {
                let (texts, nulls) = (
                    texts.finish(),
                    Some(NullBuffer::from_iter(lengths.iter().map(|&length| length > 0))),
                );
                let offsets = OffsetBuffer::<i32>::from_lengths(lengths);
                match column.data_type() {
                    DataType::List(item) => {
                        Arc::new(ListArray::new(item.clone(), offsets, Arc::new(texts), nulls))
                    }
                    _ => {
                        let starts =
                            offsets.iter().map(|&item| texts.value_offsets()[item as usize]);
                        Arc::new(StringArray::new(
                            OffsetBuffer::new(starts.collect()),
                            texts.values().clone(),
                            nulls,
                        ))
                    }
                }
            };
        let origins = Origins::of_lines(self.file.file.clone(), lines);
        Ok((!origins.lines.is_empty())
            .then(|| Batch::new(built.into_iter().zip(columns).map(finish).collect(), origins)))
    }
}
