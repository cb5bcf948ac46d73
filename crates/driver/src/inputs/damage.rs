//! Finds the files that cannot be read to their end, so that a run can go on without them.
//!
//! By the time such a fault shows, the file's first records have gone to the tables and the
//! dimensions. So the run is given up, each file is tried on its own, and the run starts again.

use std::collections::HashMap;
use std::path::PathBuf;

use rayon::prelude::*;
use siftload_core::{LocatedError, Location, RowError, SourceFile, Unit};
use siftload_extract::{Conventions, ExtractError, Parsed, Source, SourceOptions};

use super::{InputFile, Inputs};
use crate::Settings;
use crate::error::{Error, Result};

/// The files that a run leaves out whole, each with its fault. One of line 0 has no place.
pub(crate) type SetAside = HashMap<PathBuf, LocatedError>;

impl Inputs {
    /// The files to set aside after an error. There are none if that would not help: if the
    /// pipeline does not allow it, or the fault lies elsewhere, or no new file would be left.
    pub fn damaged(&self, error: &Error, settings: &Settings) -> Result<SetAside> {
        let is_of_file = match error {
            Error::Extract(error) => {
                matches!(error, ExtractError::File { .. } | ExtractError::At(_))
            }
            Error::Row(row) => row.error.fatal,
            _ => false,
        };
        let new: Vec<&InputFile> = self.files.iter().filter(|file| file.is_new).collect();
        // A file that is still arriving looks damaged too.
        let check_unchanged = || {
            new.iter().filter(|_| is_of_file).try_for_each(|file| file.version.check(&file.path))
        };
        if !is_of_file || !self.may_set_aside || !self.set_aside.is_empty() {
            return check_unchanged().map(|()| SetAside::new());
        }
        let faults = new.par_iter().filter_map(|file| {
            let fault = settings.disk.go_on().ok().and_then(|()| self.fault_of(file))?;
            Some((file.path.clone(), fault))
        });
        let faults: Vec<_> = faults.collect();
        let faults: SetAside = faults.into_iter().rev().collect();
        check_unchanged()?;
        Ok(if new.iter().all(|file| faults.contains_key(&file.path)) {
            SetAside::new()
        } else {
            faults
        })
    }

    fn fault_of(&self, file: &InputFile) -> Option<LocatedError> {
        let options = SourceOptions {
            only: Some(vec![file.path.clone()]),
            ..self.sources[file.source].options.clone()
        };
        let reason = match read_through(options).err()? {
            ExtractError::At(located) => return Some(located),
            ExtractError::File { reason, .. } => reason,
            error @ ExtractError::Steps(_) => error.to_string(),
            _ => return None,
        };
        let file = SourceFile { name: file.path.display().to_string(), unit: Unit::Line }.into();
        Some(LocatedError {
            location: Location { file, line: 0 },
            error: RowError::new(0, reason).into(),
        })
    }
}

fn read_through(options: SourceOptions) -> Result<(), ExtractError> {
    let (source, mut conventions) = (Source::open(options)?, Conventions::default());
    for chunk in source.chunks(Settings::BATCH_ROWS) {
        let Parsed { batch, sightings, .. } = chunk?.parse()?;
        let fatal = batch.errors().iter().find(|error| error.fatal);
        fatal.map_or(Ok(()), |error| Err(error.locate(batch.origins())))?;
        conventions.check(batch.origins(), sightings)?;
    }
    Ok(())
}
