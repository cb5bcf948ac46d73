//! Looks through the zip archive of a workbook first. The library would unpack any size, pass over
//! a wrong checksum, and not tell all that a sheet says.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use calamine::Dimensions;
use quick_xml::events::Event;
use siftload_core::{Quoted, Reason, reason};

use crate::limits::UnpackLimit;

/// A spreadsheet allows 65,000 formats, of a few tags each.
const MAX_STYLE_TAGS: usize = 1_000_000;
pub(super) const MAX_SPREAD_CELLS: u64 = 4_000_000;
pub(super) const TOO_SPREAD: &str = "its sheets span more than the limit of 4 million cells beyond what they hold; remove stray cells, or save it as xlsx";

/// The kinds of workbook.
#[derive(Clone, Copy, Default)]
pub(super) enum BookKind {
    Xls,
    #[default]
    Xlsx,
    Xlsb,
    Ods,
}

/// What the archive says. That goes by its content, whatever its extension.
#[derive(Default)]
pub(super) struct Package {
    pub kind: BookKind,
    /// Its writer has left it to a spreadsheet to work out the formulas.
    pub is_uncalculated: bool,
    /// A sheet of an xlsx file may have a cell that is merged down.
    pub has_tall_merges: bool,
    /// Those cells in an ods file, each with its sheet.
    pub merges: Vec<(String, Dimensions)>,
}

pub(super) fn inspect(mut file: &File) -> Result<Package, Reason> {
    let damaged =
        |error: &dyn std::error::Error| reason!("it is damaged, or no workbook ({error})");
    let (mut package, mut start) = (Package::default(), [0; 4]);
    file.read_exact(&mut start).map_err(|error| damaged(&error))?;
    if start == *b"\xd0\xcf\x11\xe0" {
        return Ok(Package { kind: BookKind::Xls, ..package });
    }
    if !start.starts_with(b"PK") {
        return Err(Reason::from("it is no workbook")
            .set("format", r#"if it is text with delimiters, set format="csv""#));
    }
    let mut left = UnpackLimit::OF_WORKBOOK.allows(file.metadata().map_or(0, |file| file.len()));
    let mut archive =
        zip::ZipArchive::new(BufReader::new(file)).map_err(|error| damaged(&error))?;
    if archive.decompressed_size().is_some_and(|stated| stated > left.into()) {
        return Err(UnpackLimit::OF_WORKBOOK.refusal().into());
    }
    let mut entries = Vec::new();
    for number in 0..archive.len() {
        let part = archive.by_index(number).map_err(|error| damaged(&error))?;
        let name = String::from_utf8_lossy(part.name_raw()).into_owned();
        entries.push((part.header_start(), part.name_raw().to_vec()));
        // A part may be larger than it says.
        let mut part = BufReader::with_capacity(64 << 10, part.take(left + 1));
        match &*name {
            "content.xml" => {
                package.kind = BookKind::Ods;
                check_spread(&mut part, &mut package.merges)?
            }
            "xl/styles.xml" => check_styles(&mut part)?,
            "xl/workbook.bin" => package.kind = BookKind::Xlsb,
            _ => {}
        }
        let searched = search(&mut part, &mut package);
        left = part
            .get_ref()
            .limit()
            .checked_sub(1)
            .ok_or_else(|| UnpackLimit::OF_WORKBOOK.refusal())?;
        searched
            .map_err(|error| reason!("it is damaged in its part {} ({error})", Quoted(&name)))?;
    }
    crate::archive::check_names(file, entries)?;
    Ok(package)
}

/// Reads a part to its end, where its checksum is compared, and notes two things that it may say.
fn search(part: &mut impl Read, package: &mut Package) -> io::Result<()> {
    /// Longer than what is looked for.
    const OVERLAP: usize = 64;
    let mut text = Vec::new();
    while part.take(64 << 10).read_to_end(&mut text)? > 0 {
        let values = |name: &'static str| {
            let rests = memchr::memmem::find_iter(&text, name).map(|at| &text[at + name.len()..]);
            rests.filter_map(|rest| rest.splitn(3, |byte| b"\"'".contains(byte)).nth(1))
        };
        package.is_uncalculated |=
            values("fullCalcOnLoad").any(|value| matches!(value, b"1" | b"true"));
        package.has_tall_merges |= values("mergeCell ").any(|range| {
            let mut rows = range.split(|byte| !byte.is_ascii_digit()).filter(|row| !row.is_empty());
            rows.next() != rows.next()
        });
        text.drain(..text.len().saturating_sub(OVERLAP));
    }
    Ok(())
}

fn check_styles(part: impl BufRead) -> Result<(), Reason> {
    match part.split(b'<').map_while(Result::ok).nth(MAX_STYLE_TAGS) {
        Some(_) => Err("its styles have more than the limit of a million tags".into()),
        None => Ok(()),
    }
}

/// The sheets of an ods file are held as rectangles, and one cell may say that it repeats a million times.
fn check_spread(part: impl BufRead, merges: &mut Vec<(String, Dimensions)>) -> Result<(), Reason> {
    let (mut reader, mut buffer) = (quick_xml::Reader::from_reader(part), Vec::new());
    let (mut written, mut earlier_sheets, mut rows, mut columns) = (0_u64, 0_u64, 0_u64, 0_u64);
    let (mut extent, mut sheet) = ((0_u64, 0_u64), String::new());
    while let Ok(event) = reader.read_event_into(&mut buffer)
        && event != Event::Eof
    {
        if let Event::Start(tag) | Event::Empty(tag) = event {
            let attribute = |name: &str| tag.try_get_attribute(name).ok().flatten();
            let times = |name| {
                attribute(name)
                    .and_then(|attribute| attribute.value.parse::<u32>().ok())
                    .map_or(1, u64::from)
            };
            match tag.name().0 {
                "table:table" => {
                    let name = attribute("table:name").map(|name| name.value).unwrap_or_default();
                    sheet = quick_xml::escape::unescape(&name).map_or(String::new(), Into::into);

                    (earlier_sheets, rows, extent) =
                        (earlier_sheets + extent.0 * extent.1, 0, (0, 0))
                }
                "table:table-row" => {
                    (rows, columns) = (rows.saturating_add(times("table:number-rows-repeated")), 0)
                }
                "table:table-cell" | "table:covered-table-cell" => {
                    (written, columns) = (
                        written + 1,
                        columns.saturating_add(times("table:number-columns-repeated")),
                    );
                    if let (below @ 1.., Some(row)) =
                        (times("table:number-rows-spanned").saturating_sub(1), rows.checked_sub(1))
                    {
                        let column = columns.saturating_sub(1) as u32;
                        merges.push((
                            sheet.clone(),
                            Dimensions::new((row as u32, column), ((row + below) as u32, column)),
                        ));
                    }
                    if attribute("office:value-type").or(attribute("table:formula")).is_some() {
                        extent = (rows, extent.1.max(columns));
                    }
                }
                _ => {}
            }
            if extent.0.saturating_mul(extent.1)
                > (MAX_SPREAD_CELLS + written * 8).saturating_sub(earlier_sheets)
            {
                return Err(TOO_SPREAD.into());
            }
        }
        buffer.clear();
    }
    Ok(())
}
