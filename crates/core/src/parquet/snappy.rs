//! Unpacks Snappy. Pages of business data are made of short literals and copies in no order, and a
//! branch on which comes next takes most of `snap`'s time. Here both are the same move.

use std::hint::{cold_path, select_unpredictable};

/// The bytes that are moved for a short literal or copy, whatever its length.
const WINDOW: usize = 32;
/// Three bytes stand for at most 64.
const MAX_FACTOR: usize = 22;

/// What a tag says by itself.
#[derive(Clone, Copy)]
struct Tag {
    /// More than a window if it takes the general step.
    length: u16,
    /// The bits of the distance that are in the next two bytes, and those that are in the tag.
    mask: u16,
    high: u16,
    /// The least distance at which the source does not overlap what is written.
    apart: u16,
}

static TAGS: [Tag; 256] = {
    let mut tags = [Tag { length: u16::MAX, mask: 0, high: 0, apart: 0 }; 256];
    let mut upper = 0;
    while upper < 64 {
        let (tag, short) = (upper as usize * 4, 4 + upper % 8);
        tags[tag].length = upper + 1;
        tags[tag + 1] = Tag { length: short, mask: 0xff, high: (upper / 8) << 8, apart: short };
        tags[tag + 2] = Tag { length: upper + 1, mask: 0xffff, high: 0, apart: upper + 1 };
        upper += 1;
    }
    tags
};

/// Returns `prefix` and then the unpacked bytes, or `None` if they are damaged.
pub fn unpack(prefix: &[u8], packed: &[u8]) -> Option<Vec<u8>> {
    let (size, digits) = super::varint(packed)?;
    let size = usize::try_from(size).ok().filter(|size| size / MAX_FACTOR <= packed.len())?;
    let mut all = vec![0; prefix.len() + size];
    let (start, out) = all.split_at_mut(prefix.len());
    start.copy_from_slice(prefix);
    let mut place = (digits, 0);
    loop {
        place = short_steps(packed, out, place);
        if place.0 == packed.len() {
            return (place.1 == size).then_some(all);
        }
        place = any_step(packed, out, place)?;
    }
}

/// Takes and returns where to read and where to write.
#[inline(always)]
fn short_steps(
    packed: &[u8],
    out: &mut [u8],
    (mut at, mut done): (usize, usize),
) -> (usize, usize) {
    while let Some(ahead) = packed.get(at..at + 1 + WINDOW)
        && let Some(written) = out.get_mut(..done + WINDOW)
    {
        let (byte, tag) = (usize::from(ahead[0]), TAGS[usize::from(ahead[0])]);
        let distance = u16::from_le_bytes([ahead[1], ahead[2]]) & tag.mask | tag.high;
        if usize::from(tag.length) > WINDOW || distance < tag.apart || usize::from(distance) > done
        {
            cold_path();
            break;
        }
        let is_literal = byte % 4 == 0;
        let earlier = &written[done - usize::from(distance)..][..WINDOW];
        let mut window = [0; WINDOW];
        window.copy_from_slice(select_unpredictable(is_literal, &ahead[1..], earlier));
        written[done..].copy_from_slice(&window);
        // The next tag waits for this, so it is worked out without the table.
        at += select_unpredictable(is_literal, byte / 4 + 2, byte % 4 + 1);
        done += usize::from(tag.length);
    }
    (at, done)
}

fn any_step(packed: &[u8], out: &mut [u8], (at, done): (usize, usize)) -> Option<(usize, usize)> {
    let (&tag, rest) = packed[at..].split_first()?;
    let upper = usize::from(tag / 4);
    let number = |bytes: usize| {
        Some(rest.get(..bytes)?.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    let (bytes, length, distance) = match tag % 4 {
        0 => {
            let bytes = upper.saturating_sub(59);
            let length = if bytes == 0 { upper } else { number(bytes)? }.checked_add(1)?;
            out[done..].get_mut(..length)?.copy_from_slice(rest[bytes..].get(..length)?);
            return Some((at + 1 + bytes + length, done + length));
        }
        1 => (1, 4 + upper % 8, (upper / 8) << 8 | number(1)?),
        2 => (2, upper + 1, number(2)?),
        _ => (4, upper + 1, number(4)?),
    };
    let (from, out) =
        (done.checked_sub(distance).filter(|_| distance > 0)?, out.get_mut(..done + length)?);
    // A copy that overlaps itself repeats its start, of which there is twice as much each time.
    let mut end = done;
    while end < out.len() {
        let count = (end - from).min(out.len() - end);
        out.copy_within(from..from + count, end);
        end += count;
    }
    Some((at + 1 + bytes, end))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn it_agrees_with_snap_on_sound_and_on_damaged_bytes(
            text in "(alpha|beta|[a-z]{1,90}|x{1,80}|(ab){9}|[0-9]){0,60}",
            (place, byte, cut) in any::<(prop::sample::Index, u8, prop::sample::Index)>(),
        ) {
            let mut packed = snap::raw::Encoder::new().compress_vec(text.as_bytes())?;
            prop_assert_eq!(unpack(b"<", &packed), Some(format!("<{text}").into_bytes()));
            let by_snap = |bytes: &[u8]| snap::raw::Decoder::new().decompress_vec(bytes).ok();
            let start = &packed[..cut.index(packed.len())];
            prop_assert_eq!(unpack(b"", start), by_snap(start));
            *place.get_mut(&mut packed) = byte;
            prop_assert_eq!(unpack(b"", &packed), by_snap(&packed));
        }
    }
}
