//! The columns that the files of a source with `absent` have had. A column that no `<field>` names
//! could not be missed otherwise, in a run whose files all lack it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use siftload_commit::Disk;
use siftload_core::names;
use siftload_dimensions::DimensionError;
use siftload_dsl::syntax;
use siftload_extract::{Source, SourceOptions};
use siftload_loader::Session;

use crate::error::{Result, StateError};
use crate::file;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct KnownColumns {
    #[serde(skip)]
    pub path: PathBuf,
    version: u32,
    /// One for each source of the pipeline, unless it needs none.
    sources: Vec<Option<Vec<String>>>,
}

fn needs_them(options: &SourceOptions) -> bool {
    let passes_through = options.undeclared.is_some() && !options.steps.extracts();
    options.absent.is_some() && options.tracks_absence && passes_through
}

impl KnownColumns {
    /// Tells the sources of them. There are none if no source needs any.
    pub fn restore(
        disk: &Disk,
        document: &Path,
        pipeline: &mut syntax::Pipeline,
    ) -> Result<Option<Self>> {
        let sources = &mut pipeline.flow.sources;
        if !sources.iter().any(|source| needs_them(&source.options)) {
            return Ok(None);
        }
        let path = pipeline
            .state
            .join(document.file_name().unwrap_or_default())
            .with_extension("columns.json");
        let read = |text: String| {
            let saved = serde_json::from_str::<Self>(&text)
                .ok()
                .filter(|columns| columns.version == VERSION);
            let reason = "it is damaged, or a later siftload wrote it".into();
            saved.ok_or_else(|| StateError::Damaged {
                path: path.clone(),
                source: DimensionError::State { line: 1, reason },
            })
        };
        let saved = file::read(disk, &path)?.map(read).transpose()?;
        // With another number of sources, there is no telling whose they were.
        let mut saved = saved.into_iter().flat_map(|columns| columns.sources).collect::<Vec<_>>();
        saved = if saved.len() == sources.len() { saved } else { vec![None; sources.len()] };
        for (source, known) in sources.iter_mut().zip(&mut saved) {
            *known = needs_them(&source.options).then(|| known.take().unwrap_or_default());
            let is_free = |name: &&String| {
                !source.options.fields.iter().any(|field| names::same(&field.name, name))
            };
            source.options.known_columns =
                known.iter().flatten().filter(is_free).cloned().collect();
        }
        Ok(Some(Self { path, version: VERSION, sources: saved }))
    }

    /// Adds them to the commit if the sources have further ones.
    pub fn save(&self, sources: &[Source], session: &Session) -> Result<()> {
        let with_own = |(known, source): (&Option<Vec<String>>, &Source)| {
            let (all, mut seen) = (known.as_ref()?.iter().map(String::as_str), HashSet::new());
            Some(
                all.chain(source.headers())
                    .filter(|name| seen.insert(names::key(name)))
                    .map(String::from)
                    .collect(),
            )
        };
        let now = Self {
            path: PathBuf::new(),
            version: VERSION,
            sources: self.sources.iter().zip(sources).map(with_own).collect(),
        };
        if now.sources == self.sources {
            return Ok(());
        }
        file::write(session, &self.path, |file| Ok(serde_json::to_writer(file, &now)?))
    }
}
