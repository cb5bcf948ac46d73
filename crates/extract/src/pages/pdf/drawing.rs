//! The rules, fills and curves that a page draws.

use hayro_interpret::kurbo::{Affine, BezPath, ParamCurve, PathEl, PathSeg, Rect, Shape, segments};
use hayro_interpret::{DrawMode, DrawProps, Paint};
use siftload_layout::{Fill, Page};

/// Past this many of one kind, a page is a drawing, and further ones change nothing.
const MAX_SHAPES: usize = 200_000;
/// A line whose ends differ by less, in points, is level or upright.
const STRAIGHT: f64 = 1.0;

#[derive(Default)]
pub(super) struct Drawing {
    strokes: Vec<Rect>,
    fills: Vec<(Rect, [u8; 3])>,
    curves: Vec<Rect>,
}

impl Drawing {
    pub fn add(&mut self, path: &BezPath, props: &DrawProps, mode: &DrawMode) {
        let [red, green, blue, opacity] = match &props.paint {
            Paint::Color(colour) => colour.to_rgba().to_rgba8(),
            Paint::Pattern(_) => [200, 200, 200, 255],
        };
        let (is_filled, is_stroked) = match mode {
            _ if opacity == 0
                || self.strokes.len().max(self.fills.len()).max(self.curves.len()) > MAX_SHAPES =>
            {
                return;
            }
            DrawMode::Fill(_) => (true, false),
            DrawMode::Stroke(_) => (false, true),
            DrawMode::FillAndStroke(..) => (true, true),
            DrawMode::Invisible => return,
        };
        let path = props.transform * path;
        for shape in path
            .elements()
            .chunk_by(|_, next| !matches!(next, PathEl::MoveTo(_)))
            .filter(|shape| matches!(shape[0], PathEl::MoveTo(_)))
        {
            let (mut is_box, mut bounds) = (true, None::<Rect>);
            for segment in segments(shape.iter().copied()) {
                let ends = Rect::from_points(segment.start(), segment.end());
                let is_straight = matches!(segment, PathSeg::Line(_))
                    && ends.width().min(ends.height()) < STRAIGHT;
                // A rounded corner leaves a box a box.
                is_box &= is_straight || ends.width().max(ends.height()) < 12.0;
                self.strokes.extend((is_straight && is_stroked).then_some(ends));
                self.curves.extend((!is_straight).then(|| segment.bounding_box()));
                bounds = Some(bounds.map_or(ends, |bounds| bounds.union(ends)));
            }
            self.fills.extend(
                bounds.filter(|_| is_filled && is_box).map(|bounds| (bounds, [red, green, blue])),
            );
        }
    }

    /// `upright` turns the page as its text is turned.
    pub fn into_page(self, upright: Affine) -> Page {
        let turned = |rect: Rect| to_layout(upright.transform_rect_bbox(rect));
        Page {
            words: Vec::new(),
            strokes: self.strokes.into_iter().map(turned).collect(),
            fills: self
                .fills
                .into_iter()
                .map(|(rect, colour)| Fill { bounds: turned(rect), colour })
                .collect(),
            curves: self.curves.into_iter().map(turned).collect(),
        }
    }
}

pub(super) fn to_layout(rect: Rect) -> siftload_layout::Rect {
    siftload_layout::Rect {
        left: rect.x0 as f32,
        top: rect.y0 as f32,
        right: rect.x1 as f32,
        bottom: rect.y1 as f32,
    }
}
