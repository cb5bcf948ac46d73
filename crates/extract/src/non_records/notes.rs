//! Notes, page footers and the titles of sections: one cell of prose, where records have several.

use siftload_core::{ErrorKind, Reason};

use super::has_digit;
use crate::heading::Heading;
use crate::{CsvOptions, NonRecordPolicy};

pub(super) fn note_refused() -> Reason {
    ErrorKind::Note
        .because("the row looks like a note or a title, and not a record")
        .set("notes", r#"set notes="skip" or notes="keep" on the source"#)
}

#[derive(Debug)]
pub(super) struct NoteDetector {
    /// The cells that nearly all records fill. There are two or more.
    needed: Vec<usize>,
    usual: Vec<UsualCell>,
    /// The number of cells that a record fills.
    mean_filled: usize,
    /// Some records have only one cell, too.
    is_sparse: bool,
    /// The line of the first record, if the table has several sections with a title each.
    sections_start: Option<u64>,
}

/// What the records have in a cell.
#[derive(Debug, Default, Clone, Copy)]
struct UsualCell {
    most_words: usize,
    always_has_digit: bool,
}

fn words(cell: &str) -> usize {
    cell.split_whitespace().count()
}

/// The only cell that a row fills, if that has a letter.
fn lone_text(cells: &[impl AsRef<str>]) -> Option<(usize, &str)> {
    let mut filled =
        cells.iter().map(AsRef::as_ref).enumerate().filter(|(_, text)| !text.is_empty());
    filled.next().filter(|(_, text)| filled.next().is_none() && text.contains(char::is_alphabetic))
}

/// The first of at most two cells that a row fills, if that is words, as in `Closing balance,120`.
fn label(cells: &[impl AsRef<str>]) -> Option<usize> {
    let mut filled =
        cells.iter().map(AsRef::as_ref).enumerate().filter(|(_, text)| !text.is_empty());
    let (cell, text) = filled.next()?;
    (filled.nth(1).is_none() && text.contains(char::is_alphabetic) && !has_digit(text.as_bytes()))
        .then_some(cell)
}

/// As in `* net`, `Source: …` and `Page 2`.
pub(super) fn opens_note(cell: &str) -> bool {
    let mut words = cell.split_whitespace();
    let (first, second) = (words.next().unwrap_or_default(), words.next());
    first.starts_with(['*', '†', '©'])
        || first.ends_with(':')
        || (["page", "seite"].iter().any(|page| page.eq_ignore_ascii_case(first))
            && second.is_some_and(|number| number.starts_with(|c: char| c.is_ascii_digit())))
}

impl NoteDetector {
    /// `None` if no row is to be doubted.
    pub fn new<R>(heading: &Heading<R>, left: usize, options: &CsvOptions) -> Option<Self> {
        let rows = heading.data();
        let end = rows.iter().rposition(|row| row.filled() > 2).map_or(rows.len(), |last| last + 1);
        let is_footer = |index: usize| {
            index >= end && heading.width() > 3 && label(&rows[index].cells).is_some()
        };
        let records: Vec<_> = (0..rows.len())
            .filter(|&index| rows[index].filled() > 1 && !is_footer(index))
            .map(|index| &rows[index])
            .collect();
        if options.notes == NonRecordPolicy::Keep || records.len() < 2 {
            return None;
        }
        let column = |cell: usize| {
            records
                .iter()
                .filter_map(move |row| row.cells.get(cell))
                .filter(|text| !text.is_empty())
        };
        let needed =
            (0..heading.width()).filter(|&cell| column(cell).count() * 4 >= records.len() * 3);
        let needed: Vec<_> = needed.map(|cell| cell + left).collect();
        let usual = (0..heading.width()).map(|cell| UsualCell {
            most_words: column(cell).map(|text| words(text)).max().unwrap_or(0),
            always_has_digit: column(cell).all(|text| has_digit(text.as_bytes())),
        });
        let is_double_spaced = records.iter().skip(1).all(|row| row.after_blank);
        let titles = rows.array_windows().enumerate().filter(|(index, [title, below])| {
            (*index == 0 || title.after_blank)
                && lone_text(&title.cells).is_some_and(|(_, text)| !has_digit(text.as_bytes()))
                && below.filled() > 1
                && !is_double_spaced
        });
        let last_record = rows.iter().rposition(|row| row.filled() > 1).unwrap_or(0);
        let is_sparse = rows[..last_record].array_windows().any(|[above, row]| {
            above.filled() > 1
                && !row.after_blank
                && lone_text(&row.cells).is_some_and(|(_, text)| !opens_note(text))
        });
        (needed.len() > 1).then(|| Self {
            needed,
            is_sparse,
            mean_filled: records
                .iter()
                .map(|row| row.filled())
                .sum::<usize>()
                .div_ceil(records.len()),
            usual: std::iter::repeat_n(UsualCell::default(), left).chain(usual).collect(),
            sections_start: (titles.count() > 1).then(|| records[0].line),
        })
    }

    /// A note lacks one of these cells.
    pub fn probes(&self) -> impl Iterator<Item = usize> {
        self.needed.iter().rev().take(self.most_filled() + 1).copied()
    }

    /// Only in a wide table can a label with a value be told from a record.
    fn most_filled(&self) -> usize {
        if self.needed.len() > 2 && self.usual.len() > 3 { 2 } else { 1 }
    }

    /// Rules out nearly every row without reading it.
    #[inline]
    pub fn may_be(&self, is_empty: impl Fn(usize) -> bool) -> bool {
        self.needed.iter().filter(|&&cell| !is_empty(cell)).nth(self.most_filled()).is_none()
    }

    /// The first cell of a row, if that is a note. The cells are trimmed.
    pub fn cell(
        &self,
        cells: &[impl AsRef<str>],
        line: u64,
        follows_gap: impl FnOnce() -> bool,
        ends_table: impl FnOnce() -> bool,
    ) -> Option<usize> {
        let is_empty = |cell: usize| cells.get(cell).is_none_or(|text| text.as_ref().is_empty());
        // Words where every record has a code or a date, and little else.
        let is_footer = |&cell: &usize| {
            self.usual.get(cell).is_some_and(|usual| usual.always_has_digit)
                && self.needed.contains(&cell)
                && !self.is_sparse
                && self.may_be(is_empty)
                && self.needed.iter().any(|&cell| is_empty(cell))
                && (0..cells.len()).filter(|&cell| !is_empty(cell)).count() + 2 <= self.mean_filled
        };
        let footer = label(cells).filter(is_footer);
        let Some((cell, text)) = lone_text(cells) else {
            return footer
                .filter(|&cell| words(cells[cell].as_ref()) > 1 || follows_gap() || ends_table());
        };
        let usual = self.usual.get(cell).copied().unwrap_or_default();
        let is_prose = words(text) > usual.most_words.clamp(1, 2)
            || (!has_digit(text.as_bytes())
                && (usual.always_has_digit || self.sections_start.is_some()));
        let lacks_several =
            !self.is_sparse && self.needed.iter().filter(|&&other| other != cell).nth(1).is_some();
        // A record may have nothing but its name, so it takes three signs. A gap is the fourth.
        let is_sentence = words(text) > 3 * usual.most_words.max(1);
        let is_note = match [is_prose, opens_note(text) || is_sentence, lacks_several]
            .iter()
            .filter(|&&sign| sign)
            .count()
        {
            2 => {
                self.sections_start.is_some_and(|start| line < start)
                    || follows_gap()
                    || (footer.is_some() && words(text) > 1 && ends_table())
            }
            signs => signs == 3,
        };
        is_note.then_some(cell)
    }
}
