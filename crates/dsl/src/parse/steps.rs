//! The extraction steps inside a `<source>`.

use siftload_core::names;
use siftload_core::value::FieldType;
use siftload_extract::{
    Append, Boundary, Branch, CursorMove, ExtractStep, FieldInput, FieldOptions, Length,
    NonRecordPolicy, PageUnit, StepAction, StepOptions, Test, ValueLocation, ValueSource,
};

use super::field;
use super::location::{SourceDefaults, location, optional_test, required_test};
use super::source::{edges, loose_lines, policy};
use super::tag::Tag;

const STEPS: &[&str] = &["extract", "table", "condition", "repeat", "goto", "property", "action"];
const UNITS: &[(&str, PageUnit)] =
    &[("line", PageUnit::Line), ("page", PageUnit::Page), ("file", PageUnit::File)];

pub(super) fn parse(source: &Tag, around: &SourceDefaults) -> StepOptions {
    let unit = |tag: &Tag| tag.choice("unit", UNITS).map(|unit| (unit.value, unit.span));
    let mut options = StepOptions {
        unit: unit(source),
        each: source.filled("each").map(|path| (path.value, path.span)),
        boundary: None,
        ignored: source
            .children(&["ignore"])
            .filter_map(|tag| required_test(&tag, around))
            .collect(),
        strict: source
            .raw("strict")
            .filter(|_| source.flag("strict"))
            .map(|flag| flag.span.clone()),
        steps: steps(source, around),
        site: source.span().clone(),
    };
    for (number, tag) in source.children(&["boundary"]).enumerate() {
        if number > 0 {
            tag.cx.error(tag.span(), "a source has one <boundary>; <any> combines tests");
        }
        let own_unit = unit(&tag);
        options.boundary = boundary(&tag, around, own_unit.is_some());
        options.unit = own_unit.or(options.unit);
    }
    options
}

fn boundary(tag: &Tag, around: &SourceDefaults, has_unit: bool) -> Option<Boundary> {
    if tag.raw("count").is_some() {
        tag.whole("count", 1..=u32::MAX as usize).map(|count| Boundary::Count(count.value))
    } else if tag.flag("on-change") {
        Some(Boundary::OnChange(location(tag, around)))
    } else if has_unit {
        optional_test(tag, around).map(Boundary::When)
    } else {
        required_test(tag, around).map(Boundary::When)
    }
}

fn steps(parent: &Tag, around: &SourceDefaults) -> Vec<ExtractStep> {
    let step = |tag: Tag| match tag.name() {
        "extract" => Some(extract(&tag, around)),
        "table" => table(&tag, around),
        "condition" => Some(condition(&tag, around)),
        "repeat" => Some(repeat(&tag, around)),
        "goto" => goto(&tag, around),
        "property" => {
            let location = location(&tag, around);
            Some(ExtractStep::Property(tag.required_name("name")?.value, location))
        }
        _ => action(&tag),
    };
    parent.children(STEPS).filter_map(step).collect()
}

fn extract(tag: &Tag, around: &SourceDefaults) -> ExtractStep {
    let detail = tag.name_in("detail").map(|name| name.value);
    let choices = [("false", Append::No), ("true", Append::Current), ("next", Append::Next)];
    let append = tag.choice("append", &choices).map_or(Append::No, |choice| *choice);
    if detail.is_none() && append == Append::Next {
        tag.refuse("append", "needs a detail table to have a next row");
    }
    let fields = fields(tag, around, detail.is_some() && append == Append::No);
    ExtractStep::Extract { detail, append, fields, site: tag.span().clone() }
}

fn table(tag: &Tag, around: &SourceDefaults) -> Option<ExtractStep> {
    let (fields, edges, optional) = (fields(tag, around, true), edges(tag), tag.flag("optional"));
    let [totals, notes] =
        ["totals", "notes"].map(|name| policy(tag, name).unwrap_or(NonRecordPolicy::Skip));
    Some(ExtractStep::Table {
        detail: tag.required_name("detail")?.value,
        fields,
        edges,
        loose_lines: loose_lines(tag),
        totals,
        notes,
        optional,
        site: tag.span().clone(),
    })
}

fn fields(tag: &Tag, around: &SourceDefaults, starts_row: bool) -> Vec<FieldOptions> {
    if tag.children(&["field"]).map(Tag::abandon).count() == 0 {
        tag.cx.error(tag.span(), format!("<{}> needs a <field>", tag.name()));
    }
    let mut position = (!around.has_header).then_some(0);
    let fields = tag
        .children(&["field"])
        .flat_map(|child| field::fields(&child, around, &mut position, true));
    let mut fields: Vec<FieldOptions> = fields.collect();
    for (attribute, read) in [("page-into", ValueSource::Page), ("line-into", ValueSource::Line)] {
        let Some(name) = tag.name_in(attribute) else { continue };
        if !starts_row {
            tag.refuse(
                attribute,
                "is for an <extract> that starts a row of a detail table, or for the <source>",
            );
        }
        let location = ValueLocation { read, site: name.span.clone(), ..ValueLocation::default() };
        let input = FieldInput::Located(location.into());
        fields.push(FieldOptions {
            input,
            site: name.span,
            ..FieldOptions::new(&name.value, FieldType::Integer)
        });
    }
    fields
}

fn condition(tag: &Tag, around: &SourceDefaults) -> ExtractStep {
    let (mut branches, mut has_otherwise) = (Vec::new(), false);
    for child in tag.children(&["when", "otherwise"]) {
        if has_otherwise {
            child
                .cx
                .error(child.span(), "this branch stands below <otherwise>, and would never run");
        }
        has_otherwise |= child.name() == "otherwise";
        let test = (child.name() == "when").then(|| required_test(&child, around)).flatten();
        branches.push(Branch { test, steps: steps(&child, around) });
    }
    if branches.is_empty() {
        tag.cx.error(tag.span(), "<condition> needs a <when>");
    }
    ExtractStep::Condition(branches)
}

fn repeat(tag: &Tag, around: &SourceDefaults) -> ExtractStep {
    let only = |name: &'static str| {
        let mut tests = tag
            .children(&[name])
            .filter_map(|child| Some((child.span().clone(), required_test(&child, around)?)));
        let first: Option<Test> = tests.next().map(|(_, test)| test);
        tests.for_each(|(span, _)| {
            drop(tag.cx.error(
                &span,
                format!("a <repeat> has one <{name}>; <all> and <any> combine tests"),
            ))
        });
        first
    };
    let each = tag.filled("each");
    let site = each.as_ref().map_or(tag.span(), |path| &path.span).clone();
    ExtractStep::Repeat {
        before: only("while"),
        after: only("until"),
        each: each.map(|path| path.value),
        steps: steps(tag, around),
        site,
    }
}

fn goto(tag: &Tag, around: &SourceDefaults) -> Option<ExtractStep> {
    let count =
        |name| tag.whole(name, i64::from(i32::MIN)..=i32::MAX.into()).map(|count| count.value);
    let by = match ["lines", "pages", "by"].into_iter().find(|name| tag.raw(name).is_some()) {
        Some("lines") => CursorMove::By(Length::Count(count("lines")?)),
        Some("pages") => CursorMove::Pages(count("pages")?),
        Some(_) => CursorMove::By(tag.convert("by", str::parse)?.value),
        None => {
            let optional = tag.flag("optional");
            return Some(ExtractStep::Find { test: required_test(tag, around)?, optional });
        }
    };
    let later = ["lines", "pages", "by"].into_iter().filter(|name| tag.raw(name).is_some()).skip(1);
    later.for_each(|name| tag.refuse(name, "is a second move; give it a <goto> of its own"));
    Some(ExtractStep::Goto(by, tag.span().clone()))
}

fn action(tag: &Tag) -> Option<ExtractStep> {
    let reason = tag.filled("reason").map(|reason| reason.value);
    let actions = [
        ("stop-record", StepAction::StopRecord),
        ("stop-mapping", StepAction::StopMapping),
        ("skip-record", StepAction::SkipRecord),
        ("reject", StepAction::Reject(reason)),
        ("break", StepAction::Break),
    ];
    let words = actions.each_ref().map(|(word, _)| (*word, *word));
    let chosen = tag.require("do").choice("do", &words)?;
    if chosen.value != "reject" {
        tag.refuse("reason", r#"is for do="reject""#);
    }
    let (_, action) = actions.into_iter().find(|(word, _)| names::same(word, chosen.value))?;
    Some(ExtractStep::Action(action, chosen.span))
}
