//! What a fold has to tell the loads that follow it.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, TimestampMicrosecondArray, UInt8Array};

use super::fold::Fold;
use super::keys::NONE;
use crate::error::Result;
use crate::follow::fate;
use crate::layout::{NO_RECORD, batch_of, first_number, whole};

/// Something has become of a row, other than being loaded.
#[derive(Clone)]
pub(super) struct RowEvent {
    fate: u8,
    /// A cell with the values that find the row.
    pub key: u32,
    /// One for each reported column.
    cells: Vec<u32>,
    record: u64,
    number: u64,
    moment: Option<i64>,
}

impl Fold<'_> {
    /// Tells of a row, by its cells. Without a change, it happens at the end of the delivery.
    pub fn report(
        &mut self,
        fate: u8,
        cell: impl Fn(&Self, usize) -> u32,
        change: u32,
        moment: Option<i64>,
    ) {
        let Some(reported) = &self.plan.reported else { return };
        let last_file = || self.plan.schedule.files_of(self.delivery).end.saturating_sub(1);
        let (records, numbers) = (&self.part.records, &self.part.numbers);
        let event = RowEvent {
            fate,
            key: cell(self, self.finder().column),
            cells: reported.iter().map(|&column| cell(self, column)).collect(),
            record: records.get(change as usize).copied().unwrap_or(NO_RECORD),
            number: numbers
                .get(change as usize)
                .copied()
                .unwrap_or_else(|| first_number(last_file())),
            moment,
        };
        self.events.push(event);
    }

    pub fn report_row(&mut self, fate: u8, row: usize, change: u32, moment: Option<i64>) {
        self.report(fate, |fold, column| fold.cells_of(row)[column], change, moment);
    }

    /// Tells of the row that a change is for.
    pub fn report_change(&mut self, fate: u8, change: usize) {
        let cell = self.part.cell_of(change);
        self.report(fate, |_, _| cell, change as u32, self.part.moment(change));
    }

    /// All events, as [`Fates`](crate::follow::ParentOutcomes) holds them.
    pub fn event_rows(&mut self) -> Result<Option<RecordBatch>> {
        let Some(reported) = &self.plan.reported else { return Ok(None) };
        for &row in self.stored {
            if !self.rows[row as usize].is_live && self.versions.is_none() {
                self.report(fate::GONE, |_, _| row, NONE, None);
            }
        }
        let events = self.events.iter();
        let values = (0..).zip(reported).map(|(place, &column)| {
            self.gather(column, events.clone().map(|event| event.cells[place]))
        });
        let mut columns = values.collect::<Result<Vec<_>>>()?;
        columns.extend([
            Arc::new(
                events.clone().map(|event| event.moment).collect::<TimestampMicrosecondArray>(),
            ) as ArrayRef,
            whole(events.clone().map(|event| event.record)),
            whole(events.clone().map(|event| event.number)),
            Arc::new(UInt8Array::from_iter_values(events.map(|event| event.fate))),
        ]);
        batch_of(columns).map(Some)
    }
}
