//! The files that a run reads, in their order and grouped into deliveries.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use siftload_extract::Source;
use siftload_loader::{DeliveredFile, Delivery, FileStatus, Session};

use super::list::{LoadedFile, LoadedFiles, LoadedRun};
use super::needs::TableNeeds;
use super::past::{ArrivalOrder, without_packing};
use super::{FileVersion, Inputs, ListedFile, LoadedTable};
use crate::error::{Result, StateError};
use crate::stamp::FilesStamp;

/// What a run is to read, and to remember. A file is known by its place in `files`.
pub struct Agenda<'a> {
    /// All the files, those that are skipped too.
    pub inputs: &'a Inputs,
    /// Those that are read, in order.
    pub files: Vec<&'a ListedFile>,
    /// The number of each one's delivery.
    pub delivery_of: Vec<usize>,
    /// For each, whether the run is for its sake, and not for that of another.
    pub is_wanted: Vec<bool>,
    /// The deliveries that each table gets, in the order of the loads.
    pub deliveries: Vec<Vec<Delivery>>,
    /// The names of the files that are skipped.
    pub skipped: Vec<String>,
    /// What the user may want to know of the choice.
    pub notes: Vec<String>,
    /// Under `skip-loaded`, the list, and for each table its next run with the files that are new to it.
    record: Option<(LoadedFiles, Vec<NextRun>)>,
}

struct NextRun {
    run: LoadedRun,
    files: Vec<usize>,
    /// It is to be listed even with no file.
    is_needed: bool,
}

/// What files have in common if they are one delivery.
#[derive(PartialEq, Eq, Hash)]
struct DeliveryKey<'a> {
    as_of: Option<i64>,
    has_only_changes: bool,
    path: Option<&'a Path>,
    /// Files that came in different runs stay apart, unless they are parts of one snapshot.
    run: Option<usize>,
}

impl Inputs {
    /// Under the locks, settles what is read, and leaves the sources only that.
    ///
    /// # Errors
    ///
    /// Fails if the list of loaded files is damaged, or does not go with the tables.
    pub fn agenda<'a>(
        &'a self,
        sources: &mut [Source],
        tables: &[LoadedTable],
    ) -> Result<Agenda<'a>> {
        let list = self
            .list_path()
            .filter(|_| !tables.is_empty())
            .map(|path| LoadedFiles::read(&self.disk, path))
            .transpose()?;
        let needs =
            list.as_ref().map(|list| self.needs(list, tables)).transpose()?.unwrap_or_default();
        let is_read = |&file: &usize| {
            needs.is_empty() || needs.iter().any(|need| need.status[file] != FileStatus::Skipped)
        };
        let (read, skipped): (Vec<usize>, Vec<usize>) = (0..self.files.len()).partition(is_read);
        let takes_snapshots = tables.iter().any(|table| table.options.needs_all_rows());
        let groups =
            self.group(&self.as_first_loaded(read, list.as_ref()), &needs, takes_snapshots);
        let order = groups.concat();
        let files: Vec<&ListedFile> = order.iter().map(|&file| &self.files[file]).collect();
        self.select(sources, &files)?;

        let unlisted =
            if self.reloads { FileStatus::Loaded { run: 0 } } else { FileStatus::Unknown };
        let delivery = |needs: Option<&TableNeeds>, group: &Vec<usize>| {
            let (first, members) =
                (&self.files[group[0]], group.iter().map(|&file| (file, &self.files[file])));
            let rules = &self.sources[first.source];
            let set_aside =
                members.clone().find(|(_, file)| self.set_aside.contains_key(&file.path));
            let describe = |(number, file): (usize, &ListedFile)| DeliveredFile {
                name: file.path.display().to_string(),
                known_as: needs
                    .and_then(|needs| needs.known_as[number].clone())
                    .unwrap_or_else(|| file.name.clone()),
                source: file.source,
                status: needs.map_or(unlisted, |needs| needs.status[number]),
            };
            Delivery {
                files: members.map(describe).collect(),
                as_of: first.as_of,
                is_complete: !rules.delivery.has_only_changes,
                doubt: set_aside.map(|(_, file)| format!("{} was set aside", file.path.display())),
                has_parts: rules.has_parts(),
                is_outdone: first.as_of.is_some()
                    && needs.is_some_and(|needs| first.as_of <= needs.last_gap),
                undoes: needs
                    .and_then(|needs| group.iter().find_map(|&file| needs.undoes[file].clone())),
                is_forced: self.is_forced,
            }
        };
        let deliveries = (0..tables.len())
            .map(|table| groups.iter().map(|group| delivery(needs.get(table), group)).collect());
        let next_run = |(table, needs): (&LoadedTable, &TableNeeds)| NextRun {
            run: LoadedRun::new(
                table,
                needs.is_listed,
                needs.whole.clone().map(|(digest, _)| digest),
            ),
            files: (0..order.len()).filter(|&place| needs.is_new[order[place]]).collect(),
            is_needed: !needs.is_listed
                || needs.whole.as_ref().is_some_and(|(_, is_changed)| *is_changed),
        };
        let is_wanted = |&file: &usize| {
            self.reloads || needs.is_empty() || needs.iter().any(|need| need.is_new[file])
        };
        let mut seen = HashSet::new();
        Ok(Agenda {
            inputs: self,
            files,
            delivery_of: groups
                .iter()
                .enumerate()
                .flat_map(|(number, group)| vec![number; group.len()])
                .collect(),
            is_wanted: order.iter().map(is_wanted).collect(),
            deliveries: deliveries.collect(),
            skipped: skipped.iter().map(|&file| self.files[file].name.clone()).collect(),
            notes: needs
                .iter()
                .flat_map(|need| need.notes.clone())
                .filter(|note| seen.insert(note.clone()))
                .chain(self.passed_over(&needs))
                .collect(),
            record: list.map(|list| (list, tables.iter().zip(&needs).map(next_run).collect())),
        })
    }

    /// Puts first the files that any table has had, in the order that they had there. So a table
    /// that is made anew comes out as the old one was.
    fn as_first_loaded(&self, mut files: Vec<usize>, list: Option<&LoadedFiles>) -> Vec<usize> {
        let entries = list.iter().flat_map(|list| &list.runs).flat_map(|run| &run.files);
        let mut places: HashMap<(usize, &str), (usize, &LoadedFile)> = HashMap::new();
        for (place, entry) in entries.enumerate() {
            let known = places
                .entry((entry.source, without_packing(&entry.name)))
                .or_insert((place, entry));
            if known.1.hash != entry.hash {
                *known = (place, entry);
            }
        }
        files.sort_by_cached_key(|&file| {
            let file = &self.files[file];
            let known = places.get(&(file.source, without_packing(&file.name)));
            known
                .filter(|(_, entry)| entry.hash == file.hash)
                .map_or(usize::MAX, |(place, _)| *place)
        });
        files
    }

    /// Notes on the files and the sources that a run passes over without a word otherwise.
    fn passed_over(&self, needs: &[TableNeeds]) -> Vec<String> {
        let resent = needs.first().map_or(&[][..], |needs| &needs.resent);
        let resent = resent.last().map(|&file| {
            let more = if resent.len() > 1 {
                format!(" ({} such files)", resent.len())
            } else {
                String::new()
            };
            format!(
                "{}: it was skipped, since it repeats another file byte for byte{more}",
                self.files[file].path.display()
            )
        });
        let has_files: HashSet<usize> = self.files.iter().map(|file| file.source).collect();
        let empty = (0..self.sources.len()).filter(|source| !has_files.contains(source));
        let empty =
            empty.map(|source| format!("{}: no file matches", self.sources[source].options.from));
        resent.into_iter().chain(empty).collect()
    }

    /// Dated deliveries go by their dates, snapshots first. The others go as they came, and new
    /// ones in the order of their sources and names.
    fn group(
        &self,
        read: &[usize],
        needs: &[TableNeeds],
        takes_snapshots: bool,
    ) -> Vec<Vec<usize>> {
        const NEW: ArrivalOrder = (usize::MAX, 0);
        let best_known = needs
            .iter()
            .rev()
            .max_by_key(|need| (need.whole.is_some(), need.arrival.iter().flatten().count()));
        let arrival = |file: usize| best_known.and_then(|needs| needs.arrival[file]).unwrap_or(NEW);
        let (mut numbers, mut groups) = (HashMap::new(), Vec::<Vec<usize>>::new());
        for &number in read {
            let (file, rules) =
                (&self.files[number], self.sources[self.files[number].source].delivery);
            let is_part = takes_snapshots && !rules.has_only_changes;
            let group = DeliveryKey {
                as_of: file.as_of,
                has_only_changes: rules.has_only_changes,
                path: rules.is_per_file.then_some(&*file.path),
                run: (!is_part).then(|| arrival(number).0),
            };
            let place = *numbers.entry(group).or_insert(groups.len());
            groups.resize(groups.len().max(place + 1), Vec::new());
            groups[place].push(number);
        }
        for group in &mut groups {
            // The parts of a snapshot go by their sources and names, whenever they came.
            let is_snapshot = takes_snapshots
                && !self.sources[self.files[group[0]].source].delivery.has_only_changes;
            group.sort_by_key(|&file| if is_snapshot { (0, file) } else { arrival(file) });
        }
        // A delivery with no date stays behind the dated ones of earlier runs.
        let mut dates: Vec<_> = read
            .iter()
            .filter_map(|&file| Some((arrival(file).0, self.files[file].as_of?)))
            .collect();
        dates.sort_unstable();
        (1..dates.len()).for_each(|place| dates[place].1 = dates[place].1.max(dates[place - 1].1));
        groups.sort_by_cached_key(|group| {
            let (file, came) = (&self.files[group[0]], arrival(group[0]));
            let earlier = dates[..dates.partition_point(|(run, _)| *run < came.0)].last();
            let rank = file
                .as_of
                .map_or(2, |_| u8::from(self.sources[file.source].delivery.has_only_changes));
            (file.as_of.or(earlier.map(|(_, date)| *date)), rank, came)
        });
        groups
    }

    fn select(&self, sources: &mut [Source], files: &[&ListedFile]) -> Result<()> {
        for (number, source) in sources.iter_mut().enumerate() {
            let own = files
                .iter()
                .filter(|file| file.source == number && !self.set_aside.contains_key(&file.path));
            let own: HashSet<&Path> = own.map(|file| file.path.as_path()).collect();
            source.select(|path| own.contains(path));
            if source.paths().count() < own.len() {
                return Err(StateError::LoadedFiles(
                    "a table changed while the run was starting; run it again".into(),
                ));
            }
        }
        Ok(())
    }
}

impl Agenda<'_> {
    /// Whether the run keeps the list of loaded files.
    pub fn skips_loaded(&self) -> bool {
        self.record.is_some()
    }

    /// Every name that a source or the list has for a file.
    pub fn known_names(&self) -> HashSet<&str> {
        let listed = self.record.iter().flat_map(|(list, _)| &list.runs).flat_map(|run| &run.files);
        listed
            .map(|entry| &*entry.name)
            .chain(self.inputs.files.iter().map(|file| &*file.name))
            .collect()
    }

    /// Checks that its files are still as they were listed.
    ///
    /// # Errors
    ///
    /// Fails if one has been written to since.
    pub fn check_unchanged(&self) -> Result<()> {
        FileVersion::check_all(self.files.iter().map(|file| (&*file.path, file.version)))
    }

    /// The new stamp of each table that has something to remember, given the files that do not
    /// count as loaded.
    pub fn stamps(
        &mut self,
        tables: &[LoadedTable],
        is_unloaded: &[bool],
    ) -> Vec<Option<FilesStamp>> {
        let runs = self.record.iter_mut().flat_map(|(_, runs)| runs);
        let stamp = |(next, table): (&mut NextRun, &LoadedTable)| {
            next.is_needed |= next.files.iter().any(|&file| !is_unloaded[file]);
            next.is_needed
                .then(|| FilesStamp { run: next.run.run.clone(), has_rows: !table.is_empty })
        };
        runs.zip(tables).map(stamp).collect()
    }

    /// Adds the runs that those stamps name to the commit.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be staged.
    pub fn save(self, session: &Session, is_unloaded: &[bool]) -> Result<()> {
        let Some((mut list, runs)) = self.record else { return Ok(()) };
        let before = list.runs.len();
        for NextRun { mut run, files, .. } in runs.into_iter().filter(|next| next.is_needed) {
            let entry = |file: &ListedFile| LoadedFile {
                source: file.source,
                name: file.name.clone(),
                member: file.member.clone(),
                hash: file.hash.clone(),
                as_of: file.as_of,
            };
            run.files = files
                .into_iter()
                .filter(|&file| !is_unloaded[file])
                .map(|file| entry(self.files[file]))
                .collect();
            list.runs.push(run);
        }
        if list.runs.len() > before { list.save(session) } else { Ok(()) }
    }
}
