//! Pages drawn under a ruler, with their tables and what steps read, as one file with no script.

use std::path::Path;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use siftload::{Disk, Pipeline};
use siftload_extract::layout::{Page, Rect};
use siftload_extract::{
    Format, Length, PageArea, PageTables, Source, SourceOptions, TablePart, find, find_tables,
};

use crate::ToolError;
use crate::draft::PendingFile;
use crate::report::POLICY;
use crate::tables::finding;

const MAX_PAGES: usize = 20;
/// The room for the rulers, and the largest page that they measure, in points.
const MARGIN: f32 = 22.0;
const MAX_SIDE: f32 = 15_000.0;

/// Draws the pages of a file from `first_page` on. `attributes` are those of a `<source>`.
///
/// # Errors
///
/// Fails if an attribute is wrong, or a file cannot be read or written.
pub fn draw_file(
    path: &Path,
    attributes: &[(String, String)],
    first_page: u64,
    to: &Path,
) -> Result<(), ToolError> {
    save(&path.display().to_string(), &pages(&finding(path, attributes)?, first_page, None)?, to)
}

/// Draws the first file of each source that has pages, with the places that its steps read.
///
/// # Errors
///
/// Fails if there is no such source, or a file cannot be read or written.
pub fn draw_pipeline(
    name: &str,
    pipeline: &Pipeline,
    first_page: u64,
    to: &Path,
) -> Result<(), ToolError> {
    let has_pages =
        |source: &&Source| find(source.options()).is_ok_and(|files| files[0].format().has_pages());
    let drawn = pipeline.sources().iter().map(std::borrow::Borrow::borrow).filter(has_pages);
    let drawn = drawn
        .map(|source| pages(source.options(), first_page, Some((source, pipeline))))
        .collect::<Result<Vec<_>, _>>()?;
    if drawn.is_empty() {
        return Err(ToolError::Request(format!(
            "--to draws pages, and {name} reads neither a PDF nor text"
        )));
    }
    save(name, &html! { @for source in drawn { (source) } }, to)
}

fn save(name: &str, body: &Markup, to: &Path) -> Result<(), ToolError> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (name) }
                style { (PreEscaped(include_str!("page_view.css"))) }
            }
            body {
                h1 { (name) }
                p.key {
                    span.table { "table" } span.header { "header" } span.cell { "cell" }
                    span.doubt { "in doubt" } span.read { "read by a step" }
                    "Point at a box to see what it is."
                }
                (body)
            }
        }
    };
    PendingFile::begin(to, Disk::default())?.publish(|out| out.write_all(page.0.as_bytes()))
}

/// What the steps did on some pages.
#[derive(Default)]
struct Reading {
    places: Vec<(PageArea, String)>,
    errors: Vec<String>,
}

fn reading(source: &Source, pipeline: &Pipeline, pages: std::ops::RangeInclusive<u64>) -> Reading {
    let mut reading = Reading::default();
    for chunk in source.paths().take(1).flat_map(|path| source.chunks_of(path, 64).traced()) {
        let chunk = match chunk.and_then(|chunk| chunk.parse()) {
            Ok(chunk) if chunk.pages.first().is_none_or(|first| first <= pages.end()) => chunk,
            other => {
                reading.errors.extend(other.err().map(|error| error.to_string()));
                break;
            }
        };
        let errors =
            chunk.batch.errors().iter().filter(|error| {
                chunk.pages.get(error.row).is_some_and(|page| pages.contains(page))
            });
        reading.errors.extend(errors.map(|error| error.locate(chunk.batch.origins()).to_string()));
        for trace in &chunk.traces {
            let what = format!(
                "step on line {}: {} => {}",
                pipeline.line(&trace.site),
                trace.text.as_deref().unwrap_or_default(),
                trace.outcome
            );
            reading.places.extend(
                trace
                    .areas
                    .iter()
                    .filter(|area| pages.contains(&area.page))
                    .map(|area| (*area, what.clone())),
            );
        }
    }
    reading
}

fn pages(
    options: &SourceOptions,
    first_page: u64,
    steps: Option<(&Source, &Pipeline)>,
) -> Result<Markup, ToolError> {
    // Steps may read the header and the footer of a page, so those are drawn too.
    let mut options = options.clone();
    if options.pages.table.is_none() {
        (options.pages.header, options.pages.footer) = (None, None);
    }
    let input = &find(&options).map_err(ToolError::run)?[0];
    let all = find_tables(input, &options).map_err(ToolError::run)?;
    let wanted = all.filter(|page| !page.as_ref().is_ok_and(|page| page.number < first_page));
    let pages =
        wanted.take(MAX_PAGES + 1).collect::<Result<Vec<_>, _>>().map_err(ToolError::run)?;
    let (shown, more) = pages.split_at(pages.len().min(MAX_PAGES));
    let numbers = first_page..=shown.last().map_or(0, |last| last.number);
    let Reading { places, errors } =
        steps.map(|(source, pipeline)| reading(source, pipeline, numbers)).unwrap_or_default();
    let is_pdf = input.format() == Format::Pdf;
    Ok(html! {
        @for error in errors.iter().take(MAX_PAGES) { p.error { (error) } }
        @for page in shown {
            h2 { (input.file.name) ", page " (page.number) @if is_pdf { ", in millimetres" } @else { ", in characters and lines" } }
            (drawn(page, is_pdf, &places))
        }
        @if shown.is_empty() { p { (input.file.name) " has no text from page " (first_page) " on." } }
        @if let Some(next) = more.first() { p { "There is more: see --page " (next.number) "." } }
    })
}

fn round(points: f32) -> f32 {
    (points * 10.0).round() / 10.0
}

fn rect(class: &str, bounds: Rect, title: &str) -> Markup {
    html! { rect class=(class) x=(round(bounds.left)) y=(round(bounds.top)) width=(round(bounds.width())) height=(round(bounds.height())) { title { (title) } } }
}

fn drawn(found: &PageTables, is_pdf: bool, places: &[(PageArea, String)]) -> Markup {
    let Page { words, strokes, fills, .. } = &found.page;
    let extent = words
        .iter()
        .map(|word| word.bounds)
        .chain(found.tables.iter().map(|part| part.table.bounds))
        .fold(Rect::default(), Rect::union);
    let (width, height) =
        (extent.right.min(MAX_SIDE).ceil() + MARGIN, extent.bottom.min(MAX_SIDE).ceil() + MARGIN);
    let rules = strokes.iter().chain(
        fills
            .iter()
            .map(|fill| &fill.bounds)
            .filter(|bounds| bounds.width().min(bounds.height()) < 2.0),
    );
    let rules = rules
        .map(|rule| match rule.width() > rule.height() {
            true => format!("M{:.1} {:.1}H{:.1}", rule.left, rule.middle(), rule.right),
            false => format!("M{:.1} {:.1}V{:.1}", rule.centre(), rule.top, rule.bottom),
        })
        .collect::<String>();
    html! {
        svg.text[!is_pdf] viewBox={ (-MARGIN) " " (-MARGIN) " " (width + MARGIN) " " (height + MARGIN) } width=((width + MARGIN) * 1.75) role="img" {
            (rulers(width, height, is_pdf))
            path.rule d=(rules) {}
            @for word in words {
                @let bounds = word.bounds;
                text x=(round(bounds.left)) y=(round(bounds.bottom - bounds.height() / 5.0)) font-size=(round(bounds.height())) textLength=(round(bounds.width())) lengthAdjust="spacingAndGlyphs" { (word.text) }
            }
            @for part in &found.tables { (table(part, is_pdf)) }
            @for (area, what) in places.iter().filter(|(area, _)| area.page == found.number) { (rect("read", area.bounds, what)) }
        }
    }
}

/// Text counts its characters and its lines from 1, and each stands in the middle of its mark.
fn rulers(width: f32, height: f32, is_pdf: bool) -> Markup {
    let millimetre = Length::MILLIMETRE as f32;
    let marks = |length: f32, step: f32| {
        let (step, shift) = if is_pdf { (millimetre, 0.0) } else { (step, 0.5) };
        (u16::from(!is_pdf)..(length / step) as u16)
            .map(move |mark| (mark, round((f32::from(mark) - shift) * step)))
    };
    let size = |mark: u16| {
        2 + 2 * u8::from(mark.is_multiple_of(5)) + 2 * u8::from(mark.is_multiple_of(10))
    };
    let (across, down) = (marks(width, Page::CHARACTER), marks(height, Page::LINE));
    let ticks = across
        .clone()
        .map(|(mark, x)| format!("M{x} -2v-{}", size(mark)))
        .chain(down.clone().map(|(mark, y)| format!("M-2 {y}h-{}", size(mark))));
    html! {
        path.ruler d=(ticks.collect::<String>()) {}
        @for (mark, x) in across.filter(|(mark, _)| mark.is_multiple_of(10)) { text.scale x=(x) y="-11" { (mark) } }
        @for (mark, y) in down.filter(|(mark, _)| mark.is_multiple_of(10)) { text.scale x="-15" y=(y + 2.0) { (mark) } }
    }
}

fn table(TablePart { number, continues, table }: &TablePart, is_pdf: bool) -> Markup {
    let spell = |edge: f32| match is_pdf {
        true => format!("{:.0}mm", f64::from(edge) / Length::MILLIMETRE),
        false => format!("{}", (edge / Page::CHARACTER).round() + 1.0),
    };
    let edges = table.edges().map(spell).collect::<Vec<_>>().join(", ");
    let (bounds, names) = (table.bounds, table.names());
    html! {
        (rect("table", bounds, &format!("table {number}")))
        text.label x=(round(bounds.left)) y=(round(bounds.top - 2.0)) { "table " (number) @if *continues { ", continued" } ": edges=\"" (edges) "\"" }
        @for edge in table.edges() { line.edge x1=(round(edge)) x2=(round(edge)) y1=(round(bounds.top)) y2=(round(bounds.bottom)) {} }
        @for (place, row) in table.rows.iter().enumerate() {
            @for (cell, name) in row.cells.iter().zip(&names).filter(|(cell, _)| !cell.text.is_empty()) {
                @let is_in_doubt = row.straddling.iter().chain(&row.loose).any(|text| cell.text.contains(text));
                @let class = if is_in_doubt { "doubt" } else if place < table.header_rows { "header" } else { "cell" };
                (rect(class, cell.bounds, &format!("{name}: {}", cell.text)))
            }
        }
    }
}
