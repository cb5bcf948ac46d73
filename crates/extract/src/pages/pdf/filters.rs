//! Undoes the filters of a PDF stream within a limit, which the library does not have.

use std::borrow::Cow;
use std::io::{self, Read, Write};

use flate2::read::ZlibDecoder;
use hayro_interpret::hayro_syntax::object::{Array, Dict, Name, Stream};
use weezl::BitOrder;
use weezl::decode::Decoder;

pub(super) const MAX_STREAM_BYTES: u64 = 256 << 20;
/// No filter packs tighter. LZW comes nearest, with 4,096 bytes for a code of 12 bits.
const MOST_PACKED: u64 = 2731;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum FilterError {
    TooLarge,
    Damaged,
}

/// Whether so many bytes under so many filters could unpack past the limit.
pub(super) fn may_exceed(bytes: usize, filters: usize) -> bool {
    (bytes as u64).saturating_mul(MOST_PACKED.saturating_pow(filters as u32)) >= MAX_STREAM_BYTES
}

pub(super) fn names<'a>(dict: &Dict<'a>) -> Vec<Name<'a>> {
    let under = |key: &str| {
        let listed = || Some(dict.get::<Array>(key)?.filter_iter().collect());
        dict.get::<Name>(key).map(|only| vec![only]).or_else(listed)
    };
    under("F").or_else(|| under("Filter")).unwrap_or_default()
}

/// A stream's bytes, and whether nothing is left for the library to undo, such as a predictor.
pub(super) fn unpack<'a>(stream: &Stream<'a>) -> Result<(Cow<'a, [u8]>, bool), FilterError> {
    let (dict, mut bytes) = (stream.dict(), stream.raw_data());
    let has_parameters = dict.contains_key("DecodeParms") || dict.contains_key("DP");
    let listed = dict
        .get::<Array>("DecodeParms")
        .into_iter()
        .flat_map(|all| all.filter_iter().collect::<Vec<_>>());
    let mut parameters = dict.get::<Dict>("DecodeParms").into_iter().chain(listed);
    let changes_late = parameters.any(|dict| dict.get::<u8>("EarlyChange") == Some(0));
    for name in names(dict) {
        if bytes.trim_ascii().is_empty() {
            return Ok((Cow::Borrowed(&[]), true));
        }
        bytes = match undo(&name, &bytes, changes_late)? {
            Some(unpacked) => unpacked.into(),
            None if &*name == b"Crypt" => bytes,
            None => return Ok((bytes, false)),
        };
    }
    Ok((bytes, !has_parameters))
}

/// `None` for a filter of pictures, or an unknown one.
fn undo(filter: &[u8], packed: &[u8], changes_late: bool) -> Result<Option<Vec<u8>>, FilterError> {
    let mut out = LimitedWriter(Vec::new());
    let outcome = match filter {
        b"FlateDecode" | b"Fl" => io::copy(&mut ZlibDecoder::new(packed), &mut out).map(drop),
        b"LZWDecode" | b"LZW" => {
            let new = if changes_late { Decoder::new } else { Decoder::with_tiff_size_switch };
            new(BitOrder::Msb, 8).into_stream(&mut out).decode(packed).status
        }
        b"RunLengthDecode" | b"RL" => from_runs(packed, &mut out),
        b"ASCII85Decode" | b"A85" => from_base_85(packed, &mut out),
        b"ASCIIHexDecode" | b"AHx" => return Ok(Some(from_hexadecimal(packed))),
        _ => return Ok(None),
    };
    match outcome {
        Ok(()) => Ok(Some(out.0)),
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Err(FilterError::TooLarge),
        Err(_) => Err(FilterError::Damaged),
    }
}

struct LimitedWriter(Vec<u8>);

impl Write for LimitedWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if (self.0.len() + bytes.len()) as u64 >= MAX_STREAM_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn from_runs(mut packed: &[u8], out: &mut impl Write) -> io::Result<()> {
    let mut run = [0; 128];
    while let [length @ (..=127 | 129..), rest @ ..] = packed {
        let length = usize::from(*length);
        packed = rest;
        packed.read_exact(&mut run[..if length < 128 { length + 1 } else { 1 }])?;
        match length {
            ..128 => out.write_all(&run[..=length])?,
            _ => out.write_all(&[run[0]; 128][..257 - length])?,
        }
    }
    Ok(())
}

fn from_hexadecimal(text: &[u8]) -> Vec<u8> {
    let written = text.iter().take_while(|&&byte| byte != b'>');
    let digits: Vec<u32> = written.filter_map(|&byte| char::from(byte).to_digit(16)).collect();
    digits.chunks(2).map(|pair| (pair[0] << 4 | pair.get(1).unwrap_or(&0)) as u8).collect()
}

fn from_base_85(text: &[u8], out: &mut impl Write) -> io::Result<()> {
    let written =
        text.iter().take_while(|&&byte| byte != b'~').filter(|byte| !byte.is_ascii_whitespace());
    let mut digits =
        written.flat_map(|byte| if *byte == b'z' { b"!!!!!" } else { std::slice::from_ref(byte) });
    loop {
        let mut group = [b'u'; 5];
        let length =
            group.iter_mut().zip(&mut digits).map(|(place, digit)| *place = *digit).count();
        let Some(bytes) = length.checked_sub(1) else { return Ok(()) };
        let word = group.iter().try_fold(0_u32, |word, digit| {
            word.checked_mul(85)?.checked_add(digit.checked_sub(b'!')?.into())
        });
        out.write_all(&word.ok_or(io::ErrorKind::InvalidData)?.to_be_bytes()[..bytes])?;
    }
}

#[test]
fn each_filter_gives_its_bytes() {
    let examples: [(&str, &[u8], &[u8]); 4] = [
        ("LZWDecode", b"\x80\x0b\x60\x50\x22\x0c\x0c\x85\x01", b"-----A---B"),
        ("RunLengthDecode", b"\x01ab\xfec\x80junk", b"abccc"),
        ("ASCII85Decode", b"87cUR DZ~>", b"Hello"),
        ("ASCIIHexDecode", b"48 69 7>", b"Hip"),
    ];
    for (filter, packed, plain) in examples {
        assert_eq!(undo(filter.as_bytes(), packed, false), Ok(Some(plain.into())), "{filter}");
    }
    assert_eq!(undo(b"RL", b"\x05ab", false), Err(FilterError::Damaged));
}
