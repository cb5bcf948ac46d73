//! `<load>`, `<rejects>` and `<log>`.

use std::path::Path;

use siftload_core::{Limit, Quoted, names, pipe};
use siftload_loader::{
    Address, Compression, DeleteMissing, Ignore, LineFormat, LoadOptions, Mode, PipeFormat,
};

use super::tag::Tag;
use crate::Spanned;
use crate::plan::{Exported, Log, Rejects};
use crate::syntax::{Action, Export, Load};

/// A feed that was cut short must not pass for a list of what is left.
const MAX_DELETED: Limit = Limit::Percent(10.0);

const PIPE_FORMATS: [(&str, PipeFormat); 4] = [
    ("csv", PipeFormat::Lines(LineFormat::Csv)),
    ("jsonl", PipeFormat::Lines(LineFormat::Json)),
    ("arrow", PipeFormat::Arrow),
    ("parquet", PipeFormat::Parquet),
];

pub(super) fn load(tag: Tag) -> Option<Action> {
    if tag.raw("dimension").is_some() {
        return export(&tag).map(|export| Action::Export(export.into()));
    }
    let (to, mode) = (address(&tag), tag.require("mode").choice("mode", &Mode::NAMED));
    let is_whole = to.is_some() && mode.is_some();
    // Stand-ins let the other attributes be checked too.
    let to = to
        .unwrap_or_else(|| Spanned { value: Address::Delta("".into()), span: tag.span().clone() });
    let mut options = LoadOptions::new(to.value, mode.map_or(Mode::AutoCorrect, |mode| mode.value));
    read_format(&tag, &mut options);

    let mut named = Vec::new();
    let mut fields = |attribute| {
        let fields = tag.names(attribute).unwrap_or_default();
        let is_repeated = |(place, field): &(usize, &Spanned)| {
            fields[..*place].iter().any(|other| names::same(other, field))
        };
        for (_, field) in fields.iter().enumerate().filter(is_repeated) {
            tag.cx.error(&field.span, format!("{attribute} names {} twice", Quoted(field)));
        }
        named.extend(fields.iter().cloned());
        fields.into_iter().map(|field| field.value).collect::<Vec<_>>()
    };
    // An empty list takes the partitions from a table that is replaced.
    options.partition_by = tag.text("partition-by").map(|list| {
        if list.trim().is_empty() {
            Vec::new()
        } else {
            list.split(',').map(|name| name.trim().into()).collect()
        }
    });
    options.deletion_vectors = tag.flag("deletion-vectors");
    (options.key, options.input_key) = (fields("key"), fields("input-key"));
    (options.old_key, options.replace_by) = (fields("old-key"), fields("replace-by"));
    options.untracked = fields("untracked");
    options.max_updated = tag.convert("max-updated", str::parse).map(|max| max.value);
    options.run_into = tag.name_in("run-into").map(|name| name.value);
    let (scope, max) = (fields("scope"), tag.convert("max-deleted", str::parse));
    let mut field =
        |attribute| tag.name_in(attribute).map(|field| named.push_mut(field).value.clone());
    (options.operation, options.order_by) = (field("operation"), field("order-by"));
    options.valid_from = field("valid-from");
    if options.mode != Mode::History
        && options.max_updated.is_none()
        && options.replace_by.is_empty()
    {
        tag.refuse("untracked", r#"is for mode="history", max-updated or replace-by"#);
    }
    options.delete_missing = tag
        .flag("delete-missing")
        .then(|| DeleteMissing { scope, max: max.map_or(MAX_DELETED, |max| max.value) });
    if tag.raw("delete-missing").is_none() {
        ["scope", "max-deleted"]
            .into_iter()
            .for_each(|attribute| tag.refuse(attribute, r#"is for delete-missing="true""#));
    }
    options.changes_to = tag.filled("changes-to").and_then(|to| {
        let file = Address::parse(&to, &tag.cx.environment.folder).ok();
        let file = file.filter(|file| matches!(file, Address::Parquet(_) | Address::Lines(..)));
        if file.is_none() || pipe::named(&tag.cx.environment.folder, &to).is_some() {
            tag.refuse("changes-to", "must name a file that ends in .parquet, .csv or .jsonl");
        }
        file
    });
    options.update_key_columns = tag.flag("update-key-columns");
    options.reject_duplicates = tag
        .choice("duplicates", &[("apply", false), ("reject", true)])
        .is_some_and(|choice| *choice);
    (options.delete_first, options.add_columns) =
        (tag.flag("delete-first"), tag.flag("add-columns"));
    options.allow_empty = tag.flag("allow-empty");
    options.ignore = ignore(&tag, &Ignore::default());
    let mut columns = Vec::new();
    for column in tag.children(&["column"]) {
        let (own, Some(name)) = (ignore(&column, &options.ignore), column.required_name("name"))
        else {
            continue;
        };
        if options.own_ignore(&name).is_some() {
            tag.cx.error(&name.span, format!("there is already a <column> for {}", Quoted(&name)));
        }
        options.columns.push((name.value.clone(), own));
        columns.push(name);
    }

    let (with, position) = (tag.names("with").unwrap_or_default(), tag.name_in("position"));
    for attribute in
        ["with", "position", "replace-by"].into_iter().filter(|_| tag.raw("detail").is_none())
    {
        tag.refuse(attribute, r#"is for the load of a detail table, which detail="…" names"#);
    }
    for (attribute, why) in options.conflicts().into_iter().filter(|_| is_whole) {
        tag.refuse(attribute, why);
    }
    let options = Spanned { value: options, span: to.span };
    is_whole.then(|| Action::Load(Load { options, named, columns, with, position }.into()))
}

/// What a tag does not say is as in `outer`.
fn ignore(tag: &Tag, outer: &Ignore) -> Ignore {
    Ignore {
        nulls: tag.boolean("ignore-nulls").unwrap_or(outer.nulls),
        value: tag.text("ignore-value").map(|value| value.value).or(outer.value.clone()),
    }
}

fn read_format(tag: &Tag, options: &mut LoadOptions) {
    let codecs =
        [("snappy", Compression::Snappy), ("zstd", Compression::Zstd), ("none", Compression::None)];
    options.compression =
        tag.choice("compression", &codecs).map(|codec| codec.value).unwrap_or_default();
    options.cascade = tag.flag("cascade");
    let spreadsheet = tag.boolean("spreadsheet");
    (options.spreadsheet, options.is_exact) =
        (spreadsheet == Some(true), spreadsheet == Some(false));
}

fn export(tag: &Tag) -> Option<Export> {
    tag.choice("mode", &Mode::NAMED[..1]);
    tag.flag("allow-empty");
    tag.refuse("detail", "cannot stand beside dimension");
    let format =
        tag.text("to").and_then(|to| tag.cx.environment.dimension_format(Path::new(&to.value)));
    let to = if let Some(format) = format {
        tag.path("to").map(|to| Spanned { value: Exported::File(to.value, format), span: to.span })
    } else {
        let (to, mut options) =
            (address(tag), LoadOptions::new(Address::Delta("".into()), Mode::Replace));
        read_format(tag, &mut options);
        options.add_columns = tag.flag("add-columns");
        to.map(|to| Spanned {
            value: Exported::Table(LoadOptions { to: to.value, ..options }.into()),
            span: to.span,
        })
    };
    Some(Export { dimension: tag.name_in("dimension")?, to: to? })
}

pub(super) fn rejects(tag: Tag) -> Option<Spanned<Rejects>> {
    let (max, to) = (tag.convert("max", str::parse).map(|max| max.value), address(&tag)?);
    if !matches!(to.value, Address::Parquet(_) | Address::Lines(..)) {
        tag.cx.error(&to.span, "to must name a file that ends in .parquet, .csv or .jsonl");
    }
    // People open these to see what went wrong.
    let spreadsheet = matches!(to.value, Address::Lines(_, LineFormat::Csv));
    let table = Some(LoadOptions { spreadsheet, ..LoadOptions::new(to.value, Mode::Replace) });
    Some(Spanned { value: Rejects { table, max }, span: to.span })
}

pub(super) fn log(tag: Tag) -> Option<Spanned<Log>> {
    let unique =
        tag.choice("type", &[("simple", false), ("unique", true)]).is_some_and(|choice| *choice);
    let to = tag.path("to").map(|to| to.value);
    tag.required_name("name")
        .map(|name| Spanned { value: Log { name: name.value, to, unique }, span: name.span })
}

/// A wrong address is not repeated: it may hold a password.
fn address(tag: &Tag) -> Option<Spanned<Address>> {
    if let Some(Spanned { value, span }) =
        (tag.name() == "load").then(|| tag.name_in("output")).flatten()
    {
        tag.refuse("to", "cannot stand beside output");
        return Some(Spanned { value: Address::Custom(value), span });
    }
    let format = (tag.name() == "load").then(|| tag.choice("format", &PIPE_FORMATS)).flatten();
    let Spanned { value, span } = tag.require("to").filled("to")?;
    if let Some(path) = pipe::named(&tag.cx.environment.folder, &value) {
        let by_name = PIPE_FORMATS.into_iter().find(|(name, _)| has_extension(&path, name));
        let format = format.map(|format| format.value).or(by_name.map(|(_, format)| format));
        if tag.name() != "load" {
            tag.cx.error(&span, "only a <load> can write to a pipe");
        } else if format.is_none() && tag.raw("format").is_none() {
            tag.cx
                .error(&span, "a pipe needs a format")
                .help("set format to csv, jsonl, arrow or parquet");
        }
        return Some(Spanned {
            value: Address::Pipe(path, format.filter(|_| tag.name() == "load")?),
            span,
        });
    } else if format.is_some() {
        tag.refuse(
            "format",
            r#"is for to="-" or a named pipe that exists; a file's name gives its format"#,
        );
    }
    match Address::parse(&value, &tag.cx.environment.folder) {
        Ok(value) => return Some(Spanned { value, span }),
        Err(reason) => tag.cx.error(&span, "to does not name a table").help(reason),
    };
    None
}

/// Whether a file has this extension, in any letter case.
pub fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}
