//! Adds the columns of a small table to each record, by key.

use arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array, new_empty_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{concat, filter};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::row::{RowConverter, Rows, SortField};
use arrow::util::display::array_value_to_string;
use siftload_core::value::FieldType;
use siftload_core::{Batch, ErrorKind, Location, Quoted, Reason, RowError, reason, size};

use crate::OperationOutput;
use crate::expression::Expr;
use crate::key_index::{KeyIndex, KeyRows};
use crate::types::{join, misfit};

/// A table held in memory. [`add`](Self::add) its batches, [`seal`](Self::seal) it, and share it.
#[derive(Debug)]
pub struct LookupTable {
    /// The name of each key field, and what brings it and its column in the table to one type.
    keys: Vec<(String, Expr, Expr)>,
    converter: RowConverter,
    stored_keys: Rows,
    index: KeyIndex,
    /// For each column that it gives, its pieces, or after sealing its one array.
    columns: Vec<Vec<ArrayRef>>,
    locations: Vec<Location>,
    rejects_misses: bool,
}

/// How the keys of some rows have fared in a lookup. A key with a null is none.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LookupCounts {
    /// The number of keys that were looked up.
    pub values: u64,
    /// Those that the table does not have.
    pub unmatched: u64,
    /// The first few different ones among those.
    pub examples: Vec<String>,
}

impl LookupCounts {
    const EXAMPLES: usize = 5;

    /// Adds those of later rows.
    pub fn add(&mut self, later: &Self) {
        (self.values, self.unmatched) =
            (self.values + later.values, self.unmatched + later.unmatched);
        later.examples.iter().for_each(|key| self.note(|| key.clone()));
    }

    fn note(&mut self, key: impl FnOnce() -> String) {
        let key = (self.examples.len() < Self::EXAMPLES).then(key);
        self.examples.extend(key.filter(|key| !self.examples.contains(key)));
    }
}

impl LookupTable {
    /// `keys` has the name and type of each key field and the type of its column in the table,
    /// where text is read in the field's type. `columns` has the types of what the table gives.
    ///
    /// # Errors
    ///
    /// Fails if a key field cannot be compared with its column.
    pub fn new(
        keys: &[(String, DataType, DataType)],
        columns: &[DataType],
    ) -> Result<Self, String> {
        let convert = |(name, given, stored): &(String, DataType, DataType)| {
            let (expr, stored) =
                (Expr::input(0, given.clone()).widen(), Expr::input(0, stored.clone()).widen());
            let common = match (&expr.data_type, &stored.data_type) {
                (data_type, _) if data_type.is_nested() => Err(misfit("a single value", data_type)),
                (data_type, DataType::Utf8) if !data_type.is_null() => Ok(data_type.clone()),
                (data_type, stored) => join(data_type, stored).ok_or_else(|| {
                    misfit(&format!("{} as in the table", FieldType::describe(stored)), data_type)
                }),
            };
            let both = common.and_then(|common| {
                Ok((name.clone(), expr.cast(&common, false)?, stored.cast(&common, false)?))
            });
            both.map_err(|reason| format!("the key {}: {reason}", Quoted(name)))
        };
        let keys: Vec<(String, Expr, Expr)> = keys.iter().map(convert).collect::<Result<_, _>>()?;
        let converter = RowConverter::new(
            keys.iter().map(|(_, format, _)| SortField::new(format.data_type.clone())).collect(),
        )
        .map_err(|error| error.to_string())?;
        let (stored_keys, columns) = (
            converter.empty_rows(0, 0),
            columns.iter().map(|data_type| vec![new_empty_array(data_type)]).collect(),
        );
        Ok(Self {
            keys,
            converter,
            index: KeyIndex::new(&stored_keys),
            stored_keys,
            columns,
            locations: Vec::new(),
            rejects_misses: false,
        })
    }

    /// Makes it an error that the table does not have a key.
    pub fn rejecting_misses(self, rejects_misses: bool) -> Self {
        Self { rejects_misses, ..self }
    }

    /// Takes the live rows of a batch, whose keys and columns are in these slots. Rows whose key
    /// cannot be read are rejected.
    ///
    /// # Errors
    ///
    /// Fails if the table grows too large to hold.
    pub fn add(
        &mut self,
        batch: &mut Batch,
        keys: &[usize],
        columns: &[usize],
    ) -> Result<(), ArrowError> {
        let inputs: Vec<ArrayRef> =
            keys.iter().map(|&slot| batch.columns()[slot].clone()).collect();
        let (rows, wanted, errors) =
            self.read_keys(&inputs, batch.live(), |(_, _, stored)| stored)?;
        batch.reject(errors);
        for row in wanted.set_indices() {
            self.stored_keys.push(rows.row(row));
            self.locations.push(batch.origins().location(row));
        }
        let wanted = BooleanArray::new(wanted, None);
        self.columns.iter_mut().zip(columns).try_for_each(|(pieces, &slot)| {
            filter(&batch.columns()[slot], &wanted).map(|piece| pieces.push(piece))
        })
    }

    /// Ends the adding of rows, after which it can be searched.
    ///
    /// # Errors
    ///
    /// Fails if the table grows too large to hold.
    pub fn seal(&mut self) -> Result<(), ArrowError> {
        self.index = KeyIndex::new(&self.stored_keys);
        for pieces in &mut self.columns {
            *pieces = vec![concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?];
        }
        Ok(())
    }

    /// The keys in their common types, the live rows that have a whole key, and the faults.
    fn read_keys(
        &self,
        columns: &[ArrayRef],
        live: &BooleanBuffer,
        side: fn(&(String, Expr, Expr)) -> &Expr,
    ) -> Result<(Rows, BooleanBuffer, Vec<RowError>), ArrowError> {
        let (mut keys, mut errors, mut whole) =
            (Vec::new(), Vec::new(), Some(NullBuffer::new(live.clone())));
        for (key, column) in self.keys.iter().zip(columns) {
            let read = side(key).evaluate_whole(std::slice::from_ref(column), live)?;
            errors.extend(read.faults.iter().map(|fault| {
                RowError::in_field(
                    fault.row,
                    &key.0,
                    &shown(column, fault.row),
                    ErrorKind::Lookup.because(fault.reason.clone()),
                )
            }));
            whole = NullBuffer::union(whole.as_ref(), read.values.logical_nulls().as_ref());
            keys.push(read.values);
        }
        Ok((
            self.converter.convert_columns(&keys)?,
            whole.map_or_else(|| live.clone(), NullBuffer::into_inner),
            errors,
        ))
    }

    /// The table's columns for each record: null if no row has its key, an error if several have.
    pub(crate) fn apply(
        &self,
        keys: &[ArrayRef],
        live: &BooleanBuffer,
    ) -> Result<OperationOutput, ArrowError> {
        let (rows, whole, mut errors) = self.read_keys(keys, live, |(_, format, _)| format)?;
        let mut counts =
            LookupCounts { values: whole.count_set_bits() as u64, ..LookupCounts::default() };
        let value =
            |row| keys.iter().map(|column| shown(column, row)).collect::<Vec<_>>().join(", ");
        let error = |row: usize, reason: Reason| {
            let fields: Vec<&str> = self.keys.iter().map(|(name, ..)| name.as_str()).collect();
            RowError::in_field(
                row,
                &fields.join(", "),
                &value(row),
                ErrorKind::Lookup.because(reason),
            )
        };
        let found = self.index.find_all(&self.stored_keys, &rows);
        let find = |row: usize| {
            let Some(KeyRows { first, second }) = whole.value(row).then_some(found[row])? else {
                counts.unmatched += 1;
                counts.note(|| value(row));
                errors.extend(
                    self.rejects_misses.then(|| error(row, "the lookup finds no row".into())),
                );
                return None;
            };
            if second != first {
                let [first, second] = [first, second].map(|row| &self.locations[row as usize]);
                errors.push(error(
                    row,
                    reason!("the lookup finds several rows: {first} and {second}"),
                ));
            }
            Some(first)
        };
        let places: UInt32Array = (0..live.len()).map(find).collect();
        let columns = self.columns.iter().map(|pieces| match &pieces[..] {
            [whole] => size::take(whole, &places),
            _ => Err(ArrowError::InvalidArgumentError("the lookup was not sealed".into())),
        });
        Ok(OperationOutput {
            evidence: Vec::new(),
            columns: columns.collect::<Result<_, _>>()?,
            kept: None,
            errors,
            lookup: Some(counts),
        })
    }
}

pub(crate) fn shown(column: &dyn Array, row: usize) -> String {
    array_value_to_string(column, row).unwrap_or_default()
}
