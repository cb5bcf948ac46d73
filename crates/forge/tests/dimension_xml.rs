//! Forge's dimension XML, written and read again.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use siftload_core::source::SourceBatch;
use siftload_core::{SourceFile, Unit};
use siftload_dimensions::{
    Dimension, DimensionError, DimensionFormat, DimensionOptions, Journal, TableReader,
};
use siftload_forge::DimensionXml;

fn file() -> Arc<SourceFile> {
    Arc::new(SourceFile { name: "d".into(), unit: Unit::Line })
}

fn read(mut xml: &[u8]) -> Result<Dimension, DimensionError> {
    let (values, _) = DimensionXml.read(&mut xml, file(), DimensionOptions::new("D"))?;
    Ok(values.open(Journal::new("D"))?.0)
}

#[test]
fn a_dimension_goes_out_and_comes_back() {
    let columns = [
        ("id", [Some("1"), Some("2")]),
        ("name", [Some("R&D <lab>"), Some("Small")]),
        ("parent_id", [None, Some("1")]),
        ("synonyms", [Some("Lab|Research"), None]),
        ("min", [None, Some("0")]),
        ("below", [None, Some("9.5")]),
        ("note", [Some("\"x\""), None]),
    ];
    let rows = RecordBatch::try_from_iter(
        columns.map(|(name, cells)| (name, Arc::new(StringArray::from_iter(cells)) as ArrayRef)),
    )
    .unwrap();
    let mut reader =
        TableReader::new(DimensionOptions::new("D"), &rows.schema(), (0..columns.len()).collect())
            .unwrap();
    reader.read(&SourceBatch::from_arrow(&rows, &file(), 2).unwrap().batch).unwrap();
    let (dimension, _) = reader.finish().unwrap().0.open(Journal::new("D")).unwrap();

    let mut xml = Vec::new();
    DimensionXml.write(&dimension, &mut xml).unwrap();
    let again = read(&xml).unwrap();
    let listed: Vec<String> =
        again.values().map(|value| format!("{}={}", again.id(value), again.path(value))).collect();
    assert_eq!(listed, ["1=R&D <lab>", "2=R&D <lab> > Small"]);
    assert!(again.spellings().eq(dimension.spellings()) && again.export().eq(dimension.export()));
    assert_eq!(again.intervals(), dimension.intervals());
    assert!(read(&xml[..xml.len() / 2]).is_err());
}

#[test]
fn an_external_entity_is_refused() {
    let xml = br#"<!DOCTYPE DIMENSIONS [<!ENTITY x SYSTEM "secret">]><DIMENSIONS>&x;</DIMENSIONS>"#;
    assert!(read(xml).unwrap_err().to_string().contains("entity"));
}
