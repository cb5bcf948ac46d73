//! Deletion vectors: the numbers of the rows of a data file that no longer count.

use std::io::Write;

use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use delta_kernel::actions::deletion_vector_writer::{
    KernelDeletionVector, StreamingDeletionVectorWriter,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::file::DataFile;
use super::log::DeltaSnapshot;
use super::writer::DataWriter;
use crate::error::{LoadError, Result};

/// The ids of our files start with these bytes, by which a vacuum knows those of a killed run.
const OWN_ID: [u8; 4] = *b"sift";
pub(super) const OWN_PREFIX: &str = "deletion_vector_73696674-";

/// Where one is, as the log says it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DeletionVector {
    pub storage_type: String,
    pub path_or_inline_dv: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<i32>,
    pub size_in_bytes: i32,
    pub cardinality: i64,
}

impl DeletionVector {
    fn descriptor(&self) -> Result<DeletionVectorDescriptor> {
        let Self { storage_type, path_or_inline_dv, offset, size_in_bytes, cardinality } = self;
        Ok(DeletionVectorDescriptor::try_new(
            storage_type.parse()?,
            path_or_inline_dv,
            *offset,
            *size_in_bytes,
            *cardinality,
        )?)
    }

    /// The name of its file, spelled as those of data files are, unless it is in the log itself.
    pub fn file(&self, log: &DeltaSnapshot) -> Result<Option<String>> {
        let url = self.descriptor()?.absolute_path(&log.root)?;
        Ok(url
            .map(|url| url.as_str().strip_prefix(log.root.as_str()).unwrap_or(url.as_str()).into()))
    }

    /// The deleted rows, in order.
    pub fn read(&self, log: &DeltaSnapshot) -> Result<Vec<u64>> {
        let rows = self.descriptor()?.row_indexes(log.engine.storage_handler(), &log.root)?;
        let is_whole = rows.len() as i64 == self.cardinality;
        is_whole.then_some(rows).ok_or_else(|| {
            LoadError::Table("a deletion vector does not have its stated size".into())
        })
    }
}

/// A data file, the number of all its rows, and those that are deleted from now on.
pub(super) type Marked<'a> = (&'a DataFile, u64, KernelDeletionVector);

/// Writes the vectors of some data files as one file, and adds those data files anew.
pub(super) fn write(marked: Vec<Marked>, output: &mut DataWriter) -> Result<()> {
    if marked.is_empty() {
        return Ok(());
    }
    let (mut id, mut bytes) = (Uuid::new_v4().into_bytes(), Vec::new());
    id[..OWN_ID.len()].copy_from_slice(&OWN_ID);
    let mut writer = StreamingDeletionVectorWriter::new(&mut bytes);
    for (file, rows, deleted) in marked {
        let written = writer.write_deletion_vector(deleted)?;
        let vector = DeletionVector {
            storage_type: "u".into(),
            path_or_inline_dv: z85::encode(id),
            offset: Some(written.offset),
            size_in_bytes: written.size_in_bytes,
            cardinality: written.cardinality,
        };
        let stats = file.stats.as_deref().and_then(|stats| serde_json::from_str(stats).ok());
        // The bounds are kept as they are spelled, since a decimal must not pass through a float.
        let mut stats: std::collections::BTreeMap<String, Box<serde_json::value::RawValue>> =
            stats.unwrap_or_default();
        for (name, value) in [("numRecords", json!(rows)), ("tightBounds", Value::Bool(false))] {
            stats.insert(
                name.into(),
                serde_json::value::to_raw_value(&value).map_err(std::io::Error::from)?,
            );
        }
        let stats = serde_json::to_string(&stats).ok();
        output.added.push(DataFile { stats, vector: Some(vector), ..file.clone() });
    }
    let name = format!("deletion_vector_{}.bin", Uuid::from_bytes(id));
    let mut file = output.stage(&name)?;
    file.write_all(&bytes)?;
    output.keep(name, file)
}
