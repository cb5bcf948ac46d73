//! The regions in which only their alignment makes lines a table.

use std::ops::Range;

use crate::Rect;
use crate::columns::Columns;
use crate::lines::{Line, Phrase};
use crate::page::Content;
use crate::rules::between;
use crate::words::{is_caption, runs_on};

/// These are in sizes of the font. Rows stand no further apart.
const ROW_GAP: f32 = 2.6;
/// Sections whose rows fill all the columns may stand this far apart.
const SECTION_GAP: f32 = 6.0;
/// Nor do the lines of a header.
const HEADER_GAP: f32 = 1.7;
/// Phrases are aligned if an edge, or their centres, differ by no more.
const ALIGNED: f32 = 0.3;
/// The most lines with one phrase, such as headings and wrapped text, between two rows.
const LONE_LINES: usize = 8;
/// The lines from which a table is grown.
const SEED_LINES: usize = 40;

/// The lines of one table.
pub(crate) struct Region<'a> {
    pub lines: Vec<Line<'a>>,
    pub bounds: Rect,
    pub is_ruled: bool,
}

impl<'a> Region<'a> {
    pub fn of(lines: &[Line<'a>]) -> Self {
        let bounds = lines.iter().map(|line| line.bounds).reduce(Rect::union).unwrap_or_default();
        Self { lines: lines.into(), bounds, is_ruled: false }
    }

    /// Whether it is drawn over with more than rounded corners and small signs.
    pub fn is_figure(&self, content: &Content) -> bool {
        let size = self.lines[0].size;
        let is_drawn = |curve: &&Rect| {
            curve.width().max(curve.height()) > 2.0 * size
                && curve.width() < 0.95 * self.bounds.width()
                && self.bounds.holds(curve.centre(), curve.middle())
        };
        content.curves.iter().take(10_000).filter(is_drawn).count() > 2
    }
}

fn are_aligned(a: &Phrase, b: &Phrase) -> bool {
    let (near, a, b) = (ALIGNED * a.bounds.height(), a.bounds, b.bounds);
    [a.left - b.left, a.right - b.right, a.centre() - b.centre()].iter().any(|off| off.abs() < near)
}

/// The phrases of one line that stand over one of the other's. Values count twice.
fn agreement(upper: &Line, lower: &Line) -> usize {
    let below = |phrase: &Phrase| {
        let others = &lower.phrases
            [lower.phrases.partition_point(|other| other.bounds.right <= phrase.bounds.left)..];
        match others
            .iter()
            .take_while(|other| other.bounds.left < phrase.bounds.right)
            .take(2)
            .collect::<Vec<_>>()[..]
        {
            [only] if only.is_value && phrase.is_value => 2,
            [only] => usize::from(are_aligned(phrase, only) || only.is_value),
            _ => 0,
        }
    };
    let scores: Vec<usize> = upper.phrases.iter().map(below).filter(|&score| score > 0).collect();
    if scores.len() < 2 || scores.len() * 2 <= upper.phrases.len().min(lower.phrases.len()) {
        0
    } else {
        scores.iter().sum()
    }
}

/// Grows a table from each pair of lines that agree, the best first.
pub(crate) fn unruled<'a>(content: &Content, all: &[Line<'a>], edges: &[f32]) -> Vec<Region<'a>> {
    let lines = crate::prose::without_prose(all, content);
    let next = |first: usize| {
        (first + 1..lines.len().min(first + 2 + LONE_LINES / 2))
            .take_while(|&line| lines[line - 1].gap(&lines[line]) < ROW_GAP)
            .find(|&line| lines[line].is_parted())
    };
    let pairs = (0..lines.len()).filter_map(|first| {
        next(first).map(|second| (agreement(&lines[first], &lines[second]), first, second))
    });
    let mut pairs: Vec<_> = pairs.filter(|pair| pair.0 > 0).collect();
    pairs.sort_by_key(|&(score, first, _)| (std::cmp::Reverse(score), first));
    let (mut is_free, mut regions) = (vec![true; lines.len()], Vec::new());
    for (_, first, second) in pairs {
        if !is_free[first..=second].iter().all(|&is_free| is_free) {
            continue;
        }
        let start =
            is_free[..first].iter().rposition(|&is_free| !is_free).map_or(0, |taken| taken + 1);
        let end = is_free[second..]
            .iter()
            .position(|&is_free| !is_free)
            .map_or(lines.len(), |taken| second + taken);
        let (free, mut found) = (&lines[start..end], first - start..second + 1 - start);
        // Two lines may lack a column that others have.
        for _ in 0..2 {
            let from = (first - start).saturating_sub(SEED_LINES / 2).max(found.start);
            let seed = Region::of(&free[from..found.end.min(from + SEED_LINES)]);
            let columns = match edges {
                [] => Columns::of(&seed.lines, &content.rules.within(seed.bounds), seed.bounds),
                given => Columns::given(given, seed.bounds),
            };
            found = grow(free, first - start..second + 1 - start, &columns, content);
        }
        is_free[start..][found.clone()].fill(false);
        // What has passed for running text, and lies within the table, is its cells.
        let (bounds, own) = (Region::of(&free[found.clone()]).bounds, &free[found]);
        let within = all[all.partition_point(|line| line.middle < own[0].middle)..]
            .iter()
            .take_while(|line| line.middle <= own[own.len() - 1].middle);
        let is_inside =
            |phrase: &&Phrase| (bounds.left..=bounds.right).contains(&phrase.bounds.centre());
        let whole: Vec<Line> = within
            .filter_map(|line| line.with(line.phrases.iter().filter(is_inside).cloned().collect()))
            .collect();
        regions.extend(
            Some(Region::of(&whole))
                .filter(|region| !region.lines.is_empty() && !region.is_figure(content)),
        );
    }
    regions
}

/// Adds to some lines those above and below that belong to the same table.
pub(crate) fn grow(
    lines: &[Line],
    seed: Range<usize>,
    columns: &Columns,
    content: &Content,
) -> Range<usize> {
    let growth = Growth {
        lines,
        columns,
        content,
        has_data: lines[seed.clone()].iter().any(Line::has_data),
    };
    growth.start(seed.start)..growth.end(seed.end)
}

struct Growth<'g, 'a> {
    lines: &'g [Line<'a>],
    columns: &'g Columns,
    content: &'g Content<'g>,
    has_data: bool,
}

impl Growth<'_, '_> {
    /// Whether a rule as wide as the table lies below this line and above the next.
    fn is_ruled_below(&self, line: usize) -> bool {
        let (from, size) = (self.lines[line].middle, self.lines[line].size);
        let to =
            self.lines.get(line + 1).map_or(f32::MAX, |next| next.middle).min(from + 3.0 * size);
        self.columns.is_spanned(between(&self.content.rules.level, from, to))
    }

    fn is_ruled_above(&self, line: usize) -> bool {
        let (to, size) = (self.lines[line].middle, self.lines[line].size);
        let from = line
            .checked_sub(1)
            .map_or(f32::MIN, |above| self.lines[above].middle)
            .max(to - 3.0 * size);
        self.columns.is_spanned(between(&self.content.rules.level, from, to))
    }

    /// Whether a line with no values names columns, as that of the next table does.
    fn is_header(&self, line: &Line) -> bool {
        let named = line
            .phrases
            .iter()
            .filter(|phrase| !runs_on(&phrase.text) && self.columns.holds_values(phrase));
        self.has_data
            && !line.has_data()
            && !line
                .phrases
                .iter()
                .any(|phrase| phrase.is_value && !phrase.text.contains(char::is_numeric))
            && named.count() > 1
    }

    fn is_whole_row(&self, line: &Line) -> bool {
        self.columns.len() > 2
            && line.phrases.len() == self.columns.len()
            && line.has_data()
            && self.columns.is_well_filled(line)
    }

    fn ends_all(&self, line: &Line) -> bool {
        is_caption(&line.phrases[0].text) && !line.has_data()
            || line.phrases.iter().any(|phrase| self.columns.is_run_over(phrase))
    }

    /// Whether the table ends at a line. Long text does not end it between two of its rows, or beside a value.
    fn ends_at(&self, number: usize) -> bool {
        let line = &self.lines[number];
        let is_whole = |other: Option<usize>| {
            other
                .and_then(|other| self.lines.get(other))
                .is_some_and(|other| self.is_whole_row(other))
        };
        let is_within =
            is_whole(number.checked_sub(1)) && (is_whole(Some(number + 1)) || line.has_data());
        self.ends_all(line) && !is_within
    }

    fn end(&self, mut end: usize) -> usize {
        let lines = self.lines;
        for (number, line) in lines.iter().enumerate().skip(end) {
            let (gap, lone) = (lines[number - 1].gap(line), number - end);
            let is_row = self.columns.is_row(line);
            let resumes = lines[number..]
                .iter()
                .take(2)
                .find(|line| line.is_parted())
                .is_some_and(|next| self.is_whole_row(next));
            let is_far = gap
                > match () {
                    () if resumes => SECTION_GAP,
                    () if self.columns.is_well_filled(line) && line.has_data() => 1.5 * ROW_GAP,
                    () => ROW_GAP,
                };
            let follows_break = gap > 0.9 || lone > 0 || self.is_ruled_above(number);
            if is_far
                || lone > LONE_LINES
                || self.ends_at(number)
                || (follows_break && self.is_header(line))
            {
                break;
            } else if is_row {
                end = number + 1;
            }
        }
        // The last row may be wrapped.
        let is_wrapped = |number: &usize| {
            let line = &lines[*number];
            lines[number - 1].gap(line) < 0.5
                && !self.is_ruled_above(*number)
                && !self.ends_all(line)
                && line.size > 0.93 * lines[end - 1].size
                && line.phrases.iter().all(|phrase| self.columns.is_inside(phrase))
        };
        let last = (end..lines.len().min(end + LONE_LINES)).take_while(is_wrapped).last();
        let runs_on = |line: &Line| {
            runs_on(&line.phrases[0].text)
                || line.bounds.left > lines[end - 1].bounds.left + line.size / 2.0
        };
        let wraps_elsewhere = || {
            lines[..end]
                .iter()
                .rev()
                .take(SEED_LINES)
                .take_while(|line| !self.is_header(line))
                .skip(1)
                .any(|line| !line.is_parted())
        };
        last.filter(|&last| {
            self.is_ruled_below(last)
                || runs_on(&lines[end])
                || last == end
                    && (wraps_elsewhere()
                        || lines.get(last + 1).is_none_or(|next| lines[last].gap(next) > 0.9))
        })
        .map_or(end, |last| last + 1)
    }

    fn may_be_body(&self, line: &Line) -> bool {
        !self.has_data || line.has_data() || self.columns.is_sparse_row(line)
    }

    fn start(&self, mut start: usize) -> usize {
        let lines = self.lines;
        let mut is_in_header = !self.may_be_body(&lines[start]);
        for (number, line) in lines[..start].iter().enumerate().rev() {
            let (gap, lone) = (line.gap(&lines[number + 1]), start - number - 1);
            let is_closed = is_in_header && self.is_ruled_below(number);
            if is_closed
                || lone > LONE_LINES
                || gap
                    > match () {
                        () if is_in_header => HEADER_GAP,
                        () if self.is_whole_row(line) => SECTION_GAP,
                        () => 1.2 * ROW_GAP,
                    }
                || self.ends_at(number)
            {
                break;
            }
            if !is_in_header && self.columns.is_row(line) && self.may_be_body(line) {
                // Past a gap and a title stands another table, but past a heading, the header of this one.
                let is_header = || {
                    line.phrases.len() == self.columns.len()
                        && self.columns.is_well_filled(line)
                        && number
                            .checked_sub(1)
                            .is_none_or(|above| !self.columns.is_row(&lines[above]))
                };
                if !self.has_data && gap > 1.2 && lone > 0 && !is_header() {
                    break;
                }
                start = number;
            } else if is_in_header
                && line.has_data()
                && self.columns.is_row(line)
                && (gap > 0.6 || lone > 0)
            {
                break;
            } else if self.names_columns(number, is_in_header) {
                (start, is_in_header) = (
                    number,
                    is_in_header || self.is_header(line) || self.columns.is_well_filled(line),
                );
            } else if is_in_header
                && !line.phrases.iter().all(|phrase| self.columns.is_inside(phrase))
            {
                break;
            } else if is_in_header && self.is_ruled_above(number) {
                start = number;
            }
        }
        start
    }

    /// Whether a line stands as one of a header does.
    fn names_columns(&self, number: usize, is_in_header: bool) -> bool {
        let (line, below) = (&self.lines[number], &self.lines[number + 1]);
        let is_over = |phrase: &Phrase| phrase.bounds.shared_width(self.columns.bounds()) > 0.0;
        let is_underlined = || {
            between(&self.content.rules.level, line.middle, below.middle)
                .iter()
                .any(|rule| rule.covers(line.bounds.centre()))
        };
        let is_labelled = line.phrases.iter().any(|phrase| phrase.text.contains(": "));
        let is_close = line.gap(below) < 0.6;
        match &line.phrases[..] {
            _ if is_labelled => false,
            [only] if !is_in_header || self.columns.starts_row(only) => false,
            [only] => {
                is_over(only)
                    && (is_underlined()
                        || (number.saturating_sub(2)..=number)
                            .any(|line| self.is_ruled_above(line))
                        || is_close && !only.is_wordy())
            }
            all => {
                all.iter().filter(|phrase| is_over(phrase)).count() > 1
                    && (!is_in_header || is_close || is_underlined() || self.is_ruled_above(number))
            }
        }
    }
}
