//! Rejected records: their table, and their count by cause.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use siftload_core::{Origins, RowError};
use siftload_loader::{Address, Rows};

use crate::{RejectExample, RejectReason};

pub(crate) static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let field = |name| {
        Field::new(name, if name == "line" { DataType::Int64 } else { DataType::Utf8 }, true)
    };
    Arc::new(Schema::new(["file", "line", "field", "value", "reason", "raw"].map(field).to_vec()))
});

pub(crate) fn rows(errors: &[RowError], origins: &Origins) -> Result<Rows, ArrowError> {
    let text = |cell: &dyn Fn(&RowError) -> Option<String>| {
        Arc::new(errors.iter().map(cell).collect::<StringArray>()) as ArrayRef
    };
    let columns = vec![
        text(&|_| Some(origins.file.name.clone())),
        Arc::new(errors.iter().map(|error| error.line_in(origins) as i64).collect::<Int64Array>()),
        text(&|error| error.field.clone()),
        text(&|error| error.value.clone()),
        text(&|error| Some(error.reason.clone())),
        text(&|error| Some(origins.raw_text(error.row))),
    ];
    RecordBatch::try_new(SCHEMA.clone(), columns).map(Rows::from)
}

/// Says which table an error is from, since the record still goes to the others.
pub(crate) fn refused_by(table: &Address, error: RowError) -> RowError {
    RowError { reason: format!("{table} refuses it: {}", error.reason), ..error }
}

/// The rejects so far by their cause, in the order of the first of each.
#[derive(Default)]
pub(crate) struct Reasons {
    places: HashMap<(Option<String>, String), usize>,
    all: Vec<RejectReason>,
}

impl Reasons {
    const MOST: usize = 100;
    const EXAMPLES: usize = 3;
    const SHOWN_CHARACTERS: usize = 300;

    pub fn add(&mut self, error: &RowError, origins: &Origins) {
        // Causes that differ only in the numbers and the text that they cite are one.
        let uncited = error.reason.split('"').step_by(2).flat_map(str::chars);
        let key = (error.field.clone(), uncited.filter(|c| c.is_alphabetic()).collect());
        let is_other = self.all.len() >= Self::MOST && !self.places.contains_key(&key);
        let key = if is_other { (None, String::new()) } else { key };
        let place = *self.places.entry(key).or_insert_with_key(|(field, _)| {
            let reason = if is_other { "other causes".into() } else { error.reason.clone() };
            self.all.push(RejectReason {
                field: field.clone(),
                reason,
                count: 0,
                examples: Vec::new(),
            });
            self.all.len() - 1
        });
        let (own, start) = (&mut self.all[place], |text: &str| {
            text.chars().take(Self::SHOWN_CHARACTERS).collect()
        });
        own.count += 1;
        if own.examples.len() < Self::EXAMPLES {
            own.examples.push(RejectExample {
                location: error.locate(origins).location,
                value: error.value.as_deref().map(start),
                raw: start(&origins.raw_text(error.row)),
            });
        }
    }

    pub fn sorted(&self) -> Vec<RejectReason> {
        let mut all = self.all.clone();
        all.sort_by_key(|reason| std::cmp::Reverse(reason.count));
        all
    }
}
