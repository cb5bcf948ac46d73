//! Turns input rows into changes: all that can be said of a row without seeing any other.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, NullArray, RecordBatch, StringArray,
    TimestampMicrosecondArray, UInt8Array, make_comparator, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, interleave};
use arrow::datatypes::DataType;
use siftload_core::value::{CellError, NumberMarks};
use siftload_core::{ErrorKind, Quoted, Reason, RowError, absence, reason};

use crate::Mode;
use crate::error::{LoadError, Result};
use crate::layout::{MOMENT, batch_of, op, treatment, whole};
use crate::plan::LoadPlan;
use crate::table::TableColumn;
use crate::text::{shown, to_text};
use crate::{FileStatus, InputRows, ParentRows, absent, fit, order};

/// Rows that are ready for [`Gatherer::push`](crate::Gatherer::push).
#[derive(Debug)]
pub struct PreparedRows {
    /// [Changes](crate::layout::ChangeLayout), not yet numbered.
    pub(crate) changes: RecordBatch,
    pub(crate) file: usize,
    /// What some of the rows, live or not, have a value for.
    pub(crate) mentions: Vec<absent::Mention>,
    pub(crate) given: u64,
    pub(crate) refused: u64,
    /// A row was set aside, and it is not known which stored row it was for.
    pub(crate) in_doubt: bool,
    /// The rows that are refused, each by its record, in order.
    pub errors: Vec<RowError>,
}

/// One batch on its way.
struct PreparingBatch<'a> {
    plan: &'a LoadPlan,
    rows: &'a InputRows,
    ops: Vec<u8>,
    /// The first error of each live row.
    errors: BTreeMap<usize, RowError>,
    /// The rows, live or not, that cannot be found.
    keyless: Vec<usize>,
    /// The live rows with a value that does not fit.
    misfits: Vec<usize>,
}

impl LoadPlan {
    /// Fits rows to the table, and refuses those that are wrong in themselves.
    ///
    /// # Errors
    ///
    /// A wrong row is no failure here. It fails if the columns are not those of the load, or if
    /// rows cannot be spilled or written.
    pub fn prepare(&self, rows: &InputRows) -> Result<PreparedRows> {
        if rows.file >= self.schedule.file_count() {
            return Err(LoadError::Mismatch(
                "the rows are from a file that no delivery has".into(),
            ));
        } else if self.schedule.file(rows.file).status == FileStatus::Skipped {
            let (mentions, errors) = Default::default();
            let changes = RecordBatch::new_empty(self.schema.clone());
            return Ok(PreparedRows {
                changes,
                file: rows.file,
                mentions,
                given: 0,
                refused: 0,
                in_doubt: false,
                errors,
            });
        }
        self.prepare_taken(rows)
    }

    /// A batch with the columns of its changes, and no rows.
    pub(crate) fn no_changes(&self) -> Result<RecordBatch> {
        Ok(self.prepare_taken(&RecordBatch::new_empty(self.input_schema()?).into())?.changes)
    }

    /// The columns that it is given, without that of `run-into`.
    pub(crate) fn input_schema(&self) -> Result<arrow::datatypes::SchemaRef> {
        let given = self.shape.columns.len() - usize::from(self.run_into.is_some());
        Ok(self.shape.schema.project(&(0..given).collect::<Vec<_>>())?.into())
    }

    fn prepare_taken(&self, rows: &InputRows) -> Result<PreparedRows> {
        let ops = vec![op::INSERT; rows.batch.num_rows()];
        let mut work = PreparingBatch {
            plan: self,
            rows,
            ops,
            errors: BTreeMap::new(),
            keyless: Vec::new(),
            misfits: Vec::new(),
        };
        work.read_operations()?;
        let mut columns = work.fit_values()?;
        let treatments = work.treatments(&columns)?;
        let old_key = (self.old_key.iter().zip(&self.key))
            .map(|(&input, &column)| work.fit(input, self.column(column), true))
            .collect::<Result<Vec<_>>>()?;
        work.check_nulls(&columns, &treatments, &old_key)?;
        let moments = self.moment.map(|input| work.moments(input)).transpose()?;
        let mentions = absent::mentions(&treatments, rows.parents.as_ref());

        let records = rows.records.as_deref();
        let record = |row: usize| records.map_or(row, |records| records[row]);
        let parents = rows.parents.as_ref().map(|parents| work.whole_parents(parents));
        let (wanted, in_doubt) = work.wanted();
        let PreparingBatch { ops, errors, .. } = work;
        let (mut errors, refused): (Vec<_>, _) = {
            let count = errors.len() as u64;
            (
                errors
                    .into_iter()
                    .map(|(row, error)| RowError { row: record(row), ..error })
                    .collect(),
                count,
            )
        };
        columns.extend(treatments.into_iter().map(|cells| match cells {
            Some(cells) => Arc::new(UInt8Array::from(cells)) as ArrayRef,
            None => Arc::new(NullArray::new(ops.len())),
        }));
        columns.extend([
            whole((0..ops.len()).map(|row| record(row) as u64)),
            Arc::new(NullArray::new(ops.len())),
            Arc::new(UInt8Array::from(ops)),
        ]);
        columns.extend(old_key.into_iter().chain(moments));
        let changes = match &parents {
            Some(parents) => self.with_clears(columns, &wanted, parents, &mut errors)?,
            None => filter_record_batch(&batch_of(columns)?, &wanted)?,
        };
        Ok(PreparedRows {
            changes,
            file: rows.file,
            mentions,
            given: rows.live.count_set_bits() as u64,
            refused,
            in_doubt,
            errors,
        })
    }

    /// Puts a change that removes each parent's earlier rows before its new ones.
    fn with_clears(
        &self,
        columns: Vec<ArrayRef>,
        wanted: &BooleanArray,
        parents: &ParentRows,
        errors: &mut Vec<RowError>,
    ) -> Result<RecordBatch> {
        let (count, layout) = (parents.starts.len(), self.changes());
        let mut clears: Vec<ArrayRef> =
            columns.iter().map(|column| new_null_array(column.data_type(), count)).collect();
        let flags = |parent| parents.absences.as_ref().map_or(0, |flags| flags.value(parent));
        let speaks = |(parent, is_live)| is_live && flags(parent) & absence::KEEP == 0;
        let mut live: Vec<bool> = parents.live.iter().enumerate().map(speaks).collect();
        let end = |parent: usize| parents.starts.get(parent + 1).copied().unwrap_or(wanted.len());
        for (&column, keys) in self.replace_by.iter().zip(&parents.keys) {
            let (input, stored) = (self.inputs[column], self.column(column));
            let (values, mut faults) = fit::fit(keys, stored, self.shape.columns[input].marks)?;
            faults.extend(
                nulls(keys).map(|row| CellError {
                    row,
                    reason: ErrorKind::MissingValue.because(NULL_KEY),
                }),
            );
            for CellError { row, reason } in faults {
                // A parent that has rows is refused through them.
                if std::mem::take(&mut live[row]) && parents.starts[row] == end(row) {
                    let field = Some(self.shape.schema.field(input).name().clone());
                    let error = RowError::new(parents.records[row], reason);
                    errors.push(RowError { field, value: shown(keys, row), ..error });
                }
            }
            clears[column] = values;
        }
        errors.sort_by_key(|error| (error.row, error.field.is_none()));
        clears[layout.record()] = whole(parents.records.iter().map(|&record| record as u64));
        let op_of = |parent| match flags(parent) {
            0 => op::CLEAR,
            absence::UNLISTED => op::UNLIST,
            _ => op::OMIT,
        };
        clears[layout.op()] = Arc::new(UInt8Array::from_iter_values((0..count).map(op_of)));
        let order: Vec<(usize, usize)> = (0..count)
            .flat_map(|parent| {
                let rows = (parents.starts[parent]..end(parent)).filter(|&row| wanted.value(row));
                live[parent].then_some((1, parent)).into_iter().chain(rows.map(|row| (0, row)))
            })
            .collect();
        let mixed =
            columns.iter().zip(&clears).map(|(rows, clears)| interleave(&[rows, clears], &order));
        batch_of(mixed.collect::<Result<_, _>>()?)
    }

    /// Why an insert is refused whatever its values.
    pub(crate) fn lacks(&self) -> Option<Reason> {
        let name = Quoted(&self.table[self.unfilled?].name);
        let cause =
            reason!("a new row needs a value in the column {name}, which the input does not have");
        Some(ErrorKind::MissingValue.because(cause))
    }
}

pub(crate) const NULL_KEY: &str = "a key cannot be null";
pub(crate) const NOT_NULL: &str = "the table's column cannot be null";

fn nulls(values: &ArrayRef) -> impl Iterator<Item = usize> + use<> {
    let nulls = values.logical_nulls().filter(|nulls| nulls.null_count() > 0);
    nulls.map_or(Vec::new(), |nulls| (!nulls.inner()).set_indices().collect()).into_iter()
}

impl PreparingBatch<'_> {
    fn refuse(&mut self, row: usize, input: usize, reason: impl Into<Reason>) {
        if self.rows.live.value(row) {
            let field = Some(self.plan.shape.schema.field(input).name().clone());
            let value = shown(self.rows.batch.column(input), row);
            self.errors.entry(row).or_insert(RowError {
                field,
                value,
                ..RowError::new(row, reason)
            });
        }
    }

    fn read_operations(&mut self) -> Result<()> {
        const WORDS: [(&str, u8); 3] =
            [("insert", op::INSERT), ("update", op::UPDATE), ("delete", op::DELETE)];
        let Some(input) = self.plan.operation else { return Ok(()) };
        for (row, text) in to_text(self.rows.batch.column(input))?.iter().enumerate() {
            let text = text.unwrap_or_default().trim();
            let spells = |word: &str| {
                text.eq_ignore_ascii_case(word) || text.eq_ignore_ascii_case(&word[..1])
            };
            match WORDS.iter().find(|(word, _)| spells(word)) {
                Some(&(_, op)) => self.ops[row] = op,
                None if text.eq_ignore_ascii_case("correct") => self.ops[row] = op::CORRECT,
                None => self.refuse(row, input, "an operation is I, U or D"),
            }
        }
        Ok(())
    }

    fn fit_values(&mut self) -> Result<Vec<ArrayRef>> {
        let plan = self.plan;
        let fit = |(column, &input): (usize, &usize)| {
            if plan.run_into == Some(column) {
                let now: ArrayRef =
                    Arc::new(TimestampMicrosecondArray::from_value(plan.now, self.ops.len()));
                return Ok(fit::convert(&now, plan.column(column), fit::POINT)?.0);
            }
            let finds = plan.finder().contains(&column) || plan.order_by == Some(column);
            self.fit(input, plan.column(column), finds)
        };
        plan.inputs.iter().enumerate().map(fit).collect()
    }

    /// When the version of each row begins. A deletion may leave that to its delivery.
    fn moments(&mut self, input: usize) -> Result<ArrayRef> {
        if self.plan.options.valid_from.is_none() {
            return Ok(fit::to_type(self.rows.batch.column(input), &MOMENT, fit::POINT)?.0);
        }
        let moments = self.fit(input, &TableColumn::new("valid_from", MOMENT), true)?;
        for row in nulls(&moments) {
            if self.ops[row] != op::DELETE {
                self.refuse(
                    row,
                    input,
                    ErrorKind::MissingValue.because("a version needs a date to be valid from"),
                );
            }
        }
        Ok(moments)
    }

    /// A deletion needs only the columns by which it `finds` its row.
    fn fit(&mut self, input: usize, column: &TableColumn, finds: bool) -> Result<ArrayRef> {
        let marks = self.plan.shape.columns[input].marks;
        let (values, faults) = fit::fit(self.rows.batch.column(input), column, marks)?;
        for CellError { row, reason } in faults {
            self.keyless.extend(finds.then_some(row));
            if finds || self.ops[row] != op::DELETE {
                self.misfits.extend(self.rows.live.value(row).then_some(row));
                let (name, declared) = (Quoted(&column.name), &column.declared);
                let reason =
                    reason.reworded(|cause| format!("the column {name} is {declared}: {cause}"));
                self.refuse(row, input, ErrorKind::Misfit.because(reason));
            }
        }
        Ok(values)
    }

    /// For each stored column, unless all its cells are written.
    fn treatments(&self, fitted: &[ArrayRef]) -> Result<Vec<Option<Vec<u8>>>> {
        let (plan, mut all) = (self.plan, Vec::new());
        for (column, &input) in plan.inputs.iter().enumerate() {
            if plan.is_structural(column) {
                all.push(None);
                continue;
            }
            let (name, follows) =
                (plan.shape.schema.field(input).name(), &plan.shape.columns[input].follows);
            let is_plain = follows.is_empty() || plan.options.own_ignore(name).is_some();
            let sources = if is_plain { std::slice::from_ref(&input) } else { follows };
            let of_sources = sources.iter().map(|&source| self.own_treatments(source, fitted));
            let joint = of_sources.collect::<Result<Option<Vec<_>>>>()?.and_then(|columns| {
                columns
                    .into_iter()
                    .reduce(|a, b| a.into_iter().zip(b).map(|(a, b)| a.min(b)).collect())
            });
            all.push(joint);
        }
        Ok(all)
    }

    /// Whether it gives `None` must not depend on the rows, since all batches share one schema.
    fn own_treatments(&self, input: usize, fitted: &[ArrayRef]) -> Result<Option<Vec<u8>>> {
        let (plan, own) = (self.plan, &self.plan.shape.columns[input]);
        let name = plan.shape.schema.field(input).name();
        let ignore = plan.options.own_ignore(name).unwrap_or(&plan.options.ignore);
        if !ignore.nulls && ignore.value.is_none() && !own.may_be_absent {
            return Ok(None);
        }
        let stored = plan.inputs.iter().position(|&other| other == input);
        let values = stored.map_or(self.rows.batch.column(input), |column| &fitted[column]);
        let mut cells = vec![treatment::WRITE; values.len()];
        if let Some(marker) = &ignore.value {
            let (given, mut equal) =
                (self.rows.batch.column(input), equal_to(values, marker, own.marks)?);
            // A table may spell a value in another way than the input does.
            if !Arc::ptr_eq(values, given) {
                equal |= &equal_to(given, marker, own.marks)?;
            }
            equal.set_indices().for_each(|row| cells[row] = treatment::IGNORE);
        }
        if ignore.nulls {
            nulls(values).for_each(|row| cells[row] = treatment::IGNORE);
        }
        if let Some(Some(flags)) = self.rows.absences.get(input) {
            absent::treat(&mut cells, values, flags, !own.computed_from.is_empty());
        }
        Ok(Some(cells))
    }

    fn check_nulls(
        &mut self,
        values: &[ArrayRef],
        treatments: &[Option<Vec<u8>>],
        old_key: &[ArrayRef],
    ) -> Result<()> {
        let plan = self.plan;
        let has_old_key = |row| !old_key.is_empty() && old_key.iter().all(|old| old.is_valid(row));
        for (column, (values, &input)) in values.iter().zip(&plan.inputs).enumerate() {
            let finds = plan.finder().contains(&column) && !plan.keyless;
            let stored = plan.column(column);
            // Any other column that needs a value is one by which rows are found or ordered.
            let is_plain = !(finds
                || plan.replace_by.contains(&column)
                || plan.scope.contains(&column)
                || plan.order_by == Some(column));
            let reason = if finds || plan.replace_by.contains(&column) {
                NULL_KEY
            } else if plan.scope.contains(&column) {
                "the scope of delete-missing cannot be null"
            } else if plan.order_by == Some(column) {
                "a row needs a value to be ordered by"
            } else if !stored.nullable && (!plan.merges() || !plan.replace_by.is_empty()) {
                NOT_NULL
            } else {
                continue;
            };
            for row in nulls(values) {
                let treated =
                    treatments[column].as_ref().map_or(treatment::WRITE, |cells| cells[row]);
                let is_needless = match is_plain {
                    true if plan.merges() => {
                        treated != treatment::WRITE || self.ops[row] == op::DELETE
                    }
                    true => treated == treatment::ABSENT && stored.has_default,
                    _ if finds => self.ops[row] == op::DELETE && has_old_key(row),
                    _ => self.ops[row] == op::DELETE && plan.order_by != Some(column),
                };
                self.keyless.extend(finds.then_some(row));
                if !is_needless {
                    self.misfits.extend((is_plain && self.rows.live.value(row)).then_some(row));
                    self.refuse(row, input, ErrorKind::MissingValue.because(reason));
                }
            }
        }
        if let Some(column) =
            plan.order_by.filter(|&column| *values[column].data_type() == DataType::Utf8)
        {
            let ranks = order::ranks(values[column].as_string());
            for row in (0..ranks.len()).filter(|&row| ranks[row].is_none()) {
                self.refuse(row, plan.inputs[column], order::no_order());
            }
        }
        if let Some(reason) = plan.lacks().filter(|_| !plan.merges()) {
            for row in self.rows.live.set_indices() {
                self.errors.entry(row).or_insert(RowError::new(row, reason.clone()));
            }
        }
        Ok(())
    }

    /// A parent keeps its earlier rows if it cannot replace them with all of its new ones.
    fn whole_parents(&mut self, parents: &ParentRows) -> ParentRows {
        let mut live: Vec<bool> = parents.live.iter().collect();
        for misfit in &self.misfits {
            let parent = parents.starts.partition_point(|start| start <= misfit) - 1;
            let end = parents.starts.get(parent + 1).copied().unwrap_or(self.ops.len());
            for row in (parents.starts[parent]..end).take(if live[parent] { usize::MAX } else { 0 })
            {
                self.errors.entry(row).or_insert(RowError::new(
                    row,
                    ErrorKind::Misfit.because("another row of its parent is refused"),
                ));
            }
            live[parent] = false;
        }
        ParentRows { live: live.into(), ..parents.clone() }
    }

    /// The rows that go on, and whether one that was set aside has no key to spare a row by.
    fn wanted(&mut self) -> (BooleanArray, bool) {
        let options = &self.plan.options;
        let deletes_missing = options.delete_missing.is_some()
            && self.plan.schedule.delivery_of(self.rows.file).is_complete;
        let spares =
            deletes_missing || (options.mode == Mode::History && !options.replace_by.is_empty());
        if self.errors.is_empty() && !spares {
            return (BooleanArray::new(self.rows.live.clone(), None), false);
        }
        let (mut wanted, mut in_doubt): (Vec<bool>, _) = (self.rows.live.iter().collect(), false);
        self.keyless.sort_unstable();
        for row in self.errors.keys().copied().map(Some).chain(self.rows.rejected.iter().copied()) {
            let has_key =
                |row: &usize| !self.plan.keyless && self.keyless.binary_search(row).is_err();
            let is_known = row.as_ref().is_some_and(has_key);
            in_doubt |= deletes_missing && !is_known;
            if let Some(row) = row {
                (wanted[row], self.ops[row]) = (spares && is_known, op::SPARE);
            }
        }
        (wanted.into(), in_doubt)
    }
}

/// The cells that equal an `ignore-value`, if their type can hold it.
///
/// # Errors
///
/// Fails if a value cannot be converted.
pub fn equal_to(values: &ArrayRef, marker: &str, marks: NumberMarks) -> Result<BooleanBuffer> {
    let rows_where = |equals: &dyn Fn(usize) -> bool| {
        BooleanBuffer::collect_bool(values.len(), |row| equals(row) && values.is_valid(row))
    };
    if let Some(texts) = values.as_string_opt::<i32>() {
        return Ok(rows_where(&|row| texts.value(row) == marker));
    }
    let text: ArrayRef = Arc::new(StringArray::from(vec![marker]));
    // In a pipeline, unlike in a file, a point is always a decimal point.
    let marks = if marker.contains(',') { marks } else { fit::POINT };
    match fit::to_type(&text, values.data_type(), marks) {
        Ok((typed, faults))
            if faults.is_empty() && marker.trim() == marker && !values.data_type().is_null() =>
        {
            let compare = make_comparator(values, &typed, Default::default())?;
            Ok(rows_where(&|row| compare(row, 0).is_eq()))
        }
        _ => Ok(BooleanBuffer::new_unset(values.len())),
    }
}

impl LoadPlan {
    /// Whether rows are found, grouped or ordered by a column, so that no value of it is ignored.
    pub(crate) fn is_structural(&self, column: usize) -> bool {
        let sets = [&self.key, &self.input_key, &self.replace_by, &self.parent_key, &self.scope];
        sets.iter().any(|set| set.contains(&column))
            || [self.order_by, self.run_into].contains(&Some(column))
    }
}
