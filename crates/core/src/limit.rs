/// A count, or a share of some total.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Limit {
    /// At most this many.
    Count(u64),
    /// At most this many in a hundred.
    Percent(f64),
}

impl Limit {
    /// Whether `count` of `total` is past it.
    pub fn is_passed(self, count: u64, total: u64) -> bool {
        match self {
            Self::Count(most) => count > most,
            // In millionths of a percent, so that 29 of 100 is not past 29%.
            Self::Percent(most) => {
                u128::from(count) * 100_000_000 > (most * 1e6).round() as u128 * u128::from(total)
            }
        }
    }
}

impl std::str::FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let limit = match text.trim().strip_suffix('%') {
            Some(share) => share
                .trim()
                .parse()
                .ok()
                .filter(|share| (0.0..=100.0).contains(share))
                .map(Self::Percent),
            None => text.trim().parse().ok().map(Self::Count),
        };
        limit.ok_or("a limit is a count such as 100, or a share such as 0.5%")
    }
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Count(most) => write!(f, "{most}"),
            Self::Percent(most) => write!(f, "{most}%"),
        }
    }
}
