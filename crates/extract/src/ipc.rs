//! Arrow IPC files and streams as input.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamReader};
use siftload_core::parquet::guarded;
use siftload_core::source::{PendingBatches, RecordSource, SourceSchema, in_slices};

use crate::{ExtractError, InputFile};

const FILE_START: &[u8; 6] = b"ARROW1";
const STREAM_END: [u8; 8] = [0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];

pub(crate) struct IpcFile {
    input: InputFile,
    schema: SchemaRef,
}

fn checked<T>(
    input: &InputFile,
    read: impl FnOnce() -> Result<T, ArrowError>,
) -> Result<T, ExtractError> {
    guarded(|| read().map_err(|error| error.to_string()), |_| "it is damaged".into()).map_err(
        |cause| {
            ExtractError::file(&input.file, format!("it is not readable as Arrow IPC ({cause})"))
        },
    )
}

fn reader(input: &InputFile) -> Result<Box<dyn RecordBatchReader + Send>, ExtractError> {
    let mut file = BufReader::new(input.seekable()?);
    let (mut start, mut end) = ([0; 6], [0; 8]);
    let ends = file
        .read_exact(&mut start)
        .and_then(|()| file.seek(SeekFrom::End(-8)))
        .and_then(|_| file.read_exact(&mut end));
    // A writer that dies between two batches leaves a stream that looks whole but for this.
    if ends.is_err() || (start != *FILE_START && end != STREAM_END) {
        return Err(ExtractError::file(
            &input.file,
            "it is cut short, or not Arrow IPC: it lacks the mark that ends a stream",
        ));
    }
    checked(input, || {
        file.rewind()?;
        Ok(match start == *FILE_START {
            true => Box::new(FileReader::try_new(file, None)?) as Box<dyn RecordBatchReader + Send>,
            false => {
                let mut stream = StreamReader::try_new(file, None)?;
                let schema = stream.schema();
                let next = move || {
                    stream.next().or_else(|| {
                        let is_followed =
                            stream.get_mut().fill_buf().is_ok_and(|rest| !rest.is_empty());
                        is_followed.then(|| {
                            Err(ArrowError::IpcError("another stream follows the first".into()))
                        })
                    })
                };
                Box::new(RecordBatchIterator::new(std::iter::from_fn(next), schema))
            }
        })
    })
}

impl IpcFile {
    pub fn open(input: &InputFile) -> Result<Self, ExtractError> {
        Ok(Self { input: input.clone(), schema: reader(input)?.schema() })
    }

    fn batches(&self) -> impl Iterator<Item = Result<RecordBatch, ExtractError>> {
        let mut opened = None;
        let mut next = move || {
            let reader = match &mut opened {
                Some(reader) => reader,
                none => none.insert(reader(&self.input)?),
            };
            checked(&self.input, || reader.next().transpose())
        };
        std::iter::from_fn(move || next().transpose())
    }
}

impl RecordSource for IpcFile {
    fn describe(&self) -> SourceSchema {
        self.schema.clone().into()
    }

    fn read(&self, rows: usize) -> PendingBatches<'_> {
        in_slices(self.batches(), &self.input.file, rows)
    }
}
