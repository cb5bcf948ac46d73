//! The fields that a step can see.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use siftload_core::{Quoted, names};

use crate::plan::Projection;
use crate::{Diagnostics, Spanned};

#[derive(Debug, Clone)]
pub(super) struct Slot {
    /// `Null` also stands for a type that is unknown because of an error.
    pub data_type: DataType,
    /// The dimensions whose ids it may hold.
    pub ids_of: Vec<usize>,
}

#[derive(Debug, Default)]
pub(super) struct Scope {
    pub slots: Vec<Slot>,
    /// Names with their slots, in the order of the columns.
    pub fields: Vec<(String, usize)>,
    /// Names that are gone, and what took them.
    removed: Vec<(String, &'static str)>,
    /// Not every field is known, so none is reported as missing.
    pub incomplete: bool,
}

impl Scope {
    pub fn new_slot(&mut self, data_type: DataType, ids_of: Vec<usize>) -> usize {
        self.slots.push(Slot { data_type, ids_of });
        self.slots.len() - 1
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|(other, _)| names::same(other, name))
    }

    pub fn slot(&self, name: &str) -> Option<usize> {
        self.position(name).map(|position| self.fields[position].1)
    }

    /// The slot of a field. One that does not exist is reported, and gets a slot of unknown type.
    pub fn resolve(&mut self, name: &Spanned, diagnostics: &mut Diagnostics) -> usize {
        self.slot(name).unwrap_or_else(|| {
            if !self.incomplete {
                let error =
                    diagnostics.error(&name.span, format!("there is no field {}", Quoted(name)));
                match self.removed.iter().rfind(|(other, _)| names::same(other, name)) {
                    Some((_, by)) => error.help(format!("{by} above took it away")),
                    None => error.suggest(name, self.fields.iter().map(|(name, _)| name.as_str())),
                };
            }
            self.new_slot(DataType::Null, Vec::new())
        })
    }

    /// Points a name at a slot. A field that exists keeps its place; a new one goes last.
    pub fn assign(&mut self, name: &str, slot: usize) {
        match self.position(name) {
            Some(position) => self.fields[position].1 = slot,
            None => self.fields.push((name.into(), slot)),
        }
    }

    /// Adds a field that must be new.
    pub fn add(
        &mut self,
        name: &Spanned,
        slot: usize,
        remedy: &str,
        diagnostics: &mut Diagnostics,
    ) {
        if self.position(name).is_some() {
            diagnostics
                .error(&name.span, format!("there is already a field {}", Quoted(name)))
                .help(remedy);
        }
        self.assign(name, slot);
    }

    pub fn remove(&mut self, name: &str, by: &'static str) {
        self.fields.retain(|(other, _)| !names::same(other, name));
        self.removed.push((name.into(), by));
    }

    pub fn projection(&self) -> Projection {
        let fields = self
            .fields
            .iter()
            .map(|(name, slot)| Field::new(name, self.slots[*slot].data_type.clone(), true));
        Projection {
            schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())),
            slots: self.fields.iter().map(|(_, slot)| *slot).collect(),
        }
    }
}
