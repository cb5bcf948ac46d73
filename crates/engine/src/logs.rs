//! The logs of values that did not match.

use std::collections::HashSet;
use std::io::{BufWriter, Write};

use siftload_core::{Location, Quoted};
use siftload_dsl::plan::Log;
use siftload_loader::{Session, StagedOutput};
use siftload_matcher::Miss;

use crate::error::{Error, Result};
use crate::{Event, Settings};

pub(crate) struct OpenLog<'a> {
    log: &'a Log,
    file: Option<BufWriter<StagedOutput>>,
    written: HashSet<String>,
}

impl<'a> OpenLog<'a> {
    pub fn new(log: &'a Log, session: &Session) -> Result<Self> {
        let file = log.to.as_ref().map(|path| session.create(path)).transpose()?;
        Ok(Self { log, file: file.map(BufWriter::new), written: HashSet::new() })
    }

    pub fn write(
        &mut self,
        at: Location,
        field: &str,
        miss: Miss,
        dimension: &str,
        settings: &Settings,
    ) -> Result<()> {
        let verdict =
            format!("value {:#}: {} in dimension {dimension}", Quoted(miss.text), miss.reason);
        if self.log.unique && !self.written.insert(verdict.clone()) {
            return Ok(());
        }
        let line = format!("{at}, field {}, {verdict}", Quoted(field));
        match self.file.as_mut().zip(self.log.to.as_ref()) {
            Some((file, path)) => {
                writeln!(file, "{line}").map_err(Error::writing(path.display()))?
            }
            None => (settings.observer)(Event::Log(&line)),
        }
        Ok(())
    }

    pub fn finish(self, session: &Session) -> Result<()> {
        let Some((file, path)) = self.file.zip(self.log.to.as_ref()) else { return Ok(()) };
        let file = file
            .into_inner()
            .map_err(|error| Error::writing(path.display())(error.into_error()))?;
        Ok(session.add(file)?)
    }
}
