//! The common case in one call.

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::Field;
use arrow::error::ArrowError;
use siftload_core::{Quoted, absence, plain};

use crate::error::{LoadError, Result};
use crate::{LoadOptions, Report, Session, SessionOptions};

/// Loads all the rows of a reader into a table, and commits them.
///
/// # Errors
///
/// If any row is refused, this fails with [`LoadError::Refused`], which lists them, and nothing is
/// written. [`Load::resolve_all`](crate::Load::resolve_all) can go on without them. It also fails if
/// the reader does, if the table does not suit the options, or if no rows would replace a table
/// without [`allow_empty`](LoadOptions::allow_empty). So does an update with a null that may be
/// [absent](absence::MARK), unless nulls are ignored.
pub fn load(rows: impl RecordBatchReader, options: &LoadOptions) -> Result<Report> {
    load_with(rows, options, SessionOptions::default())
}

/// Does the same as [`load`] in a session with other options.
///
/// # Errors
///
/// Fails as that does.
pub fn load_with(
    rows: impl RecordBatchReader,
    options: &LoadOptions,
    session: SessionOptions,
) -> Result<Report> {
    let session = Session::begin(&[], &options.addresses().collect::<Vec<_>>(), session)?;
    let load = session.load(options.clone(), plain::schema(&rows.schema()).into())?;
    // The table stays tied to the ids and the files that pipelines have given it.
    let stamp = load.stamp().filter(|_| !options.clears()).map(String::from);
    let (schema, updates) =
        (rows.schema(), options.updates() && !options.clears() && !load.is_empty());
    let may_clear = |field: &Field| {
        let ignores = options.own_ignore(field.name()).unwrap_or(&options.ignore).nulls;
        updates && !ignores && field.metadata().get(absence::MARK).is_some()
    };
    let checked = |batch: RecordBatch| {
        let mut columns = schema.fields().iter().zip(batch.columns());
        match columns.find(|(field, values)| may_clear(field) && values.logical_null_count() > 0) {
            Some((field, _)) => Err(ArrowError::InvalidArgumentError(format!(
                "a null in {} may be a value that its record does not have; keep the stored one with `ignore_nulls`, or clear it by reading with `Absent::Null`",
                Quoted(field.name())
            ))),
            None => plain::batch(&batch),
        }
    };
    let (resolved, refused) = load.resolve_all(rows.map(|batch| checked(batch?)))?;
    if !refused.is_empty() {
        return Err(LoadError::Refused(refused));
    } else if resolved.only_clears() && !options.allow_empty {
        let reason = "there are no rows; allow_empty lets the table be emptied".into();
        return Err(LoadError::Guard { code: "no-rows", file: None, reason });
    }
    let mut report = resolved.stage(stamp)?;
    report.notes.extend(session.commit()?);
    Ok(report)
}

#[test]
fn a_null_that_may_be_absent_clears_nothing() {
    use arrow::array::{Int64Array, RecordBatchIterator};
    use arrow::datatypes::{DataType, Schema};

    let folder = tempfile::tempdir().unwrap();
    let mut fields = ["id", "qty"].map(|name| Field::new(name, DataType::Int64, true));
    fields[1].metadata_mut().insert(absence::MARK, "true");
    let schema = std::sync::Arc::new(Schema::new(fields.to_vec()));
    let to = crate::Address::parse("t.parquet", folder.path()).unwrap();
    let options =
        LoadOptions { key: vec!["id".into()], ..LoadOptions::new(to, crate::Mode::AutoCorrect) };
    let send = |qty: Option<i64>| {
        let columns =
            [Some(1), qty].map(|value| std::sync::Arc::new(Int64Array::from(vec![value])) as _);
        load(
            RecordBatchIterator::new(
                [RecordBatch::try_new(schema.clone(), columns.into())],
                schema.clone(),
            ),
            &options,
        )
    };
    send(Some(5)).unwrap();
    assert!(send(None).unwrap_err().to_string().contains("a null in \"qty\""));
}
