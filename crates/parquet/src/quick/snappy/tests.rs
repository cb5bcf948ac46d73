//! Holds the compressor to `snap`: it must decode the result, and do little better itself.

use super::*;

/// Words from a stock of some size, with runs of one byte and of noise between them.
fn text(random: &mut fastrand::Rng, length: usize) -> Vec<u8> {
    let longest = *random.choice(&[3, 12, 40, 300]).unwrap();
    let words: Vec<_> = (0..1 << random.u32(0..12))
        .map(|_| (0..random.usize(1..=longest)).map(|_| random.u8(b'a'..=b'z')).collect::<Vec<_>>())
        .collect();
    let mut text = Vec::new();
    while text.len() < length {
        match random.u32(0..400) {
            0 => text.resize(text.len() + random.usize(0..3000), random.u8(0..2)),
            1 => text.extend((0..random.usize(0..6000)).map(|_| random.u8(..))),
            _ => text.extend(random.choice(&words).unwrap()),
        }
    }
    text.truncate(length);
    text
}

fn decoded(packed: &[u8]) -> Vec<u8> {
    snap::raw::Decoder::new().decompress_vec(packed).unwrap()
}

#[test]
fn any_text_decodes() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let most = *random.choice(&[2, 700, 3 * SPAN, 200_000]).unwrap();
        let length = random.usize(0..most);
        let text = text(&mut random, length);
        assert!(decoded(&in_two_passes(&text)) == text, "seed {seed}");
        assert!(decoded(&Snappy::new().compress(&text, true).unwrap()) == text, "seed {seed}");
    }
}

#[test]
fn text_that_repeats_at_the_longest_distances_decodes() {
    for period in [65_535, 65_536, 65_537] {
        let mut once = vec![0; period];
        fastrand::Rng::with_seed(1).fill(&mut once[..2000]);
        let text = once.repeat(3);
        assert!(decoded(&in_two_passes(&text)) == text, "period {period}");
    }
}

#[test]
fn words_shrink_about_as_they_do_with_the_library() {
    let mut random = fastrand::Rng::with_seed(1);
    let words: Vec<_> = (0..500)
        .map(|_| (0..random.usize(4..12)).map(|_| random.lowercase()).collect::<String>())
        .collect();
    let text =
        (0..30_000).map(|_| &*words[random.usize(..words.len())]).collect::<Vec<_>>().join(" ");
    let (bytes, library) =
        (in_two_passes(text.as_bytes()), Snappy::new().compress(text.as_bytes(), false).unwrap());
    assert!(bytes.len() * 10 < library.len() * 12, "{} against {}", bytes.len(), library.len());
    assert!(Snappy::new().compress(text.as_bytes(), true).unwrap() == bytes);
}
