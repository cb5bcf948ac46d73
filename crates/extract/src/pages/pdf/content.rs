//! A page's drawing operators, unpacked and known to be whole.

use std::borrow::Cow;
use std::io::Read;

use hayro_interpret::hayro_syntax::object::{Array, Name, Object, Stream};
use hayro_interpret::hayro_syntax::page::Page;

const MAX_CONTENT_BYTES: u64 = 256 << 20;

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

/// A stream's bytes. The library would pass over a fault in them.
fn decoded<'a>(stream: &Stream<'a>) -> Result<Cow<'a, [u8]>, String> {
    let damaged = || "the page is damaged: its content cannot be unpacked".to_owned();
    let listed =
        || Some(Vec::from_iter(stream.dict().get::<Array>("Filter")?.filter_iter::<Name>()));
    let filters = stream
        .dict()
        .get::<Name>("Filter")
        .map(|only| vec![only])
        .or_else(listed)
        .unwrap_or_default();
    let raw = match Vec::from_iter(filters.iter().map(|name| &**name))[..] {
        [b"FlateDecode"] => stream.raw_data(),
        [b"ASCII85Decode", b"FlateDecode"] => {
            from_base_85(&stream.raw_data()).ok_or_else(damaged)?.into()
        }
        _ => Cow::default(),
    };
    if raw.trim_ascii().is_empty() {
        return stream.decoded().map_err(|_| damaged());
    }
    let mut bytes = Vec::new();
    let mut unpacked = flate2::bufread::ZlibDecoder::new(&raw[..]).take(MAX_CONTENT_BYTES);
    match unpacked.read_to_end(&mut bytes).map_err(|_| damaged())? as u64 {
        MAX_CONTENT_BYTES => Err("the page's content is larger than the limit of 256 MiB".into()),
        _ if stream.dict().contains_key("DecodeParms") => stream.decoded().map_err(|_| damaged()),
        _ => Ok(bytes.into()),
    }
}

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
