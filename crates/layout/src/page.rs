//! What is on a page.

use std::fmt;

use crate::grids;
use crate::lines::{Line, lines_of};
use crate::regions::{Region, unruled};
use crate::rules::Rules;
use crate::table::Table;

const MAX_WORDS: usize = 50_000;
/// After those that continue each other are joined.
const MAX_RULES: usize = 5_000;

/// The width of a character of plain text, and the distance of its lines.
const TEXT_PITCH: (f32, f32) = (6.0, 12.0);
const TEXT_SIZE: f32 = 10.0;

/// A part of a page, in points from its top left.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Rect {
    pub left: f32,
    pub top: f32,
    pub right: f32,
    pub bottom: f32,
}

impl Rect {
    /// Returns the least that holds both.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self {
            left: self.left.min(other.left),
            top: self.top.min(other.top),
            right: self.right.max(other.right),
            bottom: self.bottom.max(other.bottom),
        }
    }

    /// Returns the distance from its left edge to its right.
    pub fn width(self) -> f32 {
        self.right - self.left
    }

    /// Returns the distance from its top to its bottom.
    pub fn height(self) -> f32 {
        self.bottom - self.top
    }

    /// Returns the place halfway between its left edge and its right.
    pub fn centre(self) -> f32 {
        self.left.midpoint(self.right)
    }

    /// Returns the place halfway between its top and its bottom.
    pub fn middle(self) -> f32 {
        self.top.midpoint(self.bottom)
    }

    pub(crate) fn holds(self, x: f32, y: f32) -> bool {
        self.left <= x && x <= self.right && self.top <= y && y <= self.bottom
    }

    /// The width that the two share, which is negative if they stand apart.
    pub(crate) fn shared_width(self, other: Self) -> f32 {
        self.right.min(other.right) - self.left.max(other.left)
    }

    pub(crate) fn is_sound(self) -> bool {
        self.width() >= 0.0 && self.height() >= 0.0 && (self.width() + self.height()).is_finite()
    }
}

/// Characters with no space between them.
#[derive(Debug, Clone, PartialEq)]
pub struct Word {
    /// What it says.
    pub text: String,
    /// Its height is the size of its font.
    pub bounds: Rect,
}

/// A filled rectangle.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Fill {
    /// Where it lies.
    pub bounds: Rect,
    /// Red, green and blue.
    pub colour: [u8; 3],
}

/// What is drawn on a page.
#[derive(Debug, Clone, Default)]
pub struct Page {
    /// In any order.
    pub words: Vec<Word>,
    /// Level and upright strokes.
    pub strokes: Vec<Rect>,
    /// In the order in which they are drawn. A thin one is a rule.
    pub fills: Vec<Fill>,
    /// The bounds of curves and slanted lines, which tell a chart from a table.
    pub curves: Vec<Rect>,
}

/// A page has more words or rules than any table needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TooDense;

impl fmt::Display for TooDense {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the page is past the limit of {MAX_WORDS} words and {MAX_RULES} rules for finding tables"
        )
    }
}

impl std::error::Error for TooDense {}

impl Page {
    /// The width that [`of_text`](Self::of_text) gives a character.
    pub const CHARACTER: f32 = TEXT_PITCH.0;
    /// The height that it gives a line.
    pub const LINE: f32 = TEXT_PITCH.1;

    /// Makes a page of lines whose characters have one width. Bars and the characters of boxes are rules.
    pub fn of_text<'a>(lines: impl IntoIterator<Item = &'a str>) -> Self {
        let mut page = Self::default();
        for (line, number) in lines.into_iter().zip(0_u32..) {
            let (top, mut last) = (number as f32 * Self::LINE, None);
            for (c, column) in line
                .chars()
                .zip(0_u32..)
                .take_while(|_| page.words.len() <= MAX_WORDS)
                .collect::<Vec<_>>()
            {
                let left = column as f32 * Self::CHARACTER;
                let (right, x) = (left + Self::CHARACTER, left + Self::CHARACTER / 2.0);
                if matches!(c, '|' | '¦' | '│' | '║' | '┃') {
                    page.strokes.push(Rect {
                        left: x,
                        right: x,
                        top: top - Self::LINE / 2.0,
                        bottom: top + Self::LINE * 1.5,
                    });
                } else if let Some(word) =
                    page.words.last_mut().filter(|_| !c.is_whitespace() && last == Some(column))
                {
                    (word.bounds.right, last) = (right, Some(column + 1));
                    word.text.push(c);
                } else if !c.is_whitespace() {
                    let top = top + (Self::LINE - TEXT_SIZE) / 2.0;
                    page.words.push(Word {
                        text: c.into(),
                        bounds: Rect { left, right, top, bottom: top + TEXT_SIZE },
                    });
                    last = Some(column + 1);
                }
            }
        }
        page
    }

    /// Finds its tables, from the top down. With `edges`, those are the places between the columns
    /// of every table.
    ///
    /// # Errors
    ///
    /// Fails if the page is past a limit.
    pub fn tables(&self, edges: &[f32]) -> Result<Vec<Table>, TooDense> {
        let (content, mut tables) = (self.content()?, Vec::new());
        let (ruled, rest) = grids::find(&content);
        let regions = ruled.into_iter().chain(unruled(&content, &rest, edges));
        tables.extend(regions.filter_map(|region: Region| Table::of(region, &content, edges)));
        tables.sort_by_key(Table::reading_order);
        self.join_across_headings(&mut tables);
        Ok(tables)
    }

    pub(crate) fn content(&self) -> Result<Content<'_>, TooDense> {
        if self.words.len() > MAX_WORDS {
            return Err(TooDense);
        }
        let (words, drawn) = crate::words::without_rules(&self.words);
        let rules = Rules::new(self.strokes.iter().copied().chain(drawn), &self.fills);
        if rules.level.len() + rules.upright.len() > MAX_RULES {
            return Err(TooDense);
        }
        Ok(Content {
            is_fixed_pitch: crate::words::is_fixed_pitch(&words),
            words,
            rules,
            curves: &self.curves,
        })
    }
}

/// A page that is ready to be searched.
pub(crate) struct Content<'a> {
    pub words: Vec<Word>,
    pub rules: Rules,
    pub curves: &'a [Rect],
    pub is_fixed_pitch: bool,
}

impl Content<'_> {
    pub fn lines(&self, is_wanted: impl Fn(usize, &Word) -> bool) -> Vec<Line<'_>> {
        let words = self.words.iter().enumerate().filter(|&(number, word)| is_wanted(number, word));
        lines_of(words.map(|(_, word)| word).collect(), self)
    }
}
