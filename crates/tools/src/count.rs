//! Counts as people read them.

pub use indicatif::HumanCount as Count;

/// As in `1 row` and `12,000 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", Count(count), if count == 1 { "" } else { "s" })
}
