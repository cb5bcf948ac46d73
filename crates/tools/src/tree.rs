//! `dim tree`.

use std::collections::HashMap;

use siftload::Store;
use siftload_core::Quoted;
use siftload_dimensions::{Dimension, Value};

use crate::{ToolError, reference};

/// Draws one dimension or all, down to `depth` levels, and gives each line to `print`.
///
/// # Errors
///
/// Fails if a name is not that of a dimension or a value, or if the request cannot be carried out.
pub fn tree(
    store: &Store,
    dimension: Option<&str>,
    depth: usize,
    print: &mut dyn FnMut(&str),
) -> Result<(), ToolError> {
    let only = dimension
        .map(|name| reference::dimension(store, name))
        .transpose()
        .map_err(ToolError::Request)?;
    for (_, (dimension, _)) in store
        .dimensions
        .iter()
        .enumerate()
        .filter(|(number, _)| only.is_none_or(|only| only == *number))
    {
        let mut tree = TreePrinter { dimension, children: HashMap::new(), notes: HashMap::new() };
        for value in dimension.values() {
            match dimension.survivor(value) {
                same if same == value => {
                    tree.children.entry(dimension.parent(value)).or_default().push(value)
                }
                survivor => tree.notes.entry(survivor).or_default().push(format!(
                    "was {} #{}",
                    Quoted(dimension.name(value)),
                    dimension.id(value)
                )),
            }
        }
        for synonym in dimension.synonyms() {
            let scope =
                synonym.scope.map(|scope| format!(" for {}", Quoted(scope))).unwrap_or_default();
            tree.notes
                .entry(synonym.value)
                .or_default()
                .push(format!("also {}{scope}", Quoted(synonym.text)));
        }
        print(&dimension.options().name);
        tree.draw(None, "", depth, print);
    }
    Ok(())
}

struct TreePrinter<'a> {
    dimension: &'a Dimension,
    children: HashMap<Option<Value>, Vec<Value>>,
    notes: HashMap<Value, Vec<String>>,
}

impl TreePrinter<'_> {
    fn draw(&self, parent: Option<Value>, indent: &str, depth: usize, print: &mut dyn FnMut(&str)) {
        let children = self.children.get(&parent).map_or(&[][..], Vec::as_slice);
        if depth == 0 && !children.is_empty() {
            return print(&format!("{indent}└─ … {} more", children.len()));
        }
        for (place, &value) in children.iter().enumerate() {
            let (branch, below) =
                if place + 1 == children.len() { ("└─", "   ") } else { ("├─", "│  ") };
            print(&format!("{indent}{branch} {}", self.line(value)));
            self.draw(Some(value), &format!("{indent}{below}"), depth - 1, print);
        }
    }

    fn line(&self, value: Value) -> String {
        let (dimension, name) = (self.dimension, self.dimension.name(value));
        let name = if name.is_empty() || name.contains(char::is_control) {
            Quoted(name).to_string()
        } else {
            name.into()
        };
        let options = [
            dimension.code(value).map(|code| format!("code {}", Quoted(code))),
            dimension.is_sift_node(value).then(|| "sift".into()),
            dimension.range(value).map(ToString::to_string),
            dimension.is_generated(value).then(|| "generated".into()),
        ];
        let properties = dimension
            .properties(value)
            .map(|(name, text)| format!("{} is {}", Quoted(name), Quoted(text)));
        let notes: Vec<String> = options
            .into_iter()
            .flatten()
            .chain(self.notes.get(&value).into_iter().flatten().cloned())
            .chain(properties)
            .collect();
        format!(
            "{name} #{}{}",
            dimension.id(value),
            if notes.is_empty() { String::new() } else { format!("  ({})", notes.join("; ")) }
        )
    }
}
