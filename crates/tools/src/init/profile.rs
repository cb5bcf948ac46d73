//! What the values of each field are like, over the whole file.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use foldhash::HashSet;
use foldhash::fast::FixedState;
use rayon::prelude::*;
use siftload::Settings;
use siftload_core::{Batch, LocatedError, flow};
use siftload_extract::{Chunk, Source};

use super::sketch::PipelineDraft;
use super::typing::TypeEvidence;
use super::words::{self, suggests};
use crate::ToolError;

/// With more different values, a field is no dimension.
pub(super) const MAX_DIFFERENT: usize = 50_000;

pub(super) struct Profile {
    /// Those with no fault.
    pub records: u64,
    pub faults: Vec<FaultCount>,
    /// One for each field of the sketch, table after table.
    pub columns: Vec<ColumnProfile>,
    /// The hashes of the pairs of the first two fields, as long as all are whole.
    first_pairs: Option<Vec<u64>>,
}

/// The records that have one kind of fault.
pub(super) struct FaultCount {
    pub first: LocatedError,
    pub count: u64,
    /// The good records above the last of them.
    pub records_above: u64,
    /// Each of them starts with `#`.
    pub are_comments: bool,
}

pub(super) struct ColumnProfile {
    slot: usize,
    /// In Parquet, a type other than text.
    pub own_type: Option<DataType>,
    /// Those that are not blank.
    pub values: u64,
    pub bytes: u64,
    pub longest: usize,
    pub with_bar: u64,

    /// The first record has a value in it.
    pub starts_filled: bool,
    pub examples: Vec<String>,
    /// The hashes of the values, as long as they are few.
    pub different: Option<HashSet<u64>>,
    /// After that, as long as they may be a key.
    all: Vec<u64>,
    pub may_be_key: bool,
    pub evidence: TypeEvidence,
}

fn hash(value: impl std::hash::Hash) -> u64 {
    FixedState::default().hash_one(value)
}

fn are_different(mut hashes: Vec<u64>) -> bool {
    hashes.par_sort_unstable();
    hashes.is_sorted_by(|a, b| a < b)
}

impl Profile {
    /// Whether no two records have the same first two fields.
    pub fn has_different_pairs(&self) -> bool {
        self.first_pairs.clone().is_some_and(are_different)
    }

    pub fn read(source: &Source, sketch: &PipelineDraft) -> Result<Self, ToolError> {
        let details = source.details().iter().map(|detail| (detail.positions + 1, &detail.schema));
        let tables = [(0, source.schema())].into_iter().chain(details).zip(&sketch.tables);
        let columns = tables.flat_map(|((first, schema), table)| {
            table.fields.iter().zip(schema.fields()).enumerate().map(
                move |(place, (field, own))| {
                    let is_text = own.data_type().is_string() || field.get("type").is_some();
                    let may_be_key = first == 0
                        && field.is_declared
                        && (place == 0 || suggests(&field.name, words::KEYS));
                    ColumnProfile::new(
                        first + place,
                        (!is_text).then(|| own.data_type().clone()),
                        may_be_key && !own.data_type().is_nested(),
                    )
                },
            )
        });
        let mut profile = Self {
            records: 0,
            faults: Vec::new(),
            columns: columns.collect(),
            first_pairs: (sketch.tables[0].fields.len() > 2).then(Vec::new),
        };
        let parse = |chunk: Chunk| Ok(chunk.parse().map_err(ToolError::run)?.batch);
        let add =
            flow::last(|batch: Batch| profile.add_faults(&batch).map(|()| profile.add(&batch)));
        let chunks =
            source.chunks(Settings::BATCH_ROWS * 4).map(|chunk| chunk.map_err(ToolError::run));
        flow::run(chunks, rayon::current_num_threads() + 1, flow::parallel(parse, add))?;
        for column in &mut profile.columns {
            column.may_be_key &= are_different(std::mem::take(&mut column.all));
        }
        Ok(profile)
    }

    fn add_faults(&mut self, batch: &Batch) -> Result<(), ToolError> {
        const KINDS: usize = 20;
        for error in batch.errors() {
            if error.fatal {
                return Err(ToolError::run(error.locate(batch.origins())));
            }
            let known =
                self.faults.iter().position(|known| known.first.error.reason == error.reason);
            let place = known.unwrap_or(self.faults.len().min(KINDS - 1));
            if place == self.faults.len() {
                let first = error.locate(batch.origins());
                self.faults.push(FaultCount {
                    first,
                    count: 0,
                    records_above: 0,
                    are_comments: true,
                });
            }
            self.faults[place].count += 1;
            self.faults[place].are_comments &= batch.origins().raw_text(error.row).starts_with('#');
            self.faults[place].records_above =
                self.records + batch.live().slice(0, error.row).count_set_bits() as u64;
        }
        Ok(())
    }

    fn add(&mut self, batch: &Batch) {
        let rows: Vec<_> = batch.live().set_indices().collect();
        let texts: Vec<_> =
            self.columns.par_iter_mut().map(|column| column.add(batch, &rows)).collect();
        let cell = |column: usize, row: usize| {
            let strings = texts[column].as_ref()?.as_string_opt::<i32>()?;
            strings.is_valid(row).then(|| strings.value(row))
        };
        self.first_pairs.take_if(|seen| {
            !rows.iter().all(|&row| {
                cell(0, row).zip(cell(1, row)).map(|pair| seen.push(hash(pair))).is_some()
            })
        });
        if let (0, Some(&first)) = (self.records, rows.first()) {
            (0..texts.len()).for_each(|column| {
                self.columns[column].starts_filled = cell(column, first).is_some()
            });
        }
        self.records += rows.len() as u64;
    }

    pub fn rejected(&self) -> u64 {
        self.faults.iter().map(|fault| fault.count).sum()
    }
}

impl ColumnProfile {
    fn new(slot: usize, own_type: Option<DataType>, may_be_key: bool) -> Self {
        let (values, bytes, longest, with_bar, examples, evidence) = Default::default();
        Self {
            slot,
            own_type,
            values,
            bytes,
            longest,
            with_bar,

            starts_filled: false,
            examples,
            different: Some(HashSet::default()),
            all: Vec::new(),
            may_be_key,
            evidence,
        }
    }

    /// Returns the column as text, in whatever lists it is in.
    fn add(&mut self, batch: &Batch, rows: &[usize]) -> Option<ArrayRef> {
        let column = &batch.columns()[self.slot];
        let column = match &self.own_type {
            Some(nested) if nested.is_nested() => return None,
            Some(_) => cast(column, &DataType::Utf8).ok()?,
            None => column.clone(),
        };
        let (mut items, mut spans) =
            (&column, rows.iter().map(|&row| row..row + 1).collect::<Vec<_>>());
        while let Some(lists) = items.as_list_opt::<i32>() {
            let offset = |row: usize| lists.value_offsets()[row] as usize;
            spans.iter_mut().for_each(|span| *span = offset(span.start)..offset(span.end));
            items = lists.values();
        }
        let texts = items.as_string_opt::<i32>()?;
        let has_bar = texts.value_data().contains(&b'|');
        for (span, &row) in spans.into_iter().zip(rows) {
            let own =
                span.filter(|&item| texts.is_valid(item)).map(|item| texts.value(item).trim());
            for text in own.filter(|text| !text.is_empty()) {
                self.with_bar += u64::from(has_bar && text.contains('|'));
                let is_repeat = self.count(text);
                if self.own_type.is_none() && !self.evidence.add_familiar(text, is_repeat) {
                    self.evidence.add(text, || batch.origins().location(row));
                }
            }
        }
        Some(column.clone())
    }

    /// Returns whether the text is known to have come before.
    fn count(&mut self, text: &str) -> bool {
        (self.values, self.bytes) = (self.values + 1, self.bytes + text.len() as u64);
        self.longest = self.longest.max(text.len());

        let Some(different) = &mut self.different else {
            self.all.extend(self.may_be_key.then(|| hash(text)));
            return false;
        };
        let is_new = different.insert(hash(text));
        self.may_be_key &= is_new;
        if is_new && self.examples.len() < 3 {
            self.examples.push(text.chars().take(30).collect());
        } else if different.len() > MAX_DIFFERENT {
            self.all
                .extend(self.different.take().into_iter().flatten().filter(|_| self.may_be_key));
        }
        !is_new
    }
}
