//! What an XPath and a JSONPath both come to.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use siftload_core::names;

use super::namespaces::Namespaces;
use super::{Syntax, local};

#[derive(Debug, Clone, Default)]
pub(crate) struct Path {
    pub(super) is_absolute: bool,
    pub(super) steps: Vec<PathStep>,
    /// It reads the names of its nodes, and not their values.
    pub(super) gives_name: bool,
    /// An element that holds others gives its XML.
    pub(super) keeps_markup: bool,
    /// Its number among the [plain paths](PathNames::plain_paths), if it is one.
    pub(super) plain: Option<u32>,
}

#[derive(Debug, Clone)]
pub(super) struct PathStep {
    pub select: Select,
    pub filters: Vec<PathFilter>,
}

/// The nodes that a step takes from one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Select {
    Itself,
    Parent,
    /// It, and all that it holds at any depth.
    Below,
    /// Elements, or members of an object or of an array's objects.
    Named(String),
    /// The same or, failing that, an attribute; `price_unit` may be the attribute `unit` of `price`.
    Member(String),
    Attribute(Option<String>),
    Text,
    /// All elements, members or items.
    Any,
    /// The items of an array. Null has none, and any other value is its own one item.
    Unwrap,
    /// The same, but an object that is a map gives its members.
    Items,
}

#[derive(Debug, Clone)]
pub(super) enum PathFilter {
    /// From 0, or if negative from the end.
    Nth(i64),
    /// The path finds a node, with a value that compares in one of these ways if there are any.
    Has(Path, Option<(&'static [Ordering], Literal)>),
}

#[derive(Debug, Clone)]
pub(super) enum Literal {
    Text(String),
    Number(f64),
}

impl From<Select> for PathStep {
    fn from(select: Select) -> Self {
        Self { select, filters: Vec::new() }
    }
}

impl Path {
    fn of(selects: &[Select]) -> Self {
        Self { steps: selects.iter().cloned().map(PathStep::from).collect(), ..Self::default() }
    }

    pub fn of_member(name: &str, keeps_markup: bool) -> Self {
        Self { keeps_markup, ..Self::of(&[Select::Member(name.into())]) }
    }

    /// A path from the top of a document that can be followed while that is read.
    pub fn of_units(text: &str, syntax: Syntax) -> Result<Self, String> {
        let mut path = Self::parse(text, syntax)?;
        if syntax == Syntax::Xml && !path.is_absolute {
            path.steps.insert(0, Select::Below.into());
        }
        path.is_absolute = false;
        let goes_up = |step: &PathStep| {
            step.select == Select::Parent || step.paths().any(|inner| inner.leaves(Some(0)))
        };
        if path.steps.iter().any(goes_up) {
            return Err("the path of the units can only go down".into());
        }
        // A test of a node's own content needs only that node in memory, and not its parent.
        let split = |PathStep { select, filters }| match filters
            .iter()
            .any(|filter| matches!(filter, PathFilter::Nth(_)))
        {
            false if !filters.is_empty() => {
                vec![select.into(), PathStep { select: Select::Itself, filters }]
            }
            _ => vec![PathStep { select, filters }],
        };
        let steps = path.unwrapping().steps.into_iter().flat_map(split).collect();
        Ok(Self { steps, ..Self::default() })
    }

    /// An XML document is one record for steps, and otherwise a table of its root's children.
    pub fn of_default_units(syntax: Syntax, extracts: bool) -> Self {
        match syntax {
            Syntax::Json => Self::of(&[Select::Unwrap]),
            Syntax::Xml if extracts => Self::of(&[Select::Any]),
            Syntax::Xml => Self::of(&[Select::Any, Select::Any]),
        }
    }

    /// Visits the items of the array that it ends at.
    pub fn unwrapping(mut self) -> Self {
        if !self
            .steps
            .last()
            .is_some_and(|last| matches!(last.select, Select::Unwrap | Select::Items | Select::Any))
        {
            self.steps.push(Select::Unwrap.into());
        }
        self
    }

    /// How far below the unit it stays at least, from its start and after each step.
    fn depths(&self, start: Option<usize>) -> impl Iterator<Item = Option<usize>> {
        let start = start.filter(|_| !self.is_absolute);
        let after = self.steps.iter().scan(start, |depth, step| {
            *depth = depth.and_then(|depth| match step.select {
                Select::Parent => depth.checked_sub(1),
                Select::Itself | Select::Below | Select::Unwrap | Select::Items => Some(depth),
                _ => Some(depth + 1),
            });
            Some(*depth)
        });
        [start].into_iter().chain(after)
    }

    pub fn depth_after(&self, start: Option<usize>) -> Option<usize> {
        self.depths(start).last().flatten()
    }

    fn leaves(&self, start: Option<usize>) -> bool {
        let mut steps = self.steps.iter().zip(self.depths(start).skip(1));
        self.depth_after(start).is_none()
            || steps.any(|(step, depth)| step.paths().any(|inner| inner.leaves(depth)))
    }
}

impl PathStep {
    fn paths(&self) -> impl Iterator<Item = &Path> {
        self.filters.iter().filter_map(|filter| {
            if let PathFilter::Has(path, _) = filter { Some(path) } else { None }
        })
    }
}

/// The names in a program's paths.
#[derive(Debug, Default)]
pub(crate) struct PathNames {
    read: HashSet<String>,
    /// Those of the paths that leave their unit.
    outer: HashSet<String>,
    pub(super) leaves_unit: bool,
    /// Such a path may take nodes that it does not name.
    pub(super) takes_any: bool,
    /// A path reads the node at the cursor itself.
    pub(super) reads_itself: bool,
    pub namespaces: Namespaces,
    /// The name of a member, and a step to another name that it may have.
    pub(super) aliases: Vec<(String, Select)>,
    /// The paths that lead down from a unit by names alone, and their numbers by the key of the first name.
    pub(super) plain_paths: Vec<Vec<Select>>,
    by_first_name: HashMap<String, Vec<u32>>,
}

impl PathNames {
    pub fn note(&mut self, path: &mut Path, depth: Option<usize>) {
        let is_name = |step: &PathStep| {
            matches!(step.select, Select::Named(_) | Select::Member(_)) && step.filters.is_empty()
        };
        if let Some(PathStep { select: Select::Named(first) | Select::Member(first), .. }) =
            path.steps.first()
            && depth == Some(0)
            && !path.is_absolute
            && !path.gives_name
            && path.steps.iter().all(is_name)
        {
            path.plain = Some(self.plain_paths.len() as u32);
            self.by_first_name.entry(names::key(first)).or_default().extend(path.plain);
            self.plain_paths.push(path.steps.iter().map(|step| step.select.clone()).collect());
        }
        self.reads_itself |= path.steps.is_empty();
        self.add(path, path.leaves(depth));
        self.note_prefixes(path);
    }

    pub fn note_prefixes(&mut self, path: &Path) {
        for step in &path.steps {
            if let Select::Named(name) | Select::Member(name) | Select::Attribute(Some(name)) =
                &step.select
            {
                self.namespaces.names.extend(
                    name.split_once(':').map(|(prefix, rest)| (prefix.into(), rest.into())),
                );
            }
            step.paths().for_each(|inner| self.note_prefixes(inner));
        }
    }

    pub fn add_aliases(&mut self, name: &str, aliases: &[String]) {
        for alias in aliases.iter().filter(|alias| !names::same(alias, name)) {
            let pair = (name.into(), Select::Member(alias.clone()));
            self.aliases.extend((!self.aliases.contains(&pair)).then_some(pair));
        }
    }

    /// The plain paths that may start at a member of this name.
    pub(super) fn paths_from(&self, name: &str) -> Vec<u32> {
        let owners =
            self.aliases.iter().map(|(own, _)| own.as_str()).filter(|own| self.is_alias(own, name));
        let mut paths: Vec<u32> = owners
            .chain([name])
            .filter_map(|name| self.by_first_name.get(&names::key(name)))
            .flatten()
            .copied()
            .collect();
        paths.sort_unstable();
        paths.dedup();
        paths
    }

    pub(super) fn is_alias(&self, of: &str, name: &str) -> bool {
        self.aliases.iter().any(|(own, alias)| {
            own == of && matches!(alias, Select::Member(alias) if names::same(alias, name))
        })
    }

    /// The name by which the fields know a member.
    pub(super) fn unaliased<'a>(&'a self, name: &'a str) -> &'a str {
        let found = self
            .aliases
            .iter()
            .find(|(_, alias)| matches!(alias, Select::Member(alias) if names::same(alias, name)));
        found.map_or(name, |(own, _)| own)
    }

    fn add(&mut self, path: &Path, leaves: bool) {
        self.leaves_unit |= leaves;
        let mut is_within_name = false;
        for step in &path.steps {
            match &step.select {
                Select::Named(name) | Select::Member(name) | Select::Attribute(Some(name)) => {
                    self.read.insert(names::key(name));
                    self.outer.extend(leaves.then(|| names::key(local(name))));
                    is_within_name = true;
                }
                Select::Parent => is_within_name = false,
                Select::Itself | Select::Below => {}
                _ => self.takes_any |= leaves && !is_within_name,
            }
            step.paths().for_each(|inner| self.add(inner, leaves));
        }
        self.takes_any |= leaves && !is_within_name && !path.gives_name;
    }

    pub(super) fn reads(&self, name: &str) -> bool {
        self.read.contains(&names::key(name))
    }

    pub(super) fn reads_outside(&self, name: &str) -> bool {
        self.outer.iter().any(|outer| names::same(outer, local(name)))
    }
}
