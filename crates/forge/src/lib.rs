#![doc = include_str!("../README.md")]

mod adapter;
mod describe;
mod dimensions;
pub mod eval;
mod feed;
mod lower;
mod parse;
mod project;
mod records;
mod syntax;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use siftload_core::Quoted;
use siftload_core::xml::Entities;
use siftload_dimensions::DimensionFormat;
use siftload_dsl::dialect::{
    Binder, CustomStep, Dialect, ParseContext, Tag, has_extension, parse_xml,
};
use siftload_dsl::syntax::Pipeline;
use siftload_dsl::{Diagnostics, Environment};

pub use crate::dimensions::DimensionXml;
use crate::lower::Lowering;
use crate::project::OpenProject;
use crate::syntax::{ForgeExpression, Statement};

/// Forge as a dialect: `.epx` documents, `<EXPRESSION>` steps, and dimension XML.
#[derive(Debug, Default)]
pub struct Forge {
    /// Some step of a native pipeline needs more of a dimension value than its id, so all must give that.
    reads_lineages: Arc<AtomicBool>,
}

impl Dialect for Forge {
    fn steps(&self) -> &'static [&'static str] {
        &["EXPRESSION"]
    }

    fn parse_step(&self, tag: Tag) -> Option<Box<dyn CustomStep>> {
        let statements = parse::parse(tag)?;
        self.reads_lineages
            .fetch_or(statements.iter().any(Statement::reads_lineages), Ordering::Relaxed);
        Some(Box::new(ExpressionStep { statements, reads_lineages: self.reads_lineages.clone() }))
    }

    fn parse_document(
        &self,
        environment: &Environment,
        diagnostics: &mut Diagnostics,
    ) -> Option<Pipeline> {
        diagnostics.text().contains("<PIPELINE").then_some(())?;
        let root = match parse_xml(diagnostics.text(), entities(environment)) {
            Ok(root) => Some(root).filter(|root| *root.name == "PIPELINE")?,
            Err(error) => {
                diagnostics.error(&error.span, error.value);
                return Some(Pipeline::default());
            }
        };
        let mut cx = ParseContext::new(environment, diagnostics.clone());
        cx.literal = Some(&["VALUE"]);
        let (mut pipeline, project) = parse::pipeline(Tag::new(&cx, &root));
        *diagnostics = cx.diagnostics.into_inner();
        for (name, _) in &environment.params {
            if !diagnostics.text().contains(&format!("&{name};")) {
                diagnostics.error(
                    None,
                    format!("--set names {}, and the pipeline uses no such entity", Quoted(name)),
                );
            }
        }
        pipeline.custom_outputs =
            project.table.iter().chain(project.copies.iter().map(|(_, to)| to)).cloned().collect();
        pipeline.custom = Some(Box::new(OpenProject {
            project,
            folder: environment.folder.clone(),
            is_declared: false,
        }));
        Some(pipeline)
    }

    fn dimension_format(&self, path: &Path) -> Option<Arc<dyn DimensionFormat>> {
        has_extension(path, "xml").then(|| Arc::new(DimensionXml) as _)
    }
}

/// The parameters, and Forge's own entities for the start of the run, here in UTC.
fn entities(environment: &Environment) -> Entities {
    let (now, mut entities) =
        (chrono::DateTime::<chrono::Utc>::from(std::time::SystemTime::now()), Entities::default());
    environment.params.iter().rev().for_each(|(name, text)| entities.define(name, text));
    entities.define("current_date", &now.format("%m/%d/%Y").to_string());
    entities.define("current_time", &now.format("%H:%M:%S").to_string());
    entities
}

/// An `<EXPRESSION>` in a native pipeline.
#[derive(Debug)]
struct ExpressionStep {
    statements: Vec<Statement>,
    reads_lineages: Arc<AtomicBool>,
}

impl CustomStep for ExpressionStep {
    fn fields(&self) -> (Vec<&str>, Vec<&str>) {
        let (mut read, mut made) = (Vec::new(), Vec::new());
        for statement in &self.statements {
            match statement {
                Statement::Match(_, inputs) => {
                    read.extend(inputs.iter().filter_map(|input| match &input.value {
                        ForgeExpression::Property(name) => Some(name.as_str()),
                        _ => None,
                    }))
                }
                Statement::Create(name, _)
                | Statement::Rename { new: name, .. }
                | Statement::Split { new: name, .. } => made.push(name.as_str()),
                _ => {}
            }
        }
        (read, made)
    }

    fn bind(&self, binder: &mut Binder) {
        let mut lowering =
            Lowering::new(binder, false, self.reads_lineages.load(Ordering::Relaxed));
        lowering.hook_loads();
        lowering.bind_statements(&self.statements);
    }
}
