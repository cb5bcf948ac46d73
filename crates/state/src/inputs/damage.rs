//! Finds the files that cannot be read to their end, so that a run can go on without them.
//!
//! By the time such a fault shows, the file's first records have gone to the tables and the
//! dimensions. So the run is given up, each file is tried on its own, and the run starts again.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use rayon::prelude::*;
use siftload_core::source::BATCH_ROWS;
use siftload_core::{ErrorKind, LocatedError, Location, RowError, SourceFile, Unit};
use siftload_extract::{Conventions, ExtractError, ParsedChunk, Source, SourceOptions};

use super::{Inputs, ListedFile};
use crate::error::Result;

/// The files that a run leaves out whole, each with its fault. One of line 0 has no place.
pub type DamagedFiles = HashMap<PathBuf, LocatedError>;

impl Inputs {
    /// The files to set aside after an error. There are none if that would not help: if the
    /// pipeline does not allow it, or the fault lies elsewhere, or no new file would be left.
    /// `is_of_file` says whether the error was one that puts a whole file in doubt.
    ///
    /// # Errors
    ///
    /// Fails if a file has changed meanwhile, as one does that is still arriving.
    pub fn damaged(&self, is_of_file: bool) -> Result<DamagedFiles> {
        let new: Vec<&ListedFile> = self.files.iter().filter(|file| file.is_new).collect();
        // A file that is still arriving looks damaged too.
        let check_unchanged = || {
            new.iter().filter(|_| is_of_file).try_for_each(|file| file.version.check(&file.path))
        };
        if !is_of_file || !self.may_set_aside || !self.set_aside.is_empty() {
            return check_unchanged().map(|()| DamagedFiles::new());
        }
        let tried = new
            .par_iter()
            .map(|file| self.disk.cancel.check().ok().and_then(|()| self.fault_of(file)));
        let tried: Vec<_> = tried.collect();
        // Where no file has a column that the pipeline uses, that is no fault.
        let with_sound: HashSet<usize> = new
            .iter()
            .zip(&tried)
            .filter(|(_, fault)| fault.is_none())
            .map(|(file, _)| file.source)
            .collect();
        let faults = new.iter().zip(tried).rev().filter_map(|(file, tried)| {
            let (fault, is_stranger) = tried?;
            (!is_stranger || with_sound.contains(&file.source)).then(|| (file.path.clone(), fault))
        });
        let faults: DamagedFiles = faults.collect();
        check_unchanged()?;
        Ok(if new.iter().all(|file| faults.contains_key(&file.path)) {
            DamagedFiles::new()
        } else {
            faults
        })
    }

    /// Also says whether it is only that the file is a [stranger](Source::stranger).
    fn fault_of(&self, file: &ListedFile) -> Option<(LocatedError, bool)> {
        let options = SourceOptions {
            only: Some(vec![file.path.clone()]),
            ..self.sources[file.source].options.clone()
        };
        let (error, is_stranger) = match read_through(options) {
            Ok(source) => (source.stranger()?, true),
            Err(error) => (error, false),
        };
        let reason = match error {
            ExtractError::At(located) => return Some((located, false)),
            ExtractError::File { reason, .. } => reason,
            error @ ExtractError::Steps(_) => ErrorKind::BadFile.because(error.to_string()),
            _ => return None,
        };
        let file = SourceFile { name: file.path.display().to_string(), unit: Unit::Line }.into();
        let (location, error) = (Location { file, line: 0 }, RowError::new(0, reason).into());
        Some((LocatedError { location, error }, is_stranger))
    }
}

fn read_through(options: SourceOptions) -> Result<Source, ExtractError> {
    let (source, mut conventions) = (Source::open(options)?, Conventions::default());
    for chunk in source.chunks(BATCH_ROWS) {
        let ParsedChunk { batch, evidence, .. } = chunk?.parse()?;
        let fatal = batch.errors().iter().find(|error| error.fatal);
        fatal.map_or(Ok(()), |error| Err(error.locate(batch.origins())))?;
        conventions.check(batch.origins(), evidence)?;
    }
    Ok(source)
}
