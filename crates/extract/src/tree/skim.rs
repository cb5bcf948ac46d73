//! Finds where some whole nodes end, without reading them. What is malformed may be cut anywhere,
//! since the parser of the piece then meets the fault before the cut.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
use memchr::{memchr, memchr_iter, memchr3, memmem};

use crate::csv::prefix_parity;

/// The siblings at the start of some bytes.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(super) struct SiblingRun {
    pub bytes: usize,
    /// Their parent ends after them, or goes on with something that cannot be skimmed.
    pub is_last: bool,
}

/// At most `most` lines. One that is an array may hold any number of records, and so ends the run.
pub(super) fn json_lines(bytes: &[u8], most: usize) -> SiblingRun {
    let mut run = SiblingRun::default();
    for end in memchr_iter(b'\n', bytes).take(most) {
        if bytes[run.bytes..end].trim_ascii_start().starts_with(b"[") {
            break;
        }
        run.bytes = end + 1;
    }
    run
}

/// At most `most` items or members, of which the last is an object or an array.
pub(super) fn json(bytes: &[u8], most: usize) -> SiblingRun {
    dispatch!(Level::new(), simd => json_with(simd, bytes, most))
}

#[inline(always)]
fn json_with<S: Simd>(simd: S, bytes: &[u8], most: usize) -> SiblingRun {
    let (mut run, mut depth, mut count) = (SiblingRun::default(), 0_usize, 0);
    let (mut in_string, mut is_escaped) = (0_u64, false);
    for (start, block) in (0..).step_by(64).zip(bytes.as_chunks::<64>().0) {
        let block = u8x64::from_slice(simd, block);
        let mut escaped = u64::from(std::mem::take(&mut is_escaped));
        let mut backslashes = block.simd_eq(b'\\').to_bitmask() & !escaped;
        while backslashes != 0 {
            let first = backslashes & backslashes.wrapping_neg();
            (escaped, is_escaped) = (escaped | first << 1, first >> 63 == 1);
            backslashes &= !(first | escaped);
        }
        let inside = prefix_parity(block.simd_eq(b'"').to_bitmask() & !escaped) ^ in_string;
        in_string = (inside >> 63).wrapping_neg();
        // One bit tells `[` from `{`, and `]` from `}`.
        let folded = block | 0x20;
        let openers = folded.simd_eq(b'{').to_bitmask();
        let mut brackets = (openers | folded.simd_eq(b'}').to_bitmask()) & !inside;
        while brackets != 0 {
            let bit = brackets.trailing_zeros();
            let at = start + bit as usize;
            brackets &= brackets - 1;
            if openers >> bit & 1 == 0 {
                let Some(outer) = depth.checked_sub(1) else {
                    return SiblingRun { is_last: true, ..run };
                };
                depth = outer;
                run.bytes = if depth == 0 { at + 1 } else { run.bytes };
                continue;
            } else if depth == 0 {
                count += bytes[run.bytes..at].iter().filter(|&&byte| byte == b',').count().max(1);
                if count > most {
                    return SiblingRun { is_last: run.bytes == 0, ..run };
                }
            }
            depth += 1;
        }
    }
    run
}

/// At most `most` elements.
pub(super) fn xml(bytes: &[u8], most: usize) -> SiblingRun {
    let (mut run, mut at, mut depth, mut count) = (SiblingRun::default(), 0, 0_usize, 0);
    while count < most
        && let Some(start) = next_tag(bytes, at)
    {
        let after = |mark: &[u8], from: usize| {
            Some(start + from + memmem::find(&bytes[start + from..], mark)? + mark.len())
        };
        let (end, change) = match &bytes[start + 1..] {
            [b'!', b'-', b'-', ..] => (after(b"-->", 4), None),
            [b'?', ..] => (after(b"?>", 2), None),
            rest if rest.starts_with(b"![CDATA[") => (after(b"]]>", 9), None),
            [b'!', ..] => return SiblingRun { is_last: true, ..run },
            [b'/', ..] => (tag_end(bytes, start), Some(-1)),
            _ => {
                let end = tag_end(bytes, start);
                (end, end.map(|end| isize::from(bytes[end - 2] != b'/')))
            }
        };
        let Some(end) = end else { break };
        let Some(inner) = depth.checked_add_signed(change.unwrap_or(0)) else {
            return SiblingRun { is_last: true, ..run };
        };
        (at, depth) = (end, inner);
        if depth == 0 && change.is_some() {
            (run.bytes, count) = (end, count + 1);
        }
    }
    run
}

#[inline]
fn next_tag(bytes: &[u8], from: usize) -> Option<usize> {
    match bytes.get(from)? {
        b'<' => Some(from),
        _ => Some(from + memchr(b'<', &bytes[from..])?),
    }
}

/// One past the `>` that stands outside the values of a tag's attributes.
#[inline]
fn tag_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr3(b'>', b'"', b'\'', &bytes[at..])? + 1;
        match bytes[at - 1] {
            b'>' => return Some(at),
            quote => at += memchr(quote, &bytes[at..])? + 1,
        }
    }
}
