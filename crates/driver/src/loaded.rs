//! The files that each table has been loaded from, known by their content.

use std::collections::HashSet;
use std::fs::Metadata;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use siftload_dimensions::DimensionError;
use siftload_extract::{Source, unpacked};
use siftload_loader::{LoadOptions, Session};

use crate::error::{Error, Result};
use crate::stamp::FilesStamp;
use crate::{Settings, outputs, state};

pub(crate) const FILE_NAME: &str = "loaded-files.jsonl";
const FIRST_LINE: &str = r#"{"siftload-loaded-files":1}"#;

/// What one run gave to one table.
#[derive(Serialize, Deserialize)]
struct Run {
    table: String,
    at: String,
    files: Vec<Content>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Content {
    name: String,
    sha256: String,
}

/// The list as it will be after this run.
pub(crate) struct Loaded {
    path: PathBuf,
    runs: Vec<Run>,
    /// The files to read, as they were when they were hashed.
    wanted: Vec<(PathBuf, Metadata)>,
    pub skipped: Vec<String>,
    /// One for each table.
    pub stamps: Vec<FilesStamp>,
}

impl Loaded {
    /// Takes from the sources the files that the tables have.
    pub fn sift(
        path: PathBuf,
        sources: &mut [Source],
        tables: Vec<(&LoadOptions, Option<FilesStamp>)>,
        settings: &Settings,
    ) -> Result<Self> {
        let paths = Vec::from_iter(sources.iter().flat_map(Source::paths).map(Path::to_owned));
        let hashed =
            paths.par_iter().map(|path| hash(path, settings).map_err(Error::reading(path)));
        let hashed = hashed.collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>>>()?;
        let (contents, metadata): (Vec<_>, Vec<_>) = hashed.into_iter().unzip();
        let (wanted, skipped, stamps) = Default::default();
        let mut loaded = Self { runs: read(&path)?, path, wanted, skipped, stamps };

        let verdicts = tables.iter().map(|(options, stamp)| {
            loaded.needs(options, stamp.as_ref().filter(|_| !settings.reload), &contents, settings)
        });
        let verdicts = verdicts.collect::<Result<Vec<_>>>()?;
        let is_wanted = &verdicts[0];
        for (other, table) in verdicts.iter().zip(&tables) {
            if let Some(file) = (0..paths.len()).find(|&file| other[file] != is_wanted[file]) {
                let [needs, has] =
                    if other[file] { [table, &tables[0]] } else { [&tables[0], table] }
                        .map(|(options, _)| options.to.to_string());
                return Err(Error::PartlyLoaded { file: paths[file].clone(), has, needs });
            }
        }

        let mut verdict = is_wanted.iter();
        sources.iter_mut().for_each(|source| source.retain(|| verdict.next() == Some(&true)));
        let mut files = Vec::new();
        for (((path, metadata), content), &is_wanted) in
            paths.into_iter().zip(metadata).zip(contents).zip(is_wanted)
        {
            if is_wanted {
                loaded.wanted.push((path, metadata));
                files.push(content);
            } else {
                loaded.skipped.push(content.name);
            }
        }
        tables.into_iter().for_each(|(options, stamp)| loaded.add(options, stamp, files.clone()));
        Ok(loaded)
    }

    /// Which of the files a table must be given.
    fn needs(
        &self,
        options: &LoadOptions,
        stamp: Option<&FilesStamp>,
        files: &[Content],
        settings: &Settings,
    ) -> Result<Vec<bool>> {
        let runs = Vec::from_iter(
            self.runs.iter().filter(|run| stamp.is_some_and(|stamp| stamp.table == run.table)),
        );
        // Such a load would delete the rows of a file that is left out.
        if options.clears() || options.delete_missing.is_some() {
            let hashes =
                |files: &[Content]| Vec::from_iter(files.iter().map(|file| file.sha256.clone()));
            let is_current = stamp.is_some_and(|stamp| stamp.runs <= runs.len());
            let is_same =
                is_current && runs.last().is_some_and(|last| hashes(&last.files) == hashes(files));
            return Ok(vec![!is_same; files.len()]);
        } else if stamp.is_some_and(|stamp| stamp.runs > runs.len()) {
            return Err(Error::LostFiles {
                table: options.to.to_string(),
                list: self.path.clone(),
            });
        }
        let mut seen: HashSet<_> =
            runs.iter().flat_map(|run| &run.files).map(|file| &file.sha256).collect();
        Ok(files.iter().map(|file| seen.insert(&file.sha256) || settings.reload).collect())
    }

    fn add(&mut self, options: &LoadOptions, mut stamp: Option<FilesStamp>, files: Vec<Content>) {
        let now = chrono::DateTime::<chrono::Utc>::from(SystemTime::now());
        let count =
            |runs: &[Run], table: &str| runs.iter().filter(|run| run.table == table).count();
        if let Some(old) =
            stamp.take_if(|old| options.clears() || old.runs > count(&self.runs, &old.table))
        {
            self.runs.retain(|run| run.table != old.table);
        }
        let new_name = || hexadecimal(&Sha256::digest(format!("{now} {}", options.to))[..8]);
        let (table, has_rows) =
            stamp.map_or_else(|| (new_name(), false), |old| (old.table, old.has_rows));
        self.runs.push(Run { table: table.clone(), at: now.format("%FT%TZ").to_string(), files });
        self.stamps.push(FilesStamp { runs: count(&self.runs, &table), table, has_rows });
    }

    pub fn has_new_files(&self) -> bool {
        !self.wanted.is_empty()
    }

    /// Fails if a file is not what was hashed, as one that is still arriving is not.
    pub fn save(&self, session: &Session) -> Result<()> {
        let version = |metadata: &Metadata| (metadata.len(), metadata.modified().ok());
        for (path, before) in &self.wanted {
            if version(&path.metadata().map_err(Error::reading(path))?) != version(before) {
                return Err(Error::reading(path)(io::Error::other("it changed during the run")));
            }
        }
        outputs::write(session, &self.path, |file| {
            writeln!(file, "{FIRST_LINE}")?;
            self.runs.iter().try_for_each(|run| writeln!(file, "{}", serde_json::json!(run)))
        })
    }
}

fn read(path: &Path) -> Result<Vec<Run>> {
    let Some(text) = state::read(path)? else { return Ok(Vec::new()) };
    let wrong = |line, reason: String| Error::State {
        path: path.into(),
        source: DimensionError::State { line, reason },
    };
    if text.lines().next() != Some(FIRST_LINE) {
        return Err(wrong(1, "it is damaged, or a later siftload wrote it".into()));
    }
    let run =
        |(line, text)| serde_json::from_str(text).map_err(|_| wrong(line, "it is damaged".into()));
    (1..).zip(text.lines()).skip(1).map(run).collect()
}

/// Of the unpacked bytes, since packing the same file again gives others.
fn hash(path: &Path, settings: &Settings) -> io::Result<(Content, Metadata)> {
    let (metadata, mut hasher) = (path.metadata()?, Sha256::new());
    let mut reader = BufReader::with_capacity(1 << 17, unpacked(path)?);
    while let bytes @ [_, ..] = reader.fill_buf()? {
        settings.disk.go_on()?;
        hasher.update(bytes);
        reader.consume(reader.buffer().len());
    }
    Ok((
        Content { name: path.display().to_string(), sha256: hexadecimal(&hasher.finalize()) },
        metadata,
    ))
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
