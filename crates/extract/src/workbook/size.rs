//! The library unpacks whatever a workbook holds, so its size is checked first.

use std::fs::File;
use std::io::{self, BufReader, Read};

use crate::limits::Growth;

/// Deflate packs no tighter.
const MOST_DEFLATED: u64 = 1032;

/// What is no zip archive, or a damaged one, is left for the library to judge.
pub(super) fn check(file: File, packed: u64) -> Result<(), String> {
    let Ok(mut archive) = zip::ZipArchive::new(BufReader::new(file)) else { return Ok(()) };
    let mut left = Growth::OF_WORKBOOK.allows(packed);
    if archive.decompressed_size().is_some_and(|stated| stated > left.into()) {
        return Err(Growth::OF_WORKBOOK.refusal());
    }
    // A part may be larger than it says.
    for number in 0..archive.len() {
        let Ok(part) = archive.by_index(number) else { continue };
        let size = match part.size() {
            stated if part.compressed_size().saturating_mul(MOST_DEFLATED) < left / 16 => stated,
            _ => {
                let mut part = part.take(left + 1);
                let _ = io::copy(&mut part, &mut io::sink());
                left + 1 - part.limit()
            }
        };
        left = left.checked_sub(size).ok_or_else(|| Growth::OF_WORKBOOK.refusal())?;
    }
    Ok(())
}
