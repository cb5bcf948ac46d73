//! An `<EXPRESSION>` and its `<EXPRNODE>`s.

use siftload_core::Quoted;

use crate::syntax::DimensionRef;
use siftload_dsl::dialect::Tag;
use siftload_dsl::{Span, Spanned};

/// These work on files and documents, or run code.
const FOREIGN: [&str; 8] = [
    "PERL",
    "EXPORT_PROP",
    "IMPORT_PROP",
    "REMOVE_EXPORTED_PROP",
    "RETRIEVE_URL",
    "PARSE_DOC",
    "CONVERTTOTEXT",
    "STRATIFY",
];

/// Its type and its name, as in `VOID IF`.
pub(super) fn title(tag: &Tag) -> Option<Spanned> {
    // Developer Studio writes these on every expression.
    let _ = (tag.raw("LABEL"), tag.raw("URL"));
    tag.children(&["COMMENT"]).for_each(Tag::abandon);
    // Only Perl has a body, and that is refused by its name.
    tag.children(&["EXPRBODY"]).for_each(Tag::abandon);
    let (kind, name) = (tag.required_name("TYPE"), tag.required_name("NAME")?);
    Some(Spanned { value: format!("{} {}", *kind?, *name).to_ascii_uppercase(), span: name.span })
}

/// Reports an expression that is not one of those that its place takes.
pub(super) fn refuse<T>(tag: Tag, title: Option<&Spanned>, known: &[&str]) -> Option<T> {
    match title {
        Some(title) if FOREIGN.iter().any(|name| title.split(' ').nth(1) == Some(name)) => {
            tag.cx.error(&title.span, format!("the expression {} is not supported", Quoted(title)));
        }
        Some(title) => {
            tag.cx
                .error(&title.span, format!("the expression {} cannot run here", Quoted(title)))
                .suggest(title, known.iter().copied());
        }
        None => {}
    }
    tag.abandon();
    None
}

/// Developer Studio writes an empty value for a setting that is not in use.
fn is_set(node: &Tag) -> bool {
    node.raw("VALUE").is_none_or(|value| !value.is_empty())
}

/// The `EXPRNODE`s of an expression, each with its name.
pub(super) struct Nodes<'a> {
    all: Vec<(&'static str, Tag<'a>)>,
    owner: Span,
    cx: &'a siftload_dsl::dialect::ParseContext<'a>,
}

impl<'a> Nodes<'a> {
    /// Any that has none of these names is an error.
    pub fn new(parent: &Tag<'a>, names: &[&'static str]) -> Self {
        let choices: Vec<_> = names.iter().map(|&name| (name, name)).collect();
        let named = |node: Tag<'a>| {
            node.raw("VALUE");
            Some((node.require("NAME").choice("NAME", &choices)?.value, node))
        };
        Self {
            all: parent.children(&["EXPRNODE"]).filter_map(named).collect(),
            owner: parent.span().clone(),
            cx: parent.cx,
        }
    }

    /// Those of one name that are [set](is_set).
    pub fn each(&self, name: &str) -> impl Iterator<Item = &Tag<'a>> {
        self.all
            .iter()
            .filter(move |(other, node)| *other == name && is_set(node))
            .map(|(_, node)| node)
    }

    pub fn node(&self, name: &str) -> Option<&Tag<'a>> {
        let value = |node: &Tag| node.raw("VALUE").map(|value| value.to_ascii_uppercase());
        let mut nodes = self.each(name);
        let first = nodes.next()?;
        for other in nodes.filter(|other| value(other) != value(first)) {
            other.cx.error(other.span(), format!("{name} is set twice, to different values"));
        }
        Some(first)
    }

    pub fn required(&self, name: &str) -> Option<&Tag<'a>> {
        let node = self.node(name).map(|node| node.require("VALUE"));
        node.or_else(|| self.lack(&format!("an EXPRNODE named {name}")))
    }

    pub fn lack<T>(&self, what: &str) -> Option<T> {
        self.cx.error(&self.owner, format!("this expression needs {what}"));
        None
    }

    pub fn name(&self, name: &str) -> Option<Spanned> {
        self.required(name)?.name_in("VALUE")
    }

    /// Returns the names, of which there must be at least one.
    pub fn names(&self, name: &str) -> Vec<Spanned> {
        if self.each(name).next().is_none() {
            self.required(name);
        }
        self.each(name).filter_map(|node| node.required_name("VALUE")).collect()
    }

    /// Text that may be empty.
    pub fn text(&self, name: &str) -> String {
        self.node(name)
            .and_then(|node| node.text("VALUE"))
            .map(|text| text.value)
            .unwrap_or_default()
    }

    pub fn switch(&self, name: &str) -> Option<(bool, &Span)> {
        self.node(name).map(|node| (node.boolean("VALUE").unwrap_or(true), node.span()))
    }

    pub fn on(&self, name: &str) -> Option<&Span> {
        self.switch(name).and_then(|(on, span)| on.then_some(span))
    }

    /// Those of `DIMENSION_ID` and `DIMENSION_NAME`, in order; `None` if there is none, or a wrong one.
    pub fn dimensions(&self) -> Option<Vec<Spanned<DimensionRef>>> {
        let dimension = |(name, node): &(&str, Tag)| match *name {
            _ if !is_set(node) => None,
            "DIMENSION_ID" => Some(
                node.require("VALUE")
                    .id("VALUE")
                    .map(|id| Spanned { value: DimensionRef::ForgeId(id.value), span: id.span }),
            ),
            "DIMENSION_NAME" => Some(
                node.required_name("VALUE")
                    .map(|name| Spanned { value: DimensionRef::Name(name.value), span: name.span }),
            ),
            _ => None,
        };
        let all: Vec<_> = self.all.iter().filter_map(dimension).collect();
        if all.is_empty() { self.lack("a DIMENSION_ID") } else { all.into_iter().collect() }
    }

    pub fn dimension(&self) -> Option<Spanned<DimensionRef>> {
        let mut all = self.dimensions()?;
        if all.len() > 1 { self.lack("just one dimension") } else { all.pop() }
    }
}
