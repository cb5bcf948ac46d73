//! A JSON object that has been read without its tree, as a unit for the steps. It builds the tree
//! when it is asked what only that can tell.

use std::borrow::Cow;
use std::sync::OnceLock;

use siftload_core::value::CellSpan;

use super::document::Parser;
use super::flat::{FlatCell, FlatKind};
use super::json::Json;
use super::tape::Tape;
use super::{NodeUnit, Path, PathNames, Syntax, Tree};
use crate::steps::{CellText, RecordPosition, StepError, StoredType, WholeUnit};

/// What the objects of one piece share.
pub(super) struct FlatText<'a> {
    pub text: &'a str,
    pub rewritten: &'a str,
    pub first_line: u64,
    pub names: &'a PathNames,
}

pub(super) struct FlatUnit<'a> {
    pub shared: &'a FlatText<'a>,
    pub span: CellSpan,
    pub line: u32,
    /// It has none if it could only be read as a tree.
    pub cells: Option<&'a [FlatCell]>,
    pub tree: OnceLock<Box<NodeUnit<'a>>>,
}

fn part(text: &str, span: CellSpan) -> &str {
    &text[span.start as usize..span.end as usize]
}

/// The tree of a value that is known to be sound.
pub(super) fn node_unit<'a>(
    text: &str,
    span: CellSpan,
    line: u64,
    names: &'a PathNames,
) -> NodeUnit<'a> {
    let raw = part(text, span);
    let (mut parser, mut tree) = (
        Json::new(Tape::over(raw.into(), line), false),
        Tree { raw: raw.into(), ..Tree::default() },
    );
    while let Ok(Some((event, mark))) = parser.next() {
        tree.add(event, mark);
    }
    NodeUnit {
        tree: tree.into(),
        root: 0,
        outer: None,
        syntax: Syntax::Json,
        names,
        flaw: None,
        found: Default::default(),
    }
}

/// A container without the space between its tokens, if it has no escape that could be spelled otherwise.
fn compact(json: &str) -> Option<Cow<'_, str>> {
    let (is_space, mut is_quoted) = (|c: char| c <= ' ', false);
    let is_kept = |&c: &char| {
        is_quoted ^= c == '"';
        is_quoted || !is_space(c)
    };
    (!json.contains('\\')).then(|| {
        if json.contains(is_space) { json.chars().filter(is_kept).collect() } else { json.into() }
    })
}

impl<'a> FlatUnit<'a> {
    fn node(&self) -> &NodeUnit<'a> {
        let FlatText { text, first_line, names, .. } = *self.shared;
        self.tree.get_or_init(|| {
            node_unit(text, self.span, first_line + u64::from(self.line), names).into()
        })
    }

    #[inline]
    fn cell(&self, node: u32, path: &Path) -> Option<FlatCell> {
        self.cells.filter(|_| node == 0)?.get(path.plain? as usize).copied()
    }

    fn is_flat(&self, node: u32) -> bool {
        node == 0 && self.cells.is_some()
    }
}

impl WholeUnit for FlatUnit<'_> {
    const JOIN: Option<&'static str> = None;

    fn bytes(&self) -> usize {
        self.raw().len()
    }

    #[inline]
    fn root(&self) -> u32 {
        if self.is_flat(0) { 0 } else { self.node().root() }
    }

    #[inline]
    fn line(&self, node: u32) -> u64 {
        if self.is_flat(node) {
            self.shared.first_line + u64::from(self.line)
        } else {
            self.node().line(node)
        }
    }

    #[inline]
    fn raw(&self) -> &str {
        if self.is_flat(0) { part(self.shared.text, self.span) } else { self.node().raw() }
    }

    #[inline]
    fn fault(&self) -> Option<StepError> {
        self.tree.get()?.fault()
    }

    #[inline]
    fn read_quickly(
        &self,
        node: u32,
        place: &RecordPosition,
    ) -> Option<(CellSpan, u64, StoredType)> {
        let cell = self.cell(node, &place.path)?;
        let kind = match cell.kind {
            FlatKind::Text => StoredType::Text,
            FlatKind::Number => StoredType::Number,
            _ => return None,
        };
        Some((cell.span, self.shared.first_line + u64::from(cell.line), kind))
    }

    fn read<'b>(
        &'b self,
        node: u32,
        place: &RecordPosition,
        as_items: bool,
        out: &mut Vec<CellText<'b>>,
    ) -> Result<(), StepError> {
        let FlatText { text, rewritten, first_line, .. } = *self.shared;
        let cell = self
            .cell(node, &place.path)
            .unwrap_or(FlatCell { kind: FlatKind::Unsure, ..FlatCell::default() });
        let text = match cell.kind {
            FlatKind::Missing => return Ok(()),
            FlatKind::Text | FlatKind::Number => Some(part(text, cell.span).into()),
            FlatKind::Rewritten => Some(part(rewritten, cell.span).into()),
            FlatKind::Container if !as_items => compact(part(text, cell.span)),
            FlatKind::Container | FlatKind::Unsure => None,
        };
        let Some(text) = text else { return self.node().read(node, place, as_items, out) };
        let kind =
            if cell.kind == FlatKind::Number { StoredType::Number } else { StoredType::Text };
        out.push(CellText { text, kind, line: first_line + u64::from(cell.line) });
        Ok(())
    }

    fn check_value(&self, node: u32, place: &RecordPosition) -> Result<(), StepError> {
        if self.is_flat(node) { Ok(()) } else { self.node().check_value(node, place) }
    }

    fn lacks(&self, node: u32, path: &Path) -> bool {
        match self.cell(node, path).map(|cell| cell.kind) {
            Some(FlatKind::Missing) if path.steps.len() == 1 => true,
            None | Some(FlatKind::Missing | FlatKind::Unsure) => self.node().lacks(node, path),
            Some(_) => false,
        }
    }

    fn nodes(&self, node: u32, path: &Path) -> Result<Vec<u32>, StepError> {
        self.node().nodes(node, path)
    }
}
