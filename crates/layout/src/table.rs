//! A table that has been found.

use std::ops::Range;

use crate::columns::Columns;
use crate::lines::Phrase;
use crate::loose::{Heading, Part};
use crate::page::Content;
use crate::regions::Region;
use crate::rules::{Rules, SLACK, between};
use crate::words::{is_enumerator, is_value};
use crate::{Rect, body, header};

const MAX_COLUMNS: usize = 250;

/// Rows and columns on one page.
#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    /// Where it lies.
    pub bounds: Rect,
    /// Those of the header first. Each has a cell for every column.
    pub rows: Vec<Row>,
    /// The rows that name its columns. There are several if a name stands over others.
    pub header_rows: usize,
    /// The lines of text in those rows.
    pub header_lines: usize,
    pub(crate) columns: Columns,
    pub(crate) heading: Option<Heading>,
}

/// One row of a table.
#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    /// From left to right.
    pub cells: Vec<Cell>,
    /// Where its text lies.
    pub bounds: Rect,
    /// Text that reaches into two columns, although no rule says that it may. It is in the first.
    pub straddling: Option<String>,
    /// The first text of a line in it that may as well start a row, or be the heading of a section.
    pub loose: Option<String>,
    /// The rows that it may be, if they are several.
    pub(crate) parts: Vec<Part>,
}

/// One cell of a table. The text of one that spans several stands at its top left.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cell {
    /// Its lines, with a space between each two.
    pub text: String,
    /// Where that lies.
    pub bounds: Rect,
    /// The columns that it spans, or 0 if it is empty.
    pub columns: usize,
    /// The rows that it spans, likewise.
    pub rows: usize,
}

impl Cell {
    pub(crate) fn of(phrase: &Phrase, columns: usize) -> Self {
        Self { text: phrase.text.clone(), bounds: phrase.bounds, columns, rows: 1 }
    }

    pub(crate) fn push(&mut self, phrase: &Phrase) {
        self.append(Self::of(phrase, 1));
    }

    pub(crate) fn append(&mut self, other: Self) {
        if self.text.is_empty() {
            *self = other;
        } else {
            self.text.extend([" ", &other.text]);
            (self.bounds, self.columns) =
                (self.bounds.union(other.bounds), self.columns.max(other.columns));
        }
    }
}

impl Row {
    pub(crate) fn blank(columns: usize) -> Self {
        let nowhere = Rect { left: f32::MAX, top: f32::MAX, right: f32::MIN, bottom: f32::MIN };
        let cells = vec![Cell::default(); columns];
        Self { cells, bounds: nowhere, straddling: None, loose: None, parts: Vec::new() }
    }

    pub(crate) fn put(&mut self, column: usize, cell: Cell) {
        self.bounds = self.bounds.union(cell.bounds);
        self.cells[column].append(cell);
    }

    /// Its cells that have a text, each with its column.
    pub(crate) fn filled(&self) -> impl Iterator<Item = (usize, &Cell)> {
        self.cells.iter().enumerate().filter(|(_, cell)| !cell.text.is_empty())
    }

    /// Returns the text of each cell.
    pub fn texts(&self) -> impl Iterator<Item = &str> + Clone {
        self.cells.iter().map(|cell| cell.text.as_str())
    }
}

/// The columns and the rules of a region.
pub(crate) struct Frame {
    pub columns: Columns,
    pub rules: Rules,
    /// Rules stand between most of its columns, in most of its lines.
    pub is_boxed: bool,
    pub has_given_edges: bool,
}

impl Frame {
    pub fn new(region: &Region, content: &Content, columns: Option<Columns>) -> Self {
        let (rules, has_given_edges) = (content.rules.within(region.bounds), columns.is_some());
        let columns = columns.unwrap_or_else(|| Columns::of(&region.lines, &rules, region.bounds));
        let mut frame = Self { columns, rules, is_boxed: false, has_given_edges };
        let ruled = region.lines.iter().map(|line| {
            (1..frame.columns.len()).filter(|&column| frame.is_ruled(column, line.middle)).count()
        });
        frame.is_boxed = ruled.sum::<usize>() * 2 > region.lines.len() * (frame.columns.len() - 1);
        frame
    }

    /// One with columns that have been found before, which text may cross as it may any that are found.
    pub fn with_columns(region: &Region, content: &Content, columns: &Columns) -> Self {
        Self { has_given_edges: false, ..Self::new(region, content, Some(columns.clone())) }
    }

    /// Whether a rule stands before a column at some height.
    fn is_ruled(&self, column: usize, y: f32) -> bool {
        let (before, own) = (self.columns.0[column - 1], self.columns.0[column]);
        own.is_ruled
            && between(
                &self.rules.upright,
                before.right.min(own.edge) - SLACK,
                own.left.max(own.edge) + SLACK,
            )
            .iter()
            .any(|rule| rule.covers(y))
    }

    /// Some columns, and those beside them up to the next rules at some height.
    pub fn unruled_around(&self, own: Range<usize>, y: f32) -> Range<usize> {
        let start = (1..=own.start).rev().find(|&column| self.is_ruled(column, y)).unwrap_or(0);
        start
            ..(own.end..self.columns.len())
                .find(|&column| self.is_ruled(column, y))
                .unwrap_or(self.columns.len())
    }

    /// The level rules that cross a place between two heights.
    pub fn rules_over(&self, x: f32, top: f32, bottom: f32) -> usize {
        between(&self.rules.level, top, bottom).iter().filter(|rule| rule.covers(x)).count()
    }

    pub fn cut_at_edges<'a>(&self, phrase: &Phrase<'a>) -> Vec<Phrase<'a>> {
        let parts = phrase.words.chunk_by(|a, b| {
            self.columns.at(a.bounds.centre()) == self.columns.at(b.bounds.centre())
        });
        parts.map(|words| Phrase::new(words.into())).collect()
    }

    /// Whether all but the first of some phrases start or end where the values of their columns do.
    pub fn are_aligned(&self, parts: &[Phrase]) -> bool {
        parts[1..].iter().all(|part| {
            let (column, near) = (
                self.columns.0[self.columns.at(part.bounds.centre())],
                0.12 * part.bounds.height(),
            );
            (part.bounds.left - column.left).abs() < near
                || (part.bounds.right - column.right).abs() < near
        })
    }
}

impl Table {
    pub(crate) fn of(region: Region, content: &Content, edges: &[f32]) -> Option<Self> {
        let given = (!edges.is_empty())
            .then(|| Columns::given(edges, region.bounds).counted(&region.lines));
        let frame = Frame::new(&region, content, given);
        let lines = header::length(&frame, &region.lines);
        Self::new(&region, frame, lines).filter(|table| table.is_plausible(region.is_ruled))
    }

    pub(crate) fn new(region: &Region, frame: Frame, header_lines: usize) -> Option<Self> {
        if !(2..=MAX_COLUMNS).contains(&frame.columns.len()) {
            return None;
        }
        let mut rows = header::rows(&frame, &region.lines[..header_lines]);
        let header_rows = rows.len();
        rows.extend(body::rows(&frame, &region.lines[header_lines..]));
        let (bounds, columns) = (region.bounds, frame.columns);
        let mut table = Self { bounds, rows, header_rows, header_lines, columns, heading: None };
        table.find_headings(None);
        Some(table)
    }

    /// Tells it from a list, a form's boxes, the labels of a chart, and columns of running text.
    fn is_plausible(&self, is_ruled: bool) -> bool {
        let filled = |row: &Row| row.filled().count();
        let (rows, width) =
            (self.rows.iter().filter(|row| filled(row) > 1).count(), self.columns.len());
        let cells = |column: usize| {
            self.rows
                .iter()
                .map(move |row| row.cells[column].text.as_str())
                .filter(|text| !text.is_empty())
        };
        let is_wordy = |column: usize| {
            cells(column).filter(|text| text.split(' ').count() > 5).count() * 2
                > cells(column).count()
        };
        let share = self.rows.iter().map(filled).filter(|&cells| cells > 1).sum::<usize>() as f32
            / (rows * width).max(1) as f32;
        if is_ruled {
            return rows > 1 && share > 0.25;
        }
        let is_list = width == 2
            && cells(0).all(is_enumerator)
            && (is_wordy(1) || self.header_rows == 0)
            && !cells(1).all(is_value);
        let has_labels = cells(0).filter(|text| text.ends_with(':')).count() * 2 > cells(0).count();
        let is_short =
            rows == 2 && (width == 2 && !self.columns.0[1].has_values() || self.header_rows == 0);
        rows > 1
            && share > 0.45
            && !is_list
            && !has_labels
            && !is_short
            && !(0..width).all(is_wordy)
    }

    /// Returns the number of its columns.
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// Returns a key that sorts tables from the top down, and those that start side by side from left to right.
    pub fn reading_order(&self) -> impl Ord + use<> {
        ((self.bounds.top / 20.0) as i32, self.bounds.left as i32)
    }

    /// Returns the places between its columns.
    pub fn edges(&self) -> impl Iterator<Item = f32> {
        self.columns.0[1..].iter().map(|column| column.edge)
    }

    /// Returns the name of each column: the cells of the header over it, from the top down.
    pub fn names(&self) -> Vec<String> {
        let mut names = vec![Vec::new(); self.columns.len()];
        for (column, cell) in
            self.rows[..self.header_rows].iter().flat_map(|row| row.cells.iter().enumerate())
        {
            names[column..]
                .iter_mut()
                .take(cell.columns)
                .for_each(|name| name.push(cell.text.as_str()));
        }
        names.into_iter().map(|name| name.join(" ")).collect()
    }

    /// Returns the rows below the header.
    pub fn body(&self) -> &[Row] {
        &self.rows[self.header_rows..]
    }
}
