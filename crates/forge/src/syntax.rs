//! Forge expressions and pipelines as they were written.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use crate::eval::{ForgeFunction, JoinKind, PropertyValue};
use siftload_core::Quoted;
use siftload_core::value::FieldType;
use siftload_matcher::Unmatched;

use crate::records::BagOptions;
use siftload_dsl::dialect::{Element, parse_xml};
use siftload_matcher::MatchOptions;

use siftload_dsl::{Span, Spanned};

/// An expression that gives values.
#[derive(Debug, Clone)]
pub(crate) enum ForgeExpression {
    Constant(PropertyValue<'static>),
    Property(Spanned),
    /// The number of a property's values.
    Exists(Spanned),
    AllProperties,
    /// The names or the paths of a record's values in a dimension.
    Assigned {
        dimension: Spanned<DimensionRef>,
        as_paths: bool,
    },
    Apply(ForgeFunction, Vec<ForgeExpression>),
}

/// A `VOID` expression, which changes the record and gives no value.
#[derive(Debug)]
pub(crate) enum Statement {
    Create(Spanned, Vec<ForgeExpression>),
    Update(Spanned, ForgeExpression),
    Remove(Spanned),
    Rename {
        old: Spanned,
        new: Spanned,
    },
    KeepFirst(Spanned),
    Split {
        old: Spanned,
        new: Spanned,
        by: String,
        enumerates: bool,
    },
    RemoveRecord(Span),
    /// The last branch may have no condition.
    If(Vec<(Option<ForgeExpression>, Vec<Statement>)>, Span),
    /// A match, and the expressions whose values it takes.
    Match(Box<DvalMatch>, Vec<Spanned<ForgeExpression>>),
    Assign(Spanned<DimensionRef>, Spanned<i64>),
    KeepDeepest(Spanned<DimensionRef>),
    Describe {
        dimension: Spanned<DimensionRef>,
        value: ValueRef,
        properties: Vec<(Option<Spanned>, ForgeExpression)>,
        replaces: bool,
    },
    UpdateRecord {
        operation: Spanned<&'static str>,
        only: Option<(Vec<Spanned>, Vec<Spanned<DimensionRef>>)>,
    },
}

/// A `DVAL MATCH`, or a mapping to a dimension.
#[derive(Debug, Clone)]
pub(crate) struct DvalMatch {
    pub dimensions: Vec<Spanned<DimensionRef>>,
    pub options: MatchOptions,
    pub remove: bool,
    pub log: Option<Spanned>,
}

#[derive(Debug, Clone)]
pub(crate) enum DimensionRef {
    Name(String),
    ForgeId(i64),
}

impl ForgeExpression {
    fn reads_lineages(&self) -> bool {
        match self {
            Self::Assigned { .. } => true,
            Self::Apply(_, arguments) => arguments.iter().any(Self::reads_lineages),
            _ => false,
        }
    }
}

impl Statement {
    /// Whether it needs more of a dimension value than its id.
    pub fn reads_lineages(&self) -> bool {
        match self {
            Self::KeepDeepest(_) => true,
            Self::Create(_, values) => values.iter().any(ForgeExpression::reads_lineages),
            Self::Update(_, value) => value.reads_lineages(),
            Self::Match(_, inputs) => inputs.iter().any(|input| input.reads_lineages()),
            Self::Describe { properties, .. } => {
                properties.iter().any(|(_, value)| value.reads_lineages())
            }
            Self::If(branches, _) => branches.iter().any(|(condition, statements)| {
                condition.iter().any(ForgeExpression::reads_lineages)
                    || statements.iter().any(Self::reads_lineages)
            }),
            _ => false,
        }
    }
}

/// A value of a dimension.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ValueRef {
    /// The value is named by its id.
    Id(i64),
    /// By the names on the way to it, with `/` between them.
    Path(String),
}

/// A `pipeline.epx`, less its record adapters, which are the sources of its flow.
#[derive(Debug, Default)]
pub struct ForgeProject {
    /// For each dimension file, the paths at which it may be, and whether it must exist.
    pub dimension_files: Vec<(Vec<PathBuf>, bool)>,
    /// The paths at which Forge's own state may be.
    pub saved_dimensions: Vec<PathBuf>,
    /// The ids that may be given out.
    pub ids: Option<RangeInclusive<i64>>,
    /// The prefix of its outputs, and of the files beside it.
    pub prefix: String,
    /// Its table of records, and the place that names it.
    pub table: Option<Spanned<PathBuf>>,
    /// That table is updated, and not replaced.
    pub updates: bool,
    /// What the files beside it and the stored table say.
    pub properties: Properties,
    pub(crate) dimension_table: Option<PathBuf>,
    pub(crate) drops_unknown: bool,
    /// Each comes after its sources, and the last is the sink.
    pub(crate) components: Vec<Component>,
    /// The output adapters: the component whose records each writes, and where.
    pub(crate) copies: Vec<(usize, Spanned<PathBuf>)>,
    /// How each record adapter reads its files.
    pub(crate) adapters: Vec<BagOptions>,
}

#[derive(Debug)]
pub(crate) enum Component {
    /// By its place among the sources.
    Adapter(usize),
    /// Its sides, each with its key.
    Assembler(Spanned, JoinKind, Vec<(usize, Vec<String>)>),
    Manipulator(usize, Vec<Statement>),
    Mapper(usize, Spanned<Mapper>),
}

#[derive(Debug)]
pub(crate) struct Mapper {
    pub mappings: Vec<Mapping>,
    pub is_implicit: bool,
    /// For the properties that are left; its name is empty.
    pub default: Option<MappingTarget>,
    pub max_length: Option<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Mapping {
    pub property: String,
    pub target: Option<(MappingTarget, Spanned)>,
    pub max_length: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum MappingTarget {
    Property,
    Dimension(Unmatched),
}

/// What is known of a project's properties from outside its pipeline.
#[derive(Debug, Default)]
pub struct Properties {
    /// The declared ones, if there is a file of them.
    pub(crate) types: Option<Vec<(String, FieldType)>>,
    pub(crate) key: Option<String>,
    /// The columns of the table that is updated.
    pub stored: Option<arrow::datatypes::SchemaRef>,
}

impl Properties {
    /// Takes the text of a `prop_refs.xml` or a `record_spec.xml`. An error has its line.
    pub fn read(&mut self, text: &str) -> Result<(), (u64, String)> {
        let failed =
            |at: &Span, reason| (text[..at.start].matches('\n').count() as u64 + 1, reason);
        let root = parse_xml(text, Default::default())
            .map_err(|error| failed(&error.span, error.value))?;
        let named = |name| root.children.iter().filter(move |child| *child.name == name);
        match root.name.as_str() {
            "RECORD_SPEC" => {
                self.key = named("PROPNAME")
                    .map(|name| name.text.trim().to_owned())
                    .find(|name| !name.is_empty())
            }
            "PROP_REFS" => {
                let types = named("PROP_REF").map(|element| {
                    property(element).map_err(|reason| failed(&element.name.span, reason))
                });
                self.types = Some(types.collect::<Result<_, _>>()?);
            }
            other => {
                return Err(failed(
                    &root.name.span,
                    format!("<{other}> is neither <PROP_REFS> nor <RECORD_SPEC>"),
                ));
            }
        }
        Ok(())
    }
}

fn property(element: &Element) -> Result<(String, FieldType), String> {
    let attribute = |name: &str| {
        element
            .attributes
            .iter()
            .find(|(key, _)| **key == name)
            .map_or("", |(_, value)| value.as_str())
    };
    let field_type = match attribute("TYPE").to_ascii_uppercase().as_str() {
        _ if attribute("NAME").is_empty() => return Err("a <PROP_REF> needs a NAME".into()),
        "" | "ALPHA" | "FILE_PATH" | "GEOCODE" => FieldType::Text,
        "INTEGER" | "DURATION" | "TIME" => FieldType::Integer,
        "DOUBLE" => FieldType::Float,
        "FIXEDPOINT" => FieldType::Decimal { precision: 38, scale: 10 },
        "DATETIME" => FieldType::Timestamp,
        other => return Err(format!("there is no property type {}", Quoted(other))),
    };
    Ok((attribute("NAME").into(), field_type))
}
