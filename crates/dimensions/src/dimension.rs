//! The values of a dimension, as plain data.

use std::sync::OnceLock;

use foldhash::HashMap;

use crate::children::Children;
use crate::decisions::DecidedSpelling;
use crate::texts::{TextRef, Texts};
use crate::{Compare, DimensionOptions, Interval, Range, Scale, SimilarChoice};

/// What stands between the names of a path.
pub const PATH_SEPARATOR: &str = " > ";
/// The most levels that a dimension may have.
pub const MAX_DEPTH: usize = 256;
const MAX_VALUES: usize = 500_000_000;

/// The names in a path `A > B > C`. Where ` > ` divides it, a bare `>` is part of a name.
pub fn split_path(path: &str) -> impl Iterator<Item = &str> + Clone {
    let separator = if path.contains(PATH_SEPARATOR) { PATH_SEPARATOR } else { ">" };
    path.split(separator).map(str::trim).filter(|name| !name.is_empty())
}

/// A value's place in its [`Dimension`]. Unlike its id, it means nothing in another run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

impl Value {
    /// The place as an index.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Who vouches for a spelling.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReviewStatus {
    /// The pipeline or the dimension file.
    Declared,
    /// A person, in a review or an edit.
    Reviewed,
    /// It came from the data, and nobody has looked at it.
    Generated,
}

/// A text that matches a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Spelling<'a> {
    /// The value that the text matches.
    pub value: Value,
    /// The text as it was written.
    pub text: &'a str,
    /// The only scope in which it holds, if there is one.
    pub scope: Option<&'a str>,
    /// Who vouches for it.
    pub standing: ReviewStatus,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ValueNode {
    pub parent: Option<Value>,
    pub name: TextRef,
    pub code: TextRef,
    pub generated: bool,
    pub sift: bool,
    /// The name is only for display.
    pub name_is_label: bool,
    /// A person has seen this generated value.
    pub reviewed: bool,
    pub merged: bool,
    /// A later decision has said what its name means.
    pub is_overruled: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Synonym {
    pub value: Value,
    pub text: TextRef,
    pub scope: TextRef,
    pub standing: ReviewStatus,
}

/// A tree of values. It has no root: the top values have no parent.
#[derive(Debug, Clone)]
pub struct Dimension {
    pub(crate) options: DimensionOptions,
    pub(crate) texts: Texts,
    pub(crate) ids: Vec<i64>,
    pub(crate) nodes: Vec<ValueNode>,
    pub(crate) synonyms: Vec<Synonym>,
    /// Spellings, with their scopes, that a person has said to pass over.
    pub(crate) ignored: Vec<(TextRef, TextRef)>,
    /// The ranges, in the order of their values.
    pub(crate) ranges: Vec<(Value, Range)>,
    pub(crate) scale: Scale,
    pub(crate) intervals: Vec<(Value, Interval)>,
    pub(crate) sift_nodes: HashMap<Option<Value>, Vec<(Value, Interval)>>,
    pub(crate) property_names: Vec<String>,
    /// By value: the value, the property's place among the names, and its text.
    pub(crate) properties: Vec<(Value, u32, TextRef)>,
    pub(crate) survivors: HashMap<Value, Value>,
    /// Until the dimension is opened: ancestors that paths spell in two ways.
    pub(crate) implied_twins: HashMap<Value, Value>,
    /// Where values were before an edit, so that their old paths still lead to them.
    pub(crate) former_places: HashMap<(Option<Value>, String), Value>,
    /// By their folded texts, the spellings that a person's decisions have made.
    pub(crate) decided: HashMap<String, Vec<DecidedSpelling>>,
    /// By the folded text and the id of the ancestor.
    pub(crate) similar: HashMap<(String, Option<i64>), SimilarChoice>,
    pub(crate) children: OnceLock<Children>,
    pub(crate) by_id: OnceLock<HashMap<i64, Value>>,
    /// Whether a full path is a spelling. In some formats it is not.
    pub(crate) paths_match: bool,
}

impl Dimension {
    pub(crate) fn empty(options: DimensionOptions) -> Self {
        Self {
            options,
            texts: Texts::default(),
            ids: Vec::new(),
            nodes: Vec::new(),
            synonyms: Vec::new(),
            ignored: Vec::new(),
            ranges: Vec::new(),
            scale: Scale::Text,
            intervals: Vec::new(),
            sift_nodes: HashMap::default(),
            property_names: Vec::new(),
            properties: Vec::new(),
            survivors: HashMap::default(),
            implied_twins: HashMap::default(),
            former_places: HashMap::default(),
            decided: HashMap::default(),
            similar: HashMap::default(),
            children: OnceLock::new(),
            by_id: OnceLock::new(),
            paths_match: true,
        }
    }

    /// The dimension's name and settings.
    pub fn options(&self) -> &DimensionOptions {
        &self.options
    }

    /// How its spellings compare.
    pub fn compare(&self) -> Compare {
        self.options.compare
    }

    /// Every value, in the order of declaration and then of generation. Merged ones are included.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Value> + Clone + use<> {
        (0..self.nodes.len() as u32).map(Value)
    }

    /// The ids, by [`Value::index`].
    pub fn ids(&self) -> &[i64] {
        &self.ids
    }

    /// Returns the lasting id of a value.
    pub fn id(&self, value: Value) -> i64 {
        self.ids[value.index()]
    }

    /// The value that an id stands for: for a merged id, its survivor.
    pub fn by_id(&self, id: i64) -> Option<Value> {
        self.holder_of(id).map(|value| self.survivor(value))
    }

    /// Returns the value that has this id.
    pub fn holder_of(&self, id: i64) -> Option<Value> {
        self.by_id
            .get_or_init(|| self.ids.iter().copied().zip(self.values()).collect())
            .get(&id)
            .copied()
    }

    /// The value that this one was merged into, or else itself.
    pub fn survivor(&self, mut value: Value) -> Value {
        while self.nodes[value.index()].merged {
            value = self.survivors[&value];
        }
        value
    }

    /// A value's display name.
    pub fn name(&self, value: Value) -> &str {
        self.texts.get(self.nodes[value.index()].name)
    }

    /// A value's code in its taxonomy.
    pub fn code(&self, value: Value) -> Option<&str> {
        self.optional(self.nodes[value.index()].code)
    }

    /// Returns the parent of a value, unless it is at the top.
    pub fn parent(&self, value: Value) -> Option<Value> {
        self.nodes[value.index()].parent.map(|parent| self.survivor(parent))
    }

    /// A value, its parent, and so on to the top.
    pub fn lineage(&self, value: Value) -> impl Iterator<Item = Value> {
        std::iter::successors(Some(value), |&value| self.parent(value))
    }

    /// Appends a value's path, `A > B > C`.
    pub fn write_path(&self, value: Value, path: &mut String) {
        if let Some(parent) = self.parent(value) {
            self.write_path(parent, path);
            path.push_str(PATH_SEPARATOR);
        }
        path.push_str(self.name(value));
    }

    /// A value's path, `A > B > C`.
    pub fn path(&self, value: Value) -> String {
        let mut path = String::new();
        self.write_path(value, &mut path);
        path
    }

    /// Whether the data, and not a person, brought this value in.
    pub fn is_generated(&self, value: Value) -> bool {
        self.nodes[value.index()].generated
    }

    /// Whether this is a generated value that nobody has looked at.
    pub fn awaits_review(&self, value: Value) -> bool {
        let node = &self.nodes[value.index()];
        node.generated && !(node.reviewed || node.sift || node.merged)
    }

    /// Whether this value only sorts others into place.
    pub fn is_sift_node(&self, value: Value) -> bool {
        self.nodes[value.index()].sift
    }

    /// Whether a value's full path matches it.
    pub fn paths_match(&self) -> bool {
        self.paths_match
    }

    /// A value's bounds, if it is a range or a declared sift node.
    pub fn range(&self, value: Value) -> Option<&Range> {
        let place = self.ranges.binary_search_by_key(&value, |(value, _)| *value).ok()?;
        Some(&self.ranges[place].1)
    }

    /// What the ranges measure.
    pub fn scale(&self) -> Scale {
        self.scale
    }

    /// The ranges, in the order of declaration. Sift nodes are not among them.
    pub fn intervals(&self) -> &[(Value, Interval)] {
        &self.intervals
    }

    /// A value's properties, as name and text.
    pub fn properties(&self, value: Value) -> impl Iterator<Item = (&str, &str)> {
        let first = self.properties.partition_point(|property| property.0 < value);
        let of_value =
            self.properties[first..].iter().take_while(move |property| property.0 == value);
        of_value.map(|&(_, name, text)| {
            (self.property_names[name as usize].as_str(), self.texts.get(text))
        })
    }

    /// A value's name as a spelling, unless it is only a label.
    pub fn name_spelling(&self, value: Value) -> Option<Spelling<'_>> {
        let node = &self.nodes[value.index()];
        let survivor = self.survivor(value);
        let standing = match (node.generated, node.merged) {
            (false, _) => ReviewStatus::Declared,
            (true, true) if !node.is_overruled => ReviewStatus::Reviewed,
            (true, _) => ReviewStatus::Generated,
        };
        let spelling = Spelling { value: survivor, text: self.name(value), scope: None, standing };
        (!node.sift && !node.name_is_label).then_some(spelling)
    }

    /// Returns the synonyms of all values.
    pub fn synonyms(&self) -> impl ExactSizeIterator<Item = Spelling<'_>> {
        (0..self.synonyms.len()).map(|number| self.synonym(number))
    }

    /// One of the [`synonyms`](Self::synonyms).
    pub fn synonym(&self, number: usize) -> Spelling<'_> {
        let synonym = &self.synonyms[number];
        Spelling {
            value: self.survivor(synonym.value),
            text: self.texts.get(synonym.text),
            scope: self.optional(synonym.scope),
            standing: synonym.standing,
        }
    }

    /// Every name and synonym.
    pub fn spellings(&self) -> impl Iterator<Item = Spelling<'_>> {
        self.values().filter_map(|value| self.name_spelling(value)).chain(self.synonyms())
    }

    /// The texts, with their scopes, that a person has said to pass over.
    pub fn ignored(&self) -> impl ExactSizeIterator<Item = (&str, Option<&str>)> {
        (0..self.ignored.len()).map(|number| self.ignored_text(number))
    }

    /// One of the [`ignored`](Self::ignored) texts.
    pub fn ignored_text(&self, number: usize) -> (&str, Option<&str>) {
        let (text, scope) = self.ignored[number];
        (self.texts.get(text), self.optional(scope))
    }

    /// The deepest sift node below `start` that is reached by always taking the first child that
    /// holds `text`.
    pub fn sift(&self, start: Option<Value>, text: &str) -> Option<Value> {
        if self.sift_nodes.is_empty() {
            return start;
        }
        let position = crate::ScalePoint::Text(self.compare().folded(text));
        let mut reached = start;
        while let Some(children) = self.sift_nodes.get(&reached)
            && let Some((child, _)) =
                children.iter().find(|(_, interval)| interval.holds(&position))
        {
            reached = Some(*child);
        }
        reached
    }

    fn optional(&self, text: TextRef) -> Option<&str> {
        Some(self.texts.get(text)).filter(|text| !text.is_empty())
    }

    pub(crate) fn push(&mut self, id: i64, name: &str, node: ValueNode) -> Value {
        let value = Value(self.nodes.len() as u32);
        self.ids.push(id);
        self.nodes.push(ValueNode { name: self.texts.add(name), ..node });
        if let Some(by_id) = self.by_id.get_mut() {
            by_id.insert(id, value);
        }
        self.index_child(value);
        value
    }

    pub(crate) fn push_synonym(
        &mut self,
        value: Value,
        text: &str,
        scope: Option<&str>,
        standing: ReviewStatus,
    ) {
        let (text, scope) = (self.texts.add(text), self.texts.add(scope.unwrap_or_default()));
        self.synonyms.push(Synonym { value, text, scope, standing });
    }

    /// Why nothing more can be added, if that is so.
    pub(crate) fn overflow(&self) -> Option<String> {
        (self.texts.is_full() || self.nodes.len() >= MAX_VALUES).then(|| {
            format!(
                "dimension {} is past the limit of 500 million values or 2 GiB of text",
                self.options.name
            )
        })
    }
}
