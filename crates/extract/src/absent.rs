//! Columns that a file lacks, and members that a record lacks. Neither is the same as a null.

use std::collections::{HashMap, HashSet};

use arrow::array::AsArray;
use arrow::datatypes::UInt8Type;
use siftload_core::flow::lock;
use siftload_core::source::Absence;
use siftload_core::{Quoted, absence, names, unnest};

use crate::columns::OutputColumn;
use crate::table::FileTable;
use crate::{ParsedChunk, Source, SourceOptions};

/// What it means that a record lacks a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Absent {
    /// The value is null.
    Null,
    /// The value is what it was.
    Keep,
}

impl SourceOptions {
    /// Whether one of the files may lack a column of a table.
    pub(crate) fn may_lack(&self, column: &str) -> bool {
        let reads = |name: Option<&str>| name.is_some_and(|name| names::same(name, column));
        let fields = || self.all_fields().filter(|field| reads(field.column()));
        if fields().any(|field| field.is_required) && !self.is_unread() {
            return false;
        }
        self.missing_columns_null
            || self.absent.is_some()
            || fields().any(|field| field.absent.is_some())
            || (self.columns_may_vary && !self.declares(column))
    }

    fn declares(&self, column: &str) -> bool {
        let declared = self.fields.iter().filter_map(|field| field.column());
        declared.chain(self.steps.columns()).any(|name| names::same(name, column))
    }

    /// The flags of an absent value of a field, or with none of a detail table. Unless it is
    /// `certain` that its whole file lacks it, that is left for the load to find out.
    pub(crate) fn absence_flags(&self, field: Option<&OutputColumn>, is_certain: bool) -> u8 {
        let meaning = match field.and_then(|field| field.absent).or(self.absent) {
            _ if !self.tracks_absence => return 0,
            Some(Absent::Null) => return 0,
            None if !is_certain => absence::UNDECIDED,
            _ => absence::KEEP,
        };
        meaning | if field.is_some_and(|field| field.fill.is_some()) { absence::FILLED } else { 0 }
    }
}

impl FileTable {
    /// Takes the columns that further records all lack, each with whether those have any row.
    pub fn note_lacking(&self, lacking: &HashMap<usize, bool>) {
        lock(&self.never_had).get_or_insert_with(|| lacking.clone()).retain(|column, has_rows| {
            lacking.get(column).inspect(|&&now| *has_rows |= now).is_some()
        });
    }
}

impl Source {
    /// The columns of the batches that a table has no column for, each with its flags.
    pub(crate) fn lacking_in(&self, table: &FileTable) -> Vec<(usize, u8)> {
        let has: HashSet<String> =
            table.layout.columns().iter().map(|field| names::key(field.name())).collect();
        let lacks =
            |cell: &OutputColumn| cell.reads.as_ref().is_some_and(|name| !has.contains(name));
        let lacking: Vec<(usize, &OutputColumn)> = match &self.program {
            None => self.outputs.iter().enumerate().filter(|(_, output)| lacks(output)).collect(),
            Some(_) => {
                let fields = self
                    .fields()
                    .enumerate()
                    .filter_map(|(column, field)| Some((column, field?.1)));
                let fields = fields.filter(|(_, output)| {
                    output.column.is_some_and(|cell| lacks(&self.outputs[cell]))
                });
                fields.map(|(column, field)| (column, &field.output)).collect()
            }
        };
        let flagged = lacking.into_iter().map(|(column, output_column)| {
            (column, self.options.absence_flags(Some(output_column), true))
        });
        flagged.filter(|(_, flags)| *flags != 0).collect()
    }

    /// The columns of the batches that may have [absences](ParsedChunk::absences).
    pub fn may_be_absent(&self) -> HashSet<usize> {
        let of_tables =
            self.tables.iter().flat_map(|table| table.lacking.iter().map(|(column, _)| *column));
        let of_fields = self
            .fields()
            .enumerate()
            .filter(|(_, own)| own.as_ref().is_some_and(|(_, own)| own.absence != 0));
        let details =
            self.program.iter().flat_map(|program| &program.tables[1..]).zip(self.details());
        let of_details =
            details.filter(|(table, _)| table.absence != 0).map(|(_, detail)| detail.positions);
        of_tables.chain(of_fields.map(|(column, _)| column)).chain(of_details).collect()
    }

    /// Adds to a chunk what its whole table lacks, and notes what no record of that has had so far.
    pub(crate) fn mark_absences(table: &FileTable, parsed: &mut ParsedChunk) {
        parsed
            .absences
            .extend(table.lacking.iter().map(|&(column, flags)| (column, Absence::All(flags))));
        if parsed.batch.live().count_set_bits() == 0 {
            return;
        }
        // If no row has it, whether there is any row.
        let total = |absence: &Absence| match absence {
            Absence::All(_) => Some(true),
            Absence::Some(flags) => {
                let nested = std::iter::successors(Some(flags.clone()), |array| {
                    array.data_type().is_nested().then(|| unnest(array).1)
                });
                let flags = nested.last()?;
                (!flags.as_primitive::<UInt8Type>().values().contains(&0))
                    .then_some(!flags.is_empty())
            }
        };
        let lacking =
            parsed.absences.iter().filter_map(|(column, absence)| Some((*column, total(absence)?)));
        table.note_lacking(&lacking.collect());
    }

    /// For each column that the user expects and that whole files have lacked, its name and a note.
    pub(crate) fn absence_notes(&self) -> Vec<(String, String)> {
        let mut lacking: std::collections::BTreeMap<usize, Vec<&str>> = Default::default();
        for table in &self.tables {
            let columns = lock(&table.never_had).clone().into_iter().flatten();
            columns.filter(|(_, has_rows)| *has_rows).for_each(|(column, _)| {
                lacking.entry(column).or_default().push(&table.input.file.name)
            });
        }
        let (options, fields) = (&self.options, self.fields().collect::<Vec<_>>());
        let note = |(column, files): (usize, Vec<&str>)| {
            let name = match fields.get(column) {
                Some(Some((name, _))) => name.clone(),
                Some(None) => {
                    self.details().iter().find(|detail| detail.positions == column)?.path.clone()
                }
                None => self.outputs[column].name.clone(),
            };
            let is_declared =
                options.steps.extracts() || options.fields.iter().any(|field| field.name == name);
            // Other files of a table have it, so it may be misspelt in this one.
            let is_surprising = self.tables.iter().any(|table| !table.lacking.is_empty())
                && !options.missing_columns_null
                && options.absent.is_none();
            let more = if files.len() > 1 {
                format!(" and {} more", files.len() - 1)
            } else {
                String::new()
            };
            let note = format!(
                "{}{more}: no record has {}, so stored values of it are left alone",
                files[0],
                Quoted(&name)
            );
            (is_declared || is_surprising).then_some((name, note))
        };
        lacking.into_iter().filter_map(note).collect()
    }
}
