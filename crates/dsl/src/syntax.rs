//! A pipeline as it was written: its names are not yet resolved.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use siftload_core::value::ValueFormat;
use siftload_dimensions::{CheckedValues, DimensionFormat, DimensionOptions};
use siftload_extract::SourceOptions;
use siftload_loader::{Address, LoadOptions, TableRequest};
use siftload_matcher::{Label, MatchOptions};
use siftload_transform::Formula;

use crate::dialect::{CustomFlow, CustomStep};
use crate::plan::{Exported, Log, MatchLimits, Rejects};
use crate::{Span, Spanned};

/// A parsed pipeline. If there were errors, it holds what could be made out.
#[derive(Debug, Default)]
pub struct Pipeline {
    /// The folder of the saved ids.
    pub state: PathBuf,
    /// Its `skip-loaded`, if that is set.
    pub skip_loaded: Option<Span>,
    /// The dimensions, in the order of their declaration.
    pub dimensions: Vec<Dimension>,
    /// The logs that matches may name.
    pub logs: Vec<Spanned<Log>>,
    /// Where bad records go.
    pub rejects: Option<Spanned<Rejects>>,
    /// The sources, and the steps that their records take.
    pub flow: Flow,
    /// For a document of a dialect, what it has in place of steps. The flow then has only sources.
    pub custom: Option<Box<dyn CustomFlow>>,
    /// The files that such a document writes.
    pub custom_outputs: Vec<Spanned<PathBuf>>,
}

impl Pipeline {
    /// Whether it has `skip-loaded`.
    pub fn skips_loaded(&self) -> bool {
        self.skip_loaded.is_some()
    }

    /// The files and folders that it writes, state aside. Each has the name of its table if it is
    /// a database or a workbook, and the place that names it.
    pub fn outputs(&self) -> impl Iterator<Item = (&Path, Option<&str>, &Span)> {
        fn table<'a>(
            to: &'a Address,
            span: &'a Span,
        ) -> Option<(&'a Path, Option<&'a str>, &'a Span)> {
            Some((
                to.path()?,
                if let Address::Table(_, name) | Address::Sheet(_, name) = to {
                    Some(name)
                } else {
                    None
                },
                span,
            ))
        }
        let loads = self.flow.steps.iter().filter_map(|step| match &step.action {
            Action::Load(load) => table(&load.options.to, &load.options.span),
            Action::Export(export) => match &export.to.value {
                Exported::Table(options) => table(&options.to, &export.to.span),
                Exported::File(path, _) => Some((path, None, &export.to.span)),
            },
            _ => None,
        });
        let rejects = self
            .rejects
            .iter()
            .filter_map(|rejects| table(&rejects.table.as_ref()?.to, &rejects.span));
        let changes = self.flow.steps.iter().filter_map(|step| match &step.action {
            Action::Load(load) => table(load.options.changes_to.as_ref()?, &load.options.span),
            _ => None,
        });
        loads
            .chain(changes)
            .chain(self.custom_outputs.iter().map(|to| (to.as_path(), None, &to.span)))
            .chain(rejects)
            .chain(self.logs.iter().filter_map(|log| Some((log.to.as_deref()?, None, &log.span))))
    }
}

/// Sources, and the steps that their records take.
#[derive(Debug, Default)]
pub struct Flow {
    /// The sources, in order.
    pub sources: Vec<Source>,
    /// The steps, in order.
    pub(crate) steps: Vec<Step>,
    /// Something that would have made fields could not be parsed, so no field is called unknown.
    pub(crate) incomplete: bool,
}

impl Flow {
    /// Makes each match keep some fields of the records that it lists.
    pub fn show_with_misses(&mut self, fields: &[String]) {
        for step in &mut self.steps {
            if let Action::Match(step) = &mut step.action {
                step.shown = fields.into();
            }
        }
    }

    /// Returns its matches, in order.
    pub fn matches(&self) -> impl Iterator<Item = &Match> {
        self.steps.iter().filter_map(|step| {
            if let Action::Match(step) = &step.action { Some(&**step) } else { None }
        })
    }

    /// Its loads of records and of their details, each with the number of the load that it follows.
    ///
    /// That is a load of the records: one that finds them by key if there is any, and of those
    /// the nearest above, or else the first below.
    pub fn loads(&self) -> Vec<(&LoadOptions, Option<usize>)> {
        let all = self.steps.iter().filter_map(|step| match &step.action {
            Action::Load(load) => Some((&*load.options, step.detail.is_some())),
            _ => None,
        });
        let all: Vec<(&LoadOptions, bool)> = all.collect();
        let parent = |detail: usize| {
            let is_keyless = |load: &LoadOptions| load.key.is_empty() && !load.mode.corrects();
            let records = (0..all.len()).filter(|&other| !all[other].1);
            records.min_by_key(|&other| {
                (is_keyless(all[other].0), other > detail, other.abs_diff(detail))
            })
        };
        (0..)
            .zip(&all)
            .map(|(number, &(load, is_detail))| (load, is_detail.then(|| parent(number)).flatten()))
            .collect()
    }

    /// Returns the name of each table that the program must give, with the place that names it.
    pub fn given_tables(&self) -> impl Iterator<Item = (&str, &Span)> {
        let tables = self.steps.iter().filter_map(|step| match &step.action {
            Action::Load(load) => Some((&load.options.to, &load.options.span)),
            Action::Export(export) if let Exported::Table(options) = &export.to.value => {
                Some((&options.to, &export.to.span))
            }
            _ => None,
        });
        tables.filter_map(|(to, span)| {
            if let Address::Custom(name) = to { Some((name.as_str(), span)) } else { None }
        })
    }

    /// Everything that it reads: its sources, and then the tables of its lookups.
    pub fn files(&self) -> impl Iterator<Item = &Source> {
        self.sources.iter().chain(self.steps.iter().filter_map(|step| match &step.action {
            Action::Transform(Transform::Lookup(lookup)) => Some(&lookup.source),
            _ => None,
        }))
    }
}

/// A `<source>`, or the table of a `<lookup>`.
#[derive(Debug)]
pub struct Source {
    /// The files, and how they are read.
    pub options: SourceOptions,
    /// The name under which the program gives its records, if they are in no file.
    pub input: Option<Spanned>,
    /// The table or the query that gives its records, if they are in one.
    pub table: Option<TableRequest>,
    /// Where its `from` stands, for messages.
    pub span: Span,
    /// How its files make deliveries.
    pub delivery: DeliveryRules,
}

/// How the files of a source make deliveries, besides by their [dates](SourceOptions::as_of).
#[derive(Debug, Clone, Copy, Default)]
pub struct DeliveryRules {
    /// Each file is one.
    pub is_per_file: bool,
    /// They are never snapshots.
    pub has_only_changes: bool,
}

/// A `<dimension>`, whose values are not yet read.
#[derive(Debug)]
pub struct Dimension {
    /// Its name and settings.
    pub options: DimensionOptions,
    /// Where its name stands, for messages.
    pub span: Span,
    /// Where its values are; `None` if they could not be parsed.
    pub values: Option<Values>,
}

/// Where a dimension's values are.
#[derive(Debug)]
pub enum Values {
    /// In the pipeline, each at its span.
    Inline(Box<CheckedValues>, Vec<Span>),
    /// In the rows that a flow gives.
    Table(Flow),
    /// In a file of a dialect.
    File(PathBuf, Arc<dyn DimensionFormat>),
}

#[derive(Debug)]
pub(crate) struct Step {
    /// The detail table that it works on, in place of the records.
    pub detail: Option<Spanned>,
    /// Its element's name, with the attributes that tell it from others.
    pub title: Spanned,
    pub action: Action,
}

#[derive(Debug)]
pub(crate) enum Action {
    Match(Box<Match>),
    Custom(Box<dyn CustomStep>),
    Transform(Transform),
    Load(Box<Load>),
    Export(Box<Export>),
}

#[derive(Debug)]
pub(crate) enum Transform {
    Set { field: Spanned, value: Option<Spanned<Formula>> },
    Filter(Spanned<Formula>),
    Assert(Spanned<Formula>),
    Split { field: Spanned, by: String },
    Explode { field: Spanned, detail: Spanned },
    Rename { field: Spanned, to: Spanned },
    Drop(Vec<Spanned>),
    Lookup(Box<Lookup>),
    Unpivot(Box<Unpivot>),
}

#[derive(Debug)]
pub(crate) struct Unpivot {
    pub keep: Vec<Spanned>,
    pub detail: Spanned,
    pub name_into: Spanned,
    pub value_into: Spanned,
    /// Without it, the columns must agree in their type.
    pub format: Option<ValueFormat>,
}

#[derive(Debug)]
pub(crate) struct Lookup {
    pub source: Source,
    /// Each a field, and a column of the table.
    pub keys: Vec<(Spanned, Spanned)>,
    /// The same; `None` is every column but the keys.
    pub fields: Option<Vec<(Spanned, Spanned)>>,
    pub rejects_misses: bool,
}

/// A `<match>`, whose names are not yet resolved.
#[derive(Debug, Clone, Default)]
pub struct Match {
    /// The fields whose values are matched, as one list.
    pub fields: Vec<Spanned>,
    /// The name of the dimension.
    pub dimension: Spanned,
    /// How values are matched.
    pub options: MatchOptions,
    /// The fields that it writes, each with what it shows of the values.
    pub into: Vec<(Label, Spanned)>,
    /// The field with each record's scope.
    pub scope: Option<Spanned>,
    /// The field with the id of each record's ancestor.
    pub within: Option<Spanned>,
    /// The matched fields are dropped.
    pub remove: bool,
    /// How many misses or new values stop the run.
    pub limits: MatchLimits,
    /// The name of the log of its misses.
    pub log: Option<Spanned>,
    /// The fields that a review shows beside each miss.
    pub shown: Vec<String>,
}

/// A `<load>` of records or of their details.
#[derive(Debug)]
pub struct Load {
    /// Where and how it writes.
    pub options: Spanned<LoadOptions>,
    /// The fields that its attributes name.
    pub named: Vec<Spanned>,
    /// The fields that its `<column>`s name.
    pub columns: Vec<Spanned>,
    /// The parents' fields that a detail's table gets.
    pub with: Vec<Spanned>,
    /// The column for a detail row's number within its parent.
    pub position: Option<Spanned>,
}

#[derive(Debug)]
pub(crate) struct Export {
    pub dimension: Spanned,
    pub to: Spanned<Exported>,
}

impl Step {
    pub(crate) fn needs_records(&self) -> bool {
        !matches!(self.action, Action::Export(_))
    }

    /// The fields that it reads, and those that it makes.
    pub(crate) fn fields(&self) -> (Vec<&str>, Vec<&str>) {
        fn all<'a>(names: impl IntoIterator<Item = &'a Spanned>) -> Vec<&'a str> {
            names.into_iter().map(|name| name.as_str()).collect()
        }
        fn in_formula(formula: &Spanned<Formula>) -> Vec<&str> {
            formula
                .fields()
                .iter()
                .filter(|path| path.len() == 1)
                .map(|path| path[0].as_str())
                .collect()
        }
        match &self.action {
            Action::Match(step) => (
                all(step.fields.iter().chain(&step.scope).chain(&step.within)),
                all(step.into.iter().map(|(_, name)| name)),
            ),
            Action::Load(load) => {
                (all(if self.detail.is_some() { &load.with } else { &load.named }), Vec::new())
            }
            Action::Export(_) => Default::default(),
            Action::Custom(step) => step.fields(),
            Action::Transform(step) => match step {
                Transform::Set { field, value } => {
                    (value.iter().flat_map(in_formula).collect(), all([field]))
                }
                Transform::Filter(condition) | Transform::Assert(condition) => {
                    (in_formula(condition), Vec::new())
                }
                Transform::Split { field, .. } => (all([field]), Vec::new()),
                Transform::Explode { field, detail: made }
                | Transform::Rename { field, to: made } => (all([field]), all([made])),
                Transform::Unpivot(step) => {
                    (all(&step.keep), all([&step.detail, &step.name_into, &step.value_into]))
                }
                Transform::Drop(fields) => (all(fields), Vec::new()),
                Transform::Lookup(lookup) => (
                    all(lookup.keys.iter().map(|(field, _)| field)),
                    all(lookup.fields.iter().flatten().map(|(field, _)| field)),
                ),
            },
        }
    }
}

impl Source {
    /// Whether its records are in files that stay, so that runs can keep track of them.
    pub fn has_files(&self) -> bool {
        self.input.is_none() && self.table.is_none() && self.options.pipe().is_none()
    }

    /// Whether its files are not simply parts of the one delivery.
    pub(crate) fn has_deliveries(&self) -> bool {
        self.options.as_of.is_some() || self.delivery.is_per_file || self.delivery.has_only_changes
    }
}
