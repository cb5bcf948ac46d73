//! Lines that may as well be part of a row as stand alone.

use crate::words::{is_in_capitals, runs_on};
use crate::{Cell, Row, Table};

/// How a line is tied to the one above it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Seam {
    /// It starts a row.
    Break,
    /// The two are in one row.
    Firm,
    /// The page allows both.
    Loose,
    /// It has one text, which is in the row unless it looks like a heading.
    Lone {
        /// Its first word would have fitted in the line above, and a row follows.
        had_room: bool,
    },
}

/// Some lines of a row that may be a row of their own.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Part {
    pub row: Row,
    /// The one above it.
    pub seam: Seam,
}

/// How the headings of a table's sections look.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Heading {
    cell: Cell,
    /// The space above it.
    gap: f32,
}

impl Heading {
    /// The last of some rows that has one text and stands above a fuller row.
    fn among(rows: &[Row]) -> Option<Self> {
        (0..rows.len().saturating_sub(1)).rev().find_map(|number| {
            let (_, cell) = rows[number].lone_cell()?;
            let is_heading = !runs_on(&cell.text) && rows[number + 1].lone_cell().is_none();
            let above = number.checked_sub(1).map(|above| rows[above].bounds.bottom);
            let gap = above.map_or(0.0, |above| cell.bounds.top - above);
            is_heading.then(|| Self { cell: cell.clone(), gap })
        })
    }

    fn is_placed_like(&self, line: &Cell, gap: f32) -> bool {
        let size = line.bounds.height();
        are_flush(&self.cell, line)
            && self.cell.bounds.height() > 0.95 * size
            && self.gap < gap + 0.3 * size
    }

    /// A short word in capitals may be an acronym, which says nothing about other headings.
    fn asks_for_capitals(&self) -> bool {
        is_in_capitals(&self.cell.text) && self.cell.text.chars().count() > 4
    }
}

fn are_flush(other: &Cell, line: &Cell) -> bool {
    (other.bounds.left - line.bounds.left).abs() < 0.25 * line.bounds.height()
}

impl Part {
    /// Its seam with the part above it, in a table with such headings.
    fn judged(&self, upper: &Row, heading: Option<&Heading>) -> Seam {
        let (Seam::Lone { had_room }, Some((column, line))) = (self.seam, self.row.lone_cell())
        else {
            return self.seam;
        };
        let (above, gap) = (&upper.cells[column], line.bounds.top - upper.bounds.bottom);
        // The details of an item mostly have a number or a label.
        let is_title = line.text.chars().all(|c| c.is_alphabetic() || " &,-".contains(c));
        let is_outdented = line.bounds.left < above.bounds.left && !are_flush(above, line);
        match heading {
            _ if had_room && line.text.ends_with(':') => Seam::Break,
            None if had_room && is_title => Seam::Loose,
            Some(heading) if heading.is_placed_like(line, gap) => match () {
                () if had_room && is_outdented => Seam::Break,
                () if is_in_capitals(&heading.cell.text) == is_in_capitals(&line.text) => {
                    Seam::Loose
                }
                () if had_room && !heading.asks_for_capitals() => Seam::Loose,
                () => self.seam,
            },
            _ => self.seam,
        }
    }
}

impl Row {
    fn lone_cell(&self) -> Option<(usize, &Cell)> {
        let mut filled = self.filled();
        filled.next().filter(|_| filled.next().is_none())
    }

    fn of_parts(parts: &[Part]) -> Self {
        let mut row = Self::blank(parts[0].row.cells.len());
        for Part { row: part, .. } in parts {
            row.straddling = row.straddling.or_else(|| part.straddling.clone());
            part.filled().for_each(|(column, cell)| row.put(column, cell.clone()));
        }
        Self { parts: parts.to_vec(), ..row }
    }

    /// Of the two sides of a loose seam, that with fewer cells is the one in doubt.
    fn marked(self) -> Self {
        let filled = |part: &Part| part.row.filled().count();
        let pair = self.parts.array_windows().find(|[_, lower]| lower.seam == Seam::Loose);
        let part =
            pair.map(|[upper, lower]| if filled(upper) < filled(lower) { upper } else { lower });
        let loose = part.and_then(|part| part.row.filled().next());
        Self { loose: loose.map(|(_, cell)| cell.text.clone()), ..self }
    }
}

impl Table {
    /// Parts the headings of sections from the rows above them, and marks the lines that may be such.
    /// `earlier` is a heading of the same table on a page before.
    pub(crate) fn find_headings(&mut self, earlier: Option<&Heading>) {
        self.heading = Heading::among(self.body()).or_else(|| earlier.cloned());
        for Row { parts, .. } in &mut self.rows {
            for number in 1..parts.len() {
                parts[number].seam =
                    parts[number].judged(&parts[number - 1].row, self.heading.as_ref());
            }
        }
        self.split_at(Seam::Break);
    }

    /// Makes each [loose](Row::loose) line a row, or the start of one.
    pub fn split_loose_lines(&mut self) {
        self.split_at(Seam::Loose);
    }

    fn split_at(&mut self, seam: Seam) {
        for row in std::mem::take(&mut self.rows) {
            if row.parts.iter().skip(1).any(|part| part.seam == seam) {
                let rows = row.parts.chunk_by(|_, lower| lower.seam != seam);
                self.rows.extend(rows.map(|parts| Row::of_parts(parts).marked()));
            } else {
                self.rows.push(row.marked());
            }
        }
    }
}
