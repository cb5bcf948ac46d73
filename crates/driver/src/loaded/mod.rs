//! `skip-loaded`: the files that the tables have been given, known by their content.
//!
//! They are sifted twice: before the sources are opened, so that the headers of old files do not
//! count, and again under the locks.

mod input;
mod list;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use siftload_dsl::syntax;
use siftload_extract::Source;
use siftload_loader::{LoadOptions, Mode, Session, SessionOptions};

use self::input::Input;
use self::list::{Content, List};
use crate::error::{Error, Result};
use crate::stamp::{FilesStamp, Stamp};

const RELOAD: &str = "move away the files that it has, and pass --reload once to load the others";

/// A load of records, and its table as it is.
pub(crate) struct Table<'a> {
    pub options: &'a LoadOptions,
    pub stamp: Option<FilesStamp>,
    pub is_empty: bool,
}

/// All the files of a pipeline's sources.
pub(crate) struct Inputs {
    /// That of the list.
    pub path: PathBuf,
    all: Vec<Input>,
    reloads: bool,
}

/// What a run is to read, and to remember.
pub(crate) struct Sifted {
    pub skipped: Vec<String>,
    pub notes: Vec<String>,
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
        for (number, syntax::Source { options, .. }) in pipeline.flow.sources.iter().enumerate() {
            paths.extend(
                siftload_extract::list(options)?
                    .into_iter()
                    .map(|path| (number, &options.base, path)),
            );
        }
        let all: Vec<_> = paths
            .into_par_iter()
            .map(|(source, base, path)| Input::new(source, base, &path))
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
            pipeline.flow.sources[input.content.source].options.left_out.insert(input.path.clone());
        }
        Ok(Some(inputs))
    }

    /// Which of the files one table must be given.
    fn needs(&self, list: &List, table: &Table) -> Result<Vec<bool>> {
        let (contents, to) = (self.all.iter().map(|input| &input.content), &table.options.to);
        let past = list.past(table);
        if table.options.needs_all_rows() {
            let is_same = |last: &[Content]| {
                last.iter().map(|file| &file.sha256).eq(contents.clone().map(|file| &file.sha256))
            };
            let is_current = past.iter().flatten().next().is_some_and(|last| is_same(&last.files));
            return Ok(vec![!is_current; self.all.len()]);
        }
        let lost = || {
            format!(
                "the files of {to} were listed in {}, which is lost, older than the table or another one; restore it, or {RELOAD}",
                self.path.display()
            )
        };
        let past = past.ok_or_else(|| Error::LoadedFiles(lost()))?;
        if past.is_empty() && !table.is_empty && table.options.mode == Mode::Append {
            return Err(Error::LoadedFiles(format!(
                "it is not known which files the rows of {to} are from; {RELOAD}"
            )));
        }
        // Two sources may make different records of one content. By its name, a file is still known
        // when its source has moved in the pipeline.
        let loaded = past.iter().flat_map(|run| &run.files);
        let by_name: HashSet<_> = loaded.clone().map(|file| (&file.name, &file.sha256)).collect();
        let mut by_source: HashSet<_> = loaded.map(|file| (file.source, &file.sha256)).collect();
        Ok(contents
            .map(|file| {
                by_source.insert((file.source, &file.sha256))
                    && !by_name.contains(&(&file.name, &file.sha256))
            })
            .collect())
    }

    /// One run gives all its tables the same records, so they must agree.
    fn wanted(&self, list: &List, tables: &[Table]) -> Result<Vec<bool>> {
        if self.reloads {
            return Ok(vec![true; self.all.len()]);
        }
        let first = self.needs(list, &tables[0])?;
        for table in &tables[1..] {
            if let Some(file) =
                self.needs(list, table)?.iter().zip(&first).position(|(own, other)| own != other)
            {
                let [needs, has] =
                    if first[file] { [&tables[0], table] } else { [table, &tables[0]] }
                        .map(|own| &own.options.to);
                let file = self.all[file].path.display();
                return Err(Error::LoadedFiles(format!(
                    "{has} has {file} already, and {needs} needs it; move the file away, or first run a copy of the pipeline that loads only {needs}"
                )));
            }
        }
        Ok(first)
    }

    /// Notes the files that have other content than when they were loaded.
    fn changes(&self, wanted: &[&Input], list: &List, tables: &[Table]) -> Result<Vec<String>> {
        let Some(table) = tables.iter().find(|table| {
            table.options.mode == Mode::Append && !self.reloads && !table.options.needs_all_rows()
        }) else {
            return Ok(Vec::new());
        };
        let (past, to) = (list.past(table).unwrap_or_default(), &table.options.to);
        let latest: HashMap<_, _> =
            past.iter().rev().flat_map(|run| &run.files).map(|file| (&file.name, file)).collect();
        let changed =
            wanted.iter().filter_map(|input| Some((input, *latest.get(&input.content.name)?)));
        let note = |(input, old): (&&Input, &Content)| match (
            input.path.display(),
            input.extends(old),
        ) {
            (file, true) => Err(Error::LoadedFiles(format!(
                "{file} has grown since it was loaded, and its old rows would be appended to {to} again; put the new ones in a file of their own, or pass --reload"
            ))),
            (file, false) => Ok(format!(
                "{file}: a file of this name was loaded before; all rows of this one are appended too"
            )),
        };
        changed.map(note).collect()
    }

    /// Under the locks, leaves the sources only the files that the tables need.
    pub fn sift(&self, sources: &mut [Source], tables: &[Table]) -> Result<Sifted> {
        let mut list = List::read(&self.path)?;
        let (wanted, skipped): (Vec<_>, Vec<_>) =
            self.all.iter().zip(self.wanted(&list, tables)?).partition(|(_, is_wanted)| *is_wanted);
        let mut wanted = Vec::from_iter(wanted.into_iter().map(|(input, _)| input));
        // Files that are read again come in the order of their arrival, so that no old row wins.
        if !tables.iter().any(|table| table.options.needs_all_rows()) {
            let order = list.order();
            wanted.sort_by_key(|Input { content, .. }| {
                (content.source, order.get(&*content.sha256).copied().unwrap_or(usize::MAX))
            });
        }
        for (number, source) in sources.iter_mut().enumerate() {
            let own = wanted.iter().filter(|input| input.content.source == number);
            let ranks: HashMap<&Path, usize> =
                own.map(|input| input.path.as_path()).zip(0..).collect();
            source.select(|path| ranks.get(path).copied());
            if source.paths().count() < ranks.len() {
                return Err(Error::LoadedFiles(
                    "a table changed while the run was starting; run it again".into(),
                ));
            }
        }
        let (notes, files) = (
            self.changes(&wanted, &list, tables)?,
            Vec::from_iter(wanted.iter().map(|input| input.content.clone())),
        );
        let stamps = tables.iter().map(|table| list.add(table, files.clone())).collect();
        Ok(Sifted {
            skipped: skipped.iter().map(|(input, _)| input.content.name.clone()).collect(),
            notes,
            record: (!files.is_empty()).then_some((list, stamps)),
        })
    }

    pub fn check_unchanged(&self, sources: &[Source]) -> Result<()> {
        let read: HashSet<&Path> = sources.iter().flat_map(Source::paths).collect();
        self.all
            .iter()
            .filter(|input| read.contains(input.path.as_path()))
            .try_for_each(Input::check_unchanged)
    }
}

/// The tables as they are, with no lock taken.
fn peek<'a>(loads: &[&'a LoadOptions]) -> Result<Vec<Table<'a>>> {
    let addresses = Vec::from_iter(loads.iter().map(|options| &options.to));
    let session = Session::begin(
        &[],
        &addresses,
        SessionOptions { dry_run: true, ..SessionOptions::default() },
    )?;
    let table = |&options: &&'a LoadOptions| {
        let (stamp, is_empty) = session.peek(options)?;
        Ok(Table { options, stamp: Stamp::read(stamp.as_deref(), is_empty)?.files, is_empty })
    };
    loads.iter().map(table).collect()
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
