//! A dimension as a table.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{Field, Schema};
use siftload_core::{LINEAGE_SEPARATOR, names};

use crate::{Dimension, TABLE_COLUMNS, Value};

/// Paths repeat their ancestors, so a whole export could be far larger than its dimension.
const BATCH_ROWS: usize = 8192;

impl Dimension {
    /// Returns the [lineage](LINEAGE_SEPARATOR) of a value as one text.
    pub fn spell_lineage(&self, value: Value) -> String {
        let spell = |value| {
            format!(
                "{}{LINEAGE_SEPARATOR}{}{LINEAGE_SEPARATOR}",
                self.id(value),
                self.name(value).replace(LINEAGE_SEPARATOR, " ")
            )
        };
        self.lineage(value).map(spell).collect::<Vec<_>>().into_iter().rev().collect()
    }

    /// Attaches named texts to a value, after those of that name or in their place. The journal
    /// does not record this.
    pub fn attach(&mut self, value: Value, name: &str, texts: &[String], replaces: bool) {
        let place = self.property_place(name);
        self.properties.retain(|property| !replaces || (property.0, property.1) != (value, place));
        let at = self.properties.partition_point(|property| property.0 <= value);
        self.properties.splice(
            at..at,
            texts.iter().map(|text| (value, place, self.texts.add(text))).collect::<Vec<_>>(),
        );
    }

    pub(crate) fn property_place(&mut self, name: &str) -> u32 {
        let known = &mut self.property_names;
        let place = known.iter().position(|known| names::same(known, name)).unwrap_or(known.len());
        known.extend((place == known.len()).then(|| name.into()));
        place as u32
    }

    /// The values as rows of `id`, `name`, `parent_id`, `path`, `depth` and `generated`; then, if
    /// any value has one, `code`, `merged_into` and each property. A merged id has a row that
    /// describes its survivor. There is at least one batch.
    pub fn export(&self) -> impl Iterator<Item = RecordBatch> {
        let has_codes = self.values().any(|value| self.code(value).is_some());
        (0..self.nodes.len().max(1)).step_by(BATCH_ROWS).map(move |start| {
            let values: Vec<Value> = self.values().skip(start).take(BATCH_ROWS).collect();
            let shown = || values.iter().map(|&value| self.survivor(value));
            let mut columns: Vec<(String, ArrayRef)> = Vec::new();
            let mut add = |name: &str, column: ArrayRef| columns.push((name.into(), column));
            add("id", integers(values.iter().map(|&value| Some(self.id(value)))));
            add("name", texts(shown().map(|value| Some(self.name(value)))));
            add(
                "parent_id",
                integers(shown().map(|value| self.parent(value).map(|parent| self.id(parent)))),
            );
            add("path", texts(shown().map(|value| Some(self.path(value)))));
            add("depth", integers(shown().map(|value| Some(self.lineage(value).count() as i64))));
            add(
                "generated",
                Arc::new(
                    shown().map(|value| Some(self.is_generated(value))).collect::<BooleanArray>(),
                ),
            );
            if has_codes {
                add("code", texts(shown().map(|value| self.code(value))));
            }
            if !self.survivors.is_empty() {
                add(
                    "merged_into",
                    integers(
                        shown()
                            .zip(&values)
                            .map(|(shown, &value)| (shown != value).then(|| self.id(shown))),
                    ),
                );
            }
            for name in &self.property_names {
                let joined = |value| {
                    let cells: Vec<_> = self
                        .properties(value)
                        .filter(|(other, _)| other == name)
                        .map(|(_, text)| text)
                        .collect();
                    (!cells.is_empty()).then(|| cells.join("|"))
                };
                let reserved = TABLE_COLUMNS
                    .iter()
                    .chain(&["dimension"])
                    .any(|column| names::same(column, name));
                add(
                    &if reserved { format!("property_{name}") } else { name.clone() },
                    texts(shown().map(joined)),
                );
            }
            let fields = columns
                .iter()
                .map(|(name, column)| Field::new(name, column.data_type().clone(), true));
            let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
            RecordBatch::try_new(schema, columns.into_iter().map(|(_, column)| column).collect())
                .expect("the columns have one length")
        })
    }
}

fn integers(values: impl Iterator<Item = Option<i64>>) -> ArrayRef {
    Arc::new(values.collect::<Int64Array>())
}

fn texts(values: impl Iterator<Item = Option<impl AsRef<str>>>) -> ArrayRef {
    Arc::new(values.collect::<StringArray>())
}
