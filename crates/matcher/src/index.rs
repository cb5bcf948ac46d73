//! Every spelling of a dimension, and which of several that look alike wins.

use foldhash::HashMap;
use siftload_dimensions::{Compare, Dimension, ReviewStatus, Spelling, Value, is_invisible};

use crate::hit::Hit;
use crate::table::KeyTable;
use crate::{Outcome, Query};

/// A spelling, by its place in the dimension.
#[derive(Debug, Clone, Copy)]
pub(crate) enum SpellingRef {
    Name(Value),
    Code(Value),
    Synonym(usize),
    Ignored(usize),
    /// Several that fold to one key.
    Group(usize),
    /// The key is a spelling as written, kept to spare the folding of text that is not ASCII.
    Alias,
}

impl SpellingRef {
    const SHIFT: u32 = 29;

    fn pack(self) -> u32 {
        let (tag, number) = match self {
            Self::Name(value) => (0, value.index()),
            Self::Code(value) => (1, value.index()),
            Self::Synonym(number) => (2, number),
            Self::Ignored(number) => (3, number),
            Self::Group(number) => (4, number),
            Self::Alias => (5, 0),
        };
        tag << Self::SHIFT | number as u32
    }

    fn unpack(bits: u32) -> Self {
        let number = bits & ((1 << Self::SHIFT) - 1);
        match bits >> Self::SHIFT {
            0 => Self::Name(Value(number)),
            1 => Self::Code(Value(number)),
            2 => Self::Synonym(number as usize),
            3 => Self::Ignored(number as usize),
            4 => Self::Group(number as usize),
            _ => Self::Alias,
        }
    }

    /// `None` for a name that does not match.
    pub fn resolve(self, dimension: &Dimension) -> Option<IndexEntry<'_>> {
        let spelled = |spelling: Spelling<'_>, kind| {
            (spelling.value, kind, SpellingRank::from(spelling.standing))
        };
        let (text, scope, (value, kind, rank)) = match self {
            Self::Name(value) => {
                let spelling = dimension.name_spelling(value)?;
                let kind = if spelling.value == value {
                    SpellingKind::Name
                } else {
                    SpellingKind::Synonym
                };
                (spelling.text, None, spelled(spelling, kind))
            }
            Self::Synonym(number) => {
                let spelling = dimension.synonym(number);
                (spelling.text, spelling.scope, spelled(spelling, SpellingKind::Synonym))
            }
            Self::Code(value) => (
                dimension.code(value)?,
                None,
                (dimension.survivor(value), SpellingKind::Code, SpellingRank::Declared),
            ),
            Self::Ignored(number) => {
                let (text, scope) = dimension.ignored_text(number);
                (text, scope, (Value(0), SpellingKind::Synonym, SpellingRank::Ignored))
            }
            Self::Group(_) | Self::Alias => return None,
        };
        let nested = (kind, rank) == (SpellingKind::Name, SpellingRank::Generated)
            && dimension.parent(value).is_some_and(|parent| !dimension.is_sift_node(parent));
        Some(IndexEntry { text, scope, value, kind, rank, nested })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SpellingKind {
    Name,
    Synonym,
    Code,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SpellingRank {
    Generated,
    Ignored,
    Reviewed,
    Declared,
}

impl From<ReviewStatus> for SpellingRank {
    fn from(standing: ReviewStatus) -> Self {
        match standing {
            ReviewStatus::Declared => Self::Declared,
            ReviewStatus::Reviewed => Self::Reviewed,
            ReviewStatus::Generated => Self::Generated,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct IndexEntry<'a> {
    pub text: &'a str,
    pub scope: Option<&'a str>,
    /// Meaningless if the rank is `Ignored`.
    pub value: Value,
    pub kind: SpellingKind,
    pub rank: SpellingRank,
    /// The name of a value that was generated under another.
    pub nested: bool,
}

impl IndexEntry<'_> {
    /// The answer for any text that folds to this one, if this is the only candidate.
    fn hit(&self) -> Hit {
        let certain = self.scope.is_none()
            && self.kind != SpellingKind::Code
            && self.rank != SpellingRank::Ignored;
        if certain { Hit::one(self.value) } else { Hit::UNSURE }
    }
}

/// Spellings that differ in nothing but their values, such as a thousand children named "Other".
#[derive(Debug, Clone)]
struct Variant {
    source: SpellingRef,
    values: Vec<Value>,
    /// Once there are many, the values under each of their ancestors.
    by_ancestor: HashMap<Value, Vec<Value>>,
}

impl Variant {
    const MANY: usize = 8;

    fn new(source: SpellingRef, value: Value) -> Self {
        Self { source, values: vec![value], by_ancestor: HashMap::default() }
    }

    fn push(&mut self, value: Value, dimension: &Dimension) {
        self.values.push(value);
        let unindexed = match self.values.len() {
            ..Self::MANY => &[][..],
            Self::MANY => &self.values,
            _ => &[value],
        };
        for &value in unindexed {
            dimension
                .lineage(value)
                .skip(1)
                .for_each(|ancestor| self.by_ancestor.entry(ancestor).or_default().push(value));
        }
    }

    /// At least the values under an ancestor.
    fn under(&self, ancestor: Option<Value>) -> &[Value] {
        match ancestor.filter(|_| self.values.len() >= Self::MANY) {
            Some(ancestor) => self.by_ancestor.get(&ancestor).map_or(&[], Vec::as_slice),
            None => &self.values,
        }
    }
}

/// The spellings that have one key.
#[derive(Debug, Clone, Default)]
struct SpellingGroup {
    variants: Vec<Variant>,
    /// Once there are many, their places by their folded scopes. Those for all scopes have "".
    by_scope: HashMap<String, Vec<usize>>,
}

impl SpellingGroup {
    const MANY: usize = 8;

    fn push(&mut self, variant: Variant, dimension: &Dimension) {
        self.variants.push(variant);
        let count = self.variants.len();
        let unindexed = if count > Self::MANY { count - 1 } else { 0 };
        for place in (unindexed..count).filter(|_| count >= Self::MANY) {
            let scope =
                self.variants[place].source.resolve(dimension).and_then(|entry| entry.scope);
            self.by_scope
                .entry(Compare::Loose.folded(scope.unwrap_or_default()))
                .or_default()
                .push(place);
        }
    }

    /// The places of at least those that hold in a scope.
    fn within(&self, scope: Option<&str>) -> impl Iterator<Item = usize> {
        let is_indexed = !self.by_scope.is_empty();
        let text = scope
            .filter(|_| is_indexed)
            .map(|scope| Compare::Loose.folded(scope))
            .filter(|text| !text.is_empty());
        let listed = [self.by_scope.get(""), text.and_then(|text| self.by_scope.get(&*text))];
        (0..if is_indexed { 0 } else { self.variants.len() })
            .chain(listed.into_iter().flatten().flatten().copied())
    }
}

/// Which spellings and values a search may use.
#[derive(Clone, Copy)]
pub(crate) struct SearchFilter<'a> {
    pub kind: &'a dyn Fn(SpellingKind) -> bool,
    pub value: &'a dyn Fn(Value, SpellingKind) -> bool,
}

#[derive(Debug, Clone)]
pub(crate) struct SpellingIndex {
    pub table: KeyTable,
    groups: Vec<SpellingGroup>,
}

impl SpellingIndex {
    pub fn new(keys: usize, compare: Compare) -> Self {
        Self { table: KeyTable::new(keys, compare == Compare::Loose), groups: Vec::new() }
    }

    /// Adds a spelling. Returns whether its key was taken, so that earlier answers may change.
    pub fn insert(
        &mut self,
        dimension: &Dimension,
        source: SpellingRef,
        scratch: &mut String,
    ) -> bool {
        let Some(new) = source.resolve(dimension) else { return false };
        let key =
            if is_plain(new.text) { new.text } else { dimension.compare().fold(new.text, scratch) };
        let slot = self.table.entry(key.as_bytes());
        let was = slot.hit;
        if was == Hit::MISS {
            (slot.hit, slot.source) = (new.hit(), source.pack());
        } else {
            let group = match SpellingRef::unpack(slot.source) {
                SpellingRef::Group(group) => group,
                source => {
                    let first =
                        source.resolve(dimension).map(|old| Variant::new(source, old.value));
                    self.groups.push(SpellingGroup {
                        variants: first.into_iter().collect::<Vec<_>>(),
                        ..SpellingGroup::default()
                    });
                    self.groups.len() - 1
                }
            };
            (slot.hit, slot.source) = (
                if was == new.hit() { was } else { Hit::UNSURE },
                SpellingRef::Group(group).pack(),
            );
            let group = &mut self.groups[group];
            let is_alike = |&place: &usize| {
                let old = group.variants[place].source.resolve(dimension);
                old.is_some_and(|old| IndexEntry { value: new.value, ..old } == new)
            };
            let alike = group.within(new.scope).find(is_alike);
            match alike {
                Some(place) => group.variants[place].push(new.value, dimension),
                None => group.push(Variant::new(source, new.value), dimension),
            }
        }
        let (hit, source) = (slot.hit, SpellingRef::unpack(slot.source));
        let mut alias = |text: &str| {
            if text != key && !text.eq_ignore_ascii_case(key) {
                let slot = self.table.entry(text.as_bytes());
                (slot.hit, slot.source) = (hit, SpellingRef::Alias.pack());
            }
        };
        match source {
            SpellingRef::Group(group) if hit != was => {
                self.groups[group]
                    .variants
                    .iter()
                    .filter_map(|variant| variant.source.resolve(dimension))
                    .for_each(|old| alias(old.text));
            }
            _ => alias(new.text),
        }
        was != Hit::MISS
    }

    /// Appends the values that the best spellings of `query.text` name. A spelling for the scope
    /// beats one for all; then a declared one beats a generated one; then an exact one wins.
    pub fn find(
        &self,
        dimension: &Dimension,
        query: &Query,
        filter: SearchFilter,
        found: &mut Vec<Value>,
    ) -> Outcome {
        let mut scratch = String::new();
        let text = query.text;
        let key = if is_plain(text) { text } else { dimension.compare().fold(text, &mut scratch) };
        let Some(slot) = self.table.get(key.as_bytes()) else { return Outcome::NoMatch };
        let start = found.len();
        let mut best = None;
        // What reviews have said: `None` is to ignore the text.
        let mut decided = Vec::new();
        let mut offer = |candidate: IndexEntry, values: &[Value]| {
            // A value may have been generated with an invisible character at one end.
            let is_as_written =
                dimension.compare() == Compare::Loose && candidate.text == text.trim();
            let exact = is_as_written || candidate.text == dimension.compare().tidy(text);
            let in_scope = candidate.scope.is_none_or(|text| {
                query.scope.is_some_and(|scope| Compare::Loose.same(text, scope))
            });
            if !in_scope
                || !(filter.kind)(candidate.kind)
                || (candidate.kind == SpellingKind::Code && !exact)
            {
                return;
            }
            let ignored = candidate.rank == SpellingRank::Ignored;
            let mut values = values
                .iter()
                .copied()
                .filter(|&value| ignored || (filter.value)(value, candidate.kind))
                .peekable();
            let Some(&first) = values.peek() else { return };
            // New York the state must not become ambiguous when New York the city is generated.
            let rank = Some((
                candidate.scope.is_some(),
                candidate.rank,
                query.all || !candidate.nested,
                exact,
                is_as_written,
            ));
            if matches!(candidate.rank, SpellingRank::Reviewed | SpellingRank::Ignored) {
                decided
                    .extend(values.clone().take(2).map(|value| Some(value).filter(|_| !ignored)));
            }
            if rank > best {
                best = rank;
                found.truncate(start);
            }
            if rank == best {
                // Two different values are enough to show that one id will not do.
                let mut distinct = 0;
                found.extend(values.take_while(|&value| {
                    distinct += usize::from(value != first);
                    query.all || distinct < 2
                }));
            }
        };
        match SpellingRef::unpack(slot.source) {
            SpellingRef::Group(group) => {
                let group = &self.groups[group];
                for variant in group.within(query.scope).map(|place| &group.variants[place]) {
                    variant
                        .source
                        .resolve(dimension)
                        .into_iter()
                        .for_each(|candidate| offer(candidate, variant.under(query.within)));
                }
            }
            source => source
                .resolve(dimension)
                .into_iter()
                .for_each(|candidate| offer(candidate, &[candidate.value])),
        }
        // Names that differ only invisibly may each have an id. A further spelling takes the first.
        if matches!(best, Some((_, SpellingRank::Generated, ..)))
            && found[start..].iter().any(|&value| dimension.name(value).contains(is_invisible))
            && found[start..]
                .iter()
                .all(|&value| dimension.parent(value) == dimension.parent(found[start]))
        {
            found[start..].sort_unstable();
            found.truncate(start + 1);
        }
        let ambiguous = found[start..].iter().any(|&value| value != found[start]);
        decided.dedup();
        if let ([decision], true) = (&decided[..], ambiguous && !query.all) {
            found.truncate(start);
            found.extend(*decision);
            return decision.map_or(Outcome::Ignored, |_| Outcome::Matched);
        }
        match best {
            None => Outcome::NoMatch,
            Some((_, SpellingRank::Ignored, ..)) => {
                found.truncate(start);
                Outcome::Ignored
            }
            Some(_) => {
                found[start..].sort_unstable();
                Outcome::Matched
            }
        }
    }

    /// The spellings that share a key with another.
    pub fn rivals<'a>(
        &'a self,
        dimension: &'a Dimension,
    ) -> impl Iterator<Item = impl Iterator<Item = IndexEntry<'a>> + Clone> {
        self.groups.iter().map(|group| members(&group.variants, dimension))
    }

    /// The spellings that have the key of this text.
    pub fn candidates<'a>(&'a self, dimension: &'a Dimension, text: &str) -> Vec<IndexEntry<'a>> {
        match self
            .table
            .get(dimension.compare().folded(text).as_bytes())
            .map(|slot| SpellingRef::unpack(slot.source))
        {
            Some(SpellingRef::Group(group)) => {
                members(&self.groups[group].variants, dimension).collect()
            }
            source => {
                source.and_then(|source| source.resolve(dimension)).into_iter().collect::<Vec<_>>()
            }
        }
    }
}

fn members<'a>(
    group: &'a [Variant],
    dimension: &'a Dimension,
) -> impl Iterator<Item = IndexEntry<'a>> + Clone {
    group.iter().flat_map(|variant| {
        let candidate = variant.source.resolve(dimension);
        variant.values.iter().filter_map(move |&value| Some(IndexEntry { value, ..candidate? }))
    })
}

/// Whether folding would change nothing but the case of ASCII letters, which the table drops.
#[inline]
pub(crate) fn is_plain(text: &str) -> bool {
    let mut after_space = true;
    let mut plain = true;
    for &byte in text.as_bytes() {
        plain &= byte.is_ascii_graphic() | ((byte == b' ') & !after_space);
        after_space = byte == b' ';
    }
    plain & !after_space
}
