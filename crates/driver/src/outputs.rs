//! The files that a run writes, under one transaction. In a dry run there is none.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use siftload_commit::{StagedFile, Transaction};
use siftload_dimensions::Journal;
use siftload_loader::{Compression, Encoder, ParquetFile, RowGroups};

use crate::error::{Error, Result};
use crate::{Event, Settings};

pub(crate) struct Outputs {
    transaction: Option<Transaction>,
    paths: Vec<PathBuf>,
}

/// The new content of one output.
pub(crate) struct Output(Option<StagedFile>);

impl Outputs {
    /// Locks the files. They are published in this order.
    pub fn begin(paths: Vec<PathBuf>, settings: &Settings) -> Result<Self> {
        let waiting = |path: &Path| (settings.observer)(Event::Waiting(path));
        let transaction = (!settings.dry_run)
            .then(|| Transaction::begin(&paths, settings.disk.clone(), &waiting))
            .transpose()?;
        Ok(Self { transaction, paths })
    }

    pub fn create(&self, path: &Path) -> Result<Output> {
        let Some(transaction) = &self.transaction else { return Ok(Output(None)) };
        let number = self.paths.iter().position(|locked| locked == path);
        Ok(Output(Some(transaction.stage(
            number.ok_or_else(|| Error::writing(path)(io::Error::other("it is not locked")))?,
        )?)))
    }

    pub fn add(&mut self, output: Output) -> Result<()> {
        self.transaction
            .as_mut()
            .zip(output.0)
            .map_or(Ok(()), |(transaction, file)| Ok(transaction.add(file)?))
    }

    /// Creates, fills and adds a file.
    pub fn write(
        &mut self,
        path: &Path,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let mut file = io::BufWriter::new(self.create(path)?);
        let output =
            fill(&mut file).and_then(|()| Ok(file.into_inner()?)).map_err(Error::writing(path))?;
        self.add(output)
    }

    /// Adds a dimension's state, if it has changed.
    pub fn save(&mut self, path: &Path, journal: &Journal) -> Result<()> {
        if journal.is_changed() {
            self.write(path, |file| write!(file, "{journal}"))
        } else {
            Ok(())
        }
    }

    pub fn commit(self) -> Result<()> {
        Ok(self.transaction.map_or(Ok(()), Transaction::commit)?)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.as_mut().map_or(Ok(bytes.len()), |file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A Parquet file that is being written. A run lends each of its three parts to another stage.
pub(crate) struct Table {
    pub path: PathBuf,
    pub groups: RowGroups,
    pub encoder: Encoder,
    pub file: ParquetFile<Output>,
}

impl Table {
    pub fn create(
        outputs: &Outputs,
        path: &Path,
        schema: SchemaRef,
        compression: Compression,
    ) -> Result<Self> {
        let encoder = Encoder::new(schema, compression).map_err(Error::writing(path))?;
        let file =
            ParquetFile::new(outputs.create(path)?, &encoder).map_err(Error::writing(path))?;
        Ok(Self { path: path.into(), groups: RowGroups::default(), encoder, file })
    }

    /// Writes any further rows and the footer, and adds the file to the transaction.
    pub fn finish(
        self,
        rows: impl IntoIterator<Item = RecordBatch>,
        footer: Option<(String, String)>,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let Self { path, mut groups, encoder, mut file } = self;
        let write = || {
            for batch in rows.into_iter().map(Some).chain([None]) {
                let full = match batch {
                    Some(batch) => groups.push(batch)?,
                    None => groups.finish(),
                };
                full.map_or(Ok(()), |group| file.append(encoder.encode(group)?))?;
            }
            file.finish(footer)
        };
        outputs.add(write().map_err(Error::writing(&path))?)
    }
}
