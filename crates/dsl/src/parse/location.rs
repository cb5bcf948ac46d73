//! The attributes of locations and tests.

use regex::{Regex, RegexBuilder};
use siftload_core::value::ValueFormat;
use siftload_extract::{RelativePosition, Test, ValueCheck, ValueLocation, ValueSource};

use super::tag::Tag;

const SPOT: [&str; 6] = ["left", "right", "top", "height", "column", "path"];
const ELSEWHERE: [&str; 3] = ["property", "field", "value"];
const CHECKS: [&str; 6] = ["equals", "contains", "matches", "less-than", "greater-than", "empty"];
const COMBINED: &[&str] = &["test", "all", "any"];

/// What the steps of a source inherit from it.
pub(super) struct SourceDefaults {
    pub format: ValueFormat,
    pub has_header: bool,
    /// It says `trim="false"`.
    pub keeps_spaces: bool,
}

fn pattern(tag: &Tag, name: &'static str) -> Option<Regex> {
    let build = |text: &str| {
        RegexBuilder::new(text).size_limit(siftload_core::MAX_PATTERN_BYTES).build().map_err(
            |error| error.to_string().lines().last().unwrap_or_default().replace("error: ", ""),
        )
    };
    tag.convert(name, build).map(|pattern| pattern.value)
}

/// Without a header, a column is given by its number.
pub(super) fn column_number(tag: &Tag) -> Option<usize> {
    let number = |text: &str| {
        text.trim_start_matches("column")
            .parse()
            .map_err(|_| "without a header, a column is a number from 1")
    };
    tag.convert("column", number).map(|number| number.value)
}

/// Whether a field has more of a location than a column or a constant.
pub(super) fn is_located(tag: &Tag) -> bool {
    let others = [
        "left", "right", "top", "height", "path", "property", "field", "pattern", "join", "split",
        "continue",
    ];
    others.map(|name| tag.raw(name).is_some()).contains(&true)
}

pub(super) fn location(tag: &Tag, around: &SourceDefaults) -> ValueLocation {
    let length = |name| tag.convert(name, str::parse).map(|length| length.value);
    let text = |name| tag.name_in(name).map(|text| text.value);
    let given: Vec<_> =
        ELSEWHERE.into_iter().chain(SPOT).filter(|name| tag.raw(name).is_some()).collect();
    let read = match given.first() {
        Some(&"property") => text("property").map(ValueSource::Property),
        Some(&"field") => text("field").map(ValueSource::Field),
        Some(&"value") => tag.text("value").map(|text| ValueSource::Constant(text.value)),
        _ => Some(ValueSource::Input(RelativePosition {
            left: length("left"),
            right: length("right"),
            top: length("top"),
            height: length("height"),
            column: if around.has_header {
                text("column")
            } else {
                column_number(tag).map(|number| format!("column{number}"))
            },
            path: text("path"),
            name: None,
        })),
    };
    if let [first, others @ ..] = &given[..]
        && ELSEWHERE.contains(first)
    {
        others.iter().for_each(|other| tag.refuse(other, &format!("cannot stand beside {first}")));
    }
    ValueLocation {
        read: read.unwrap_or_default(),
        pattern: pattern(tag, "pattern"),
        join: tag.text("join").map(|join| join.replace(r"\n", "\n").replace(r"\t", "\t")),
        site: given
            .first()
            .and_then(|name| tag.raw(name))
            .map_or(tag.span(), |value| &value.span)
            .clone(),
        ..ValueLocation::default()
    }
}

/// The test in an element's attributes and in its `<test>`, `<all>` and `<any>` children.
pub(super) fn optional_test(tag: &Tag, around: &SourceDefaults) -> Option<Test> {
    let (text, mut tests) = (|name| tag.text(name).map(|text| text.value), Vec::new());
    if CHECKS.map(|name| tag.raw(name).is_some()).contains(&true) {
        let location = location(tag, around);
        let checks = [
            text("equals").map(ValueCheck::Equals),
            tag.filled("contains").map(|text| ValueCheck::Contains(text.value)),
            pattern(tag, "matches").map(ValueCheck::Matches),
            text("less-than").map(ValueCheck::LessThan),
            text("greater-than").map(ValueCheck::GreaterThan),
            tag.boolean("empty").map(ValueCheck::Empty),
        ];
        tests.extend(
            checks.into_iter().flatten().map(|check| Test::One(location.clone().into(), check)),
        );
    }
    tests.extend(tag.children(COMBINED).filter_map(|child| required_test(&child, around)));
    let is_negated = tag.flag("not");
    let test = match tag.name() {
        _ if tests.len() < 2 => tests.pop()?,
        "any" => Test::Any(tests),
        _ => Test::All(tests),
    };
    Some(if is_negated { Test::Not(test.into()) } else { test })
}

pub(super) fn required_test(tag: &Tag, around: &SourceDefaults) -> Option<Test> {
    let errors = || tag.cx.diagnostics.borrow().errors();
    let (before, test) = (errors(), optional_test(tag, around));
    if test.is_none() && errors() == before {
        location(tag, around);
        let others = match tag.name() {
            "goto" => "lines, pages, by, or ",
            "boundary" => "count, on-change, or ",
            _ => "",
        };
        tag.cx
            .error(tag.span(), format!("<{}> needs {others}a test", tag.name()))
            .help(format!("a test is one of {}", CHECKS.join(", ")));
    }
    test
}
