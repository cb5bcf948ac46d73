//! A source of your own: this one takes lines of `name=number`. The pipeline is a string.
//!
//! Run it with `cargo run --example custom_source`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use siftload::source::{
    ExtractError, PendingBatch, PendingBatches, RecordSource, RowError, SourceBatch, SourceFile,
    SourceSchema, Unit,
};
use siftload::{ErrorKind, Pipeline, Settings};

struct Readings {
    file: Arc<SourceFile>,
    lines: Vec<&'static str>,
}

fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        Field::new("sensor", DataType::Utf8, true),
        Field::new("value", DataType::Int64, true),
    ]))
}

impl Readings {
    /// This is the slow part, so it runs on any thread.
    fn parse(&self, lines: &[&str], first_line: u64) -> Result<SourceBatch, ExtractError> {
        let (sensors, texts): (Vec<&str>, Vec<&str>) =
            lines.iter().map(|line| line.split_once('=').unwrap_or((line, ""))).unzip();
        let values: Vec<Option<i64>> = texts.iter().map(|text| text.parse().ok()).collect();
        let columns: Vec<ArrayRef> =
            vec![Arc::new(StringArray::from(sensors)), Arc::new(Int64Array::from(values.clone()))];
        let mut records = SourceBatch::from_arrow(
            &RecordBatch::try_new(schema(), columns)?,
            &self.file,
            first_line,
        )?;
        // A bad record stays in its batch, so that the pipeline can list it among its rejects.
        let bad = (0..lines.len()).filter(|&row| values[row].is_none());
        records.batch.reject(bad.map(|row| {
            RowError::in_field(
                row,
                "value",
                texts[row],
                ErrorKind::BadValue.because("it is not a number"),
            )
        }));
        Ok(records)
    }
}

impl RecordSource for Readings {
    fn describe(&self) -> SourceSchema {
        schema().into()
    }

    fn read(&self, rows: usize) -> PendingBatches<'_> {
        let batches = self.lines.chunks(rows).zip((1..).step_by(rows));
        Box::new(batches.map(move |(lines, first_line)| {
            Ok(Box::new(move || self.parse(lines, first_line)) as PendingBatch)
        }))
    }
}

const PIPELINE: &str = r#"
<pipeline>
  <dimension name="Sensor" first-id="1"/>
  <rejects to="rejects.csv"/>
  <source input="readings"/>
  <match field="sensor" dimension="Sensor" unmatched="generate"/>
  <load to="readings.csv" mode="replace"/>
</pipeline>"#;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let file = Arc::new(SourceFile { name: "logger".into(), unit: Unit::Line });
    let settings = Settings::default().input(
        "readings",
        Readings { file, lines: vec!["Hall=21", "Roof=?", "HALL=22", "Roof=9"] },
    );

    let summary =
        Pipeline::from_text(PIPELINE, folder.path().join("readings.xml"), settings)?.run()?;

    let table = std::fs::read_to_string(folder.path().join("readings.csv"))?;
    println!("{} read, {} rejected\n{table}", summary.read, summary.rejected);
    assert_eq!(table, "sensor,value,sensor_id\nHall,21,1\nHALL,22,1\nRoof,9,2\n");
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}
