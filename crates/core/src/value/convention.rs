/// A way of writing values that rules out its opposite within one column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Convention {
    /// Numbers are written like `1,234.5`.
    DecimalPoint,
    /// Numbers are written like `1.234,5`.
    DecimalComma,
    /// Dates are written like `31/12/2026`.
    DayFirst,
    /// Dates are written like `12/31/2026`.
    MonthFirst,
}

impl Convention {
    const ALL: [Self; 4] =
        [Self::DecimalPoint, Self::DecimalComma, Self::DayFirst, Self::MonthFirst];

    /// The convention that cannot share a column with this one.
    pub fn opposite(self) -> Self {
        Self::ALL[self as usize ^ 1]
    }

    /// What a value in this convention does, to follow "it" in a message.
    pub fn habit(self) -> &'static str {
        match self {
            Self::DecimalPoint => "has a decimal point",
            Self::DecimalComma => "has a decimal comma",
            Self::DayFirst => "puts the day first",
            Self::MonthFirst => "puts the month first",
        }
    }

    /// Returns the attribute that settles which convention holds, and its two settings.
    pub fn remedy(self) -> (&'static str, &'static str) {
        match self {
            Self::DecimalPoint | Self::DecimalComma => ("decimal", r#"decimal="." or decimal=",""#),
            Self::DayFirst | Self::MonthFirst => {
                ("format", r#"format="%d/%m/%Y" or format="%m/%d/%Y""#)
            }
        }
    }
}

/// The first row of a column in which each convention shows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct FirstRows([Option<usize>; 4]);

impl FirstRows {
    #[inline]
    pub(super) fn note(&mut self, convention: Convention, row: usize) {
        self.0[convention as usize].get_or_insert(row);
    }

    pub(super) fn map_rows(self, to: impl Fn(usize) -> usize) -> Self {
        Self(self.0.map(|row| row.map(&to)))
    }

    /// Each convention seen, with its first row.
    pub fn iter(&self) -> impl Iterator<Item = (Convention, usize)> {
        Convention::ALL
            .into_iter()
            .zip(self.0)
            .filter_map(|(convention, row)| Some((convention, row?)))
    }
}
