//! A pipeline as it was written: its names are not yet resolved.

use std::path::{Path, PathBuf};

use siftload_dimensions::{Checked, DimensionOptions};
use siftload_extract::SourceOptions;
use siftload_loader::{Address, LoadOptions};
use siftload_matcher::{Label, MatchOptions};
use siftload_transform::Formula;

use crate::forge::{Expression, Project, Statement};
use crate::plan::{Exported, Log, MatchLimits, Rejects};
use crate::{Span, Spanned};

/// A parsed pipeline. If there were errors, it holds what could be made out.
#[derive(Debug, Default)]
pub struct Pipeline {
    /// The folder of the saved ids.
    pub state: PathBuf,
    /// Its `skip-loaded`, if that is set.
    pub(crate) skip_loaded: Option<Span>,
    /// The dimensions.
    pub dimensions: Vec<Dimension>,
    /// The logs.
    pub logs: Vec<Spanned<Log>>,
    /// Where bad records go.
    pub rejects: Option<Spanned<Rejects>>,
    /// The records' way.
    pub flow: Flow,
    /// For a `.epx`, its components. The flow then has only sources.
    pub forge: Option<Project>,
}

impl Pipeline {
    /// Whether it has `skip-loaded`.
    pub fn skips_loaded(&self) -> bool {
        self.skip_loaded.is_some()
    }

    /// The files and folders that it writes, state aside. Each has the name of its table if it is
    /// a database, and the place that names it.
    pub fn outputs(&self) -> impl Iterator<Item = (&Path, Option<&str>, &Span)> {
        fn table<'a>(
            to: &'a Address,
            span: &'a Span,
        ) -> Option<(&'a Path, Option<&'a str>, &'a Span)> {
            Some((
                to.path()?,
                if let Address::Table(_, name) = to { Some(name) } else { None },
                span,
            ))
        }
        let loads = self.flow.steps.iter().filter_map(|step| match &step.action {
            Action::Load(load) => table(&load.options.to, &load.options.span),
            Action::Export(export) => match &export.to.value {
                Exported::Table(options) => table(&options.to, &export.to.span),
                Exported::Forge(path) => Some((path, None, &export.to.span)),
            },
            _ => None,
        });
        let rejects = self
            .rejects
            .iter()
            .filter_map(|rejects| table(&rejects.table.as_ref()?.to, &rejects.span));
        let of_forge = self
            .forge
            .iter()
            .flat_map(|own| own.table.iter().chain(own.copies.iter().map(|(_, to)| to)));
        loads
            .chain(of_forge.map(|to| (to.as_path(), None, &to.span)))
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
    /// A Forge expression needs more of a dimension value than its id.
    pub(crate) reads_lineages: bool,
}

impl Flow {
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
            let is_keyless = |own: &LoadOptions| own.key.is_empty() && !own.mode.corrects();
            let records = (0..all.len()).filter(|&other| !all[other].1);
            records.min_by_key(|&other| {
                (is_keyless(all[other].0), other > detail, other.abs_diff(detail))
            })
        };
        (0..)
            .zip(&all)
            .map(|(number, &(own, is_detail))| (own, is_detail.then(|| parent(number)).flatten()))
            .collect()
    }

    /// Everything that it reads: its sources, and then the tables of its lookups.
    pub fn files(&self) -> impl Iterator<Item = &Source> {
        self.sources.iter().chain(self.steps.iter().filter_map(|step| match &step.action {
            Action::Transform(Transform::Lookup(lookup)) => Some(&lookup.source),
            _ => None,
        }))
    }
}

/// A `<source>`.
#[derive(Debug)]
pub struct Source {
    /// What to open.
    pub options: SourceOptions,
    /// Its `from`.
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

/// A `<dimension>`.
#[derive(Debug)]
pub struct Dimension {
    /// Its name and settings.
    pub options: DimensionOptions,
    /// Its name.
    pub span: Span,
    /// Where its values are; `None` if they could not be parsed.
    pub values: Option<Values>,
}

/// Where a dimension's values are.
#[derive(Debug)]
pub enum Values {
    /// In the pipeline, each at its span.
    Inline(Box<Checked>, Vec<Span>),
    /// In the rows that a flow gives.
    Table(Flow),
    /// In a Forge dimension file.
    Forge(PathBuf),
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
    Forge(Vec<Statement>),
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

#[derive(Debug, Clone)]
pub(crate) struct Match {
    pub fields: Vec<Spanned>,
    pub dimensions: Vec<Spanned<DimensionRef>>,
    pub options: MatchOptions,
    /// The columns to write. `None` is Forge's way: a list `NAME_ids` for each dimension, added to.
    pub into: Option<Vec<(Label, Spanned)>>,
    pub scope: Option<Spanned>,
    pub within: Option<Spanned>,
    pub remove: bool,
    pub limits: MatchLimits,
    pub log: Option<Spanned>,
}

#[derive(Debug, Clone)]
pub(crate) enum DimensionRef {
    Name(String),
    ForgeId(i64),
}

#[derive(Debug)]
pub(crate) struct Load {
    pub options: Spanned<LoadOptions>,
    /// The fields that its attributes name, and those that its `<column>`s do.
    pub named: Vec<Spanned>,
    pub columns: Vec<Spanned>,
    pub with: Vec<Spanned>,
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
                all(step.into.iter().flatten().map(|(_, name)| name)),
            ),
            Action::Load(load) => {
                (all(if self.detail.is_some() { &load.with } else { &load.named }), Vec::new())
            }
            Action::Export(_) => Default::default(),
            Action::Forge(statements) => {
                let inputs = statements.iter().filter_map(|own| {
                    if let Statement::Match(_, inputs) = own { Some(inputs) } else { None }
                });
                let made = statements.iter().filter_map(|own| match own {
                    Statement::Create(name, _)
                    | Statement::Rename { new: name, .. }
                    | Statement::Split { new: name, .. } => Some(name),
                    _ => None,
                });
                (
                    all(inputs.flatten().filter_map(|input| {
                        if let Expression::Property(name) = &input.value {
                            Some(name)
                        } else {
                            None
                        }
                    })),
                    all(made),
                )
            }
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
                Transform::Drop(fields) => (all(fields), Vec::new()),
                Transform::Lookup(lookup) => (
                    all(lookup.keys.iter().map(|(field, _)| field)),
                    all(lookup.fields.iter().flatten().map(|(field, _)| field)),
                ),
            },
        }
    }
}
