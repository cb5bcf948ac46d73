//! A table that runs on from the page before.

use crate::lines::{Line, median};
use crate::regions::{Region, grow};
use crate::table::Frame;
use crate::{Page, Rect, Table, TooDense};

const PAGE_WORDS: [&str; 5] = ["page", "seite", "blatt", "pagina", "pag"];

impl Page {
    /// Returns the place, among the [tables](Self::tables) that have been `found` on it, of the one
    /// that continues a table of the page before. That has the same header, or none and the same columns.
    /// It may take the place of some of them, since a few rows alone do not show all the columns.
    ///
    /// # Errors
    ///
    /// Fails if the page is past a limit.
    pub fn follow(
        &self,
        before: &Table,
        found: &mut Vec<Table>,
    ) -> Result<Option<usize>, TooDense> {
        let place = self.sequel(before, found)?;
        Ok(place.inspect(|&place| found[place].find_headings(before.heading.as_ref())))
    }

    fn sequel(&self, before: &Table, found: &mut Vec<Table>) -> Result<Option<usize>, TooDense> {
        let squeezed = |table: &Table| {
            table.names().concat().split_whitespace().collect::<String>().to_lowercase()
        };
        let is_repeated =
            |table: &Table| before.header_rows > 0 && squeezed(table) == squeezed(before);
        let repeated = found.iter().position(is_repeated);
        if repeated.is_some_and(|place| found[place].columns.len() == before.columns.len()) {
            return Ok(repeated);
        }
        let (content, columns) = (self.content()?, &before.columns);
        // First rows with no values may have been taken for further lines of the header.
        let with_shorter_header = |(place, table): (usize, &Table)| {
            let holds = |at: Rect| table.bounds.holds(at.centre(), at.middle());
            let lines = content.lines(|_, word| holds(word.bounds));
            let region = (lines.len() > before.header_lines).then(|| Region::of(&lines))?;
            let frame = Frame::with_columns(&region, &content, &table.columns);
            Some((place, Table::new(&region, frame, before.header_lines).filter(is_repeated)?))
        };
        let shortened = (found.iter().enumerate())
            .filter(|(_, table)| {
                table.header_lines > before.header_lines && table.columns.len() == columns.len()
            })
            .find_map(with_shorter_header);
        if let Some((place, table)) = shortened {
            found[place] = table;
            return Ok(Some(place));
        }
        let lines = content.lines(|_, word| word.bounds.shared_width(before.bounds) > 0.0);
        let is_named_otherwise = |line: &Line| {
            let holds = |table: &&Table| table.bounds.holds(line.bounds.centre(), line.middle);
            found.iter().filter(holds).any(|table| {
                !is_repeated(table)
                    && table.header_rows > 0
                    && (table.columns.len() != columns.len()
                        || (columns.0.iter().zip(table.names()))
                            .any(|(column, name)| column.has_values() && !name.is_empty()))
            })
        };
        let Some(first) = (0..lines.len())
            .find(|&line| before.would_take(&lines, line) && !is_named_otherwise(&lines[line]))
        else {
            return Ok(None);
        };
        let grown = grow(&lines, first..first + 1, columns, &content);
        let is_row = |&line: &usize| {
            columns.is_row(&lines[line])
                && lines[line].has_data()
                && columns.is_well_filled(&lines[line])
                && !is_named_otherwise(&lines[line])
        };
        let first = (grown.start..first).find(is_row).unwrap_or(first);
        let gaps = lines[first..grown.end.max(first)].array_windows().map(|[a, b]| a.gap(b));
        let row_gap = median(gaps.collect()).unwrap_or(0.0);
        // What stands above it is a title or the header, unless it is the start of its own row, or a sparse one.
        let is_body = |&line: &usize| {
            !lines[line].is_parted()
                && lines[line].gap(&lines[line + 1]) < 0.3
                && columns.is_inside(&lines[line].phrases[0])
                || columns.is_sparse_row(&lines[line])
                    && lines[line].gap(&lines[line + 1]) < row_gap + 0.3
        };
        let start = (0..first).rev().take_while(is_body).last().unwrap_or(first);
        let mut region = Region::of(&lines[start..grown.end]);
        (region.bounds.left, region.bounds.right) = (
            region.bounds.left.min(before.bounds.left),
            region.bounds.right.max(before.bounds.right),
        );
        let frame = Frame::with_columns(&region, &content, columns);
        let Some(table) = Table::new(&region, frame, 0) else { return Ok(None) };
        found.retain(|other| {
            other.bounds.bottom < table.bounds.top
                || table.bounds.bottom < other.bounds.top
                || other.bounds.shared_width(table.bounds) < 0.0
        });
        let place = found.partition_point(|other| other.bounds.top < table.bounds.top);
        found.insert(place, table);
        Ok(Some(place))
    }

    /// Joins each table to the one above it that has its header, if the page's own numbered heading
    /// comes again between them, as in a report that has lost its form feeds.
    pub(crate) fn join_across_headings(&self, tables: &mut Vec<Table>) {
        let labels = || {
            self.words.iter().filter(|word| {
                PAGE_WORDS
                    .iter()
                    .any(|known| known.eq_ignore_ascii_case(word.text.trim_end_matches([':', '.'])))
            })
        };
        let Some(first) = tables
            .first()
            .and_then(|table| labels().find(|word| word.bounds.bottom <= table.bounds.top))
        else {
            return;
        };
        tables.dedup_by(|table, above| {
            let is_between = |at: Rect| {
                (above.bounds.bottom..table.bounds.top).contains(&at.middle())
                    && at.shared_width(first.bounds) > 0.0
            };
            let continues = table.header_rows > 0
                && table.names() == above.names()
                && labels().any(|word| is_between(word.bounds));
            if continues {
                table.find_headings(above.heading.as_ref());
                above.heading = table.heading.take();
                above.bounds = above.bounds.union(table.bounds);
                above.rows.extend(table.rows.drain(table.header_rows..));
            }
            continues
        });
    }
}

impl Table {
    /// Whether a line fills the columns that nearly all its rows do, and has values where they have.
    fn would_take(&self, lines: &[Line], number: usize) -> bool {
        let line = &lines[number];
        if !self.columns.is_row(line) {
            return false;
        }
        // Values may stand halfway between two lines of a wrapped cell.
        let level =
            lines[number.saturating_sub(1)..].iter().take(3).filter(|other| other.gap(line) < 0.0);
        let rows: Vec<_> = self.body().iter().filter(|row| row.filled().count() > 1).collect();
        let own = |column: usize| {
            level
                .clone()
                .flat_map(|line| &line.phrases)
                .find(|phrase| self.columns.under(phrase.bounds) == (column..column + 1))
        };
        let fits = |column: usize| match own(column) {
            Some(phrase) => {
                self.columns.0[column].texts > 0
                    || self.columns.0[column].values == 0
                    || phrase.is_value
            }
            None => {
                rows.iter().filter(|row| row.cells[column].text.is_empty()).count() * 5 > rows.len()
            }
        };
        (0..self.columns.len()).all(fits)
    }
}
