//! Rows below a header that are not records.

mod headers;
mod notes;
mod printed;
mod sums;
mod totals;
mod units;

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Mutex;

use siftload_core::Reason;
use siftload_core::flow::lock;

pub(crate) use headers::{Headers, has_digit, heads_numbers, other_table};
pub(crate) use printed::{PrintedKind, PrintedRows};
pub(crate) use totals::TotalDetector;
pub(crate) use units::{UnitsRow, is_unit, units_refused};

use self::notes::{NoteDetector, note_refused, opens_note};
use self::totals::total_refused;
use crate::heading::Heading;
use crate::{CsvOptions, NonRecordPolicy, SourceOptions};

const PLACEHOLDERS: [&str; 12] =
    ["-", "--", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none", "tbd"];

/// Tells the totals and the notes of one table from its records.
#[derive(Debug)]
pub(crate) struct NonRecordDetector {
    totals: Option<(TotalDetector, NonRecordPolicy)>,
    notes: Option<(NoteDetector, NonRecordPolicy)>,
    /// The last line that is looked at closely, which is mostly that of the heading.
    last_line: u64,
    /// Below it, a row that fills these cells is no note, and no total unless it opens with a label.
    probes: Vec<usize>,
    /// The lines of the skipped notes that may be titles of sections.
    skipped_titles: Mutex<BTreeSet<u64>>,
}

/// What becomes of a row that is no record.
pub(crate) enum NonRecordVerdict {
    Skipped,
    /// For the sake of this cell.
    Refused(usize, Reason),
}

impl NonRecordDetector {
    /// The rows of the heading lack `left` cells at the start.
    pub fn new<R>(heading: &Heading<R>, left: usize, options: &CsvOptions) -> Self {
        let totals =
            (options.totals != NonRecordPolicy::Keep).then(|| TotalDetector::new(heading, left));
        let notes = NoteDetector::new(heading, left, options);
        let mut probes: Vec<_> = totals
            .iter()
            .flat_map(TotalDetector::probes)
            .chain(notes.iter().flat_map(NoteDetector::probes))
            .collect();
        probes.sort_unstable();
        probes.dedup();
        let doubts_all = totals.as_ref().is_some_and(TotalDetector::doubts_all);
        Self {
            totals: totals.map(|totals| (totals, options.totals)),
            notes: notes.map(|notes| (notes, options.notes)),
            last_line: if doubts_all {
                u64::MAX
            } else {
                heading.rows.last().map_or(0, |last| last.line)
            },
            probes,
            skipped_titles: Mutex::default(),
        }
    }

    /// Whether a row is plainly a record, as nearly all are. `is_filled` may miss a short cell.
    #[inline(always)]
    pub fn is_plain(&self, row: &[u8], line: u64, is_filled: impl Fn(usize) -> bool) -> bool {
        line > self.last_line
            && self.probes.iter().all(|&cell| is_filled(cell))
            && !TotalDetector::may_open(row)
    }

    /// Rules out nearly every other by its text and its empty cells.
    pub fn may_be(&self, row: &[u8], line: u64, is_empty: impl Fn(usize) -> bool) -> bool {
        self.totals.as_ref().is_some_and(|(totals, _)| totals.may_be(row, line, &is_empty))
            || self.notes.as_ref().is_some_and(|(notes, _)| notes.may_be(is_empty))
    }

    /// The last title that was skipped within some lines, which must have been read.
    pub fn skipped_title(&self, lines: Range<u64>) -> Option<u64> {
        lock(&self.skipped_titles).range(lines).next_back().copied()
    }

    /// `None` for a record. The cells are trimmed. A gap is a blank row, and any lone cells below it.
    pub fn judge(
        &self,
        cells: &[impl AsRef<str>],
        line: u64,
        follows_gap: impl FnOnce() -> bool,
        ends_table: impl Fn() -> bool,
    ) -> Option<NonRecordVerdict> {
        let total = self.totals.as_ref().and_then(|(totals, aside)| {
            let cell = totals.cell(cells, line, &ends_table)?;
            Some((aside, cell, total_refused(cells.get(cell)?.as_ref())))
        });
        let (aside, cell, reason) = total.or_else(|| {
            let (notes, aside) = self.notes.as_ref()?;
            let cell = notes.cell(cells, line, follows_gap, &ends_table)?;
            if *aside == NonRecordPolicy::Skip && !opens_note(cells[cell].as_ref()) {
                lock(&self.skipped_titles).insert(line);
            }
            Some((aside, cell, note_refused()))
        })?;
        Some(if *aside == NonRecordPolicy::Skip {
            NonRecordVerdict::Skipped
        } else {
            NonRecordVerdict::Refused(cell, reason)
        })
    }
}

/// Whether a cell is a usual way to say that there is no value.
pub fn is_placeholder(cell: &str) -> bool {
    PLACEHOLDERS.iter().any(|known| known.eq_ignore_ascii_case(cell))
}

/// The spellings of null that any field has.
fn nulls(options: &SourceOptions) -> HashSet<String> {
    let formats = options.fields.iter().map(|field| &field.format).chain(&options.undeclared);
    formats.flat_map(|format| format.nulls.iter().cloned()).collect()
}
