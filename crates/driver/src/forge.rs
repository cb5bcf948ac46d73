//! The files that a Forge project has besides its pipeline and its records.

use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use siftload_core::xml::XmlText;
use siftload_core::{SourceFile, Unit};
use siftload_dimensions::forge::Collection;
use siftload_dimensions::{Checked, Places};
use siftload_dsl::forge::Project;
use siftload_extract::{ExtractError, Source, SourceOptions, unpacked};

use crate::error::{Error, Result};

/// Reads the dimension files, and then what Forge itself has generated. Adds them to `inputs`.
/// Also returns how many dimensions the former have: any others came of a mapper's default.
pub(crate) fn dimensions(
    project: &Project,
    inputs: &mut Vec<PathBuf>,
) -> Result<(Vec<(Checked, Places)>, usize)> {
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
        all.read(BufReader::new(unpacked(path).map_err(Error::reading(path))?), file, is_saved)?;
        inputs.push(path.clone());
        count = if is_saved { count } else { all.count() };
    }
    Ok((all.finish()?, count))
}

/// Reads the types and the key from beside the pipeline, and the columns of a table that is updated.
pub(crate) fn read_properties(
    project: &mut Project,
    folder: &Path,
    notes: &mut Vec<String>,
) -> Result<()> {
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
        let read = unpacked(&path)
            .and_then(|file| XmlText::new(BufReader::new(file))?.read_to_string(&mut text));
        read.map_err(Error::reading(&path))?;
        let wrong = |(line, reason)| ExtractError::File {
            file: format!("{}, line {line}", path.display()),
            reason,
        };
        project.properties.read(&text).map_err(wrong)?;
    }
    if let Some(table) = project.table.as_ref().filter(|table| project.updates && table.exists()) {
        project.properties.stored =
            Some(Source::open(SourceOptions::new("", table.to_string_lossy()))?.schema().clone());
    }
    Ok(())
}
