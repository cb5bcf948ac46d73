//! The fields that a step can see.

use std::collections::BTreeSet;

use arrow::datatypes::DataType;
use siftload_core::value::NumberMarks;
use siftload_core::{ColumnRef, Quoted, TableRef, names};

use crate::{Diagnostics, Spanned};

/// A field whose name starts with this is never loaded. No file can have such a name.
pub const HIDDEN: char = '\0';

/// What is known of one column of the batches.
#[derive(Debug, Clone)]
pub struct Slot {
    /// As its own table sees it. `Null` also stands for a type that is unknown because of an error.
    pub data_type: DataType,
    /// The depth of its own table.
    pub depth: usize,
    /// The dimensions whose ids it may hold.
    pub ids_of: Vec<usize>,
    /// How numbers are written in it, if it is text from a source.
    pub marks: Option<NumberMarks>,
    /// The flags that say where it is absent, or a field is that it is computed from.
    pub absences: Vec<ColumnRef>,
    /// The slots that it is computed from, at any remove.
    pub computed_from: BTreeSet<usize>,
    /// It is also computed from a field that is never absent.
    pub has_sure_input: bool,
    /// It only says where its row is from.
    pub is_provenance: bool,
    /// If a match wrote it, the fields that were matched.
    pub follows: Vec<MatchedField>,
}

/// A field that a match has read.
#[derive(Debug, Clone)]
pub struct MatchedField {
    /// The name that the field had at the match.
    pub name: String,
    /// Where its values are.
    pub column: ColumnRef,
    /// The number of the step that read it.
    pub step: usize,
    /// Its place among the fields of that step.
    pub place: usize,
}

/// The records, or one of their detail tables.
#[derive(Debug, Default)]
pub struct TableScope {
    /// Its own name, without its parents'.
    pub name: String,
    /// The number of the table above it.
    pub parent: Option<usize>,
    /// How a step finds its rows.
    pub table: TableRef,
    /// Names with their slots, in the order of the columns.
    pub fields: Vec<(String, usize)>,
    /// The numbers of its own details.
    pub details: Vec<usize>,
}

/// The names that stand for slots at one point of a pipeline.
#[derive(Debug)]
pub struct Scope {
    /// Every slot so far.
    pub slots: Vec<Slot>,
    /// The first is the records.
    pub tables: Vec<TableScope>,
    /// The table of the step in hand.
    pub current: usize,
    /// Names that are gone, and what took them.
    pub removed: Vec<(String, &'static str)>,
    /// Not every field is known, so none is reported as missing.
    pub incomplete: bool,
    /// Names that differ in letter case are different fields.
    pub is_case_sensitive: bool,
}

impl Default for Scope {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            tables: vec![TableScope::default()],
            current: 0,
            removed: Vec::new(),
            incomplete: false,
            is_case_sensitive: false,
        }
    }
}

impl Scope {
    /// Whether two names are those of one field.
    pub fn same(&self, a: &str, b: &str) -> bool {
        if self.is_case_sensitive { a == b } else { names::same(a, b) }
    }

    /// Returns the table of the step in hand.
    pub fn here(&self) -> &TableScope {
        &self.tables[self.current]
    }

    /// Returns that table, to change its fields.
    pub fn here_mut(&mut self) -> &mut TableScope {
        &mut self.tables[self.current]
    }

    /// A table, its parent, and so on to the records.
    pub fn lineage(&self, table: usize) -> impl Iterator<Item = usize> + Clone {
        std::iter::successors(Some(table), |&table| self.tables[table].parent)
    }

    /// A slot for a column of the current table.
    pub fn new_slot(&mut self, data_type: DataType, ids_of: Vec<usize>) -> usize {
        let (depth, absences, follows) = (self.here().table.depth, Vec::new(), Vec::new());
        self.slots.push(Slot {
            data_type,
            depth,
            ids_of,
            marks: None,
            absences,
            computed_from: BTreeSet::new(),
            has_sure_input: false,
            is_provenance: false,
            follows,
        });
        self.slots.len() - 1
    }

    /// The type of a column as a step reads it: a list for each level that it lies below.
    pub fn data_type(&self, column: ColumnRef) -> DataType {
        let slot = &self.slots[column.slot];
        (column.depth..slot.depth)
            .fold(slot.data_type.clone(), |item, _| DataType::new_list(item, true))
    }

    /// How numbers are written in a slot, if it is text. Computed text may be from any source.
    pub fn marks(&self, slot: usize) -> Option<NumberMarks> {
        let Slot { data_type, marks, .. } = &self.slots[slot];
        let computed = || {
            self.slots
                .iter()
                .filter_map(|slot| slot.marks)
                .fold(NumberMarks::default(), NumberMarks::or)
        };
        is_text(data_type).then(|| marks.unwrap_or_else(computed))
    }

    fn slot_in(&self, table: usize, name: &str) -> Option<usize> {
        self.tables[table]
            .fields
            .iter()
            .find(|(other, _)| self.same(other, name))
            .map(|(_, slot)| *slot)
    }

    /// Returns the number of a detail directly below a table.
    pub fn detail_in(&self, table: usize, name: &str) -> Option<usize> {
        self.tables[table]
            .details
            .iter()
            .copied()
            .find(|&detail| names::same(&self.tables[detail].name, name))
    }

    /// The detail at the end of `items.taxes`.
    pub fn detail_at(&self, table: usize, path: &str) -> Option<usize> {
        path.split('.').try_fold(table, |table, name| self.detail_in(table, name.trim()))
    }

    /// The slot of a field of the current table.
    pub fn own(&self, name: &str) -> Option<usize> {
        self.slot_in(self.current, name)
    }

    /// A field of the current table or of a parent; or, as lists, `items.amount` or `items` itself.
    pub fn find(&self, name: &str) -> Option<ColumnRef> {
        self.lineage(self.current).find_map(|table| {
            let in_detail = || {
                name.rsplit_once('.')
                    .and_then(|(path, field)| self.slot_in(self.detail_at(table, path)?, field))
            };
            let rows = || self.detail_at(table, name).map(|detail| self.tables[detail].table.shape);
            Some(ColumnRef {
                slot: self.slot_in(table, name).or_else(in_detail).or_else(rows)?,
                depth: self.tables[table].table.depth,
            })
        })
    }

    /// A field that does not exist is reported, and gets a column of unknown type.
    pub fn resolve(&mut self, name: &Spanned, diagnostics: &mut Diagnostics) -> ColumnRef {
        self.find(name).unwrap_or_else(|| self.missing(name, diagnostics))
    }

    /// The same, for a step that changes the field, which must then be the current table's own.
    pub fn resolve_own(&mut self, name: &Spanned, diagnostics: &mut Diagnostics) -> ColumnRef {
        self.own(name)
            .map(|slot| ColumnRef { slot, depth: self.here().table.depth })
            .unwrap_or_else(|| self.missing(name, diagnostics))
    }

    fn missing(&mut self, name: &Spanned, diagnostics: &mut Diagnostics) -> ColumnRef {
        if !self.incomplete {
            let place = if self.current == 0 {
                String::new()
            } else {
                format!(" in the detail {}", self.here().name)
            };
            let error =
                diagnostics.error(&name.span, format!("there is no field {}{place}", Quoted(name)));
            let qualified = |&detail: &usize| {
                self.tables[detail].fields.iter().map(move |(field, _)| (detail, field))
            };
            let in_details: Vec<String> = self
                .here()
                .details
                .iter()
                .flat_map(qualified)
                .map(|(detail, field)| format!("{}.{field}", self.tables[detail].name))
                .collect();
            match self.removed.iter().rfind(|(other, _)| names::same(other, name)) {
                Some((_, by)) => error.help(format!("{by} above took it away")),
                None => error.suggest(
                    name,
                    self.here()
                        .fields
                        .iter()
                        .map(|(name, _)| name)
                        .chain(&in_details)
                        .map(String::as_str),
                ),
            };
        }
        ColumnRef {
            slot: self.new_slot(DataType::Null, Vec::new()),
            depth: self.here().table.depth,
        }
    }

    /// Points a name at a slot. A field that exists keeps its place; a new one goes last.
    pub fn assign(&mut self, name: &Spanned, slot: usize, diagnostics: &mut Diagnostics) {
        if self.detail_in(self.current, name).is_some() {
            diagnostics
                .error(&name.span, format!("{} is the name of a detail table", Quoted(name)));
        }
        let place = self.place_of(name);
        let fields = &mut self.here_mut().fields;
        match place {
            Some(place) => fields[place].1 = slot,
            None => fields.push((name.value.clone(), slot)),
        }
    }

    /// Returns a field's place among those of the current table.
    pub fn place_of(&self, name: &str) -> Option<usize> {
        self.here().fields.iter().position(|(other, _)| self.same(other, name))
    }

    /// Adds a field that must be new.
    pub fn add(
        &mut self,
        name: &Spanned,
        slot: usize,
        remedy: &str,
        diagnostics: &mut Diagnostics,
    ) {
        if self.own(name).is_some() {
            diagnostics
                .error(&name.span, format!("there is already a field {}", Quoted(name)))
                .help(remedy);
        }
        self.assign(name, slot, diagnostics);
    }

    /// Takes a field away. `by` tells a later step that misses it what did.
    pub fn remove(&mut self, name: &str, by: &'static str) {
        self.place_of(name)
            .into_iter()
            .for_each(|place| drop(self.here_mut().fields.remove(place)));
        self.note_removed(name, by);
    }

    pub(super) fn note_removed(&mut self, name: &str, by: &'static str) {
        self.removed.push((name.into(), by));
    }
}

fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) => is_text(item.data_type()),
        other => other.is_string(),
    }
}
