//! XML and JSON. `xml` and `json` turn a `tape` of bytes into the same events; `stream` keeps the
//! nodes that are units, each as a small tree; `select` follows a `path` in one. `skim` finds
//! the `piece`s that other threads parse, and `flat` reads the JSON objects of one without trees.

mod document;
mod element;
mod flat;
mod flat_unit;
mod json;
mod members;
mod namespaces;
mod outline;
mod parse;
mod path;
mod piece;
mod select;
mod skeleton;
mod skim;
mod stream;
mod tape;
#[cfg(test)]
mod tests;
mod unit;
mod xml;

use std::ops::Range;

use crate::limits::{MAX_RECORD_BYTES, MAX_RECORD_NODES};

pub use element::{ElementPath, TreeElement, elements};
pub(crate) use members::members;
pub use outline::PathOutline;
pub(crate) use outline::outline;
pub(crate) use path::{Path, PathNames};
pub(crate) use stream::TreeReader;
pub(crate) use unit::NodeUnit;

const NONE: u32 = u32::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    Xml,
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum NodeKind {
    Document,
    Element,
    Attribute,
    Text,
    Object,
    Array,
    String,
    Number,
    Boolean,
    Null,
    /// In a skeleton, stands for a node that is held on its own.
    Held,
    /// The same for several in a row.
    HeldMany,
}

#[derive(Debug, Clone, Copy)]
enum TreeEvent<'a> {
    /// A node with its name and its value. If it can hold others, they follow, and then a close.
    Node(NodeKind, &'a str, &'a str),
    Close,
}

impl NodeKind {
    fn is_container(self) -> bool {
        matches!(self, Self::Document | Self::Element | Self::Object | Self::Array)
    }

    fn is_held(self) -> bool {
        matches!(self, Self::Held | Self::HeldMany)
    }
}

/// Where an event was read: its line, and its bytes among those that the tape keeps.
#[derive(Debug, Clone, Default)]
struct EventPosition {
    line: u64,
    raw: Range<u32>,
}

/// Nodes in the order of their document.
#[derive(Debug, Default)]
struct Tree {
    nodes: Vec<TreeNode>,
    /// The name and then the value of each node.
    text: String,
    raw: String,
    /// The innermost container that is not closed yet.
    open: Option<u32>,
}

#[derive(Debug)]
struct TreeNode {
    kind: NodeKind,
    parent: u32,
    /// One past its last descendant.
    end: u32,
    /// The start of its name, the start of its value, and the end of that.
    text: [u32; 3],
    mark: EventPosition,
}

impl Tree {
    #[inline]
    fn add(&mut self, event: TreeEvent, mark: EventPosition) {
        let number = self.nodes.len() as u32;
        match (event, self.open) {
            (TreeEvent::Node(kind, name, value), parent) => {
                let start = self.text.len();
                self.text.extend([name, value]);
                let text = [start, start + name.len(), self.text.len()].map(|at| at as u32);
                self.nodes.push(TreeNode {
                    kind,
                    parent: parent.unwrap_or(NONE),
                    end: number + 1,
                    text,
                    mark,
                });
                self.open = if kind.is_container() { Some(number) } else { parent };
            }
            (TreeEvent::Close, Some(open)) => {
                let node = &mut self.nodes[open as usize];
                (node.end, node.mark.raw.end) = (number, mark.raw.end);
                self.open = Some(node.parent).filter(|&parent| parent != NONE);
            }
            (TreeEvent::Close, None) => {}
        }
    }

    fn truncate(&mut self, nodes: usize) {
        self.text
            .truncate(self.nodes.get(nodes).map_or(self.text.len(), |node| node.text[0] as usize));
        self.nodes.truncate(nodes);
    }

    fn name(&self, node: &TreeNode) -> &str {
        &self.text[node.text[0] as usize..node.text[1] as usize]
    }

    fn value(&self, node: &TreeNode) -> &str {
        &self.text[node.text[1] as usize..node.text[2] as usize]
    }

    /// Entities may make its text longer than what was read.
    fn is_too_large(&self) -> bool {
        self.text.len() > MAX_RECORD_BYTES || self.nodes.len() > MAX_RECORD_NODES
    }
}

/// A name without its namespace prefix.
fn local(name: &str) -> &str {
    name.bytes().position(|byte| byte == b':').map_or(name, |at| &name[at + 1..])
}

/// Whether a path's name is that of a node. In XML, one without a prefix is so in any namespace.
#[inline]
fn is_named(syntax: Syntax, name: &str, wanted: &str) -> bool {
    name == wanted || (syntax == Syntax::Xml && name.len() > wanted.len() && local(name) == wanted)
}
