//! The columns of records that are read without steps.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use siftload_core::{Location, Quoted, Reason, names, reason};

use super::select::TreeView;
use super::{NodeKind, Path, PathNames, Syntax, TreeReader, local};
use crate::ExtractError;
use crate::files::InputFile;
use crate::limits::MAX_COLUMNS;
use crate::steps::{UnitList, WholeUnit};

/// The names of the members, elements and attributes of all units, in order of first appearance,
/// and the first unit that could not be read.
pub(crate) fn members(
    input: &InputFile,
    options: &crate::SourceOptions,
    each: &Path,
    read: &PathNames,
) -> Result<(Vec<FieldRef>, Option<ExtractError>), ExtractError> {
    let mut reader = TreeReader::open(input, options, each, read, &Arc::default())?;
    let (mut columns, mut places, mut has_more) = (Vec::<FieldRef>::new(), HashMap::new(), true);
    // For each column, the last unit that had it, and how that spelled it.
    let (mut last_seen, mut number) = (Vec::<(u64, NodeKind, String)>::new(), 0);
    let mut first_flaw = None;
    while has_more {
        let mut units = UnitList::default();
        has_more = reader.fill(&mut units)?;
        for unit in &units.items {
            let failed = |reason: Reason| {
                ExtractError::at(
                    Location { file: input.file.clone(), line: unit.line(unit.root) },
                    reason,
                )
            };
            if let Some(flaw) = &unit.flaw {
                first_flaw.get_or_insert_with(|| failed(flaw.to_string().into()));
                continue;
            }
            let view = unit.view();
            if !matches!(view.kind(unit.root), NodeKind::Object | NodeKind::Element)
                || view.children(unit.root).any(|id| {
                    view.kind(id) == NodeKind::Text
                        && view.text(id).is_ok_and(|text| !text.trim().is_empty())
                })
            {
                return Err(failed(Reason::from("the record is not made of named values").set(
                    "each",
                    r#"set each="…" to records that are, or use <extract> with paths"#,
                )));
            }
            number += 1;
            for (name, kind) in view.children(unit.root).flat_map(|id| columns_of(&view, id)) {
                let name = &*name;
                let place = places.get(name).copied().unwrap_or_else(|| {
                    let place =
                        *places.entry(names::key(read.unaliased(name))).or_insert(columns.len());
                    *places.entry(name.to_owned()).or_insert(place)
                });
                let Some((last, last_kind, spelling)) = last_seen.get_mut(place) else {
                    columns.push(Field::new(read.unaliased(name), DataType::Utf8, true).into());
                    last_seen.push((number, kind, name.into()));
                    continue;
                };
                if *last == number && (*last_kind != kind || spelling != name) {
                    return Err(failed(
                        format!(
                            "two of its values would be named {}; use <extract> with paths",
                            Quoted(name)
                        )
                        .into(),
                    ));
                }
                (*last, *last_kind) = (number, kind);
                name.clone_into(spelling);
            }
            if columns.len() > MAX_COLUMNS {
                return Err(failed(
                    reason!("the records have more names than the limit of {MAX_COLUMNS}")
                        .set("each", r#"check each="…""#),
                ));
            }
        }
    }
    Ok((columns, first_flaw))
}

/// A node's name, and those of any attributes that its text would leave out.
fn columns_of<'a>(view: &TreeView<'a>, id: u32) -> impl Iterator<Item = (Cow<'a, str>, NodeKind)> {
    let name = if view.syntax == Syntax::Xml { local(view.name(id)) } else { view.name(id) };
    let node_kind = match view.kind(id) {
        NodeKind::Text => None,
        NodeKind::Attribute => Some(NodeKind::Attribute),
        _ => Some(NodeKind::Element),
    };
    let is_leaf = view.children(id).all(|child| view.kind(child) != NodeKind::Element);
    let attributes = view.children(id).filter(move |&child| {
        is_leaf && view.kind(child) == NodeKind::Attribute && !view.name(child).starts_with("xsi:")
    });
    let attributes = attributes
        .map(move |child| (format!("{name}_{}", local(view.name(child))).into(), NodeKind::Text));
    node_kind.map(|kind| (name.into(), kind)).into_iter().chain(attributes)
}
