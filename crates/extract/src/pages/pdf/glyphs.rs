//! Runs a page's drawing operators, and keeps the characters that they draw.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hayro_interpret::font::{Glyph as Drawn, GlyphRun};
use hayro_interpret::hayro_cmap::BfString;
use hayro_interpret::hayro_syntax::content::TypedIter;
use hayro_interpret::hayro_syntax::object::Dict;
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::kurbo::{Affine, BezPath, Point, Rect, Shape, Vec2};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps,
    InterpreterCache, InterpreterSettings, InterpreterWarning, RenderContent, SoftMask,
    TransformExt, interpret, interpret_page,
};
use siftload_core::Reason;
use unicode_normalization::UnicodeNormalization;

use super::drawing::Drawing;
use super::streams::content;

/// Marks the end of a page's operators. The library stops at a fault in them without a word.
const END: &str = "SiftloadEnd";
const MAX_GLYPHS: usize = 4 << 20;
/// Glyphs are measured in thousandths of their size.
const EM: f64 = 1000.0;

/// A character on the page as it is shown, with its origin at the top left.
#[derive(Clone, Copy)]
pub(super) struct Glyph {
    pub c: char,
    /// The start of its base line, and from there to its end.
    pub origin: Point,
    pub direction: Vec2,
    pub width: f64,
    pub size: f64,
}

#[derive(Default)]
pub(super) struct Canvas {
    pub glyphs: Vec<Glyph>,
    pub width: f64,
    pub height: f64,
    /// The area of its pictures, and the number of its curves.
    pub pictured: f64,
    pub curves: usize,
    pub is_whole: bool,
    /// Its rules, fills and curves, if tables are to be found.
    pub drawing: Option<Drawing>,
}

pub(super) fn read<'a>(
    page: &Page<'a>,
    cache: &InterpreterCache<'a>,
    finds_tables: bool,
) -> Result<Canvas, Reason> {
    let (width, height) = page.render_dimensions();
    let mut canvas = Canvas {
        width: width.into(),
        height: height.into(),
        drawing: finds_tables.then(Drawing::default),
        ..Canvas::default()
    };
    let lacks_font = Arc::new(AtomicBool::new(false));
    let flag = lacks_font.clone();
    let warning_sink = Arc::new(move |warning| {
        _ = flag.fetch_or(matches!(warning, InterpreterWarning::UnsupportedFont), Ordering::Relaxed)
    });
    let settings = InterpreterSettings {
        warning_sink,
        render_content: RenderContent::ANNOTATIONS,
        ..InterpreterSettings::default()
    };
    let (transform, area) =
        (page.initial_transform(true).to_kurbo(), Rect::new(0.0, 0.0, canvas.width, canvas.height));
    let mut context = Context::new(transform, area, cache, page.xref(), settings);
    let operators = [&content(page)?, format!("\n/{END} BMC EMC").as_bytes()].concat();
    interpret(TypedIter::new(&operators), page.resources(), &mut context, &mut canvas);
    // The values of a form's fields are drawn by its annotations.
    interpret_page(page, &mut context, &mut canvas);
    match () {
        () if !canvas.is_whole => Err("the page is damaged: its content breaks off".into()),
        () if lacks_font.load(Ordering::Relaxed) => {
            Err("the page has text in a font that cannot be read".into())
        }
        () if canvas.glyphs.len() >= MAX_GLYPHS => {
            Err(format!("the page has more characters than the limit of {MAX_GLYPHS}").into())
        }
        () => Ok(canvas),
    }
}

fn advance(glyph: &Drawn) -> f64 {
    let own = match glyph {
        Drawn::Outline(glyph) => glyph.advance_width(),
        Drawn::Type3(glyph) => glyph.advance_width(),
    };
    own.map_or(EM / 2.0, f64::from)
}

/// Along the base line, and upright on it.
fn scales(transform: Affine) -> (f64, f64) {
    let [a, b, ..] = transform.as_coeffs();
    let along = (a * a + b * b).sqrt();
    (along, transform.determinant().abs() / along)
}

/// A font that the file lacks is replaced by one whose glyphs are stretched to fit. Their scale
/// then says nothing of their advance, and the steps between them must.
fn unstretched(run: &GlyphRun, page: Affine) -> Option<f64> {
    let glyphs = run.glyphs();
    let mut sizes = glyphs.iter().map(|glyph| scales(page * glyph.transform()));
    let (along, upright) = sizes.find(|(along, upright)| (along / upright - 1.0).abs() > 0.01)?;
    let is_uneven = sizes.any(|(other, _)| (other / along - 1.0).abs() > 0.01);
    if !is_uneven && !matches!(&*glyphs[0], Drawn::Outline(glyph) if glyph.font_data().is_none()) {
        return None;
    }
    let origin = |place: usize| (page * glyphs[place].transform()).translation();
    let mut steps: Vec<_> = (1..glyphs.len())
        .map(|next| (origin(next) - origin(next - 1)).length() / advance(&glyphs[next - 1]))
        .collect();
    steps.sort_by(f64::total_cmp);
    Some(
        steps
            .get(steps.len().saturating_sub(1) / 2)
            .map_or(upright, |step| step.min(upright.max(along))),
    )
}

/// Letters that are all spaced out a little are still one word.
fn close_up(run: &mut [Glyph]) {
    let gaps = run.windows(2).map(|pair| {
        ((pair[1].origin - pair[0].origin).dot(pair[0].direction) - pair[0].width) / pair[0].size
    });
    let mut gaps = gaps.map(|gap| Some(gap).filter(|&gap| gap > 0.05));
    if let Some(least) =
        gaps.try_fold(f64::MAX, |least, gap| Some(least.min(gap?))).filter(|&least| least < 0.35)
        && run.iter().filter(|glyph| glyph.c.is_alphabetic()).count() > 3
    {
        run.iter_mut().for_each(|glyph| glyph.width += least * glyph.size);
    }
}

impl Device<'_> for Canvas {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, '_>, props: DrawProps<'_>, _: &DrawMode) {
        let (unstretched, first) = (unstretched(run, props.transform), self.glyphs.len());
        for drawn in run.glyphs().iter().take(MAX_GLYPHS.saturating_sub(self.glyphs.len())) {
            let transform = props.transform * drawn.transform();
            let ([a, b, _, _, x, y], (scale, height)) = (transform.as_coeffs(), scales(transform));
            let (width, size) = (advance(drawn).abs() * unstretched.unwrap_or(scale), height * EM);
            if !(size > 0.0 && (x + y + width + size).is_finite()) {
                continue;
            }
            let glyph = Glyph {
                c: char::REPLACEMENT_CHARACTER,
                origin: Point::new(x, y),
                direction: Vec2::new(a, b) / scale,
                width,
                size,
            };
            let text = match drawn.as_unicode() {
                Some(BfString::Char(c @ '\u{fb00}'..='\u{fb06}')) => c.to_string().nfkc().collect(),
                Some(BfString::String(text)) => text,
                Some(BfString::Char(c)) if !c.is_control() || c.is_whitespace() => {
                    self.glyphs.push(Glyph { c, ..glyph });
                    continue;
                }
                _ => glyph.c.into(),
            };
            // A ligature's letters share its width.
            let width = width / text.chars().count() as f64;
            self.glyphs.extend(text.chars().zip(0..).map(|(c, place)| Glyph {
                c,
                origin: glyph.origin + glyph.direction * width * f64::from(place),
                width,
                ..glyph
            }));
        }
        close_up(&mut self.glyphs[first..]);
    }

    fn draw_image(&mut self, image: Image<'_, '_>, props: ImageDrawProps<'_>) {
        // The transform is from the picture's pixels.
        self.pictured += props.transform.determinant().abs()
            * f64::from(image.width())
            * f64::from(image.height());
    }

    fn draw_path(&mut self, path: &BezPath, props: DrawProps<'_>, mode: &DrawMode) {
        self.drawing.iter_mut().for_each(|drawing| drawing.add(path, &props, mode));
        self.curves += path
            .elements()
            .iter()
            .filter(|part| matches!(part, hayro_interpret::kurbo::PathEl::CurveTo(..)))
            .count();
    }

    fn begin_marked_content(&mut self, tag: &[u8], _: Option<&Dict<'_>>) {
        self.is_whole |= tag == END.as_bytes();
    }

    fn draw_rect(&mut self, rect: &Rect, props: DrawProps<'_>, mode: &DrawMode) {
        self.drawing.iter_mut().for_each(|drawing| drawing.add(&rect.to_path(0.1), &props, mode));
    }

    fn push_clip_path(&mut self, _: &ClipPath) {}

    fn push_clip_rect(&mut self, _: &Rect) {}

    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'_>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }

    fn pop_clip(&mut self) {}

    fn pop_transparency_group(&mut self) {}
}
