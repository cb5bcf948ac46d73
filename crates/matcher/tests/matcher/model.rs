//! The rules of matching, written as plainly as can be: one record at a time, by linear search.

use siftload_matcher::dimensions::Compare;
use siftload_matcher::{MatchCounts, MatchOptions, Unmatched};

#[derive(Debug, Clone, Default)]
pub struct Node {
    pub id: i64,
    pub name: String,
    pub parent: Option<usize>,
    pub declared: bool,
    pub is_sift_node: bool,
    pub code: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Synonym {
    pub node: usize,
    pub text: String,
    pub scope: Option<String>,
    pub declared: bool,
}

#[derive(Debug, Clone)]
pub struct Model {
    pub nodes: Vec<Node>,
    pub synonyms: Vec<Synonym>,
    pub compare: Compare,
    pub next_id: i64,
}

#[derive(Debug, Clone, Default)]
pub struct Record {
    /// One for each column.
    pub texts: Vec<Option<String>>,
    pub scope: Option<String>,
    pub within: Option<usize>,
    pub live: bool,
    /// One id is wanted, and not a list.
    pub single: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Name,
    Synonym,
    Code,
}

impl Model {
    fn fold(&self, text: &str) -> String {
        if self.compare == Compare::Exact {
            text.into()
        } else {
            text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
        }
    }

    fn tidy<'a>(&self, text: &'a str) -> &'a str {
        if self.compare == Compare::Exact { text } else { text.trim() }
    }

    fn is_within(&self, node: usize, record: &Record) -> bool {
        let mut ancestors =
            std::iter::successors(self.nodes[node].parent, |&node| self.nodes[node].parent);
        record.within.is_none_or(|wanted| ancestors.any(|ancestor| ancestor == wanted))
    }

    /// The nodes of the best spellings: scoped, then declared, then at the top, then exact.
    fn spelled(
        &self,
        text: &str,
        record: &Record,
        allowed: impl Fn(usize, Kind) -> bool,
    ) -> Vec<usize> {
        let nodes = || self.nodes.iter().enumerate();
        let names = nodes()
            .filter(|(_, node)| !node.is_sift_node)
            .map(|(at, node)| (at, &node.name, Kind::Name, false, node.declared));
        let codes = nodes().filter_map(|(at, node)| {
            Some((
                at,
                node.code.as_ref().filter(|code| *code == self.tidy(text))?,
                Kind::Code,
                false,
                true,
            ))
        });
        let in_scope = self
            .synonyms
            .iter()
            .filter(|synonym| synonym.scope.is_none() || synonym.scope == record.scope);
        let synonyms = in_scope.map(|synonym| {
            (synonym.node, &synonym.text, Kind::Synonym, synonym.scope.is_some(), synonym.declared)
        });
        let fitting = names.chain(codes).chain(synonyms).filter(|&(node, own, kind, ..)| {
            self.fold(own) == self.fold(text) && allowed(node, kind)
        });
        let ranked: Vec<_> = fitting
            .map(|(node, other, kind, scoped, declared)| {
                let nested = !declared
                    && kind == Kind::Name
                    && self.nodes[node]
                        .parent
                        .is_some_and(|parent| !self.nodes[parent].is_sift_node);
                ((scoped, declared, !(nested && record.single), other == self.tidy(text)), node)
            })
            .collect();
        let best = ranked.iter().map(|(rank, _)| *rank).max();
        let mut found: Vec<usize> = ranked
            .into_iter()
            .filter(|(rank, _)| Some(*rank) == best)
            .map(|(_, node)| node)
            .collect();
        found.sort();
        found.dedup();
        found
    }

    /// The nodes reached, and how many names led there.
    fn descend(
        &self,
        start: Option<usize>,
        names: &[&str],
        record: &Record,
    ) -> (Vec<Option<usize>>, usize) {
        let mut reached = vec![start];
        for (used, name) in names.iter().enumerate() {
            let mut next = Vec::new();
            for &parent in &reached {
                let named = |same: &dyn Fn(&str) -> bool| {
                    (0..self.nodes.len())
                        .filter(|&at| self.nodes[at].parent == parent && same(&self.nodes[at].name))
                        .collect::<Vec<_>>()
                };
                let exactly = named(&|text| text == *name);
                next.extend(if exactly.is_empty() {
                    named(&|text| self.fold(text) == self.fold(name))
                } else {
                    exactly
                });
            }
            if next.iter().any(|&node| !self.nodes[node].is_sift_node) {
                next.retain(|&node| !self.nodes[node].is_sift_node);
            }
            if next.is_empty() {
                next = self.spelled(name, record, |node, kind| {
                    kind != Kind::Name && reached.contains(&self.nodes[node].parent)
                });
            }
            if next.is_empty() {
                return (reached, used);
            }
            reached = next.into_iter().map(Some).collect();
        }
        (reached, names.len())
    }

    fn scan(&self, text: &str, record: &Record) -> Vec<usize> {
        let in_word = |c: Option<char>| c.is_some_and(char::is_alphanumeric);
        let edges: Vec<usize> = (0..=text.len())
            .filter(|&at| {
                text.is_char_boundary(at)
                    && !(in_word(text[..at].chars().last()) && in_word(text[at..].chars().next()))
            })
            .collect();
        let mut parts: Vec<(usize, usize)> =
            edges.iter().flat_map(|&start| edges.iter().map(move |&end| (start, end))).collect();
        parts.retain(|&(start, end)| start < end && text[start..end].trim() == &text[start..end]);
        parts.sort_by_key(|&(start, end)| {
            (usize::MAX - text[start..end].chars().filter(|c| *c != ' ').count(), start)
        });
        let mut taken: Vec<(usize, usize, Vec<usize>)> = Vec::new();
        for (start, end) in parts {
            let found = self.spelled(&text[start..end], record, |node, kind| {
                kind != Kind::Code && self.is_within(node, record)
            });
            if !found.is_empty() && taken.iter().all(|other| end <= other.0 || other.1 <= start) {
                taken.push((start, end, found));
            }
        }
        taken.sort();
        distinct(taken.into_iter().flat_map(|(.., found)| found))
    }

    fn find(&self, text: &str, options: &MatchOptions, record: &Record) -> Vec<usize> {
        if options.scan {
            return self.scan(text, record);
        }
        let separator = options.path_separator.as_deref();
        let is_top_name = |node: usize| {
            self.nodes[node].parent == record.within
                || separator.is_none_or(|separator| text.contains(separator))
        };
        let found = self.spelled(text, record, |node, kind| {
            self.is_within(node, record) && (kind != Kind::Name || is_top_name(node))
        });
        let names =
            pieces(text, separator.unwrap_or(if text.contains(" > ") { " > " } else { ">" }));
        if !found.is_empty() || (separator.is_none() && names.len() < 2) {
            return found;
        }
        let from = |start| {
            let (reached, used) = self.descend(start, &names, record);
            distinct(
                reached
                    .into_iter()
                    .flatten()
                    .filter(|&node| used == names.len() && self.is_within(node, record)),
            )
        };
        Some(from(None)).filter(|found| !found.is_empty()).unwrap_or_else(|| from(record.within))
    }

    fn add(&mut self, parent: Option<usize>, name: &str, is_sift_node: bool) -> usize {
        self.nodes.push(Node {
            id: self.next_id,
            name: name.into(),
            parent,
            is_sift_node,
            ..Node::default()
        });
        self.next_id += 1;
        self.nodes.len() - 1
    }

    /// `Err` tells whether a path could not be made because its start is ambiguous.
    fn generate(
        &mut self,
        text: &str,
        options: &MatchOptions,
        record: &Record,
    ) -> Result<usize, bool> {
        let (name, mut parent) = (self.tidy(text), record.within);
        if let Some(separator) = options.path_separator.as_deref().filter(|_| !name.is_empty()) {
            let names = pieces(name, separator);
            let (reached, used) = self.descend(parent, &names, record);
            let [start] = reached[..] else { return Err(true) };
            return names[used..]
                .iter()
                .fold(start, |parent, name| Some(self.add(parent, name, false)))
                .filter(|_| used < names.len())
                .ok_or(false);
        }
        for length in 1..=options.sift_depth.min(name.chars().count()) {
            let prefix = name.chars().take(length).collect::<String>().to_uppercase();
            let existing = self
                .nodes
                .iter()
                .position(|node| node.is_sift_node && node.parent == parent && node.name == prefix);
            if !prefix.ends_with(' ') {
                parent = Some(existing.unwrap_or_else(|| self.add(parent, &prefix, true)));
            }
        }
        Ok(self.add(parent, name, false))
    }

    /// The ids of one record; `None` is a null.
    pub fn apply(
        &mut self,
        options: &MatchOptions,
        record: &Record,
        is_list: bool,
        counts: &mut MatchCounts,
    ) -> Option<Vec<i64>> {
        let (record, mut items) =
            (&Record { single: !is_list, ..record.clone() }, Vec::<&str>::new());
        for text in record.texts.iter().filter(|_| record.live) {
            let texts = text.as_deref().map_or(Vec::new(), |text| {
                options.split.as_deref().map_or(vec![text], |split| pieces(text, split))
            });
            items.extend(if texts.is_empty() { vec![""] } else { texts });
        }
        items.retain(|text| options.match_empty || !self.tidy(text).is_empty());
        let mut found: Vec<Vec<usize>> =
            items.iter().map(|text| self.find(text, options, record)).collect();
        let mut meant = found
            .iter()
            .flatten()
            .next()
            .copied()
            .filter(|_| options.unmatched == Unmatched::Synonym);
        for (text, found) in items.iter().zip(&mut found) {
            if found.is_empty() || options.unmatched == Unmatched::Generate {
                *found = self.find(text, options, record);
            }
            counts.values += 1;
            if !found.is_empty() || !options.unmatched.grows() {
                let ambiguous = !is_list && found.len() > 1;
                counts.ambiguous += u64::from(ambiguous);
                *(if ambiguous || found.is_empty() {
                    &mut counts.unmatched
                } else {
                    &mut counts.matched
                }) += 1;
                continue;
            }
            let made = meant.map_or_else(|| self.generate(text, options, record), Ok);
            self.synonyms.extend(meant.map(|node| Synonym {
                node,
                text: self.tidy(text).into(),
                scope: record.scope.clone(),
                declared: false,
            }));
            meant = meant.or(made.ok()).filter(|_| options.unmatched == Unmatched::Synonym);
            found.extend(made.ok());
            counts.ambiguous += u64::from(made == Err(true));
            *(if made.is_ok() { &mut counts.generated } else { &mut counts.unmatched }) += 1;
        }
        let ids = distinct(found.into_iter().flatten().map(|node| self.nodes[node].id));
        let has_input =
            record.live && (options.match_empty || record.texts.iter().any(Option::is_some));
        Some(ids).filter(|ids| if is_list { has_input } else { ids.len() == 1 })
    }
}

fn pieces<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    text.split(separator).map(str::trim).filter(|piece| !piece.is_empty()).collect()
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut kept, item| {
        kept.extend((!kept.contains(&item)).then_some(item));
        kept
    })
}
