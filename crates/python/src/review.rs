//! The review sheet, and decisions on it. Their results are JSON.

use std::path::PathBuf;

use pyo3::prelude::*;
use serde_json::json;
use siftload::{Encoding, Settings, Store};
use siftload_core::flow::on_threads;
use siftload_tools::{AppliedSheet, Review, ReviewRow, Sheet};

use crate::errors::Stop;
use crate::request::Request;

#[pyfunction]
pub fn review(
    request: Request,
    to: Option<PathBuf>,
    shown: Vec<String>,
    decided: bool,
) -> PyResult<String> {
    request.run(move |document, settings| {
        let (disk, threads) = (settings.disk.clone(), settings.threads);
        on_threads(threads, || {
            let review = match decided {
                true => Review::decided(&Store::open(&document.path, settings.dry_run(true))?)?,
                false => {
                    Review::of(document.open(Settings { reload: true, shown, ..settings })?)?
                }
            };
            to.map_or(Ok(()), |to| review.save(&to, disk))?;
            let describe = |row: &ReviewRow| {
                let suggestions = row.suggestions.iter().zip(&row.confidences);
                let suggestions = suggestions
                    .map(|(value, confidence)| json!({ "value": value, "confidence": confidence }));
                let shown =
                    review.shown.iter().cloned().zip(row.samples.iter().map(|text| json!(text)));
                json!({
                    "dimension": row.subject.dimension,
                    "value": row.subject.text,
                    "scope": row.subject.scope,
                    "within": row.subject.within,
                    "status": row.subject.status.word(),
                    "count": row.count,
                    "suggestions": suggestions.collect::<Vec<_>>(),
                    "same_as": row.same_as,
                    "field": row.field,
                    "example": row.example.as_ref().map(ToString::to_string),
                    "shown": shown.collect::<serde_json::Map<_, _>>(),
                })
            };
            Ok(json!(review.rows.iter().map(describe).collect::<Vec<_>>()).to_string())
        })
    })
}

#[pyfunction]
pub fn apply(request: Request, sheet: PathBuf, encoding: Option<String>) -> PyResult<String> {
    request.run(move |document, settings| {
        on_threads(settings.threads, || {
            let known = |label: String| Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| Stop::usage("encoding: try windows-1252 or utf-16le"));
            let sheet = Sheet::read(&sheet, encoding.map(known).transpose()?)?;
            let mut store = Store::open(&document.path, settings)?;
            let AppliedSheet { synonyms, values, ignored, unchanged, undecided } = siftload_tools::apply(&sheet, &mut store)?;
            store.save()?;
            let counts = json!({ "synonyms": synonyms, "values": values, "ignored": ignored, "unchanged": unchanged, "undecided": undecided });
            Ok(counts.to_string())
        })
    })
}

#[pyfunction]
pub fn undo(
    request: Request,
    dimension: String,
    text: String,
    scope: Option<String>,
) -> PyResult<String> {
    request.run(move |document, settings| {
        on_threads(settings.threads, || {
            let mut store = Store::open(&document.path, settings)?;
            let done = siftload_tools::undo(&mut store, &dimension, &text, scope.as_deref())?;
            store.save()?;
            Ok(done)
        })
    })
}
