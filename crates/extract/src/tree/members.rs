//! The columns of records that are read without steps.

use std::borrow::Cow;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use foldhash::HashMap;
use siftload_core::source::{BATCH_ROWS, BATCHES_PER_THREAD};
use siftload_core::{Location, Quoted, Reason, flow, names, reason};

use super::piece::TreePart;
use super::select::TreeView;
use super::{NodeKind, NodeUnit, Path, PathNames, Syntax, TreeReader, local};
use crate::ExtractError;
use crate::files::InputFile;
use crate::limits::MAX_COLUMNS;
use crate::steps::WholeUnit;

/// The names of the members, elements and attributes of all units, in order of first appearance,
/// and the first unit that could not be read.
pub(crate) fn members(
    input: &InputFile,
    options: &crate::SourceOptions,
    each: &Path,
    read: &PathNames,
) -> Result<(Vec<FieldRef>, Option<ExtractError>), ExtractError> {
    let of_part = |part| {
        let units = match part {
            TreePart::Units(units) => units.items,
            TreePart::Piece(piece) => piece.units_with_news()?,
        };
        let mut found = Members::default();
        units.iter().try_for_each(|unit| found.add(unit, input))?;
        Ok(found)
    };
    let mut all = Members::default();
    let merge = flow::last(|found: Members| {
        all.first_flaw = all.first_flaw.take().or(found.first_flaw);
        found
            .columns
            .iter()
            .try_for_each(|(name, line)| all.place(name, read, input, *line).map(drop))
    });
    let parts = TreeReader::open(input, options, each, read, &Arc::default())?.parts(BATCH_ROWS);
    flow::run(
        parts,
        rayon::current_num_threads() * BATCHES_PER_THREAD,
        flow::parallel(of_part, merge),
    )?;
    let column = |(name, _): (String, u64)| Field::new(name, DataType::Utf8, true).into();
    Ok((all.columns.into_iter().map(column).collect(), all.first_flaw))
}

/// Those of some units.
#[derive(Default)]
struct Members {
    /// Each with the line of the first unit that has it.
    columns: Vec<(String, u64)>,
    places: HashMap<String, usize>,
    /// For each column, the last unit that had it, and how that spelled it.
    last_seen: Vec<(u64, NodeKind, String)>,
    units: u64,
    first_flaw: Option<ExtractError>,
}

impl Members {
    fn place(
        &mut self,
        name: &str,
        read: &PathNames,
        input: &InputFile,
        line: u64,
    ) -> Result<usize, ExtractError> {
        if let Some(&place) = self.places.get(name) {
            return Ok(place);
        }
        let place =
            *self.places.entry(names::key(read.unaliased(name))).or_insert(self.columns.len());
        self.places.insert(name.into(), place);
        self.columns
            .extend((place == self.columns.len()).then(|| (read.unaliased(name).into(), line)));
        if place == MAX_COLUMNS {
            let reason = reason!("the records have more names than the limit of {MAX_COLUMNS}")
                .set("each", r#"check each="…""#);
            return Err(ExtractError::at(Location { file: input.file.clone(), line }, reason));
        }
        Ok(place)
    }

    fn add(&mut self, unit: &NodeUnit, input: &InputFile) -> Result<(), ExtractError> {
        let (view, line) = (unit.view(), unit.line(unit.root));
        let failed =
            |reason: Reason| ExtractError::at(Location { file: input.file.clone(), line }, reason);
        if let Some(flaw) = &unit.flaw {
            self.first_flaw.get_or_insert_with(|| failed(flaw.to_string().into()));
            return Ok(());
        }
        let is_text = |id| {
            view.kind(id) == NodeKind::Text
                && view.text(id).is_ok_and(|text| !text.trim().is_empty())
        };
        if !matches!(view.kind(unit.root), NodeKind::Object | NodeKind::Element)
            || view.children(unit.root).any(is_text)
        {
            return Err(failed(
                Reason::from("the record is not made of named values").set(
                    "each",
                    r#"set each="…" to records that are, or use <extract> with paths"#,
                ),
            ));
        }
        self.units += 1;
        for (name, kind) in view.children(unit.root).flat_map(|id| columns_of(&view, id)) {
            let place = self.place(&name, unit.names, input, line)?;
            let Some((last, last_kind, spelling)) = self.last_seen.get_mut(place) else {
                self.last_seen.push((self.units, kind, name.into()));
                continue;
            };
            if *last == self.units && (*last_kind != kind || *spelling != name) {
                return Err(failed(
                    format!(
                        "two of its values would be named {}; use <extract> with paths",
                        Quoted(&name)
                    )
                    .into(),
                ));
            }
            (*last, *last_kind) = (self.units, kind);
            (*name).clone_into(spelling);
        }
        Ok(())
    }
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
