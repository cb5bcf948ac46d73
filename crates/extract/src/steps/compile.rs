//! Checks steps against their format and against each other.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};

use arrow::util::display::array_value_to_string;
use siftload_core::value::{DecimalMark, FieldType, Moment, Number, ValueFormat};
use siftload_core::{Quoted, names};

use super::program::{
    Bound, Condition, Cut, Field, Fill, Locator, Op, Origin, Place, Predicate, Program, Table,
};
use super::{
    Action, Append, Boundary, Check, Kind, Length, Location, Move, Read, Site, Spot, Step,
    StepOptions, Test,
};
use crate::columns::Output;
use crate::tree::{Path, Syntax};
use crate::{FieldInput, FieldOptions};

const MAX_SPLIT_LINES: usize = 1000;

/// What a format's locations are made of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Medium {
    Text,
    Pdf,
    Table,
    Tree(Syntax),
}

impl Medium {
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
    medium: Medium,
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
type Filled = BTreeSet<usize>;

/// `last` is a step to run after the others. A split whose lines `line_counts` lacks becomes a list.
pub(crate) fn compile(
    options: &StepOptions,
    last: Option<Step>,
    medium: Medium,
    decimal: Option<DecimalMark>,
    line_counts: &HashMap<String, usize>,
) -> Result<Program, Vec<(Site, String)>> {
    let numbers = ValueFormat { decimal, ..ValueFormat::new(FieldType::Float) };
    let program = Program { tables: vec![Table::default()], numbers, ..Program::default() };
    let (errors, properties, untyped) = Default::default();
    let mut compiler = Compiler {
        program,
        medium,
        errors,
        properties,
        untyped,
        line_counts,
        loops: 0,
        extracts: options.extracts(),
        depth: Some(0),
    };
    compiler.frame(options);
    let steps = Vec::from_iter(options.steps.iter().cloned().chain(last));
    compiler.program.ops = compiler.steps(&steps, &mut Filled::new());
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
            (Some((text, site)), Medium::Tree(syntax)) => match Path::of_units(text, syntax) {
                Ok(path) => self.program.each = path,
                Err(reason) => self.error(site, reason),
            },
            (Some((_, site)), _) => self.require(false, site, "each"),
            (None, Medium::Tree(syntax)) => {
                self.program.each = Path::of_default_units(syntax, options.extracts())
            }
            (None, _) => {}
        }
        self.program.boundary = match &options.boundary {
            None => Cut::Each,
            Some(Boundary::Count(count)) => Cut::Count((*count).max(1)),
            Some(Boundary::OnChange(location)) => Cut::OnChange(self.locator(location, None)),
            Some(Boundary::When(test)) => Cut::When(self.test(test)),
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

    fn steps(&mut self, steps: &[Step], filled: &mut Filled) -> Vec<Op> {
        steps.iter().map(|step| self.step(step, filled)).collect()
    }

    /// Compiles steps that may or may not run. Returns what is filled if they do.
    fn branch(&mut self, steps: &[Step], before: &Filled) -> (Vec<Op>, Filled) {
        let mut filled = before.clone();
        (self.steps(steps, &mut filled), filled)
    }

    fn join(&self, filled: &mut Filled, branches: Vec<Filled>) {
        let is_certain = |field: &usize| branches.iter().all(|branch| branch.contains(field));
        *filled = branches
            .iter()
            .flatten()
            .copied()
            .filter(|field| self.program.fields[*field].table == 0 || is_certain(field))
            .collect();
    }

    fn step(&mut self, step: &Step, filled: &mut Filled) -> Op {
        match step {
            Step::Extract { detail, append, fields, site } => {
                self.extract(detail.as_deref(), *append, fields, site, filled)
            }
            Step::Condition(branches) => {
                let may_run_none = branches.iter().all(|branch| branch.test.is_some());
                let (mut compiled, mut outcomes) =
                    (Vec::new(), Vec::from_iter(may_run_none.then(|| filled.clone())));
                for branch in branches {
                    let test = branch.test.as_ref().map(|test| self.test(test));
                    let (ops, own) = self.branch(&branch.steps, filled);
                    compiled.push((test, ops));
                    outcomes.push(own);
                }
                self.join(filled, outcomes);
                Op::Condition(compiled)
            }
            Step::Repeat { before, after, each, steps, site } => {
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
                Op::Repeat { before, after, each, ops }
            }
            Step::Goto(by, site) => {
                self.require(
                    !matches!(by, Move::Pages(_)) || self.medium.has_pages(),
                    site,
                    "pages",
                );
                self.require(
                    !matches!(by, Move::By(Length::Points(_))) || self.medium == Medium::Pdf,
                    site,
                    "a distance",
                );
                self.depth = self.depth.map(|_| 0);
                Op::Goto(*by, site.clone())
            }
            Step::Find { test, optional } => {
                self.depth = self.depth.map(|_| 0);
                Op::Find { test: self.test(test), optional: *optional }
            }
            Step::Property(name, location) => {
                let (locator, number) =
                    (self.locator(location, None), self.property(name, &location.site));
                self.properties[number].1 = true;
                Op::Property(number, locator)
            }
            Step::Action(action, site) => {
                if *action == Action::Break && self.loops == 0 {
                    self.error(site, "there is no <repeat> to break out of");
                }
                self.program.stops_mapping |= *action == Action::StopMapping;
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

    fn table(&mut self, path: &str, site: &Site) -> usize {
        let find = |tables: &[Table], name: &str| {
            tables.iter().position(|table| names::same(&table.name, name))
        };
        let path = Vec::from_iter(path.split('.').map(str::trim)).join(".");
        if let Some(table) = find(&self.program.tables, &path) {
            return table;
        }
        let (parent, name) = path.rsplit_once('.').unwrap_or(("", &path));
        let found = find(&self.program.tables, parent);
        if found.is_none() || name.is_empty() {
            self.error(
                site,
                format!("no <extract> above this one makes the detail table {}", Quoted(parent)),
            );
        }
        self.program.tables.push(Table {
            name: path.clone(),
            parent: found.unwrap_or(0),
            fields: Vec::new(),
        });
        self.program.tables.len() - 1
    }

    fn extract(
        &mut self,
        detail: Option<&str>,
        append: Append,
        fields: &[FieldOptions],
        site: &Site,
        filled: &mut Filled,
    ) -> Op {
        let table = detail.map_or(0, |path| self.table(path, site));
        if table > 0 && append != Append::Current {
            filled.retain(|&field| self.program.fields[field].table != table);
        }
        let mut fills = Vec::new();
        for field in fields {
            let fill = self.fill(table, field);
            for &(target, _) in fill.targets.iter().filter(|_| !fill.continues) {
                if !filled.insert(target) {
                    let name = Quoted(&self.program.fields[target].output.name);
                    let message = format!(
                        r#"the field {name} is extracted twice; only different branches of one <condition> may both do so, unless continue="true" joins the texts"#
                    );
                    self.error(&field.site, message);
                }
            }
            fills.push(fill);
        }
        if append == Append::Next {
            filled.retain(|&field| self.program.fields[field].table != table);
        }
        Op::Extract { table, append, fills }
    }

    fn fill(&mut self, table: usize, field: &FieldOptions) -> Fill {
        let location = match &field.input {
            FieldInput::Located(location) => (**location).clone(),
            _ => Location { site: field.site.clone(), ..Location::default() },
        };
        let (mut field, is_list) =
            (field.clone(), matches!(field.format.field_type, FieldType::List(_)));
        let from = match &field.input {
            FieldInput::Column(name) => self.locator(&location, Some(name)),
            FieldInput::Located(_) => self.locator(&location, Some(&field.name)),
            // A step's constant is for the rows that it fills, and not for all that are null.
            FieldInput::Constant => {
                let spell = |value: arrow::array::ArrayRef| match value.data_type() {
                    arrow::datatypes::DataType::List(_) => super::gather::list_text(&value),
                    _ => array_value_to_string(&value, 0).ok(),
                };
                let origin = Origin::Constant(
                    field.fill.take().and_then(spell).unwrap_or_default(),
                    Kind::Plain,
                );
                Locator { origin, pattern: None, join: None, site: location.site.clone() }
            }
        };
        let mut fill = Fill {
            from,
            targets: Vec::new(),
            splits_lines: false,
            continues: location.continues,
            is_list,
        };
        if !location.splits_lines {
            fill.targets.push(self.field(table, &field));
            return fill;
        }
        self.require(self.medium.has_pages(), &location.site, r#"split="lines""#);
        let lines = match fill.from.origin {
            Origin::Input(Place { height: Length::Count(lines @ 1..), .. }) => Some(lines as usize),
            _ => self.line_counts.get(&self.program.qualified(table, &field.name)).copied(),
        };
        let Some(lines) = lines else {
            field.format = ValueFormat::new(FieldType::List(FieldType::Text.into()));
            let target = self.field(table, &FieldOptions { fill: None, ..field });
            self.program.fields[target.0].counts_lines = true;
            return Fill { targets: vec![target], is_list: true, ..fill };
        };
        if lines > MAX_SPLIT_LINES {
            self.error(&location.site, format!("it would make more fields than the limit of {MAX_SPLIT_LINES}; use a detail table"));
        }
        let part = |line| FieldOptions { name: format!("{}_{line}", field.name), ..field.clone() };
        fill.targets = (1..=lines.clamp(1, MAX_SPLIT_LINES))
            .map(|line| self.field(table, &part(line)))
            .collect();
        Fill { splits_lines: true, ..fill }
    }

    /// Finds or adds a field, and the way in which a step reads it.
    fn field(&mut self, table: usize, options: &FieldOptions) -> (usize, u8) {
        let (fields, own) = (&mut self.program.fields, &mut self.program.tables[table].fields);
        let found = own
            .iter()
            .copied()
            .find(|&field| names::same(&fields[field].output.name, &options.name));
        let number = found.unwrap_or_else(|| {
            self.untyped.insert(*own.push_mut(fields.len()));
            let (output, is_seen) = (Output::new(options, None), Default::default());
            fields.push(Field { table, output, formats: Vec::new(), is_seen, counts_lines: false });
            fields.len() - 1
        });
        let field = &mut fields[number];
        let (known, given) = (field.output.format.field_type.clone(), &options.format.field_type);
        let fill = field.output.fill.take().or(options.fill.clone());
        let mut error = None;
        if !options.keep_type && self.untyped.remove(&number) {
            // Steps that give no type read it as the one that does.
            field.output = Output::new(
                &FieldOptions { name: field.output.name.clone(), ..options.clone() },
                None,
            );
            field.formats.iter_mut().for_each(|format| *format = options.format.clone());
        } else if !options.keep_type && known != *given {
            error = Some(format!(
                "the field {} is {given} here and {known} above",
                Quoted(&options.name)
            ));
        }
        field.output.fill = fill;
        let format = if options.keep_type && known != FieldType::Text {
            &field.output.format
        } else {
            &options.format
        };
        let variant =
            field.formats.iter().position(|other| other == format).unwrap_or(field.formats.len());
        if variant == field.formats.len() {
            field.formats.push(format.clone());
        }
        error.into_iter().for_each(|message| self.error(&options.site, message));
        (
            number,
            variant.try_into().unwrap_or_else(|_| {
                self.error(&options.site, "the field is read in too many ways");
                0
            }),
        )
    }

    fn path(&mut self, text: &str, site: &Site, of_each: bool) -> Path {
        let Medium::Tree(syntax) = self.medium else {
            self.require(false, site, if of_each { "each" } else { "path" });
            return Path::default();
        };
        match Path::parse(text, syntax) {
            Ok(path) => {
                self.program.names.note(&path, self.depth);
                if of_each { path.unwrapping() } else { path }
            }
            Err(reason) => {
                self.error(site, reason);
                Path::default()
            }
        }
    }

    /// `name` is that of the column or the member to read if the location names none.
    fn locator(&mut self, location: &Location, name: Option<&str>) -> Locator {
        let site = &location.site;
        let origin = match &location.read {
            Read::Input(spot) => Origin::Input(self.place(spot, name, site)),
            Read::Property(name) => Origin::Property(self.property(name, site)),
            Read::Constant(text) => Origin::Constant(text.clone(), Kind::Text),
            Read::Field(name) => {
                let program = &self.program;
                let fields = || program.fields.iter().enumerate().rev();
                let qualified = fields().find(|(_, own)| {
                    names::same(&program.qualified(own.table, &own.output.name), name)
                });
                let found = qualified
                    .or_else(|| fields().find(|(_, own)| names::same(&own.output.name, name)));
                found.map(|(field, _)| Origin::Field(field)).unwrap_or_else(|| {
                    self.error(site, format!("no field {} is extracted above", Quoted(name)));
                    Origin::Constant(String::new(), Kind::Text)
                })
            }
        };
        Locator {
            origin,
            pattern: location.pattern.clone(),
            join: location.join.clone(),
            site: site.clone(),
        }
    }

    fn place(&mut self, spot: &Spot, name: Option<&str>, site: &Site) -> Place {
        let (medium, Spot { left, right, top, height, column, path }) = (self.medium, spot);
        for (attribute, length) in
            [("left", left), ("right", right), ("top", top), ("height", height)]
        {
            let is_known = medium.has_pages() || (medium == Medium::Table && attribute == "top");
            match length {
                Some(_) if !is_known => self.require(false, site, attribute),
                Some(Length::Points(_)) => self.require(medium == Medium::Pdf, site, "a distance"),
                Some(Length::Count(count)) if matches!(attribute, "left" | "right") => match medium
                {
                    Medium::Pdf if *count != 0 => self.error(
                        site,
                        format!("in a PDF, {attribute} needs a unit, as in {count}mm"),
                    ),
                    Medium::Text if *count < 1 => self.error(site, "characters are counted from 1"),
                    _ => {}
                },
                _ => {}
            }
        }
        let amount = |length: Length| match length {
            Length::Count(count) => count as f64,
            Length::Points(points) => points,
        };
        let first = if medium == Medium::Text { 1.0 } else { 0.0 };
        let (left, right) =
            (left.map_or(f64::MIN, |left| amount(left) - first), right.map_or(f64::MAX, amount));
        if left >= right || height.is_some_and(|height| amount(height) < 0.0) {
            self.error(
                site,
                "the location is empty: right is before left, or its height is negative",
            );
        }
        self.require(column.is_none() || medium == Medium::Table, site, "column");
        let column = column.as_deref().or(name).filter(|_| medium == Medium::Table).map(|name| {
            let columns = &mut self.program.columns;
            columns.iter().position(|(other, _)| names::same(other, name)).unwrap_or_else(|| {
                columns.push((name.into(), site.clone()));
                columns.len() - 1
            })
        });
        let path = match (path, name, medium) {
            (Some(path), ..) => self.path(path, site, false),
            (None, Some(name), Medium::Tree(_)) => {
                let path = Path::of_member(name, !self.extracts);
                self.program.names.note(&path, self.depth);
                path
            }
            _ => Path::default(),
        };
        let (top, height) = (top.unwrap_or(Length::Count(0)), height.unwrap_or(Length::Count(1)));
        let in_line = match (medium, top, height) {
            (Medium::Text, Length::Count(top @ 0..), Length::Count(1)) => {
                Some((top as usize, left as usize, right as usize))
            }
            _ => None,
        };
        Place { left, right, top, height, column, path, in_line }
    }

    fn test(&mut self, test: &Test) -> Condition {
        let (location, check) = match test {
            Test::One(location, check) => (location, check),
            Test::All(tests) => {
                return Condition::All(tests.iter().map(|test| self.test(test)).collect());
            }
            Test::Any(tests) => {
                return Condition::Any(tests.iter().map(|test| self.test(test)).collect());
            }
            Test::Not(test) => return Condition::Not(self.test(test).into()),
        };
        let mut compare = |ordering, text: &str| {
            // In a pipeline, unlike in a file, a point is always a decimal point.
            let decimal = if text.contains(',') {
                self.program.numbers.decimal
            } else {
                Some(DecimalMark::Point)
            };
            let (format, text) =
                (ValueFormat { decimal, ..self.program.numbers.clone() }, text.trim());
            let number = Number::read(text, &format).map(|number| Bound::Number(number.to_f64()));
            let bound =
                number.or_else(|_| Moment::read(text, &format)?.micros(&format).map(Bound::Moment));
            Predicate::Compares(
                ordering,
                bound.unwrap_or_else(|_| {
                    self.error(
                        &location.site,
                        format!("{} is not plainly a number or a date", Quoted(text)),
                    );
                    Bound::Number(0.0)
                }),
            )
        };
        let predicate = match check {
            Check::Equals(text) => Predicate::Equals(text.trim().into()),
            Check::Contains(text) => Predicate::Contains(text.clone()),
            Check::Matches(pattern) => Predicate::Matches(pattern.clone()),
            Check::LessThan(bound) => compare(Ordering::Less, bound),
            Check::GreaterThan(bound) => compare(Ordering::Greater, bound),
            Check::Empty(is_empty) => Predicate::Empty(*is_empty),
        };
        Condition::One(self.locator(location, None).into(), predicate)
    }
}

impl Program {
    /// A field's name, after that of its table.
    pub fn qualified(&self, table: usize, name: &str) -> String {
        if table == 0 { name.into() } else { format!("{}.{name}", self.tables[table].name) }
    }
}
