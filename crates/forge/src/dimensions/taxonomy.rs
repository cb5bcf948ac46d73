//! An externally managed taxonomy, in which each node with no parent is a dimension.

use foldhash::HashMap;
use siftload_core::Quoted;

use super::read::Collection;
use siftload_dimensions::{Declaration, MAX_DEPTH, ParentRef, Range, RangeBound};

#[derive(Default)]
struct TaxonomyNode {
    line: u32,
    name: String,
    code: String,
    classifies: bool,
    /// The node that it stands in, and the id that its attribute gives.
    outer: Option<usize>,
    parent: String,
    children: Vec<String>,
    synonyms: Vec<String>,
    bounds: Vec<Option<RangeBound>>,
    has_text_range: bool,
    properties: Vec<(String, String)>,
}

#[derive(Default)]
pub(super) struct Taxonomy {
    nodes: Vec<TaxonomyNode>,
    open: Vec<usize>,
    /// The name of the synonym or the property in hand, unless it does not classify.
    name: Option<String>,
}

impl Taxonomy {
    pub fn open(
        &mut self,
        element: &str,
        attribute: &dyn Fn(&str) -> Result<String, String>,
        line: u32,
    ) -> Result<(), String> {
        let (classifies, outer) =
            (!attribute("classify")?.eq_ignore_ascii_case("false"), self.open.last().copied());
        match (element, outer.map(|outer| &mut self.nodes[outer])) {
            ("node", _) => {
                let (name, code, parent) =
                    (attribute("name")?, attribute("id")?, attribute("parent")?);
                self.open.push(self.nodes.len());
                self.nodes.push(TaxonomyNode {
                    line,
                    name,
                    code,
                    classifies,
                    outer,
                    parent,
                    ..TaxonomyNode::default()
                });
            }
            ("synonym" | "property", Some(_)) => {
                self.name = classifies.then_some(attribute("name")?)
            }
            ("child", Some(node)) => node.children.push(attribute("id")?),
            ("range", Some(node)) => node.has_text_range = attribute("type")? == "alpha",
            ("bound", Some(node)) => {
                let bound = RangeBound {
                    text: attribute("value")?,
                    inclusive: attribute("closure")? != "open",
                };
                node.bounds.push(
                    (attribute("infinite")?.is_empty() && !bound.text.is_empty()).then_some(bound),
                );
            }
            (other, _) => return Err(format!("<{other}> has no meaning here in a taxonomy")),
        }
        Ok(())
    }

    pub fn close(&mut self, element: &str, text: &str) {
        match (element, self.open.last().map(|&open| &mut self.nodes[open]), self.name.take()) {
            ("node", ..) => _ = self.open.pop(),
            ("synonym", Some(node), Some(name)) => {
                node.synonyms.push(if name.is_empty() { text.into() } else { name })
            }
            ("property", Some(node), Some(name)) => node.properties.push((name, text.into())),
            _ => {}
        }
    }

    fn parents(&self) -> Result<Vec<Option<usize>>, (u32, String)> {
        let mut by_code = HashMap::default();
        for (number, node) in
            self.nodes.iter().enumerate().filter(|(_, node)| !node.code.is_empty())
        {
            if by_code.insert(node.code.as_str(), number).is_some() {
                return Err((node.line, format!("the id {} is repeated", Quoted(&node.code))));
            }
        }
        let mut parents: Vec<_> = self.nodes.iter().map(|node| node.outer).collect();
        for (number, node) in self.nodes.iter().enumerate() {
            let find = |code: &str| {
                by_code
                    .get(code)
                    .copied()
                    .ok_or_else(|| (node.line, format!("no node has the id {}", Quoted(code))))
            };
            let named = Some(&node.parent)
                .filter(|code| !code.is_empty())
                .map(|code| Ok((number, find(code)?)));
            for link in
                named.into_iter().chain(node.children.iter().map(|code| Ok((find(code)?, number))))
            {
                let (child, parent) = link?;
                if parents[child].replace(parent).is_some_and(|other| other != parent) {
                    return Err((
                        node.line,
                        format!("{} has two parents", Quoted(&self.nodes[child].name)),
                    ));
                }
            }
        }
        Ok(parents)
    }

    /// An error has its line.
    pub fn declare(self, all: &mut Collection) -> Result<(), (u32, String)> {
        let parents = self.parents()?;
        let depth = |number| {
            std::iter::successors(parents[number], |&above| parents[above])
                .take(MAX_DEPTH + 1)
                .count()
        };
        let mut order: Vec<_> =
            (0..self.nodes.len()).map(|number| (depth(number), number)).collect();
        order.sort_unstable();
        // For each node, its dimension and its value there.
        let mut placed = vec![(0, None); self.nodes.len()];
        for (depth, number) in order {
            let node = &self.nodes[number];
            if depth > MAX_DEPTH
                || node.name.is_empty()
                || node.bounds.len() == 1
                || node.bounds.len() > 2
            {
                return Err((
                    node.line,
                    "the node has no name, is in a cycle, or has a range without two bounds".into(),
                ));
            }
            let Some((dimension, parent)) = parents[number].map(|parent| placed[parent]) else {
                placed[number] = (
                    all.find_or_add(&node.name, None).map_err(|reason| (node.line, reason))?,
                    None,
                );
                continue;
            };
            let declarations = all.declarations(dimension, node.line);
            declarations.options_mut().text_bounds |= node.has_text_range;
            let value = declarations.add(Declaration {
                name_is_label: !node.classifies,
                code: Some(node.code.as_str()).filter(|code| !code.is_empty()),
                parent: parent.map(ParentRef::Value),
                range: node
                    .bounds
                    .as_array()
                    .map(|[lower, upper]| Range { lower: lower.clone(), upper: upper.clone() }),
                ..Declaration::named(&node.name)
            });
            node.synonyms.iter().for_each(|text| declarations.add_synonym(value, text, None));
            node.properties
                .iter()
                .for_each(|(name, text)| declarations.add_property(value, name, text));
            placed[number] = (dimension, Some(value));
        }
        Ok(())
    }
}
