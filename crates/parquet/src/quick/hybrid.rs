//! Parquet's mix of repeated and bit-packed runs, for levels and dictionary indices.

/// The longest bit-packed run whose header fits one byte.
const RUN: usize = 63 * 8;

/// Appends values that are below `2^width`.
pub(super) fn encode(values: &[u16], width: usize, out: &mut Vec<u8>) {
    let mut runs = values.chunks(RUN).peekable();
    let is_all = |run: &[u16], first: u16| {
        run[0] == first && run.iter().fold(0, |differ, value| differ | (value ^ first)) == 0
    };
    while let Some(run) = runs.next() {
        if is_all(run, run[0]) {
            let more: usize = std::iter::from_fn(|| runs.next_if(|next| is_all(next, run[0])))
                .map(<[u16]>::len)
                .sum();
            repeat(run[0], run.len() + more, width, out);
        } else {
            pack(run, width, out);
        }
    }
}

/// Appends one value many times.
pub(super) fn repeat(value: u16, count: usize, width: usize, out: &mut Vec<u8>) {
    varint(count << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

pub(super) fn varint(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Only the last run may be short of a multiple of eight, since it is padded.
fn pack(run: &[u16], width: usize, out: &mut Vec<u8>) {
    out.push((run.len().div_ceil(8) << 1 | 1) as u8);
    let (whole, rest) = run.as_chunks::<8>();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    for eight in whole.iter().chain((!rest.is_empty()).then_some(&last)) {
        let four = |values: &[u16]| {
            values.iter().rfold(0_u64, |bits, &value| bits << width | u64::from(value))
        };
        let bits = u128::from(four(&eight[..4])) | u128::from(four(&eight[4..])) << (4 * width);
        let end = out.len() + width;
        out.extend_from_slice(&bits.to_le_bytes());
        out.truncate(end);
    }
}
