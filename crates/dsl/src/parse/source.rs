//! `<source>`.

use siftload_core::names;
use siftload_core::value::ValueFormat;
use siftload_extract::{
    CsvOptions, Encoding, Format, Length, LooseLines, NonRecordPolicy, PageOptions, Provenance,
    Secret, SourceOptions, TableChoice,
};

use super::field::{absent, fields, value_rules};
use super::location::SourceDefaults;
use super::table::{self, Origin};
use super::tag::Tag;
use super::{check_unique, steps};
use crate::Spanned;
use crate::syntax::{DeliveryRules, Source};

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
    let (around, mut position) = (
        SourceDefaults {
            format: text,
            has_header,
            keeps_spaces: tag.boolean("trim") == Some(false),
        },
        (!has_header).then_some(0),
    );
    let mut declared: Vec<_> = tag
        .children(&["field"])
        .flat_map(|child| fields(&child, &around, &mut position, false))
        .collect();
    check_unique(tag.cx, "field", declared.iter().map(|field| (field.name.as_str(), &field.site)));
    let steps = steps::parse(tag, &around);
    let provenance: Vec<_> = PROVENANCE
        .iter()
        .filter_map(|&(name, kind)| Some((kind, tag.name_in(name)?.value)))
        .collect();
    let is_sound = tag.cx.diagnostics.borrow().errors() == errors_before;
    if declared_only && declared.is_empty() && !steps.extracts() && is_sound {
        tag.refuse("columns", "leaves no column, since no <field> is declared");
    }
    // Steps with a part left out would only give errors that follow from the first.
    let mut source = source.filter(|_| is_sound || !steps.is_set())?;
    let (mut seen, options) = (std::collections::HashSet::new(), &mut source.options);
    declared.retain(|field| seen.insert(names::key(&field.name)));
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
    options.csv.keeps_spaces = around.keeps_spaces;
    options.provenance = provenance;
    (options.fields, options.steps, options.decimal) = (declared, steps, around.format.decimal);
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
    ("arrow", Format::Arrow),
    ("text", Format::Text),
    ("pdf", Format::Pdf),
    ("xml", Format::Xml),
    ("json", Format::Json),
    ("jsonl", Format::JsonLines),
];

/// The attributes that only some formats have.
const ONLY_FOR: &[(&[&str], &[Format])] = &[
    (&["delimiter", "quote", "escape", "comment"], &[Format::Csv]),
    (
        &["skip", "header", "header-rows", "short-rows", "totals", "notes", "units"],
        &[Format::Csv, Format::Workbook],
    ),
    (&["sheet", "sheet-into", "except-sheets"], &[Format::Workbook]),
    (
        &["line-into"],
        &[
            Format::Csv,
            Format::Workbook,
            Format::Parquet,
            Format::Arrow,
            Format::Text,
            Format::Xml,
            Format::Json,
            Format::JsonLines,
        ],
    ),
    (&["allow-empty"], &[Format::Text, Format::Xml, Format::Json, Format::JsonLines]),
    (
        &["page-header", "page-footer", "page-into", "table", "edges", "loose-lines"],
        &[Format::Text, Format::Pdf],
    ),
    (&["page-lines", "line-length", "carriage", "tabs", "positions"], &[Format::Text]),
    (&["password", "scanned-pages", "pages"], &[Format::Pdf]),
];

/// The prefixes that an element binds, as in `xmlns:g="…"`.
pub(super) fn namespaces(tag: &Tag) -> Vec<(String, String)> {
    tag.written()
        .filter_map(|(name, value)| Some((name.strip_prefix("xmlns:")?.into(), value.into())))
        .collect()
}

fn check_applies(tag: &Tag, options: &SourceOptions, is_table: bool) {
    let Some(format) = options.format_of(options.from.as_ref()) else { return };
    if !super::output::has_extension(options.from.as_ref(), "zip") {
        tag.refuse("member", "is for a zip archive");
    }
    let name = FORMATS.iter().find(|(_, known)| *known == format).map_or("", |(name, _)| name);
    let foreign = ONLY_FOR
        .iter()
        .filter(|(_, formats)| !formats.contains(&format))
        // A table that is found has a header and totals, as a sheet has.
        .filter(|(attributes, _)| tag.raw("table").is_none() || !attributes.contains(&"header"))
        .flat_map(|(attributes, _)| *attributes);
    foreign.for_each(|attribute| match tag.raw("input") {
        Some(_) => tag.refuse(attribute, "has no meaning beside input"),
        None if is_table => tag.refuse(attribute, "has no meaning for a table"),
        None => tag.refuse(attribute, &format!(r#"has no meaning for format="{name}""#)),
    });
    if tag.raw("table").is_none() && matches!(format, Format::Text | Format::Pdf) {
        for attribute in ["edges", "loose-lines"] {
            tag.refuse(attribute, r#"needs table="auto", or belongs on a <table>"#);
        }
    }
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
        only: tag.convert("pages", str::parse).map(|pages| pages.value).unwrap_or_default(),
        table: tag.convert("table", table_choice).map(|table| table.value),
        edges: edges(tag),
        loose_lines: loose_lines(tag),
    }
}

fn table_choice(text: &str) -> Result<TableChoice, &'static str> {
    match text.trim().parse() {
        Ok(number @ 1..) => Ok(TableChoice::Number(number)),
        _ if names::same(text.trim(), "auto") => Ok(TableChoice::Auto),
        _ => Err("it is auto, or a number that `siftload tables` lists"),
    }
}

/// The places between the columns of a table.
pub(super) fn edges(tag: &Tag) -> Vec<Length> {
    let read = |text: &str| {
        let edges = text.split(',').map(str::parse).collect::<Result<Vec<Length>, _>>()?;
        let ascend = edges.is_sorted_by(|a, b| match (a, b) {
            (Length::Points(a), Length::Points(b)) => a < b,
            (Length::Count(a), Length::Count(b)) => a < b,
            _ => false,
        });
        if ascend {
            Ok(edges)
        } else {
            Err("the edges go from left to right, and all have a unit or none")
        }
    };
    tag.convert("edges", read).map(|edges| edges.value).unwrap_or_default()
}

pub(super) fn loose_lines(tag: &Tag) -> LooseLines {
    let choices =
        [("error", LooseLines::Refuse), ("join", LooseLines::Join), ("split", LooseLines::Split)];
    tag.choice("loose-lines", &choices).map(|choice| choice.value).unwrap_or_default()
}

/// What becomes of some rows that are no records.
pub(super) fn policy(tag: &Tag, name: &'static str) -> Option<NonRecordPolicy> {
    let choices = [
        ("error", NonRecordPolicy::Refuse),
        ("skip", NonRecordPolicy::Skip),
        ("keep", NonRecordPolicy::Keep),
    ];
    tag.choice(name, &choices).map(|choice| choice.value)
}

/// The attributes that say which file to read and how it is laid out.
pub(super) fn file(tag: &Tag, input: Option<Spanned>) -> Option<Source> {
    let defaults = CsvOptions::default();
    let aside = |name| policy(tag, name).unwrap_or_default();
    let quote = tag.convert("quote", character).map_or(defaults.quote, |quote| quote.value);
    let csv = CsvOptions {
        delimiter: tag
            .convert("delimiter", |text| character(text)?.ok_or(ONE_CHARACTER))
            .map(|delimiter| delimiter.value),
        quote,
        escape: tag
            .convert("escape", character)
            .and_then(|escape| escape.value)
            .filter(|&escape| Some(escape) != quote),
        comment: tag.filled("comment").map(|sign| sign.value),
        header_rows: tag.whole("header-rows", 1..=20).map_or(1, |rows| rows.value),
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
    if csv.escape.is_some() && (quote.is_none() || csv.escape == csv.delimiter) {
        tag.refuse("escape", "needs a quote character, and cannot be the delimiter");
    }
    if !csv.header {
        tag.refuse("header-rows", r#"cannot stand beside header="false""#);
    }
    let except_sheets =
        tag.names("except-sheets").into_iter().flatten().map(|name| name.value).collect();
    let member = tag.filled("member").map(|member| member.value);
    let format = tag.choice("format", FORMATS);
    let (pages, sheet) = (pages(tag), tag.filled("sheet").map(|sheet| sheet.value));
    let encoding = encoding(tag, "encoding");
    let missing_columns_null = tag
        .choice("missing-columns", &[("error", false), ("null", true)])
        .is_some_and(|choice| *choice);
    tag.raw("allow-empty");
    tag.allow(&["query", "version"]);
    let mut from = tag.filled("from").or(input.clone()).filter(|_| !clash)?;
    let table = match input {
        Some(_) => {
            ["query", "version"]
                .into_iter()
                .for_each(|name| tag.refuse(name, "has no meaning beside input"));
            None
        }
        None => match table::origin(tag, &from)? {
            Origin::Table(request) => Some(request),
            Origin::Files => None,
        },
    };
    from.value = table.as_ref().map_or(from.value, ToString::to_string);
    let is_typed = input.is_some() || table.is_some();
    let defaults = SourceOptions::new(&tag.cx.environment.folder, from.value);
    let encoding = encoding.unwrap_or(defaults.encoding);
    let options = SourceOptions {
        format: format.map(|format| format.value).or(is_typed.then_some(Format::Parquet)),
        encoding,
        csv,
        sheet,
        except_sheets,
        member,
        namespaces: namespaces(tag),
        pages,
        may_be_empty: tag.flag("allow-empty"),
        missing_columns_null,
        ..defaults
    };
    check_applies(tag, &options, table.is_some());
    Some(Source { input, table, options, span: from.span, delivery: DeliveryRules::default() })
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
