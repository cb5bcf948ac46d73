//! `<source>` and `<field>`.

use siftload_core::names;
use siftload_core::value::{DecimalMark, FieldType, ValueFormat};
use siftload_extract::{
    Absent, CsvOptions, Encoding, FieldInput, FieldOptions, Format, Length, NonRecordPolicy,
    PageOptions, Provenance, Secret, SourceOptions,
};

use super::location::{self, SourceDefaults};
use super::tag::Tag;
use super::{check_unique, steps};
use crate::Spanned;
use crate::syntax::{DeliveryRules, Source};

/// Every row of a batch may get a copy.
const MAX_CONSTANT_BYTES: usize = 16 << 10;

pub(super) fn parse(tag: &Tag) -> Option<Source> {
    let errors_before = tag.cx.diagnostics.borrow().errors();
    let input =
        (tag.name() == "source" || tag.name() == "lookup").then(|| tag.name_in("input")).flatten();
    match input {
        Some(_) => tag.refuse("from", "cannot stand beside input"),
        None => _ = tag.require("from"),
    }
    let source = file(tag, input);
    let text = value_rules(tag, ValueFormat::default());
    let declared_only =
        tag.choice("columns", &[("all", false), ("declared", true)]).is_some_and(|choice| *choice);
    let has_header = source.as_ref().is_none_or(|source| source.options.csv.header);
    let (around, mut position) =
        (SourceDefaults { format: text, has_header }, (!has_header).then_some(0));
    let mut fields: Vec<_> = tag
        .children(&["field"])
        .filter_map(|child| field(&child, &around, &mut position, false))
        .collect();
    check_unique(tag.cx, "field", fields.iter().map(|field| (field.name.as_str(), &field.site)));
    let steps = steps::parse(tag, &around);
    let provenance: Vec<_> = PROVENANCE
        .iter()
        .filter_map(|&(name, kind)| Some((kind, tag.name_in(name)?.value)))
        .collect();
    let is_sound = tag.cx.diagnostics.borrow().errors() == errors_before;
    if declared_only && fields.is_empty() && !steps.extracts() && is_sound {
        tag.refuse("columns", "leaves no column, since no <field> is declared");
    }
    // Steps with a part left out would only give errors that follow from the first.
    let mut source = source.filter(|_| is_sound || !steps.is_set())?;
    let (mut seen, options) = (std::collections::HashSet::new(), &mut source.options);
    fields.retain(|field| seen.insert(names::key(&field.name)));
    // Steps that look at rows decide for themselves what is a record.
    let looks = steps.boundary.is_some()
        || steps
            .all_steps()
            .iter()
            .any(|step| !matches!(step, siftload_extract::ExtractStep::Extract { .. }));
    let CsvOptions { totals, notes, units, .. } = &mut options.csv;
    for (name, aside) in [("totals", totals), ("notes", notes), ("units", units)] {
        if looks && tag.raw(name).is_none() {
            *aside = NonRecordPolicy::Keep;
        }
    }
    options.csv.keeps_spaces = tag.raw("trim").is_some() && !around.format.trim;
    options.provenance = provenance;
    (options.fields, options.steps, options.decimal) = (fields, steps, around.format.decimal);
    options.undeclared = (!declared_only).then_some(around.format);
    Some(source)
}

/// A `<source>` of the records that a pipeline loads, whose files are deliveries.
pub(super) fn of_records(tag: &Tag) -> Option<Source> {
    let is_per_file =
        tag.choice("delivery", &[("run", false), ("file", true)]).is_some_and(|choice| *choice);
    let delivery =
        DeliveryRules { is_per_file, has_only_changes: tag.boolean("complete") == Some(false) };
    let (as_of, as_of_into) = (tag.convert("as-of", str::parse), tag.name_in("as-of-into"));
    if tag.raw("as-of").is_none() {
        tag.refuse("as-of-into", r#"needs as-of="…" to find the date"#);
    }
    let (absent, mut source) = (absent(tag), Source { delivery, ..parse(tag)? });
    let options = &mut source.options;
    (options.as_of, options.absent) = (as_of.map(|layout| layout.value), absent);
    options.provenance.extend(as_of_into.map(|name| (Provenance::AsOf, name.value)));
    options.columns_may_vary = tag.raw("missing-columns").is_none();
    Some(source)
}

fn absent(tag: &Tag) -> Option<Absent> {
    tag.choice("absent", &[("null", Absent::Null), ("keep", Absent::Keep)]).map(|choice| *choice)
}

const PROVENANCE: [(&str, Provenance); 4] = [
    ("file-into", Provenance::File),
    ("sheet-into", Provenance::Sheet),
    ("page-into", Provenance::Page),
    ("line-into", Provenance::Line),
];

const FORMATS: &[(&str, Format)] = &[
    ("csv", Format::Csv),
    ("xlsx", Format::Workbook),
    ("xls", Format::Workbook),
    ("ods", Format::Workbook),
    ("parquet", Format::Parquet),
    ("text", Format::Text),
    ("pdf", Format::Pdf),
    ("xml", Format::Xml),
    ("json", Format::Json),
    ("jsonl", Format::JsonLines),
];

/// The attributes that only some formats have.
const ONLY_FOR: &[(&[&str], &[Format])] = &[
    (&["delimiter", "quote"], &[Format::Csv]),
    (
        &["skip", "header", "short-rows", "totals", "notes", "units"],
        &[Format::Csv, Format::Workbook],
    ),
    (&["sheet", "sheet-into"], &[Format::Workbook]),
    (
        &["line-into"],
        &[
            Format::Csv,
            Format::Workbook,
            Format::Parquet,
            Format::Text,
            Format::Xml,
            Format::Json,
            Format::JsonLines,
        ],
    ),
    (&["allow-empty"], &[Format::Text, Format::Xml, Format::Json, Format::JsonLines]),
    (&["page-header", "page-footer", "page-into"], &[Format::Text, Format::Pdf]),
    (&["page-lines", "line-length", "carriage", "tabs", "positions"], &[Format::Text]),
    (&["password", "scanned-pages"], &[Format::Pdf]),
];

fn check_applies(tag: &Tag, options: &SourceOptions) {
    let Some(format) = options.format_of(options.from.as_ref()) else { return };
    let name = FORMATS.iter().find(|(_, known)| *known == format).map_or("", |(name, _)| name);
    let foreign = ONLY_FOR
        .iter()
        .filter(|(_, formats)| !formats.contains(&format))
        .flat_map(|(attributes, _)| *attributes);
    foreign.for_each(|attribute| match tag.raw("input") {
        Some(_) => tag.refuse(attribute, "has no meaning beside input"),
        None => tag.refuse(attribute, &format!(r#"has no meaning for format="{name}""#)),
    });
    for (attribute, length) in
        [("page-header", options.pages.header), ("page-footer", options.pages.footer)]
    {
        if format == Format::Text && matches!(length, Some(Length::Points(_))) {
            tag.refuse(attribute, "is a number of lines in text");
        }
    }
}

fn pages(tag: &Tag) -> PageOptions {
    let length = |name| tag.convert(name, str::parse).map(|length| length.value);
    let count = |name, most| tag.whole(name, 1..=most).map(|count| count.value);
    let is_second = |name, first, second| {
        tag.choice(name, &[(first, false), (second, true)]).is_some_and(|choice| *choice)
    };
    PageOptions {
        header: length("page-header"),
        footer: length("page-footer"),
        page_lines: count("page-lines", 1_000_000),
        line_length: count("line-length", 1_000_000),
        has_carriage_control: is_second("carriage", "none", "asa"),
        tab_width: count("tabs", 32).unwrap_or(PageOptions::default().tab_width),
        counts_bytes: is_second("positions", "characters", "bytes"),
        skips_scans: is_second("scanned-pages", "error", "skip"),
        password: Secret(tag.secret("password").unwrap_or_default()),
    }
}

/// The attributes that say which file to read and how it is laid out.
pub(super) fn file(tag: &Tag, input: Option<Spanned>) -> Option<Source> {
    let defaults = CsvOptions::default();
    let aside = |name| {
        let choices = [
            ("error", NonRecordPolicy::Refuse),
            ("skip", NonRecordPolicy::Skip),
            ("keep", NonRecordPolicy::Keep),
        ];
        tag.choice(name, &choices).map(|choice| choice.value).unwrap_or_default()
    };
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
        totals: aside("totals"),
        notes: aside("notes"),
        units: aside("units"),
        ..defaults
    };
    let clash = csv.delimiter.is_some() && csv.delimiter == csv.quote;
    if clash {
        tag.refuse("delimiter", "cannot be the quote character too");
    }
    let format = tag.choice("format", FORMATS);
    let (pages, sheet) = (pages(tag), tag.filled("sheet").map(|sheet| sheet.value));
    let encoding = encoding(tag, "encoding");
    let missing_columns_null = tag
        .choice("missing-columns", &[("error", false), ("null", true)])
        .is_some_and(|choice| *choice);
    tag.raw("allow-empty");
    let from = tag.local("from").or(input.clone()).filter(|_| !clash)?;
    let defaults = SourceOptions::new(&tag.cx.environment.folder, from.value);
    let encoding = encoding.unwrap_or(defaults.encoding);
    let options = SourceOptions {
        format: format.map(|format| format.value).or(input.as_ref().map(|_| Format::Parquet)),
        encoding,
        csv,
        sheet,
        pages,
        may_be_empty: tag.flag("allow-empty"),
        missing_columns_null,
        ..defaults
    };
    check_applies(tag, &options);
    Some(Source { input, options, span: from.span, delivery: DeliveryRules::default() })
}

/// Returns the encoding that an attribute names. It is `None` if the attribute is missing or wrong.
pub fn encoding(tag: &Tag, name: &'static str) -> Option<&'static Encoding> {
    let known = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
    let find = |label: &str| {
        known(label)
            .or_else(|| known(&label.replace(['-', '_'], "")))
            .ok_or("try utf-8, utf-16le, windows-1252 or shift_jis")
    };
    tag.convert(name, find).map(|encoding| encoding.value)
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
pub(super) fn field(
    tag: &Tag,
    around: &SourceDefaults,
    position: &mut Option<usize>,
    is_extracted: bool,
) -> Option<FieldOptions> {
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
        ..value_rules(tag, around.format.clone())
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
    let is_located = location::is_located(tag) || (is_extracted && tag.raw("column").is_some());
    let constant = !is_located && tag.raw("value").is_some();
    if constant {
        ["column", "default"].into_iter().for_each(|attribute| {
            tag.refuse(attribute, "cannot stand beside value, which makes a constant")
        });
    }
    let fill = tag.convert(if constant { "value" } else { "default" }, |text| {
        if text.len() > MAX_CONSTANT_BYTES {
            return Err("it is longer than the limit of 16 KiB".into());
        }
        // It may be spelled as the file spells it, or in the plain way.
        let value_format = ValueFormat { nulls: Vec::new(), implied: 0, ..format.clone() };
        value_format.read_one(text).or_else(|reason| {
            ValueFormat::new(format.field_type.clone()).read_one(text).map_err(|_| reason)
        })
    });
    let absent = absent(tag);
    let mut numbered = |number: Option<usize>| {
        let position = position.as_mut()?;
        *position = number.unwrap_or(position.saturating_add(1));
        Some(format!("column{position}"))
    };
    let mut site = name.as_ref().map(|name| name.span.clone());
    let input = if constant {
        FieldInput::Constant
    } else if is_located {
        let mut location = location::location(tag, around);
        if let siftload_extract::ValueSource::Input(spot) = &mut location.read {
            spot.column = numbered(
                spot.column
                    .as_ref()
                    .and_then(|name| name.trim_start_matches("column").parse().ok()),
            )
            .or(spot.column.take());
        }
        (location.splits_lines, location.continues) =
            (tag.choice("split", &[("lines", ())]).is_some(), tag.flag("continue"));
        FieldInput::Located(location.into())
    } else if around.has_header {
        let column = tag.name_in("column").or(name.clone())?;
        site = Some(column.span);
        FieldInput::Column(column.value)
    } else {
        FieldInput::Column(numbered(location::column_number(tag))?)
    };
    Some(FieldOptions {
        name: name?.value,
        input,
        format,
        keep_type: field_type.is_none(),
        fill: fill.map(|fill| fill.value),
        absent,
        site: site?,
    })
}
