use super::Currency;

/// A way of writing values that rules out others within one column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Convention {
    /// Numbers are written like `1,234.5`.
    DecimalPoint,
    /// Numbers are written like `1.234,5`.
    DecimalComma,
    /// Dates are written like `31/12/2026`.
    DayFirst,
    /// Dates are written like `12/31/2026`.
    MonthFirst,
    /// Amounts are in this currency.
    Currency(Currency),
}

impl Convention {
    /// Conventions that answer the same question have the same number.
    #[inline]
    fn topic(self) -> usize {
        match self {
            Self::DecimalPoint | Self::DecimalComma => 0,
            Self::DayFirst | Self::MonthFirst => 1,
            Self::Currency(_) => 2,
        }
    }

    /// Whether the two cannot share a column.
    pub fn contradicts(self, other: Self) -> bool {
        self.topic() == other.topic() && self != other
    }

    /// What a value in this convention does, to follow "it" in a message.
    pub fn habit(self) -> String {
        match self {
            Self::DecimalPoint => "has a decimal point".into(),
            Self::DecimalComma => "has a decimal comma".into(),
            Self::DayFirst => "puts the day first".into(),
            Self::MonthFirst => "puts the month first".into(),
            Self::Currency(currency) => format!("is in {}", currency.code()),
        }
    }

    /// Returns the attribute that settles a contradiction, and advice on it.
    pub fn remedy(self) -> (&'static str, &'static str) {
        [
            (
                "decimal",
                r#"correct the file, or set decimal="." or decimal="," to reject the odd ones"#,
            ),
            (
                "format",
                r#"correct the file, or set format="%d/%m/%Y" or format="%m/%d/%Y" to reject the odd ones"#,
            ),
            ("currency-into", r#"keep the currency in a field of its own with currency-into="…""#),
        ][self.topic()]
    }
}

/// The first row of a column in which each convention shows. Two on one topic are enough to refuse it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct FirstRows([[Option<(Convention, usize)>; 2]; 3]);

impl FirstRows {
    #[inline]
    pub(super) fn note(&mut self, convention: Convention, row: usize) {
        let [first, second] = &mut self.0[convention.topic()];
        if first.get_or_insert((convention, row)).0 != convention {
            second.get_or_insert((convention, row));
        }
    }

    pub(super) fn map_rows(mut self, to: impl Fn(usize) -> usize) -> Self {
        self.0.iter_mut().flatten().flatten().for_each(|(_, row)| *row = to(*row));
        self
    }

    /// Each convention seen, with its first row.
    pub fn iter(&self) -> impl Iterator<Item = (Convention, usize)> {
        self.0.into_iter().flatten().flatten()
    }
}
