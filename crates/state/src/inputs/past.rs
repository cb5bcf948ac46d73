//! Tells which files are new to a table, by what the list says that it has been given.

use std::collections::{HashMap, HashSet};

use super::hashes::Hash;
use super::list::{LoadedFile, LoadedRun};
use super::{FileIdentity, Inputs, ListedFile};

/// The number of the run that brought a file, and its place among the files of that.
pub(super) type ArrivalOrder = (usize, usize);

/// What a file is to a table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileStanding {
    New,
    /// The table has it, under this name or under one that has gone.
    Loaded(ArrivalOrder),
    /// It says again what another file says.
    Resent,
}

/// The files of a table's runs.
pub(super) struct TableHistory<'a> {
    /// The last one of each name.
    pub latest: HashMap<FileIdentity<'a>, (&'a LoadedFile, ArrivalOrder)>,
    by_content: HashMap<&'a str, Vec<(&'a LoadedFile, ArrivalOrder)>>,
}

/// The standing of each file, and the loaded ones that no file stands for any more.
pub(super) struct FileStandings<'a> {
    pub of_files: Vec<FileStanding>,
    pub gone: Vec<(&'a LoadedFile, ArrivalOrder)>,
}

impl<'a> TableHistory<'a> {
    pub fn new(runs: &[&'a LoadedRun]) -> Self {
        let (mut latest, mut by_content) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for (number, run) in runs.iter().enumerate() {
            for (place, entry) in run.files.iter().enumerate() {
                latest.insert(entry.identity(), (entry, (number, place)));
                by_content
                    .entry(entry.hash.sha256.as_str())
                    .or_default()
                    .push((entry, (number, place)));
            }
        }
        Self { latest, by_content }
    }

    /// The files whose names now stand for other contents.
    pub fn overwritten(&self, inputs: &Inputs) -> impl Iterator<Item = &'a LoadedFile> {
        let present: HashMap<_, &Hash> =
            inputs.files.iter().map(|file| (file.identity(), &file.hash)).collect();
        let all = self.by_content.values().flatten().map(|(entry, _)| *entry);
        all.filter(move |entry| {
            present.get(&entry.identity()).is_some_and(|now| **now != entry.hash)
        })
    }

    /// `accumulates` says that the table would get the rows of a resent file twice.
    pub fn standings(&self, inputs: &Inputs, accumulates: bool) -> FileStandings<'a> {
        let present: HashMap<_, &ListedFile> =
            inputs.files.iter().map(|file| (file.identity(), file)).collect();
        let is_in_place = |entry: &LoadedFile| {
            present.get(&entry.identity()).is_some_and(|now| now.hash == entry.hash)
        };
        let (mut seen, mut stood_for) = (HashSet::new(), HashSet::new());
        let standing = |file: &ListedFile| {
            let known = self.latest.get(&file.identity());
            if let Some((_, arrival)) = known.filter(|(entry, _)| entry.hash == file.hash) {
                return FileStanding::Loaded(*arrival);
            }
            let twins = self.by_content.get(&*file.hash.sha256).map_or(&[][..], Vec::as_slice);
            let has_changed_back = twins.iter().any(|(twin, _)| twin.identity() == file.identity());
            // Where files are deliveries of their own, the same content says something new, unless
            // it is for the same date.
            let rules = &inputs.sources[file.source];
            let is_any_twin = accumulates || rules.is_plain();
            let counts = |as_of: Option<i64>| {
                is_any_twin || (as_of.is_some() && as_of == file.as_of && !rules.reads_names())
            };
            let is_twin = |(twin, _): &&(&LoadedFile, _)| {
                let is_own = is_any_twin
                    || present.contains_key(&twin.identity())
                    || !inputs.is_of_others(twin);
                let is_repacked = without_packing(&twin.name) == without_packing(&file.name);
                twin.source == file.source
                    && (is_repacked || (counts(inputs.date_of(twin)) && is_own))
            };
            let is_first = seen.insert((
                file.source,
                file.hash.sha256.clone(),
                file.as_of.filter(|_| !is_any_twin),
            ));
            let Some(&(twin, arrival)) = twins.iter().rfind(is_twin).filter(|_| !has_changed_back)
            else {
                let is_repeat = !is_first && known.is_none() && counts(file.as_of);
                return if is_repeat { FileStanding::Resent } else { FileStanding::New };
            };
            // As when `stock.csv` becomes `stock.old.csv`, and a new one takes its name.
            let has_moved = present.contains_key(&twin.identity()) && !is_in_place(twin);
            if known.is_some() && !has_moved && !accumulates {
                FileStanding::New
            } else if !is_in_place(twin) && stood_for.insert(arrival) {
                FileStanding::Loaded(arrival)
            } else {
                FileStanding::Resent
            }
        };
        let of_files = inputs.files.iter().map(standing).collect();
        let has_gone = |(entry, arrival): &(&LoadedFile, ArrivalOrder)| {
            !present.contains_key(&entry.identity()) && !stood_for.contains(arrival)
        };
        let mut gone: Vec<_> = self.latest.values().copied().filter(has_gone).collect();
        gone.sort_by_key(|(_, arrival)| *arrival);
        FileStandings { of_files, gone }
    }
}

pub(super) fn without_packing(name: &str) -> &str {
    name.strip_suffix(".gz").or(name.strip_suffix(".zst")).unwrap_or(name)
}
