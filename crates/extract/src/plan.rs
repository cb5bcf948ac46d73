//! Makes the program of a source that needs one: its own steps, or those that its fields imply.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, FieldRef};
use siftload_core::value::FieldType;
use siftload_core::{Quoted, names};

use crate::columns::{self, OutputColumn};
use crate::steps::{
    self, Append, ExtractStep, Length, LocationKind, Program, RelativePosition, Site,
    ValueLocation, ValueSource,
};
use crate::table::{FileLayout, FileTable};
use crate::tree::{self, Syntax};
use crate::{ExtractError, FieldInput, FieldOptions, Format, SourceOptions};

impl Format {
    /// Whether it is text or a PDF.
    pub fn has_pages(self) -> bool {
        matches!(self, Self::Text | Self::Pdf)
    }

    fn medium(self, options: &SourceOptions) -> LocationKind {
        match self {
            Self::Text | Self::Pdf if options.pages.table.is_some() => LocationKind::Table,
            Self::Csv | Self::Parquet | Self::Arrow | Self::Workbook => LocationKind::Table,
            Self::Text => LocationKind::Text,
            Self::Pdf => LocationKind::Pdf,
            Self::Xml => LocationKind::Tree(Syntax::Xml),
            Self::Json | Self::JsonLines => LocationKind::Tree(Syntax::Json),
        }
    }
}

/// Without one, cells go straight from a file into columns.
pub(crate) fn is_needed(options: &SourceOptions, tables: &[FileTable]) -> bool {
    options.steps.is_set()
        || options.fields.iter().any(|field| matches!(field.input, FieldInput::Located(_)))
        || tables.iter().any(|table| {
            !matches!(table.input.format, Format::Csv | Format::Parquet | Format::Arrow)
        })
}

fn refused(site: &Site, message: impl Into<String>) -> ExtractError {
    ExtractError::Steps(vec![(site.clone(), message.into())])
}

pub(crate) fn compile(
    options: &SourceOptions,
    tables: &mut [FileTable],
    line_counts: &HashMap<String, usize>,
) -> Result<Program, ExtractError> {
    let medium = tables[0].input.format.medium(options);
    if let Some(other) = tables.iter().find(|table| table.input.format.medium(options) != medium) {
        let reason = format!(
            "it is of another format than {}; give each format a <source> of its own",
            tables[0].input.file.name
        );
        return Err(ExtractError::file(&other.input.file, reason));
    }
    let is_xml = medium == LocationKind::Tree(Syntax::Xml);
    let files: Vec<_> = tables.iter().filter(|_| is_xml).map(|table| table.input.clone()).collect();
    let compile = |fields: Option<Vec<FieldOptions>>| {
        let last = fields.map(|fields| ExtractStep::Extract {
            detail: None,
            append: Append::No,
            fields,
            site: options.steps.site.clone(),
        });
        let program = steps::compile(&options.steps, last, medium, options.decimal, line_counts);
        let mut program = program.map_err(ExtractError::Steps)?;
        program.names.namespaces.resolve(&options.namespaces, &files);
        Ok(program)
    };
    match (options.steps.extracts(), options.fields.first()) {
        (true, None) => return compile(None),
        (true, Some(field)) => {
            return Err(refused(
                &field.site,
                "a source with <extract> yields only what those extract; move this field into one",
            ));
        }
        (false, _) => {}
    }
    let declared = compile(Some(options.fields.clone()))?;
    let plain = options.fields.iter().find(|field| matches!(field.input, FieldInput::Column(_)));
    match (medium, plain) {
        (LocationKind::Text | LocationKind::Pdf, Some(field)) => Err(refused(
            &field.site,
            r#"the field needs a location, such as left and right; if the file is delimited, set format="csv""#,
        )),
        (LocationKind::Text | LocationKind::Pdf, None) if options.fields.is_empty() => {
            let whole = ValueLocation {
                read: ValueSource::Input(RelativePosition {
                    height: Some(Length::Count(0)),
                    ..RelativePosition::default()
                }),
                ..ValueLocation::default()
            };
            compile(Some(vec![FieldOptions {
                input: FieldInput::Located(whole.into()),
                ..FieldOptions::new("text", FieldType::Text)
            }]))
        }
        _ if options.steps.boundary.is_some()
            && !matches!(medium, LocationKind::Text | LocationKind::Pdf) =>
        {
            Err(refused(
                &options.steps.site,
                "only the first unit of each record would be read; a <boundary> needs <extract> steps",
            ))
        }
        (LocationKind::Text | LocationKind::Pdf, None) => Ok(declared),
        _ if options.undeclared.is_none() => Ok(declared),
        _ => {
            let mut first_flaw = None;
            for table in tables.iter_mut() {
                if let FileLayout::Tree(members @ None) = &mut table.layout {
                    let (found, flaw) =
                        tree::members(&table.input, options, &declared.each, &declared.names)?;
                    (*members, first_flaw) = (Some(found), first_flaw.or(flaw));
                }
            }
            match (passed_through(options, tables)?, first_flaw) {
                (fields, Some(flaw)) if fields.is_empty() => Err(flaw),
                (fields, _) => compile(Some(fields)),
            }
        }
    }
}

/// The files' columns in order, each as the fields that read it or else as text; then the other fields.
fn passed_through(
    options: &SourceOptions,
    tables: &[FileTable],
) -> Result<Vec<FieldOptions>, ExtractError> {
    let mut header: Vec<_> = tables
        .iter()
        .flat_map(|table| table.layout.columns())
        .map(|column| column.name().as_str())
        .collect();
    if header.is_empty() {
        // A feed with no records still has the fields that the pipeline uses.
        header.extend(
            options
                .fields
                .iter()
                .filter_map(FieldOptions::column)
                .chain(options.expected.iter().map(String::as_str)),
        );
    }
    header.extend(options.known_columns.iter().map(String::as_str));
    let mut seen = std::collections::HashSet::new();
    header.retain(|name| seen.insert(names::key(name)));
    let (mut fields, mut rest) = (Vec::new(), options.fields.clone());
    for &name in &header {
        let before = fields.len();
        fields.extend(rest.extract_if(.., |field| {
            field.column().is_some_and(|column| names::same(column, name))
        }));
        let rival = options.fields.iter().find(|field| names::same(&field.name, name));
        match (rival, &options.undeclared) {
            _ if fields.len() > before => {}
            (Some(field), _) if !matches!(field.input, FieldInput::Located(_)) => {
                return Err(refused(
                    &field.site,
                    format!("the field {} clashes with a column of the same name", Quoted(name)),
                ));
            }
            (None, Some(format)) => fields.push(FieldOptions {
                format: format.clone(),
                keep_type: true,
                ..FieldOptions::new(name, FieldType::Text)
            }),
            _ => {}
        }
    }
    // Records have what members they like, unless the name looks like a slip.
    let is_optional = |name: &str| {
        let is_tree = matches!(tables[0].layout, FileLayout::Tree(_));
        is_tree
            && options.columns_may_vary
            && names::closest(name, header.iter().copied()).is_none()
    };
    let absent = rest.iter().filter_map(|field| Some((field.column()?, &field.site)));
    let absent = absent.filter(|(name, _)| !options.may_lack(name) && !is_optional(name));
    check_present(absent, &header, &tables[0])?;
    Ok([fields, rest].concat())
}

fn check_present<'a>(
    wanted: impl Iterator<Item = (&'a str, &'a Site)>,
    header: &[&str],
    first: &FileTable,
) -> Result<(), ExtractError> {
    let missing = wanted.filter(|(name, _)| !header.iter().any(|other| names::same(other, name)));
    let errors: Vec<_> = missing
        .map(|(name, site)| {
            let hint = match names::closest(name, header.iter().copied()) {
                Some(close) => format!("did you mean {}?", Quoted(close)),
                None => format!(
                    "it has {}",
                    header
                        .iter()
                        .take(24)
                        .map(|name| Quoted(name).to_string())
                        .collect::<Vec<_>>()
                        .join(", ")
                ),
            };
            (
                site.clone(),
                format!("{} has no column {}; {hint}", first.input.file.name, Quoted(name)),
            )
        })
        .collect();
    if errors.is_empty() { Ok(()) } else { Err(ExtractError::Steps(errors)) }
}

/// The columns that a program reads, as text.
pub(crate) fn cells(
    options: &SourceOptions,
    tables: &[FileTable],
    program: &Program,
) -> Result<Vec<OutputColumn>, ExtractError> {
    let header: Vec<_> = tables
        .iter()
        .flat_map(|table| table.layout.columns())
        .map(|column| column.name().as_str())
        .collect();
    let wanted = program.columns.iter().filter(|(name, _)| !options.may_lack(name));
    check_present(wanted.map(|(name, site)| (name.as_str(), site)), &header, &tables[0])?;
    let output = |(name, _): &(String, Site)| {
        columns::OutputColumn::new(
            &FieldOptions::new(name, FieldType::Text),
            Some(&FieldRef::new(Field::new(name, DataType::Utf8, true))),
        )
    };
    Ok(program.columns.iter().map(output).collect())
}
