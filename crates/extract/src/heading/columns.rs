//! The columns that a header names.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use siftload_core::{Quoted, Reason, names, reason};

use super::{Heading, SampleRow};
use crate::SourceOptions;
use crate::limits::MAX_COLUMNS;
use crate::non_records::UnitsRow;

/// The columns of a table.
#[derive(Debug, Default)]
pub(crate) struct NamedColumns {
    pub columns: Vec<FieldRef>,
    /// For each column, its cell in a row.
    pub cells: Vec<usize>,
    pub notes: Vec<String>,
    pub top: TableHead,
    /// The line of a row that may be units, and the cell that suggests it.
    pub doubtful_units: Option<(u64, usize)>,
}

/// What was found at the top of a delimited file or a sheet.
#[derive(Debug, Clone, Default)]
pub struct TableHead {
    /// In delimited text, what divides the cells.
    pub delimiter: Option<u8>,
    /// The line of the header, or of the first row if there is none.
    pub line: u64,
    /// The rows of the header.
    pub rows: usize,
    /// Its cells as they are written, with those of several rows joined.
    pub header: Vec<String>,
    /// The line of a row of units that is skipped.
    pub units: Option<u64>,
}

impl NamedColumns {
    /// The name of a cell's column, or what it would be called.
    pub fn name_of(&self, cell: usize) -> String {
        match self.cells.binary_search(&cell) {
            Ok(column) => self.columns[column].name().clone(),
            Err(_) => format!("column{}", cell + 1),
        }
    }
}

impl<R> Heading<R> {
    /// The columns, and what stands above and below their names.
    pub fn describe(
        &self,
        options: &SourceOptions,
        expected: &[&str],
        unit: &str,
    ) -> Result<NamedColumns, Reason> {
        let mut header = self.names.clone();
        options.rename(&mut header)?;
        let width = self.filled_late.last().map_or(0, |last| last + 1).max(self.width());
        let mut named = self.name_columns(&header, width, expected)?;
        let units = self.units_row(options).map(|verdict| (self.data()[0].line, verdict));
        named.top = TableHead {
            delimiter: None,
            line: self.rows[self.header.start].line,
            rows: self.header.len(),
            header: self.names.clone(),
            units: units.filter(|(_, verdict)| *verdict == UnitsRow::Skipped).map(|(line, _)| line),
        };
        if self.header.start > 0 && !self.header.is_empty() {
            named.notes.insert(
                0,
                format!(
                    "the header is on {unit} {}; the text above it was skipped",
                    named.top.line
                ),
            );
        }
        match units {
            Some((line, UnitsRow::Skipped)) => {
                named.notes.push(format!("{unit} {line} holds units, and was skipped"))
            }
            Some((line, UnitsRow::Refused(cell))) => named.doubtful_units = Some((line, cell)),
            None => {}
        }
        Ok(named)
    }

    /// `header` is empty if no row names the columns.
    fn name_columns(
        &self,
        header: &[String],
        width: usize,
        expected: &[&str],
    ) -> Result<NamedColumns, Reason> {
        if width > MAX_COLUMNS {
            return Err(format!("it has more columns than the limit of {MAX_COLUMNS}").into());
        }
        let mut named = NamedColumns::default();
        let mut taken = header.iter().map(|name| (names::key(name), 1)).collect();
        let mut seen = HashSet::new();
        for cell in 0..width {
            let written =
                header.get(cell).map(String::as_str).or((cell >= self.width()).then_some(""));
            let name = match written {
                Some("") if !self.has_values(cell) => continue,
                Some("") | None => unused_name(&mut taken, format!("column{}", cell + 1)),
                Some(name) if seen.insert(names::key(name)) => name.into(),
                Some(name) if expected.iter().any(|used| names::same(used, name)) => {
                    let reason = reason!(
                        "two columns are named {}, and either could be meant",
                        Quoted(name)
                    );
                    return Err(reason.set(
                        "column",
                        format!(r#"give a field the place of one, as in column="{}""#, cell + 1),
                    ));
                }
                Some(name) => unused_name(&mut taken, name.into()),
            };
            if written.is_some_and(|written| written != name) {
                named.notes.push(format!(
                    "column {} has no name of its own and is read as {}",
                    cell + 1,
                    Quoted(&name)
                ));
            }
            named.columns.push(Arc::new(Field::new(name, DataType::Utf8, true)));
            named.cells.push(cell);
        }
        Ok(named)
    }
}

/// The names in some rows, with a space between their levels. An upper cell also holds for the
/// columns to its right that have a name only further down.
pub(super) fn joined<R>(rows: &[SampleRow<R>]) -> Vec<String> {
    let mut groups = vec![""; rows.len()];
    let name = |cell: usize| {
        let mut own = (0..rows.len()).filter(|&level| !rows[level].cell(cell).is_empty());
        let Some(highest) = own.next() else { return String::new() };
        (highest..rows.len()).for_each(|level| groups[level] = rows[level].cell(cell));
        let mut parts: Vec<_> = groups.iter().copied().filter(|part| !part.is_empty()).collect();
        // A cell with nothing under it names its own column only.
        groups[own.next_back().unwrap_or(highest)] = "";
        parts.dedup();
        parts.join(" ")
    };
    (0..rows.iter().map(|row| row.cells.len()).max().unwrap_or(0)).map(name).collect()
}

/// `taken` has each name's key, and the last suffix that was tried after it.
fn unused_name(taken: &mut HashMap<String, usize>, wanted: String) -> String {
    let (mut name, key) = (wanted.clone(), names::key(&wanted));
    let mut number = taken.get(&key).copied().unwrap_or(1);
    while taken.contains_key(&names::key(&name)) {
        number += 1;
        name = format!("{wanted}_{number}");
    }
    taken.extend([(names::key(&name), 1), (key, number)]);
    name
}
