//! Unpacks the streams of a PDF, within a limit, and makes sure that they are whole.

use std::borrow::Cow;
use std::io::{self, Read};

use flate2::read::ZlibDecoder;
use hayro_interpret::hayro_syntax::Pdf;
use hayro_interpret::hayro_syntax::object::{Array, Name, Object, Stream};
use hayro_interpret::hayro_syntax::page::Page;
use memchr::memmem;

use crate::limits::MOST_DEFLATED;

const MAX_STREAM_BYTES: u64 = 256 << 20;
const TOO_LARGE: &str = "a stream in it unpacks to more than the limit of 256 MiB";
const MAX_PASSES: usize = 8;

/// The library undoes one filter only together with the next.
fn from_base_85(text: &[u8]) -> Option<Vec<u8>> {
    let written =
        text.iter().take_while(|&&byte| byte != b'~').filter(|byte| !byte.is_ascii_whitespace());
    let digits = Vec::from_iter(
        written.flat_map(|byte| if *byte == b'z' { b"!!!!!" } else { std::slice::from_ref(byte) }),
    );
    let mut bytes = Vec::new();
    for group in digits.chunks(5) {
        let mut padded = group.iter().map(|&&digit| digit).chain([b'u'; 4]).take(5);
        let word = padded.try_fold(0_u32, |word, digit| {
            word.checked_mul(85)?.checked_add(digit.checked_sub(b'!')?.into())
        })?;
        bytes.extend(&word.to_be_bytes()[..group.len() - 1]);
    }
    Some(bytes)
}

/// What a stream unpacks to, as far as deflate goes.
struct Inflated<'a> {
    bytes: Box<dyn Read + 'a>,
    /// No more than this can come.
    most: u64,
    /// Nothing else is left to undo.
    is_plain: bool,
}

impl<'a> Inflated<'a> {
    fn new(raw: Cow<'a, [u8]>, passes: usize) -> Self {
        let most = (raw.len() as u64).saturating_mul(MOST_DEFLATED.saturating_pow(passes as u32));
        let raw: Box<dyn Read> = Box::new(io::Cursor::new(raw));
        let bytes = (0..passes).fold(raw, |inner, _| Box::new(ZlibDecoder::new(inner)));
        Self { bytes, most, is_plain: false }
    }

    fn exceeds_limit(self) -> bool {
        self.most >= MAX_STREAM_BYTES
            && io::copy(&mut self.bytes.take(MAX_STREAM_BYTES), &mut io::sink())
                .is_ok_and(|length| length == MAX_STREAM_BYTES)
    }
}

fn inflate<'a>(stream: &Stream<'a>) -> Option<Inflated<'a>> {
    let dict = stream.dict();
    let listed = || Some(Vec::from_iter(dict.get::<Array>("Filter")?.filter_iter::<Name>()));
    let names = dict.get::<Name>("Filter").map(|only| vec![only]).or_else(listed);
    let filters = Vec::from_iter(names.iter().flatten().map(|name| &**name));
    let (raw, filters): (Cow<[u8]>, _) = match &filters[..] {
        [b"ASCII85Decode", b"FlateDecode", ..] => {
            (from_base_85(&stream.raw_data())?.into(), &filters[1..])
        }
        all => (stream.raw_data(), all),
    };
    let passes = match raw.trim_ascii() {
        [] => 0,
        _ => filters.iter().take(MAX_PASSES).take_while(|&&name| name == b"FlateDecode").count(),
    };
    let is_plain = passes == filters.len() && !dict.contains_key("DecodeParms");
    Some(Inflated { is_plain, ..Inflated::new(raw, passes) })
}

/// Streams of objects, and the table of their places, are unpacked as the library opens the file.
pub(super) fn check_object_streams(file: &[u8]) -> Result<(), String> {
    let mut start = 0;
    for end in memmem::find_iter(file, b"endstream") {
        let part = &file[std::mem::replace(&mut start, end + b"endstream".len())..end];
        let ends_line = |&at: &usize| matches!(part.get(at + b"stream".len()), Some(b'\r' | b'\n'));
        let Some(keyword) = memmem::find_iter(part, b"stream").find(ends_line) else { continue };
        let dict = &part[memmem::rfind(&part[..keyword], b" obj").unwrap_or(0)..keyword];
        let count = |name: &str| memmem::find_iter(dict, name).count();
        let raw = part[keyword + b"stream".len()..].trim_ascii_start();
        if count("/ObjStm") + count("/XRef") > 0
            && Inflated::new(raw.into(), count("/FlateDecode").min(MAX_PASSES)).exceeds_limit()
        {
            return Err(TOO_LARGE.into());
        }
    }
    Ok(())
}

/// The library unpacks fonts and the like with no limit. Pictures and attachments stay packed.
pub(super) fn check_sizes(pdf: &Pdf) -> Result<(), String> {
    let is_used = |stream: &Stream| {
        stream.dict().get::<Name>("Subtype").as_deref() != Some(b"Image")
            && stream.dict().get::<Name>("Type").as_deref() != Some(b"EmbeddedFile")
    };
    let streams = pdf.objects().into_iter().filter_map(Object::into_stream).filter(is_used);
    match streams.filter_map(|stream| inflate(&stream)).any(Inflated::exceeds_limit) {
        true => Err(TOO_LARGE.into()),
        false => Ok(()),
    }
}

/// A stream's bytes. The library would pass over a fault in them.
fn decoded<'a>(stream: &Stream<'a>) -> Result<Cow<'a, [u8]>, String> {
    let damaged = || "the page is damaged: its content cannot be unpacked".to_owned();
    let (inflated, mut bytes) = (inflate(stream).ok_or_else(damaged)?, Vec::new());
    let length =
        inflated.bytes.take(MAX_STREAM_BYTES).read_to_end(&mut bytes).map_err(|_| damaged())?;
    if length as u64 == MAX_STREAM_BYTES {
        return Err(TOO_LARGE.into());
    }
    if inflated.is_plain { Ok(bytes.into()) } else { stream.decoded().map_err(|_| damaged()) }
}

/// A page's drawing operators.
pub(super) fn content(page: &Page) -> Result<Vec<u8>, String> {
    let lost = || "the page is damaged: part of it is missing".to_owned();
    let streams: Vec<Stream> = match page.raw().get::<Object>("Contents") {
        Some(Object::Stream(stream)) => vec![stream],
        Some(Object::Array(array)) => Some(Vec::from_iter(array.filter_iter()))
            .filter(|own| own.len() == array.raw_iter().count())
            .ok_or_else(lost)?,
        _ if page.raw().get_ref("Contents").is_some() => return Err(lost()),
        _ => Vec::new(),
    };
    let resources = page.resources();
    if resources.fonts.keys().any(|name| resources.get_font(&name).is_none()) {
        return Err(lost());
    }
    for name in resources.x_objects.keys() {
        let object = resources.get_x_object(&name).ok_or_else(lost)?;
        if object.dict().get::<Name>("Subtype").as_deref() == Some(b"Form") {
            decoded(&object)?;
        }
    }
    Ok(streams.iter().map(decoded).collect::<Result<Vec<_>, _>>()?.join(&b' '))
}
