//! `<source>` and `<field>`.

use siftload_core::names;
use siftload_core::value::{DecimalMark, FieldType, ValueFormat};
use siftload_extract::{
    CsvOptions, Encoding, FieldInput, FieldOptions, Format, SourceOptions, Totals,
};

use super::check_unique;
use super::tag::Tag;
use crate::Span;
use crate::syntax::Source;

pub(super) fn parse(tag: &Tag) -> Option<Source> {
    let errors_before = tag.cx.diagnostics.borrow().errors();
    let source = file(tag.require("from"));
    let text = value_rules(tag, ValueFormat::default());
    let declared_only =
        tag.choice("columns", &[("all", false), ("declared", true)]).is_some_and(|choice| *choice);
    let has_header = source.as_ref().is_none_or(|source| source.options.csv.header);
    let mut position = (!has_header).then_some(0);
    let fields: Vec<_> =
        tag.children(&["field"]).filter_map(|child| field(&child, &text, &mut position)).collect();
    check_unique(tag.cx, "field", fields.iter().map(|(field, span)| (field.name.as_str(), span)));
    if declared_only && fields.is_empty() && tag.cx.diagnostics.borrow().errors() == errors_before {
        tag.refuse("columns", "leaves no column, since no <field> is declared");
    }
    let mut source = source?;
    let mut seen = std::collections::HashSet::new();
    (source.options.fields, source.field_spans) =
        fields.into_iter().filter(|(field, _)| seen.insert(names::key(&field.name))).unzip();
    source.options.undeclared = (!declared_only).then_some(text);
    Some(source)
}

/// The attributes that say which file to read and how it is laid out.
pub(super) fn file(tag: &Tag) -> Option<Source> {
    let defaults = CsvOptions::default();
    let csv = CsvOptions {
        delimiter: tag
            .convert("delimiter", |text| character(text)?.ok_or(ONE_CHARACTER))
            .map(|delimiter| delimiter.value),
        quote: tag.convert("quote", character).map_or(defaults.quote, |quote| quote.value),
        skip: tag.whole("skip", 0..=1_000_000).map(|lines| lines.value),
        header: tag.boolean("header").unwrap_or(defaults.header),
        pad_short_rows: tag
            .choice("short-rows", &[("error", false), ("pad", true)])
            .is_some_and(|choice| *choice),
        totals: tag
            .choice(
                "totals",
                &[("error", Totals::Refuse), ("skip", Totals::Skip), ("keep", Totals::Keep)],
            )
            .map_or(defaults.totals, |choice| *choice),
    };
    let clash = csv.delimiter.is_some() && csv.delimiter == csv.quote;
    if clash {
        tag.refuse("delimiter", "cannot be the quote character too");
    }
    let format = tag.choice("format", &[("csv", Format::Csv), ("parquet", Format::Parquet)]);
    let encoding = tag.convert("encoding", |label| {
        let known = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
        known(label)
            .or_else(|| known(&label.replace(['-', '_'], "")))
            .ok_or("try utf-8, utf-16le, windows-1252 or shift_jis")
    });
    let missing_columns_null = tag
        .choice("missing-columns", &[("error", false), ("null", true)])
        .is_some_and(|choice| *choice);
    let from = tag.local("from").filter(|_| !clash)?;
    let defaults = SourceOptions::new(&tag.cx.params.environment.folder, from.value);
    let encoding = encoding.map_or(defaults.encoding, |encoding| encoding.value);
    let options = SourceOptions {
        format: format.map(|format| format.value),
        encoding,
        csv,
        missing_columns_null,
        ..defaults
    };
    Some(Source { options, span: from.span, field_spans: Vec::new() })
}

const ONE_CHARACTER: &str = r#"it must be one ASCII character, not a line end; a tab is "\t""#;

fn character(text: &str) -> Result<Option<u8>, &'static str> {
    match text.as_bytes() {
        b"" | b"none" => Ok(None),
        br"\t" | b"tab" => Ok(Some(b'\t')),
        &[byte] if byte != b'\n' && byte != b'\r' => Ok(Some(byte)),
        _ => Err(ONE_CHARACTER),
    }
}

/// The attributes that a field inherits from its source.
fn value_rules(tag: &Tag, mut format: ValueFormat) -> ValueFormat {
    let mark = tag.choice("decimal", &[(".", DecimalMark::Point), (",", DecimalMark::Comma)]);
    format.decimal = mark.map(|mark| mark.value).or(format.decimal);
    format.trim = tag.boolean("trim").unwrap_or(format.trim);
    if let Some(nulls) = tag.text("null") {
        // "NA,N/A" is two spellings, but "0,00" is one.
        let is_list = !nulls
            .split(',')
            .all(|part| part.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()));
        format
            .nulls
            .extend(nulls.split(',').filter(|_| is_list).map(|null| null.trim().to_owned()));
        format.nulls.push(nulls.value);
    }
    format
}

/// Without a header, `position` is the column of the field before.
fn field(
    tag: &Tag,
    inherited: &ValueFormat,
    position: &mut Option<usize>,
) -> Option<(FieldOptions, Span)> {
    let name = tag.required_name("name");
    let field_type = tag.convert("type", |text| {
        text.parse::<FieldType>().map_err(|help| {
            names::closest(text, FieldType::NAMES)
                .map_or(help, |name| format!("did you mean {name}?"))
        })
    });
    let well_typed = field_type.is_some() || tag.raw("type").is_none();
    let format = ValueFormat {
        field_type: field_type
            .as_ref()
            .map(|field_type| field_type.value.clone())
            .unwrap_or_default(),
        pattern: tag.convert("format", str::parse).map(|pattern| pattern.value),
        round: tag.flag("round"),
        implied: tag.whole("implied", 0..=38).map_or(0, |places| places.value),
        ..value_rules(tag, inherited.clone())
    };
    let item = format.field_type.item();
    let number = matches!(item, FieldType::Integer | FieldType::Float | FieldType::Decimal { .. });
    let temporal = matches!(item, FieldType::Date | FieldType::Time | FieldType::Timestamp);
    for (attribute, applies) in [
        ("decimal", number),
        ("implied", number),
        ("round", number || temporal),
        ("format", temporal),
    ] {
        if well_typed && !applies {
            tag.refuse(
                attribute,
                &format!("has no meaning for a field of type {}", format.field_type),
            );
        }
    }
    let constant = tag.raw("value").is_some();
    if constant {
        ["column", "default"].into_iter().for_each(|attribute| {
            tag.refuse(attribute, "cannot stand beside value, which makes a constant")
        });
    }
    let fill = tag.convert(if constant { "value" } else { "default" }, |text| {
        // It may be spelled as the file spells it, or in the plain way.
        let own = ValueFormat { nulls: Vec::new(), implied: 0, ..format.clone() };
        own.read_one(text).or_else(|reason| {
            ValueFormat::new(format.field_type.clone()).read_one(text).map_err(|_| reason)
        })
    });
    let column = match position {
        Some(position) if !constant => {
            let number = tag.convert("column", |text| {
                text.trim_start_matches("column")
                    .parse::<usize>()
                    .map_err(|_| "without a header, a column is a number from 1")
            });
            *position = number.map_or(position.saturating_add(1), |number| number.value);
            name.as_ref().map(|name| crate::Spanned {
                value: format!("column{position}"),
                span: name.span.clone(),
            })
        }
        _ => tag.name_in("column").or(name.clone()),
    };
    let (name, column) = (name?, column?);
    let input = if constant { FieldInput::Constant } else { FieldInput::Column(column.value) };
    Some((
        FieldOptions {
            name: name.value,
            input,
            format,
            keep_type: field_type.is_none(),
            fill: fill.map(|fill| fill.value),
        },
        column.span,
    ))
}
