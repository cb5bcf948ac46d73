//! Collects declared values, and checks that they make a tree.

use foldhash::{HashMap, HashMapExt};
use siftload_core::Quoted;

use crate::dimension::ValueNode;
use crate::texts::TextRef;
use crate::{Compare, Dimension, MAX_DEPTH, Problem, Problems, Range, ReviewStatus, Scale, Value};

/// Stands for the id of a value that was declared without one.
pub const NO_ID: i64 = i64::MIN;
/// More than this would bury the first.
const MAX_PROBLEMS: usize = 20;

/// A dimension's name and settings.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DimensionOptions {
    /// The name, under which its ids are saved.
    pub name: String,
    /// The number by which expressions and files can refer to it.
    pub number: Option<i64>,
    /// Where the ids that it gives out start.
    pub first_id: i64,
    /// How its spellings compare.
    pub compare: Compare,
    /// Its ranges are over text, even if every bound looks like a number or a date.
    pub text_bounds: bool,
}

impl DimensionOptions {
    /// Returns the default settings for a dimension of this name.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            number: None,
            first_id: 1_000_000_000,
            compare: Compare::Loose,
            text_bounds: false,
        }
    }
}

/// How a declaration names its parent, which may be declared later.
#[derive(Debug, Clone, Copy)]
pub enum ParentRef<'a> {
    /// A value that was added before.
    Value(Value),
    /// The value with this id.
    Id(i64),
    /// The value with this code.
    Code(&'a str),
}

/// One value as its author wrote it.
#[derive(Debug, Clone, Default)]
pub struct Declaration<'a> {
    /// Its id. Without one it is given one, which is saved.
    pub id: Option<i64>,
    /// The name under which it is shown.
    pub name: &'a str,
    /// The name does not match; only synonyms do.
    pub name_is_label: bool,
    /// Its identity in a taxonomy whose ids are text.
    pub code: Option<&'a str>,
    /// The value above it, unless it is at the top.
    pub parent: Option<ParentRef<'a>>,
    /// The bounds of the numbers or dates that match it.
    pub range: Option<Range>,
    /// The bounds sort generated values into place, and match nothing.
    pub sift: bool,
}

impl<'a> Declaration<'a> {
    /// A top value with nothing but a name.
    pub fn named(name: &'a str) -> Self {
        Self { name, ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy)]
enum ParentKey {
    Id(i64),
    Code(TextRef),
}

/// The values of a dimension as a user declared them.
#[derive(Debug, Clone)]
pub struct Declarations {
    pub(crate) dimension: Dimension,
    links: Vec<(Value, ParentKey)>,
}

/// Declarations that make a tree.
#[derive(Debug, Clone)]
pub struct CheckedValues(pub(crate) Dimension);

impl Declarations {
    /// Starts a dimension that has no values yet.
    pub fn new(options: DimensionOptions) -> Self {
        Self { dimension: Dimension::empty(options), links: Vec::new() }
    }

    /// Returns the values so far, which are not yet checked.
    pub fn declared(&self) -> &Dimension {
        &self.dimension
    }

    /// Returns the options, for a format that only learns some of them from its values.
    pub fn options_mut(&mut self) -> &mut DimensionOptions {
        &mut self.dimension.options
    }

    /// Keeps the full path of a value from being one of its spellings.
    pub fn ignore_paths(&mut self) {
        self.dimension.paths_match = false;
    }

    /// Gives a value an id, unless it was declared with one.
    pub fn offer_id(&mut self, value: Value, id: i64) {
        let known = &mut self.dimension.ids[value.index()];
        *known = if *known == NO_ID { id } else { *known };
    }

    /// Adds a value, and returns it for its children to name.
    pub fn add(&mut self, declaration: Declaration) -> Value {
        let parent = match declaration.parent {
            Some(ParentRef::Value(parent)) => Some(parent),
            _ => None,
        };
        let value = self.dimension.push(
            NO_ID,
            declaration.name,
            ValueNode { parent, ..ValueNode::default() },
        );
        self.describe(value, declaration);
        value
    }

    /// Gives a value all of a declaration but its name.
    pub(crate) fn describe(&mut self, value: Value, declaration: Declaration) {
        let dimension = &mut self.dimension;
        dimension.ids[value.index()] = declaration.id.unwrap_or(NO_ID);
        let node = &mut dimension.nodes[value.index()];
        node.code = dimension.texts.add(declaration.code.unwrap_or_default());
        (node.sift, node.name_is_label) = (declaration.sift, declaration.name_is_label);
        match declaration.parent {
            Some(ParentRef::Id(id)) => self.links.push((value, ParentKey::Id(id))),
            Some(ParentRef::Code(code)) => {
                self.links.push((value, ParentKey::Code(dimension.texts.add(code))))
            }
            _ => {}
        }
        let range = declaration.range.or(declaration.sift.then(Range::default));
        dimension.ranges.extend(range.map(|range| (value, range)));
    }

    /// Adds another spelling of a value, for every record or only for those of one scope.
    pub fn add_synonym(&mut self, value: Value, text: &str, scope: Option<&str>) {
        self.dimension.push_synonym(value, text, scope, ReviewStatus::Declared);
    }

    /// Attaches a named text to a value.
    pub fn add_property(&mut self, value: Value, name: &str, text: &str) {
        let place = self.dimension.property_place(name);
        self.dimension.properties.push((value, place, self.dimension.texts.add(text)));
    }

    /// Links the values to their parents.
    ///
    /// # Errors
    ///
    /// Lists every repeated id or code, missing parent, cycle and empty range.
    pub fn check(mut self) -> Result<CheckedValues, Problems> {
        let mut problems = Vec::new();
        let mut report = |value, reason| {
            if problems.len() < MAX_PROBLEMS {
                problems.push(Problem { value, reason });
            }
        };
        match self.dimension.overflow() {
            Some(reason) => report(Value(0), reason),
            None => {
                self.link(&mut report);
                self.check_depths(&mut report);
                self.place_ranges(&mut report);
            }
        }
        self.dimension.properties.sort_by_key(|property| property.0);
        self.dimension.children.take();
        problems.sort_by_key(|problem| problem.value);
        if problems.is_empty() {
            Ok(CheckedValues(self.dimension))
        } else {
            Err(Problems(problems))
        }
    }

    fn link(&mut self, report: &mut impl FnMut(Value, String)) {
        let dimension = &self.dimension;
        let (mut by_id, mut by_code) = (HashMap::new(), HashMap::new());
        by_id.reserve(dimension.ids.iter().filter(|&&id| id != NO_ID).count());
        for value in dimension.values() {
            let id = dimension.id(value);
            if id != NO_ID
                && let Some(other) = by_id.insert(id, value)
            {
                report(
                    value,
                    format!(
                        "the id {id} is repeated: {} has it too",
                        Quoted(dimension.name(other))
                    ),
                );
            }
            if let Some(code) = dimension.code(value)
                && let Some(other) = by_code.insert(code, value)
            {
                report(
                    value,
                    format!(
                        "the code {} is repeated: {} has it too",
                        Quoted(code),
                        Quoted(dimension.name(other))
                    ),
                );
            }
        }
        let mut parent_of = |&(value, link): &(Value, ParentKey)| {
            let found = match link {
                ParentKey::Id(id) => by_id.get(&id).ok_or_else(|| format!("the id {id}")),
                ParentKey::Code(code) => {
                    let code = dimension.texts.get(code);
                    by_code.get(code).ok_or_else(|| format!("the code {}", Quoted(code)))
                }
            };
            let name = Quoted(dimension.name(value));
            found
                .map_err(|wanted| {
                    report(value, format!("the parent of {name} is missing: no value has {wanted}"))
                })
                .ok()
                .copied()
        };
        let parents: Vec<Option<Value>> = self.links.iter().map(&mut parent_of).collect();
        for (&(value, _), parent) in self.links.iter().zip(parents) {
            self.dimension.nodes[value.index()].parent = parent;
        }
    }

    fn check_depths(&self, report: &mut impl FnMut(Value, String)) {
        const VISITING: usize = usize::MAX;
        let dimension = &self.dimension;
        let mut depths = vec![0; dimension.nodes.len()];
        let mut chain = Vec::new();
        for start in dimension.values() {
            let mut depth = 0;
            for value in dimension.lineage(start) {
                match depths[value.index()] {
                    0 => depths[value.index()] = VISITING,
                    VISITING => {
                        let circle = chain.iter().skip_while(|&&other| other != value).take(10);
                        let circle: Vec<_> = circle
                            .map(|&value| Quoted(dimension.name(value)).to_string())
                            .collect();
                        report(value, format!("the parents make a cycle: {}", circle.join(", ")));
                        break;
                    }
                    known => {
                        depth = known;
                        break;
                    }
                }
                chain.push(value);
            }
            for value in chain.drain(..).rev() {
                depth += 1;
                depths[value.index()] = depth;
                if depth == MAX_DEPTH + 1 {
                    report(
                        value,
                        format!("the tree is deeper than the limit of {MAX_DEPTH} levels"),
                    );
                }
            }
        }
    }

    fn place_ranges(&mut self, report: &mut impl FnMut(Value, String)) {
        let dimension = &mut self.dimension;
        dimension.ranges.sort_by_key(|(value, _)| *value);
        let matching =
            dimension.ranges.iter().filter(|(value, _)| !dimension.nodes[value.index()].sift);
        if !dimension.options.text_bounds {
            dimension.scale = Scale::of(matching.clone().flat_map(|(_, range)| range.bounds()));
            // One slip among numbers must not quietly turn them all into text.
            let wordless = |bound: &str| {
                !bound.starts_with(char::is_alphabetic)
                    && bound.contains(|c: char| c.is_ascii_digit())
            };
            if dimension.scale == Scale::Text
                && matching.clone().flat_map(|(_, range)| range.bounds()).all(wordless)
            {
                let first =
                    Scale::of(matching.clone().flat_map(|(_, range)| range.bounds()).take(1));
                let odd = |bound: &&str| {
                    first == Scale::Text || first.position(bound, Compare::Exact).is_none()
                };
                for (value, range) in matching {
                    if let Some(bound) = range.bounds().find(odd) {
                        let advice = r#"write numbers as 1234.5 and dates as 2026-12-31, or set bounds="text""#;
                        report(
                            *value,
                            format!(
                                "the bound {} is not clearly of the same kind as the others; {advice}",
                                Quoted(bound)
                            ),
                        );
                    }
                }
                return;
            }
        }
        for (value, range) in &dimension.ranges {
            let node = dimension.nodes[value.index()];
            let scale = if node.sift { Scale::Text } else { dimension.scale };
            match scale.interval(range, dimension.options.compare) {
                Ok(interval) if node.sift => {
                    dimension.sift_nodes.entry(node.parent).or_default().push((*value, interval))
                }
                Ok(interval) => dimension.intervals.push((*value, interval)),
                Err(reason) => report(*value, reason),
            }
        }
    }
}

impl CheckedValues {
    /// The declared values. Those that were declared without an id have none yet.
    pub fn declared(&self) -> &Dimension {
        &self.0
    }

    /// Whether some value needs an id from the saved state.
    pub fn needs_ids(&self) -> bool {
        self.0.ids.contains(&NO_ID)
    }
}
