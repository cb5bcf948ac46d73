//! Rows of cells below a header, as a sheet and a table on a page both have them.

use siftload_core::value::CellSpan;
use siftload_core::{ErrorKind, Reason, RowError, names};

use crate::heading::{Heading, NamedColumns, SampleRow};
use crate::non_records::{Headers, NonRecordDetector, NonRecordVerdict, units_refused};
use crate::rows::CellRow;
use crate::steps::StoredType;
use crate::{CsvOptions, SourceOptions};

/// The columns of a grid, and what tells its records from its other rows.
pub(crate) struct GridLayout {
    pub named: NamedColumns,
    pub non_records: NonRecordDetector,
    /// The first row below the header.
    pub first_line: u64,
    /// The cells of the header and of the rows around it, from the first column.
    repeats: Vec<Vec<String>>,
    headers: Option<Box<Headers>>,
}

/// Finds the header in the first rows of a grid, without the `left` columns that they leave empty.
pub(crate) fn heading(
    rows: &[CellRow],
    left: usize,
    options: &CsvOptions,
    expected: &[&str],
) -> Heading<()> {
    let (width, mut last) = (rows.iter().map(|row| row.cells.len()).max().unwrap_or(0), None);
    let rows = rows.iter().map(|row| SampleRow {
        row: (),
        line: row.line,
        cells: (left..width).map(|cell| row.cell(cell).trim().into()).collect(),
        after_blank: last.replace(row.line).is_some_and(|last| row.line > last + 1),
    });
    Heading::new(rows.collect(), options, expected)
}

impl GridLayout {
    /// An error comes with its row.
    pub fn new(
        heading: &Heading<()>,
        left: usize,
        options: &SourceOptions,
        expected: &[&str],
    ) -> Result<Self, (u64, Reason)> {
        heading.doubt.clone().map_or(Ok(()), Err)?;
        let top = &heading.rows[heading.header.start];
        let mut named =
            heading.describe(options, expected, "row").map_err(|reason| (top.line, reason))?;
        let units_cell = named.doubtful_units.iter_mut().map(|(_, cell)| cell);
        named.cells.iter_mut().chain(units_cell).for_each(|cell| *cell += left);
        let last =
            named.top.units.or(heading.rows[heading.header.clone()].last().map(|last| last.line));
        let repeats = heading
            .around_header(&named, options)
            .chain((heading.header.len() == 1).then_some(top));
        Ok(Self {
            repeats: repeats
                .map(|row| [&vec![String::new(); left][..], &row.cells].concat())
                .collect(),
            headers: Headers::new(&named.top.header, options),
            named,
            first_line: last.map_or(top.line, |last| last + 1),
            non_records: NonRecordDetector::new(heading, left, &options.csv),
        })
    }

    /// The row with the cells that the steps read; `None` if it repeats the header, or is to be skipped.
    pub fn record<'m>(
        &self,
        mut row: CellRow,
        places: &[Option<usize>],
        merged_cell: impl Fn(usize) -> Option<(&'m str, StoredType)>,
    ) -> Option<CellRow> {
        let NamedColumns { cells, doubtful_units, .. } = &self.named;
        let is_filled = |cell: usize| !row.cell(cell).trim().is_empty();
        let texts = || row.texts();
        let is_name = |(cell, name): (usize, &String)| names::same(row.cell(cell).trim(), name);
        if cells.len() > 1
            && self.repeats.iter().any(|header| header.iter().enumerate().all(is_name))
        {
            return None;
        }

        let may_be =
            !self.non_records.is_plain(row.text.as_bytes(), row.line, is_filled) || row.ends_table;
        let judge =
            || self.non_records.judge(&texts(), row.line, || row.follows_gap, || row.ends_table);
        let aside = match may_be.then(judge).flatten() {
            Some(NonRecordVerdict::Skipped) => return None,
            Some(NonRecordVerdict::Refused(cell, reason)) => Some((cell, reason)),
            None => None,
        };
        let filled = (0..row.cells.len()).filter(|&cell| is_filled(cell));
        let units = doubtful_units
            .filter(|(line, _)| *line == row.line)
            .map(|(_, cell)| (cell, units_refused(row.line)));
        let unnamed = || {
            let cell = (0..row.cells.len()).find(|cell| {
                cells.get(*cell) != Some(cell)
                    && is_filled(*cell)
                    && cells.binary_search(cell).is_err()
            })?;
            Some((cell, ErrorKind::BadRow.because("the header has no name for this column")))
        };
        let other_header = self.headers.as_ref().and_then(|headers| {
            let may_name = filled
                .clone()
                .next()
                .is_some_and(|cell| headers.may_name(row.cell(cell).trim().as_bytes()));
            let reason = may_name.then(|| headers.shuffled(&texts())).flatten();
            reason
                .or_else(|| row.starts_table.then(|| headers.of_other_table(&texts(), row.line))?)
        });
        let error = match other_header {
            Some(reason) => Some(RowError::new(0, reason).fatal()),
            None => aside.or(units).or_else(unnamed).map(|(cell, reason)| {
                RowError::in_field(0, &self.named.name_of(cell), row.cell(cell), reason)
            }),
        };
        let fault = error
            .map(|error| RowError { line: Some(row.line), ..error }.into())
            .or_else(|| row.fault.take());
        let pick = |place: &Option<usize>| {
            let cell = place.map(|place| cells[place]);
            let own = cell
                .and_then(|cell| row.cells.get(cell).copied())
                .filter(|(span, _)| span.start < span.end);
            let merged = || {
                let ((text, kind), start) = (merged_cell(cell?)?, row.text.len());
                row.text.push_str(text);
                Some((CellSpan::new(start, row.text.len()), kind))
            };
            own.or_else(merged).unwrap_or((CellSpan::default(), StoredType::Text))
        };
        (row.cells, row.fault) = (places.iter().map(pick).collect(), fault);
        Some(row)
    }
}
