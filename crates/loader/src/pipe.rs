//! Pipes as targets. The rows wait in a temporary file until the commit, so that no reader sees an id
//! that is not saved, or half of a run that fails.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Seek, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use siftload_core::flow::lock;
use siftload_core::pipe;

use crate::custom::PendingCommit;
use crate::error::{Result, mismatch};
use crate::memo::SavedMemo;
use crate::merge::KeyFilter;
use crate::plan::LoadPlan;
use crate::table::{
    EncodedRows, RowEncoder, RowEncoding, StoredSchema, StoredTable, Updates, foreign_package,
};
use crate::{Counts, Encoder, LineWriter, ParquetFile, PipeFormat, RowGroup};

pub(crate) struct PipeTable<'s> {
    format: PipeFormat,
    stored: StoredSchema,
    encoding: RowEncoding,
    out: Option<Output>,
    guarded: u64,
    pending: &'s Mutex<Vec<PendingCommit>>,
}

enum Output {
    Lines(File),
    Parquet(Box<ParquetFile<File>>),
    Arrow(Box<StreamWriter<BufWriter<File>>>),
}

impl<'s> PipeTable<'s> {
    pub fn new(format: PipeFormat, pending: &'s Mutex<Vec<PendingCommit>>) -> Self {
        let stored = StoredSchema { is_empty: true, ..StoredSchema::default() };
        Self { format, stored, encoding: RowEncoding::Rows, out: None, guarded: 0, pending }
    }
}

/// A reader that leaves early, as `head` does, is nobody's fault.
fn send(mut rows: File, to: &Path) -> io::Result<()> {
    rows.rewind()?;
    let sent = if pipe::is_standard(to) {
        let mut out = io::stdout().lock();
        io::copy(&mut rows, &mut out).and_then(|_| out.flush())
    } else {
        io::copy(&mut rows, &mut File::options().write(true).open(to)?).map(drop)
    };
    sent.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

impl StoredTable for PipeTable<'_> {
    fn stored(&self) -> &StoredSchema {
        &self.stored
    }

    fn memo(&mut self) -> Result<SavedMemo> {
        Ok(SavedMemo::Bytes(Bytes::new()))
    }

    fn packing(&mut self, plan: &LoadPlan) -> Result<RowEncoding> {
        self.encoding = match self.format {
            PipeFormat::Lines(format) => {
                RowEncoding::Lines(LineWriter::for_load(format, &plan.options))
            }
            PipeFormat::Parquet => RowEncoding::Parquet(Arc::new(Encoder::new(
                plan.schema.clone(),
                plan.options.compression,
            )?)),
            PipeFormat::Arrow => RowEncoding::Rows,
        };
        Ok(self.encoding.clone())
    }

    fn guarded(&self) -> u64 {
        self.guarded
    }

    fn count(&mut self) -> Result<u64> {
        Ok(0)
    }

    fn fetch(
        &mut self,
        _: &LoadPlan,
        _: &KeyFilter,
        _: &(dyn Fn(RecordBatch) -> Result<()> + Sync),
    ) -> Result<()> {
        mismatch("a pipe keeps no rows")
    }

    fn start(&mut self, plan: &LoadPlan, _: Updates, few: Option<RowGroup>) -> Result<()> {
        let mut file = tempfile::tempfile()?;
        self.out = Some(match &self.encoding {
            RowEncoding::Lines(writer) => {
                file.write_all(writer.start(&plan.schema).as_bytes())?;
                Output::Lines(file)
            }
            RowEncoding::Parquet(encoder) => {
                Output::Parquet(ParquetFile::new(file, encoder)?.into())
            }
            _ => Output::Arrow(StreamWriter::try_new_buffered(file, &plan.schema)?.into()),
        });
        few.map_or(Ok(()), |few| self.append(plan, RowEncoder(self.encoding.clone()).pack(few)?.0))
    }

    fn append(&mut self, _: &LoadPlan, rows: EncodedRows) -> Result<()> {
        match (rows, &mut self.out) {
            (EncodedRows::Lines((lines, guarded)), Some(Output::Lines(file))) => {
                self.guarded += guarded;
                Ok(file.write_all(&lines)?)
            }
            (EncodedRows::Parquet(group), Some(Output::Parquet(file))) => Ok(file.append(group)?),
            (EncodedRows::Rows(batches), Some(Output::Arrow(stream))) => {
                Ok(batches.iter().try_for_each(|batch| stream.write(batch))?)
            }
            _ => Err(foreign_package()),
        }
    }

    fn finish(
        &mut self,
        plan: &LoadPlan,
        _: &Counts,
        _: Option<String>,
        _: Option<Bytes>,
    ) -> Result<()> {
        let file = match self.out.take().ok_or_else(foreign_package)? {
            Output::Lines(file) => file,
            Output::Parquet(file) => file.finish([])?,
            Output::Arrow(stream) => {
                stream.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)?
            }
        };
        let to = plan.to().path().ok_or_else(foreign_package)?.to_owned();
        lock(self.pending).push((plan.to().to_string(), Box::new(move || send(file, &to))));
        Ok(())
    }
}
