//! Which values a table takes for one key.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type};

use crate::plan::LoadPlan;

/// How a column compares its text.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(not(all(feature = "postgres", feature = "sqlite")), allow(dead_code))]
pub(crate) enum Collation {
    #[default]
    Exact,
    /// SQLite's `NOCASE`, which knows only the letters of ASCII.
    AsciiCase,
    /// Spaces at the end are ignored, as by SQLite's `RTRIM`.
    LastSpaces,
    /// Letter case is ignored, as by PostgreSQL's `citext`.
    Case,
}

impl Collation {
    /// Values whose bytes are equal just when the table takes these for equal.
    pub fn apply(self, values: &ArrayRef) -> ArrayRef {
        let each = |change: fn(&str) -> String| {
            Arc::new(
                values
                    .as_string::<i32>()
                    .iter()
                    .map(|text| text.map(change))
                    .collect::<StringArray>(),
            )
        };
        // Adding zero turns a negative zero into the other.
        match (values.data_type(), self) {
            (DataType::Float64, _) => Arc::new(
                values.as_primitive::<Float64Type>().unary::<_, Float64Type>(|number| number + 0.0),
            ),
            (DataType::Float32, _) => Arc::new(
                values.as_primitive::<Float32Type>().unary::<_, Float32Type>(|number| number + 0.0),
            ),
            (DataType::Utf8, Self::AsciiCase) => each(str::to_ascii_lowercase),
            (DataType::Utf8, Self::LastSpaces) => each(|text| text.trim_end_matches(' ').into()),
            (DataType::Utf8, Self::Case) => each(str::to_lowercase),
            _ => values.clone(),
        }
    }
}

/// Those of a load's columns, by their places in its changes.
#[derive(Clone)]
pub(crate) struct Collations(Vec<Collation>);

impl Collations {
    pub fn of(plan: &LoadPlan) -> Self {
        let mut all: Vec<_> =
            (0..plan.inputs.len()).map(|used| plan.column(used).collation).collect();
        for (place, &key) in plan.changes().old_key(plan.old_key.len()).into_iter().zip(&plan.key) {
            all.resize(place, Collation::Exact);
            all.push(all[key]);
        }
        Self(all)
    }

    /// The values of some columns, as they compare.
    pub fn pick(&self, places: &[usize], column: impl Fn(usize) -> ArrayRef) -> Vec<ArrayRef> {
        places
            .iter()
            .map(|&place| self.0.get(place).copied().unwrap_or_default().apply(&column(place)))
            .collect()
    }
}
