//! `skip-loaded`: the files that the tables have been given, known by their content.
//!
//! They are sifted twice: before the sources are opened, so that the headers of old files do not
//! count, and again under the locks.

mod list;

use std::collections::HashSet;
use std::fs::Metadata;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use sha2::{Digest, Sha256};
use siftload_dsl::syntax;
use siftload_extract::{Source, unpacked};
use siftload_loader::{LoadOptions, Session, SessionOptions};

use self::list::{Content, List};
use crate::error::{Error, Result};
use crate::stamp::{FilesStamp, Stamp};

/// Each load of records, with what its table's stamp says of the list.
pub(crate) type Tables<'a> = Vec<(&'a LoadOptions, Option<FilesStamp>)>;

/// All the files of a pipeline's sources.
pub(crate) struct Inputs {
    /// That of the list.
    pub path: PathBuf,
    all: Vec<Input>,
    reloads: bool,
}

struct Input {
    source: usize,
    path: PathBuf,
    content: Content,
    /// From before it was hashed.
    metadata: Metadata,
}

/// What a run is to read, and to remember.
pub(crate) struct Sifted {
    pub skipped: Vec<String>,
    /// Unless there is no new file, the list after the run and a stamp for each table.
    pub record: Option<(List, Vec<FilesStamp>)>,
}

impl Inputs {
    /// Hashes them, and leaves out of the sources those that the tables have now.
    pub fn find(pipeline: &mut syntax::Pipeline, reloads: bool) -> Result<Option<Self>> {
        let loads = pipeline.skipping_loads();
        if loads.is_empty() {
            return Ok(None);
        }
        let mut paths = Vec::new();
        for (number, source) in pipeline.flow.sources.iter().enumerate() {
            paths.extend(
                siftload_extract::list(&source.options)?.into_iter().map(|path| (number, path)),
            );
        }
        let all: Vec<_> = paths
            .into_par_iter()
            .map(|(source, path)| Input::hash(source, &path).map_err(Error::reading(&path)))
            .collect();
        let inputs = Self {
            path: pipeline.state.join("loaded-files.jsonl"),
            all: all.into_iter().collect::<Result<_>>()?,
            reloads,
        };

        // Whatever fails here fails again under the locks, or was another run's doing.
        let wanted =
            peek(&loads).and_then(|tables| inputs.wanted(&List::read(&inputs.path)?, &tables));
        for (input, _) in
            inputs.all.iter().zip(wanted.unwrap_or_default()).filter(|(_, is_wanted)| !is_wanted)
        {
            pipeline.flow.sources[input.source].options.left_out.insert(input.path.clone());
        }
        Ok(Some(inputs))
    }

    /// One run gives all its tables the same records, so they must agree.
    fn wanted(&self, list: &List, tables: &Tables) -> Result<Vec<bool>> {
        if self.reloads {
            return Ok(vec![true; self.all.len()]);
        }
        let needs = |table: usize| list.needs(tables[table].0, tables[table].1.as_ref(), &self.all);
        let first = needs(0)?;
        for table in 1..tables.len() {
            if let Some(file) =
                needs(table)?.iter().zip(&first).position(|(own, other)| own != other)
            {
                let [needs, has] = if first[file] { [0, table] } else { [table, 0] }
                    .map(|table| tables[table].0.to.to_string());
                return Err(Error::PartlyLoaded { file: self.all[file].path.clone(), has, needs });
            }
        }
        Ok(first)
    }

    /// Under the locks, leaves the sources only the files that the tables need.
    pub fn sift(&self, sources: &mut [Source], tables: Tables) -> Result<Sifted> {
        let mut list = List::read(&self.path)?;
        let (wanted, skipped): (Vec<_>, Vec<_>) = self
            .all
            .iter()
            .zip(self.wanted(&list, &tables)?)
            .partition(|(_, is_wanted)| *is_wanted);
        for (number, source) in sources.iter_mut().enumerate() {
            let own = wanted.iter().filter(|(input, _)| input.source == number);
            let own: HashSet<&Path> = own.map(|(input, _)| input.path.as_path()).collect();
            source.retain(|path| own.contains(path));
            if source.paths().count() < own.len() {
                let reason = "it changed while the run was starting; run it again";
                return Err(Error::reading(&self.path)(io::Error::other(reason)));
            }
        }
        let files = Vec::from_iter(wanted.iter().map(|(input, _)| input.content.clone()));
        let stamps = tables
            .into_iter()
            .map(|(options, stamp)| list.add(options, stamp, files.clone()))
            .collect();
        Ok(Sifted {
            skipped: skipped.iter().map(|(input, _)| input.content.name.clone()).collect(),
            record: (!files.is_empty()).then_some((list, stamps)),
        })
    }

    /// Fails if a file that was read is not what was hashed, as one that is still arriving is not.
    pub fn check_unchanged(&self, sources: &[Source]) -> Result<()> {
        let version = |metadata: &Metadata| (metadata.len(), metadata.modified().ok());
        let read: HashSet<&Path> = sources.iter().flat_map(Source::paths).collect();
        for Input { path, metadata, .. } in
            self.all.iter().filter(|input| read.contains(input.path.as_path()))
        {
            if version(&path.metadata().map_err(Error::reading(path))?) != version(metadata) {
                return Err(Error::reading(path)(io::Error::other("it changed during the run")));
            }
        }
        Ok(())
    }
}

/// The stamps as they are, with no lock taken.
fn peek<'a>(loads: &[&'a LoadOptions]) -> Result<Tables<'a>> {
    let addresses = Vec::from_iter(loads.iter().map(|options| &options.to));
    let session = Session::begin(
        &[],
        &addresses,
        SessionOptions { dry_run: true, ..SessionOptions::default() },
    )?;
    let table = |&options: &&'a LoadOptions| {
        let (stamp, is_empty) = session.peek(options)?;
        Ok((options, Stamp::read(stamp.as_deref(), is_empty)?.files))
    };
    loads.iter().map(table).collect()
}

impl Input {
    /// Of the unpacked bytes, since packing the same file again gives others.
    fn hash(source: usize, path: &Path) -> io::Result<Self> {
        let (metadata, mut hasher) = (path.metadata()?, Sha256::new());
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut reader = BufReader::with_capacity(1 << 17, unpacked(path)?);
        while let bytes @ [_, ..] = reader.fill_buf()? {
            hasher.update(bytes);
            reader.consume(reader.buffer().len());
        }
        let content =
            Content { name: path.display().to_string(), sha256: hexadecimal(&hasher.finalize()) };
        Ok(Self { source, path: path.into(), content, metadata })
    }
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
