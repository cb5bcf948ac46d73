//! The commit that makes a table's next version.

use std::io::Write;
use std::path::Path;

use delta_kernel::schema::StructType;
use serde_json::{Value, json};

use super::features;
use super::file::DataFile;
use super::log::{DeltaSnapshot, LOG_FOLDER};
use crate::error::Result;
use crate::session::{StagingTarget, micros_now};

const WRITER: &str = concat!("siftload/", env!("CARGO_PKG_VERSION"));

/// What a commit does.
pub(super) struct Commit<'a> {
    pub operation: &'a str,
    pub metrics: Vec<(&'a str, u64)>,
    pub added: Vec<DataFile>,
    pub removed: Vec<&'a DataFile>,
    pub schema: StructType,
    pub partition_columns: Vec<String>,
    /// The table's properties afterwards.
    pub properties: Value,
}

impl DeltaSnapshot {
    /// Stages the next version, after the data files that it adds. Returns its number.
    pub fn stage(&self, commit: Commit, place: StagingTarget) -> Result<u64> {
        // The kernel can neither set a property nor replace a schema, and writes to no table whose
        // version merely allows a feature that it lacks.
        let now = micros_now() / 1000;
        let mut actions = vec![self.commit_info(&commit, now)?];
        let described = |file: &DataFile, mut action: Value| {
            (action["path"], action["partitionValues"], action["size"]) =
                (json!(file.name), json!(file.partition), json!(file.size));
            action["dataChange"] = (commit.operation != "optimize").into();
            file.vector.iter().for_each(|vector| action["deletionVector"] = json!(vector));
            action
        };
        let removal = json!({ "deletionTimestamp": now, "extendedFileMetadata": true });
        actions.extend(
            commit.removed.iter().map(|file| json!({ "remove": described(file, removal.clone()) })),
        );
        let mut metadata = self.metadata();
        if metadata.is_null() {
            metadata = json!({
                "id": uuid::Uuid::new_v4().to_string(),
                "format": { "provider": "parquet", "options": {} },
                "createdTime": now,
            });
        }
        if self.snapshot.as_ref().is_none_or(|old| *old.schema() != commit.schema) {
            metadata["schemaString"] = json!(commit.schema).to_string().into();
        }
        let protocol = features::protocol_for(self.protocol(), &commit.schema, &commit.properties);
        (metadata["configuration"], metadata["partitionColumns"]) =
            (commit.properties, json!(commit.partition_columns));
        actions.extend((protocol != self.protocol()).then(|| json!({ "protocol": protocol })));
        actions.extend((metadata != self.metadata()).then(|| json!({ "metaData": metadata })));
        let addition = |file: &DataFile| {
            described(file, json!({ "modificationTime": now, "stats": file.stats }))
        };
        actions.extend(commit.added.iter().map(|file| json!({ "add": addition(file) })));
        let version = self.version().map_or(0, |last| last + 1);
        let mut file = place.stage()?;
        file.write_all(
            actions.iter().map(|action| format!("{action}\n")).collect::<String>().as_bytes(),
        )?;
        place
            .transaction()?
            .create(file, Path::new(LOG_FOLDER).join(format!("{version:020}.json")))?;
        Ok(version)
    }

    /// A commit's first action.
    fn commit_info(&self, commit: &Commit, now: i64) -> Result<Value> {
        let operation = match commit.operation {
            _ if self.snapshot.is_none() => "CREATE TABLE",
            "restore" => "RESTORE",
            "optimize" => "OPTIMIZE",
            "replace" | "append" => "WRITE",
            _ => "MERGE",
        };
        let metrics =
            commit.metrics.iter().map(|(name, count)| (name.to_string(), json!(count.to_string())));
        let mut info = json!({
            "timestamp": now,
            "operation": operation,
            "operationParameters": { "load": commit.operation },
            "operationMetrics": Value::Object(metrics.collect()),
            "engineInfo": WRITER,
        });
        let last = self
            .snapshot
            .as_ref()
            .map(|snapshot| snapshot.get_in_commit_timestamp(self.engine.as_ref()));
        if let Some(last) = last.transpose()?.flatten() {
            info["inCommitTimestamp"] = now.max(last + 1).into();
        }
        Ok(json!({ "commitInfo": info }))
    }
}
