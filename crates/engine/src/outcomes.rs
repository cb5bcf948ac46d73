//! What has become of the records of each file and of each delivery.

use std::collections::HashMap;

use siftload_core::{Limit, LocatedError};

use crate::error::{Error, Result};
use siftload_state::Agenda;

/// The records of one file, or of some.
#[derive(Clone, Default)]
pub(crate) struct FileCounts {
    pub read: u64,
    /// Those that the source has not passed over.
    pub taken: u64,
    pub rejected: u64,
    pub kept: u64,
    /// The rows that loads have accepted, details aside.
    pub accepted: u64,
    /// With the number of its record.
    first_reject: Option<(u64, LocatedError)>,
    is_set_aside: bool,
}

impl FileCounts {
    fn sum<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        all.into_iter().fold(Self::default(), |sum, counts| Self {
            read: sum.read + counts.read,
            taken: sum.taken + counts.taken,
            rejected: sum.rejected + counts.rejected,
            kept: sum.kept + counts.kept,
            accepted: sum.accepted + counts.accepted,
            first_reject: sum
                .first_reject
                .into_iter()
                .chain(counts.first_reject.clone())
                .min_by_key(|(record, _)| *record),
            is_set_aside: sum.is_set_aside || counts.is_set_aside,
        })
    }

    /// Why it does not count as loaded.
    fn failing(&self) -> Option<&'static str> {
        match self {
            Self { is_set_aside: true, .. } => Some("it was set aside whole"),
            Self { read: 1.., taken: 0, .. } => Some("no source takes a record from it"),
            Self { rejected: 1.., accepted: 0, .. } if self.rejected == self.taken => {
                Some("every record of it was rejected")
            }
            _ => None,
        }
    }
}

/// Those of an agenda's files, or without one of the whole input.
pub(crate) struct CountsByFile {
    files: Vec<FileCounts>,
    /// The name of each, the number of its delivery, and whether the run is for its sake.
    about: Vec<(String, usize, bool)>,
    /// For each delivery, its rejects so far.
    rejected: Vec<u64>,
    /// The first record of each file that has any, and the number of that.
    starts: Vec<(u64, usize)>,
}

impl CountsByFile {
    pub fn new(agenda: Option<&Agenda>) -> Self {
        let about = |agenda: &Agenda| {
            let names = agenda.files.iter().map(|file| file.path.display().to_string());
            names
                .enumerate()
                .map(|(file, name)| (name, agenda.delivery_of[file], agenda.is_wanted[file]))
                .collect()
        };
        let about: Vec<_> = agenda.map_or(vec![(String::new(), 0, true)], about);
        let deliveries = about.last().map_or(0, |(_, delivery, _)| delivery + 1);
        Self {
            files: vec![FileCounts::default(); about.len()],
            about,
            rejected: vec![0; deliveries],
            starts: Vec::new(),
        }
    }

    /// That of the file whose records come next, from this one on.
    pub fn enter(&mut self, file: usize, record: u64) -> &mut FileCounts {
        self.starts.extend(
            self.starts.last().is_none_or(|(_, last)| *last != file).then_some((record, file)),
        );
        &mut self.files[file]
    }

    fn file_of(&self, record: u64) -> usize {
        self.starts[self.starts.partition_point(|(first, _)| *first <= record) - 1].1
    }

    pub fn of_record(&mut self, record: u64) -> &mut FileCounts {
        let file = self.file_of(record);
        &mut self.files[file]
    }

    pub fn delivery_of(&self, file: usize) -> usize {
        self.about[file].1
    }

    /// What messages call a delivery, if there are several.
    pub fn name_of(&self, delivery: usize) -> Option<String> {
        let first = self
            .about
            .iter()
            .find(|(_, other, _)| *other == delivery)
            .filter(|_| self.rejected.len() > 1);
        first.map(|(name, ..)| name.clone())
    }

    /// Counts a reject, and fails if its delivery is then past a count. A share can be judged only at the end.
    pub fn reject(
        &mut self,
        record: u64,
        error: impl FnOnce() -> LocatedError,
        max: Option<Limit>,
    ) -> Result<()> {
        let file = self.file_of(record);
        let (counts, delivery) = (&mut self.files[file], self.about[file].1);
        counts.rejected += 1;
        if counts.first_reject.as_ref().is_none_or(|(earliest, _)| record < *earliest) {
            counts.first_reject = Some((record, error()));
        }
        self.rejected[delivery] += 1;
        match max {
            Some(max @ Limit::Count(most)) if self.rejected[delivery] > most => {
                let first = self.about.partition_point(|(_, other, _)| *other < delivery);
                let start = self
                    .starts
                    .iter()
                    .find(|(_, file)| *file >= first)
                    .map_or(0, |(start, _)| *start);
                self.check_delivery(delivery, max, record + 1 - start)
            }
            _ => Ok(()),
        }
    }

    /// Counts a file that is left out whole. That is no share of any delivery's records.
    pub fn set_aside(&mut self, file: usize, error: LocatedError) {
        let first_reject = Some((u64::MAX, error));
        self.files[file] = FileCounts { first_reject, is_set_aside: true, ..FileCounts::default() };
    }

    fn check_delivery(&self, delivery: usize, max: Limit, at_least: u64) -> Result<()> {
        let files = self.about.partition_point(|about| about.1 < delivery)
            ..self.about.partition_point(|about| about.1 <= delivery);
        let FileCounts { read, rejected, first_reject, .. } = FileCounts::sum(&self.files[files]);
        let read = read.max(at_least);
        match first_reject.filter(|_| max.is_passed(rejected, read)) {
            Some((_, first)) => Err(Error::TooManyRejects {
                rejected,
                read,
                max,
                delivery: self.name_of(delivery),
                first,
            }),
            None => Ok(()),
        }
    }

    /// Fails for the first delivery that has too many rejects.
    pub fn check_rejects(&self, max: Limit) -> Result<()> {
        (0..self.rejected.len()).try_for_each(|delivery| self.check_delivery(delivery, max, 0))
    }

    pub fn first_reject(&self) -> Option<LocatedError> {
        FileCounts::sum(&self.files).first_reject.map(|(_, first)| first)
    }

    /// Fails if the files that the run is for have given rejects and nothing else.
    pub fn check_any_kept(&self) -> Result<()> {
        let wanted = self.files.iter().zip(&self.about).filter(|(_, (.., is_wanted))| *is_wanted);
        match FileCounts::sum(wanted.map(|(counts, _)| counts)) {
            FileCounts {
                kept: 0,
                accepted: 0,
                read,
                rejected,
                first_reject: Some((_, first)),
                ..
            } => Err(Error::NoneKept { filtered: read - rejected, first }),
            _ => Ok(()),
        }
    }

    /// The files by their names, since several sources may read one.
    fn by_name(&self) -> HashMap<&str, FileCounts> {
        let mut all: HashMap<&str, FileCounts> = HashMap::new();
        for (counts, (name, ..)) in self.files.iter().zip(&self.about) {
            let sum = all.entry(name).or_default();
            *sum = FileCounts::sum([&*sum, counts]);
        }
        all
    }

    /// For each file, why it does not count as loaded.
    pub fn failings(&self) -> Vec<Option<&'static str>> {
        let all = self.by_name();
        self.about.iter().map(|(name, ..)| all[&**name].failing()).collect()
    }

    /// Notes on the files that count as loaded, though no load has had a record of them.
    pub fn fruitless_files(&self) -> Vec<String> {
        let mut all = self.by_name();
        let note = |(name, ..): &(String, usize, bool)| {
            let counts = all.remove(name.as_str()).filter(|counts| {
                counts.kept + counts.accepted + counts.rejected == 0 && counts.failing().is_none()
            })?;
            Some(format!(
                "{name}: {}",
                if counts.read == 0 {
                    "it has no records"
                } else {
                    "every record of it was filtered"
                }
            ))
        };
        self.about.iter().filter_map(note).collect()
    }
}
