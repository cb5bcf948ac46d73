//! The expressions that give values.

use std::ops::RangeInclusive;

use crate::eval::{Coercion, ForgeFunction, MathOperator, PropertyValue};

use super::node::{Nodes, refuse, title};
use crate::syntax::ForgeExpression;
use siftload_dsl::Spanned;
use siftload_dsl::dialect::Tag;

const KNOWN: &[&str] = &[
    "PROPERTY IDENTITY",
    "PROPERTY ALL",
    "PROPERTY NVL",
    "PROPERTY DVAL",
    "STRING CONST",
    "STRING CONCAT",
    "STRING DIGEST",
    "STRING FORMAT",
    "STRING REPLACE",
    "INTEGER CONST",
    "INTEGER AND",
    "INTEGER PROP_EXISTS",
    "INTEGER MATH",
    "FLOAT CONST",
    "FLOAT MATH",
];
pub(super) const ANY: RangeInclusive<usize> = 1..=usize::MAX;

/// An expression, with the name of the property that it stands for if there is one.
pub(super) struct Operand {
    pub expression: Spanned<ForgeExpression>,
    pub name: Option<Spanned>,
    /// Oracle's own example of a match puts its LOG in here.
    pub log: Option<Spanned>,
}

/// All the child expressions, or `None` if any is wrong.
pub(super) fn operands(parent: &Tag, count: RangeInclusive<usize>) -> Option<Vec<Operand>> {
    let all: Vec<_> = parent.children(&["EXPRESSION"]).map(parse).collect();
    if !count.contains(&all.len()) {
        let more = if count.end() > count.start() { " or more" } else { "" };
        parent.cx.error(
            parent.span(),
            format!(
                "this expression needs {}{more} inside it, and has {}",
                count.start(),
                all.len()
            ),
        );
        return None;
    }
    all.into_iter().collect()
}

fn apply(
    function: Option<ForgeFunction>,
    tag: &Tag,
    count: RangeInclusive<usize>,
) -> Option<ForgeExpression> {
    let args = operands(tag, count)?.into_iter().map(|operand| operand.expression.value);
    Some(ForgeExpression::Apply(function?, args.collect()))
}

pub(super) fn parse(tag: Tag) -> Option<Operand> {
    let title = title(&tag);
    let Some(Spanned { value, span }) =
        title.clone().filter(|title| KNOWN.contains(&title.as_str()))
    else {
        return refuse(tag, title.as_ref(), KNOWN);
    };
    let (nodes, mut name, mut log) = (|names: &[&'static str]| Nodes::new(&tag, names), None, None);
    let expression = match value.as_str() {
        "PROPERTY IDENTITY" => {
            let nodes = nodes(&["PROP_NAME", "LOG"]);
            (name, log) =
                (nodes.name("PROP_NAME"), nodes.node("LOG").and_then(|node| node.name_in("VALUE")));
            name.clone().map(ForgeExpression::Property)
        }
        "PROPERTY ALL" => Some(ForgeExpression::AllProperties),
        "PROPERTY NVL" => apply(Some(ForgeFunction::FirstFilled), &tag, ANY),
        "PROPERTY DVAL" => {
            let nodes = nodes(&["PROP_NAME", "DIMENSION_ID", "DIMENSION_NAME", "FULL_PATH"]);
            name = nodes.node("PROP_NAME").and_then(|node| node.name_in("VALUE"));
            nodes.dimension().map(|dimension| ForgeExpression::Assigned {
                dimension,
                as_paths: nodes.on("FULL_PATH").is_some(),
            })
        }
        "STRING CONST" => Some(ForgeExpression::Constant(PropertyValue::Text(
            nodes(&["VALUE"]).text("VALUE").into(),
        ))),
        "STRING CONCAT" => apply(Some(ForgeFunction::Concat), &tag, ANY),
        "STRING DIGEST" => match nodes(&["PROP_NAME"]).node("PROP_NAME") {
            Some(node) => node.required_name("VALUE").map(|name| {
                ForgeExpression::Apply(ForgeFunction::Digest, vec![ForgeExpression::Property(name)])
            }),
            None => apply(Some(ForgeFunction::Digest), &tag, 1..=1),
        },
        "STRING FORMAT" => {
            let nodes = nodes(&["PRECISION", "SHOW_SIGN"]);
            let places = nodes.node("PRECISION").and_then(|node| node.whole("VALUE", 0..=100));
            apply(
                Some(ForgeFunction::Format(
                    places.map(|places| places.value),
                    nodes.on("SHOW_SIGN").is_some(),
                )),
                &tag,
                1..=1,
            )
        }
        "STRING REPLACE" => {
            let nodes = nodes(&["TARGET", "REPLACEMENT"]);
            let function = nodes
                .required("TARGET")
                .map(|_| ForgeFunction::Replace(nodes.text("TARGET"), nodes.text("REPLACEMENT")));
            apply(function, &tag, 1..=1)
        }
        "INTEGER CONST" => nodes(&["VALUE"])
            .required("VALUE")
            .and_then(|node| node.id("VALUE"))
            .map(|number| ForgeExpression::Constant(PropertyValue::Integer(number.value))),
        "FLOAT CONST" => {
            let read = |text: &str| {
                text.trim()
                    .parse()
                    .ok()
                    .filter(|number: &f64| number.is_finite())
                    .ok_or("it must be a number")
            };
            nodes(&["VALUE"])
                .required("VALUE")
                .and_then(|node| node.convert("VALUE", read))
                .map(|number| ForgeExpression::Constant(PropertyValue::Float(number.value)))
        }
        "INTEGER AND" => apply(Some(ForgeFunction::And), &tag, ANY),
        "INTEGER PROP_EXISTS" => {
            nodes(&["PROP_NAME"]).name("PROP_NAME").map(ForgeExpression::Exists)
        }
        "INTEGER MATH" => {
            math(&tag, false).map(|math| ForgeExpression::Apply(ForgeFunction::Whole, vec![math]))
        }
        _ => math(&tag, true),
    };
    Some(Operand { expression: Spanned { value: expression?, span }, name, log })
}

fn math(tag: &Tag, is_float: bool) -> Option<ForgeExpression> {
    let nodes = Nodes::new(tag, &["TYPE", "OPERATOR"]);
    let types =
        [("INTEGER", Coercion::Integer), ("FLOAT", Coercion::Float), ("STRING", Coercion::Text)];
    let coercion = if is_float {
        Some(Coercion::Float)
    } else {
        nodes
            .required("TYPE")
            .and_then(|node| node.choice("VALUE", &types))
            .map(|coercion| coercion.value)
    };
    let fits = |(_, operator): &(&str, MathOperator)| match coercion {
        _ if is_float => operator.is_arithmetic(),
        Some(Coercion::Text) => !operator.is_arithmetic(),
        _ => *operator != MathOperator::Contains,
    };
    let operators: Vec<_> = MathOperator::NAMED.into_iter().filter(fits).collect();
    let operator = nodes.required("OPERATOR").and_then(|node| node.choice("VALUE", &operators));
    apply(
        coercion
            .zip(operator)
            .map(|(coercion, operator)| ForgeFunction::Math(coercion, operator.value)),
        tag,
        2..=2,
    )
}
