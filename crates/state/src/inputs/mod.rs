//! The files of a pipeline's sources: which of them a run reads, and in which deliveries.
//!
//! Under `skip-loaded` they are sifted twice: before the sources are opened, so that the headers
//! of old files do not count, and again under the locks.

mod agenda;
mod columns;
mod damage;
mod hashes;
mod list;
mod needs;
mod past;
mod version;

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use siftload_commit::{Disk, place};
use siftload_core::names;
use siftload_dsl::syntax::{self, DeliveryRules};
use siftload_extract::{ExtractError, ListedPath, Provenance, Source, SourceOptions};
use siftload_loader::{FileStatus, LoadOptions, Session, SessionOptions};

pub use self::agenda::Agenda;
use self::columns::KnownColumns;
pub use self::damage::DamagedFiles;
use self::hashes::{Hash, Hashes};
use self::list::{LoadedFile, LoadedFiles};
pub use self::version::FileVersion;
use crate::error::{Result, StateError};
use crate::stamp::{FilesStamp, TableStamp};

/// A slip in the date of one snapshot would make all true ones late for good.
const FARTHEST_AHEAD: Duration = Duration::from_hours(366 * 24);

/// A name, and the part of an archive, since two sources may read different ones.
type FileIdentity<'a> = (&'a str, Option<&'a str>);

/// Whether files are read again that the tables have had.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reload {
    /// Files that were loaded before are skipped.
    No,
    /// They are read, unless that might undo a later file that has gone.
    Yes,
    /// They are read in any case.
    Forced,
}

/// A load of records, and its table as it is.
pub struct LoadedTable<'a> {
    pub(crate) options: &'a LoadOptions,
    /// For a detail, the number of the table that it follows.
    pub(crate) parent: Option<usize>,
    pub(crate) stamp: Option<FilesStamp>,
    pub(crate) is_empty: bool,
}

/// All the files of a pipeline's sources, in the order of those and of their names.
pub struct Inputs {
    files: Vec<ListedFile>,
    sources: Vec<SourceRules>,
    /// Under `skip-loaded`, the path of the list, and the cache of hashes.
    skipping: Option<(PathBuf, Hashes)>,
    known_columns: Option<KnownColumns>,
    disk: Disk,
    reloads: bool,
    is_forced: bool,
    may_set_aside: bool,
    /// Its files are all in buckets, and none is to be read.
    pub is_quiet_in_bucket: bool,
    /// The files that are left out whole.
    pub set_aside: DamagedFiles,
}

/// One file of one source.
pub struct ListedFile {
    /// The number of its source.
    pub source: usize,
    /// The path at which it can be opened.
    pub path: PathBuf,
    /// Its path from the pipeline's folder.
    pub name: String,
    /// In a zip archive, the glob of the files that are read.
    member: Option<String>,
    as_of: Option<i64>,
    /// From before anything of it was read.
    version: FileVersion,
    /// The hash of its bytes, which is only taken under `skip-loaded`.
    hash: Hash,
    /// Some table did not have it when the pipeline was opened.
    is_new: bool,
}

struct SourceRules {
    options: SourceOptions,
    delivery: DeliveryRules,
}

impl SourceRules {
    /// Whether its files have no deliveries of their own.
    fn is_plain(&self) -> bool {
        !self.delivery.is_per_file && self.options.as_of.is_none()
    }

    /// Whether a step or a key reads the names of its files, which then count as much as their contents.
    fn reads_names(&self) -> bool {
        let is_read =
            |name: &String| self.options.expected.iter().any(|other| names::same(other, name));
        self.options
            .provenance
            .iter()
            .any(|(kind, name)| *kind == Provenance::File && is_read(name))
    }

    /// Whether its files are parts of the one delivery with no date that holds all rows.
    fn is_in_whole(&self) -> bool {
        self.is_plain() && !self.delivery.has_only_changes
    }

    /// Whether its files of one date are parts of one snapshot.
    fn has_parts(&self) -> bool {
        self.options.as_of.is_some()
            && !self.delivery.is_per_file
            && !self.delivery.has_only_changes
    }
}

impl ListedFile {
    fn new(source: usize, options: &SourceOptions, (path, listed): ListedPath) -> Result<Self> {
        let version = listed.map_or_else(|| FileVersion::of(&path), FileVersion::of_object);
        let (version, as_of) =
            (version.map_err(StateError::reading(&path))?, options.date_of(&path)?);
        let farthest = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + FARTHEST_AHEAD;
        if as_of > Some(farthest.as_micros() as i64) {
            let reason = "its date is more than a year ahead, and every file before that would then be late; rename it".into();
            return Err(ExtractError::File { file: path.display().to_string(), reason }.into());
        }
        let name = options.name_of(&path).display().to_string();
        let member = options.member.clone().filter(|_| name.to_ascii_lowercase().ends_with(".zip"));
        Ok(Self { source, path, name, member, as_of, version, hash: Hash::default(), is_new: true })
    }

    fn identity(&self) -> FileIdentity<'_> {
        (&self.name, self.member.as_deref())
    }
}

impl Inputs {
    /// Lists them, and leaves the sources those that are to be opened. There are none, and no
    /// deliveries, if a dialect, the program, a table or a pipe gives records. `file` is the pipeline's.
    ///
    /// # Errors
    ///
    /// Fails if a source finds no file and needs one, or if a file or the state cannot be read.
    pub fn find(
        file: &Path,
        pipeline: &mut syntax::Pipeline,
        session: &SessionOptions,
        reload: Reload,
        set_aside: DamagedFiles,
    ) -> Result<Option<Self>> {
        if pipeline.custom.is_some() || !pipeline.flow.sources.iter().all(syntax::Source::has_files)
        {
            return Ok(None);
        }
        let known_columns = KnownColumns::restore(&session.disk, file, pipeline)?;
        let (mut files, mut sources, mut none_found) = (Vec::new(), Vec::new(), None);
        for (number, syntax::Source { options, delivery, .. }) in
            pipeline.flow.sources.iter().enumerate()
        {
            let rules =
                sources.push_mut(SourceRules { options: options.clone(), delivery: *delivery });
            // Without its snapshot, changes that are not known to be loaded would pile up.
            let is_tracked =
                options.as_of.is_some() || (!rules.is_plain() && pipeline.skips_loaded());
            let paths = match siftload_extract::list_described(options) {
                Err(ExtractError::Io { source, file })
                    if source.kind() == ErrorKind::NotFound
                        && (delivery.has_only_changes || is_tracked) =>
                {
                    none_found.get_or_insert(ExtractError::Io { source, file });
                    Vec::new()
                }
                other => other?,
            };
            for path in paths {
                files.push(ListedFile::new(number, options, path)?);
            }
        }
        // A source of deliveries may have none tonight, as long as another has.
        none_found.filter(|_| files.is_empty()).map_or(Ok(()), Err)?;
        let (loads, state) = (pipeline.flow.loads(), &pipeline.state);
        let hashes = || Hashes::fill(&session.disk, state.join("file-hashes.json"), &mut files);
        let hashes = (pipeline.skips_loaded() && !loads.is_empty()).then(hashes).transpose()?;
        let mut inputs = Self {
            files,
            sources,
            skipping: hashes.map(|hashes| (state.join("loaded-files.jsonl"), hashes)),
            known_columns,
            disk: session.disk.clone(),
            reloads: reload != Reload::No,
            is_forced: reload == Reload::Forced,
            may_set_aside: pipeline.rejects.is_some()
                && !loads.iter().any(|(load, _)| load.clears()),
            set_aside,
            is_quiet_in_bucket: false,
        };
        // Whatever fails here fails again under the locks, or was another run's doing.
        let needs = inputs.list_path().and_then(|path| {
            inputs
                .needs(&LoadedFiles::read(&session.disk, path).ok()?, &peek(&loads, session).ok()?)
                .ok()
        });
        let mut wanted = vec![Vec::new(); inputs.sources.len()];
        for (number, file) in inputs.files.iter_mut().enumerate() {
            let is_read = needs.as_ref().is_none_or(|all| {
                all.iter().any(|needs| needs.status[number] != FileStatus::Skipped)
            });
            file.is_new =
                needs.as_ref().is_none_or(|all| all.iter().any(|needs| needs.is_new[number]));
            wanted[file.source].extend(
                (is_read && !inputs.set_aside.contains_key(&file.path)).then(|| file.path.clone()),
            );
        }
        inputs.is_quiet_in_bucket = wanted.iter().all(Vec::is_empty)
            && inputs.set_aside.is_empty()
            && inputs.files.iter().all(|file| place::is_remote(&file.path));
        for (number, (source, mut paths)) in
            pipeline.flow.sources.iter_mut().zip(wanted).enumerate()
        {
            // With nothing to read, one file still tells the columns.
            let of_source =
                inputs.files.iter().filter(|file| paths.is_empty() && file.source == number);
            if let Some(last) =
                of_source.max_by_key(|file| !inputs.set_aside.contains_key(&file.path))
            {
                paths.extend(
                    (!inputs.set_aside.contains_key(&last.path)).then(|| last.path.clone()),
                );
            }
            source.options.only = Some(paths);
        }
        Ok(Some(inputs))
    }

    /// Forgets the files that were not opened, for a run that loads no table.
    pub fn keep_opened(&mut self, sources: &[Source]) {
        let opened: HashSet<(usize, &Path)> = (0..)
            .zip(sources)
            .flat_map(|(number, source)| source.paths().map(move |path| (number, path)))
            .collect();
        self.files.retain(|file| {
            opened.contains(&(file.source, &file.path)) || self.set_aside.contains_key(&file.path)
        });
    }

    /// Compares it with a later listing.
    ///
    /// # Errors
    ///
    /// Fails unless that has the same files, and finds the same ones new.
    pub fn check_same(&self, later: &Self) -> Result<()> {
        let is_same = |(a, b): &(&ListedFile, &ListedFile)| {
            (&a.path, a.version, a.is_new) == (&b.path, b.version, b.is_new)
        };
        let same = self.files.iter().zip(&later.files).take_while(is_same).count();
        later
            .files
            .get(same)
            .or(self.files.get(same))
            .map_or(Ok(()), |file| Err(StateError::InputChanged(file.path.clone())))
    }

    fn list_path(&self) -> Option<&Path> {
        self.skipping.as_ref().map(|(path, _)| path.as_path())
    }

    /// The files that it keeps in the state folder.
    pub fn state_paths(&self) -> impl Iterator<Item = PathBuf> {
        let of_skipping =
            self.skipping.iter().flat_map(|(list, hashes)| [list.clone(), hashes.path.clone()]);
        of_skipping.chain(self.known_columns.iter().map(|column| column.path.clone()))
    }

    /// Adds the columns that the sources have had to the commit.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be staged.
    pub fn save_columns(&self, sources: &[Source], session: &Session) -> Result<()> {
        self.known_columns.iter().try_for_each(|column| column.save(sources, session))
    }

    /// Adds the cache of hashes to the commit.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be staged.
    pub fn save_hashes(&self, session: &Session) -> Result<()> {
        self.skipping.iter().try_for_each(|(_, hashes)| hashes.save(session))
    }

    /// The date of a loaded file, which may have come before its source had dates.
    fn date_of(&self, entry: &LoadedFile) -> Option<i64> {
        entry.as_of.or_else(|| {
            self.sources
                .get(entry.source)?
                .options
                .as_of
                .as_ref()?
                .find(Path::new(&entry.name))
                .ok()
        })
    }

    /// Whether a loaded file that no source names is still there, and so is another pipeline's.
    fn is_of_others(&self, entry: &LoadedFile) -> bool {
        let path = place::join(&self.sources[0].options.base, &entry.name);
        // What a listing would have shown needs no request of its own.
        let is_listed = || self.sources.iter().any(|source| source.options.would_match(&path));
        !(place::is_remote(&path) && is_listed()) && Disk::default().exists(&path)
    }

    fn is_in_whole(&self, file: &ListedFile) -> bool {
        self.sources[file.source].is_in_whole()
    }

    /// The tables of some loads, as a session finds them. Their stamps count only under `skip-loaded`.
    ///
    /// # Errors
    ///
    /// Fails if a table cannot be read, or has a stamp that is damaged or from a later version.
    pub fn tables<'a>(
        &self,
        session: &Session,
        loads: &[(&'a LoadOptions, Option<usize>)],
    ) -> Result<Vec<LoadedTable<'a>>> {
        match self.skipping {
            Some(_) => read_tables(session, loads),
            None => Ok(loads
                .iter()
                .map(|&(options, parent)| LoadedTable {
                    options,
                    parent,
                    stamp: None,
                    is_empty: true,
                })
                .collect()),
        }
    }
}

fn read_tables<'a>(
    session: &Session,
    loads: &[(&'a LoadOptions, Option<usize>)],
) -> Result<Vec<LoadedTable<'a>>> {
    let table = |&(options, parent): &(&'a LoadOptions, _)| {
        let (stamp, is_empty) = session.peek(options).map_err(StateError::writing(&options.to))?;
        // The load says so if it cannot do without a stamp that cannot be read.
        let stamp = TableStamp::read(stamp.as_deref(), is_empty).unwrap_or_default().files;
        Ok(LoadedTable { options, parent, stamp, is_empty })
    };
    loads.iter().map(table).collect()
}

/// The tables as they are, with no lock taken.
fn peek<'a>(
    loads: &[(&'a LoadOptions, Option<usize>)],
    options: &SessionOptions,
) -> Result<Vec<LoadedTable<'a>>> {
    let addresses: Vec<_> = loads.iter().map(|(options, _)| &options.to).collect();

    read_tables(&Session::begin(&[], &addresses, options.clone().dry_run(true))?, loads)
}
