//! Joins a load's options to the columns of its input and of its table.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_empty_array, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use siftload_core::value::FieldType;
use siftload_core::{Quoted, names};

use crate::delivery::Schedule;
use crate::error::{Result, mismatch};
use crate::table::{StoredSchema, StoredTable, TableColumn};
use crate::{Ignore, InputSchema, LoadOptions, Mode, fit, layout};

/// The columns that `mode="history"` keeps.
pub const HISTORY_COLUMNS: [&str; 3] = ["valid_from", "valid_to", "is_current"];

/// A load's rules with every name resolved. Any number of threads may share it.
pub struct LoadPlan {
    pub(crate) options: LoadOptions,
    /// With the column of `run-into` at its end.
    pub(crate) shape: InputSchema,
    pub(crate) schedule: Schedule,
    /// The time of the run, in microseconds.
    pub(crate) now: i64,
    /// The table's columns after the load.
    pub(crate) table: Vec<TableColumn>,
    /// Their places, by the keys of their names.
    places: HashMap<String, Vec<usize>>,
    pub(crate) schema: SchemaRef,
    /// How many of them stay from before. With none, the table is made afresh.
    pub(crate) kept_columns: usize,
    /// The columns that the load reads or writes, by their places in the table: those of the
    /// input, then for a history its own three and all that a new version carries over. All
    /// further numbers of columns are places in this list.
    pub(crate) used: Vec<usize>,
    /// The reverse: for each of the table's columns, its place among those.
    used_at: Vec<Option<usize>>,
    /// For each of the first of those, its column in the input.
    pub(crate) inputs: Vec<usize>,
    /// Empty if rows are only added.
    pub(crate) key: Vec<usize>,
    /// Every input column is the key, and null equals null.
    pub(crate) keyless: bool,
    /// The key that the table is to remember.
    pub(crate) saved_key: Vec<String>,
    pub(crate) input_key: Vec<usize>,
    pub(crate) replace_by: Vec<usize>,
    pub(crate) parent_key: Vec<usize>,
    pub(crate) scope: Vec<usize>,
    /// Those that deliveries are dated by: the scope or, without `delete-missing`, the table's own.
    pub(crate) dated_by: Vec<usize>,
    pub(crate) order_by: Option<usize>,
    pub(crate) run_into: Option<usize>,
    /// For each of the input's, whether a change of it makes another version of the row.
    pub(crate) is_tracked: Vec<bool>,
    /// The used columns that are computed from others which may be absent, each with those.
    pub(crate) computed: Vec<(usize, Vec<usize>)>,
    /// If other loads follow this one, the columns by which they know its rows.
    pub(crate) reported: Option<Vec<usize>>,
    /// Columns of the input.
    pub(crate) old_key: Vec<usize>,
    pub(crate) operation: Option<usize>,
    /// That of `valid-from`, here or in a load that follows this one.
    pub(crate) moment: Option<usize>,
    /// Changes of key must reach the table one after another.
    pub(crate) moves_in_order: bool,
    /// A column that no insert may leave out, and that the input lacks.
    pub(crate) unfilled: Option<usize>,
}

fn utc_moment() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

impl LoadPlan {
    pub(crate) fn new(
        options: LoadOptions,
        mut shape: InputSchema,
        schedule: Schedule,
        now: i64,
        target: &dyn StoredTable,
    ) -> Result<Self> {
        if let Some(name) = &options.run_into {
            let run = Field::new(name, utc_moment(), true).into();
            let fields: Vec<_> = shape.schema.fields().iter().cloned().chain([run]).collect();
            shape.schema = Schema::new(fields).into();
            shape.columns.push(Default::default());
        }
        let starts_afresh = options.mode == Mode::Replace && target.replaces_columns();
        let stored = if starts_afresh { &StoredSchema::default() } else { target.stored() };
        let mut plan = Self {
            table: Vec::new(),
            places: HashMap::new(),
            schema: Schema::empty().into(),
            kept_columns: stored.columns.len(),
            used: Vec::new(),
            used_at: Vec::new(),
            inputs: Vec::new(),
            key: Vec::new(),
            keyless: false,
            saved_key: stored.key.clone(),
            input_key: Vec::new(),
            replace_by: Vec::new(),
            parent_key: Vec::new(),
            scope: Vec::new(),
            dated_by: Vec::new(),
            run_into: None,
            is_tracked: Vec::new(),
            computed: Vec::new(),
            reported: None,
            moment: None,
            schedule,
            now,
            order_by: None,
            old_key: Vec::new(),
            operation: None,
            moves_in_order: false,
            unfilled: None,
            options,
            shape,
        };
        stored.columns.iter().for_each(|column| plan.add(column.clone()));
        plan.bind_columns(target)?;
        plan.bind_tracking()?;
        plan.bind_key(stored)?;
        if plan.options.mode == Mode::History {
            plan.bind_history(target, stored)?;
        } else if plan.is_history() && !plan.options.clears() {
            return mismatch(
                r#"it is a history, which another mode would break; set mode="history""#,
            );
        }
        let has_old_key = target.stored().key.iter().all(|name| plan.find(name).is_some());
        if plan.saved_key.is_empty() && has_old_key {
            plan.saved_key = target.stored().key.clone();
        }
        let fields = plan.table.iter().map(TableColumn::field);
        plan.schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let is_filled =
            |place| plan.used_at(place).is_some_and(|used| used < plan.inputs.len() + 3);
        plan.unfilled = (plan.table.iter().enumerate()).position(|(place, column)| {
            !(column.nullable || column.has_default || is_filled(place))
        });
        Ok(plan)
    }

    fn add(&mut self, column: TableColumn) {
        self.places.entry(names::key(&column.name)).or_default().push(self.table.len());
        self.table.push(column);
        self.used_at.push(None);
    }

    fn use_column(&mut self, place: usize) {
        self.used_at[place] = Some(self.used.len());
        self.used.push(place);
    }

    /// The place among the used columns of one of the table's.
    pub(crate) fn used_at(&self, place: usize) -> Option<usize> {
        self.used_at[place]
    }

    /// Does some work as if the load used all of the table's columns.
    pub(crate) fn with_all_columns<T>(&mut self, work: impl FnOnce(&Self) -> T) -> T {
        let before = (self.used.clone(), self.used_at.clone());
        (0..self.table.len())
            .filter(|&place| before.1[place].is_none())
            .for_each(|place| self.use_column(place));
        let outcome = work(self);
        (self.used, self.used_at) = before;
        outcome
    }

    /// Whether the load gives a column of the table its values.
    pub(crate) fn fills(&self, name: &str) -> bool {
        let own = self.inputs.len() + self.valid_from().map_or(0, |_| HISTORY_COLUMNS.len());
        self.find(name).and_then(|place| self.used_at(place)).is_some_and(|used| used < own)
    }

    /// A database may have two columns that differ only in letter case.
    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        let places = self.places.get(&names::key(name))?;
        places.iter().find(|&&place| self.table[place].name == name).or(places.first()).copied()
    }

    /// Whether the table has a history's columns, and the input leaves them alone.
    fn is_history(&self) -> bool {
        let is_unused = |name| self.find(name).is_some_and(|place| !self.used.contains(&place));
        HISTORY_COLUMNS.into_iter().all(is_unused)
    }

    fn input_column(&self, name: &str) -> Result<usize> {
        let fields = self.shape.schema.fields().iter().zip(&self.shape.columns);
        match fields
            .clone()
            .position(|(field, column)| !column.hidden && names::same(field.name(), name))
        {
            Some(column) => Ok(column),
            None => mismatch(format!("the input has no column {}", Quoted(name))),
        }
    }

    pub(crate) fn used_columns(&self, names: &[String]) -> Result<Vec<usize>> {
        let used = |name: &String| {
            let input = self.input_column(name)?;
            let place = self.inputs.iter().position(|&other| other == input);
            place.map_or_else(|| mismatch(format!("the column {} is not stored", Quoted(name))), Ok)
        };
        names.iter().map(used).collect()
    }

    fn bind_columns(&mut self, target: &dyn StoredTable) -> Result<()> {
        let inputs = |names: &[String]| -> Result<Vec<usize>> {
            names.iter().map(|name| self.input_column(name)).collect()
        };
        let (old_key, operation) =
            (inputs(&self.options.old_key)?, inputs(self.options.operation.as_slice())?.pop());
        // A composite key may change in part, and then names its other columns as their own old ones.
        let key = inputs(&self.options.key)?;
        let moment = inputs(self.options.valid_from.as_slice())?.pop();
        // The history's own column of that name takes the place of such a field.
        let is_own =
            |&input: &usize| names::same(self.shape.schema.field(input).name(), HISTORY_COLUMNS[0]);
        let is_stored = |input: &usize| {
            !self.shape.columns[*input].hidden
                && moment.filter(is_own) != Some(*input)
                && operation != Some(*input)
                && (!old_key.contains(input) || key.contains(input))
        };
        self.inputs = (0..self.shape.columns.len()).filter(is_stored).collect();
        (self.old_key, self.operation, self.moment) = (old_key, operation, moment);

        let (schema, mut taken) = (self.shape.schema.clone(), HashMap::new());
        for input in self.inputs.clone() {
            let field = schema.field(input);
            let place = self.place_for(field, target)?;
            if let Some(other) = taken.insert(place, field.name()) {
                let (name, column) = (Quoted(field.name()), Quoted(&self.table[place].name));
                return mismatch(format!(
                    "the fields {} and {name} would both be its column {column}; rename one",
                    Quoted(other)
                ));
            }
            self.use_column(place);
        }
        if self.used.is_empty() {
            return mismatch("no field is left to store");
        }
        self.check_additions()
    }

    /// Finds the column for a field, or adds one.
    fn place_for(&mut self, field: &Field, target: &dyn StoredTable) -> Result<usize> {
        let found =
            self.find(field.name()).or_else(|| self.find(&target.column_name(field.name())));
        let place = found.unwrap_or(self.table.len());
        if found.is_none() {
            self.add(target.new_column(field)?);
        }
        let column = &self.table[place];
        if fit::convert(&new_empty_array(field.data_type()), column, Default::default()).is_err() {
            return mismatch(format!(
                "its column {} is {}, and cannot take values that are {}",
                Quoted(&column.name),
                column.declared,
                FieldType::describe(field.data_type())
            ));
        }
        Ok(place)
    }

    fn check_additions(&self) -> Result<()> {
        let (old, new) = self.table.split_at(self.kept_columns);
        if old.is_empty() || new.is_empty() || self.options.add_columns {
            return Ok(());
        }
        let unused = (0..old.len()).filter(|&place| self.used_at(place).is_none());
        let unused: Vec<&str> = unused.map(|place| old[place].name.as_str()).collect();
        let describe =
            |column: &TableColumn| match names::closest(&column.name, unused.iter().copied()) {
                Some(close) => format!("{} (it has {})", Quoted(&column.name), Quoted(close)),
                None => Quoted(&column.name).to_string(),
            };
        let listed: Vec<String> = new.iter().map(describe).collect();
        mismatch(format!(
            r#"it has no column {}; rename or drop the field, or set add-columns="true" on the <load>"#,
            listed.join(", ")
        ))
    }

    fn bind_tracking(&mut self) -> Result<()> {
        if let Some(field) = self.moment.map(|input| self.shape.schema.field(input))
            && fit::to_type(&new_empty_array(field.data_type()), &layout::MOMENT, fit::POINT)
                .is_err()
        {
            return mismatch(format!(
                "valid-from needs a date or a timestamp, and {} is neither",
                Quoted(field.name())
            ));
        }
        let moment = self.inputs.iter().position(|&input| Some(input) == self.moment);
        // Versions that are dated by the data must also come in the order of those dates.
        self.order_by = self.used_columns(self.options.order_by.as_slice())?.pop().or(moment);
        self.run_into = self.options.run_into.as_ref().map(|_| self.inputs.len() - 1);
        let mut untracked = self.used_columns(&self.options.untracked)?;
        untracked.extend(moment.into_iter().chain(self.run_into));
        self.is_tracked = (0..self.inputs.len()).map(|used| !untracked.contains(&used)).collect();
        let used = |input: &usize| self.inputs.iter().position(|other| other == input);
        let from = |&input: &usize| {
            self.shape.columns[input].computed_from.iter().filter_map(used).collect::<Vec<_>>()
        };
        self.computed =
            self.inputs.iter().map(from).enumerate().filter(|(_, from)| !from.is_empty()).collect();
        Ok(())
    }

    fn bind_key(&mut self, stored: &StoredSchema) -> Result<()> {
        let options = &self.options;
        self.key = self.used_columns(&options.key)?;
        self.input_key = self.used_columns(&options.input_key)?;
        self.replace_by = self.used_columns(&options.replace_by)?;
        self.parent_key = self.used_columns(options.parent_key.as_deref().unwrap_or_default())?;
        let scope = options.delete_missing.as_ref().map(|missing| &missing.scope[..]);
        self.scope = self.used_columns(scope.unwrap_or_default())?;
        self.dated_by = self.scope.clone();

        let is_history = options.mode == Mode::History;
        let own_key: Vec<&String> = (stored.key.iter())
            .filter(|name| !(is_history && names::same(name, HISTORY_COLUMNS[0])))
            .collect();
        let in_input = |name: &&String| {
            let place = self.find(name)?;
            self.used.iter().position(|&other| other == place)
        };
        let own_columns: Option<Vec<usize>> = own_key.iter().map(in_input).collect();
        if self.key.is_empty() && options.mode.corrects() {
            match (&own_columns, own_key.iter().find(|name| in_input(name).is_none())) {
                (Some(columns), _) if !columns.is_empty() => self.key = columns.clone(),
                // The table makes its own keys, or has none.
                _ if !self.input_key.is_empty() => self.key = std::mem::take(&mut self.input_key),
                (_, Some(name)) => {
                    return mismatch(format!(
                        r#"its key has the column {}, and the input has not; name other columns with key="…""#,
                        Quoted(name)
                    ));
                }
                _ => return self.bind_keyless(),
            }
        }
        // What the table would refuse anyway is a row error too, unless it makes its own keys.
        if let Some(own) =
            own_columns.clone().filter(|_| stored.enforces_key && self.key.is_empty())
            && own.iter().all(|&column| !self.column(column).has_default)
        {
            self.key = own;
        }
        if !self.old_key.is_empty() && self.old_key.len() != self.key.len() {
            return mismatch(format!(
                "old-key needs a field for each of the key's {}",
                self.key.len()
            ));
        }
        for (&old, &column) in self.old_key.iter().zip(&self.key) {
            let (field, column) = (self.shape.schema.field(old), self.column(column));
            if fit::convert(&new_empty_array(field.data_type()), column, Default::default())
                .is_err()
            {
                let (old, new) = (Quoted(field.name()), Quoted(&column.name));
                return mismatch(format!("the old key {old} does not have the type of {new}"));
            }
        }
        let is_own = own_columns.is_some_and(|own_columns| {
            own_columns.len() == self.key.len()
                && own_columns.iter().all(|column| self.key.contains(column))
        });
        // Such a move finds its row by the old key, which SQLite may have in another spelling.
        let is_spelled_alike = self
            .key
            .iter()
            .all(|&key| !matches!(self.column(key).data_type, DataType::Timestamp(..)));
        self.moves_in_order = stored.enforces_key && is_own && is_spelled_alike && !is_history;
        if self.saved_key.is_empty() {
            self.saved_key =
                self.key.iter().map(|&column| self.column(column).name.clone()).collect();
        }
        Ok(())
    }

    fn bind_keyless(&mut self) -> Result<()> {
        let options = &self.options;
        let needs_key = [
            (r#"mode="history""#, options.mode == Mode::History),
            ("ignore-nulls", options.ignore.nulls),
            ("ignore-value", options.ignore.value.is_some()),
            ("<column>", options.columns.iter().any(|(_, ignore)| *ignore != Ignore::default())),
            ("old-key", !options.old_key.is_empty()),
            ("order-by", options.order_by.is_some()),
        ];
        if let Some((what, _)) = needs_key.iter().find(|(_, is_set)| *is_set) {
            return mismatch(format!(
                r#"{what} needs key="…", since the table has no key of its own"#
            ));
        }
        self.key = (0..self.inputs.len()).filter(|&used| self.run_into != Some(used)).collect();
        self.keyless = true;
        Ok(())
    }

    fn bind_history(&mut self, target: &dyn StoredTable, stored: &StoredSchema) -> Result<()> {
        let types = [utc_moment(), utc_moment(), DataType::Boolean];
        for (name, data_type) in HISTORY_COLUMNS.into_iter().zip(types) {
            let place = self.place_for(&Field::new(name, data_type, true), target)?;
            if self.used.contains(&place) {
                return mismatch(format!(
                    "a history fills {name} itself; rename or drop the field"
                ));
            }
            // Rows from before have no time and would count as closed.
            if place >= self.kept_columns && self.kept_columns > 0 {
                return mismatch(format!("it is not a history, since it has no column {name}"));
            }
            self.use_column(place);
        }
        let carried = (0..self.table.len()).filter(|place| {
            let column = &self.table[*place];
            let is_surrogate = column.has_default && stored.key.contains(&column.name);
            !(self.used_at(*place).is_some() || column.is_generated || is_surrogate)
        });
        carried.collect::<Vec<_>>().into_iter().for_each(|place| self.use_column(place));
        Ok(())
    }

    pub(crate) fn width(&self) -> usize {
        self.used.len()
    }

    pub(crate) fn column(&self, used: usize) -> &TableColumn {
        &self.table[self.used[used]]
    }

    pub(crate) fn changes(&self) -> layout::ChangeLayout {
        layout::ChangeLayout { width: self.inputs.len() }
    }

    pub(crate) fn found(&self) -> layout::StoredLayout {
        layout::StoredLayout { width: self.width() }
    }

    pub(crate) fn edits(&self) -> layout::EditLayout {
        layout::EditLayout { width: self.width() }
    }

    /// The first of a history's own columns.
    pub(crate) fn valid_from(&self) -> Option<usize> {
        (self.options.mode == Mode::History).then_some(self.inputs.len())
    }

    /// The columns by which a row is found.
    pub(crate) fn finder(&self) -> &[usize] {
        if self.input_key.is_empty() { &self.key } else { &self.input_key }
    }

    /// With `order-by`, the columns that are kept of a deleted row.
    pub(crate) fn tombstone_columns(&self) -> Vec<usize> {
        self.order_by.map_or(Vec::new(), |order| [self.finder(), &[order]].concat())
    }

    /// Whether it deletes the rows that some delivery of this run lacks.
    pub(crate) fn deletes_missing(&self) -> bool {
        self.options.delete_missing.is_some() && self.schedule.has_snapshot()
    }

    /// Whether some rule needs to know the rows of each scope.
    pub(crate) fn counts_scopes(&self) -> bool {
        self.deletes_missing() || self.options.max_updated.is_some()
    }

    /// Whether it needs every stored row. A history cannot count its current rows in another way.
    pub(crate) fn fetches_all(&self) -> bool {
        let counts_versions = self.options.max_updated.is_some() && self.valid_from().is_some();
        self.scope.is_empty() && (self.deletes_missing() || counts_versions)
    }

    /// Whether rows bear on each other, so that all must be seen before any is written. Such a
    /// load may refuse a row only then.
    pub fn merges(&self) -> bool {
        !(self.key.is_empty() && self.replace_by.is_empty() && self.parent_key.is_empty())
    }

    /// Returns the address of the table.
    pub fn to(&self) -> &crate::Address {
        &self.options.to
    }

    /// Values in the used columns, as rows of the table.
    pub(crate) fn table_rows(&self, values: &RecordBatch) -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(self.schema.clone(), self.table_columns(values))?)
    }

    /// The same as columns, of which those that are not used are null.
    pub(crate) fn table_columns(&self, values: &RecordBatch) -> Vec<ArrayRef> {
        let mut columns: Vec<Option<ArrayRef>> = vec![None; self.table.len()];
        for (&place, column) in self.used.iter().zip(values.columns()) {
            columns[place] = Some(column.clone());
        }
        let columns = columns.into_iter().zip(&self.table).map(|(values_here, column)| {
            values_here.unwrap_or_else(|| new_null_array(&column.data_type, values.num_rows()))
        });
        columns.collect()
    }
}
