//! A row of a table as a unit for the steps.

use arrow::array::AsArray;
use siftload_core::value::CellSpan;
use siftload_core::{Batch, RowError};

use crate::steps::{CellText, RecordPosition, StepError, StoredType, UnitList, WholeUnit};

#[derive(Default)]
pub(crate) struct CellRow {
    /// The row as it was read, and after it any cells that are not found in that.
    pub text: String,
    pub raw_length: usize,
    /// One for each column of the program.
    pub cells: Vec<(CellSpan, StoredType)>,
    pub line: u64,
    /// In a table that was found on pages.
    pub page: Option<u64>,
    pub fault: Option<StepError>,
    /// In a grid, the row below is no record.
    pub ends_table: bool,
    /// In a sheet, a blank row stands above it, and perhaps titles.
    pub follows_gap: bool,
    /// In a sheet, it follows a gap, and has words above the numbers of the row below.
    pub starts_table: bool,
}

impl CellRow {
    pub fn cell(&self, column: usize) -> &str {
        self.cells
            .get(column)
            .map_or("", |(span, _)| &self.text[span.start as usize..span.end as usize])
    }

    pub fn texts(&self) -> Vec<&str> {
        (0..self.cells.len()).map(|cell| self.cell(cell).trim()).collect()
    }

    pub fn push_cell(&mut self, text: &str, kind: StoredType) {
        self.cells.push((CellSpan::new(self.text.len(), self.text.len() + text.len()), kind));
        self.text.push_str(text);
    }
}

/// Adds the rows of a batch whose columns are all text.
pub(crate) fn push_batch(batch: &Batch, kinds: &[StoredType], rows: &mut UnitList<CellRow>) {
    let (origins, mut errors) = (batch.origins(), batch.errors().iter().peekable());
    for (number, &line) in origins.lines.iter().enumerate() {
        let text = origins.raw_text(number);
        let mut row = CellRow { raw_length: text.len(), text, line, ..CellRow::default() };
        for (column, &kind) in batch.columns().iter().zip(kinds) {
            let column = column.as_string::<i32>();
            row.push_cell(
                if arrow::array::Array::is_null(column, number) {
                    ""
                } else {
                    column.value(number)
                },
                kind,
            );
        }
        while let Some(error) = errors.next_if(|error| error.row == number) {
            row.fault = Some(RowError { line: Some(line), ..error.clone() }.into());
        }
        rows.push(row);
    }
}

impl WholeUnit for CellRow {
    const JOIN: Option<&'static str> = Some("");

    fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.cells[..]) + size_of::<Self>()
    }

    fn line(&self, _: u32) -> u64 {
        self.line
    }

    fn page(&self) -> Option<u64> {
        self.page
    }

    fn raw(&self) -> &str {
        &self.text[..self.raw_length]
    }

    fn fault(&self) -> Option<StepError> {
        self.fault.clone()
    }

    fn read<'a>(
        &'a self,
        _: u32,
        place: &RecordPosition,
        _: bool,
        out: &mut Vec<CellText<'a>>,
    ) -> Result<(), StepError> {
        let (text, kind) = place.column.map_or((self.raw(), StoredType::Text), |column| {
            (self.cell(column), self.cells[column].1)
        });
        out.push(CellText { text: text.into(), kind, line: self.line });
        Ok(())
    }
}
