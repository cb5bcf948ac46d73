//! Compacts a table: its small files, and those with deleted rows, become a few full ones.

use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use parquet::basic::Compression as Codec;
use siftload_core::{flow, names};

use super::commit::Commit;
use super::file::DataFile;
use super::partition::{Partition, Partitioning};
use super::schema;
use super::upkeep::lock;
use super::writer::DataWriter;
use crate::error::Result;
use crate::parquet::{RowGroup, RowGroupSlice, RowGroups};
use crate::{Compression, SessionOptions};

/// What [`optimize`] did, or in a dry run would do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Optimized {
    /// The new version, unless there was nothing to do or the run was dry.
    pub version: Option<u64>,
    /// The data files that were written again.
    pub files_removed: usize,
    /// Those that have taken their place. A dry run does not know.
    pub files_added: usize,
}

/// Makes a new version of a Delta table with the same rows, in fewer files and without deletion
/// vectors. The old files stay until a [`vacuum`](super::vacuum).
///
/// # Errors
///
/// Fails if the table cannot be locked, read or written, or needs features that the loader lacks.
pub fn optimize(folder: &Path, options: SessionOptions) -> Result<Optimized> {
    let (session, log) = lock(folder, options)?;
    let (table, file_bytes, mut files) =
        (log.existing()?.schema(), log.file_bytes(), log.partitioned_files()?);
    files.retain(|(_, file)| file.vector.is_some() || file.size < file_bytes / 2);
    let gains = |files: &&[(Partition, DataFile)]| files.len() > 1 || files[0].1.vector.is_some();
    let chosen: Vec<_> = files.chunk_by(|a, b| a.0 == b.0).filter(gains).flatten().collect();
    let mut done = Optimized { files_removed: chosen.len(), ..Optimized::default() };
    let Some((_, first)) = chosen.first().filter(|_| !session.is_dry()) else { return Ok(done) };

    let codec = log
        .open_file(0, first)?
        .slices()
        .first()
        .and_then(|slice| Some(slice.metadata().columns().first()?.compression()));
    let compression = match codec {
        Some(Codec::ZSTD(_)) => Compression::Zstd,
        Some(Codec::UNCOMPRESSED) => Compression::None,
        _ => Compression::Snappy,
    };
    let fields = table
        .fields()
        .map(|field| Ok(schema::column(field)?.field()))
        .collect::<Result<Vec<Field>>>()?;
    let columns = log
        .partition_columns()
        .iter()
        .filter_map(|name| fields.iter().position(|field| names::same(field.name(), name)))
        .collect();
    let partitioning = Arc::new(Partitioning::new(&Schema::new(fields), columns, compression)?);
    let (place, encoder) = (session.place(folder)?, &partitioning.encoder);
    let mut output =
        DataWriter::new(&log.disk, place.folder_stage()?, String::new(), partitioning.clone());

    // Each partition ends in an item with no slice.
    let opened = log.open_files(chosen.iter().map(|(_, file)| (0, file)).collect()).enumerate();
    let slices = opened.flat_map(|(number, file)| {
        let (partition, _) = chosen[number];
        let end = chosen.get(number + 1).is_none_or(|(next, _)| next != partition).then_some(None);
        file.map_or_else(
            |error| vec![Err(error)],
            |file| {
                file.slices()
                    .into_iter()
                    .map(Some)
                    .chain(end)
                    .map(|slice| Ok((partition, slice)))
                    .collect()
            },
        )
    });
    let stored: Vec<&Field> = encoder.schema.fields().iter().map(AsRef::as_ref).collect();
    let read = |(partition, slice): (_, Option<RowGroupSlice>)| {
        Ok((partition, slice.map(|slice| slice.read_live(&stored)).transpose()?))
    };
    let mut groups = RowGroups::default();
    let gather = |(partition, batches): (_, Option<Vec<_>>)| {
        let mut full = Vec::from_iter(batches.is_none().then(|| groups.finish()).flatten());
        for (_, columns) in batches.into_iter().flatten() {
            full.extend(groups.push(RecordBatch::try_new(encoder.schema.clone(), columns)?)?);
        }
        Ok(Some((partition, full)))
    };
    let encode = |(partition, full): (_, Vec<RowGroup>)| {
        Ok((
            partition,
            full.into_iter().map(|group| encoder.encode(group)).collect::<Result<Vec<_>, _>>()?,
        ))
    };
    let write = flow::last(|(partition, encoded): (_, Vec<_>)| {
        encoded.into_iter().try_for_each(|group| {
            if output.append(partition, group)? >= file_bytes { output.close() } else { Ok(()) }
        })
    });
    flow::run(
        slices,
        rayon::current_num_threads() + 1,
        flow::parallel(read, flow::ordered(gather, flow::parallel(encode, write))),
    )?;
    output.finish()?.iter().try_for_each(|name| place.adopt(name.as_ref()))?;

    done.files_added = output.added.len();
    let commit = Commit {
        operation: "optimize",
        metrics: vec![
            ("numRemovedFiles", done.files_removed as u64),
            ("numAddedFiles", done.files_added as u64),
        ],
        added: output.added,
        removed: chosen.iter().map(|(_, file)| file).collect(),
        schema: table.as_ref().clone(),
        partition_columns: log.partition_columns().into(),
        properties: log.metadata()["configuration"].take(),
    };
    done.version = Some(log.stage(commit, place)?);
    session.commit().map(|_| done)
}
