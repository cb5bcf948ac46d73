//! What SQLite and PostgreSQL do alike.

use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use siftload_core::flow::lock;
use siftload_core::value::CellError;
use siftload_core::{ErrorKind, Quoted, Reason, RowError, names};

use crate::error::{LoadError, Result};
use crate::fit;
use crate::layout::{NO_RECORD, SHARED_RECORD, StoredLayout};
use crate::plan::{HISTORY_COLUMNS, LoadPlan};
use crate::table::{TableColumn, ValueValidator};

/// The table in which a database keeps stamps, and the names of runs that committed with others.
pub const RUNS: &str = "_siftload_runs";
pub const RUNS_VERSION: i32 = 1;

/// The table in which it keeps memos, each in parts far below any limit on a value.
pub const MEMOS: &str = "_siftload_memos";
pub const MEMO_PART_BYTES: usize = 16 << 20;

/// A name as an identifier, whatever it holds.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.as_ref().to_owned()).collect::<Vec<_>>().join(", ")
}

impl LoadPlan {
    /// A used column as an identifier.
    pub(super) fn quoted(&self, used: usize) -> String {
        quote(&self.column(used).name)
    }

    /// The statements that make the table ready for its edits.
    pub(super) fn preparation(&self, table: &str) -> Vec<String> {
        let define = |column: &TableColumn| format!("{} {}", quote(&column.name), column.declared);
        if self.kept_columns > 0 {
            let added = self.table[self.kept_columns..].iter();
            return added
                .map(|column| format!("ALTER TABLE {table} ADD COLUMN {}", define(column)))
                .collect();
        }
        let version = self.valid_from().map(|_| HISTORY_COLUMNS[0]);
        let key: Vec<&str> = self.saved_key.iter().map(String::as_str).chain(version).collect();
        let columns = self.table.iter().map(|column| {
            format!(
                "{}{}",
                define(column),
                if key.contains(&column.name.as_str()) { " NOT NULL" } else { "" }
            )
        });
        let primary = (!key.is_empty())
            .then(|| format!("PRIMARY KEY ({})", list(key.iter().map(|name| quote(name)))));
        vec![format!("CREATE TABLE {table} ({})", list(columns.chain(primary)))]
    }

    /// Stored rows from their text. `texts` has one array for each used column that the table has.
    pub(super) fn found_in_text(
        &self,
        texts: Vec<ArrayRef>,
        positions: Vec<u64>,
        mut unreadable: Vec<bool>,
    ) -> Result<RecordBatch> {
        let mut texts = texts.into_iter();
        let values = self.used.iter().map(|&place| {
            let data_type = &self.table[place].data_type;
            let Some(text) = (place < self.kept_columns).then(|| texts.next()).flatten() else {
                return Ok(arrow::array::new_null_array(data_type, positions.len()));
            };
            let (values, lost) = from_text(&text, data_type)?;
            lost.set_indices().for_each(|row| unreadable[row] = true);
            Ok(values)
        });
        let values = values.collect::<Result<_>>()?;
        StoredLayout::batch(values, positions, Some(unreadable.into()))
    }

    /// The used columns that the table has before the load.
    pub(super) fn stored_columns(&self) -> impl Iterator<Item = &TableColumn> + Clone {
        self.used
            .iter()
            .filter(|&&place| place < self.kept_columns)
            .map(|&place| &self.table[place])
    }
}

/// Values from a database's text, with bytes in hexadecimal, and the rows where that gave a null.
pub fn from_text(texts: &ArrayRef, to: &DataType) -> Result<(ArrayRef, BooleanBuffer)> {
    let (values, faults) = match (to, texts.as_string_opt::<i32>()) {
        (DataType::Binary, Some(texts)) => {
            let bytes = |text: &str| -> Option<Vec<u8>> {
                let pairs = text.strip_prefix("\\x")?.as_bytes().chunks(2);
                pairs.map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect()
            };
            (
                Arc::new(texts.iter().map(|text| bytes(text?)).collect::<BinaryArray>())
                    as ArrayRef,
                Vec::new(),
            )
        }
        _ => fit::to_type(texts, to, fit::POINT)?,
    };
    let mut lost: Vec<bool> =
        (0..texts.len()).map(|row| texts.is_valid(row) && values.is_null(row)).collect();
    faults.iter().for_each(|fault| lost[fault.row] = true);
    let lost = BooleanBuffer::from(lost);
    Ok((
        if faults.is_empty() {
            values
        } else {
            arrow::compute::nullif(&values, &lost.clone().into())?
        },
        lost,
    ))
}

/// Columns as a batch to show, each in its type if all its values are of that.
pub fn shown_batch(columns: &[TableColumn], texts: Vec<ArrayRef>) -> Result<RecordBatch> {
    let typed = columns.iter().zip(texts).map(|(column, texts)| {
        let (values, lost) = from_text(&texts, &column.data_type)?;
        Ok((&column.name, if lost.count_set_bits() == 0 { values } else { texts }))
    });
    Ok(RecordBatch::try_from_iter(typed.collect::<Result<Vec<_>>>()?)?)
}

/// The type of the input's column of this name.
pub fn input_type<'a>(input: &'a arrow::datatypes::Schema, name: &str) -> Option<&'a DataType> {
    input
        .fields()
        .iter()
        .find(|field| names::same(field.name(), name))
        .map(|field| field.data_type())
}

/// A check that changes no value. `fault` gives the reason for each that cannot be stored.
pub fn check_each(
    fault: impl Fn(&dyn Array, usize) -> Option<&'static str> + Send + Sync + 'static,
) -> Option<ValueValidator> {
    Some(Arc::new(move |values| {
        let faults = (0..values.len()).filter(|&row| values.is_valid(row));
        let faults = faults
            .filter_map(|row| Some(CellError { row, reason: fault(&values, row)?.into() }))
            .collect();
        Ok((values, faults))
    }))
}

/// The database has refused the edit that a record asks for.
pub fn refused(record: u64, reason: impl Into<Reason>) -> LoadError {
    let reason = ErrorKind::Constraint.because(reason);
    match record {
        NO_RECORD => LoadError::Data(format!("the database refuses to change a row: {reason}")),
        _ if record & SHARED_RECORD != 0 => {
            let reason = reason
                .advise("earlier rows with its key have a share in that, so none can be set aside");
            LoadError::Row(
                RowError {
                    fatal: true,
                    ..RowError::new((record ^ SHARED_RECORD) as usize, reason)
                }
                .into(),
            )
        }
        _ => LoadError::Row(RowError::new(record as usize, reason).into()),
    }
}

/// Edits that the database has refused. They reach it by kind and place, not in the order of the
/// input, so one may only be waiting for a value that another frees or adds.
pub struct Postponed<T>(Vec<(T, LoadError)>);

impl<T> Postponed<T> {
    /// Each is kept, and tried again in every round.
    const MOST: usize = 10_000;

    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// Fails if there are too many, or if the error is not a refusal.
    pub fn push(&mut self, edit: T, error: LoadError) -> Result<()> {
        if !matches!(error, LoadError::Row(_) | LoadError::Data(_)) {
            return Err(error);
        }
        self.0.push((edit, error));
        match self.0.len() > Self::MOST {
            true => Err(match self.take_error() {
                LoadError::Refused(mut all) => LoadError::Row(all.swap_remove(0).into()),
                other => other,
            }),
            false => Ok(()),
        }
    }

    fn take_error(&mut self) -> LoadError {
        let of_row =
            |(_, error)| if let LoadError::Row(row) = error { Ok(*row) } else { Err(error) };
        match self.0.drain(..).map(of_row).collect::<Result<Vec<RowError>>>() {
            Ok(mut all) => {
                all.sort_by_key(|error| error.row);
                if let Some(fatal) = all.iter().position(|error| error.fatal) {
                    return LoadError::Row(all.swap_remove(fatal).into());
                }
                all.dedup_by_key(|error| error.row);
                LoadError::Refused(all)
            }
            Err(of_no_record) => of_no_record,
        }
    }

    /// Tries them again, forwards and backwards in turn, for as long as any goes through. `apply`
    /// pushes those that do not. `free` makes the deletions that have become possible, and says
    /// whether there were any.
    pub fn retry(
        all: &Mutex<Self>,
        mut apply: impl FnMut(T) -> Result<()>,
        mut free: impl FnMut() -> Result<bool>,
    ) -> Result<()> {
        loop {
            let edits = std::mem::take(&mut lock(all).0);
            let count = edits.len();
            edits.into_iter().rev().try_for_each(|(edit, _)| apply(edit))?;
            let left = lock(all).0.len();
            if left == 0 {
                return Ok(());
            } else if left == count && !free()? {
                return Err(lock(all).take_error());
            }
        }
    }
}

/// Whether emptying `table` would reach one that is not `emptied`, directly or through those.
/// `links` has each referring table before its target. A trigger is a link from `None`.
pub fn reaches_others<T: PartialEq>(table: &T, links: &[(Option<T>, T)], emptied: &[T]) -> bool {
    let (mut reached, mut next) = (vec![table], 0);
    while let Some(&target) = reached.get(next) {
        for (referring, _) in links.iter().filter(|(_, to)| to == target) {
            match referring {
                Some(referring) if reached.contains(&referring) => {}
                Some(referring) if emptied.contains(referring) => reached.push(referring),
                _ => return true,
            }
        }
        next += 1;
    }
    false
}

/// A foreign key would change a table that the session does not load.
pub fn cascade_error(table: &str) -> LoadError {
    let reason = format!(
        r#"a foreign key, or a trigger, would delete or change rows of {} that this run does not load; if that is meant, set cascade="true" on the <load>"#,
        Quoted(table)
    );
    LoadError::Guard { code: "cascade", file: None, reason }
}

/// The type in which a database holds values of one that it lacks.
pub fn widened(data_type: &DataType) -> DataType {
    use arrow::datatypes::TimeUnit::Microsecond;
    match data_type {
        DataType::UInt64 => DataType::Decimal128(20, 0),
        DataType::Timestamp(_, zone) => {
            DataType::Timestamp(Microsecond, zone.as_ref().map(|_| "UTC".into()))
        }
        DataType::Time32(_) | DataType::Time64(_) => DataType::Time64(Microsecond),
        DataType::Date64 => DataType::Date32,
        DataType::Boolean | DataType::Date32 | DataType::Decimal128(_, 0..) => data_type.clone(),
        other if other.is_integer() => DataType::Int64,
        other if other.is_floating() => DataType::Float64,
        other if other.is_binary() => DataType::Binary,
        _ => DataType::Utf8,
    }
}
