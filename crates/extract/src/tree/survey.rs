//! What a document holds, for a pipeline or a person that does not say.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use encoding_rs::Encoding;
use siftload_core::{Location, Quoted, names};

use super::document::{Document, Failure, check_depth};
use super::select::View;
use super::{Event, Names, NodeKind, Path, Syntax, TreeReader, local};
use crate::files::InputFile;
use crate::heading::MAX_COLUMNS;
use crate::steps::{Item, Listed};
use crate::{ExtractError, Format};

/// An outline is of this many nodes from the top.
const OUTLINED_NODES: usize = 200_000;
const MAP_MEMBERS: usize = 30;

/// The names of the members, elements and attributes of all units, in order of first appearance.
pub(crate) fn members(
    input: &InputFile,
    options: &crate::SourceOptions,
    each: &Path,
    read: &Names,
) -> Result<Vec<FieldRef>, ExtractError> {
    let mut reader = TreeReader::open(input, options, each, read, &Arc::default())?;
    let (mut columns, mut places, mut has_more) = (Vec::<FieldRef>::new(), HashMap::new(), true);
    // For each column, the last unit that had it, and how that spelled it.
    let (mut last_seen, mut number) = (Vec::<(u64, NodeKind, String)>::new(), 0);
    while has_more {
        let mut units = Listed::default();
        has_more = reader.fill(&mut units)?;
        for unit in units.items.iter().filter(|unit| unit.flaw.is_none()) {
            let view = unit.view();
            let failed = |reason: String| {
                ExtractError::at(
                    Location { file: input.file.clone(), line: unit.line(unit.root) },
                    reason,
                )
            };
            if !matches!(view.kind(unit.root), NodeKind::Object | NodeKind::Element)
                || view.children(unit.root).any(|id| {
                    view.kind(id) == NodeKind::Text
                        && view.text(id).is_ok_and(|text| !text.trim().is_empty())
                })
            {
                return Err(failed(r#"the record is not made of named values; set each="…" to records that are, or use <extract> with paths"#.into()));
            }
            number += 1;
            for (name, kind) in view.children(unit.root).flat_map(|id| columns_of(&view, id)) {
                let name = &*name;
                let place = places.get(name).copied().unwrap_or_else(|| {
                    let place = *places.entry(names::key(name)).or_insert(columns.len());
                    *places.entry(name.to_owned()).or_insert(place)
                });
                let Some((last, last_kind, spelling)) = last_seen.get_mut(place) else {
                    columns.push(Field::new(name, DataType::Utf8, true).into());
                    last_seen.push((number, kind, name.into()));
                    continue;
                };
                if *last == number && (*last_kind != kind || spelling != name) {
                    return Err(failed(format!(
                        "two of its values would be named {}; use <extract> with paths",
                        Quoted(name)
                    )));
                }
                (*last, *last_kind) = (number, kind);
                name.clone_into(spelling);
            }
            if columns.len() > MAX_COLUMNS {
                return Err(failed(format!(
                    r#"the records have more names than the limit of {MAX_COLUMNS}; check each="…""#
                )));
            }
        }
    }
    Ok(columns)
}

/// A node's name, and those of any attributes that its text would leave out.
fn columns_of<'a>(view: &View<'a>, id: u32) -> impl Iterator<Item = (Cow<'a, str>, NodeKind)> {
    let name = if view.syntax == Syntax::Xml { local(view.name(id)) } else { view.name(id) };
    let own = match view.kind(id) {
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
    own.map(|kind| (name.into(), kind)).into_iter().chain(attributes)
}

/// The nodes of a document that have one path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outlined {
    /// Their path from the top.
    pub path: String,
    /// How many were seen.
    pub count: u64,
    /// The first value that was not empty.
    pub example: String,
}

/// Also returns whether it is of the whole document.
pub(crate) fn outline(
    input: &InputFile,
    encoding: &'static Encoding,
) -> Result<(Vec<Outlined>, bool), ExtractError> {
    let (all, is_whole) = list_paths(input, encoding, &[])?;
    // An object with many members that hold others is a map, whose keys are data.
    let mut holders = HashMap::<&str, HashSet<&str>>::new();
    for own in all.iter().filter(|own| own.path.starts_with('$')) {
        let cut = |path: &str| path.rfind('.').max(path.rfind("['"));
        if let Some(holder) = cut(&own.path).map(|at| &own.path[..at])
            && let Some(at) = cut(holder)
        {
            holders.entry(&holder[..at]).or_default().insert(holder);
        }
    }
    let maps = Vec::from_iter(
        holders
            .into_iter()
            .filter(|(_, own)| own.len() >= MAP_MEMBERS)
            .map(|(path, _)| path.to_owned()),
    );
    if maps.is_empty() { Ok((all, is_whole)) } else { list_paths(input, encoding, &maps) }
}

fn list_paths(
    input: &InputFile,
    encoding: &'static Encoding,
    maps: &[String],
) -> Result<(Vec<Outlined>, bool), ExtractError> {
    let mut document = Document::open(input, encoding, &Arc::default())?;
    let (mut all, mut places) = (Vec::<Outlined>::new(), HashMap::new());
    let mut open: Vec<(usize, NodeKind)> = Vec::new();
    let mut read = || {
        for _ in 0..OUTLINED_NODES {
            document.parser.tape().forget();
            let (kind, name, value) = match document.parser.next() {
                Ok(Some((Event::Node(kind, name, value), _))) => (kind, name, value),
                Ok(Some((Event::Close, _))) => {
                    open.pop();
                    continue;
                }
                Ok(None) => return Ok(true),
                Err(Failure::Syntax(_)) if input.format == Format::JsonLines => {
                    open.clear();
                    document.parser.skip_line()?;
                    continue;
                }
                Err(failure) => return Err(failure),
            };
            let step = match (open.last().map(|(_, kind)| *kind), kind) {
                (_, NodeKind::Document | NodeKind::Text) => String::new(),
                (_, NodeKind::Element) => format!("/{}", local(name)),
                (_, NodeKind::Attribute) => format!("/@{}", local(name)),
                (None, _) => "$".into(),
                (Some(NodeKind::Array), _) => "[*]".into(),
                _ if open.last().is_some_and(|(parent, _)| maps.contains(&all[*parent].path)) => {
                    ".*".into()
                }
                _ if !name.is_empty()
                    && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) =>
                {
                    format!(".{name}")
                }
                _ => format!("['{name}']"),
            };
            let path = open.last().map_or("", |(parent, _)| &all[*parent].path).to_owned() + &step;
            let place = *places.entry(path.clone()).or_insert(all.len());
            all.extend((place == all.len()).then(|| Outlined {
                path,
                count: 0,
                example: String::new(),
            }));
            all[place].count += u64::from(kind != NodeKind::Text);
            if all[place].example.is_empty() {
                all[place].example = value.trim().chars().take(200).collect();
            }
            open.extend(kind.is_container().then_some((place, kind)));
            check_depth(open.len())?;
        }
        Ok::<_, Failure>(false)
    };
    let is_whole = read().map_err(|failure| document.error(failure))?;
    all.retain(|own| !own.path.is_empty());
    Ok((all, is_whole))
}
