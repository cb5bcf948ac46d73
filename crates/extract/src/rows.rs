//! A row of a table as a unit for the steps.

use arrow::array::AsArray;
use siftload_core::value::Span;
use siftload_core::{Batch, RowError};

use crate::steps::{Fault, Item, Kind, Listed, Piece, Place};

#[derive(Default)]
pub(crate) struct Row {
    /// The row as it was read, and after it any cells that are not found in that.
    pub text: String,
    pub raw_length: usize,
    /// One for each column of the program.
    pub cells: Vec<(Span, Kind)>,
    pub line: u64,
    pub fault: Option<Fault>,
    /// In a sheet, the row below is no record.
    #[cfg(feature = "workbook")]
    pub ends_table: bool,
    /// In a sheet, a blank row stands above it, and perhaps titles.
    #[cfg(feature = "workbook")]
    pub follows_gap: bool,
    /// In a sheet, it follows a gap, and has words above the numbers of the row below.
    #[cfg(feature = "workbook")]
    pub starts_table: bool,
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells
            .get(column)
            .map_or("", |(span, _)| &self.text[span.start as usize..span.end as usize])
    }

    /// Its cells, trimmed.
    #[cfg(feature = "workbook")]
    pub fn texts(&self) -> Vec<&str> {
        (0..self.cells.len()).map(|cell| self.cell(cell).trim()).collect()
    }

    pub fn push_cell(&mut self, text: &str, kind: Kind) {
        self.cells.push((Span::new(self.text.len(), self.text.len() + text.len()), kind));
        self.text.push_str(text);
    }
}

/// Adds the rows of a batch whose columns are all text.
pub(crate) fn push_batch(batch: &Batch, kinds: &[Kind], rows: &mut Listed<Row>) {
    let (origins, mut errors) = (batch.origins(), batch.errors().iter().peekable());
    for (number, &line) in origins.lines.iter().enumerate() {
        let text = origins.raw_text(number);
        let mut row = Row { raw_length: text.len(), text, line, ..Row::default() };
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

impl Item for Row {
    const JOIN: Option<&'static str> = Some("");

    fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.cells[..]) + size_of::<Self>()
    }

    fn line(&self, _: u32) -> u64 {
        self.line
    }

    fn raw(&self) -> &str {
        &self.text[..self.raw_length]
    }

    fn fault(&self) -> Option<Fault> {
        self.fault.clone()
    }

    fn read<'a>(
        &'a self,
        _: u32,
        place: &Place,
        _: bool,
        out: &mut Vec<Piece<'a>>,
    ) -> Result<(), Fault> {
        let (text, kind) = place
            .column
            .map_or((self.raw(), Kind::Text), |column| (self.cell(column), self.cells[column].1));
        out.push(Piece { text: text.into(), kind, line: self.line });
        Ok(())
    }
}
