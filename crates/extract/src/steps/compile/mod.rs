//! Checks steps against their format and against each other.

mod fields;
mod locations;

use std::collections::{BTreeSet, HashMap};

use siftload_core::value::{DecimalMark, FieldType, ValueFormat};
use siftload_core::{Quoted, absence, names};

use super::program::{LoopBody, Op, Program, ProgramTable, RecordBoundary, TableQuery};
use super::{Append, Boundary, CursorMove, ExtractStep, Length, Site, StepAction, StepOptions};
use crate::pages::tables::check_edges;
use crate::tree::{Path, Syntax};

/// What a format's locations are made of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LocationKind {
    Text,
    Pdf,
    Table,
    Tree(Syntax),
}

impl LocationKind {
    fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Pdf => "a PDF",
            Self::Table => "a table",
            Self::Tree(Syntax::Xml) => "XML",
            Self::Tree(Syntax::Json) => "JSON",
        }
    }

    fn has_pages(self) -> bool {
        matches!(self, Self::Text | Self::Pdf)
    }
}

struct Compiler<'a> {
    program: Program,
    medium: LocationKind,
    /// Within a `<table>`, that of the source.
    outer_medium: Option<LocationKind>,
    errors: Vec<(Site, String)>,
    /// Each with whether any step sets it, and the first place that reads it.
    properties: Vec<(String, bool, Site)>,
    /// The fields that are not given a type so far.
    untyped: BTreeSet<usize>,
    /// How many lines each split has, where its height does not say.
    line_counts: &'a HashMap<String, usize>,
    loops: usize,
    extracts: bool,
    /// How far the cursor is below its unit at least, or `None` if it may be outside.
    depth: Option<usize>,
}

/// The fields that may have been filled at some step, or for a detail's current row must have been.
type FilledFields = BTreeSet<usize>;

/// `last` is a step to run after the others. A split whose lines `line_counts` lacks becomes a list.
pub(crate) fn compile(
    options: &StepOptions,
    last: Option<ExtractStep>,
    medium: LocationKind,
    decimal: Option<DecimalMark>,
    line_counts: &HashMap<String, usize>,
) -> Result<Program, Vec<(Site, String)>> {
    let numbers = ValueFormat { decimal, ..ValueFormat::new(FieldType::Float) };
    let program = Program { tables: vec![ProgramTable::default()], numbers, ..Program::default() };
    let (errors, properties, untyped) = Default::default();
    let mut compiler = Compiler {
        program,
        medium,
        outer_medium: None,
        errors,
        properties,
        untyped,
        line_counts,
        loops: 0,
        extracts: options.extracts(),
        depth: Some(0),
    };
    compiler.frame(options);
    let steps: Vec<_> = options.steps.iter().cloned().chain(last).collect();
    compiler.program.ops = compiler.steps(&steps, &mut FilledFields::new());
    let Compiler { mut program, mut errors, properties, .. } = compiler;
    program.properties = properties.len();
    let unset = properties.into_iter().filter(|(_, is_set, _)| !is_set);
    errors.extend(
        unset.map(|(name, _, site)| (site, format!("no <property> is named {}", Quoted(&name)))),
    );
    if errors.is_empty() { Ok(program) } else { Err(errors) }
}

impl Compiler<'_> {
    fn error(&mut self, site: &Site, message: impl Into<String>) {
        self.errors.push((site.clone(), message.into()));
    }

    fn require(&mut self, holds: bool, site: &Site, what: &str) {
        if !holds {
            self.error(site, format!("{what} has no meaning in {}", self.medium.name()));
        }
    }

    /// What comes before the steps.
    fn frame(&mut self, options: &StepOptions) {
        let has_pages = self.medium.has_pages();
        if let Some((unit, site)) = &options.unit {
            self.require(has_pages, site, "unit");
            self.program.unit = *unit;
        }
        options.strict.iter().for_each(|site| self.require(has_pages, site, "strict"));
        self.program.is_strict = options.strict.is_some();
        match (&options.each, self.medium) {
            (Some((text, site)), LocationKind::Tree(syntax)) => {
                match Path::of_units(text, syntax) {
                    Ok(path) => {
                        self.program.names.note_prefixes(&path);
                        self.program.each = path
                    }
                    Err(reason) => self.error(site, reason),
                }
            }
            (Some((_, site)), _) => self.require(false, site, "each"),
            (None, LocationKind::Tree(syntax)) => {
                self.program.each = Path::of_default_units(syntax, options.extracts())
            }
            (None, _) => {}
        }
        self.program.boundary = match &options.boundary {
            None => RecordBoundary::Each,
            Some(Boundary::Count(count)) => RecordBoundary::Count((*count).max(1)),
            Some(Boundary::OnChange(location)) => {
                RecordBoundary::OnChange(self.locator(location, None))
            }
            Some(Boundary::When(test)) => RecordBoundary::When(self.test(test)),
        };
        for test in &options.ignored {
            let test = self.test(test);
            self.require(has_pages, &test.site(), "<ignore>");
            self.program.ignored.push(test);
        }
        for (_, _, site) in std::mem::take(&mut self.properties) {
            self.error(&site, "no property is set before the steps run");
        }
    }

    fn steps(&mut self, steps: &[ExtractStep], filled: &mut FilledFields) -> Vec<Op> {
        steps.iter().map(|step| self.step(step, filled)).collect()
    }

    /// Compiles steps that may or may not run. Returns what is filled if they do.
    fn branch(&mut self, steps: &[ExtractStep], before: &FilledFields) -> (Vec<Op>, FilledFields) {
        let mut filled = before.clone();
        (self.steps(steps, &mut filled), filled)
    }

    fn join(&self, filled: &mut FilledFields, branches: Vec<FilledFields>) {
        let is_certain = |field: &usize| branches.iter().all(|branch| branch.contains(field));
        *filled = branches
            .iter()
            .flatten()
            .copied()
            .filter(|field| self.program.fields[*field].table == 0 || is_certain(field))
            .collect();
    }

    fn step(&mut self, step: &ExtractStep, filled: &mut FilledFields) -> Op {
        match step {
            ExtractStep::Extract { detail, append, fields, site } => {
                let (table, fills) = self.extract(detail.as_deref(), *append, fields, site, filled);
                Op::Extract { table, append: *append, fills }
            }
            ExtractStep::Table {
                detail,
                fields,
                edges,
                loose_lines,
                totals,
                notes,
                optional,
                site,
            } => {
                self.require(self.medium.has_pages(), site, "<table>");
                if let Err(message) = check_edges(edges, self.medium == LocationKind::Pdf) {
                    self.error(site, message);
                }
                // Its fields name the columns of its own table.
                let outer_columns = std::mem::take(&mut self.program.columns);
                self.outer_medium = Some(std::mem::replace(&mut self.medium, LocationKind::Table));
                let (table, fills) = self.extract(Some(detail), Append::No, fields, site, filled);
                self.medium = self.outer_medium.take().unwrap_or(self.medium);
                let columns = std::mem::replace(&mut self.program.columns, outer_columns)
                    .into_iter()
                    .map(|(name, _)| name)
                    .collect();
                self.program.finds_tables = true;
                let query = TableQuery {
                    columns,
                    fields: fields.clone(),
                    edges: edges.clone(),
                    loose_lines: *loose_lines,
                    totals: *totals,
                    notes: *notes,
                    is_optional: *optional,
                    site: site.clone(),
                };
                Op::Table { query: query.into(), table, fills }
            }
            ExtractStep::Condition(branches) => {
                let may_run_none = branches.iter().all(|branch| branch.test.is_some());
                let (mut compiled, mut outcomes) = (
                    Vec::new(),
                    may_run_none.then(|| filled.clone()).into_iter().collect::<Vec<_>>(),
                );
                for branch in branches {
                    let test = branch.test.as_ref().map(|test| self.test(test));
                    let (ops, own) = self.branch(&branch.steps, filled);
                    compiled.push((test, ops));
                    outcomes.push(own);
                }
                self.join(filled, outcomes);
                Op::Condition(compiled)
            }
            ExtractStep::Repeat { before, after, each, steps, site } => {
                let (outer_depth, each) =
                    (self.depth, each.as_deref().map(|each| self.path(each, site, true)));
                self.depth =
                    each.as_ref().map_or(outer_depth, |path| path.depth_after(outer_depth));
                self.loops += 1;
                let before = before.as_ref().map(|test| self.test(test));
                let (ops, own) = self.branch(steps, filled);
                let after = after.as_ref().map(|test| self.test(test));
                (self.loops, self.depth) = (self.loops - 1, outer_depth);
                self.join(filled, vec![filled.clone(), own]);
                let is_member = each.is_some() && self.loops == 0;
                // XML has no way to write an empty list.
                let flags = if self.medium == LocationKind::Tree(Syntax::Json) {
                    absence::UNDECIDED
                } else {
                    absence::UNLISTED
                };
                let mut tables = if is_member { started_tables(&ops) } else { Vec::new() };
                tables.retain(|&table| table > 0 && self.program.tables[table].parent == 0);
                tables.iter().for_each(|&table| self.program.tables[table].absence = flags);
                Op::Repeat { each, pass: LoopBody { before, ops, after }, tables }
            }
            ExtractStep::Goto(by, site) => {
                self.require(
                    !matches!(by, CursorMove::Pages(_)) || self.medium.has_pages(),
                    site,
                    "pages",
                );
                self.require(
                    !matches!(by, CursorMove::By(Length::Points(_)))
                        || self.medium == LocationKind::Pdf,
                    site,
                    "a distance",
                );
                self.depth = self.depth.map(|_| 0);
                Op::Goto(*by, site.clone())
            }
            ExtractStep::Find { test, optional } => {
                self.depth = self.depth.map(|_| 0);
                Op::Find { test: self.test(test), optional: *optional }
            }
            ExtractStep::Property(name, location) => {
                let (locator, number) =
                    (self.locator(location, None), self.property(name, &location.site));
                self.properties[number].1 = true;
                Op::Property(number, locator)
            }
            ExtractStep::Action(action, site) => {
                if *action == StepAction::Break && self.loops == 0 {
                    self.error(site, "there is no <repeat> to break out of");
                }
                self.program.stops_mapping |= *action == StepAction::StopMapping;
                Op::Action(action.clone(), site.clone())
            }
        }
    }

    fn property(&mut self, name: &str, site: &Site) -> usize {
        self.properties.iter().position(|(other, ..)| names::same(other, name)).unwrap_or_else(
            || {
                self.properties.push((name.into(), false, site.clone()));
                self.properties.len() - 1
            },
        )
    }
}

/// The tables that some steps extract into.
fn started_tables(ops: &[Op]) -> Vec<usize> {
    let own = |op: &Op| match op {
        Op::Extract { table, .. } => vec![*table],
        Op::Condition(branches) => {
            branches.iter().flat_map(|(_, ops)| started_tables(ops)).collect()
        }
        Op::Repeat { pass, .. } => started_tables(&pass.ops),
        _ => Vec::new(),
    };
    ops.iter().flat_map(own).collect()
}

impl Program {
    /// A field's name, after that of its table.
    pub fn qualified(&self, table: usize, name: &str) -> String {
        if table == 0 { name.into() } else { format!("{}.{name}", self.tables[table].name) }
    }
}
