//! The features of Delta Lake that a table may have, if it is to be written.

use delta_kernel::schema::StructType;
use serde_json::{Value, json};

use super::log::DeltaSnapshot;
use crate::error::{LoadError, Result};

/// Those that the old writer versions stand for, each with the first that has it.
const BY_VERSION: [(u64, &str); 7] = [
    (2, "appendOnly"),
    (2, "invariants"),
    (3, "checkConstraints"),
    (4, "changeDataFeed"),
    (4, "generatedColumns"),
    (5, "columnMapping"),
    (6, "identityColumns"),
];

/// These, like those above, ask nothing more of us unless they are in use.
const HARMLESS: [&str; 8] = [
    "deletionVectors",
    "domainMetadata",
    "inCommitTimestamp",
    NO_ZONE,
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
];

const NO_ZONE: &str = "timestampNtz";
/// The property that allows deletion vectors.
pub(super) const VECTORS: &str = "delta.enableDeletionVectors";

/// Refuses a table that we could not write to as its other writers and readers expect.
pub(super) fn check_writable(log: &DeltaSnapshot) -> Result<()> {
    let Some(snapshot) = &log.snapshot else { return Ok(()) };
    let (metadata, protocol) = (log.metadata(), log.protocol());
    let (properties, schema) =
        (&metadata["configuration"], metadata["schemaString"].as_str().unwrap_or_default());
    let is = |property: &str, values: &[&str]| {
        properties[property]
            .as_str()
            .is_some_and(|text| values.contains(&text.to_lowercase().as_str()))
    };
    let in_use = [
        ("column mapping (columnMapping)", is("delta.columnMapping.mode", &["name", "id"])),
        ("the change data feed (changeDataFeed)", is("delta.enableChangeDataFeed", &["true"])),
        (
            "check constraints (checkConstraints)",
            snapshot
                .metadata_configuration()
                .keys()
                .any(|name| name.starts_with("delta.constraints.")),
        ),
        (
            "generated columns (generatedColumns)",
            schema.contains(r#""delta.generationExpression""#),
        ),
        ("identity columns (identityColumns)", schema.contains(r#""delta.identity."#)),
        ("column invariants (invariants)", schema.contains(r#""delta.invariants""#)),
        ("variant columns (variantType)", has_type(schema, "variant")),
    ];
    let listed =
        protocol["writerFeatures"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let unknown = listed.filter(|name| {
        !HARMLESS.contains(name) && BY_VERSION.iter().all(|(_, known)| known != name)
    });
    let refused: Vec<&str> = in_use
        .iter()
        .filter(|(_, is_used)| *is_used)
        .map(|(name, _)| *name)
        .chain(unknown)
        .collect();
    if !refused.is_empty() {
        return Err(LoadError::Table(format!(
            "it uses {}, which siftload does not write",
            refused.join(" and ")
        )));
    }
    match protocol["minWriterVersion"].as_u64() {
        Some(..=7) => Ok(()),
        _ => Err(LoadError::Table("its writer version is later than siftload knows".into())),
    }
}

fn has_type(schema: &str, name: &str) -> bool {
    ["\"type", "Type"].iter().any(|member| schema.contains(&format!("{member}\":\"{name}\"")))
}

/// The least protocol that has all of the `old`, if there is one, and what the schema and the
/// properties need.
pub(super) fn protocol_for(old: Value, schema: &StructType, properties: &Value) -> Value {
    let protocol =
        if old.is_null() { json!({ "minReaderVersion": 1, "minWriterVersion": 2 }) } else { old };
    let needs = [
        (NO_ZONE, has_type(&json!(schema).to_string(), "timestamp_ntz")),
        ("deletionVectors", properties[VECTORS] == "true"),
    ];
    needs
        .into_iter()
        .filter(|(_, is_needed)| *is_needed)
        .fold(protocol, |protocol, (feature, _)| with_feature(protocol, feature))
}

fn with_feature(mut protocol: Value, feature: &str) -> Value {
    if protocol["readerFeatures"].as_array().is_some_and(|values| values.contains(&json!(feature)))
    {
        return protocol;
    }
    let version = |side: &str| protocol[format!("min{side}Version")].as_u64().unwrap_or(0);
    let for_readers: Vec<_> =
        (version("Reader") == 2).then_some(json!("columnMapping")).into_iter().collect();
    let for_writers = BY_VERSION
        .iter()
        .filter(|(first, _)| *first <= version("Writer"))
        .map(|(_, name)| json!(name));
    for (list, implied) in
        [("readerFeatures", for_readers), ("writerFeatures", for_writers.collect())]
    {
        let listed = protocol[list].as_array().cloned().unwrap_or(implied);
        protocol[list] = listed.into_iter().chain([json!(feature)]).collect();
    }
    (protocol["minReaderVersion"], protocol["minWriterVersion"]) = (json!(3), json!(7));
    protocol
}
