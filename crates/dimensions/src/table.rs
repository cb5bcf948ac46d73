//! Declares the values of a dimension from the rows of a table.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema};
use foldhash::HashMap;
use siftload_core::value::{FieldType, NumberMarks, ValueFormat};
use siftload_core::{Batch, Location, Quoted, SourceFile, names};

use crate::declare::NO_ID;
use crate::{
    CheckedValues, Declaration, Declarations, DimensionError, DimensionOptions, MAX_DEPTH,
    ParentRef, Range, Value,
};

/// The columns that have a meaning. Any other is a property of the values.
pub const TABLE_COLUMNS: [&str; 15] = [
    "id",
    "name",
    "path",
    "parent_id",
    "code",
    "parent_code",
    "synonyms",
    "min",
    "above",
    "max",
    "below",
    "sift",
    // An export has these too.
    "depth",
    "generated",
    "merged_into",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ColumnRole {
    Id,
    Name,
    Path,
    ParentId,
    Code,
    ParentCode,
    Min = 7,
    Above,
    Max,
    Below,
    Sift,
    MergedInto = 14,
}

/// Reads the batches of a table into declarations.
#[derive(Debug)]
pub struct TableReader {
    declarations: Declarations,
    slots: Vec<usize>,
    /// For each of [`TABLE_COLUMNS`], its place in the schema.
    roles: [Option<usize>; TABLE_COLUMNS.len()],
    /// The columns of synonyms, with their scopes.
    synonyms: Vec<(usize, Option<String>)>,
    properties: Vec<(usize, String)>,
    /// For each value, its file and line.
    places: Vec<(u32, u32)>,
    files: Vec<Arc<SourceFile>>,
    /// For each value, whether a row declares it, and not only a longer path.
    has_row: Vec<bool>,
    /// Each value by the hash of its parent and exact name, for paths.
    by_place: HashMap<u64, Value>,
    notes: Vec<String>,
    marks: NumberMarks,
}

impl TableReader {
    /// Prepares for batches that hold the columns of `schema` in these slots.
    ///
    /// # Errors
    ///
    /// Fails if the columns are not those of a dimension's table.
    pub fn new(
        options: DimensionOptions,
        schema: &Schema,
        slots: Vec<usize>,
    ) -> Result<Self, String> {
        let mut reader = Self {
            declarations: Declarations::new(options),
            slots,
            roles: Default::default(),
            synonyms: Vec::new(),
            properties: Vec::new(),
            places: Vec::new(),
            files: Vec::new(),
            has_row: Vec::new(),
            by_place: HashMap::default(),
            notes: Vec::new(),
            marks: NumberMarks::default(),
        };
        for (column, field) in schema.fields().iter().enumerate() {
            let (name, scope) = field
                .name()
                .split_once(':')
                .map_or((field.name().as_str(), None), |(name, scope)| (name, Some(scope)));
            let squeezed = |name: &str| names::key(name).replace([' ', '-', '_'], "");
            match TABLE_COLUMNS.iter().position(|known| squeezed(known) == squeezed(name)) {
                _ if matches!(squeezed(name).as_str(), "synonyms" | "synonym") => {
                    reader.synonyms.push((column, scope.map(|scope| scope.trim().into())));
                }
                Some(role) if scope.is_none() && reader.roles[role].is_none() => {
                    reader.roles[role] = Some(column)
                }
                _ => reader.properties.push((column, field.name().clone())),
            }
        }
        let unused = || {
            TABLE_COLUMNS[..6]
                .iter()
                .zip(reader.roles)
                .filter(|(_, column)| column.is_none())
                .map(|(name, _)| *name)
        };
        for (_, name) in &reader.properties {
            if let Some(role) = names::closest(name, unused()) {
                reader.notes.push(format!(
                    "column {} is read as a property of the values, not as {role}",
                    Quoted(name)
                ));
            }
        }
        if reader.roles[ColumnRole::Name as usize].is_none()
            && reader.roles[ColumnRole::Path as usize].is_none()
        {
            let columns: Vec<_> =
                schema.fields().iter().map(|field| Quoted(field.name()).to_string()).collect();
            return Err(format!(
                "a dimension needs a column named name or path, and this table has {}",
                columns.join(", ")
            ));
        }
        Ok(reader)
    }

    /// Says how the numbers in each column of text are written, for the sake of the bounds.
    pub fn with_marks(mut self, marks_of: impl Fn(usize) -> Option<NumberMarks>) -> Self {
        let bounds =
            self.roles[ColumnRole::Min as usize..=ColumnRole::Below as usize].iter().flatten();
        self.marks = bounds
            .filter_map(|&column| marks_of(column))
            .reduce(NumberMarks::or)
            .unwrap_or_default();
        self
    }

    /// Columns that may have been meant to play a role.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Declares the live rows of a batch.
    ///
    /// # Errors
    ///
    /// Returns its first row error, or that of a row which declares no sound value.
    pub fn read(&mut self, batch: &Batch) -> Result<(), DimensionError> {
        let origins = batch.origins();
        if !self.files.last().is_some_and(|file| Arc::ptr_eq(file, &origins.file)) {
            self.files.push(origins.file.clone());
        }
        let columns = self.slots.iter().map(|&slot| as_text(&batch.columns()[slot]));
        let columns = columns
            .collect::<Result<Vec<_>, _>>()
            .map_err(|error| DimensionError::at(origins.location(0), error.to_string()))?;
        let first_error = batch.errors().first();
        for row in batch
            .live()
            .set_indices()
            .take_while(|&row| first_error.is_none_or(|error| row < error.row))
        {
            let place =
                (self.files.len() as u32 - 1, origins.lines[row].try_into().unwrap_or(u32::MAX));
            self.read_row(&columns, row, place)
                .map_err(|reason| DimensionError::at(origins.location(row), reason))?;
        }
        first_error.map_or(Ok(()), |error| Err(error.locate(origins).into()))
    }

    fn read_row(
        &mut self,
        columns: &[StringArray],
        row: usize,
        place: (u32, u32),
    ) -> Result<(), String> {
        let compare = self.declarations.dimension.compare();
        let raw = |column: usize| {
            Some(&columns[column]).filter(|cells| cells.is_valid(row)).map(|cells| cells.value(row))
        };
        let trimmed = |column: usize| raw(column).map(str::trim).filter(|text| !text.is_empty());
        let roles = self.roles;
        let cell = |role: ColumnRole| trimmed(roles[role as usize]?);
        let integer = |role: ColumnRole| {
            cell(role).map(|text| read_id(text).ok_or_else(|| {
            let column = TABLE_COLUMNS[role as usize];
            format!("the {column} {} is not a whole number; ids that are text go in the columns code and parent_code", Quoted(text))
        })).transpose()
        };
        if cell(ColumnRole::MergedInto).is_some() {
            return Ok(());
        }
        let sift = cell(ColumnRole::Sift)
            .map(|text| ValueFormat::new(FieldType::Boolean).read_one(text))
            .transpose();
        let mut declaration = Declaration {
            id: integer(ColumnRole::Id)?,
            name: roles[ColumnRole::Name as usize]
                .and_then(raw)
                .map_or("", |name| compare.tidy(name)),
            name_is_label: false,
            code: cell(ColumnRole::Code),
            parent: integer(ColumnRole::ParentId)?
                .map(ParentRef::Id)
                .or(cell(ColumnRole::ParentCode).map(ParentRef::Code)),
            range: Range::from_ends(
                [ColumnRole::Min, ColumnRole::Above, ColumnRole::Max, ColumnRole::Below].map(cell),
                self.marks,
            )?,
            sift: sift
                .map_err(|reason| format!("sift: {reason}"))?
                .is_some_and(|flag| flag.as_boolean().value(0)),
        };
        let linked = roles[ColumnRole::Name as usize].is_some()
            && (roles[ColumnRole::ParentId as usize].is_some()
                || roles[ColumnRole::ParentCode as usize].is_some());
        let value = match cell(ColumnRole::Path).filter(|_| !linked) {
            Some(path) => {
                declaration.parent = None;
                self.add_path(path, declaration, place)?
            }
            // An export names the value of `match-empty` by an empty string, which is not a null.
            None if roles[ColumnRole::Name as usize].and_then(raw) != Some("")
                && declaration.name.trim().is_empty() =>
            {
                return Err("the value has no name".into());
            }
            None => self.add(declaration, place, true),
        };
        for (column, scope) in &self.synonyms {
            for synonym in trimmed(*column)
                .unwrap_or_default()
                .split('|')
                .map(str::trim)
                .filter(|text| !text.is_empty())
            {
                self.declarations.add_synonym(value, synonym, scope.as_deref());
            }
        }
        for (column, name) in &self.properties {
            if let Some(text) = raw(*column) {
                self.declarations.add_property(value, name, text);
            }
        }
        Ok(())
    }

    fn add(&mut self, declaration: Declaration, place: (u32, u32), has_row: bool) -> Value {
        self.places.push(place);
        self.has_row.push(has_row);
        self.declarations.add(declaration)
    }

    /// Ancestors are known by their exact names, and made if no row has declared them yet.
    fn add_path(
        &mut self,
        path: &str,
        declaration: Declaration,
        place: (u32, u32),
    ) -> Result<Value, String> {
        let names: Vec<&str> = crate::split_path(path).collect();
        let Some((&name, ancestors)) = names.split_last().filter(|_| names.len() <= MAX_DEPTH)
        else {
            return Err(format!("the path {} must have 1 to {MAX_DEPTH} names", Quoted(path)));
        };
        let compare = self.declarations.dimension.compare();
        if !declaration.name.is_empty() && !compare.same(declaration.name, name) {
            return Err(format!(
                "the name {} is not the end of the path {}",
                Quoted(declaration.name),
                Quoted(path)
            ));
        }
        let mut parent = None;
        for &ancestor in ancestors {
            parent = Some(self.find(parent, ancestor).unwrap_or_else(|| {
                let implied = Declaration {
                    parent: parent.map(ParentRef::Value),
                    ..Declaration::named(ancestor)
                };
                self.add_at(parent, implied, place, false)
            }));
        }
        match self.find(parent, name) {
            Some(value) if !self.has_row[value.index()] => {
                (self.has_row[value.index()], self.places[value.index()]) = (true, place);
                self.declarations.describe(value, declaration);
                Ok(value)
            }
            _ => Ok(self.add_at(
                parent,
                Declaration { name, parent: parent.map(ParentRef::Value), ..declaration },
                place,
                true,
            )),
        }
    }

    fn find(&self, parent: Option<Value>, name: &str) -> Option<Value> {
        let dimension = &self.declarations.dimension;
        let value = *self.by_place.get(&self.by_place.hasher().hash_one((parent, name)))?;
        (dimension.parent(value) == parent && dimension.name(value) == name).then_some(value)
    }

    fn add_at(
        &mut self,
        parent: Option<Value>,
        declaration: Declaration,
        place: (u32, u32),
        has_row: bool,
    ) -> Value {
        let hash = self.by_place.hasher().hash_one((parent, declaration.name));
        let value = self.add(declaration, place, has_row);
        self.by_place.entry(hash).or_insert(value);
        value
    }

    /// Checks the declarations. Also returns where each value stands, for later errors.
    ///
    /// # Errors
    ///
    /// Lists each problem with its file and line.
    pub fn finish(mut self) -> Result<(CheckedValues, ValueLocations), DimensionError> {
        self.by_place = HashMap::default();
        self.declarations.dimension.adopt_implied_spellings(&self.has_row);
        let places = ValueLocations { places: self.places, files: self.files };
        places.check(self.declarations)
    }
}

/// The file and line of each declared value.
#[derive(Debug, Clone)]
pub struct ValueLocations {
    /// For each value, the number of its file in `files`, and its line.
    pub places: Vec<(u32, u32)>,
    /// The files that declare them.
    pub files: Vec<Arc<SourceFile>>,
}

impl ValueLocations {
    /// Where a value was declared.
    pub fn of(&self, value: Value) -> Location {
        let (file, line) = self.places[value.index()];
        Location { file: self.files[file as usize].clone(), line: line.into() }
    }

    /// Checks the values that were declared at these places.
    ///
    /// # Errors
    ///
    /// Lists each problem with its place.
    pub fn check(
        self,
        declarations: Declarations,
    ) -> Result<(CheckedValues, Self), DimensionError> {
        match declarations.check() {
            Ok(checked) => Ok((checked, self)),
            Err(problems) => Err(DimensionError::Declared(
                problems
                    .0
                    .into_iter()
                    .map(|problem| (self.of(problem.value), problem.reason))
                    .collect(),
            )),
        }
    }
}

/// A column with gaps often comes back from a data frame as `12.0`.
fn read_id(text: &str) -> Option<i64> {
    text.strip_suffix(".0").unwrap_or(text).parse().ok().filter(|&id| id != NO_ID)
}

/// A column as text, with the items of a list joined by `|`.
fn as_text(column: &ArrayRef) -> Result<StringArray, arrow::error::ArrowError> {
    let Some(lists) = column.as_list_opt::<i32>() else {
        return Ok(cast(column, &DataType::Utf8)?.as_string().clone());
    };
    let joined =
        |items: ArrayRef| Ok(as_text(&items)?.iter().flatten().collect::<Vec<_>>().join("|"));
    lists.iter().map(|list| list.map(joined).transpose()).collect()
}
