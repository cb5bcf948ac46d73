//! Columns that a field finds by another name, or by their place.

use siftload_core::{Quoted, Reason, names, reason};

use crate::{FieldOptions, SourceOptions};

impl SourceOptions {
    pub(crate) fn all_fields(&self) -> impl Iterator<Item = &FieldOptions> {
        self.fields.iter().chain(self.steps.fields())
    }

    /// Whether columns that no field names become fields too.
    pub(crate) fn passes_columns(&self) -> bool {
        self.undeclared.is_some() && !self.steps.extracts()
    }

    /// Gives each such column of a header the name that its field asks for.
    pub(crate) fn rename(&self, header: &mut [String]) -> Result<(), Reason> {
        rename(self.all_fields(), header)
    }
}

pub(crate) fn rename<'a>(
    fields: impl Iterator<Item = &'a FieldOptions>,
    header: &mut [String],
) -> Result<(), Reason> {
    let place_in =
        |name: &str| name.parse::<usize>().ok().filter(|place| (1..1000).contains(place));
    // Where numbers are names, one that is missing must not be taken for a place.
    let has_places = !header.iter().any(|name| place_in(name).is_some());
    for field in fields {
        let Some(column) = field.column() else { continue };
        let is_meant = |name: &str| {
            names::same(name, column) || field.aliases.iter().any(|alias| names::same(alias, name))
        };
        let mut found = header
            .iter_mut()
            .take(if field.aliases.is_empty() { 0 } else { usize::MAX })
            .filter(|name| is_meant(name));
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => {
                return Err(reason!(
                    "the columns {} and {} could both be the field {}",
                    Quoted(first),
                    Quoted(second),
                    Quoted(&field.name)
                ));
            }
            (Some(only), None) => column.clone_into(only),
            _ => {
                let place = place_in(column).filter(|_| has_places);
                place
                    .and_then(|place| header.get_mut(place - 1))
                    .into_iter()
                    .for_each(|name| column.clone_into(name));
            }
        }
    }
    Ok(())
}
