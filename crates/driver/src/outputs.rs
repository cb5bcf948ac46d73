//! The files that a run writes besides its tables.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use siftload_dimensions::{IdSpace, Journal};
use siftload_loader::{Address, LoadError, Session, SessionOptions};

use crate::Event;
use crate::error::{Error, Result};
use crate::prepare::Project;

impl Project {
    /// Locks the files and the tables, unless the run is dry. They are published in this order.
    pub fn begin(&self, files: &[PathBuf], tables: &[&Address]) -> Result<Session> {
        let observer = self.settings.observer.clone();
        let options = SessionOptions {
            dry_run: self.settings.dry_run,
            samples: self.samples,
            memory: self.settings.memory,
            folder: self.state.clone(),
            disk: self.settings.disk.clone(),
            waiting: Arc::new(move |target| observer(Event::Waiting(target))),
        };
        Ok(Session::begin(
            &Vec::from_iter(self.counter_path().into_iter().chain(files.iter().cloned())),
            tables,
            options,
        )?)
    }

    /// Adds the shared counter of ids, if there is one and it has moved.
    pub fn save_counter(&self, session: &Session) -> Result<()> {
        let saved = self.counter_path().zip(self.ids.as_ref().and_then(IdSpace::to_save));
        saved.map_or(Ok(()), |(path, text)| {
            write(session, &path, |file| file.write_all(text.as_bytes()))
        })
    }
}

/// Creates, fills and adds a file.
pub(crate) fn write(
    session: &Session,
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let mut file = io::BufWriter::new(session.create(path)?);
    let output = fill(&mut file).and_then(|()| Ok(file.into_inner()?));
    let output = output.map_err(|error| match error.kind() {
        io::ErrorKind::InvalidData => LoadError::Data(error.to_string()),
        _ => error.into(),
    });
    Ok(session.add(output.map_err(Error::writing(path.display()))?)?)
}

/// Adds a dimension's state, if it has changed.
pub(crate) fn save(session: &Session, path: &Path, journal: &Journal) -> Result<()> {
    if journal.is_changed() {
        write(session, path, |file| write!(file, "{journal}"))
    } else {
        Ok(())
    }
}
