//! Makes lines of the characters on a page.

use hayro_interpret::kurbo::{Affine, Point, Rect};
use siftload_layout::Word;

use super::drawing::to_layout;
use super::glyphs::{Canvas, Glyph};
use crate::pages::{PageLayout, Pages};

/// These are shares of a character's size. Base lines this close make one line.
const SAME_LINE: f64 = 0.4;
/// A footnote's mark may stand this far above its line.
const RAISED: f64 = 0.7;
/// Its line is looked for among this many characters.
const MARK_SEARCH: usize = 1000;
/// A space is a quarter of the size or more, and kerning and letter spacing stay well below that.
const WORD_GAP: f64 = 0.15;
/// The middle of a character lies this far above its base line.
const MIDDLE: f64 = 0.3;
/// A page with no text is taken for a scan if pictures cover this share of it, or if it has the
/// curves of a few lines of letters that are drawn as shapes.
const SCAN_AREA: f64 = 0.25;
const SCAN_CURVES: usize = 1000;
/// So is one that is nearly all picture, with only a page number or the line that a fax adds.
const STAMPED_SCAN_AREA: f64 = 0.7;
const STAMP_GLYPHS: usize = 100;

pub(super) struct PageText {
    lines: Vec<TextLine>,
    height: f64,
    pub is_scan: bool,
    drawn: Option<siftload_layout::Page>,
}

#[derive(Default)]
struct TextLine {
    text: String,
    centres: Vec<f32>,
    middle: f32,
    reach: f32,
    /// The end of each word in the text, and where it lies.
    words: Vec<(usize, Rect)>,
}

impl Glyph {
    /// The quarter turns by which it is off upright; `None` if it is slanted.
    fn turns(&self) -> Option<usize> {
        [self.direction.x, self.direction.y, -self.direction.x, -self.direction.y]
            .iter()
            .position(|&part| part > 0.97)
    }

    /// Whether their centres are closer than a share of both widths; side by side it is a half.
    fn overlaps(&self, other: &Self, share: f64) -> bool {
        (self.centre() - other.centre()).abs() < share * (self.width + other.width)
    }

    fn centre(&self) -> f64 {
        self.origin.x + self.width / 2.0
    }
}

impl PageText {
    pub fn new(
        Canvas { mut glyphs, width, height, pictured, curves, drawing, .. }: Canvas,
    ) -> Self {
        let mut counts = [0; 4];
        glyphs.iter().filter_map(Glyph::turns).for_each(|turns| counts[turns] += 1);
        let turns = (0..4).rev().max_by_key(|&turns| counts[turns]).unwrap_or(0);
        let askew: Vec<Glyph> =
            glyphs.extract_if(.., |glyph| glyph.turns() != Some(turns)).collect();
        let turning = Affine::new(
            [
                [1.0, 0.0, 0.0, 1.0, 0.0, 0.0],
                [0.0, -1.0, 1.0, 0.0, 0.0, width],
                [-1.0, 0.0, 0.0, -1.0, width, height],
                [0.0, 1.0, -1.0, 0.0, height, 0.0],
            ][turns],
        );
        let upright = |point: Point| turning * point;
        let page_height = if turns % 2 == 0 { height } else { width };
        glyphs.iter_mut().for_each(|glyph| glyph.origin = upright(glyph.origin));
        glyphs.sort_by(|a, b| a.origin.y.total_cmp(&b.origin.y));

        let (count, mut lines, mut stamps, mut rest) =
            (glyphs.len(), Vec::new(), Vec::new(), &mut glyphs[..]);
        while let Some(&first) = rest.first() {
            let is_base = |base: &&Glyph| {
                base.size > 1.05 * first.size
                    && (base.centre() - first.centre()).abs() < 1.5 * base.size
                    && !base.overlaps(&first, 0.3)
                    && base.origin.y - first.origin.y < RAISED * base.size
            };
            let near = rest.iter().take_while(|glyph| {
                first.c.is_ascii_digit() && glyph.origin.y - first.origin.y < 2.0 * first.size
            });
            // The highest glyph may be a footnote's mark, which belongs to the line beside it.
            let first = *near.take(MARK_SEARCH).find(is_base).unwrap_or(&first);
            let is_beyond = |glyph: &Glyph| {
                glyph.origin.y - first.origin.y
                    > SAME_LINE * glyph.size.min(first.size.max(glyph.size * 0.7))
            };
            let count = rest.iter().position(is_beyond).unwrap_or(rest.len());
            let glyphs = rest.split_off_mut(..count).unwrap_or_default();
            let stamped = set_stamp_aside(glyphs);
            let (plain, stamp) = glyphs.split_at_mut(stamped);
            lines.extend(TextLine::new(plain));
            stamps.extend(TextLine::new(stamp).map(|line| TextLine { words: Vec::new(), ..line }));
        }
        lines
            .iter_mut()
            .for_each(|line| line.middle = line.middle.clamp(0.0, page_height as f32 - 0.01));
        lines.sort_by(|a, b| a.middle.total_cmp(&b.middle));
        // Text at another angle would cut into the rows that it crosses, so it goes below them.
        let is_next = |a: &Glyph, b: &Glyph| {
            a.direction.dot(b.direction) > 0.99
                && (b.origin - a.origin).cross(a.direction).abs() < SAME_LINE * a.size
        };
        for run in askew.chunk_by(is_next) {
            let (start, left) = (run[0], upright(run[0].origin).x);
            let level = |glyph: &Glyph| Glyph {
                origin: Point::new(left + (glyph.origin - start.origin).dot(start.direction), 0.0),
                ..*glyph
            };
            // A name of a column may run up the page, and is then one word where it starts.
            let (foot, size) = (upright(start.origin), start.size);
            let is_rising = start.turns() == Some((turns + 3) % 4);
            let place = Rect::new(
                foot.x - (0.5 + MIDDLE) * size,
                foot.y - size,
                foot.x + (0.5 - MIDDLE) * size,
                foot.y,
            );
            let line = TextLine::new(&mut run.iter().map(level).collect::<Vec<_>>());
            stamps.extend(line.map(|line| TextLine {
                words: is_rising.then_some((line.text.len(), place)).into_iter().collect(),
                ..line
            }));
        }
        lines.extend(stamps.into_iter().map(|line| TextLine {
            middle: page_height as f32 - 0.01,
            reach: 0.0,
            ..line
        }));
        let share = pictured / (width * height);
        let is_stamped_scan = share > STAMPED_SCAN_AREA && lines.len() <= 2 && count < STAMP_GLYPHS;
        let is_scan =
            is_stamped_scan || (lines.is_empty() && (share > SCAN_AREA || curves > SCAN_CURVES));
        Self {
            lines,
            height: page_height,
            is_scan,
            drawn: drawing.map(|drawing| drawing.into_page(turning)),
        }
    }

    /// Returns whether it has any text.
    pub fn add_to(self, pages: &mut Pages, number: u64) -> bool {
        pages.start_page(self.height);
        if let Some(mut page) = self.drawn {
            let mut middles = Vec::new();
            for line in &self.lines {
                let mut start = 0;
                for &(end, bounds) in &line.words {
                    page.words.push(Word {
                        text: line.text[std::mem::replace(&mut start, end)..end].trim().into(),
                        bounds: to_layout(bounds),
                    });
                    middles.push(line.middle);
                }
            }
            pages.layouts.push(PageLayout { number, page, middles }.into());
        }
        for text_line in &self.lines {
            pages.centres.extend(text_line.centres.iter().chain([&f32::MAX]));
            let line = pages.push_line(&text_line.text, number, false);
            (line.middle, line.reach) = (text_line.middle, text_line.reach);
        }
        !self.lines.is_empty()
    }
}

/// Moves far larger letters that lie across a line's others to its end, and returns where they start.
fn set_stamp_aside(line: &mut [Glyph]) -> usize {
    let least = line.iter().map(|glyph| glyph.size).fold(f64::MAX, f64::min);
    let is_large = |glyph: &Glyph| glyph.size > 2.5 * least;
    let (left, right) = line
        .iter()
        .filter(|glyph| is_large(glyph))
        .fold((f64::MAX, f64::MIN), |(left, right), glyph| {
            (left.min(glyph.origin.x), right.max(glyph.origin.x + glyph.width))
        });
    if line
        .iter()
        .filter(|glyph| {
            !is_large(glyph) && !glyph.c.is_whitespace() && (left..right).contains(&glyph.centre())
        })
        .count()
        < 3
    {
        return line.len();
    }
    line.sort_by_key(is_large);
    line.partition_point(|glyph| !is_large(glyph))
}

/// Spells a footnote's mark or an exponent as `²`, so that it does not add a digit to its neighbour.
fn mark_raised_digits(line: &mut [Glyph]) {
    const SUPERSCRIPTS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    let mut start = 0;
    while let Some(&first) = line.get(start) {
        let is_like = |glyph: &&Glyph| {
            (glyph.size - first.size).abs() + (glyph.origin.y - first.origin.y).abs()
                < 0.05 * first.size
        };
        let end = start + line[start..].iter().take_while(is_like).count().max(1);
        let is_base = |base: &Glyph, mark: &Glyph| {
            base.c.is_ascii_digit()
                && mark.size < 0.95 * base.size
                && base.origin.y - mark.origin.y > 0.1 * base.size
                && (base.centre() - mark.centre()).abs() < base.size
        };
        let follows = start.checked_sub(1).is_some_and(|before| is_base(&line[before], &first));
        if end - start <= 3
            && (follows || line.get(end).is_some_and(|base| is_base(base, &line[end - 1])))
        {
            for glyph in &mut line[start..end] {
                glyph.c =
                    glyph.c.to_digit(10).map_or(glyph.c, |digit| SUPERSCRIPTS[digit as usize]);
            }
        }
        start = end;
    }
}

impl TextLine {
    /// `None` if there are only spaces.
    fn new(glyphs: &mut [Glyph]) -> Option<Self> {
        glyphs.sort_by(|a, b| a.centre().total_cmp(&b.centre()));
        mark_raised_digits(glyphs);
        let (mut line, mut last, mut space) = (Self::default(), None::<&Glyph>, None::<f64>);
        let (mut middles, mut sizes, mut count) = (0.0, 0.0, 0.0);
        for (place, glyph) in glyphs.iter().enumerate() {
            let near = || glyphs[place.saturating_sub(2)..glyphs.len().min(place + 3)].iter();
            // A value may be typed on a line of underscores.
            if glyph.c == '_' && near().any(|other| other.c != '_' && other.overlaps(glyph, 0.4)) {
                continue;
            }
            let end = last.map(|last| last.origin.x + last.width);
            if glyph.c.is_whitespace() {
                space = space
                    .or(Some(glyph.centre()).filter(|&centre| end.is_some_and(|end| centre > end)));
                continue;
            }
            if let Some((last, end)) = last.zip(end) {
                // Bold is often made by printing a letter again, a hair to one side.
                if last.c == glyph.c
                    && glyph.centre() - last.centre()
                        < (0.13 * glyph.size).clamp(0.4 * glyph.width, 0.6 * glyph.width)
                {
                    continue;
                }
                if last.c.is_alphanumeric()
                    && glyph.c.is_alphanumeric()
                    && last.overlaps(glyph, 0.28)
                {
                    line.push(char::REPLACEMENT_CHARACTER, last.centre().midpoint(glyph.centre()));
                }
                let has_space = space.is_some_and(|centre| centre < glyph.origin.x);
                if has_space || glyph.origin.x - end > WORD_GAP * glyph.size.min(last.size) {
                    line.push(
                        ' ',
                        end.midpoint(glyph.origin.x).clamp(last.centre(), glyph.centre()),
                    );
                }
            }
            let starts_word = line.text.is_empty() || line.text.ends_with(' ');
            line.push(glyph.c, glyph.centre());
            line.extend_word(glyph, starts_word);
            (middles, sizes, count) =
                (middles + glyph.origin.y - MIDDLE * glyph.size, sizes + glyph.size, count + 1.0);
            (last, space) = (Some(glyph), None);
        }
        last.map(|_| Self {
            middle: (middles / count) as f32,
            reach: (sizes / count / 2.0) as f32,
            ..line
        })
    }

    /// A word has the height of its largest character.
    fn extend_word(&mut self, glyph: &Glyph, is_new: bool) {
        let (Point { x, y }, size) = (glyph.origin, glyph.size);
        let own =
            Rect::new(x, y - (0.5 + MIDDLE) * size, x + glyph.width, y + (0.5 - MIDDLE) * size);
        match self.words.last_mut().filter(|_| !is_new) {
            Some((end, word)) => {
                let tallest = if own.height() > word.height() + 0.1 { own } else { *word };
                (*end, *word) =
                    (self.text.len(), Rect { x0: word.x0, x1: own.x1.max(word.x1), ..tallest });
            }
            None => self.words.push((self.text.len(), own)),
        }
    }

    fn push(&mut self, c: char, centre: f64) {
        self.text.push(c);
        self.centres.resize(self.text.len(), centre as f32);
    }
}
