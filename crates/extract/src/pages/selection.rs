//! Some pages of a PDF, by their numbers.

use std::ops::RangeInclusive;

/// Pages such as `2-5, 8, 10-`, from 1. The default has all.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PageSet(Vec<RangeInclusive<u64>>);

#[cfg(feature = "pdf")]
impl PageSet {
    pub(crate) fn has(&self, page: u64) -> bool {
        self.0.is_empty() || self.0.iter().any(|range| range.contains(&page))
    }

    /// The start of a range that a file of so many pages has nothing of.
    pub(crate) fn beyond(&self, pages: u64) -> Option<u64> {
        self.0.iter().map(|range| *range.start()).find(|&start| start > pages)
    }
}

impl std::str::FromStr for PageSet {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let range = |part: &str| {
            let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
            let last = if last.trim().is_empty() { u64::MAX } else { last.trim().parse().ok()? };
            Some(first.trim().parse().ok().filter(|first| (1..=last).contains(first))?..=last)
        };
        text.split(',')
            .map(range)
            .collect::<Option<_>>()
            .map(Self)
            .ok_or("write pages from 1, as in 3, or 2-5, or 1,4-")
    }
}
