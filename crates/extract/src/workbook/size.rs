//! The library unpacks whatever a workbook holds, so its size is checked first.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use quick_xml::events::Event;
use siftload_core::Reason;

use crate::limits::{MOST_DEFLATED, UnpackLimit};

/// A spreadsheet allows 65,000 formats, of a few tags each.
const MAX_STYLE_TAGS: usize = 1_000_000;
pub(super) const MAX_SPREAD_CELLS: u64 = 4_000_000;
pub(super) const TOO_SPREAD: &str = "its sheets span more than the limit of 4 million cells beyond what they hold; remove stray cells, or save it as xlsx";

/// Whether a file starts as the container of the old binary format does.
pub(super) fn is_xls(file: &mut impl BufRead) -> io::Result<bool> {
    Ok(file.fill_buf()?.starts_with(b"\xd0\xcf\x11\xe0"))
}

/// What is no zip archive, or a damaged one, is left for the library to judge.
pub(super) fn check(file: File, packed: u64) -> Result<(), Reason> {
    let Ok(mut archive) = zip::ZipArchive::new(BufReader::new(file)) else { return Ok(()) };
    let mut left = UnpackLimit::OF_WORKBOOK.allows(packed);
    if archive.decompressed_size().is_some_and(|stated| stated > left.into()) {
        return Err(UnpackLimit::OF_WORKBOOK.refusal().into());
    }
    // A part may be larger than it says.
    for number in 0..archive.len() {
        let Ok(part) = archive.by_index(number) else { continue };
        let name = String::from_utf8_lossy(part.name_raw()).into_owned();
        let (is_small, stated) =
            (part.compressed_size().saturating_mul(MOST_DEFLATED) < left / 64, part.size());
        let mut part = BufReader::new(part.take(left + 1));
        let verdict = match &*name {
            "content.xml" => check_spread(&mut part),
            "xl/styles.xml" => check_styles(&mut part),
            _ => Ok(()),
        };
        if !is_small {
            let _ = io::copy(&mut part, &mut io::sink());
        }
        let size = (left + 1 - part.get_ref().limit()).max(stated);
        left = left.checked_sub(size).ok_or_else(|| UnpackLimit::OF_WORKBOOK.refusal())?;
        verdict?;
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
fn check_spread(part: impl BufRead) -> Result<(), Reason> {
    let (mut reader, mut buffer) = (quick_xml::Reader::from_reader(part), Vec::new());
    let (mut written, mut earlier_sheets, mut rows, mut columns) = (0_u64, 0_u64, 0_u64, 0_u64);
    let mut extent = (0_u64, 0_u64);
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
