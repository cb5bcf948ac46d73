//! `dim rename`, `dim move`, `dim merge` and `dim undo`.

use siftload::Store;
use siftload_core::Quoted;
use siftload_dimensions::{DecisionKind, Edit};
use siftload_matcher::Matcher;

use crate::ToolError;
use crate::reference::{self, describe};

/// What to do with a value.
#[derive(Debug, Clone, Copy)]
pub enum ValueChange<'a> {
    /// Give it this name.
    Rename(&'a str),
    /// Put it under this value, or at the top.
    Move(Option<&'a str>),
    /// Make it part of this value.
    Merge(&'a str),
}

/// Makes a change in the store, which the caller then saves. Returns what it did, in words.
///
/// # Errors
///
/// Fails if a name is not that of a dimension or a value, or if the request cannot be carried out.
pub fn edit(
    store: &mut Store,
    dimension: &str,
    value: &str,
    change: ValueChange,
) -> Result<String, ToolError> {
    let number = reference::dimension(store, dimension).map_err(ToolError::Request)?;
    let (dimension, ledger) = &mut store.dimensions[number];
    let matcher = Matcher::new(dimension.clone());
    let find = |text| reference::value(&matcher, text).map_err(ToolError::Request);
    let value = find(value)?;
    let edit = match change {
        ValueChange::Rename(name) => Edit::Rename(value, name.trim()),
        ValueChange::Move(parent) => Edit::Move(value, parent.map(find).transpose()?),
        ValueChange::Merge(into) => Edit::Merge(value, find(into)?),
    };
    let before = describe(dimension, value);
    ledger.edit(dimension, edit).map_err(|error| ToolError::Request(error.to_string()))?;
    Ok(format!("{before} is now {}", describe(dimension, dimension.survivor(value))))
}

/// Takes back the latest decision on a text in the store, which the caller then saves. Returns what
/// it did, in words.
///
/// # Errors
///
/// Fails if there is no such dimension, or no such decision.
pub fn undo(
    store: &mut Store,
    dimension: &str,
    text: &str,
    scope: Option<&str>,
) -> Result<String, ToolError> {
    let number = reference::dimension(store, dimension).map_err(ToolError::Request)?;
    let (dimension, ledger) = &mut store.dimensions[number];
    let undone = ledger
        .undo(dimension, text.trim(), scope)
        .map_err(|error| ToolError::Request(error.to_string()))?;
    let scope =
        undone.scope.as_ref().map(|scope| format!(" for {}", Quoted(scope))).unwrap_or_default();
    let rest = if undone.kind == DecisionKind::Kept {
        "; it stays a generated value, and comes up for review again"
    } else {
        ""
    };
    Ok(format!(
        "taken back: {}{scope}, {}{rest}",
        Quoted(&undone.text),
        crate::decided::in_words(&undone, dimension)
    ))
}
