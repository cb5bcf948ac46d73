//! An [`Error`] as data, for programs. It serialises to the `error` of the command's `--json`.

use std::path::Path;

use serde::Serialize;
use siftload_commit::CommitError;
use siftload_core::LocatedError;
use siftload_extract::ExtractError;
use siftload_loader::LoadError;
use siftload_state::StateError;

use crate::Error;

/// Why a run stopped.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// Its kind, in a word that stays the same in later versions.
    pub code: &'static str,
    /// If a record has stopped the run, the code that it would have among the rejects.
    pub row_code: Option<&'static str>,
    /// For people. Its wording may change.
    pub message: String,
    /// The file, line, field and table, as far as they are known.
    pub place: FailurePlace,
}

/// As much as is known of where a fault is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct FailurePlace {
    /// An input, the pipeline or a state file.
    pub file: Option<String>,
    /// The line, row or page in that, from 1.
    pub line: Option<u64>,
    /// The field at fault.
    pub field: Option<String>,
    /// The table that was being loaded.
    pub table: Option<String>,
}

impl Failure {
    /// Returns a failure that has no place.
    pub fn new(code: &'static str, message: String) -> Self {
        Self { code, row_code: None, message, place: FailurePlace::default() }
    }
}

impl FailurePlace {
    fn file(name: impl ToString) -> Self {
        Self { file: Some(name.to_string()), ..Self::default() }
    }

    fn path(path: &Path) -> Self {
        Self::file(path.display())
    }

    fn row(row: &LocatedError) -> Self {
        let line = Some(row.location.line).filter(|&line| line > 0);
        Self { line, field: row.error.field.clone(), ..Self::file(&row.location.file.name) }
    }
}

fn of_load(error: &LoadError) -> (&'static str, FailurePlace) {
    let code = match error {
        LoadError::Guard { code, file, .. } => {
            return (code, FailurePlace { file: file.clone(), ..FailurePlace::default() });
        }
        LoadError::Mismatch(_) => "table-mismatch",
        LoadError::Commit(
            CommitError::Unfinished { .. }
            | CommitError::InDoubt { .. }
            | CommitError::Overtaken { .. },
        )
        | LoadError::Target { .. } => "commit-unfinished",
        _ if error.is_about_data() => "table-refused",
        _ => "table-failed",
    };
    (code, FailurePlace::default())
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        let (code, place) = match error {
            Error::Pipeline(found) => {
                let (file, line) = found.first_error();
                (
                    "pipeline",
                    FailurePlace { line: line.map(|line| line as u64), ..FailurePlace::file(file) },
                )
            }

            Error::Extract(ExtractError::Io { file, .. }) => {
                ("unreadable-file", FailurePlace::file(file))
            }
            Error::Extract(
                ExtractError::File { file, .. } | ExtractError::UnknownFormat { file },
            ) => ("bad-file", FailurePlace::file(file)),
            Error::Extract(ExtractError::At(row)) => ("bad-file", FailurePlace::row(row)),
            Error::Extract(ExtractError::Steps(_) | ExtractError::InDeltaTable { .. }) => {
                ("pipeline", FailurePlace::default())
            }
            Error::State(StateError::InputChanged(path)) => {
                ("input-changed", FailurePlace::path(path))
            }
            Error::Row(row) => ("bad-record", FailurePlace::row(row)),
            Error::BatchTooLarge { first, .. } => (
                "bad-record",
                FailurePlace { line: Some(first.line), ..FailurePlace::file(&first.file.name) },
            ),
            Error::TooManyRejects { first, .. } => ("max-rejects", FailurePlace::row(first)),
            Error::NoneKept { first, .. } => ("none-kept", FailurePlace::row(first)),
            Error::Empty { table, first, .. } => (
                "no-rows",
                FailurePlace {
                    table: Some(table.clone()),
                    ..first.as_ref().map(FailurePlace::row).unwrap_or_default()
                },
            ),
            Error::PastLimit { step, outcome, delivery, .. } => {
                let place = FailurePlace {
                    file: delivery.clone(),
                    field: Some(step.field.clone()),
                    ..FailurePlace::default()
                };
                (if *outcome == "unmatched" { "max-unmatched" } else { "max-generated" }, place)
            }
            Error::Table { table, source, .. } => {
                let (code, place) = of_load(source);
                (code, FailurePlace { table: Some(table.clone()), ..place })
            }
            Error::Commit(source) => of_load(source),
            Error::Unpublished => ("commit-unfinished", FailurePlace::default()),
            Error::State(StateError::LoadedFiles(_)) => ("loaded-files", FailurePlace::default()),
            Error::State(StateError::Damaged { path, .. }) => ("state", FailurePlace::path(path)),
            Error::State(StateError::ForeignIds { table, state, .. }) => (
                "foreign-ids",
                FailurePlace { table: Some(table.clone()), ..FailurePlace::path(state) },
            ),
            Error::Dimension(_) | Error::Match(_) => ("dimension", FailurePlace::default()),
            Error::Cluster(_) | Error::Diverged => ("cluster", FailurePlace::default()),
            Error::Interrupted => ("interrupted", FailurePlace::default()),
            Error::Arrow(_) | Error::Threads(_) | Error::Extract(_) | Error::State(_) => {
                ("internal", FailurePlace::default())
            }
        };
        let row_code =
            if let Error::Row(row) = error { Some(row.error.reason.kind.code()) } else { None };
        Self { code, row_code, message: error.to_string(), place }
    }
}
