//! Totals that no label gives away by itself. They hold the sum of the rows above them.

use siftload_core::value::{DecimalMark, Number, NumberMarks, plain_decimal};

use super::totals::{TotalDetector, has_label, is_amount, is_label, is_mean, is_word};
use crate::heading::SampleRow;

/// The sum of fewer numbers is too often the next by chance, as in 1, 2, 3.
const FEWEST_TERMS: u32 = 3;

/// What the rows at the top of a table say of its totals.
#[derive(Debug, Default)]
pub(super) struct Sums {
    /// Those among them, by line.
    found: Vec<SumCandidate>,
    /// A cell that every record among them fills.
    pub anchor: Option<usize>,
    /// Several have no label, and few records look like them. So any row that does is one more.
    has_groups: bool,
    /// The same for those with a label such as `Total receipts`.
    has_sections: bool,
    /// Those have it after the name of their group, so the start of a row does not give them away.
    pub has_inner_labels: bool,
    columns: Vec<AmountColumn>,
    /// Their first line and their last.
    lines: (u64, u64),
}

#[derive(Debug)]
struct SumCandidate {
    line: u64,
    cell: usize,
    /// It has no word, and lacks the anchor.
    is_bare: bool,
    is_labelled: bool,
}

/// A column of amounts, read with one decimal mark.
#[derive(Debug)]
struct AmountColumn {
    cell: usize,
    mark: DecimalMark,
    all: Sum,
    /// Since the last total.
    group: Sum,
    largest: f64,
}

#[derive(Debug, Default, Clone, Copy)]
struct Sum {
    value: f64,
    terms: u32,
}

impl Sum {
    /// The terms may have been rounded one by one.
    fn is(self, total: Amount, fewest_terms: u32) -> bool {
        let last_place = if total.places > 1 { 0.1_f64.powi(total.places) } else { 0.0 };
        self.terms >= fewest_terms
            && self.value != 0.0
            && (self.value - total.value).abs()
                <= last_place * f64::from(self.terms).sqrt() + self.value.abs() * 1e-12
    }
}

#[derive(Clone, Copy)]
struct Amount {
    value: f64,
    places: i32,
}

impl AmountColumn {
    fn read(&self, cells: &[impl AsRef<str>]) -> Option<Amount> {
        let text = cells.get(self.cell)?.as_ref();
        if let Some((digits, places)) = plain_decimal(text, self.mark) {
            return Some(Amount {
                value: digits as f64 / 10_u64.pow(places) as f64,
                places: places as i32,
            });
        }
        let format = NumberMarks { decimal: Some(self.mark), ..NumberMarks::default() }.format();
        let number = is_amount(text).then(|| Number::read(text, &format).ok())??;
        Some(Amount { value: number.to_f64(), places: number.places() as i32 })
    }

    fn add(&mut self, cells: &[String]) {
        let Some(Amount { value: term, .. }) = self.read(cells) else { return };
        for sum in [&mut self.all, &mut self.group] {
            *sum = Sum { value: sum.value + term, terms: sum.terms + u32::from(term != 0.0) };
        }
        self.largest = self.largest.max(term.abs());
    }
}

fn is_bare(cells: &[impl AsRef<str>], anchor: usize) -> bool {
    let texts = cells.iter().map(AsRef::as_ref);
    cells.get(anchor).is_some_and(|cell| cell.as_ref().is_empty())
        && texts.clone().any(is_amount)
        && !texts.clone().any(is_word)
}

/// The label of a row: its only word, or its last as in `North,Subtotal`.
fn label_cell(cells: &[impl AsRef<str>]) -> Option<usize> {
    let mut words = (0..cells.len()).filter(|&cell| is_word(cells[cell].as_ref()));
    let last = words.next_back()?;
    let text = cells[last].as_ref();
    (is_label(text) || (has_label(text) && words.next().is_none())).then_some(last)
}

/// The one word of a row that holds sums, or else the first of them. With another sign of a total,
/// it may also hold means and the like, and with a label fewer terms will do.
fn summing_cell(
    columns: &[AmountColumn],
    cells: &[String],
    is_bare: bool,
    is_labelled: bool,
) -> Option<usize> {
    let places = |is: fn(&str) -> bool| (0..cells.len()).filter(move |&cell| is(&cells[cell]));
    let sums_of = |terms: u32| {
        let is_sum = |column: &&AmountColumn| {
            column
                .read(cells)
                .is_some_and(|total| column.all.is(total, terms) || column.group.is(total, terms))
        };
        columns.iter().filter(is_sum).map(|column| column.cell).collect::<Vec<_>>()
    };
    let (long, mut words) = (sums_of(FEWEST_TERMS), places(is_word));
    let sums = if is_labelled {
        sums_of(if places(is_amount).count() > 1 { 1 } else { 2 })
    } else {
        long.clone()
    };
    let cell = *sums.first()?;
    let cell = words.next_back().unwrap_or(cell);
    let are_all_sums = || places(is_amount).all(|cell| sums.binary_search(&cell).is_ok());
    match words.next() {
        None => ((is_bare || is_labelled) && !long.is_empty()) || are_all_sums(),
        Some(_) => is_label(&cells[cell]) && are_all_sums(),
    }
    .then_some(cell)
}

impl Sums {
    /// The rows lack `left` cells at the start.
    pub fn new<R>(rows: &[SampleRow<R>], left: usize) -> Self {
        let is_row =
            |row: &SampleRow<R>| row.filled() > 1 && row.cells.iter().any(|cell| is_amount(cell));
        let Some(first) = rows.iter().find(|row| is_row(row)) else { return Self::default() };
        let anchor = first.cells.iter().position(|cell| !cell.is_empty()).unwrap_or(0);
        let (mut columns, mut found, mut is_always_filled) = (columns_of(rows), Vec::new(), true);
        let (mut bare_rows, mut labelled_rows) = (0, 0);
        let mut has_inner_labels = false;
        for (index, row) in rows.iter().enumerate() {
            let cells = &row.cells[..];
            let has_word_of_total = cells.iter().any(|cell| has_label(cell));
            let opens_with_label = has_word_of_total
                && cells.iter().find(|cell| is_word(cell)).is_some_and(|word| has_label(word));
            let is_bare = is_bare(cells, anchor);
            // A full row may hold one sum by chance, but hardly two.
            let may_close = index + 1 == rows.len()
                && row.filled() > 2
                && cells.iter().filter(|cell| is_amount(cell)).count() + 1 == row.filled();
            let has_any_label =
                opens_with_label || (has_word_of_total && label_cell(cells).is_some());
            // A short row is taken for a total only where the table ends.
            let may_end = || {
                rows.get(index + 1).is_none_or(|next| {
                    next.after_blank
                        || TotalDetector::ends_table(next.cells.iter().map(String::as_str))
                })
            };
            let cell = (is_bare
                || has_any_label
                || may_close
                || (row.filled() < first.filled() && may_end()))
            .then(|| summing_cell(&columns, cells, is_bare, has_any_label))
            .flatten();
            let follows_total =
                found.last().is_some_and(|total: &SumCandidate| total.line + 1 == row.line);
            let cell = cell.or((follows_total && is_mean(row.cell(anchor))).then_some(anchor));
            let is_labelled = opens_with_label || (has_any_label && cell.is_some());
            has_inner_labels |= is_labelled && !opens_with_label;
            bare_rows += usize::from(is_bare);
            labelled_rows += usize::from(has_any_label);
            found.extend(cell.map(|cell| SumCandidate {
                line: row.line,
                cell: cell + left,
                is_bare,
                is_labelled,
            }));
            if is_bare || is_labelled || cell.is_some() {
                columns.iter_mut().for_each(|column| column.group = Sum::default());
            } else {
                columns.iter_mut().for_each(|column| column.add(cells));
                is_always_filled &=
                    !is_row(row) || cells.get(anchor).is_some_and(|cell| !cell.is_empty());
            }
        }
        // A total may also stand above its terms, of which these may be only the first.
        let covers = |column: &AmountColumn| {
            column.read(&first.cells).is_some_and(|total| {
                column.all.terms >= FEWEST_TERMS && total.value >= column.all.value * 0.999
            })
        };
        if is_label(first.cell(anchor))
            && first.cells.iter().filter(|cell| is_word(cell)).count() == 1
            && !columns.is_empty()
            && columns.chunk_by(|a, b| a.cell == b.cell).all(|readings| readings.iter().any(covers))
        {
            found.push(SumCandidate {
                line: first.line,
                cell: anchor + left,
                is_bare: false,
                is_labelled: true,
            });
        }
        columns.iter_mut().for_each(|column| column.cell += left);
        let bare_sums = found.iter().filter(|candidate| candidate.is_bare).count();
        Self {
            has_groups: bare_sums > 1 && bare_sums * 2 >= bare_rows,
            has_sections: labelled_rows > 1
                && found.iter().filter(|found| found.is_labelled).count() == labelled_rows,
            has_inner_labels,
            anchor: is_always_filled.then_some(anchor + left),
            found,
            columns,
            lines: (first.line, rows[rows.len() - 1].line),
        }
    }

    /// Rules out nearly every row without reading it.
    #[inline]
    pub fn may_be(&self, line: u64, is_empty: impl FnOnce(usize) -> bool) -> bool {
        self.has_inner_labels || self.anchor.is_some_and(is_empty) || self.at(line).is_some()
    }

    fn at(&self, line: u64) -> Option<&SumCandidate> {
        if line > self.lines.1 {
            return None;
        }
        self.found.iter().find(|candidate| candidate.line == line)
    }

    /// The cell that gives a total away, if this row is one.
    pub fn cell(
        &self,
        cells: &[impl AsRef<str>],
        line: u64,
        ends_table: impl FnOnce() -> bool,
    ) -> Option<usize> {
        if let Some(found) = self.at(line) {
            return (found.is_labelled || (found.is_bare && self.has_groups) || ends_table())
                .then_some(found.cell);
        }
        let is_alone = || cells.iter().filter(|cell| is_word(cell.as_ref())).count() == 1;
        let label = label_cell(cells).filter(|_| self.has_inner_labels || is_alone());
        let amount = cells.iter().position(|cell| is_amount(cell.as_ref()))?;
        if label.is_some() && self.has_sections {
            return label;
        }
        if label.is_none() {
            self.anchor.filter(|&anchor| is_bare(cells, anchor))?;
            if self.has_groups {
                return Some(amount);
            }
        }
        // The rows in between are read in parallel, so their sum is judged by those at the top.
        let (first, last) = self.lines;
        let times = (line > last).then(|| (line - first) as f64 / (last + 1 - first) as f64)?;
        let is_as_large = |column: &&AmountColumn| {
            let least = (column.all.value.abs() * times / 4.0).max(column.largest * 2.0);
            column.all.terms >= FEWEST_TERMS
                && column.read(cells).is_some_and(|total| total.value.abs() > least)
        };
        self.columns
            .iter()
            .find(is_as_large)
            .map(|column| label.unwrap_or(column.cell))
            .filter(|_| ends_table())
    }
}

/// Each column with each mark that reads all its amounts.
fn columns_of<R>(rows: &[SampleRow<R>]) -> Vec<AmountColumn> {
    let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let both = |cell| {
        [DecimalMark::Point, DecimalMark::Comma].map(|mark| AmountColumn {
            cell,
            mark,
            all: Sum::default(),
            group: Sum::default(),
            largest: 0.0,
        })
    };
    let reads_all = |column: &AmountColumn| {
        let cells = rows.iter().map(|row| &row.cells[..]);
        let mut amounts = cells
            .filter(|cells| cells.get(column.cell).is_some_and(|text| is_amount(text)))
            .peekable();
        amounts.peek().is_some() && amounts.all(|cells| column.read(cells).is_some())
    };
    (0..width).flat_map(both).filter(reads_all).collect()
}
