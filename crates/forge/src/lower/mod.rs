//! Lowers Forge's expressions and components to the steps that native pipelines have.
//!
//! A record's properties and its `NAME_ids` are the fields of the scope. What else Forge keeps of
//! a record is in hidden fields.

mod branch;
mod feed;
mod mapper;
mod matching;
mod sink;
mod statement;
mod term;
mod update;

use std::rc::Rc;

use siftload_dsl::dialect::{Binder, HIDDEN};

/// A binder, and where in a Forge pipeline it stands.
pub(crate) struct Lowering<'b, 'a> {
    binder: &'b mut Binder<'a>,
    /// The pipeline is a `.epx`, in which any property may be absent.
    is_project: bool,
    /// Each match must also give the lineages of its values.
    reads_lineages: bool,
    /// Within a branch of `VOID IF`, the slot that says which records take it.
    guard: Option<usize>,
    /// The steps in hand come before a cache or a join.
    is_in_feed: bool,
    /// An adapter has no records, so a property may be missing by nobody's fault.
    has_empty_input: bool,
}

impl<'b, 'a> Lowering<'b, 'a> {
    pub fn new(binder: &'b mut Binder<'a>, is_project: bool, reads_lineages: bool) -> Self {
        Self {
            binder,
            is_project,
            reads_lineages,
            guard: None,
            is_in_feed: false,
            has_empty_input: false,
        }
    }

    /// Makes the loads from here on obey any `UPDATE_RECORD`.
    pub fn hook_loads(&mut self) {
        let (is_project, has_empty_input) = (self.is_project, self.has_empty_input);
        self.binder.load_hook = Some(Rc::new(move |binder, options, columns| {
            Lowering { has_empty_input, ..Lowering::new(binder, is_project, false) }
                .obey_updates(options, columns)
        }));
    }
}
