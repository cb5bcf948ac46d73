//! Follows a path down the tree, one name at a time.

use siftload_dimensions::{Value, split_path};

use crate::index::{SearchFilter, SpellingKind};
use crate::{Matcher, Query};

/// The names of a path with a separator of the user's.
pub(crate) fn names<'a>(
    path: &'a str,
    separator: &'a str,
) -> impl Iterator<Item = &'a str> + Clone {
    path.split(separator).map(str::trim).filter(|name| !name.is_empty())
}

impl Matcher {
    /// Appends the values at the end of a path from the top or, failing that, from `query.within`.
    pub(crate) fn find_path<'a>(
        &self,
        names: impl Iterator<Item = &'a str> + Clone,
        query: &Query,
        found: &mut Vec<Value>,
    ) {
        let (reached, rest) = self.descend(None, names.clone(), query);
        if rest == 0 {
            found.extend(
                reached.into_iter().flatten().filter(|&value| self.is_within(value, query)),
            );
        }
        if found.is_empty() && query.within.is_some() {
            let (reached, rest) = self.descend(query.within, names, query);
            found.extend(
                reached
                    .into_iter()
                    .flatten()
                    .filter(|&value| rest == 0 && self.is_within(value, query)),
            );
        }
    }

    /// The one value that the longest known start of a path leads to.
    pub(crate) fn nearest_ancestor(&self, query: &Query) -> Option<Value> {
        [None, query.within].into_iter().find_map(|start| {
            let (reached, _) = match query.path_separator {
                Some(separator) => self.descend(start, names(query.text, separator), query),
                None => self.descend(start, split_path(query.text), query),
            };
            let [Some(value)] = reached[..] else { return None };
            self.is_within(value, query).then_some(value)
        })
    }

    /// Goes down as far as the names lead. Returns the values reached, and the names left over.
    pub(crate) fn descend<'a>(
        &self,
        start: Option<Value>,
        mut names: impl Iterator<Item = &'a str>,
        query: &Query,
    ) -> (Vec<Option<Value>>, usize) {
        let dimension = &self.dimension;
        let (mut reached, mut children) = (vec![start], Vec::new());
        while let Some(name) = names.next() {
            children.clear();
            reached
                .iter()
                .for_each(|&parent| dimension.children_named(parent, name, &mut children));
            // A value may have the name of the sift node beside it; as a last name it is meant.
            if children.iter().any(|&child| !dimension.is_sift_node(child)) {
                children.retain(|&child| !dimension.is_sift_node(child));
            }
            if children.is_empty() {
                let below = |value, _| reached.contains(&dimension.parent(value));
                let filter =
                    SearchFilter { kind: &|kind| kind != SpellingKind::Name, value: &below };
                self.index.find(
                    dimension,
                    &Query { text: name, all: true, ..*query },
                    filter,
                    &mut children,
                );
                children.dedup();
            }
            if children.is_empty() {
                return (reached, 1 + names.count());
            }
            reached.clear();
            reached.extend(children.iter().copied().map(Some));
        }
        (reached, 0)
    }
}
