//! How surely each line of rows with no rules belongs to the one above it.

use super::Body;
use crate::Row;
use crate::lines::{Line, Phrase};
use crate::loose::{Part, Seam};

impl Body<'_> {
    pub(super) fn unruled_rows(&self, band: &[Line]) -> Vec<Row> {
        let groups = self.divided(band);
        let wraps_upwards = groups.iter().any(|lines| self.wraps_upwards(lines));
        let mut seams: Vec<Vec<Seam>> = (groups.iter().enumerate())
            .map(|(number, lines)| self.seams(lines, wraps_upwards, number + 1 == groups.len()))
            .collect();
        if self.has_values {
            self.settle_usual_seams(&groups, &mut seams);
        } else {
            self.tie_wrapped_groups(band, &groups, &mut seams);
        }
        let seams = seams.concat();
        let numbers: Vec<usize> = (0..band.len()).collect();
        let row = |numbers: &[usize]| self.row(&band[numbers[0]..][..numbers.len()]);
        let rows = numbers.chunk_by(|_, &line| seams[line] != Seam::Break).map(|numbers| {
            let pieces = || numbers.chunk_by(|_, &line| seams[line] == Seam::Firm);
            let part = |numbers: &[usize]| Part { row: row(numbers), seam: seams[numbers[0]] };
            let parts = if pieces().count() > 1 { pieces().map(part).collect() } else { vec![] };
            Row { parts, ..row(numbers) }
        });
        rows.collect()
    }

    /// Whether a cell of a row surely starts above the line with its values.
    fn wraps_upwards(&self, lines: &[Line]) -> bool {
        let main = lines.iter().position(|line| self.is_main(line)).unwrap_or(0);
        lines[..=main].array_windows().any(|[upper, lower]| self.bond(upper, lower, None) > 3)
    }

    /// The seam above each line of a row.
    fn seams(&self, lines: &[Line], wraps_upwards: bool, is_last: bool) -> Vec<Seam> {
        let main = lines.iter().position(|line| self.is_main(line)).unwrap_or(lines.len());
        let seam = |number: usize| {
            let (upper, lower) = (&lines[number - 1], &lines[number]);
            let bond = || self.bond(upper, lower, lines.get(number + 1));
            match () {
                () if number == main && bond() < 4 => {
                    self.seam_above_values(upper, lower, wraps_upwards)
                }
                () if (number > main || lower.is_parted()) && bond() == 2 => {
                    self.weak_seam(upper, lower, is_last)
                }
                () => Seam::Firm,
            }
        };
        [Seam::Break].into_iter().chain((1..lines.len()).map(seam)).collect()
    }

    /// A text right above a row may be the start of its cell, or a heading.
    fn seam_above_values(&self, upper: &Line, lower: &Line, wraps_upwards: bool) -> Seam {
        let [above] = &upper.phrases[..] else { return Seam::Firm };
        match self.aligned_with(above, lower) {
            Some(below) if !wraps_upwards || self.had_room(above, below, lower.size) => Seam::Loose,
            _ => Seam::Firm,
        }
    }

    /// A line that only its place ties to the row above may be a sparse row, or a heading.
    fn weak_seam(&self, upper: &Line, lower: &Line, is_last: bool) -> Seam {
        let (first, size) = (&lower.phrases[0], lower.size);
        let is_in_front = self.column(first) == 0;
        let is_wide = lower.phrases.iter().any(|other| self.column(other) != self.column(first));
        let has_space = lower.phrases.iter().any(|phrase| {
            self.aligned_with(phrase, upper)
                .is_some_and(|above| self.has_space(above, phrase, size))
        });
        let may_be_row = match self.has_values {
            true => is_wide && is_in_front,
            false => (is_wide || is_in_front) && has_space,
        };
        match () {
            () if lower.phrases.iter().any(|phrase| self.runs_on(phrase)) => Seam::Firm,
            // The lines of one cell seldom stand this far apart.
            () if may_be_row || lower.middle - upper.middle > 1.6 * size => Seam::Loose,
            () if lower.is_parted() => Seam::Firm,
            // A last line heads the next page's rows only in a table with headings.
            () => Seam::Lone {
                had_room: !is_last
                    && self
                        .aligned_with(first, upper)
                        .is_none_or(|above| self.had_room(above, first, size)),
            },
        }
    }

    /// Whether the first word of a phrase would have fitted after the one above it.
    fn had_room(&self, above: &Phrase, below: &Phrase, size: f32) -> bool {
        // A column of short texts does not show how wide it is.
        let is_short = self.frame.columns.0.get(self.column(below) + 1).is_some_and(|next| {
            above.bounds.width() + below.words[0].bounds.width()
                < 0.5 * (next.left - above.bounds.left)
        });
        is_short || !self.is_full(above, below, size)
    }

    /// Lines that every row has in the same places are part of its form.
    fn settle_usual_seams(&self, groups: &[&[Line]], seams: &mut [Vec<Seam>]) {
        let is_row = |number: &usize| groups[*number].iter().any(|line| self.is_main(line));
        let rows: Vec<usize> = (0..groups.len()).filter(is_row).collect();
        let is_weak = |seam: &Seam| matches!(seam, Seam::Loose | Seam::Lone { .. });
        let loose = |&row: &usize| seams[row].iter().position(is_weak);
        if let [first, _, ..] = &rows[..]
            && let Some(line) = loose(first)
            && rows.iter().all(|row| loose(row) == Some(line))
        {
            rows.into_iter().for_each(|row| seams[row][line] = Seam::Firm);
        }
    }

    /// With no values to show where a row starts, cells that wrap together look like one.
    fn tie_wrapped_groups(&self, band: &[Line], groups: &[&[Line]], seams: &mut [Vec<Seam>]) {
        // Text wraps at its spaces, so a column of single words, such as codes, has no wrapped cell.
        if self.phrases_in(0, band).all(|phrase| phrase.words.len() == 1) {
            return;
        }
        let wrapped_by = |number: usize| {
            let (upper, lower) = (groups[number.checked_sub(1)?].last()?, &groups[number][0]);
            let (step, size) = (lower.middle - upper.middle, lower.size);
            let pairs =
                || lower.phrases.iter().map(|phrase| (self.aligned_with(phrase, upper), phrase));
            let may_wrap = self.is_main(lower)
                && !self.is_set_off(step, size)
                && pairs().any(|(above, _)| above.is_some_and(|above| above.words.len() > 1))
                && pairs().all(|(above, phrase)| {
                    above.is_some_and(|above| {
                        self.is_full(above, phrase, size) && !self.has_space(above, phrase, size)
                    })
                });
            may_wrap.then_some(step)
        };
        let steps: Vec<_> = (0..groups.len()).map(wrapped_by).collect();
        let fills = |lines: &[Line], column: usize| self.phrases_in(column, lines).next().is_some();
        // A column that a sure row leaves empty says nothing about another line.
        let is_always_filled = |&column: &usize| {
            groups.iter().zip(&steps).all(|(lines, step)| {
                step.is_some() || !lines.iter().any(Line::is_parted) || fills(lines, column)
            })
        };
        let needed: Vec<usize> = (0..self.frame.columns.len()).filter(is_always_filled).collect();
        for (number, (lines, seams)) in groups.iter().zip(seams).enumerate() {
            let Some(step) = steps[number] else { continue };
            // A line that fills every column is in doubt only below one that is all running text.
            let mut above = groups[number - 1].last().into_iter().flat_map(|line| &line.phrases);
            if self.is_closer_than_rows(step) {
                seams[0] = Seam::Firm;
            } else if !needed.iter().all(|&column| fills(lines, column))
                || above.all(|phrase| phrase.words.len() > 1)
            {
                seams[0] = Seam::Loose;
            }
        }
    }
}
