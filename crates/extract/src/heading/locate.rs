//! Finds the header: below any title, and above the first record.

use std::collections::HashSet;

use siftload_core::{Reason, names};

use super::columns::joined;
use super::kinds::{RowKind, blends_in, is_mostly_numbers, kind_of, numeric, rising};
use super::{Heading, SampleRow};
use crate::CsvOptions;
use crate::non_records::{is_unit, other_table};

/// With more rows, what stands above a table is a table too.
const MAX_TITLE_ROWS: usize = 15;

/// What some rows are to a later one that may be the header.
enum Above {
    /// It is one of their records.
    Header,
    Title,
    /// They are more likely a title than not.
    Doubtful,
    Table,
}

/// The number of cells up to the last that is filled.
fn reach<R>(row: &SampleRow<R>) -> usize {
    row.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

impl<R> Heading<R> {
    pub(super) fn locate(&mut self, options: &CsvOptions, expected: &[&str]) {
        let levels = options.header_rows.clamp(1, self.rows.len());
        let mut start = if options.skip.is_none() { self.pass_titles(options.guesses) } else { 0 };
        if levels > 1 {
            // The upper rows are sparse, and so may have passed for a title.
            let highest = (start + 1).saturating_sub(levels);
            start = start.min(self.rows.len() - levels);
            while start > highest
                && !self.rows[start].after_blank
                && match kind_of(&self.rows, start + levels - 1) {
                    RowKind::Record => !self.continues(start + levels - 1),
                    RowKind::Words => self.rows[start - 1].filled() > 1,
                    RowKind::Mixed => {
                        self.rows[start - 1].filled() > 1 && !self.continues(start + levels - 1)
                    }
                    _ => false,
                }
            {
                start -= 1;
            }
        }
        self.header = start..start + levels;
        self.follow_names(expected);
        if self.expected_found > 0 || levels > 1 {
            let (lowest, top) = (self.header.end - 1, self.rows[self.header.start].line);
            let is_record = self.expected_found == 0
                && options.skip.is_none()
                && !self.rows[lowest].cells[0].is_empty()
                && matches!(kind_of(&self.rows, lowest), RowKind::Record | RowKind::Mixed)
                && !self.continues(lowest);
            let advice = format!(
                r#"lower header-rows if it is a record, or set skip="{}" if it is part of the header"#,
                top - 1
            );
            self.doubt = is_record.then(|| {
                (
                    self.rows[lowest].line,
                    Reason::from("the row has values in place of names").set("header-rows", advice),
                )
            });
            return;
        }

        let is_record = match kind_of(&self.rows, start) {
            _ if options.skip.is_some() && !options.guesses => false,
            RowKind::Words => blends_in(&self.rows, start),
            kind => kind == RowKind::Record,
        };
        let line = self.rows[start].line;
        if options.guesses && is_record {
            self.header.end = start;
        } else if options.guesses {
            self.header.end +=
                (start + 1..self.rows.len()).take(3).take_while(|&row| self.continues(row)).count();
        } else if is_record {
            let advice = format!(
                r#"set header="false" if it is a record, or skip="{}" if it is the header"#,
                line - 1
            );
            self.doubt.get_or_insert((
                line,
                Reason::from("the row has values in place of names").set("header", advice),
            ));
        }
    }

    /// Returns the first row that is no title.
    fn pass_titles(&mut self, guesses: bool) -> usize {
        let mut start = 0;
        for row in 1..self.rows.len().saturating_sub(1) {
            let (top, line) = (self.rows[start].line, self.rows[row].line);
            match self.weigh(start, row, guesses) {
                Above::Header => continue,
                Above::Table => {
                    self.doubt = Some((line, other_table(line)));
                    break;
                }
                Above::Doubtful if !guesses => {
                    let nameless = if kind_of(&self.rows, row) == RowKind::Record {
                        r#" header="false""#
                    } else {
                        ""
                    };
                    let advice = format!(
                        r#"set skip="{}"{nameless} if it is a title, or skip="{}" if it is the header"#,
                        line - 1,
                        top - 1
                    );
                    let reason = Reason::from("the row has fewer names than there are columns")
                        .set("skip", advice);
                    self.doubt = Some((top, reason));
                }
                _ => {}
            }
            start = row;
        }
        start
    }

    /// A title is sparser than the header or of another width, and set off from it in a way that
    /// a header is not from its records.
    fn weigh(&self, start: usize, index: usize, guesses: bool) -> Above {
        let (above, row, below) =
            (&self.rows[start..index], &self.rows[index], &self.rows[index + 1..]);
        let filled = row.filled();
        let is_ragged = |title: &SampleRow<R>| {
            (reach(title) > row.cells.len() || title.cells.len() < reach(row))
                && below[0].cells.len() == row.cells.len()
                && below.iter().all(|other| other.cells.len() != title.cells.len())
        };
        let is_slight = above.iter().all(|title| title.filled() * 2 <= filled || is_ragged(title));
        let is_set_off = row.after_blank
            && ((guesses && index <= MAX_TITLE_ROWS)
                || above.iter().all(|title| title.filled() < filled));
        if filled < 2 || !(is_slight || is_set_off) {
            return Above::Header;
        }
        let is_lone = above.iter().all(|title| reach(title) == 1);
        let is_padded = above.iter().all(|title| title.cells.len() > 1);
        // Otherwise it is a file of one column, in which some values hold a delimiter.
        let all_divide =
            below.iter().filter(|row| row.cells.len() == 1).count() * 10 <= below.len();
        let is_table = || {
            let rows = above
                .iter()
                .filter(|row| row.filled() > 1 && !row.cells[0].ends_with([':', '=']))
                .count();
            let has_names = || kind_of(&self.rows[..index], start) == RowKind::Names;
            rows > MAX_TITLE_ROWS || (rows > 2 && (above[0].filled() > 2 || has_names()))
        };
        match kind_of(&self.rows, index) {
            RowKind::Names if is_table() => Above::Table,
            RowKind::Names if !is_lone && self.continues(index) => Above::Header,
            RowKind::Names
                if is_slight && (is_lone || row.after_blank || above.iter().all(is_ragged)) =>
            {
                Above::Title
            }
            RowKind::Names => Above::Doubtful,
            _ if !is_slight => Above::Header,
            RowKind::Words if row.after_blank && is_table() => Above::Table,
            RowKind::Words if is_lone && is_padded => Above::Title,
            RowKind::Words | RowKind::Mixed
                if row.after_blank
                    && !is_table()
                    && above.iter().all(|title| title.filled() * 2 <= filled) =>
            {
                Above::Title
            }
            _ if is_lone && if is_padded { filled > 2 } else { all_divide } => Above::Doubtful,
            _ if row.after_blank && above.len() > 1 && !is_table() => Above::Doubtful,
            _ => Above::Header,
        }
    }

    /// Whether a row is a further level of the names above it: it names or numbers the columns
    /// that those leave open.
    pub(crate) fn continues(&self, index: usize) -> bool {
        let (upper, row, below) =
            (&self.rows[index - 1], &self.rows[index], &self.rows[index + 1..]);
        let records = below.iter().skip_while(|row| {
            row.cells[0].is_empty() && !row.cells.iter().any(|cell| numeric(cell))
        });
        let is_keyed = records.clone().filter(|row| !row.cells[0].is_empty()).count() * 5
            > records.count() * 4;
        let lacks_key = is_keyed && row.cells[0].is_empty();
        let numbers = rising(&row.cells);
        if numbers.len() > 2 && numbers.len() == row.filled() {
            let is_above_words =
                numbers[0] == 1 && is_keyed && !below.iter().any(|row| numeric(&row.cells[0]));
            let is_under_group =
                (row.cell(1).is_empty() && numbers.len() > 3) || reach(upper) + 1 < reach(row);
            return (lacks_key && is_under_group) || is_above_words;
        }
        let is_under_group = |(cell, text): (usize, &String)| {
            let is_repeated = cell > 0 && upper.cell(cell) == upper.cell(cell - 1);
            !text.is_empty() && (upper.cell(cell).is_empty() || is_repeated) && !is_unit(text)
        };
        let names = || {
            let heads =
                (0..row.cells.len()).filter(|&cell| is_mostly_numbers(&self.rows, index + 1, cell));
            heads.map(|cell| row.cell(cell)).filter(|name| !name.is_empty()).collect::<HashSet<_>>()
        };
        // Labels and their values, as in `Date:`, are a title.
        !row.after_blank
            && !upper.cells[0].ends_with(':')
            && row.cells.len() <= upper.cells.len() + usize::from(upper.cells[0].is_empty())
            && row.cells.iter().enumerate().any(is_under_group)
            && kind_of(&self.rows, index) == RowKind::Names
            && (lacks_key || names().len() > 1)
            && (lacks_key || upper.filled() < reach(upper))
    }

    /// Moves the header to the first rows that hold the most expected names.
    fn follow_names(&mut self, expected: &[&str]) {
        let expected: HashSet<String> = expected.iter().map(|name| names::key(name)).collect();
        let (rows, levels, first) = (&self.rows, self.header.len(), self.header.start);
        let found_at = |start: usize| {
            let keys =
                joined(&rows[start..start + levels]).into_iter().map(|name| names::key(&name));
            // A small number may be the place of a column, and is a value in many a record.
            let keys = keys.filter(|key| {
                expected.contains(key) && (start == first || key.parse::<u8>().is_err())
            });
            keys.collect::<HashSet<_>>().len()
        };
        self.expected_found = found_at(first);
        for start in 0..=rows.len() - levels {
            let found = if self.expected_found < expected.len() { found_at(start) } else { 0 };
            // One cell of a record may chance to be a name.
            let is_like_data = || {
                let (header, row) = (&rows[self.header.start], &rows[start]);
                start > self.header.start
                    && header.filled() >= row.filled().max(2)
                    && header.cells.len() == row.cells.len()
                    && !row.after_blank
                    && !matches!(kind_of(rows, start), RowKind::Names)
            };
            if found > self.expected_found && (found > 1 || !is_like_data()) {
                (self.header, self.expected_found) = (start..start + levels, found);
            }
        }
    }
}
