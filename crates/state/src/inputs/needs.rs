//! Under `skip-loaded`, the files that each table must be given: the new ones, and the loaded ones
//! without which those would come out wrong.

use std::collections::HashSet;

use siftload_loader::{FileStatus, LoadOptions};

use super::hashes::Hash;
use super::list::{LoadedFile, LoadedFiles, LoadedRun, digest};
use super::past::{ArrivalOrder, FileStanding, FileStandings, TableHistory};
use super::{Inputs, ListedFile, LoadedTable};
use crate::error::{Result, StateError};

const RELOAD: &str = "move away the files that it has, and pass --reload once to load the others";

/// What one table needs of the files. Each list has one item for each.
#[derive(Default)]
pub(super) struct TableNeeds {
    pub status: Vec<FileStatus>,
    /// When the table got it, if it has.
    pub arrival: Vec<Option<ArrivalOrder>>,
    /// It is to be remembered, if it gives a record.
    pub is_new: Vec<bool>,
    /// The name under which it was loaded.
    pub known_as: Vec<Option<String>>,
    /// A file with no date in the list that comes after it, and has gone.
    pub undoes: Vec<Option<String>>,
    /// Those that only repeat another.
    pub resent: Vec<usize>,
    /// The last date of a loaded file that has gone or changed.
    pub last_gap: Option<i64>,
    /// The digest of the files that are one snapshot together, and whether the table's is another.
    pub whole: Option<(String, bool)>,
    /// The list has the table's last run.
    pub is_listed: bool,
    pub notes: Vec<String>,
}

impl Inputs {
    /// One for each table.
    pub(super) fn needs(
        &self,
        list: &LoadedFiles,
        tables: &[LoadedTable],
    ) -> Result<Vec<TableNeeds>> {
        let all = tables.iter().map(|table| self.needs_of(list, table, self.reloads));
        let mut all = all.collect::<Result<Vec<_>>>()?;
        let pairs = || {
            (0..)
                .zip(tables)
                .filter_map(|(detail, table): (usize, _)| Some((detail, table.parent?)))
        };
        // A detail can follow only what its parent is given too.
        for (detail, parent) in pairs().filter(|(_, parent)| !tables[*parent].options.accumulates())
        {
            let mut both = all[detail].is_new.iter().zip(&all[parent].status);
            if both.any(|(&is_new, &status)| is_new && status == FileStatus::Skipped) {
                all[parent] = self.needs_of(list, &tables[parent], true)?;
            }
        }
        for (detail, parent) in pairs().filter(|(detail, parent)| {
            ![detail, parent].iter().any(|&&table| tables[table].options.accumulates())
        }) {
            let follows = |file: usize| match (all[detail].status[file], all[parent].status[file]) {
                (status, _)
                    if all[detail].is_new[file] || tables[detail].options.needs_all_rows() =>
                {
                    status
                }
                (_, theirs) => theirs,
            };
            all[detail].status = (0..self.files.len()).map(follows).collect();
        }
        Ok(all)
    }

    /// The table's runs, unless it can do without them.
    fn runs_of<'a>(
        &self,
        list: &'a LoadedFiles,
        table: &LoadedTable,
        reloads: bool,
    ) -> Result<Option<Vec<&'a LoadedRun>>> {
        let (options, runs) = (table.options, list.past(table));
        let is_whole = |source: &super::SourceRules| {
            !source.delivery.has_only_changes && (source.is_plain() || options.clears())
        };
        if reloads || (options.needs_all_rows() && self.sources.iter().all(is_whole)) {
            return Ok(runs);
        }
        let (to, list) = (&options.to, list.path.display());
        match runs {
            None => Err(StateError::LoadedFiles(format!(
                "the files of {to} were listed in {list}, which is lost, older than the table or another one; restore it, or {RELOAD}"
            ))),
            Some(runs) if runs.is_empty() && !table.is_empty && appends(options) => {
                Err(StateError::LoadedFiles(format!(
                    "it is not known which files the rows of {to} are from; {RELOAD}"
                )))
            }
            runs => Ok(runs),
        }
    }

    fn needs_of(
        &self,
        list: &LoadedFiles,
        table: &LoadedTable,
        reloads: bool,
    ) -> Result<TableNeeds> {
        let (options, listed) = (table.options, self.runs_of(list, table, reloads)?);
        let runs = listed.as_deref().unwrap_or_default();
        let past = TableHistory::new(runs);
        let FileStandings { of_files, gone } = past.standings(self, options.accumulates());
        let status = |standing: &FileStanding| match standing {
            _ if reloads && options.accumulates() => FileStatus::New,
            // The table has rows from somewhere, most likely from these files.
            FileStanding::New if reloads && runs.is_empty() && !table.is_empty => {
                FileStatus::Loaded { run: 0 }
            }
            FileStanding::New => FileStatus::New,
            FileStanding::Loaded((run, _)) if reloads => FileStatus::Loaded { run: *run },
            _ => FileStatus::Skipped,
        };
        let arrival = |standing: &FileStanding| {
            if let FileStanding::Loaded(own) = standing { Some(*own) } else { None }
        };
        let mut needs = TableNeeds {
            status: of_files.iter().map(status).collect(),
            arrival: of_files.iter().map(arrival).collect(),
            is_new: of_files.iter().map(|standing| *standing == FileStanding::New).collect(),
            is_listed: listed.is_some(),
            known_as: of_files
                .iter()
                .map(|file| arrival(file).map(|(run, place)| runs[run].files[place].name.clone()))
                .collect(),
            resent: (0..of_files.len())
                .filter(|&file| of_files[file] == FileStanding::Resent)
                .collect(),
            last_gap: gone
                .iter()
                .map(|(entry, _)| *entry)
                .chain(past.overwritten(self))
                .filter_map(|entry| self.date_of(entry))
                .max(),
            ..TableNeeds::default()
        };
        if options.needs_all_rows() {
            self.add_whole(&mut needs, runs, reloads);
            self.add_parts(&mut needs);
            needs.resent.retain(|&file| !self.is_in_whole(&self.files[file]));
        }
        if !options.accumulates() {
            self.add_later(&mut needs, &past, options);
        }
        needs.undoes = self.undone(&needs, &gone, options);
        if options.accumulates() && !reloads {
            needs.notes = self.check_edited(&needs, &past, options)?;
        }
        Ok(needs)
    }

    /// The files of complete sources that have no deliveries of their own are one snapshot. If any
    /// comes, changes or goes, all are read.
    fn add_whole(&self, needs: &mut TableNeeds, runs: &[&LoadedRun], reloads: bool) {
        let members: Vec<usize> =
            (0..self.files.len()).filter(|&file| self.is_in_whole(&self.files[file])).collect();
        if members.is_empty() {
            return;
        }
        let now = digest(members.iter().map(|&file| &self.files[file].hash));
        // In version 1, each run of such a table lists all its files.
        let had = |run: &LoadedRun| {
            run.whole.clone().unwrap_or_else(|| digest(run.files.iter().map(|entry| &entry.hash)))
        };
        let since = runs.len() - runs.iter().rev().take_while(|run| had(run) == now).count();
        let has_new = members.iter().any(|&file| needs.is_new[file]);
        let is_changed = since == runs.len() || has_new;
        for &file in &members {
            needs.status[file] = match (is_changed, reloads) {
                (true, _) if runs.is_empty() && reloads => needs.status[members[0]],
                (true, _) => FileStatus::New,
                (false, true) => FileStatus::Loaded { run: since },
                (false, false) => FileStatus::Skipped,
            };
            needs.arrival[file] = (!is_changed).then_some((since, 0));
        }
        needs.whole = Some((now, since == runs.len()));
    }

    /// A further part of a dated snapshot is applied with those that came before.
    fn add_parts(&self, needs: &mut TableNeeds) {
        let date = |file: &ListedFile| file.as_of.filter(|_| self.sources[file.source].has_parts());
        let new = self.files.iter().zip(&needs.is_new).filter(|(_, is_new)| **is_new);
        let dates: HashSet<i64> = new.filter_map(|(file, _)| date(file)).collect();
        for (number, file) in self.files.iter().enumerate() {
            if needs.arrival[number].is_some()
                && date(file).is_some_and(|date| dates.contains(&date))
            {
                needs.status[number] = FileStatus::New;
            }
        }
    }

    /// What is dated after a new file is applied again after it.
    /// A later snapshot is not needed, since the table knows that the new file is late.
    fn add_later(&self, needs: &mut TableNeeds, past: &TableHistory, options: &LoadOptions) {
        let turn = |source: usize, as_of: Option<i64>| {
            Some((as_of?, self.sources.get(source)?.delivery.has_only_changes))
        };
        let new = self
            .files
            .iter()
            .zip(&needs.is_new)
            .filter(|(file, is_new)| **is_new && !self.set_aside.contains_key(&file.path));
        let Some(first) = new.filter_map(|(file, _)| turn(file.source, file.as_of)).min() else {
            return;
        };
        for (number, file) in self.files.iter().enumerate() {
            let (Some((run, _)), Some(own @ (_, is_change))) =
                (needs.arrival[number], turn(file.source, file.as_of))
            else {
                continue;
            };
            // Unless it was loaded before its source had dates.
            let is_known =
                past.latest.get(&file.identity()).is_none_or(|(entry, _)| entry.as_of.is_some());
            let is_needless = options.needs_all_rows() && !is_change && is_known;
            if own > first && !is_needless && needs.status[number] == FileStatus::Skipped {
                needs.status[number] = FileStatus::Loaded { run };
            }
        }
    }

    /// For each file, one that has gone and that it might undo. Of dated ones the table knows itself.
    fn undone(
        &self,
        needs: &TableNeeds,
        gone: &[(&LoadedFile, ArrivalOrder)],
        options: &LoadOptions,
    ) -> Vec<Option<String>> {
        let is_in_whole = |entry: &LoadedFile| {
            options.needs_all_rows()
                && self.sources.get(entry.source).is_some_and(super::SourceRules::is_in_whole)
        };
        let unknown = gone.iter().filter(|(entry, _)| {
            entry.as_of.is_none() && !is_in_whole(entry) && !self.is_of_others(entry)
        });
        let last =
            unknown.map(|(entry, arrival)| ((self.date_of(entry), *arrival), &entry.name)).max();
        let undone =
            |(file, (arrival, status)): (&ListedFile, (&Option<ArrivalOrder>, &FileStatus))| {
                let ((date, came), name) =
                    last.filter(|_| !self.is_forced && *status != FileStatus::Skipped)?;
                let is_before = match file.as_of.zip(date) {
                    Some((own, date)) => own < date,
                    None => {
                        arrival.is_some_and(|arrival| arrival < came) && *status != FileStatus::New
                    }
                };
                is_before.then(|| name.clone())
            };
        self.files.iter().zip(needs.arrival.iter().zip(&needs.status)).map(undone).collect()
    }

    /// Notes the files that have other content than when they were appended. Fails if one has grown.
    fn check_edited(
        &self,
        needs: &TableNeeds,
        past: &TableHistory,
        options: &LoadOptions,
    ) -> Result<Vec<String>> {
        let new = self.files.iter().zip(&needs.is_new).filter(|(_, is_new)| **is_new);
        let edited =
            new.filter_map(|(file, _)| Some((file, &past.latest.get(&file.identity())?.0.hash)));
        let note = |(file, old): (&ListedFile, &Hash)| {
            let (path, to) = (file.path.display(), &options.to);
            if old.bytes < file.hash.bytes
                && Hash::of(file, old.bytes).is_ok_and(|start| start == *old)
            {
                return Err(StateError::LoadedFiles(format!(
                    "{path} has grown since it was loaded, and its old rows would be appended to {to} again; put the new ones in a file of their own, or pass --reload"
                )));
            }
            Ok(format!(
                "{path}: a file of this name was loaded before; all rows of this one are appended too"
            ))
        };
        edited.map(note).collect()
    }
}

fn appends(options: &LoadOptions) -> bool {
    options.mode == siftload_loader::Mode::Append && !options.delete_first
}
