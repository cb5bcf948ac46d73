//! The common case in one call.

use arrow::array::RecordBatchReader;
use siftload_core::plain;

use crate::error::{LoadError, Result};
use crate::{LoadOptions, Report, Session, SessionOptions};

/// Loads all the rows of a reader into a table, and commits them.
///
/// # Errors
///
/// If any row is refused, this fails with [`LoadError::Refused`], which lists them, and nothing is
/// written. [`Load::resolve_all`](crate::Load::resolve_all) can go on without them. It also fails if
/// the reader does, if the table does not suit the options, or if no rows would replace a table
/// without [`allow_empty`](LoadOptions::allow_empty).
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
    let session = Session::begin(&[], &[&options.to], session)?;
    let load = session.load(options.clone(), plain::schema(&rows.schema()).into())?;
    // The table stays tied to the ids and the files that pipelines have given it.
    let stamp = load.stamp().filter(|_| !options.clears()).map(String::from);
    let (resolved, refused) = load.resolve_all(rows.map(|batch| plain::batch(&batch?)))?;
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
