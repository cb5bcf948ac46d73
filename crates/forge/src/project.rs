//! A `.epx` and the files that it has besides its records.

use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use siftload_core::xml::XmlText;
use siftload_core::{SourceFile, Unit};
use siftload_dimensions::{CheckedValues, DimensionOptions, SharedIds, ValueLocations};
use siftload_dsl::dialect::{Binder, CustomFlow, DeclareError, DeclaredFiles};
use siftload_dsl::{OpenedSchema, plan};
use siftload_extract::{ExtractError, Source, SourceOptions, unpacked};

use crate::adapter;
use crate::dimensions::Collection;
use crate::lower::Lowering;
use crate::syntax::{Component, ForgeProject, Statement};

/// A parsed project in its folder.
#[derive(Debug)]
pub(crate) struct OpenProject {
    pub project: ForgeProject,
    pub folder: PathBuf,
    /// With its dimensions unread, it would only have errors that follow from that.
    pub is_declared: bool,
}

impl CustomFlow for OpenProject {
    fn declare(&mut self) -> Result<DeclaredFiles, DeclareError> {
        let (project, mut files, mut notes) = (&mut self.project, Vec::new(), Vec::new());
        let (dimensions, count) = dimensions(project, &mut files)?;
        read_properties(project, &self.folder, &mut notes)?;
        let wanted = dimensions[count..]
            .iter()
            .map(|(values, _)| values.declared().options().name.clone())
            .collect();
        let shared_ids = Some(SharedIds {
            range: project.ids.clone().unwrap_or(DimensionOptions::new("").first_id..=i64::MAX - 1),
            has_foreign_ids: project.saved_dimensions.iter().any(|path| path.exists()),
            foreign_file: "the file at PERSIST_URL",
        });
        self.is_declared = true;
        Ok(DeclaredFiles { dimensions, wanted, shared_ids, files, notes })
    }

    fn open(&self, number: usize, options: SourceOptions) -> Result<Source, ExtractError> {
        adapter::open(options, &self.project.adapters[number])
    }

    fn bind(&self, binder: &mut Binder, sources: &[OpenedSchema]) -> Option<plan::Flow> {
        let reads_lineages = self.project.components.iter().any(|component| {
            matches!(component, Component::Manipulator(_, statements) if statements.iter().any(Statement::reads_lineages))
        });
        let is_whole = self.is_declared && sources.iter().all(Option::is_some);
        is_whole.then(|| {
            Lowering::new(binder, true, reads_lineages).bind_project(&self.project, sources)
        })?
    }
}

/// Reads the dimension files, and then what Forge itself has generated. Adds them to `inputs`.
/// Also returns how many dimensions the former have: any others came of a mapper's default.
fn dimensions(
    project: &ForgeProject,
    inputs: &mut Vec<PathBuf>,
) -> Result<(Vec<(CheckedValues, ValueLocations)>, usize), DeclareError> {
    let declared =
        project.dimension_files.iter().map(|(paths, is_required)| (paths, *is_required, false));
    let (mut all, mut count) = (Collection::default(), 0);
    for (paths, is_required, is_saved) in declared.chain([(&project.saved_dimensions, false, true)])
    {
        let Some(path) =
            paths.iter().find(|path| path.exists()).or(paths.first().filter(|_| is_required))
        else {
            continue;
        };
        let file = Arc::new(SourceFile { name: path.display().to_string(), unit: Unit::Line });
        all.read(
            BufReader::new(unpacked(path, None).map_err(ExtractError::io(path))?),
            file,
            is_saved,
        )?;
        inputs.push(path.clone());
        count = if is_saved { count } else { all.count() };
    }
    Ok((all.finish()?, count))
}

/// Reads the types and the key from beside the pipeline, and the columns of a table that is updated.
fn read_properties(
    project: &mut ForgeProject,
    folder: &Path,
    notes: &mut Vec<String>,
) -> Result<(), ExtractError> {
    for ending in [".prop_refs.xml", ".record_spec.xml"] {
        let path = folder.join(format!("{}{ending}", project.prefix));
        if !path.exists() {
            let mut names = Path::new(".")
                .join(folder)
                .read_dir()
                .into_iter()
                .flatten()
                .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
            notes.extend(names.any(|name| name.ends_with(ending)).then(|| {
                format!(
                    "there is no {}; such a file with another prefix is not read",
                    path.display()
                )
            }));
            continue;
        }
        let mut text = String::new();
        let read = unpacked(&path, None)
            .and_then(|file| XmlText::new(BufReader::new(file))?.read_to_string(&mut text));
        read.map_err(ExtractError::io(&path))?;
        let wrong = |(line, reason): (u64, String)| ExtractError::File {
            file: format!("{}, line {line}", path.display()),
            reason: reason.into(),
        };
        project.properties.read(&text).map_err(wrong)?;
    }
    if let Some(table) = project.table.as_ref().filter(|table| project.updates && table.exists()) {
        project.properties.stored =
            Some(Source::open(SourceOptions::new("", table.to_string_lossy()))?.schema().clone());
    }
    Ok(())
}
