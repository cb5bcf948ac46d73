//! Makes sure that the streams of a PDF are within their limit, and whole.

use std::borrow::Cow;

use hayro_interpret::hayro_syntax::Pdf;
use hayro_interpret::hayro_syntax::object::{Name, Object, Stream};
use hayro_interpret::hayro_syntax::page::Page;
use memchr::memmem;
use siftload_core::Reason;

use super::filters::{self, FilterError};

const TOO_LARGE: &str = "a stream in it unpacks to more than the limit of 256 MiB";

/// Streams of objects, and the table of their places, are unpacked as the library opens the file.
/// If one is large enough to matter, a copy is checked first in which they are ordinary streams.
pub(super) fn check_object_streams(file: &[u8], password: &str) -> Result<(), Reason> {
    let mut start = 0;
    let is_suspect = memmem::find_iter(file, b"endstream").any(|end| {
        let part = &file[std::mem::replace(&mut start, end + b"endstream".len())..end];
        let ends_line = |&at: &usize| matches!(part.get(at + b"stream".len()), Some(b'\r' | b'\n'));
        let Some(keyword) = memmem::find_iter(part, b"stream").find(ends_line) else {
            return false;
        };
        let dict = &part[memmem::rfind(&part[..keyword], b" obj").unwrap_or(0)..keyword];
        let count =
            |names: &[&str]| names.iter().flat_map(|name| memmem::find_iter(dict, name)).count();
        count(&["/ObjStm", "/XRef"]) > 0
            && filters::may_exceed(
                part.len() - keyword,
                count(&["/Fl", "/LZW", "/RunLength", "/RL"]),
            )
    });
    match is_suspect.then(|| Pdf::new_with_password(disarmed(file), password)) {
        Some(Ok(copy)) => check_sizes(&copy),
        _ => Ok(()),
    }
}

/// A copy that the library must open by scanning for objects, and in which it finds no stream of them.
fn disarmed(file: &[u8]) -> Vec<u8> {
    let mut copy = file.to_vec();
    for word in ["/ObjStm", "startxref"] {
        memmem::find_iter(file, word).for_each(|at| copy[at + 1] = b'_');
    }
    // The catalogue may have been in such a stream. The trailer that names it also has the keys.
    for at in memmem::find_iter(file, "/Root") {
        let words = file[at + "/Root".len()..].split(u8::is_ascii_whitespace);
        if let Some(number) =
            words.take(4).find_map(|word| str::from_utf8(word).ok()?.parse::<u32>().ok())
        {
            let catalogue = "<</Type/Catalog/Pages 8000000 0 R>>";
            copy.extend(format!("\n{number} 0 obj {catalogue} endobj").bytes());
        }
    }
    copy.extend(b"\n8000000 0 obj <</Type/Pages/Count 1/Kids[8000001 0 R]>> endobj");
    copy.extend(b"\n8000001 0 obj <</Type/Page/Parent 8000000 0 R>> endobj\n%%EOF");
    copy
}

/// The library unpacks fonts and the like with no limit. Pictures and attachments stay packed.
pub(super) fn check_sizes(pdf: &Pdf) -> Result<(), Reason> {
    let exceeds = |stream: Stream| {
        stream.dict().get::<Name>("Subtype").as_deref() != Some(b"Image")
            && stream.dict().get::<Name>("Type").as_deref() != Some(b"EmbeddedFile")
            && filters::may_exceed(stream.raw_data().len(), filters::names(stream.dict()).len())
            && filters::unpack(&stream) == Err(FilterError::TooLarge)
    };
    match pdf.objects().into_iter().filter_map(Object::into_stream).any(exceeds) {
        true => Err(TOO_LARGE.into()),
        false => Ok(()),
    }
}

/// A stream's bytes. The library would pass over a fault in them.
fn decoded<'a>(stream: &Stream<'a>) -> Result<Cow<'a, [u8]>, Reason> {
    let damaged = || Reason::from("the page is damaged: its content cannot be unpacked");
    match filters::unpack(stream) {
        Ok((bytes, true)) => Ok(bytes),
        Ok(_) => stream.decoded().map_err(|_| damaged()),
        Err(FilterError::TooLarge) => Err(TOO_LARGE.into()),
        Err(FilterError::Damaged) => Err(damaged()),
    }
}

/// A page's drawing operators.
pub(super) fn content(page: &Page) -> Result<Vec<u8>, Reason> {
    let lost = || "the page is damaged: part of it is missing".to_owned();
    let streams: Vec<Stream> = match page.raw().get::<Object>("Contents") {
        Some(Object::Stream(stream)) => vec![stream],
        Some(Object::Array(array)) => Some(array.filter_iter().collect::<Vec<_>>())
            .filter(|streams| streams.len() == array.raw_iter().count())
            .ok_or_else(lost)?,
        _ if page.raw().get_ref("Contents").is_some() => return Err(lost().into()),
        _ => Vec::new(),
    };
    let resources = page.resources();
    if resources.fonts.keys().any(|name| resources.get_font(&name).is_none()) {
        return Err(lost().into());
    }
    for name in resources.x_objects.keys() {
        let object = resources.get_x_object(&name).ok_or_else(lost)?;
        if object.dict().get::<Name>("Subtype").as_deref() == Some(b"Form") {
            decoded(&object)?;
        }
    }
    Ok(streams.iter().map(decoded).collect::<Result<Vec<_>, _>>()?.join(&b' '))
}
