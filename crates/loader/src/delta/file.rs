//! A data file as the log describes it.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Int32Type, Int64Type};
use serde::{Deserialize, Serialize};

use super::stats;
use super::vectors::DeletionVector;

/// A data file that a version has.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct DataFile {
    /// As the log spells it.
    pub name: String,
    pub size: u64,
    pub stats: Option<String>,
    /// The value of each partition column, as the log spells it.
    pub partition: BTreeMap<String, Option<String>>,
    pub vector: Option<DeletionVector>,
}

impl DataFile {
    /// Reads one of the kernel's rows for a scan.
    pub fn of_scan(rows: &RecordBatch, row: usize) -> Self {
        let text = |column: &dyn Array, row| {
            column.is_valid(row).then(|| column.as_string::<i32>().value(row).to_owned())
        };
        let maps = rows["fileConstantValues"].as_struct()["partitionValues"].as_map();
        let entries = maps.value_offsets()[row] as usize..maps.value_offsets()[row + 1] as usize;
        let vectors = rows["deletionVector"].as_struct();
        let number = |name: &str| {
            vectors[name]
                .is_valid(row)
                .then(|| vectors[name].as_primitive::<Int32Type>().value(row))
        };
        Self {
            name: text(&rows["path"], row).unwrap_or_default(),
            size: rows["size"].as_primitive::<Int64Type>().value(row) as u64,
            stats: text(&rows["stats"], row),
            partition: entries
                .filter_map(|entry| Some((text(maps.keys(), entry)?, text(maps.values(), entry))))
                .collect(),
            vector: vectors.is_valid(row).then(|| DeletionVector {
                storage_type: text(&vectors["storageType"], row).unwrap_or_default(),
                path_or_inline_dv: text(&vectors["pathOrInlineDv"], row).unwrap_or_default(),
                offset: number("offset"),
                size_in_bytes: number("sizeInBytes").unwrap_or(0),
                cardinality: vectors["cardinality"].as_primitive::<Int64Type>().value(row),
            }),
        }
    }

    /// The number of its rows that are not deleted, if the log tells.
    pub fn rows(&self) -> Option<u64> {
        Some(stats::rows(self.stats.as_deref()?)?.saturating_sub(self.deleted()))
    }

    pub fn deleted(&self) -> u64 {
        self.vector.as_ref().map_or(0, |vector| vector.cardinality as u64)
    }

    /// What tells it from all others. With another deletion vector, it is another.
    pub fn identity(&self) -> (&str, Option<&DeletionVector>) {
        (&self.name, self.vector.as_ref())
    }
}
