//! The files of a `RECORD_ADAPTER` as a source.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::{Schema, SchemaRef};
use siftload_core::Batch;
use siftload_core::source::{PendingBatch, PendingBatches, RecordSource, SourceSchema};
use siftload_extract::{ExtractError, InputFile, Source, SourceOptions};

use crate::feed::then;
use crate::records::{BagOptions, BagReader};

/// Finds an adapter's files and the properties in them.
pub(crate) fn open(mut options: SourceOptions, bags: &BagOptions) -> Result<Source, ExtractError> {
    // Forge finds a packed file by the name that it had before.
    let literal = options.base.join(&options.from);
    let packed = literal.with_added_extension("gz");
    options.only = (!literal.exists() && packed.exists()).then(|| vec![packed]);
    let files = match siftload_extract::find(&options) {
        Err(ExtractError::Io { source, .. })
            if options.may_be_empty && source.kind() == ErrorKind::NotFound =>
        {
            Vec::new()
        }
        found => found?,
    };
    let open = |file| BagReader::open(file, &options, bags, &Arc::default());
    let (mut spellings, mut headers) = (HashMap::new(), HashMap::new());
    for file in &files {
        let mut reader = open(file)?;
        if !reader.is_plain(&mut spellings)? {
            break;
        }
        headers.insert(file.file.name.clone(), reader.header().to_vec());
    }
    if !files.is_empty() && headers.len() == files.len() {
        let csv = Source::open(options.clone())?;
        return if bags.keeps_empty {
            Source::as_given(Arc::new(Delimited { csv, headers }), options)
        } else {
            Ok(csv)
        };
    }
    let (mut columns, mut has_records) = (Vec::new(), false);
    for file in &files {
        has_records |= open(file)?.discover(&mut columns)?;
    }
    if !has_records && !options.may_be_empty {
        return Err(ExtractError::file(
            &files[0].file,
            r#"it has no records; REQUIRE_DATA="FALSE" allows that"#,
        ));
    }
    let (schema, bytes_read) = (Schema::new(columns).into(), Arc::default());
    let adapter =
        Adapter { files, options: options.clone(), bags: bags.clone(), schema, bytes_read };
    Source::as_given(Arc::new(adapter), options)
}

/// Files of any layout.
struct Adapter {
    files: Vec<InputFile>,
    options: SourceOptions,
    bags: BagOptions,
    schema: SchemaRef,
    bytes_read: Arc<AtomicU64>,
}

impl RecordSource for Adapter {
    fn describe(&self) -> SourceSchema {
        self.schema.clone().into()
    }

    fn read(&self, rows: usize) -> PendingBatches<'_> {
        let (mut files, mut reader) = (self.files.iter(), None::<BagReader>);
        let mut next = move || loop {
            let batch = reader.as_mut().map(|reader| reader.batch(self.schema.fields(), rows));
            match (batch.transpose()?.flatten(), &mut files) {
                (Some(batch), _) => return Ok(Some(Box::new(|| Ok(batch.into())) as PendingBatch)),
                (None, files) => {
                    let Some(file) = files.next() else { return Ok(None) };
                    reader =
                        Some(BagReader::open(file, &self.options, &self.bags, &self.bytes_read)?);
                }
            }
        };
        Box::new(std::iter::from_fn(move || next().transpose()))
    }

    fn progress(&self) -> (u64, u64) {
        (self.bytes_read.load(Ordering::Relaxed), self.files.iter().map(|file| file.size).sum())
    }

    fn closing_notes(&self) -> Vec<String> {
        let note = format!("{}: there is no such file, so it gave no records", self.options.from);
        self.files.is_empty().then_some(note).into_iter().collect()
    }
}

/// Files that the far quicker reader of CSV can read, and in which an empty cell is a value.
struct Delimited {
    csv: Source,
    /// The names of the columns of each file.
    headers: HashMap<String, Vec<String>>,
}

impl RecordSource for Delimited {
    fn describe(&self) -> SourceSchema {
        self.csv.describe()
    }

    fn read(&self, rows: usize) -> PendingBatches<'_> {
        then(self.csv.read(rows), |mut batch: Batch| {
            let header = &self.headers[&batch.origins().file.name];
            for (slot, field) in self.csv.schema().fields().iter().enumerate() {
                let texts = batch.columns()[slot].as_string::<i32>();
                if arrow::array::Array::null_count(texts) > 0 && header.contains(field.name()) {
                    batch.set_column(
                        slot,
                        Arc::new(StringArray::new(
                            texts.offsets().clone(),
                            texts.values().clone(),
                            None,
                        )),
                    );
                }
            }
            Ok(batch)
        })
    }

    fn progress(&self) -> (u64, u64) {
        self.csv.progress()
    }

    fn closing_notes(&self) -> Vec<String> {
        self.csv.notes().chain(self.csv.closing_notes()).collect()
    }
}
