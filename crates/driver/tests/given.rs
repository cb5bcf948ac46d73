//! Pipelines whose records and tables a program gives.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, DictionaryArray, RecordBatch, RecordBatchIterator, StringArray, StructArray,
};
use arrow::datatypes::Int8Type;
use siftload::source::MemorySource;
use siftload::{Error, Fault, Pipeline, Settings, Summary};
use siftload_loader::{Address, LoadOptions, Mode};

fn texts(names: &[&str]) -> RecordBatch {
    let column = || Arc::new(StringArray::from(vec!["x"])) as ArrayRef;
    RecordBatch::try_from_iter(names.iter().map(|name| (name, column()))).unwrap()
}

/// The first batch has the schema.
fn run(folder: &Path, load: &str, batches: Vec<RecordBatch>) -> Result<Summary, Error> {
    let settings =
        Settings::default().input("feed", MemorySource::new("feed", batches[0].schema(), batches));
    let text = format!(r#"<pipeline><source input="feed"/><load {load}/></pipeline>"#);
    Pipeline::from_text(&text, folder.join("p.xml"), settings)?.run()
}

#[test]
fn a_batch_with_other_columns_than_its_schema_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let options =
        LoadOptions::new(Address::parse("t.parquet", folder.path()).unwrap(), Mode::Append);
    for other in [&["v", "k"][..], &["k"], &["k", "v", "w"]] {
        let batches = vec![texts(&["k", "v"]), texts(other)];
        let error =
            run(folder.path(), r#"to="t.parquet" mode="append""#, batches.clone()).unwrap_err();
        assert!(error.to_string().contains("a batch does not have the column"), "{error}");
        let reader = RecordBatchIterator::new(batches.iter().cloned().map(Ok), batches[0].schema());
        let error = siftload_loader::load(reader, &options).unwrap_err();
        assert!(error.to_string().contains("a batch does not have the column"), "{error}");
    }
    assert!(!folder.path().join("t.parquet").exists());
}

#[test]
fn two_columns_of_one_name_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let error =
        run(folder.path(), r#"to="t.csv" mode="append""#, vec![texts(&["v", "V"])]).unwrap_err();
    assert!(error.to_string().contains(r#"two columns are named "V""#), "{error}");
}

#[test]
fn a_dictionary_in_a_struct_may_outgrow_its_keys_over_the_nights() {
    let folder = tempfile::tempdir().unwrap();
    for night in 0..3 {
        let keys: Vec<String> = (0..100).map(|row| format!("{night}-{row}")).collect();
        let packed: DictionaryArray<Int8Type> = keys.iter().map(String::as_str).collect();
        let nested = StructArray::try_from(vec![("a", Arc::new(packed) as ArrayRef)]).unwrap();
        let columns =
            [("k", Arc::new(StringArray::from(keys)) as ArrayRef), ("v", Arc::new(nested))];
        let load = r#"to="t.parquet" mode="auto-correct" key="k""#;
        let summary = run(folder.path(), load, vec![RecordBatch::try_from_iter(columns).unwrap()]);
        assert_eq!(summary.unwrap().loads[0].report.counts.inserted, 100);
    }
}

#[test]
fn an_output_that_is_not_given_is_an_error_of_the_pipeline() {
    let folder = tempfile::tempdir().unwrap();
    let error = run(folder.path(), r#"output="o" mode="append""#, vec![texts(&["v"])]).unwrap_err();
    assert!(
        error.fault() == Fault::Pipeline
            && error.to_string().contains(r#"no output "o" was given"#),
        "{error}"
    );
}
