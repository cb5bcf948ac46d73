//! What each sign adds to the logarithm of a candidate's odds. `docs/internals/performance.md` says
//! how the weights were fitted.

/// For a name, and for a path.
#[rustfmt::skip]
pub(super) const WEIGHTS: [[f32; 2]; 29] = [
    [-6.51, -11.05], // any candidate
    [4.06, 4.05], // the cosine over words
    [-0.61, -0.35], // over triples
    [5.53, 2.92], // over runs of four
    [0.23, 0.32], // the share of the text's triples that it has
    [1.39, -1.0], // the share of its own that the text has
    [5.73, 4.75], // the same for words, misspelt ones included
    [2.0, -4.16], // the other way round
    [0.35, 2.09], // one has all the words of the other
    [-2.53, -0.16], // closeness by edits
    [3.08, -5.52], // the same letters
    [0.31, 7.76], // one slip
    [2.02, 0.66], // two slips
    [-1.12, 0.0], // each has a number that the other lacks
    [-0.52, 0.63], // the text has one
    [-0.55, -0.06], // the candidate has one
    [-4.27, -4.58], // how close its nearest neighbour is
    [2.8, 1.86], // how much closer that is than the text
    [1.02, 1.71], // the same first word
    [0.0, 4.47], // the nearest known ancestor of the path
    [0.0, -3.1], // any ancestor
    [0.0, 6.34], // its name is somewhere in the path
    [4.1, 2.2], // an abbreviation
    [0.18, 1.4], // the same last word
    [-0.15, -0.31], // its length in words
    [0.31, 2.75], // pairs of letters in common
    [-2.42, -0.18], // the share of the text's words, exactly
    [-1.39, -0.53], // the share of its own
    [0.71, 2.38], // the same initials
];

/// Chances, and the confidence of each. At the top, that is the share of right answers among all
/// that are at least so likely, as a limit on it is used. Further down it nears the chance itself.
const CONFIDENCES: [(f32, f32); 7] =
    [(0.0, 0.0), (0.1, 12.0), (0.3, 50.0), (0.5, 80.0), (0.63, 90.0), (0.9, 95.0), (1.0, 99.9)];

pub(super) fn confidence(chance: f32) -> u8 {
    let upper =
        CONFIDENCES.partition_point(|point| point.0 < chance).clamp(1, CONFIDENCES.len() - 1);
    let [(from, low), (to, high)] = [CONFIDENCES[upper - 1], CONFIDENCES[upper]];
    (low + (high - low) * (chance - from) / (to - from)).clamp(1.0, 99.0) as u8
}
