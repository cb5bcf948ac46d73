//! Finds the values whose spellings are most like a text. It only ever suggests.
//!
//! Every spelling is compared with every text, but only by 256 bits that stand for its pairs and
//! triples of letters. The few that come closest are then ranked by their real likeness. Unlike an
//! index of those triples, this takes no longer when all spellings look alike.

use std::cmp::Ordering;

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;
use siftload_dimensions::{Compare, Dimension, Value};

const WORDS: usize = 4;
/// The spellings of a block stay in the L1 cache while a group of texts passes over them.
const BLOCK: usize = 512;
const TEXTS_AT_ONCE: usize = 64;
/// The spellings that are ranked by their real likeness.
const SHORTLIST: usize = 24;
/// Below this a suggestion is noise.
const LEAST_LIKENESS: f64 = 0.5;
/// Ranking takes the square of this many letters at most.
const COMPARED_LETTERS: usize = 80;

/// The spellings of one dimension, ready to be searched.
pub struct Suggester {
    spellings: Vec<(String, Value)>,
    blocks: Vec<SignatureBlock>,
}

/// Signatures, word by word, so that the compiler can compare several at once.
struct SignatureBlock {
    words: [[u64; BLOCK]; WORDS],
    bits: [f32; BLOCK],
}

type Signature = [u64; WORDS];

impl Suggester {
    /// Takes the names and synonyms of a dimension's values.
    pub fn new(dimension: &Dimension) -> Self {
        let names = dimension
            .values()
            .filter(|&value| !dimension.is_sift_node(value))
            .map(|value| (dimension.name(value), dimension.survivor(value)));
        let all: Vec<_> = names
            .chain(dimension.synonyms().map(|synonym| (synonym.text, synonym.value)))
            .collect();
        let spellings: Vec<_> =
            all.into_par_iter().map(|(text, value)| (comparable(text), value)).collect();
        let blocks = spellings.par_chunks(BLOCK).map(|chunk| {
            let mut block = SignatureBlock { words: [[0; BLOCK]; WORDS], bits: [1.0; BLOCK] };
            for (place, signature) in chunk.iter().map(|(text, _)| signature(text)).enumerate() {
                block.words.iter_mut().zip(signature).for_each(|(words, word)| words[place] = word);
                block.bits[place] = bits(&signature);
            }
            block
        });
        Self { blocks: blocks.collect(), spellings }
    }

    /// How many spellings each text is compared with.
    pub fn spellings(&self) -> usize {
        self.spellings.len()
    }

    /// For each text up to `most` values, the likeliest first, each with its likeness from 0 to 1.
    pub fn suggest(&self, texts: &[&str], most: usize) -> Vec<Vec<(Value, f64)>> {
        let groups = texts.par_chunks(TEXTS_AT_ONCE).flat_map_iter(|texts| {
            let texts: Vec<String> = texts.iter().map(|text| comparable(text)).collect();
            let shortlists =
                self.shortlists(&texts.iter().map(|text| signature(text)).collect::<Vec<_>>());
            texts.into_iter().zip(shortlists).map(|(text, shortlist)| {
                self.rank(&text, shortlist.into_iter().map(|(_, spelling)| spelling), most)
            })
        });
        groups.collect()
    }

    /// The spellings that share the most bits with each text, for their sizes; best first.
    fn shortlists(&self, texts: &[Signature]) -> Vec<Vec<(f32, usize)>> {
        let mut shortlists = vec![Vec::<(f32, usize)>::new(); texts.len()];
        let mut scores = [0.0_f32; BLOCK];
        dispatch!(Level::new(), _simd => for (block, first) in self.blocks.iter().zip((0..).step_by(BLOCK)) {
            for (text, shortlist) in texts.iter().zip(&mut shortlists) {
                let (own_bits, floor) = (bits(text), shortlist.get(SHORTLIST - 1).map_or(0.0, |last| last.0));
                let mut any = false;
                for (place, score) in scores.iter_mut().enumerate() {
                    let mut shared = 0;
                    for (words, word) in block.words.iter().zip(text) {
                        shared += (words[place] & word).count_ones();
                    }
                    *score = shared as f32 / (own_bits + block.bits[place]);
                    any |= *score > floor;
                }
                for (place, &score) in scores.iter().enumerate().take(if any { BLOCK } else { 0 }).filter(|(_, score)| **score > floor) {
                    shortlist.insert(shortlist.partition_point(|other| other.0 >= score), (score, first + place));
                    shortlist.truncate(SHORTLIST);
                }
            }
        });
        shortlists
    }

    fn rank(
        &self,
        text: &str,
        spellings: impl Iterator<Item = usize>,
        most: usize,
    ) -> Vec<(Value, f64)> {
        let scored = spellings
            .map(|spelling| &self.spellings[spelling])
            .map(|(spelling, value)| (*value, likeness(text, spelling)));
        let mut scored: Vec<_> =
            scored.filter(|(_, likeness)| *likeness >= LEAST_LIKENESS).collect();
        scored.sort_by(|a, b| b.1.partial_cmp(&a.1).unwrap_or(Ordering::Equal));
        let mut best: Vec<(Value, f64)> = Vec::new();
        for (value, likeness) in scored {
            if best.len() < most && best.iter().all(|(other, _)| *other != value) {
                best.push((value, likeness));
            }
        }
        best
    }
}

/// Folded, with punctuation as spaces.
fn comparable(text: &str) -> String {
    let spaced: String = text
        .chars()
        .take(COMPARED_LETTERS)
        .map(|c| if c.is_ascii_punctuation() { ' ' } else { c })
        .collect();
    Compare::Loose.folded(&spaced)
}

fn signature(text: &str) -> Signature {
    let (mut signature, mut recent) = ([0; WORDS], u64::from(b' '));
    for c in text.chars().chain([' ']) {
        recent = recent << 21 | u64::from(c);
        for letters in [recent << 22, recent << 1] {
            let bit = (letters ^ letters >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
            signature[bit as usize / 64] |= 1 << (bit % 64);
        }
        recent &= if c == ' ' { 0x1f_ffff } else { u64::MAX };
    }
    signature
}

#[inline(always)]
fn bits(signature: &Signature) -> f32 {
    signature.iter().map(|word| word.count_ones()).sum::<u32>() as f32
}

/// By the edits between the two, or by their words where one has all the other's.
fn likeness(a: &str, b: &str) -> f64 {
    let (a_length, b_length) = (a.chars().count(), b.chars().count());
    let (shorter, longer) = if a_length <= b_length { (a, b) } else { (b, a) };
    let share = |part: usize| part as f64 / a_length.max(b_length).max(1) as f64;
    let contained = !shorter.is_empty()
        && shorter.split(' ').all(|word| longer.split(' ').any(|other| other == word));
    let by_words = if contained { 0.6 + 0.35 * share(a_length.min(b_length)) } else { 0.0 };
    by_words.max(1.0 - share(strsim::osa_distance(a, b)))
}

#[cfg(test)]
mod tests {
    use siftload_matcher::Matcher;

    use super::*;

    fn first(spellings: &[String], texts: &[&str]) -> Vec<Option<(Value, f64)>> {
        let matcher = Matcher::from_spellings((0..).zip(spellings)).unwrap();
        Suggester::new(matcher.dimension())
            .suggest(texts, 1)
            .into_iter()
            .map(|found| found.first().copied())
            .collect()
    }

    #[test]
    fn slips_extra_words_and_word_order_are_seen_through() {
        let spellings = ["Acme", "Bolt & Nut Works", "Coca-Cola"].map(String::from);
        let found = first(
            &spellings,
            &["Amce", "ACME Industries Ltd.", "nut bolt works", "cocacola", "Zebra"],
        );
        let values: Vec<_> =
            found.into_iter().map(|found| found.map(|(value, _)| value.0)).collect();
        assert_eq!(values, [Some(0), Some(0), Some(1), Some(2), None]);
    }

    #[test]
    fn the_shortlist_finds_what_ranking_everything_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let syllables = ["ka", "lo", "mi", "ner", "vat", "sol", "tri", "ben"];
        let spellings: Vec<String> = (0..1200)
            .map(|_| (0..rng.usize(4..7)).map(|_| syllables[rng.usize(..8)]).collect())
            .collect();
        let slip = |spelling: &String| {
            let at = rng.usize(..spelling.len());
            format!("{}x{}", &spelling[..at], &spelling[at + 1..])
        };
        let texts: Vec<String> = spellings.iter().step_by(40).map(slip).collect();
        for (text, found) in texts
            .iter()
            .zip(first(&spellings, &texts.iter().map(String::as_str).collect::<Vec<_>>()))
        {
            let best =
                spellings.iter().map(|spelling| likeness(text, spelling)).fold(0.0, f64::max);
            assert_eq!(found.unwrap().1, best, "{text}");
        }
    }
}
