//! The `VOID` expressions.

use crate::eval::PropertyValue;

use super::expression::{self, ANY, Operand, operands};
use super::matching::dval_match;
use super::node::{Nodes, refuse, title};
use crate::syntax::{ForgeExpression, Statement, ValueRef};
use siftload_dsl::Spanned;
use siftload_dsl::dialect::Tag;

const KNOWN: &[&str] = &[
    "VOID ADD_DVAL",
    "VOID ADD_DVAL_PROP",
    "VOID ADD_PROP",
    "VOID CLEAN_DVALS",
    "VOID CREATE",
    "VOID IF",
    "VOID REMOVE",
    "VOID REMOVE_RECORD",
    "VOID RENAME",
    "VOID SPLIT",
    "VOID UNIQUE",
    "VOID UPDATE",
    "VOID UPDATE_RECORD",
];

/// `None` if anything in it is wrong.
pub(crate) fn parse(tag: Tag) -> Option<Vec<Statement>> {
    let title = title(&tag);
    let Some(Spanned { value, span }) =
        title.clone().filter(|title| KNOWN.contains(&title.as_str()))
    else {
        return refuse(tag, title.as_ref(), KNOWN);
    };
    let nodes = |names: &[&'static str]| Nodes::new(&tag, names);
    Some(match value.as_str() {
        "VOID ADD_DVAL" => {
            let all: Vec<_> = tag.children(&["EXPRESSION"]).map(values).collect();
            let all = if all.is_empty() {
                nodes(&[]).lack("a DVAL MATCH or a DVAL CONST inside it")?
            } else {
                all
            };
            all.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten().collect()
        }
        "VOID ADD_DVAL_PROP" => vec![describe(&tag)?],
        "VOID CLEAN_DVALS" => nodes(&["DIMENSION_ID", "DIMENSION_NAME"])
            .dimensions()?
            .into_iter()
            .map(Statement::KeepDeepest)
            .collect(),
        "VOID CREATE" | "VOID ADD_PROP" => create(&tag)?,
        "VOID IF" => vec![Statement::If(branches(&tag)?, span)],
        "VOID REMOVE" => {
            nodes(&["PROP_NAME"]).names("PROP_NAME").into_iter().map(Statement::Remove).collect()
        }
        "VOID REMOVE_RECORD" => vec![Statement::RemoveRecord(span)],
        "VOID RENAME" => {
            let nodes = nodes(&["OLD_NAME", "NEW_NAME"]);
            let (old, new) = (nodes.name("OLD_NAME"), nodes.name("NEW_NAME"));
            vec![Statement::Rename { old: old?, new: new? }]
        }
        "VOID SPLIT" => {
            let nodes = nodes(&["OLD_NAME", "NEW_NAME", "SPLIT", "ENUMERATE"]);
            let (by, enumerates) = (
                nodes.required("SPLIT").map(|_| nodes.text("SPLIT")),
                nodes.switch("ENUMERATE").is_none_or(|(on, _)| on),
            );
            let (old, new) = (
                nodes.name("OLD_NAME")?,
                nodes.node("NEW_NAME").and_then(|node| node.name_in("VALUE")),
            );
            vec![Statement::Split {
                new: new.unwrap_or_else(|| old.clone()),
                old,
                by: super::adapter::unescape(&by.filter(|by| !by.is_empty())?),
                enumerates,
            }]
        }
        "VOID UNIQUE" => {
            nodes(&["PROP_NAME"]).names("PROP_NAME").into_iter().map(Statement::KeepFirst).collect()
        }
        "VOID UPDATE" => {
            let name = nodes(&["PROP_NAME"]).name("PROP_NAME");
            let value = operands(&tag, 1..=1)?.pop()?;
            vec![Statement::Update(name?, value.expression.value)]
        }
        _ => vec![update_record(&tag)?],
    })
}

/// A `DVAL` expression, as what assigns its values.
fn values(tag: Tag) -> Option<Vec<Statement>> {
    let title = title(&tag);
    match title.as_ref().map(|title| title.as_str()) {
        Some("DVAL MATCH") => Some(vec![dval_match(&tag)?]),
        Some("DVAL CONST") => {
            let nodes = Nodes::new(&tag, &["DIMENSION_ID", "DIMENSION_NAME", "DVAL_ID"]);
            let ids: Vec<_> =
                nodes.each("DVAL_ID").map(|node| node.require("VALUE").id("VALUE")).collect();
            let dimensions = nodes.dimensions().filter(|all| {
                all.len() == ids.len()
                    || nodes.lack("a DVAL_ID for each dimension").unwrap_or(false)
            })?;
            dimensions
                .into_iter()
                .zip(ids)
                .map(|(dimension, id)| Some(Statement::Assign(dimension, id?)))
                .collect()
        }
        _ => refuse(tag, title.as_ref(), &["DVAL MATCH", "DVAL CONST"]),
    }
}

fn create(tag: &Tag) -> Option<Vec<Statement>> {
    let nodes = Nodes::new(tag, &["PROP_NAME"]);
    let given = nodes.node("PROP_NAME").and_then(|node| node.required_name("VALUE"));
    let all = operands(tag, ANY)?;
    let plain = |all: Vec<Operand>| {
        all.into_iter().map(|operand| operand.expression.value).collect::<Vec<_>>()
    };
    match (given, &all[..]) {
        (Some(name), _) => Some(vec![Statement::Create(name, plain(all))]),
        (None, [Operand { expression: Spanned { value: ForgeExpression::Constant(PropertyValue::Text(name)), span }, .. }, _, ..]) if !name.is_empty() => {
            Some(vec![Statement::Create(Spanned { value: name.to_string(), span: span.clone() }, plain(all).split_off(1))])
        }
        (None, [Operand { name: Some(name), .. }]) => Some(vec![Statement::Create(name.clone(), plain(all))]),
        _ => nodes.lack("a PROP_NAME, or a STRING CONST as its first child; a name that comes from the data is not supported"),
    }
}

fn branches(tag: &Tag) -> Option<Vec<(Option<ForgeExpression>, Vec<Statement>)>> {
    let (mut branches, mut needs_condition, mut is_whole) =
        (Vec::<(Option<ForgeExpression>, Vec<_>)>::new(), true, true);
    let mut has_else = false;
    for child in tag.children(&["EXPRESSION", "EXPRNODE"]) {
        if child.name() == "EXPRNODE" {
            child.raw("VALUE");
            let is_else = child
                .require("NAME")
                .choice("NAME", &[("ELSE_IF", false), ("ELSE", true)])
                .is_some_and(|choice| *choice);
            if has_else || needs_condition {
                child.cx.error(
                    child.span(),
                    "this belongs after a condition and its actions, and not after ELSE",
                );
            }
            (has_else, needs_condition) = (is_else, !is_else);
            branches.extend(is_else.then(Default::default));
        } else if std::mem::take(&mut needs_condition) {
            let condition = expression::parse(child).map(|operand| operand.expression.value);
            is_whole &= condition.is_some();
            branches.push((condition, Vec::new()));
        } else {
            let statements = parse(child);
            is_whole &= statements.is_some();
            branches.last_mut()?.1.extend(statements.into_iter().flatten());
        }
    }
    if needs_condition {
        tag.cx.error(
            tag.span(),
            "this expression needs a condition at its start, and after each ELSE_IF",
        );
    }
    (is_whole && !needs_condition).then_some(branches)
}

fn describe(tag: &Tag) -> Option<Statement> {
    let nodes = Nodes::new(
        tag,
        &["DIMENSION_ID", "DIMENSION_NAME", "DVAL_ID", "DVAL_PATH", "REPLACE", "DELAY"],
    );
    let (dimension, replaces, _) =
        (nodes.dimension(), nodes.on("REPLACE").is_some(), nodes.on("DELAY"));
    let value = match (nodes.node("DVAL_ID"), nodes.node("DVAL_PATH")) {
        (Some(node), None) => node.require("VALUE").id("VALUE").map(|id| ValueRef::Id(id.value)),
        (None, Some(node)) => node.required_name("VALUE").map(|path| ValueRef::Path(path.value)),
        _ => nodes.lack("either a DVAL_ID or a DVAL_PATH"),
    };
    let properties: Vec<_> = operands(tag, ANY)?
        .into_iter()
        .map(|operand| (operand.name, operand.expression.value))
        .collect();
    if properties.iter().any(|(name, expression)| {
        name.is_none() && !matches!(expression, ForgeExpression::AllProperties)
    }) {
        return nodes.lack("properties that have names inside it");
    }
    Some(Statement::Describe { dimension: dimension?, value: value?, properties, replaces })
}

fn update_record(tag: &Tag) -> Option<Statement> {
    let nodes = Nodes::new(
        tag,
        &["ACTION", "PROP_ACTION", "PROP_NAME", "DVAL_ACTION", "DIMENSION_ID", "DIMENSION_NAME"],
    );
    let actions = [
        ("ADD", ("insert", false)),
        ("ADD_OR_REPLACE", ("correct", false)),
        ("REPLACE", ("update", false)),
        ("DELETE", ("delete", false)),
        ("DELETE_OR_IGNORE", ("delete", false)),
        ("UPDATE", ("update", true)),
    ];
    let is_asked = |name| {
        let is_other = |node: &&Tag| {
            node.text("VALUE").is_none_or(|action| !action.eq_ignore_ascii_case("REPLACE"))
        };
        nodes.each(name).filter(is_other).for_each(|node| {
            drop(node.cx.error(node.span(), format!("only REPLACE is supported as a {name}")))
        });
        nodes.each(name).next().is_some()
    };
    let (of_properties, of_dimensions) = (is_asked("PROP_ACTION"), is_asked("DVAL_ACTION"));
    let Spanned { value: (operation, is_partial), span } =
        nodes.required("ACTION")?.choice("VALUE", &actions)?;
    if is_partial != (of_properties || of_dimensions) {
        return nodes
            .lack("a PROP_ACTION or a DVAL_ACTION if its ACTION is UPDATE, and otherwise neither");
    }
    let properties = if of_properties { nodes.names("PROP_NAME") } else { Vec::new() };
    let dimensions = if of_dimensions { nodes.dimensions()? } else { Vec::new() };
    Some(Statement::UpdateRecord {
        operation: Spanned { value: operation, span },
        only: is_partial.then_some((properties, dimensions)),
    })
}
