//! Rejected records: their table, and their count by cause.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use siftload_core::{ErrorKind, Origins, RowError};
use siftload_loader::{Address, InputRows, LoadError, Session};

use crate::error::{Error, Result};
use crate::{RejectExample, RejectReason};
use siftload_state::Agenda;

pub(crate) static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let field = |name| {
        Field::new(name, if name == "line" { DataType::Int64 } else { DataType::Utf8 }, true)
    };
    Arc::new(Schema::new(
        ["file", "line", "field", "value", "reason", "raw", "code"].map(field).to_vec(),
    ))
});

pub(crate) fn rows(errors: &[RowError], origins: &Origins) -> Result<InputRows, ArrowError> {
    let text = |cell: &dyn Fn(&RowError) -> Option<String>| {
        Arc::new(errors.iter().map(cell).collect::<StringArray>()) as ArrayRef
    };
    let columns = vec![
        text(&|_| Some(origins.file.name.clone())),
        Arc::new(
            errors
                .iter()
                .map(|error| Some(error.line_in(origins) as i64).filter(|&line| line > 0))
                .collect::<Int64Array>(),
        ),
        text(&|error| error.field.clone()),
        text(&|error| error.value.clone()),
        text(&|error| Some(error.reason.to_string())),
        text(&|error| Some(origins.raw_text(error.row))),
        text(&|error| Some(error.reason.kind.code().into())),
    ];
    RecordBatch::try_new(SCHEMA.clone(), columns).map(InputRows::from)
}

/// Gives `keep` the rows of the last run's rejects whose files this run does not read again.
pub(crate) fn carry_over(
    session: &Session,
    table: &Address,
    agenda: &Agenda,
    keep: &mut dyn FnMut(&InputRows) -> Result<()>,
) -> Result<()> {
    if !table.path().is_some_and(|path| session.disk().exists(path)) {
        return Ok(());
    }
    let (known, read) =
        (agenda.known_names(), agenda.files.iter().map(|file| &*file.name).collect::<HashSet<_>>());
    // The cell has the path as that run reached it, perhaps with a sheet or a spreadsheet's apostrophe.
    let is_read = |cell: &str| {
        let ends = [cell.len()].into_iter().chain(cell.rmatch_indices('#').map(|(at, _)| at));
        let starts =
            [0].into_iter().chain(cell.match_indices(['/', '\\', '\'']).map(|(at, _)| at + 1));
        let mut names =
            starts.flat_map(|start| ends.clone().filter_map(move |end| cell.get(start..end)));
        names.find(|name| known.contains(name)).is_some_and(|name| read.contains(name))
    };
    let stays = |batch: RecordBatch| -> Result<InputRows, LoadError> {
        let column = |field: &Field| match batch.column_by_name(field.name()) {
            Some(column) => Ok(cast(column, field.data_type())?),
            // Version 0.1.0 wrote no code.
            None if field.name() == "code" => {
                Ok(arrow::array::new_null_array(&DataType::Utf8, batch.num_rows()))
            }
            None => {
                Err(LoadError::Table(format!("it has no column {}; move it away", field.name())))
            }
        };
        let columns =
            SCHEMA.fields().iter().map(|field| column(field)).collect::<Result<Vec<_>, _>>()?;
        let kept: BooleanArray = columns[0]
            .as_string::<i32>()
            .iter()
            .map(|cell| Some(!cell.is_some_and(is_read)))
            .collect();
        Ok(filter_record_batch(&RecordBatch::try_new(SCHEMA.clone(), columns)?, &kept)?.into())
    };
    let failed = |source| Error::Table {
        action: "keep the earlier rejects in",
        table: table.to_string(),
        source,
    };
    let mut outcome = Ok(());
    let mut each = |batch| {
        outcome = stays(batch).map_err(failed).and_then(|rows| keep(&rows));
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    session.read(table, &mut each).map_err(failed)?;
    outcome
}

/// Says which table an error is from, since the record still goes to the others.
pub(crate) fn refused_by(table: &Address, error: RowError) -> RowError {
    let mut reason = error.reason.reworded(|cause| format!("{table} refuses it: {cause}"));
    reason.topic = format!("{table} refuses it: {}", reason.topic).into();
    RowError { reason, ..error }
}

/// The rejects so far by their cause, in the order of the first of each.
#[derive(Default)]
pub(crate) struct RejectsByCause {
    /// The fields whose values no example may show.
    unseen: Vec<String>,
    places: HashMap<(Option<String>, ErrorKind, String), usize>,
    all: Vec<RejectReason>,
}

impl RejectsByCause {
    const MOST: usize = 100;
    const EXAMPLES: usize = 3;
    const SHOWN_CHARACTERS: usize = 300;

    pub fn without(unseen: &[String]) -> Self {
        Self { unseen: unseen.into(), ..Self::default() }
    }

    pub fn add(&mut self, error: &RowError, origins: &Origins) {
        let is_unseen = self.unseen.iter().any(|name| {
            error.field.as_ref().is_some_and(|field| siftload_core::names::same(name, field))
        });
        let key = (error.field.clone(), error.reason.kind, error.reason.topic.to_string());
        let is_other = self.all.len() >= Self::MOST && !self.places.contains_key(&key);
        let key = if is_other { (None, key.1, String::new()) } else { key };
        let place = *self.places.entry(key).or_insert_with_key(|(field, kind, topic)| {
            // The cause and its remedies may cite the value.
            let reason = match () {
                () if is_other => "other causes".into(),
                () if is_unseen => topic.replace("{}", "…"),
                () => error.reason.to_string(),
            };
            self.all.push(RejectReason {
                field: field.clone(),
                code: kind.code(),
                reason,
                count: 0,
                examples: Vec::new(),
            });
            self.all.len() - 1
        });
        let (reason, start) = (&mut self.all[place], |text: &str| {
            text.chars().take(Self::SHOWN_CHARACTERS).collect()
        });
        reason.count += 1;
        if reason.examples.len() < Self::EXAMPLES {
            reason.examples.push(RejectExample {
                location: error.locate(origins).location,
                value: error.value.as_deref().filter(|_| !is_unseen).map(start),
                raw: if self.unseen.is_empty() {
                    start(&origins.raw_text(error.row))
                } else {
                    String::new()
                },
            });
        }
    }

    pub fn sorted(&self) -> Vec<RejectReason> {
        let mut all = self.all.clone();
        all.sort_by_key(|reason| std::cmp::Reverse(reason.count));
        all
    }
}
