//! XML records as plain trees, for a reader that has its own rules for them.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::{NodeKind, NodeUnit, Path, PathNames, Syntax, TreeReader};
use crate::steps::{UnitList, WholeUnit};
use crate::{ExtractError, InputFile, SourceOptions};

/// An element of a record, with all that is in it.
#[derive(Clone, Copy)]
pub struct TreeElement<'a>(&'a NodeUnit<'a>, u32);

impl<'a> TreeElement<'a> {
    /// Returns its name, or that of an attribute.
    pub fn name(self) -> &'a str {
        self.0.view().name(self.1)
    }

    /// Returns the line on which it starts.
    pub fn line(self) -> u64 {
        self.0.line(self.1)
    }

    /// Returns the text within it.
    pub fn text(self) -> String {
        self.0.view().text(self.1).unwrap_or_default().into()
    }

    /// Returns the value of one of its attributes.
    pub fn attribute(self, name: &str) -> Option<String> {
        self.nodes(NodeKind::Attribute).into_iter().find(|node| node.name() == name).map(Self::text)
    }

    /// Returns the elements directly within it.
    pub fn children(self) -> Vec<Self> {
        self.nodes(NodeKind::Element)
    }

    fn nodes(self, kind: NodeKind) -> Vec<Self> {
        let view = self.0.view();
        view.children(self.1)
            .filter(|&node| view.kind(node) == kind)
            .map(|node| Self(self.0, node))
            .collect()
    }
}

/// Gives what `convert` makes of each element of a file that a path names. The limits for a record hold.
///
/// # Errors
///
/// Fails if the file cannot be opened. The iterator ends in an error if it is not well-formed, or if
/// it has other elements and none on that path.
pub fn elements<'a, T: Send + 'a>(
    file: &InputFile,
    each: &'a ElementPath,
    progress: &Arc<AtomicU64>,
    convert: fn(TreeElement) -> T,
) -> Result<impl Iterator<Item = Result<T, ExtractError>> + Send + use<'a, T>, ExtractError> {
    let mut reader =
        Some(TreeReader::open(file, &SourceOptions::new("", ""), &each.0, &each.1, progress)?);
    let some = std::iter::from_fn(move || {
        let mut units = UnitList::default();
        let has_more = reader.as_mut()?.fill(&mut units);
        reader.take_if(|_| !matches!(has_more, Ok(true)));
        let converted = units.items.iter().map(|unit| Ok(convert(TreeElement(unit, unit.root()))));
        Some(converted.chain(has_more.err().map(Err)).collect::<Vec<_>>())
    });
    Ok(some.flatten())
}

/// A path from the top of a document, such as `/orders/order`.
pub struct ElementPath(Path, PathNames);

impl ElementPath {
    /// Returns `None` if the text is no path.
    pub fn new(text: &str) -> Option<Self> {
        Some(Self(Path::of_units(text, Syntax::Xml).ok()?, PathNames::default()))
    }
}
