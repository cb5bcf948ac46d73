//! Values that a record does not have at all. What they mean depends on the rest of their file, so
//! they are marked as they pass, and settled when the input has ended.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt8Array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::DataType;
use siftload_core::spool::numbers;
use siftload_core::{ErrorKind, Quoted, Reason, absence, reason};

use crate::ParentRows;
use crate::error::Result;
use crate::layout::{batch_of, file_of, op, treatment};
use crate::plan::LoadPlan;

pub(crate) fn undecided() -> Reason {
    ErrorKind::MissingValue
        .because("the record does not have it, and the table does")
        .set("absent", r#"say what that means with absent="keep" or absent="null" on the <source>"#)
}

pub(crate) fn undecided_rows() -> Reason {
    ErrorKind::MissingValue
        .because("the record does not mention its rows, and the table has some")
        .set("absent", r#"say what that means with absent="keep" or absent="null" on the <source>"#)
}

pub(crate) fn uncomputable(absent: &str) -> Reason {
    ErrorKind::MissingValue.because(reason!("it is computed from a field that may have changed and from {}, which the table has and the record does not", Quoted(absent))).set("absent", r#"send both, compute it when you read the table, or set absent="null""#)
}

/// Something that a file may have in no record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) enum Mention {
    /// A column, by its number among the used ones.
    Column(usize),
    /// The rows of a parent.
    Rows,
}

/// Gives the absent cells of a column their treatments. If it is computed, a null that also comes of
/// values which are there is ignored, and so the fold can tell it from one that is absent.
pub(crate) fn treat(cells: &mut [u8], values: &ArrayRef, flags: &UInt8Array, is_computed: bool) {
    // A detail table that is absent has no rows, and is not null.
    let is_detail =
        matches!(values.data_type(), DataType::List(item) if item.data_type().is_nested());
    let nulls = values.logical_nulls();
    for (row, &flags) in flags.values().iter().enumerate().filter(|(_, flags)| **flags != 0) {
        let is_blank = is_detail || nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        let is_mixed = is_computed && flags & absence::FILLED == 0;
        cells[row] = match (flags & absence::KEEP != 0, is_blank) {
            (true, true) if is_mixed => treatment::IGNORE,
            (true, true) => treatment::ABSENT,
            _ if cells[row] == treatment::IGNORE => continue,
            (false, _) if flags & (absence::UNDECIDED | absence::UNLISTED) == absence::UNLISTED => {
                treatment::DEFAULTED
            }
            // An expression has made something of the absence.
            (_, false) if flags & absence::FILLED == 0 => continue,
            (true, false) => treatment::IGNORE,
            (false, true) if is_mixed => treatment::PARTLY_OMITTED,
            (false, true) => treatment::OMITTED,
            (false, false) => treatment::DEFAULTED,
        };
    }
}

/// What some of these rows have.
pub(crate) fn mentions(
    treatments: &[Option<Vec<u8>>],
    parents: Option<&ParentRows>,
) -> Vec<Mention> {
    let has_any = |cells: &Vec<u8>| cells.iter().any(|&cell| cell < treatment::OMITTED);
    let columns =
        (0..treatments.len()).filter(|&used| treatments[used].as_ref().is_some_and(has_any));
    let has_rows = |parents: &ParentRows| {
        parents
            .absences
            .as_ref()
            .map_or(!parents.starts.is_empty(), |flags| flags.values().contains(&0))
    };
    columns
        .map(Mention::Column)
        .chain(parents.is_some_and(has_rows).then_some(Mention::Rows))
        .collect()
}

/// What each file has mentioned so far.
#[derive(Default)]
pub(crate) struct Mentions {
    pub all: HashSet<(usize, Mention)>,
    /// Some change waits for them.
    pub is_needed: bool,
}

impl Mentions {
    pub fn add(
        &mut self,
        plan: &LoadPlan,
        changes: &RecordBatch,
        file: usize,
        mentions: Vec<Mention>,
    ) {
        self.all.extend(mentions.into_iter().map(|mention| (file, mention)));
        let layout = plan.changes();
        let is_open = |used| {
            let cells = layout.treatments(changes, used).unwrap_or_default();
            cells.iter().max() >= Some(&treatment::OMITTED)
        };
        self.is_needed = self.is_needed
            || (changes.num_rows() > 0
                && ((0..layout.width).any(is_open)
                    || layout.ops(changes).iter().max() >= Some(&op::OMIT)));
    }

    /// What a whole file lacks is left alone, and what else a snapshot lacks is null. Anything
    /// else stays omitted, which is an error only if it matters.
    pub fn settle(&self, plan: &LoadPlan, changes: &RecordBatch) -> Result<RecordBatch> {
        let layout = plan.changes();
        let files = numbers(changes, layout.number()).iter().map(|&number| file_of(number));
        let settled = |cells: &[u8], mention, meaning: &dyn Fn(u8, bool, bool) -> u8| {
            let (mut known, mut is_mentioned, mut is_snapshot) = (None, false, false);
            UInt8Array::from_iter_values(cells.iter().zip(files.clone()).map(|(&cell, file)| {
                if known.replace(file) != Some(file) {
                    is_mentioned = self.all.contains(&(file, mention));
                    is_snapshot = plan.schedule.delivery_of(file).is_complete;
                }
                meaning(cell, is_mentioned, is_snapshot)
            }))
        };
        let of_cell = |cell, is_mentioned, is_snapshot| match (cell, is_mentioned, is_snapshot) {
            (treatment::OMITTED, false, _) => treatment::ABSENT,
            (treatment::DEFAULTED | treatment::PARTLY_OMITTED, false, _) => treatment::IGNORE,
            (treatment::DEFAULTED, ..) | (treatment::OMITTED.., _, true) => treatment::WRITE,
            (treatment::PARTLY_OMITTED, ..) => treatment::OMITTED,
            _ => cell,
        };
        let mut columns = changes.columns().to_vec();
        for used in 0..layout.width {
            if let Some(cells) = layout.treatments(changes, used) {
                columns[layout.width + used] =
                    Arc::new(settled(cells, Mention::Column(used), &of_cell));
            }
        }
        const DROPPED: u8 = u8::MAX;
        let of_op = |asked, is_mentioned, is_snapshot| match (asked, is_mentioned, is_snapshot) {
            (op::OMIT | op::UNLIST, false, _) => DROPPED,
            (op::OMIT, _, true) | (op::UNLIST, ..) => op::CLEAR,
            _ => asked,
        };
        let ops = settled(layout.ops(changes), Mention::Rows, &of_op);
        let kept = BooleanArray::from_unary(&ops, |op| op != DROPPED);
        columns[layout.op()] = Arc::new(ops);
        Ok(filter_record_batch(&batch_of(columns)?, &kept)?)
    }
}
