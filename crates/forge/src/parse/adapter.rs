//! `<RECORD_ADAPTER>`, and the attributes that name files.

use std::path::{Path, PathBuf};

use siftload_core::Quoted;
use siftload_core::value::ValueFormat;
use siftload_extract::{CsvOptions, Encoding, Format, NonRecordPolicy, SourceOptions};

use crate::records::{BagLayout, BagOptions};
use siftload_dsl::Spanned;
use siftload_dsl::dialect::Tag;
use siftload_dsl::dialect::encoding;
use siftload_dsl::syntax::Source;

/// Developer Studio spells a tab and a line end with a backslash.
pub(super) fn unescape(text: &str) -> String {
    text.replace(r"\t", "\t").replace(r"\n", "\n").replace(r"\r", "\r")
}

/// The path in an attribute, from the folder of the pipeline.
pub(super) fn url(tag: &Tag, name: &'static str) -> Option<Spanned<PathBuf>> {
    let text = tag.filled(name)?;
    let local = text.strip_prefix("file://").or(text.strip_prefix("file:")).map(str::to_owned);
    let path = local.or_else(|| tag.local(name).map(|text| text.value))?;
    Some(Spanned { value: path.replace('\\', "/").into(), span: text.span })
}

/// The same file in another folder, if one is given.
pub(super) fn moved(tag: &Tag, path: &Path, folder: &Option<PathBuf>) -> (PathBuf, PathBuf) {
    match (folder, path.file_name()) {
        (Some(folder), Some(name)) => (folder.clone(), name.into()),
        _ => (tag.cx.environment.folder.clone(), path.into()),
    }
}

pub(super) fn refuse_transformer(tag: &Tag, name: &str) {
    for transformer in tag.children(&["TRANSFORMER"]) {
        if transformer.raw("URL").is_some() {
            tag.cx.error(
                transformer.span(),
                format!("the TRANSFORMER of {} cannot run: XSLT is not supported", Quoted(name)),
            );
        }
        transformer.abandon();
    }
}

fn character_range(text: &str) -> Option<std::ops::Range<usize>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let [first, last] =
        [first, last].map(|end| end.trim().parse::<u32>().ok().map(|end| end as usize));
    Some(first?..last? + 1).filter(|range| !range.is_empty())
}

/// `None` if it cannot run.
pub(super) fn input(tag: Tag, name: &str) -> Option<(Source, BagOptions)> {
    let format = tag.required_name("FORMAT");
    let known = ["DELIMITED", "VERTICAL", "FIXED_WIDTH", "XML"];
    let Some(kind) = format
        .as_ref()
        .map(|format| format.to_ascii_uppercase().replace(['-', ' '], "_").replace("DW", "D_W"))
        .filter(|kind| known.contains(&kind.as_str()))
    else {
        if let Some(format) = format {
            let message = format!(
                "the RECORD_ADAPTER {} cannot run: the format {} is not supported",
                Quoted(name),
                Quoted(&format)
            );
            tag.cx
                .error(&format.span, message)
                .help("export the records as DELIMITED, VERTICAL, FIXED_WIDTH or XML");
        }
        tag.abandon();
        return None;
    };
    if tag.flag("MULTI") {
        tag.refuse("MULTI_PROP_NAME", "is not supported");
    }
    refuse_transformer(&tag, name);
    let delimiter = |name, usual: &str| {
        tag.text(name).map_or(usual.into(), |text| unescape(&text).replace("\r\n", "\n"))
    };
    let (column, row, end) = (
        delimiter("COL_DELIMITER", "\t"),
        delimiter("ROW_DELIMITER", "\n"),
        delimiter("REC_DELIMITER", "EOR"),
    );
    let row = if kind == "FIXED_WIDTH" && row == "\n" && end != "EOR" { end.clone() } else { row };
    let (mut header, mut ranges) = (None, Vec::new());
    for mut setting in tag.children(&["PASS_THROUGH"]) {
        match (setting.required_name("NAME"), setting.content()) {
            (Some(name), text) if kind == "FIXED_WIDTH" => match character_range(text) {
                Some(range) => ranges.push((name.value, range)),
                None => {
                    _ = tag.cx.error(
                        &name.span,
                        format!(
                            "{} needs its first and last character, from 0, as in 0-5",
                            Quoted(&name)
                        ),
                    )
                }
            },
            (Some(name), text) if *name == "HEADER_ROW" => {
                header = Some(
                    unescape(text).trim().split(&column).map(|name| name.trim().into()).collect(),
                )
                .filter(|_| !text.trim().is_empty())
            }
            (Some(name), _) => drop(tag.cx.warning(
                &name.span,
                format!("{} means nothing for the format {kind}", Quoted(&name)),
            )),
            _ => {}
        }
    }
    let layout = match kind.as_str() {
        "DELIMITED" => BagLayout::Delimited(header),
        "FIXED_WIDTH" => {
            match ranges.iter().map(|(_, range)| range.start).min() {
                None => {
                    _ = tag.cx.error(
                        tag.span(),
                        "a fixed-width adapter needs a <PASS_THROUGH> for each property",
                    )
                }
                Some(1) => {
                    _ = tag.cx.warning(
                        tag.span(),
                        "characters are counted from 0, so the first of each row is not read",
                    )
                }
                Some(_) => {}
            }
            BagLayout::FixedWidth(ranges)
        }
        "VERTICAL" => BagLayout::Vertical(end.trim().into()),
        _ => BagLayout::Xml,
    };
    let (keeps_empty, may_be_empty) = (
        !tag.flag("FILTER_EMPTY_PROPS") || layout == BagLayout::Xml,
        tag.boolean("REQUIRE_DATA") == Some(false),
    );
    let encoding = encoding(&tag, "ENCODING").or(Encoding::for_label(b"latin1"));
    let Spanned { value: path, span } = url(tag.require("URL"), "URL")?;
    let (base, from) = moved(&tag, &path, &tag.cx.environment.folders.input);
    let csv = CsvOptions {
        delimiter: column.bytes().next(),
        quote: None,
        is_literal: true,
        skip: Some(0),
        totals: NonRecordPolicy::Keep,
        notes: NonRecordPolicy::Keep,
        units: NonRecordPolicy::Keep,
        ..CsvOptions::default()
    };
    let options = SourceOptions {
        format: Some(if layout == BagLayout::Xml { Format::Xml } else { Format::Csv }),
        encoding: encoding?,
        csv,

        may_be_empty,
        undeclared: Some(ValueFormat { trim: true, ..ValueFormat::default() }),
        missing_columns_null: true,
        ..SourceOptions::new(base, from.to_string_lossy())
    };
    Some((
        Source { options, span, input: None, table: None, delivery: Default::default() },
        BagOptions { layout, column, row, keeps_empty },
    ))
}
