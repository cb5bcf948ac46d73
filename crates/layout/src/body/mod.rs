//! The rows below a header: which lines each has, and its cells.

mod seams;

use crate::lines::{Line, Phrase, median};
use crate::rules::between;
use crate::table::{Cell, Frame, Row};
use crate::words::{breaks_off, runs_on};

pub(crate) fn rows(frame: &Frame, lines: &[Line]) -> Vec<Row> {
    let cut: Vec<Line> = lines
        .iter()
        .filter_map(|line| {
            line.with(line.phrases.iter().flat_map(|phrase| parts(frame, phrase)).collect())
        })
        .collect();
    let body = Body::new(frame, &cut);
    let bands: Vec<&[Line]> = cut.chunk_by(|a, b| !body.is_ruled_off(a, b)).collect();
    let crowded = bands.iter().filter(|band| body.is_crowded(band)).count();
    let has_ruled_rows =
        crowded * 3 <= bands.len() && (bands.len() > 1 || frame.is_boxed && body.has_values);
    let mut rows: Vec<Row> = Vec::new();
    for band in bands {
        if has_ruled_rows && !body.is_crowded(band) {
            rows.push(body.row(band));
        } else {
            rows.extend(body.unruled_rows(band));
        }
    }
    body.join_tall_cells(&mut rows);
    rows
}

/// Values of neighbouring columns may have no more than a space between them.
fn parts<'a>(frame: &Frame, phrase: &Phrase<'a>) -> Vec<Phrase<'a>> {
    let parts = if frame.columns.under(phrase.bounds).len() > 1 {
        frame.cut_at_edges(phrase)
    } else {
        Vec::new()
    };
    let is_apart =
        parts.len() > 1 && parts.iter().all(|part| frame.columns.under(part.bounds).len() == 1);
    if is_apart && (frame.has_given_edges || frame.are_aligned(&parts)) {
        parts
    } else {
        vec![phrase.clone()]
    }
}

struct Body<'b> {
    frame: &'b Frame,
    has_values: bool,
    /// The usual distance of two rows of one line each.
    pitch: Option<f32>,
    /// The least distance of any two lines.
    leading: f32,
    /// The columns whose cells start in lower case, as logins and addresses for mail do.
    in_lower_case: Vec<bool>,
}

impl<'b> Body<'b> {
    fn new(frame: &'b Frame, lines: &[Line]) -> Self {
        let mut body = Self {
            frame,
            has_values: frame.columns.0[1..].iter().any(|column| column.has_values()),
            pitch: None,
            leading: 0.0,
            in_lower_case: Vec::new(),
        };
        body.in_lower_case = (0..frame.columns.len())
            .map(|column| body.phrases_in(column, lines).all(|phrase| runs_on(&phrase.text)))
            .collect();
        let pairs = || lines.array_windows().filter(|[a, b]| b.middle - a.middle > 0.8 * a.size);
        body.leading = pairs().map(|[a, b]| b.middle - a.middle).fold(f32::MAX, f32::min);
        body.pitch = median(
            pairs().filter(|[_, b]| body.is_main(b)).map(|[a, b]| b.middle - a.middle).collect(),
        );
        body
    }

    fn is_ruled_off(&self, upper: &Line, lower: &Line) -> bool {
        // A rule that only underlines some text does not reach past it.
        let is_underline = |from: f32, to: f32| {
            upper
                .phrases
                .iter()
                .any(|phrase| from > phrase.bounds.left - 1.0 && to < phrase.bounds.right + 1.0)
        };
        between(&self.frame.rules.level, upper.middle, lower.middle)
            .iter()
            .any(|rule| !is_underline(rule.from, rule.to))
    }

    fn column(&self, phrase: &Phrase) -> usize {
        self.frame.columns.under(phrase.bounds).start
    }

    fn phrases_in<'l, 'a>(
        &self,
        column: usize,
        lines: &'l [Line<'a>],
    ) -> impl Iterator<Item = &'l Phrase<'a>> {
        let phrases = lines.iter().flat_map(|line| &line.phrases);
        phrases.filter(move |phrase| self.column(phrase) == column)
    }

    /// Whether it cannot be the start of a cell in its column.
    fn runs_on(&self, phrase: &Phrase) -> bool {
        runs_on(&phrase.text) && !self.in_lower_case[self.column(phrase)]
    }

    /// Whether it is a line of which a row has only one: that with its values.
    fn is_main(&self, line: &Line) -> bool {
        let is_value = |phrase: &Phrase| {
            phrase.is_value && self.column(phrase) > 0 && self.frame.columns.holds_values(phrase)
        };
        let first = &line.phrases[0];
        match self.has_values {
            true => {
                line.phrases.iter().any(is_value)
                    || self.column(first) == 0
                        && first.is_value
                        && self.frame.columns.holds_values(first)
                        && line.is_parted()
            }
            false => {
                line.is_parted()
                    && self.column(first) == 0
                    && !(self.runs_on(first) && self.runs_on(&line.phrases[1]))
            }
        }
    }

    /// Whether there are several rows between two rules.
    fn is_crowded(&self, band: &[Line]) -> bool {
        let is_full = |line: &&Line| {
            self.is_main(line)
                && (self.column(&line.phrases[0]) == 0 && !self.runs_on(&line.phrases[0])
                    || line.phrases.len() > 2
                    || line.is_parted()
                        && line.phrases[0].text.starts_with(char::is_uppercase)
                        && !self.frame.is_boxed)
        };
        let full = band.iter().filter(is_full).count();
        if self.has_values { full > 1 } else { full > 3 }
    }

    /// What another line has in the column of a phrase.
    fn aligned_with<'l, 'a>(&self, phrase: &Phrase, line: &'l Line<'a>) -> Option<&'l Phrase<'a>> {
        line.phrases.iter().find(|other| self.column(other) == self.column(phrase))
    }

    /// Whether the first word of a phrase would make the one above it the widest of their column.
    fn is_full(&self, above: &Phrase, below: &Phrase, size: f32) -> bool {
        above.bounds.right + below.words[0].bounds.width() + 0.3 * size
            > self.frame.columns.0[self.column(below)].right
    }

    /// Whether that word would end well before the next column.
    fn has_space(&self, above: &Phrase, below: &Phrase, size: f32) -> bool {
        self.frame.columns.0.get(self.column(below) + 1).is_some_and(|next| {
            above.bounds.right + below.words[0].bounds.width() + 2.0 * size < next.left
        })
    }

    /// Whether lines this far apart have more space between them than the nearest do.
    fn is_set_off(&self, step: f32, size: f32) -> bool {
        step > 1.2 * self.leading.max(size)
    }

    fn is_closer_than_rows(&self, step: f32) -> bool {
        self.pitch.is_some_and(|pitch| step < 0.88 * pitch)
    }

    /// How surely a line goes on with the one above it; at 0 it does not.
    fn bond(&self, upper: &Line, lower: &Line, next: Option<&Line>) -> u8 {
        // The lines of a wrapped cell may stand above the values of its row, and on another base line.
        let ends_cell = |phrase: &&Phrase| {
            !upper.is_parted() && self.column(phrase) == self.column(&upper.phrases[0])
        };
        let first = lower.phrases.iter().find(ends_cell).unwrap_or(&lower.phrases[0]);
        let (own, size) = (self.column(first), lower.size);
        let above = self.aligned_with(first, upper);
        let between_lines = lower.middle - upper.middle;
        let step = above.map_or(between_lines, |above| {
            between_lines.min(first.bounds.middle() - above.bounds.middle())
        });
        let is_full = above.is_some_and(|above| self.is_full(above, first, size));
        let heads_others = || {
            first.text.ends_with(':')
                || next.is_some_and(|next| {
                    self.column(&next.phrases[0]) == own
                        && next.bounds.left > lower.bounds.left + 0.25 * size
                        && !runs_on(&next.phrases[0].text)
                })
        };
        let is_outdented =
            above.is_some_and(|above| first.bounds.left < above.bounds.left - 0.25 * size);
        let is_across = |line: &Line| {
            line.phrases.iter().any(|phrase| {
                self.frame.columns.under(phrase.bounds).len() > 1 && !line.is_parted()
            })
        };
        match () {
            () if step < 0.8 * size => 5,
            () if self.is_set_off(step, size)
                || step > 2.0 * size
                || is_across(lower)
                || is_across(upper) =>
            {
                0
            }
            () if self.runs_on(first) && (above.is_some() || own > 0)
                || above.is_some_and(|above| breaks_off(&above.text)) =>
            {
                4
            }
            () if self.is_closer_than_rows(step) => 3,
            () if self.is_main(lower) => u8::from(
                is_full
                    && above.is_some_and(|above| {
                        !above.text.ends_with(':')
                            && first.bounds.left > above.bounds.left + 0.25 * size
                            && above.is_wordy()
                    }),
            ),
            // One word, with room for the next beside it, has not been wrapped.
            () if own == 0
                && self.is_main(upper)
                && above.is_some_and(|above| {
                    above.words.len() == 1 && (above.is_value || self.has_space(above, first, size))
                }) =>
            {
                0
            }
            () if own > 0 => 2,
            () => {
                2 * u8::from(
                    self.is_main(upper) && !is_outdented && !heads_others()
                        || is_full && !is_outdented && !self.is_main(upper),
                )
            }
        }
    }

    /// Parts lines at each break, and between any two main ones where their bond is weakest.
    fn divided<'l, 'a>(&self, lines: &'l [Line<'a>]) -> Vec<&'l [Line<'a>]> {
        let bonds: Vec<u8> = (0..lines.len())
            .map(|line| {
                line.checked_sub(1)
                    .map_or(0, |above| self.bond(&lines[above], &lines[line], lines.get(line + 1)))
            })
            .collect();
        let (mut starts, mut main) = (Vec::new(), None);
        for (number, line) in lines.iter().enumerate() {
            if bonds[number] == 0 {
                starts.push(number);
                main = None;
            }
            if self.is_main(line)
                && main
                    .is_none_or(|above: usize| line.middle - lines[above].middle >= 0.8 * line.size)
            {
                starts.extend(main.replace(number).and_then(|above: usize| {
                    (above + 1..=number).rev().min_by_key(|&line| bonds[line])
                }));
            }
        }
        starts.push(lines.len());
        starts.array_windows().map(|&[start, end]| &lines[start..end]).collect()
    }

    fn row(&self, lines: &[Line]) -> Row {
        let (frame, mut row) = (self.frame, Row::blank(self.frame.columns.len()));
        let is_lone = lines.iter().all(|line| !line.is_parted());
        for (line, phrase) in
            lines.iter().flat_map(|line| line.phrases.iter().map(move |phrase| (line, phrase)))
        {
            let mut columns = frame.columns.under(phrase.bounds);
            let open = frame.unruled_around(columns.start..columns.start + 1, line.middle);
            let is_boxed = open.len() > 1
                && frame.is_boxed
                && frame.columns.0[open.clone()][1..].iter().all(|column| column.is_ruled);
            let is_alone = lines.iter().all(|line| {
                line.phrases.iter().filter(|other| open.contains(&self.column(other))).count() <= 1
            });
            if is_boxed && is_alone && (columns.len() > 1 || !phrase.is_value) {
                columns = open;
            } else if columns.len() > 1 && !is_lone {
                row.straddling.get_or_insert_with(|| phrase.text.clone());
            }
            row.put(columns.start, Cell::of(phrase, columns.len()));
        }
        row
    }

    /// A cell that the rule between two rows passes by belongs to both.
    fn join_tall_cells(&self, rows: &mut [Row]) {
        let frame = self.frame;
        for (number, column) in frame.columns.0.iter().enumerate().filter(|_| frame.is_boxed) {
            let x = column.left.midpoint(column.right);
            let rules = |a: &Row, b: &Row| {
                between(&frame.rules.level, a.bounds.middle(), b.bounds.middle())
            };
            let is_open = |a: &Row, b: &Row| {
                rules(a, b).iter().any(|rule| {
                    frame
                        .columns
                        .0
                        .iter()
                        .any(|other| rule.covers(other.left.midpoint(other.right)))
                }) && !rules(a, b).iter().any(|rule| rule.covers(x))
            };
            if rows.array_windows().all(|[a, b]| is_open(a, b)) {
                continue;
            }
            for run in rows.chunk_by_mut(is_open).filter(|run| run.len() > 1) {
                let filled = || {
                    run.iter().map(|row| &row.cells[number]).filter(|cell| !cell.text.is_empty())
                };
                if filled().count() < 2
                    || !filled().all(|cell| crate::words::is_value(&cell.text))
                        && (filled().count() < run.len() || run.len() < 4)
                {
                    let cells: Vec<Cell> = run
                        .iter_mut()
                        .map(|row| std::mem::take(&mut row.cells[number]))
                        .filter(|cell| !cell.text.is_empty())
                        .collect();
                    cells.into_iter().for_each(|cell| run[0].cells[number].append(cell));
                    run[0].cells[number].rows = run.len();
                    // Their parts still have the cells that have moved.
                    run.iter_mut().for_each(|row| row.parts.clear());
                }
            }
        }
    }
}
