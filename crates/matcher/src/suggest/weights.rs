//! What each sign adds to the logarithm of a candidate's odds. `docs/internals/performance.md` says
//! how the weights were fitted.

/// For a name, and for a path.
#[rustfmt::skip]
pub(super) const WEIGHTS: [[f32; 2]; 33] = [
    [-7.02, -13.94], // any candidate
    [4.46, 1.14], // the cosine over words
    [0.78, -0.47], // over triples
    [5.05, 1.51], // over runs of four
    [-0.27, 0.94], // the share of the text's triples that it has
    [0.89, -0.59], // the share of its own that the text has
    [4.54, 7.01], // the same for words, misspelt ones included
    [1.31, -4.47], // the other way round
    [0.49, 2.67], // one has all the words of the other
    [-2.47, 1.56], // closeness by edits
    [3.2, -4.22], // the same letters
    [0.24, 7.53], // one slip
    [2.04, 0.9], // two slips
    [-1.02, 0.0], // each has a number that the other lacks
    [-0.56, 0.2], // the text has one
    [-0.59, -0.05], // the candidate has one
    [-3.87, -5.15], // how close its nearest neighbour is
    [2.61, 3.43], // how much closer that is than the text
    [0.78, 1.51], // the same first word
    [0.0, 4.47], // the nearest known ancestor of the path
    [0.0, -3.1], // any ancestor
    [0.0, 2.23], // its name is somewhere in the path
    [4.13, 2.03], // an abbreviation
    [0.35, 1.48], // the same last word
    [-0.26, -0.47], // its length in words
    [0.21, 2.86], // pairs of letters in common
    [-3.28, 1.21], // the share of the text's words, exactly
    [-2.25, -0.17], // the share of its own
    [0.73, 2.41], // the same initials
    [0.67, -0.98], // the same but for a remark
    [1.61, -2.69], // the share of the text's words before its remark
    [0.61, 4.31], // the share of its own
    [1.28, 3.22], // the rarest word in common
];

/// Chances, and the confidence of each. At the top, that is the share of right answers among all
/// that are at least so likely, as a limit on it is used. Further down it nears the chance itself.
const CONFIDENCES: [(f32, f32); 7] =
    [(0.0, 0.0), (0.1, 12.0), (0.3, 50.0), (0.48, 80.0), (0.585, 90.0), (0.9, 95.0), (1.0, 99.9)];

pub(super) fn confidence(chance: f32) -> u8 {
    let upper =
        CONFIDENCES.partition_point(|point| point.0 < chance).clamp(1, CONFIDENCES.len() - 1);
    let [(from, low), (to, high)] = [CONFIDENCES[upper - 1], CONFIDENCES[upper]];
    (low + (high - low) * (chance - from) / (to - from)).clamp(1.0, 99.0) as u8
}
