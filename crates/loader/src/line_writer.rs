//! Rows as lines of CSV or of JSON.

use std::borrow::Cow;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema};
use arrow::error::ArrowError;

use crate::formulas::{is_computed, is_formula};
use crate::plain_cells::{PlainCells, append};
use crate::{LineFormat, LoadOptions, ValueFormatter};

pub(crate) type LineEnd = &'static str;

/// Spells rows as lines of text.
#[derive(Debug, Clone, Copy)]
pub struct LineWriter {
    pub(crate) format: LineFormat,
    pub(crate) guarded: FormulaGuard,
    pub(crate) line_end: LineEnd,
}

/// The text in CSV that gets an apostrophe before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FormulaGuard {
    Nothing,
    Formulas,
    /// All that a spreadsheet would compute, wherever it might take a cell to start.
    Computed,
}

impl LineWriter {
    /// One that writes every value as it is.
    pub fn new(format: LineFormat) -> Self {
        Self { format, guarded: FormulaGuard::Nothing, line_end: "\n" }
    }

    /// One that marks as text what a spreadsheet would run, as a load does by default.
    pub fn guarded(format: LineFormat) -> Self {
        Self { guarded: FormulaGuard::Formulas, ..Self::new(format) }
    }

    pub(crate) fn for_load(format: LineFormat, options: &LoadOptions) -> Self {
        let guarded = match (options.spreadsheet, options.is_exact) {
            (true, _) => FormulaGuard::Computed,
            (_, true) => FormulaGuard::Nothing,
            _ => FormulaGuard::Formulas,
        };
        Self { guarded, ..Self::new(format) }
    }

    /// What a new file starts with.
    pub(crate) fn start(self, schema: &Schema) -> String {
        // Without the mark, a spreadsheet does not take the file for UTF-8.
        let mark = if self.guarded == FormulaGuard::Computed { "\u{feff}" } else { "" };
        mark.to_owned() + &self.header(schema)
    }

    /// The header, if the format has one.
    pub fn header(self, schema: &Schema) -> String {
        let mut line = String::new();
        if self.format == LineFormat::Csv {
            for (number, field) in schema.fields().iter().enumerate() {
                line.extend((number > 0).then_some(','));
                self.write_cell(field.name(), true, &mut line);
            }
            line.push_str(self.line_end);
        }
        line
    }

    /// One line for each row.
    ///
    /// # Errors
    ///
    /// Fails for a type that has no spelling as text.
    pub fn lines(self, batches: &[RecordBatch]) -> Result<String, ArrowError> {
        Ok(String::from_utf8(self.counted_lines(batches)?.0).map_err(|error| error.utf8_error())?)
    }

    /// The same, and the number of values that have got an apostrophe.
    pub(crate) fn counted_lines(
        self,
        batches: &[RecordBatch],
    ) -> Result<(Vec<u8>, u64), ArrowError> {
        let (mut out, mut guarded) = (Vec::new(), 0);
        for batch in batches {
            out.reserve(siftload_core::spool::size_of(batch)?);
            match self.format {
                LineFormat::Json => self.json(batch, &mut out)?,
                _ => guarded += self.csv(batch, &mut out)?,
            }
        }
        Ok((out, guarded))
    }

    fn json(self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<(), ArrowError> {
        let (spellings, mut buffer) = (ValueFormatter::of_all(batch.columns())?, String::new());
        let cells = batch.columns().iter().map(|column| {
            PlainCells::new(column, |byte| (byte < b' ') | (byte == b'"') | (byte == b'\\'))
        });
        // The spaces let a name be copied in one move.
        let name = |(number, field): (usize, &FieldRef)| {
            let name = format!(
                "{}{}:",
                if number > 0 { "," } else { "" },
                serde_json::Value::from(field.name().as_str())
            );
            (format!("{name}{:32}", ""), name.len())
        };
        let columns: Vec<_> = batch
            .schema_ref()
            .fields()
            .iter()
            .enumerate()
            .map(name)
            .zip(cells.zip(spellings))
            .collect();
        for row in 0..batch.num_rows() {
            out.push(b'{');
            for ((name, length), (cells, spelling)) in &columns {
                append(name.as_bytes(), *length, out);
                if spelling.is_null(row) {
                    out.extend_from_slice(b"null");
                    continue;
                }
                let (start, quotes) = (out.len(), &b"\""[..usize::from(cells.are_quoted())]);
                quotes.iter().for_each(|&quote| out.push(quote));
                if cells.write(row, out).is_some() {
                    quotes.iter().for_each(|&quote| out.push(quote));
                    continue;
                }
                out.truncate(start);
                buffer.clear();
                spelling.write_json(row, &mut buffer)?;
                out.extend_from_slice(buffer.as_bytes());
            }
            out.push(b'}');
            self.line_end.bytes().for_each(|byte| out.push(byte));
        }
        Ok(())
    }

    fn csv(self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<u64, ArrowError> {
        let (spellings, mut buffer, mut cell, mut guarded) =
            (ValueFormatter::of_all(batch.columns())?, String::new(), String::new(), 0);
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|column| PlainCells::new(column, needs_quotes))
            .zip(spellings)
            .collect();
        // A blank line would be no row at all.
        let lone_null = (columns.len() == 1).then_some("");
        for row in 0..batch.num_rows() {
            for (number, (cells, spelling)) in columns.iter().enumerate() {
                if number > 0 {
                    out.push(b',');
                }
                let text = if spelling.is_null(row) {
                    lone_null
                } else if cells.write(row, out).is_some() {
                    continue;
                } else {
                    spelling.get(row, &mut buffer)?
                };
                if let Some(text) = text {
                    cell.clear();
                    guarded += u64::from(self.write_cell(
                        text,
                        batch.column(number).data_type().is_string(),
                        &mut cell,
                    ));
                    out.extend_from_slice(cell.as_bytes());
                }
            }
            self.line_end.bytes().for_each(|byte| out.push(byte));
        }
        Ok(guarded)
    }

    /// Returns whether it has added an apostrophe.
    fn write_cell(self, text: &str, is_text: bool, out: &mut String) -> bool {
        let guarded = match self.guarded {
            FormulaGuard::Formulas if is_text && is_formula(text) => format!("'{text}").into(),
            FormulaGuard::Computed if is_text => guard_all(text),
            _ => Cow::from(text),
        };
        if text.is_empty() || text.bytes().any(needs_quotes) {
            out.push('"');
            guarded
                .split_inclusive('"')
                .for_each(|part| out.extend([part, if part.ends_with('"') { "\"" } else { "" }]));
            out.push('"');
        } else {
            out.push_str(&guarded);
        }
        guarded.len() > text.len()
    }
}

#[inline(always)]
fn needs_quotes(byte: u8) -> bool {
    (byte == b',')
        | (byte == b';')
        | (byte == b'"')
        | (byte.wrapping_sub(b'\t') < 2)
        | (byte == b'\r')
}

/// To a reader that parts cells at semicolons or tabs, our quotes stand in the middle of a cell,
/// where they mean nothing. So a cell may start after each of those, and after each line end.
fn guard_all(text: &str) -> Cow<'_, str> {
    let pieces = || text.split_inclusive([';', '\t', '\r', '\n']);
    let guard = |piece: &str| if is_computed(piece.trim_start_matches('"')) { "'" } else { "" };
    if pieces().all(|piece| guard(piece).is_empty()) {
        return text.into();
    }
    pieces().flat_map(|piece| [guard(piece), piece]).collect::<String>().into()
}
