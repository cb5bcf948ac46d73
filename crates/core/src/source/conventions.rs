//! Holds each column of a file to one decimal mark, one order of day and month, and one currency.

use std::sync::Arc;

use crate::value::Convention;
use crate::{ErrorKind, LocatedError, Origins, Quoted, RowError, SourceFile, reason};

/// The first cell of a batch's column that shows a convention.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct FormatEvidence {
    /// The number of the column.
    pub slot: usize,
    /// What the cell shows.
    pub convention: Convention,
    /// The cell, ready to be blamed.
    pub error: RowError,
}

/// What the columns of the current file have shown so far.
#[derive(Debug, Default)]
pub struct Conventions {
    file: Option<Arc<SourceFile>>,
    seen: Vec<(FormatEvidence, u64)>,
}

impl Conventions {
    /// Takes the next batch of the input. A cell that contradicts an earlier one is a fatal
    /// error, since cells such as `1.200` may then have been misread.
    ///
    /// # Errors
    ///
    /// Returns that cell's error, with its place.
    pub fn check(
        &mut self,
        origins: &Origins,
        mut evidence: Vec<FormatEvidence>,
    ) -> Result<(), LocatedError> {
        if !self.file.as_ref().is_some_and(|file| Arc::ptr_eq(file, &origins.file)) {
            *self = Self { file: Some(origins.file.clone()), seen: Vec::new() };
        }
        evidence.sort_by_key(|sighting| sighting.error.row);
        for sighting in evidence {
            let mut known = self.seen.iter().filter(|(seen, _)| seen.slot == sighting.slot);
            if let Some((earlier, line)) =
                known.clone().find(|(seen, _)| seen.convention.contradicts(sighting.convention))
            {
                let (attribute, advice) = sighting.convention.remedy();
                let cause = reason!(
                    "it {}, but {} on line {line} {}",
                    sighting.convention.habit(),
                    Quoted(earlier.error.value.as_deref().unwrap_or_default()),
                    earlier.convention.habit(),
                );

                let reason = ErrorKind::BadFile.because(cause).set(attribute, advice);
                return Err(RowError { reason, ..sighting.error }.fatal().locate(origins));
            }
            if !known.any(|(seen, _)| seen.convention == sighting.convention) {
                let line = sighting.error.line_in(origins);
                self.seen.push((sighting, line));
            }
        }
        Ok(())
    }
}
